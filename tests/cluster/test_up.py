"""`rung up` and `rung down` on one machine, and what a submitted search outlives there.

The tests run in order on one cluster, since starting it costs more than any of them.
"""

import json
import shutil
import signal
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection

import pytest

from cluster.machines import Lab, Machine
from cluster.project.formula import curve
from cluster.searches import (
    OFFSET,
    ask,
    curve_of,
    ending,
    mlflow_from,
    notes,
    release,
    runs_of,
    submit,
    write_spec,
)
from harness import PATIENCE, eventually
from rung.processes import running_module, send

pytestmark = pytest.mark.xdist_group("up")


@pytest.fixture(scope="module")
def box(empty_mlflow) -> Iterator[Machine]:
    """It has a network, so that listening on it would show."""
    with Lab("box") as lab:
        box = lab["box"]
        shutil.copy(empty_mlflow, box.files / "rung")
        printed = box.run("rung", "up", "--cpus", 0).stdout
        exports = [line.split()[1] for line in printed.splitlines() if "  export " in line]
        box.env |= dict(export.split("=") for export in exports)
        join(box)
        yield box


def join(box: Machine) -> None:
    box.run("rung", "up", "--join", "127.0.0.1:6379", "--cpus", 1)


def kill(box: Machine, module: str) -> None:
    [process] = running_module(box.processes(), module)
    process.kill()


def test_a_second_head_is_refused(box):
    assert "already up" in box.run("rung", "up", code=2).stderr


def test_ray_wants_its_token_even_on_loopback(box):
    env = {"RAY_AUTH_TOKEN": "not-the-one", "MLFLOW_TRACKING_URI": ""}
    assert "wants its Ray token" in box.run("rung", "list", env=env, code=1).stderr
    assert (box.files / "home/.ray/auth_token").stat().st_mode & 0o077 == 0


def test_the_tracking_server_has_a_ui_but_no_assistant_to_run_programs(box):
    def status(path: str) -> int:
        with box.network(), closing(HTTPConnection("127.0.0.1", 5000)) as connection:
            connection.request("GET", path)
            return connection.getresponse().status

    assert (status("/"), status("/ajax-api/3.0/mlflow/assistant/config")) == (200, 404)


def test_run_attaches_and_nothing_listens_beyond_loopback(box):
    spec = write_spec(box, "attached", "waiter", [1])
    run = box.start("rung", "run", spec, "--address", "localhost:6379", log="run.log")
    eventually(lambda: notes(box, "attached") or run.poll() is not None, "a trial")
    hosts = {host for host, _ in box.listeners()}
    release("attached", box)
    assert run.wait() == 0, (box.files / "run.log").read_text()
    assert hosts == {"127.0.0.1"}


def test_searches_beyond_the_room_wait_in_a_queue_and_hold_no_process(box):
    names = ["first", "second", "third"]
    first, second, third = (submit(box, write_spec(box, name, "waiter", [1])) for name in names)
    elsewhere = {"RUNG_HOME": f"{box.disk}/client"}
    follower = box.start("rung", "logs", "--follow", third, log="third.log", env=elsewhere)
    eventually(lambda: notes(box, "first"), "a trial")
    assert len(running_module(box.processes(), "rung.driver")) == 1
    for env in ({}, elsewhere):
        listed = json.loads(box.run("rung", "list", "--json", env=env).stdout)
        waiting = [s["id"] for s in listed if "in the queue" in str(s["message"])]
        assert (waiting, {s["state"] for s in listed[:3]}) == ([third, second], {"running"})

    assert "stopped" in box.run("rung", "stop", second, env=elsewhere).stdout
    for name in names:
        release(name, box)
    assert follower.wait(PATIENCE) == 0
    assert "1 completed" in (box.files / "third.log").read_text()
    assert [ending(box, *pair) for pair in zip(names, (first, second, third), strict=True)] == [
        "finished",
        "stopped",
        "finished",
    ]
    assert not notes(box, "second")
    eventually(lambda: not running_module(box.processes(), "rung.api.job"), "every job to end")


def test_a_search_outlives_its_driver_its_tracking_server_and_the_whole_machine(box):
    search_id = submit(box, write_spec(box, "phoenix", "Curve", [1], epochs=4))

    def third_epochs() -> int:
        return sum(note["epoch"] == 3 for note in notes(box, "phoenix"))

    eventually(third_epochs, "the third epoch")
    release("behind", box)
    behind = submit(box, write_spec(box, "behind", "waiter", [1]))
    kill(box, "rung.cluster.tracking_server")
    kill(box, "rung.driver")
    eventually(lambda: third_epochs() == 2, "another driver")

    while processes := box.processes():
        send(processes, signal.SIGKILL)
    offline = {"RAY_ADDRESS": "", "MLFLOW_TRACKING_URI": ""}
    assert "died" in box.run("rung", "status", search_id, env=offline).stdout
    release("phoenix", box)
    assert f"Taking up {search_id}" in box.run("rung", "up", "--cpus", 0).stdout
    eventually(lambda: "waiting for a node" in str(ask(box, "status", search_id)), "the wait")
    join(box)
    assert ending(box, "phoenix", search_id, "finished") == "finished"

    assert ending(box, "behind", behind, "finished") == "finished"
    assert [note["epoch"] for note in notes(box, "phoenix")] == [1, 2, 3, 3, 3, 4]
    with mlflow_from(box) as mlflow:
        _, [run] = runs_of(mlflow, "phoenix", search_id)
        assert run.info.status == "FINISHED"
        assert curve_of(mlflow, run) == [(e, OFFSET + curve(1, e)) for e in (1, 2, 3, 4)]


def test_down_stops_searches_in_good_order_and_ends_exactly_its_processes(box):
    search_id = submit(box, write_spec(box, "cut", "waiter", [1]))
    eventually(lambda: notes(box, "cut"), "a trial")
    box.start("bash", "-c", "exec -a raylet sleep 1000", log="bystander.log")
    assert "Ended 0" in box.run("rung", "down", env={"RUNG_HOME": str(box.disk)}).stdout

    box.run("rung", "down")
    assert [process.cmdline() for process in box.processes()] == [["raylet", "1000"]]
    assert box.listeners() == []
    box.env |= {"RAY_ADDRESS": "", "MLFLOW_TRACKING_URI": ""}
    status = ask(box, "status", search_id)
    assert (status["state"], status["mirror_behind"]) == ("stopped", 0)
