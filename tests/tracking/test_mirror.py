"""MLflow holds each report once, and each checkpoint only while the record does."""

import errno
import os

import pytest

from rung.trial import State


def artifact_checkpoints(home):
    return list(home.artifacts.rglob("state.pt"))


@pytest.mark.parametrize(
    ("epochs", "steps"),
    [([0.25, 0.5, 1, 7.5, 8], [1, 2, 3, 8, 9]), ([0, 1, 2], [0, 1, 2]), ([2, 4], [2, 4])],
)
def test_each_report_has_a_step_of_its_own(written, epochs, steps):
    for epoch in epochs:
        written.report(0, epoch, score=epoch)
        written.sync()
    assert written.history(0) == list(zip(steps, epochs, strict=True))
    written.search.mirror_state.clear()
    written.sync(afresh=True)
    assert written.history(0) == list(zip(steps, epochs, strict=True))


def test_a_report_that_gains_metrics_keeps_its_step(written):
    written.report(0, 0.2, loss=3)
    written.report(0, 0.4, loss=2)
    written.sync()
    written.report(0, 0.4, score=0.5)
    written.sync()
    written.report(0, 0.4, late=1)
    written.report(0, 0.6, loss=1)
    written.sync()
    assert written.history(0, "loss") == [(1, 3), (2, 2), (3, 1)]
    assert (written.history(0), written.history(0, "late")) == ([(2, 0.5)], [(2, 1)])


def test_a_changed_value_and_a_forgiven_failure_are_followed(written):
    written.report(0, 1, score=0.5)
    written.set(0, state=State.FAILED, error="the data is away")
    written.sync()
    assert written.run(0).data.tags["rung.error"] == "the data is away"
    written.set(0, state=State.RUNNING, error=None)
    written.report(0, 1, score=0.4)
    written.sync()
    run = written.run(0)
    assert (run.info.status, run.data.metrics["score"]) == ("RUNNING", 0.4)
    assert "rung.error" not in run.data.tags


def test_a_checkpoint_from_another_epoch_is_shown_with_its_own_score(written, rung):
    written.train(0.9, 0.6)
    written.keep(0, 2)
    written.finish()
    note = "the checkpoint is epoch 2's, which scored 0.6"
    assert note in rung("best", "s")
    assert note in written.run(0).data.tags["mlflow.note.content"]
    assert written.search.best().checkpoint_score == 0.6


def test_the_artifact_is_the_checkpoint_itself_and_follows_it(written, home):
    written.train(0.1, 0.2)
    written.sync()
    (artifact,) = artifact_checkpoints(home)
    assert artifact.samefile(written.folder.checkpoint(0, 2) / "state.pt")

    written.set(0, state=State.RUNNING)
    written.report(0, 2.5, score=0.3)
    written.keep(0, 2.5)
    written.sync()
    assert artifact_checkpoints(home) == []
    written.set(0, state=State.COMPLETED)
    written.sync()
    assert artifact.samefile(written.folder.checkpoint(0, 2.5) / "state.pt")

    written.keep(0, None)
    written.sync()
    assert artifact_checkpoints(home) == []


def test_a_checkpoint_is_copied_to_another_file_system(written, home, monkeypatch):
    def link(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", link)
    written.train(0.1)
    written.finish()
    assert [file.read_bytes() for file in artifact_checkpoints(home)] == [b"1" * 5000]
