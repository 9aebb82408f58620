"""What is kept of the spec's folder."""

from hypothesis import given
from hypothesis import strategies as st

from rung.spec.loading import build_spec
from rung.store.program import find_program, keep_code
from rung.store.secrets import Redactor


def test_code_is_copied_but_not_what_is_ignored_or_private(tmp_path):
    root = tmp_path / "project"
    kept = {"train.py", "lib/util.py", "labels.txt"}
    others = {".env", "secret.key", "env/pyvenv.cfg", "env/a.py", "mlflow.db", "data/x.bin"}
    for name in kept | others:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    (root / ".gitignore").write_text("*.key\n")
    metric = {"name": "m", "goal": "maximize"}
    spec = build_spec({"trainable": "train.py:f", "metric": metric, "parameters": {"d": "./data"}})
    program = find_program(spec, root)
    keep_code(program, copy := tmp_path / "copy")
    files = [file for file in copy.rglob("*") if file.is_file() and not file.is_symlink()]
    assert {file.relative_to(copy).as_posix() for file in files} == kept
    assert program.data == {"./data": str(root / "data")}


@given(st.text("ab.+[\\", min_size=8), st.text(), st.text())
def test_a_secret_is_hidden_wherever_it_stands(secret, before, after):
    assert secret not in Redactor({"API_KEY": secret})(before + secret + after)
