"""Known configs, earlier searches, constraints, several objectives, and when to end."""

import pytest

CODE = """
    import time

    class train:
        def __init__(self, config):
            self.config, self.epoch = config, 0

        def step(self):
            time.sleep(self.config.get("sleep", 0))
            self.epoch += 1
            x = self.config["x"]
            return {"score": x, "latency_ms": 10 * x + self.config.get("waste", 0)}
"""
X = {"x": {"min": 0.0, "max": 1.0}}


def test_constraints_and_learning_from_an_earlier_search(project):
    keys = {"constraints": "latency_ms <= 5", "early_stopping": "none", "epochs": 1}
    project.spec(CODE, trials=40, start_with=[{"x": 0.9}], parameters=X, **keys)
    project.rung("run", "s.yaml")
    trials = project.trials()
    assert (trials[0]["params"], trials[0]["feasible"]) == ({"x": 0.9}, False)
    best = project.json("best", "s")
    assert best["score"] == max(t["score"] for t in trials if t["score"] <= 0.5) > 0.45

    wider = ["name=wider", "learn_from=s", "parameters.x.min=-1.0", "trials=2"]
    project.rung("run", "s.yaml", *wider)
    first = project.trials("wider")[1]  # After `start_with`.
    assert first["score"] == pytest.approx(best["score"])

    project.rung("run", "s.yaml", *wider, "constraints=latency_ms <= 1.5")
    assert project.trials("wider")[1]["score"] < 0.3
    said = project.rung("run", "s.yaml", *wider, "metric.name=f1", code=2)
    assert "no trial of s-" in said
    assert "reported f1" in said


def test_several_objectives_give_a_front_and_still_stop_early(project):
    metric = [{"name": "score", "goal": "maximize"}, {"name": "latency_ms", "goal": "minimize"}]
    parameters = {**X, "waste": {"min": 0.0, "max": 20.0}}
    project.spec(CODE, metric=metric, trials=25, parameters=parameters)
    assert "Pareto front" in project.rung("run", "s.yaml")
    points = {t["number"]: (-t["score"], t["metrics"]["latency_ms"]) for t in project.trials()}
    front = {
        number
        for number, (a, b) in points.items()
        if not any(c <= a and d <= b and (c, d) != (a, b) for c, d in points.values())
    }
    assert {trial["number"] for trial in project.json("best", "s", "--front")} == front
    assert "stopped" in {trial["state"] for trial in project.trials()}
    page = (project.path / project.json("report", "s")["file"]).read_text()
    assert f"The Pareto front holds {len(front)} config" in page


def test_a_target_ends_the_search(project):
    metric = {"name": "score", "goal": "maximize", "target": 0.9}
    project.spec(CODE, metric=metric, trials=1000, parameters=X)
    assert "target reached" in project.rung("run", "s.yaml")
    *earlier, last = project.trials()
    assert all(trial["score"] < 0.9 <= last["score"] for trial in earlier)


def test_no_progress_ends_the_search_and_patience_a_trial(project):
    keys = {"plateau": 4, "patience": 2, "early_stopping": "none", "method": "random"}
    project.spec(CODE, trials=1000, epochs=50, parameters=X, **keys)
    assert "no progress in 4 trials" in project.rung("run", "s.yaml")
    trials = project.trials()
    assert trials[-5] == project.json("best", "s")
    assert {(trial["state"], trial["epochs"]) for trial in trials} == {("completed", 3)}


def test_a_time_budget_ends_the_search(project):
    project.spec(CODE, epochs=10**6, timeout="3s", parameters={**X, "sleep": 0.05})
    assert "out of time" in project.rung("run", "s.yaml")
    project.assert_mirrored()


def test_variants_and_repeats_rank_by_the_mean(project):
    code = "def train(c): yield {'score': c['x'] + c['spread'] * (c['seed'] - 1)}"
    variants = {"lucky": {"x": 0.4, "spread": 0.5}, "better": {"x": 0.6}}
    project.spec(code, repeats=3, variants=variants, parameters={"x": 0.5, "spread": 0.01})
    project.rung("run", "s.yaml")
    leaders = project.json("trials", "s")[::3]
    assert [trial["variant"] for trial in leaders] == ["better", "baseline", "lucky"]
    assert [t["change"] and round(t["change"], 6) for t in leaders] == [0.1, None, -0.1]
    assert leaders[2]["score"] == 0.9
    assert leaders[2]["over_seeds"]["count"] == 3
