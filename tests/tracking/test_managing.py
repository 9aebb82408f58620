"""`clean`, `compare`, sizes, and a retraining that collapses."""

import json

import pytest

from rung.api import cleaning
from rung.store.record import SearchState
from rung.trial import State
from tracking.written import Written


def holders(written):
    return [n for n in written.trials if written.folder.checkpoints(n).exists()]


def test_clean_spares_winners_registered_models_and_whatever_can_resume(written, home, rung):
    for score in (0.5, 0.9, 0.8, 0.1, 0.2):
        written.train(score)
    written.train(0.3, state=State.CANCELLED)
    written.finish()
    made = written.retrained(0.5, 0.6, register="net", source=0)
    stopped = Written(home, "stopped")
    stopped.train(0.1)
    stopped.train(0.2)
    stopped.sync(SearchState.STOPPED)

    assert "--dry-run" in rung("clean", code=2)
    assert "not a duration" in rung("clean", "--older-than", "30", code=2)
    assert "give 1 or more" in rung("clean", "--keep", 0, code=2)
    assert "Freed 0 B" in rung("clean", "--older-than", "1d")
    assert "Would free 15 kB" in rung("clean", "--dry-run")
    assert len(holders(written)) == 6

    found = cleaning.clean(written.id, keep=2)
    assert (found.bytes, found.searches[0].trials) == (10_000, [3, 4])
    assert (holders(written), holders(stopped), holders(made)) == ([0, 1, 2, 5], [0, 1], [0, 1])
    assert len(list(home.artifacts.rglob("state.pt"))) == 8
    assert [t.checkpoint_epoch for t in written.search.trials() if t.number in (3, 4)] == [None] * 2


def test_deleting_a_retraining_leaves_only_a_registered_model(written, home, rung):
    written.train(0.5)
    written.finish()
    for register in (None, "net"):
        rung("delete", written.retrained(0.5, register=register).id)
    (model,) = written.client.search_logged_models([written.search.status().experiment_id])
    assert written.client.get_model_version("net", 1).source == model.artifact_location
    assert [file.parts[-3] for file in home.artifacts.glob("*/models/*/*/MLmodel")] == [
        model.model_id
    ]


def test_a_collapsed_retraining_is_logged_but_not_registered(written):
    written.train(0.2, 0.6, 0.85)
    written.finish()
    outcome = written.retrained(0.1, register="net").search.outcome()
    assert outcome.collapse == "it reached score 0.1, far from the 0.85 of the trial it comes from"
    assert outcome.model_uri.startswith("runs:/")
    assert written.client.search_registered_models() == []
    forced = written.retrained(0.1, register="net", limits=False).search.outcome()
    assert (forced.collapse, forced.model_uri) == (None, "models:/net/1")


def test_list_has_sizes_and_compare_has_the_differences(written, home, rung):
    other = Written(home, "t", epochs=2)
    written.train(0.1, 0.7)
    other.train(0.4, params={"x": 0.25})
    assert all(status["bytes"] > 5000 for status in json.loads(rung("list", "--json")))
    lines = [line.split() for line in rung("compare", "s", "t").splitlines()]
    for row in ("best 0.7 0.4", "1 epochs 0.1 0.4", "epochs - 2", "x 0 0.25"):
        assert row.split() in lines
    progress = json.loads(rung("compare", "s", "t", "--json"))["searches"][0]["progress"]
    assert [(best["epochs"], best["score"]) for best in progress] == [(1, 0.1), (2, 0.7)]
    rung("compare", "s", "t", "-o", home.path / "both.html")
    assert "Keys that differ" in (home.path / "both.html").read_text()
    assert "two different searches" in rung("compare", "s", written.id, code=2)


@pytest.mark.parametrize("trials", [0, 2])
def test_data_frames_are_flat_and_a_notebook_shows_text_as_text(home, trials):
    written = Written(home, parameters={"net": {"act": {"values": ["<b>", "a"]}}})
    for number in range(trials):
        written.train(0.1, number + 0.2, params={"net": {"act": "<b>"}})
    search = written.search
    frame, curves, page = search.to_dataframe(), search.curves_dataframe(), search._repr_html_()
    assert (len(frame), len(curves)) == (trials, 2 * trials)
    assert search.id in page and "<b>" not in page
    if trials:
        assert frame[["number", "params.net.act"]].to_numpy().tolist() == [[1, "<b>"], [0, "<b>"]]
        assert curves["metrics.score"].tolist() == [0.1, 1.2, 0.1, 0.2]
        assert "&lt;b&gt;" in page
