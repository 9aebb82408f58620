"""A cluster that has no workers, on Ray's own autoscaler and its fake node provider."""

import json

from cluster.machines import Lab
from harness import eventually
from rung.backends.tune.autoscaling import possible_nodes
from rung.backends.tune.sizing import Slot

CONFIG = {
    "cluster_name": "fake",
    "max_workers": 4,
    "upscaling_speed": 10,
    "idle_timeout_minutes": 0.1,
    "provider": {"type": "fake_multinode", "use_node_id_as_ip": True},
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "small": {"resources": {"CPU": 1}, "node_config": {}, "max_workers": 2},
    },
}
CONFIG["provider"] |= {"disable_node_updaters": True, "disable_launch_config_check": True}
CONFIG |= {"auth": {}, "file_mounts": {}, "cluster_synced_files": []}
for kind in ("initialization", "setup", "head_setup", "worker_setup"):
    CONFIG[f"{kind}_commands"] = []
CONFIG |= {"head_start_ray_commands": [], "worker_start_ray_commands": []}
SPEC = """
trainable: both.py:train
method: grid
metric: {name: score, goal: maximize}
parameters: {x: {values: [1, 2, 3]}}
"""
CODE = """
import os, time
def train(config):
    print(os.getpid(), file=open(notes := os.path.expanduser("~/notes"), "a"), flush=True)
    while len(set(open(notes))) < 2:
        time.sleep(0.1)
    return config["x"]
"""


def test_a_search_grows_the_cluster_from_zero_and_lets_it_shrink():
    with Lab("head") as lab:
        head = lab["head"]
        head.env |= {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
        head.env |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_TOKEN": "a" * 64}
        head.env |= {"RAY_AUTH_MODE": "token"}
        config = head.write("fake.yaml", json.dumps(CONFIG))
        words = ["--num-cpus=0", "--include-dashboard=false", "--object-store-memory=100000000"]
        head.run("ray", "start", "--head", f"--autoscaling-config={config}", *words)

        def nodes():
            return sum(process.name() == "raylet" for process in head.processes())

        assert nodes() == 1
        head.write("project/both.py", CODE)
        spec = head.write("project/s.yaml", SPEC)
        done = head.run("rung", "run", spec, "--address", "head:6379", "--json")
        assert json.loads(done.stdout)["trials"] == {"completed": 3}
        eventually(lambda: nodes() == 1, "the idle nodes to go")


def test_node_types_may_be_named_in_a_variable(monkeypatch):
    monkeypatch.setenv("RUNG_NODE_TYPES", "{gpu: {resources: {CPU: 8, GPU: 1}, max_workers: 2}}")
    assert possible_nodes.__wrapped__("") == [Slot(8, 1)] * 2
