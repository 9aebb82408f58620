"""The Python API, used as from a notebook: no file, a thread of its own, a running event loop."""

import asyncio
from importlib.metadata import version

import pytest

import rung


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
