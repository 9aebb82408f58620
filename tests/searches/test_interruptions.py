"""However a search is cut short, resuming gives what an unbroken one would have."""

import signal
import subprocess

import pytest

from harness import eventually

CODE = """
    import os, random, time

    class train:
        def __init__(self, config):
            self.x, self.epoch, self.total = config["x"], 0, 0.0

        def step(self):
            self.epoch += 1
            with open("epochs", "a") as file:
                print(self.x, self.epoch, file=file)
            while os.path.exists(f"hold-{len(open('epochs').readlines())}"):
                time.sleep(0.05)
            self.total += self.x + random.random()
            return {"score": self.total}

        def state_dict(self):
            return {"epoch": self.epoch, "total": self.total}

        def load_state_dict(self, state):
            self.epoch, self.total = state["epoch"], state["total"]
"""
X = {"x": {"min": 0.0, "max": 1.0}}


def run_until_epoch(project, count, *words):
    project.write(f"hold-{count}", "")
    process = project.start(*words)
    eventually(lambda: len(project.lines("epochs")) == count or process.poll() is not None)
    assert process.poll() is None, process.communicate()
    return process


def results(trials):
    return [(t["params"], t["state"], t["epochs"], t["score"]) for t in trials]


def test_every_kind_of_interruption_then_an_extension(project):
    project.spec(CODE, trials=12, epochs=9, parameters=X)
    project.rung("run", "s.yaml", "name=unbroken")
    unbroken, needed = project.trials("unbroken"), len(project.lines("epochs"))
    assert {trial["state"] for trial in unbroken} == {"completed", "stopped"}
    assert needed == sum(trial["epochs"] for trial in unbroken)
    (project.path / "epochs").unlink()

    process = run_until_epoch(project, 4, "run", "s.yaml")
    assert "is already running, held by process" in project.rung("resume", "s", code=2)
    listening = [
        connection.laddr.ip
        for child in project.processes()
        for connection in child.net_connections()
        if connection.status == "LISTEN"
    ]
    assert listening
    assert set(listening) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    process.send_signal(signal.SIGINT)
    assert "rung resume" in project.finish(process, 130)[1]
    project.assert_mirrored()

    process = run_until_epoch(project, 9, "resume", "s")
    assert project.json("stop", "s")["state"] == "stopped"
    project.finish(process, 143)
    project.assert_mirrored()

    process = run_until_epoch(project, 14, "resume", "s")
    for victim in project.processes():
        victim.kill()
    process.communicate()
    eventually(lambda: project.json("status", "s")["state"] == "died")

    project.rung("resume", "s")
    assert results(project.trials()) == results(unbroken)
    assert len(project.lines("epochs")) == needed + 3  # Only the three that were cut off.
    project.assert_mirrored()

    project.rung("resume", "s", "--trials", 15)
    extended = project.trials()
    assert len({trial["params"]["x"] for trial in extended}) == 15
    assert [trial["params"] for trial in extended[:12]] == [trial["params"] for trial in unbroken]
    project.assert_mirrored()
    assert project.processes() == []


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_signal_to_the_command_leaves_no_open_run_and_no_process(project, number, code):
    project.spec(CODE, trials=3, parameters=X)
    process = run_until_epoch(project, 2, "run", "s.yaml")
    process.send_signal(number)
    project.finish(process, code)
    eventually(lambda: not project.processes())
    assert project.json("status", "s")["state"] == ("died" if code < 0 else "stopped")
    project.assert_mirrored()

    project.spec(CODE, trials=3, parameters={"x": {"min": 0.0, "max": 2.0}})
    assert "parameters.x.max: 1.0 -> 2.0" in project.rung("resume", "s", code=2)
    said = project.rung("resume", "s", "metric.goal=minimize", "--as-recorded", code=2)
    assert '["maximize score"] -> ["minimize score"]' in said


def test_a_full_disk_stops_the_search_and_loses_nothing(project):
    home = project.path / "small"
    home.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "none", home]).returncode:
        pytest.skip("cannot mount a small disk")
    try:
        project.env |= {
            "RUNG_HOME": str(home),
            "MLFLOW_TRACKING_URI": f"sqlite:///{home}/mlflow.db",
        }
        code = CODE.replace('{"epoch": self.epoch,', '{"pad": "x" * 10**6, "epoch": self.epoch,')
        project.spec(code, trials=12, early_stopping="none", parameters=X)
        assert "free some disk space, then resume" in project.rung("run", "s.yaml", code=1)
        assert 0 < sum(trial["epochs"] for trial in project.trials()) < 36
        subprocess.run(["mount", "-o", "remount,size=200m", home], check=True)
        project.rung("resume", "s")
        assert [trial["epochs"] for trial in project.trials()] == [3] * 12
        project.assert_mirrored()
    finally:
        subprocess.run(["umount", "--lazy", home], check=True)
