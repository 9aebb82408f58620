"""A script's saves reach the right epochs. The script is played in step with the worker's looks."""

import queue

import pytest

from rung.worker.script_saves import Folder, follow


class Script:
    """Each word is a save, a printed line, or a moment of training."""

    def __init__(self, words, file):
        self.words, self.file, self.reports = iter(words.split()), file, []

    def get(self, timeout=None):
        for word in self.words:
            if word == "line":
                return {}
            if word.startswith("save"):
                self.file.write_text("x" * int(word[4:]))
            elif timeout:
                raise queue.Empty
        return None

    @property
    def epoch(self):
        return len(self.reports)

    def __call__(self, metrics, files):
        self.reports.append(files and len(files["model"]))


@pytest.mark.parametrize(
    ("words", "saved"),
    [
        ("save1 line . . save2 line . . save3 line", [1, 2, 3]),
        ("line save1 . . line save2 . . line save3", [1, 2, 3]),
        ("save1 line . . line . . save3 line", [1, None, 3]),
        ("line . . line . . line . save3", [None, None, 3]),
    ],
    ids=["before", "after", "only when better", "only at the end"],
)
def test_each_save_goes_to_its_epoch(tmp_path, words, saved):
    script = Script(words, tmp_path / "model")
    follow(script, Folder(tmp_path), 2**22 + 1, script, last=3)
    assert script.reports == saved
