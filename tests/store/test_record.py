import shutil
from contextlib import closing
from pathlib import Path

import pytest

from rung.store.record import DamagedRecord, Header, Record

FORMAT_1 = Path(__file__).parent / "format-1/s-270104-f9ae63"
INSIDE = ".rung/searches/s"


def create(project, **program):
    (project / INSIDE).mkdir(parents=True)
    program = {"root": str(project), "data": {}, **program}
    header = Header("s", "search", 0, {}, [program], str(project / "s.yaml"))
    Record.create(project / INSIDE / "record.db", header).close()
    return project / INSIDE / "record.db"


def test_paths_inside_the_project_move_with_it_and_others_stay(tmp_path):
    old, new = tmp_path / "old", tmp_path / "deeper/new"
    create(old, data={"./d.csv": str(old / "d.csv"), "/data": "/data", "sent": "data/0/x"})
    shutil.copytree(old, new)
    header = Record(new / INSIDE / "record.db").header()
    data = {"./d.csv": str(new / "d.csv"), "/data": "/data", "sent": "data/0/x"}
    assert header.programs == [{"root": str(new), "data": data}]
    assert header.spec_file == str(new / "s.yaml")


def test_format_1_is_migrated_by_its_first_write_and_finds_its_moved_project(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path / "a" / INSIDE)
    (tmp_path / "a/s.yaml").touch()
    with closing(Record(tmp_path / "a" / INSIDE / "record.db")) as record:
        before, trials = record.header(), list(record.history())
        record.update(message=before.message)
        assert (record.header(), list(record.history())) == (before, trials)
    assert before.programs[0]["root"] == str(tmp_path / "a")
    assert before.spec["progress"] is None
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert Record(moved / INSIDE / "record.db").header().programs[0]["root"] == str(moved)


@pytest.mark.parametrize("kept", [0, 50, 5000, 10_000])
def test_a_truncated_record_says_so(tmp_path, kept):
    file = create(tmp_path)
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(DamagedRecord, match="rung delete s"):
        Record(file).header()
