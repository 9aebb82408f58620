"""What `up`, `down` and `ui` decide before, or without, starting anything."""

import json
import socket
import subprocess
import sys

import pytest

from rung.cluster import lifecycle, tracking_server
from rung.cluster.node import cluster_folder, node_environment
from rung.cluster.started_processes import StartedProcesses
from rung.errors import InputError
from rung.store.home import Home


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch) -> Home:
    for name in ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH", "MLFLOW_TRACKING_PASSWORD"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RUNG_HOME", str(tmp_path))
    monkeypatch.setattr(lifecycle, "Node", lambda *_: pytest.fail("a node was started"))
    cluster_folder(Home.current()).mkdir(parents=True)
    return Home.current()


@pytest.fixture
def taken():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def sleeper():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        yield process


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cpus": -1}, "--cpus: -1 is negative"),
        ({"port": 80}, "--port: 80 is not a port"),
        ({"host": "0.0.0.0"}, "names no one address"),
        ({"host": "127.0.1.1"}, "is a loopback address"),
        ({"host": "192.0.2.1"}, "is not this machine's"),
        ({"join": "head"}, "is not HOST:PORT"),
        ({"join": "http://head:8265"}, "is not HOST:PORT"),
        ({"join": "head:6379", "tracking_uri": "http://head:5000"}, "is for the head"),
        ({"tracking_uri": "sqlite:///mlflow.db"}, "http:// or https://"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        lifecycle.up(**options)


def test_a_taken_port_is_named_with_its_option(taken):
    with pytest.raises(InputError, match=f"port {taken} is taken; choose another with --port"):
        lifecycle.up(port=taken)
    with pytest.raises(InputError, match=f"port {taken} is taken"):
        tracking_server.ui(port=taken)


def test_joining_needs_a_head_and_its_token(taken):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="nothing answers"):
            lifecycle.up(join=f"127.0.0.1:{silent.getsockname()[1]}")
    with pytest.raises(InputError, match="needs the head's Ray token"):
        lifecycle.up(join=f"127.0.0.1:{taken}")


def test_the_tracking_server_stays_on_loopback_without_a_password():
    with pytest.raises(InputError, match="needs a password"):
        tracking_server.serve(host="192.0.2.1", port=5000, store=None, artifacts=None)


def test_down_ends_a_listed_process(home, sleeper):
    StartedProcesses(cluster_folder(home) / "worker-1.json").write([sleeper.pid])
    assert lifecycle.down() == 1
    assert sleeper.wait() < 0
    assert not list(cluster_folder(home).iterdir())
    assert lifecycle.down() == 0


@pytest.mark.parametrize("difference", ["start time", "machine"])
def test_down_spares_another_process_with_a_listed_id(home, sleeper, difference):
    started = StartedProcesses(cluster_folder(home) / "head-1.json")
    started.write([sleeper.pid])
    content = json.loads(started.path.read_text())
    if difference == "machine":
        content["boot"] = "another"
    else:
        content["processes"][0][1] -= 0.01
    started.path.write_text(json.dumps(content))
    assert lifecycle.down() == 0
    assert sleeper.poll() is None
    assert started.path.exists() == (difference == "machine")


def test_python_is_this_interpreter_even_if_it_has_no_such_name(home, tmp_path, monkeypatch):
    interpreter = tmp_path / "python3"
    interpreter.write_text('#!/bin/sh\necho mine "$@"\n')
    interpreter.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(interpreter))
    assert subprocess.check_output(["python", "-V"], env=node_environment(home)) == b"mine -V\n"


def test_importing_the_service_loads_no_heavy_library():
    code = "import sys, rung.cluster.lifecycle, rung.cluster.tracking_server; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"ray", "mlflow", "torch", "optuna", "uvicorn"} & set(loaded)
