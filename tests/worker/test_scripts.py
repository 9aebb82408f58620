"""What a script prints and saves reaches the right epochs."""

import pytest

LOOP = """
    import os, pathlib, time
    folder = pathlib.Path(os.environ["RUNG_CHECKPOINT_DIR"])
    (folder / "arguments.json").write_text("x" * 500)
    for epoch, score in enumerate([0.5, 0.6, 0.8, 0.7, 0.6], 1):
        save, line = lambda: (folder / "epoch").write_text(str(epoch)), lambda: print(f"{{score=}}")
        print(epoch, file=(folder / "train.log").open("a"), flush=True)
        {steps}
"""


@pytest.mark.parametrize(
    ("steps", "kept"),
    [
        ("save(); line()", 3),
        ("line(); save()", 3),
        ("time.sleep(0.1); save(); time.sleep(0.3); line()", 3),
        ("time.sleep(0.1); line(); time.sleep(0.4); save()", 3),
        ("epoch <= 3 and save(); line()", 3),
        ("line(); epoch <= 3 and save()", 3),
        ("time.sleep(0.2); epoch % 3 or save(); line()", 3),
        ("line(); epoch == 5 and save()", 5),
    ],
)
def test_the_checkpoint_is_of_the_epoch_that_it_is_said_to_be(lab, steps, kept):
    (trial,) = lab.search(LOOP.format(steps=steps))
    assert (trial.best_epoch, trial.kept_epoch) == (3, kept)
    assert (lab.checkpoint(trial) / "epoch").read_text() == str(kept)


@pytest.mark.parametrize(
    "steps", ["save(); line(); time.sleep(1)", "line(); save(); time.sleep(1)"]
)
def test_so_it_is_for_a_command_that_cannot_be_forked(lab, steps):
    (trial,) = lab.search(LOOP.format(steps=steps), command=["python", "-O", "code_.py"])
    assert (trial.kept_epoch, (lab.checkpoint(trial) / "epoch").read_text()) == (3, "3")


@pytest.mark.parametrize(
    "steps",
    [
        "print(f'epoch {e}:'); print(f'score={e}'); print(f'recall={-e}')",
        "print(f'recall={-e}'); print(f'score={e}')",
        "print(f'score={e}'); time.sleep(0.35); print(f'recall={-e}')",
        "[print(f'[rank {r}] Epoch {e}/3 score={e} recall={-e}') for r in (0, 1)]",
        "print({'recall': str(-e), 'score': e, 'epoch': e})",
        "[0 for _ in tqdm(range(3), postfix={'score': 9}, mininterval=0)]"
        "; print(f'score={e} recall={-e}')",
        "print(f'\\rscore=9', end=''); print(f'\\rscore={e} recall={-e}', end='\\r\\n')",
        "[0 for _ in tqdm(range(3), postfix={'score': e, 'recall': -e}, mininterval=0)]",
    ],
)
def test_lines_join_their_own_epoch_and_redraws_are_no_epochs(lab, steps):
    code = f"import time\nfrom tqdm import tqdm\nfor e in (1, 2, 3): {steps}"
    (trial,) = lab.search(code, epochs=3, constraints="recall <= -2.5")
    assert lab.curve() == [(1, 1), (2, 2), (3, 3)]
    assert lab.curve(name="recall") == [(1, -1), (2, -2), (3, -3)]
    assert (trial.state, trial.score.violation) == ("completed", 0)


def test_a_crash_after_the_last_line_is_the_trials_error(lab):
    (trial,) = lab.search("print('score=1')\nraise OSError('not saved')", epochs=1)
    assert (trial.state, trial.epochs) == ("failed", 1)
    assert trial.error.endswith("OSError: not saved") and "rung/worker" not in trial.error


def test_a_script_ends_as_it_would_by_itself(lab):
    code = """
        import atexit, gzip, sys, threading, time
        file = gzip.open("out.gz", "wt")
        file.write("whole")
        atexit.register(print, "score=2")
        threading.Thread(target=lambda: (time.sleep(0.1), print("score=1"))).start()
        assert __name__ == "__main__" and __file__.endswith("code_.py") and sys.argv == ["code_.py"]
    """
    lab.search(code)
    assert lab.curve() == [(1, 1), (2, 2)]
    assert __import__("gzip").open(lab.path / "out.gz", "rt").read() == "whole"


def test_a_pattern_may_catch_a_percent_sign_and_says_what_else_it_caught(lab):
    code = "import sys; print('Accuracy:', sys.argv[1][7:], '(610/1000)')"
    pattern = {"pattern": r"Accuracy: (?P<score>\S+)"}
    trials = lab.search(
        code, script=pattern, method="grid", parameters={"text": {"values": ["61.00%", "n/a"]}}
    )
    good, bad = sorted(trials, key=lambda trial: trial.params["text"])
    assert good.metrics["score"] == 61
    assert "matched `n/a` for `score`" in bad.error
