"""One search in which each trial goes wrong in its own way. None may harm another."""

import psutil
import pytest

pytestmark = pytest.mark.xdist_group("bad_trials")

CODE = """
    import ctypes, os, subprocess, sys, time

    def train(config):
        kind = config["kind"]
        with open("starts", "a") as file:
            print(kind, file=file)
        print("hello from", kind)
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        if kind == "hangs":
            time.sleep(600)
        yield {"score": 0.9 if kind != "fine" else 0.5}
        if kind == "raises":
            raise ValueError("my own mistake")
        if kind == "exits":
            sys.exit(3)
        if kind == "segfaults":
            ctypes.string_at(0)
        if kind == "memory":
            bytearray(10**15)
        if kind == "fine":
            yield {"other": 1}
            yield {"score": 0.6}
            return
        yield {"score": float(kind)}
"""
KINDS = ["fine", "nan", "inf", "raises", "exits", "segfaults", "memory", "hangs"]


@pytest.fixture(scope="module")
def trials(shared_project):
    parameters = {"kind": {"values": KINDS}}
    shared_project.spec(
        CODE, method="grid", epochs=5, retries=1, trial_timeout=4, parameters=parameters
    )
    shared_project.rung("run", "s.yaml")
    return {trial["params"]["kind"]: trial for trial in shared_project.trials()}


@pytest.mark.parametrize(
    ("kind", "state", "cause", "starts"),
    [
        ("nan", "diverged", "score is nan at epoch 2", 1),
        ("inf", "diverged", "score is inf at epoch 2", 1),
        ("raises", "failed", "ValueError: my own mistake", 1),
        ("exits", "failed", "sys.exit(3)", 1),
        ("segfaults", "failed", "Segmentation fault", 2),
        ("memory", "failed", "MemoryError", 2),
        ("hangs", "timed_out", "trial_timeout of 4 s", 1),
    ],
)
def test_it_ends_alone_with_its_cause(shared_project, trials, kind, state, cause, starts):
    assert trials[kind]["state"] == state
    assert cause in trials[kind]["error"]
    assert shared_project.lines("starts").count(kind) == starts


def test_a_broken_trial_keeps_its_curve_but_never_wins(shared_project, trials):
    assert trials["raises"]["score"] == trials["nan"]["score"] == 0.9
    assert shared_project.json("best", "s") == trials["fine"]


def test_a_generator_may_skip_the_metric_and_end_early(trials):
    fine = trials["fine"]
    assert (fine["state"], fine["epochs"], fine["score"]) == ("completed", 3, 0.6)


def test_what_a_trial_prints_is_kept_with_its_run(shared_project, trials):
    trial = trials["raises"]
    log = shared_project.rung("logs", "s", "--trial", trial["number"])
    assert log.startswith("hello from raises\n")
    assert "my own mistake" in log
    file = shared_project.mlflow().download_artifacts(trial["run_id"], "output.log")
    assert shared_project.lines(file) == log.splitlines()


def test_no_process_is_left(shared_project, trials):
    assert shared_project.processes() == []


def test_running_out_of_memory_ends_one_trial_and_not_the_search(project):
    memory, room = psutil.virtual_memory(), 3e9
    if memory.available < 3 * room:
        pytest.skip("needs 9 GB of free memory")
    share = (memory.total - memory.available + room) / memory.total + 0.03
    project.env["RAY_memory_usage_threshold"] = f"{share:.3f}"
    code = """
        import time

        def train(config):
            held = []
            for _ in range(30 * config["greedy"]):
                held.append(b"x" * 200_000_000)
                time.sleep(0.1)
            time.sleep(30 * config["greedy"])
            yield {"score": 1}
    """
    parameters = {"greedy": {"values": [0, 1]}}
    project.spec(code, method="grid", retries=0, start_with=[{"greedy": 1}], parameters=parameters)
    project.rung("run", "s.yaml")
    greedy, modest = project.trials()
    assert (greedy["state"], modest["state"]) == ("failed", "completed")
    assert "ran out of memory" in greedy["error"]
