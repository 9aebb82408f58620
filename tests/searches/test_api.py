"""The Python API, used as from a notebook: no file, a thread of its own, a running event loop."""

import asyncio
from importlib.metadata import version

import pytest

import rung
from harness import eventually


def test_a_trainable_defined_in_place_from_a_running_loop(project, monkeypatch, capfd):
    monkeypatch.chdir(project.path)
    offset = 10

    def train(config):
        for epoch in range(config["epochs"]):
            yield {"loss": offset + config["x"] - epoch}

    spec = {
        "name": "cell",
        "trainable": train,
        "metric": {"name": "loss", "goal": "minimize"},
        "method": "grid",
        "parameters": {"x": {"values": range(3)}},
    }

    async def cell():
        return await asyncio.to_thread(rung.run, spec, {"epochs": 2}, progress=False)

    search = asyncio.run(cell())
    assert capfd.readouterr() == ("", "")
    assert search.best() == rung.best("cell") == rung.trials("cell")[0]
    assert (search.best().params, search.best().score) == ({"x": 0}, 9)
    assert search.curve(search.best().number) == [{"loss": 10}, {"loss": 9}]
    assert [status.state for status in rung.searches()] == [rung.SearchState.FINISHED]
    with pytest.raises(rung.InputError, match="did you mean `trials`"):
        rung.check(spec, {"trails": 3})


def test_reading_imports_none_of_the_heavy_libraries(project):
    project.spec("train = None", parameters={"x": {"min": 0, "max": 9}})
    said = project.python("""
        import sys
        from rung.cli.main import main
        main(["check", "s.yaml"]), main(["list"])
        print({"ray", "mlflow", "optuna", "torch", "pandas"} & set(sys.modules))
    """)
    assert said.endswith("set()\n")


def test_the_command_tells_its_version(project):
    assert project.rung("--version") == f"rung {version('rung')}\n"


def test_a_running_search_is_steered(project):
    code = """
        import os, time
        def train(config):
            print("begun")
            while config["x"] != 0.5 and not os.path.exists("go"):
                time.sleep(0.05)
            return config["x"]
    """
    project.spec(code, trials=2, parameters={"x": {"min": 0.0, "max": 1.0}})
    running = project.start("run", "s.yaml")
    eventually(lambda: list(project.path.glob(".rung/searches/*/logs/0.log")), "a trial")
    assert "is outside" in project.rung("steer", "s", "--add", "x=2", code=2)
    project.rung("steer", "s", "trials=3", "concurrency=2", "--add", "x=0.5")
    eventually(lambda: len(project.trials()) > 2, "a second worker")
    project.rung("steer", "s", "--stop-trial", 0)
    project.write("go", "")
    project.finish(running)
    trials = project.trials()
    assert [trial["state"] for trial in trials] == ["stopped", *["completed"] * 3]
    assert trials[1]["params"] == {"x": 0.5}
    project.assert_mirrored()
    assert "is not running" in project.rung("steer", "s", "trials=9", code=2)
