"""Searches that cannot succeed end early, and say why."""

X = {"x": {"min": 0.0, "max": 1.0}}


def test_every_trial_diverges(project):
    project.spec("def train(c): yield {'score': float('nan')}", trials=3, parameters=X)
    assert "every trial diverged" in project.rung("run", "s.yaml", code=1)
    assert "has no winner" in project.rung("best", "s", code=1)


def test_a_misspelt_metric_lists_the_names_that_came(project):
    code = "def train(c): yield from [{'val_accuracy': 1, 'loss': 2}] * c['epochs']"
    metric = {"name": "val_acc", "goal": "maximize"}
    project.spec(code, trials=100, epochs=50, metric=metric, parameters=X)
    said = project.rung("run", "s.yaml", code=1)
    assert "never reported `val_acc`; it reported val_accuracy, loss" in said
    assert len(project.trials()) <= 4


def test_one_error_is_shown_once_and_the_fixed_code_is_retried(project):
    project.spec("def train(c): yield {'score': 0}; c['typo']", trials=9, parameters=X)
    said = project.rung("run", "s.yaml", code=1)
    assert said.count("Traceback") == said.count("KeyError: 'typo'") == 1
    assert 'code_.py", line 1' in said
    assert "rung/worker" not in said
    failed = project.trials()
    assert len(failed) < 9

    project.write("code_.py", "def train(c): yield {'score': c['x']}")
    project.rung("resume", "s", "--retry-failed")
    trials = project.trials()
    assert [t["score"] for t in trials] == [t["params"]["x"] for t in trials]
    assert [t["params"] for t in trials[: len(failed)]] == [t["params"] for t in failed]
    assert len(trials) == 9
    project.assert_mirrored()


def test_code_that_does_not_import_fails_no_trial(project):
    project.spec("import not_installed_anywhere", parameters=X)
    assert "No module named 'not_installed_anywhere'" in project.rung("run", "s.yaml", code=1)
    assert [trial["state"] for trial in project.trials()] == ["cancelled"]


def test_a_gpu_that_is_not_there_is_refused_before_any_trial(project):
    project.spec("def train(c): yield {'score': 1}", resources={"gpu": 1}, parameters=X)
    said = project.rung("run", "s.yaml", code=2)
    assert "asks for 1 CPUs and 1 GPUs" in said
    assert "and 0 GPUs" in said
    assert project.trials() == []
