"""Sorted by `rung.score`, MLflow's table is Rung's leaderboard."""

import json
import math

import pytest

from rung.store.mirror_state import PARENT
from rung.store.record import SearchState
from rung.tracking.descriptions import code
from rung.trial import State
from tracking.written import Written


def sorted_by_score(written):
    """The trials that have a score, as the search's saved view lists them."""
    client = written.client
    experiment = client.get_experiment(written.search.status().experiment_id)
    view = json.loads(json.loads(experiment.tags[f"mlflow.sharedViewState.{written.id}"])["state"])
    order = f"{view['orderByKey']} {'ASC' if view['orderByAsc'] else 'DESC'}"
    runs = client.search_runs([experiment.experiment_id], order_by=[order])
    scored = [r for r in runs if math.isfinite(r.data.metrics.get("rung.score", math.nan))]
    assert scored == runs[: len(scored)]
    return [int(run.data.tags["rung.trial"]) for run in scored]


@pytest.mark.parametrize("goal", ["maximize", "minimize"])
def test_ties_go_to_the_earlier_trial(home, goal):
    written = Written(home, metric={"name": "score", "goal": goal})
    for score in (0.5, 0.0, 0.5, 0.0, 0.0):
        written.train(score)
    written.finish()
    assert sorted_by_score(written) == [trial.number for trial in written.search.trials()]
    winner = written.search.best()
    assert written.run(winner.number).data.metrics["rung.score"] == winner.score
    assert written.run(4).data.tags["rung.goal"] == f"{goal} score"


def test_a_leader_that_diverges_loses_its_place_and_the_best_so_far_falls_back(written):
    written.train(0.2, 0.5, state=State.STOPPED)
    written.train(0.9, state=State.PAUSED)
    written.sync()
    assert sorted_by_score(written) == [1, 0]
    written.report(1, 2, score=math.nan)
    written.set(1, state=State.DIVERGED, error="score is nan")
    written.finish()
    assert sorted_by_score(written) == [0]
    assert [written.run(n).data.tags["rung.winner"] for n in (0, 1)] == ["yes", "no"]
    assert [written.run(n).info.status for n in (0, 1)] == ["FINISHED", "FAILED"]
    assert written.history(PARENT, "rung.best_score") == [(1, 0.2), (2, 0.5), (3, 0.9), (4, 0.5)]
    assert "Stopped early" in written.run(0).data.tags["mlflow.note.content"]


def test_seeds_stand_by_their_mean_and_an_unfinished_config_has_no_place(home):
    written = Written(home, repeats=2)
    for number, score in enumerate([0.99, 0.1, 0.6, 0.7]):
        written.train(score, params={"x": number // 2, "seed": number % 2})
    written.train(1.0, state=State.CANCELLED, params={"x": 9, "seed": 0})
    written.finish()
    assert sorted_by_score(written) == [3, 2, 0, 1]
    assert written.run(0).data.metrics["rung.score"] == pytest.approx(0.545)


def test_the_front_and_missed_constraints_are_tags(home):
    goals = [{"name": "score", "goal": "maximize"}, {"name": "size", "goal": "minimize"}]
    written = Written(home, metric=goals, constraints="size <= 5")
    for score, size in [(0.9, 9), (0.8, 4), (0.8, 3), (0.5, 1)]:
        written.train(score, size=size)
    written.finish()
    tags = [written.run(number).data.tags for number in range(4)]
    assert sorted_by_score(written) == [2, 1, 3]
    assert [each["rung.pareto"] for each in tags] == ["no", "no", "front", "front"]
    assert [each["rung.constraints"] for each in tags] == ["misses size <= 5", "met", "met", "met"]


def test_a_model_has_its_own_score_and_leads_back_to_its_trial(written):
    written.train(0.3, 0.8)
    written.finish()
    made = written.retrained(0.81, 0.91, register="net")
    assert sorted_by_score(written) == [0]
    metrics, client = made.run(PARENT).data.metrics, made.client
    assert metrics["test_score"] == pytest.approx(0.9)
    assert metrics["test_score.mean_of_seeds"] == pytest.approx(0.85)

    made.search.mirror_state.clear()
    made.sync(made.search.state(), afresh=True)
    (model,) = client.search_logged_models([made.search.status().experiment_id])
    assert [(m.key, round(m.value, 6)) for m in model.metrics] == [("test_score", 0.9)]
    (version,) = client.search_model_versions()
    assert (version.tags["rung.search"], version.tags["rung.trial"]) == (made.id, "1")
    assert (
        f"[trial 0](#/runs/{written.run(0).info.run_id}) of `{written.id}`" in version.description
    )


def test_a_description_that_someone_edited_is_kept(written):
    for number in range(2):
        written.report(number, 1, score=0.5)
    written.sync()
    mine = "Promising! " + written.run(0).data.tags["mlflow.note.content"]
    for number in (PARENT, 0):
        written.client.set_tag(written.run(number).info.run_id, "mlflow.note.content", mine)
    written.sync(SearchState.STOPPED, afresh=True)
    notes = [written.run(number).data.tags["mlflow.note.content"] for number in (PARENT, 0, 1)]
    assert notes[:2] == [mine, mine]
    assert notes[2].startswith("Interrupted")


@pytest.mark.parametrize(
    ("text", "span"),
    [("<b>[a](b)", "`<b>[a](b)`"), ("a`b\n\n# c", "`` a`b # c ``"), ("", "` `")],
)
def test_users_text_stays_text_in_a_description(text, span):
    assert code(text) == span
