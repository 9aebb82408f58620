"""Each trial behaves as it would in a process of its own, and is none the worse for pausing."""

import psutil
import pytest

from harness import free_port

X = {"x": {"min": 0.0, "max": 1.0}}
ASHA = {"method": "random", "trials": 5, "epochs": 4, "early_stopping": {"reduction": 2}}


def test_no_trial_sees_what_another_did_to_its_process(lab):
    code = """
        import multiprocessing, os, random, signal, sys, numpy, torch
        import torch.distributed as distributed
        assert not hasattr(sys, "registered")
        sys.registered = True

        def train(config):
            multiprocessing.set_start_method("fork")
            store = distributed.HashStore()
            distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
            with multiprocessing.Pool(1) as pool:
                pool.map(abs, [1])
            seen = {
                "env": "LEAK" in os.environ, "moved": not os.path.exists("s.yaml"),
                "double": torch.get_default_dtype() == torch.float64,
                "signals": signal.getsignal(signal.SIGTERM) == signal.SIG_DFL,
                "draws": random.random() + numpy.random.rand() + torch.rand(()).item(),
            }
            os.environ["LEAK"] = "1"
            os.chdir("/")
            torch.set_default_dtype(torch.float64)
            for _ in range(config["epochs"]):
                yield {"score": config["x"], **seen}
    """
    trials = lab.search(code, parameters=X, **ASHA)
    assert {trial.state for trial in trials} == {"completed", "stopped"}
    seen = [trial.metrics | {"score": 0} for trial in trials]
    assert seen == [seen[0] | {"env": 0, "moved": 0, "double": 0, "signals": 1}] * 5


@pytest.mark.parametrize(("reuse", "loads"), [(False, 5), (True, 1)])
def test_a_cached_loader_runs_once_only_with_reuse_process(lab, reuse, loads):
    code = """
        import functools

        @functools.cache
        def load():
            print("load", file=open("loads", "a"), flush=True)

        def train(config):
            load()
            yield from [{"score": config["x"]}] * config["epochs"]
    """
    lab.search(code, parameters=X, reuse_process=reuse, **ASHA)
    assert len(lab.lines("loads")) == loads


def test_a_stopped_trial_runs_its_cleanup_and_leaves_no_process(lab):
    code = """
        import atexit, subprocess
        left_open = open("unflushed", "a")

        def train(config):
            atexit.register(lambda: print("exit", file=left_open))
            child = subprocess.Popen(["sleep", "600"], start_new_session=True)
            print(child.pid, file=open("children", "a"), flush=True)
            try:
                yield from [{"score": config["x"]}] * config["epochs"]
            finally:
                print("finally", file=left_open)
    """
    assert "stopped" in {trial.state for trial in lab.search(code, parameters=X, **ASHA)}
    assert lab.lines("unflushed") == ["finally", "exit"] * 5
    alive = [
        psutil.Process(pid) for pid in map(int, lab.lines("children")) if psutil.pid_exists(pid)
    ]
    assert {process.status() for process in alive} <= {psutil.STATUS_ZOMBIE}


@pytest.mark.parametrize(
    "hold",
    [
        "socket.create_server(('127.0.0.1', int(os.environ.setdefault('MASTER_PORT', '{port}'))))",
        "open('lock', 'w'); fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)",
    ],
)
def test_a_trial_that_holds_what_the_next_needs_is_not_parked(lab, hold):
    code = f"""
        import fcntl, os, socket

        def train(config):
            held = {hold.format(port=free_port())}
            yield from [{{"score": config["x"]}}] * config["epochs"]
    """
    trials = lab.search(code, parameters=X, **ASHA)
    assert {trial.state for trial in trials} == {"completed", "stopped"}


def test_libraries_are_imported_once_and_after_the_variables_set_before_them(lab, monkeypatch):
    for name in ("early", "late", "lazy", "threaded"):
        note = (
            f"print({name!r}, os.environ.get('MODE'), file=open({str(lab.path / 'seen')!r}, 'a'))"
        )
        thread = "threading.Thread(target=threading.Event().wait, daemon=True).start()"
        text = f"import os, threading; {note}; {thread if name == 'threaded' else ''}"
        lab.write(f".site/site-packages/{name}.py", text)
    monkeypatch.setenv("PYTHONPATH", str(lab.path / ".site/site-packages"), prepend=":")
    code = """
        import os, early, threaded
        os.environ["MODE"] = "a"
        import late

        def train(config):
            os.environ["MODE"] = str(config["x"])
            import lazy, threading
            return threading.active_count()
    """
    trials = lab.search(code, method="grid", parameters={"x": {"values": [1, 2, 3, 4]}})
    assert [trial.metrics["score"] for trial in trials] == [2] * 4
    seen = lab.lines("seen")
    assert {line for line in seen if "late" in line or "early" in line} == {"early None", "late a"}
    assert sorted(line for line in seen if "lazy" in line) == [f"lazy {x}" for x in (1, 2, 3, 4)]
    assert seen.count("late a") < 4


def test_output_is_capped_but_keeps_its_start_and_its_end(lab):
    lab.search("def train(c): print('first', *['x' * 999] * 30_000, 'last', sep='\\n'); return 1")
    log = lab.log()
    assert log.startswith("first\n") and log.endswith("last\n")
    assert len(log) < 11_100_000 and "bytes of output are left out" in log


def test_argparse_at_import_gives_its_reason(lab):
    code = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--folds", required=True)
        parser.parse_args()
        def train(config): ...
    """
    assert [trial.state for trial in lab.search(code)] == ["cancelled"]
    assert "required: --folds" in lab.message and 'code_.py", line 5' in lab.message


def test_a_killed_template_is_replaced(lab):
    code = """
        import os, signal, time

        def train(config):
            yield 1
            if not os.path.exists("struck"):
                open("struck", "w")
                os.kill(os.getppid(), signal.SIGKILL)
                time.sleep(60)
            yield 2
    """
    (trial,) = lab.search(code)
    assert (trial.state, trial.repeated, lab.curve()) == ("completed", 1, [(1, 1), (2, 2)])


def test_faults_on_a_card_cost_no_other_trial_and_are_retried_if_that_can_help(lab):
    code = """
        import os, time
        from rung_trainables.errors import RestartError

        def train(config):
            fault = config["fault"]
            print(fault, file=open("starts", "a"), flush=True)
            if fault == "assert":
                os.context_is_dead = True
            if hasattr(os, "context_is_dead"):
                raise RuntimeError("CUDA error: device-side assert triggered")
            if fault == "memory" and open("starts").read().count("memory") == 1:
                raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")
            if fault == "capture" and config.get("cuda_graph", True):
                raise RestartError("aborted", {"cuda_graph": False})
            began = time.time()
            time.sleep(0.3)
            return {"score": 1, "began": began, "ended": time.time()}
    """
    lab.cards, faults = "0", ["assert", "memory", "capture", "none", "other"]
    keys = {"method": "grid", "retries": 0, "concurrency": 2, "reuse_process": True}
    found = lab.search(code, parameters={"fault": {"values": faults}}, **keys)
    trials = {trial.params["fault"]: trial for trial in found}
    assert trials.pop("assert").state == "failed" and len(lab.lines("starts")) == 7
    assert {trial.state for trial in trials.values()} == {"completed"}
    alone = trials.pop("memory").metrics  # It was given the whole card.
    for other in (trial.metrics for trial in trials.values()):
        assert other["ended"] < alone["began"] or alone["ended"] < other["began"]
