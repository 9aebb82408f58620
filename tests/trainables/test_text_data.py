"""Tables as people save them."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rung_trainables.data.tables import Columns, read_table
from rung_trainables.data.texts import load_texts
from rung_trainables.models.words import tokenize
from rung_trainables.settings import TextSettings

TEXTS = ["good, really", "NA", "café; bad", "007"]
CLEAN = 'text,label\n"good, really",1\nNA,0\ncafé; bad,0\n007,1\n'
SEMICOLONS = 'text;label\ngood, really;1\nNA;0\n"café; bad";0\n007;1\n'
RECORDS = [{"Text": text, "label": label} for text, label in zip(TEXTS, [1, 0, 0, 1], strict=True)]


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


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("ab ,;|\t\"'\n\u2028é"), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_writes_is_read_back(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = [("text", "label"), *((text, "x") for text in texts)]
        csv.writer(file, delimiter=delimiter).writerows(rows)
    read = read_table(path, Columns.named(None, None))
    assert read == [(text.strip(), "x") for text in texts if text.strip()]
