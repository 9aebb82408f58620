"""All trials of a search see one version of what they read, or it stops and names the file."""

import pytest

X = {"method": "random", "trials": 2, "parameters": {"x": {"min": 0.0, "max": 1.0}}}


def scores(trials):
    return [trial.metrics.get("score") for trial in trials]


@pytest.mark.parametrize(
    ("code", "keys"),
    [
        ("def train(c): return float(open('conf.yaml').read())", {}),
        ("import pathlib; print('score=' + pathlib.Path('conf.yaml').read_text())", {}),
        ("", {"command": ["sh", "-c", "echo score=$(cat conf.yaml)"]}),
    ],
)
def test_an_edited_config_file_is_read_as_it_was(lab, code, keys):
    lab.write("conf.yaml", "1")
    lab.search(code, **X, **keys)
    lab.write("conf.yaml", "50")
    assert scores(lab.resume(trials=4)) == [1] * 4


def test_a_file_that_trials_write_is_read_as_it_is(lab):
    lab.write("count.txt", "0")
    lab.write("best.bin", "0")
    code = """
        import os, pathlib

        def train(config):
            count = int(pathlib.Path("count.txt").read_text()) + 1
            pathlib.Path("count.txt").write_text(str(count))
            os.system(f"echo {count} > best.bin")
            return float(open("best.bin").read())
    """
    lab.search(code, **X)
    assert scores(lab.resume(trials=4)) == [1, 2, 3, 4]


def test_a_sibling_package_is_kept_with_the_code(lab):
    lab.write("mylib/__init__.py", "from other import BONUS")
    lab.write("other.py", "BONUS = 1")
    lab.write("unrelated/a.py", "")
    lab.write("scripts/train.py", "from mylib import BONUS\ndef train(c): return BONUS")
    lab.search("", name="configs/s", trainable="../scripts/train.py:train", **X)
    lab.write("other.py", "BONUS = 100")
    assert scores(lab.resume(trials=4)) == [1] * 4
    assert not (lab.folder.code(0) / "unrelated").exists()


@pytest.mark.parametrize("how", ["named", "read", "imported"])
def test_a_changed_input_that_is_not_kept_stops_the_search(lab, tmp_path_factory, how):
    name = {"named": "d.csv", "read": "ignored/labels", "imported": "lib.py"}[how]
    file = (lab.path if how == "read" else tmp_path_factory.mktemp("outside")) / name
    lab.write(file, "VALUE = 1")
    lab.write(".gitignore", "ignored/")
    code = {
        "named": "def train(c): return 1",
        "read": f"def train(c): return len(open({name!r}).read())",
        "imported": f"import sys; sys.path += [{str(file.parent)!r}]\n"
        "import lib\ndef train(c): return 1",
    }[how]
    lab.search(
        code, **X | {"parameters": X["parameters"] | ({"d": str(file)} if how == "named" else {})}
    )
    file.touch()
    assert None not in scores(lab.resume(trials=3))
    lab.write(file, "VALUE = 2")
    assert scores(lab.resume(trials=5))[3:] == [None]
    assert lab.state == "failed" and f"{file} has changed" in lab.message
