"""Tables as people save them, through `rung run`: the clean one's numbers, or the cause."""

import json

import pandas as pd
import pytest

pytestmark = pytest.mark.xdist_group("tables")

ROWS = [(f"{['awful', 'great'][n % 2]} café, number {n}", n % 2) for n in range(60)]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])
CLEAN = FRAME.to_csv(index=False)
WORDS = FRAME.assign(label=["No", "yes", "no ", "YES"] * 15)
SAME = {
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons.csv": FRAME.to_csv(index=False, sep=";"),
    "empty-rows.csv": CLEAN.replace("\n", "\n\n,\n"),
    "words.csv": WORDS.to_csv(index=False),
    "headers.CSV": CLEAN.replace("text,label", "Reviews\n\n Text ,LABEL"),
    "indexed.tsv": FRAME.to_csv(sep="\t"),
    "lines.jsonl": "\n".join(json.dumps({"Text": t, "Label": float(y)}) for t, y in ROWS),
    "table.parquet": FRAME.to_parquet(),
}
FAULTY = {
    "latin.csv": (CLEAN.encode("cp1252"), "line 2 of {} is not UTF-8"),
    "unquoted.csv": (CLEAN.replace('"', ""), "line 2 of {} is not valid CSV"),
    "unlabelled.csv": (CLEAN + "so so,\n", "line 62 of {} has a text but no label"),
    "renamed.csv": (CLEAN.replace("text", "body"), "Set text_column to one of: 'body', 'label'"),
    "total.csv": (CLEAN + "Total,30\n", "only the row 'Total' has the label '30'"),
}


@pytest.fixture(scope="module")
def trials(shared_project):
    files = {"clean.csv": CLEAN, **SAME, **{name: text for name, (text, _) in FAULTY.items()}}
    for name, content in files.items():
        saved = content.encode() if isinstance(content, str) else content
        (shared_project.path / name).write_bytes(saved)
    shared_project.spec(
        trainable="text",
        method="grid",
        metric={"name": "val_loss", "goal": "minimize"},
        parameters={"data": {"values": list(files)}, "batch_size": 8, "lr": 0.03},
    )
    shared_project.rung("run", "s.yaml")
    return {trial["params"]["data"]: trial for trial in shared_project.trials()}


@pytest.mark.parametrize("name", SAME)
def test_the_same_rows_give_the_same_score(trials, name):
    assert trials[name]["error"] is None
    assert trials[name]["score"] == trials["clean.csv"]["score"]


@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_table_fails_alone_and_names_the_cause(shared_project, trials, name):
    assert FAULTY[name][1].format(shared_project.path / name) in trials[name]["error"]
    assert "Traceback" not in trials[name]["error"]


def test_the_model_takes_one_column_of_texts_and_refuses_what_is_not(shared_project, trials):
    number = trials["words.csv"]["number"]
    outcome = shared_project.json("retrain", "s", "--trial", number)
    said = shared_project.python(f"""
        import mlflow, pandas
        model = mlflow.pyfunc.load_model({outcome["model_uri"]!r})
        classes = model.metadata.metadata["classes"]
        table = pandas.DataFrame(dict(id=["a", "b"], text=["awful", "great"]))
        for texts in (list(table.text), table.text, table[["text"]], table, ["fine", None]):
            try:
                print(*(classes[n] for n in model.predict(texts).argmax(1)))
            except ValueError as error:
                print(error)
    """)
    assert said.splitlines() == [
        *["no yes"] * 3,
        "Give a list or one column of texts, not a table of (2, 2).",
        "Text 1 is None, not a string. Fill or drop it.",
    ]
