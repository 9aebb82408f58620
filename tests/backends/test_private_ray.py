"""Names what a new version of Ray has moved, before a search fails on it in some obscure way."""

import inspect
from operator import attrgetter
from pkgutil import resolve_name

import pytest

USED = {
    "ray._private.node:Node": ["start_api_server", "start_monitor", "start_log_monitor"],
    "ray._private.services": ["start_ray_process", "get_node_ip_address"],
    "ray._private.ray_constants": ["ENABLE_RAY_CLUSTER", "RAY_START_HOOK", "DASHBOARD_ADDRESS"],
    "ray._private.state": [
        "state.node_table",
        "state._initialize_global_state",
        "state._connect_and_get_accessor",
        "available_resources_per_node",
    ],
    "ray._private.utils": ["read_ray_address"],
    "ray._common.utils": ["get_default_ray_temp_dir", "reset_ray_address"],
    "ray._raylet": ["persist_port", "GcsClientOptions.create", "METRICS_AGENT_PORT_NAME"],
    "ray.experimental.internal_kv": [f"_internal_kv_{v}" for v in ("put", "get", "list", "del")],
    "ray.tune.execution.tune_controller": [
        "_get_trainable_kwargs",
        "TuneController._schedule_trial_task",
    ],
    "ray.tune.execution.class_cache": ["_ActorClassCache.get"],
    "ray.tune.execution.tune_controller:TuneController": [
        "_cleanup_cached_actors",
        "_update_trial_queue",
    ],
    "ray.air.execution._internal.actor_manager:RayActorManager": ["_actor_task_failed"],
}
RELIED_ON = {
    "ray.tune.execution.tune_controller": [
        "self._pending_trials",
        "isinstance(result, list)",
        'method_name="reset"',
    ],
    "ray._private.services": ["--dashboard_agent_command", "--num_prestart_python_workers"],
}


@pytest.mark.parametrize("owner", USED)
def test_what_private_ray_uses_is_still_there(owner):
    holder = resolve_name(owner)
    assert all(attrgetter(name)(holder) is not None for name in USED[owner])


@pytest.mark.parametrize("module", RELIED_ON)
def test_what_it_relies_on_still_holds(module):
    source = inspect.getsource(resolve_name(module))
    assert [text for text in RELIED_ON[module] if text not in source] == []
