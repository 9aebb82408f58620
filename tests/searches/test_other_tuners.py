"""Searches that were written for other tuners, through the command line and the API."""


def test_an_optuna_objective_is_mirrored_with_what_it_asked_for_and_retrained(project):
    project.write(
        "old.py",
        """
        def objective(trial):
            x = trial.suggest_float("x", 0, 1)
            if trial.suggest_categorical("more", [False, True]):
                x += trial.suggest_int("epochs", 100, 200)
            trial.set_user_attr("note", "a")
            for step in range(3):
                trial.report(x, step)
            return x
        """,
    )
    project.write("s.yaml", "trainable: old.py:objective\nmetric: {name: score, goal: maximize}")
    assert "keep its checkpoint" in project.rung("run", "s.yaml", "trials=8")
    project.assert_mirrored()
    runs = {run.info.run_id: run.data for run in project.runs()[1]}
    for trial in project.trials():
        assert runs[trial["run_id"]].params.keys() == trial["params"].keys()
        assert runs[trial["run_id"]].tags["user.note"] == "a"
    [finalist] = project.json("retrain", "s")["finalists"]
    assert finalist["validation"]["mean"] == project.json("best", "s")["score"]


def test_a_param_space_with_tunes_own_callbacks(project):
    printed = project.python(
        """
        import pathlib, rung
        from ray import tune
        from ray.tune.logger import CSVLoggerCallback

        class Count(tune.Callback):
            results = ended = 0
            def on_trial_result(self, iteration, trials, trial, result, **info):
                self.results += result["score"] == trial.config["x"]
            def on_trial_complete(self, iteration, trials, trial, **info):
                self.ended += 1

        def train(config, times):
            for _ in range(times):
                tune.report({"score": config["x"]})

        spec = {"trainable": tune.with_parameters(train, times=2), "metric": "score", "mode": "max"}
        spec["param_space"] = {"x": tune.grid_search([1, 2, 3])}
        search = rung.run(spec, callbacks=[count := Count(), CSVLoggerCallback()], progress=False)
        tables = search.folder.path.glob("tune/*/progress.csv")
        print(search.best().score, count.results, count.ended, len(list(tables)))
        """
    )
    assert printed.split() == ["3.0", "6", "3", "3"]
