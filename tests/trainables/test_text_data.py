"""Tables as people save them."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rung_trainables.data import delimited
from rung_trainables.data.tables import Columns, read_table
from rung_trainables.data.texts import load_texts
from rung_trainables.models.words import tokenize
from rung_trainables.settings import TextSettings

TEXTS = ["good, really", "NA", "café; bad", "007"]
CLEAN = 'text,label\n"good, really",1\nNA,0\ncafé; bad,0\n007,1\n'
SEMICOLONS = 'text;label\ngood, really;1\nNA;0\n"café; bad";0\n007;1\n'
RECORDS = [{"Text": text, "label": label} for text, label in zip(TEXTS, [1, 0, 0, 1], strict=True)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


def load(path, content=None, **parameters):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_texts(TextSettings.parse({"data": str(path)} | parameters))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CLEAN),
        ("windows.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("semicolons.csv", SEMICOLONS),
        ("title.csv", "Reviews, 2026;\n;\n" + SEMICOLONS),
        ("gaps.csv", CLEAN.replace("\n", "\n\n,\n")),
        ("header.csv", CLEAN.replace("text,label", " Text , LABEL")),
        ("floats.csv", CLEAN.replace(",1\n", ", 1.0\n", 1)),
        ("exponent.csv", CLEAN.replace(",0\n", ",0e+00\n", 1)),
        ("typed.csv", CLEAN.replace(",0\n", ",\uff10\n", 1).replace(",1\n", ",1.\n", 1)),
        ("joined.csv", CLEAN.replace("NA,", "text,label\nNA,")),
        ("tabs.tsv", "text\tlabel\n" + "".join(f"{r['Text']}\t{r['label']}\n" for r in RECORDS)),
        ("lines.jsonl", "\ufeff" + "\r\n\n".join(map(json.dumps, RECORDS))),
    ],
)
def test_every_form_gives_the_same_rows(tmp_path, name, content):
    corpus = load(tmp_path / name, content)
    assert (corpus.texts, corpus.labels.tolist()) == (TEXTS, [1, 0, 0, 1])
    assert corpus.classes == ("0", "1")


def test_typographic_forms_give_the_same_tokens():
    assert tokenize("\u201cIt\u2019s\u00a0CAFE\u0301\u201d") == ['"', "it's", "café", '"']


def test_parquet_with_class_names(tmp_path):
    info = {"info": {"features": {"label": {"names": ["no", "yes"]}}}}
    table = pa.Table.from_pylist(RECORDS, metadata={"huggingface": json.dumps(info)})
    pq.write_table(table, tmp_path / "table.parquet")
    corpus = load(tmp_path / "table.parquet")
    assert (corpus.texts, corpus.labels.tolist()) == (TEXTS, [1, 0, 0, 1])
    assert corpus.classes == ("no", "yes")


def test_named_columns_and_labels_as_words(tmp_path):
    content = "id,Head Line,Is Funny\n1,a,Yes\n2,b,no\n3,c,yes \n4,d,NO\n"
    corpus = load(tmp_path / "t.csv", content, text_column="head_line", label_column="is_funny")
    assert (corpus.labels.tolist(), corpus.classes) == ([1, 0, 1, 0], ("no", "yes"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "title;label\na;1\n", "text_column: .* one of: 'title', 'label'"),
        ("t.csv", CLEAN + "\nlost,\n", "line 7 .* has a text but no label"),
        ("t.csv", CLEAN + "a,NA\nb,NA\n", r"no label \(2 in all\). If 'NA' is a class, rename it"),
        ("t.csv", CLEAN + "one, two,1\n", "line 6 .* 3 fields, and the header 2"),
        ("t.csv", CLEAN + '"open,1\nnext,0\n', "line 6 .* not valid CSV"),
        ("t.csv", CLEAN.encode("cp1252"), "line 4 .* not UTF-8"),
        ("t.csv", "text,label\n", "has no rows"),
        ("t.csv", "text,label\na,1\nb,2\nc,3\n", "3 different labels"),
        ("t.csv", CLEAN * 5 + "Total,10\n", "only the row 'Total' has the label '10'"),
        ("t.jsonl", '{"text": "a", "label": 1}\n[]', "line 2 .* not a JSON object"),
        ("t.jsonl", '{"text": "a", "label": ["x", "y"]}', "line 1 .* single value"),
        ("t.csv", CLEAN + "a,?\n", r"the row 'a' .* If '\?' is a class"),
        ("t.csv", CLEAN + "a,2\nb,-1\n", "the row 'b' .* If '-1' is a class"),
        ("t.csv", CLEAN + '"a,1\nb,0\nc",1\n', "line 6 .* closes only on line 8"),
        ("t.csv", "label,text\n1,a\nand more\n0,b\n", "line 3 .* 1 fields"),
        ("t.csv", "text,label,note\na,1,\nb,0,\nc, d,1,\n", "line 4 .* 4 fields"),
        ("t.csv", "text,label,label\na,1,0\n", "two columns named 'label'"),
        ("t.jsonl", '{"text": "a", "label": 1}\n{"body": "b"}', "line 2 .* has no 'text'"),
        ("missing.csv", None, "there is nothing at"),
    ],
)
def test_errors_name_the_cause(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path / name, content)


def test_a_folder_of_splits_is_read_again_when_it_changes(tmp_path):
    (tmp_path / "train.csv").write_text(CLEAN)
    assert load(tmp_path) is load(tmp_path)
    (tmp_path / "dev.jsonl").write_text(json.dumps(RECORDS[0]))
    (tmp_path / "test.csv").write_text("id,text\n1,no labels here\n")
    assert sorted(load(tmp_path).parts) == [0, 0, 0, 0, 1]


def test_repeated_texts_stay_in_one_split(build, tmp_path):
    rows = (f"{word}{n},{n % 2}" for word in ("word", " WORD", "Word") for n in range(50))
    (tmp_path / "t.csv").write_text("text,label\n" + "\n".join(rows))
    splits = build("text", data=str(tmp_path / "t.csv")).splits
    assert [len(set(rows % 50)) for rows in (splits.train, splits.val, splits.test)] == [41, 4, 5]


@pytest.mark.parametrize("name", ["t.tsv", "t.csv"])
@pytest.mark.parametrize(
    "odd",
    [
        {3: '"lovely" she said'},
        {3: '"lovely she said', 20: 'to the end"'},
        {0: '"first', 29: 'last"'},
        {3: '"never closed', 9: 'a 5" disk'},
    ],
)
def test_a_bare_quote_is_just_a_character(tmp_path, name, odd):
    texts = [odd.get(n, f"film {n}") for n in range(30)]
    rows = [("text", "label"), *((text, "ab"[n % 2]) for n, text in enumerate(texts))]
    delimiter = "\t" if name == "t.tsv" else ","
    assert load(tmp_path / name, "\n".join(map(delimiter.join, rows))).texts == texts


@pytest.mark.parametrize("filler", ["-1", "-1.0", "?", "unknown", "", "Unlabeled"])
@pytest.mark.parametrize("split", ["test", "dev"])
def test_a_split_of_placeholders_is_left_out(tmp_path, split, filler):
    (tmp_path / "train.csv").write_text(CLEAN)
    (tmp_path / f"{split}.csv").write_text(f"text,label\na,{filler}\nb,{filler}\n")
    assert (load(tmp_path).classes, load(tmp_path).texts) == (("0", "1"), TEXTS)


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        ("0 1", "0 1 2", "classes that the training data lacks: '2'"),
        ("0 1", "0 1 -1", "classes that the training data lacks: '-1'"),
        ("0 1", "0", "all 20 rows .* like a placeholder"),
        ("0 1 -1", "0 1", "If '-1' is a class"),
    ],
)
def test_held_out_labels_must_match_those_trained_on(tmp_path, train, test, message):
    for name, labels in (("train", train), ("test", test)):
        rows = "".join(f"\n{name}{n},{label}" for n, label in enumerate(labels.split() * 20))
        (tmp_path / f"{name}.csv").write_text(f"text,label{rows}")
    with pytest.raises(ValueError, match=message):
        load(tmp_path)


@pytest.mark.parametrize("labels", ["-1 1", "-1 0 1", "-2 -1 0 1 2", "+ -", "known none unknown"])
def test_real_classes_are_not_taken_for_placeholders(tmp_path, labels):
    rows = "".join(f"\nw{n},{label}" for n, label in enumerate(labels.split() * 3))
    assert load(tmp_path / "t.csv", f"text,label{rows}").classes == tuple(labels.split())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", CLEAN + "ab " * 50 + ",1\n"),
        ("t.csv", CLEAN + '"' + "ab\n" * 50 + '",1\n'),
        ("t.jsonl", json.dumps({"text": "ab " * 50, "label": 1})),
    ],
)
def test_a_text_over_the_limit_is_refused(tmp_path, monkeypatch, name, content):
    monkeypatch.setattr(delimited, "MAX_CHARACTERS", 100)
    with pytest.raises(ValueError, match=r"line \d .* over the limit of 100 characters"):
        load(tmp_path / name, content)


@pytest.mark.parametrize(
    ("dialect", "text"), [("unix", "a,0\nb,1\nc,0\nd"), ("excel-tab", "Sum\t1\nof it\nall")]
)
def test_a_quoted_text_may_have_lines_like_rows(tmp_path, dialect, text):
    rows = [(text, "1"), ("plain", "0")]
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file, dialect).writerows([("text", "label"), *rows])
    assert read_table(tmp_path / "t.csv", Columns.named(None, None)) == rows


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(*[st.text("ab1 ,;|\t\"'\\\r\n\u2028é")] * 2), min_size=1, max_size=5),
    st.sampled_from(["excel", "excel-tab", "unix"]),
    st.sampled_from([{}, *({"delimiter": d} for d in ",;|\t"), {"quoting": csv.QUOTE_NONNUMERIC}]),
    st.permutations(["text", "label", "note"]),
    st.sampled_from(["t.csv", "t.tsv"]),
)
def test_whatever_a_csv_writer_writes_is_read_back(folder, cells, dialect, options, header, name):
    rows = [{"text": t, "note": note, "label": n % 2} for n, (t, note) in enumerate(cells)]
    with (folder / name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, header, dialect=dialect, **options)
        writer.writeheader()
        writer.writerows(rows)
    expected = [(row["text"].strip(), str(row["label"])) for row in rows if row["text"].strip()]
    assert read_table(folder / name, Columns.named(None, None)) == expected
