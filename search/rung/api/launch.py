"""Runs a recorded search to its end: a driver process, a mirror process, and progress."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from rung.backends.tune.callbacks import Callbacks
from rung.cluster.credentials import ray_token
from rung.errors import InputError, SearchFailed, SearchStopped
from rung.network import cluster_address
from rung.results.search import Search
from rung.store.backup import backing_up
from rung.store.files import remove
from rung.store.folder import SearchFolder
from rung.store.home import Home
from rung.store.record import SearchState
from rung.store.secrets import Redactor
from rung.tracking.store import QUIET, tracking_uri
from rung.views.progress import Progress
from rung.worker import ALLOCATOR

MIRROR_PATIENCE = "RUNG_MIRROR_PATIENCE"
"""Seconds to wait for a tracking server that is still down when the search ends."""
_OWNER = "RUNG_DRIVER_SCRATCH"

_DRIVER = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",
}
_EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Binds every port to loopback.
    "RAY_process_group_cleanup_enabled": "true",
    "RAY_idle_worker_killing_time_threshold_ms": "30000",  # Tune is about to use them.
    "RAY_enable_metrics_collection": "false",
    "RAY_task_events_report_interval_ms": "0",
    "PYTHONHASHSEED": "0",
}
_REPORT = "rung.report.page:render"
_MIRROR = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "OMP_NUM_THREADS": "1"}
"""MLflow's own retries could create a run twice. The mirror retries by itself, and looks first."""


def launch(
    folder: SearchFolder, lock: int, address: str | None, show: bool, callbacks: Sequence[Any] = ()
) -> Search:
    """The caller holds the search's lock. Ctrl-C stops the search in good order, and is raised."""
    address = cluster_address(address)
    if address and address.startswith("ray://"):
        raise InputError(f"{address} is a Ray Client address; use http://HOST:8265 or HOST:6379")
    search = Search(folder)
    watchers = Callbacks(callbacks, search)
    folder.stop_request.unlink(missing_ok=True)
    folder.ticket.unlink(missing_ok=True)
    search.record.update(state=SearchState.RUNNING, message=None, started=None, ended=None)
    # Ray's sockets lie in here, and their paths may have only about 100 bytes.
    scratch = tempfile.mkdtemp(prefix="rung-", dir="/tmp")
    env = _DRIVER | ({} if address else _EMBEDDED) | {_OWNER: scratch}
    if address and ray_token():  # Ray 2.59 would not offer it.
        env["RAY_AUTH_MODE"] = os.environ.get("RAY_AUTH_MODE", "token")
    driver = _start(folder, "driver", [scratch, *filter(None, [address])], env, (lock,))
    mirror = start_mirror(folder)
    with backing_up(folder), Progress(search, show) as progress:
        try:
            while not _has_ended(driver, progress.update()):
                watchers.update()
                if mirror.poll():
                    mirror = start_mirror(folder)
        except BaseException as interruption:
            interruption.add_note(f"`rung resume {search.id}` carries on")
            folder.stop_request.touch()
            raise
        finally:
            _wind_up(search, driver, scratch)
            mirror.communicate()
            progress.finish()
    watchers.finish()
    status = search.status()
    if status.state is SearchState.STOPPED:
        raise SearchStopped(f"stopped; `rung resume {search.id}` carries on")
    if status.state is not SearchState.FINISHED:
        kind = InputError if driver.returncode == InputError.exit_code else SearchFailed
        raise kind(f"{search.id} {status.state}: {search.record.header().message}")
    return search


def start_mirror(folder: SearchFolder) -> "subprocess.Popen[bytes]":
    """It ends by itself once the search has, or its standard input is closed."""
    return _start(folder, "tracking", [os.environ.get(MIRROR_PATIENCE, "10"), _REPORT], _MIRROR)


def _start(
    folder: SearchFolder,
    module: str,
    arguments: list[str],
    env: dict[str, str],
    keep: tuple[int, ...] = (),
) -> "subprocess.Popen[bytes]":
    """In a session of its own, so that a terminal's Ctrl-C reaches only this process."""
    env = {**ALLOCATOR, **os.environ, **QUIET, **env, "MLFLOW_TRACKING_URI": tracking_uri(folder)}
    for name in ("RAY_JOB_CONFIG_JSON_ENV_VAR", "RAY_ADDRESS", "MLFLOW_RUN_ID"):
        env.pop(name, None)
    paths = filter(None, env.pop("PYTHONPATH", "").split(os.pathsep))
    if search_path := os.pathsep.join(str(Path(path).absolute()) for path in paths):
        env["PYTHONPATH"] = search_path
    with folder.log(module).open("ab") as log:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", f"rung.{module}", str(folder.path), *arguments],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=Home.of(folder).own,
            env=env,
            pass_fds=keep,
            start_new_session=True,
        )


def _has_ended(process: "subprocess.Popen[bytes]", within: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(within)
    return process.returncode is not None


def _wind_up(search: Search, driver: "subprocess.Popen[bytes]", scratch: str) -> None:
    if not _has_ended(driver, 60):
        driver.kill()
    driver.communicate()
    _end_descendants(scratch)
    if search.record.header().state == SearchState.RUNNING:
        log = search.folder.log("driver").read_bytes()[-1500:].decode(errors="replace")
        message = (
            f"its driver died (exit {driver.returncode}); `rung resume {search.id}` carries on"
        )
        message = Redactor(search.folder.private().env)(f"{message}\n{log}".strip())
        search.record.update(state=SearchState.DIED, message=message, ended=time.time())
    remove(Path(scratch))


def _end_descendants(scratch: str) -> None:
    """Ends what the driver started, orphans too. Each inherited the name of its scratch folder."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(_OWNER) == scratch:
                process.kill()
