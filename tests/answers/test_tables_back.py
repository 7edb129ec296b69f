"""`predict` and `sort` give a table back as it came."""

import csv
import datetime
import io
import json
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from everken import Classifier
from everken.sources.inputs import Reading, read_inputs

pytestmark = pytest.mark.filterwarnings("ignore::everken.EverkenWarning")


def cells_of(name, **how):
    with open(name, newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file, **how))


def records_of(name):
    if name.endswith(".parquet"):
        return pq.read_table(name).to_pylist()
    if name.endswith(".jsonl"):
        return list(map(json.loads, Path(name).read_text().splitlines()))
    headings, *rows = cells_of(name)
    return [dict(zip(headings, row, strict=True)) for row in rows if row]


@pytest.fixture
def tickets(save, ticket):
    rows = [
        ["id", "Subject", "Body", " note", " note"],
        ["007", "", ticket("billing"), "=1+1", "  padded "],
        ["008", "", "", 'a "b",\r\nc\rd', "'-x"],
        ["", "", "", "", ""],
        [],
        ["009", "password", ticket("login"), "1.50", "é"],
        ["007", "", ticket("billing"), "", ""],
        ["010", "", "quite another matter", "", ""],
    ]
    save("t.csv", rows)
    return rows


@pytest.mark.parametrize("verb", ["predict", "sort"])
def test_every_row_and_cell_stays(run, model, tickets, verb):
    done = run(verb, "m.ken", "t.csv", "--out=o.csv")
    assert done.code == 0 and "2 of 6 rows could not be read" in done.err
    assert "taking texts from 'Subject', 'Body'" in done.err
    assert [row[:5] for row in cells_of("o.csv")] == tickets
    answers = [(row["label"], row["error"]) for row in records_of("o.csv")]
    assert answers[:3] == [("billing", ""), ("", "the text is empty"), ("", "the row is blank")]
    assert answers[3:] == [("login", ""), ("billing", ""), ("", "")]


@given(
    st.lists(st.lists(st.text('a ,;"\r\n\t=é'), min_size=2, max_size=2), min_size=1, max_size=4),
    st.sampled_from([(",", "csv"), (";", "csv"), ("\t", "tsv")]),
)
@settings(suppress_health_check=list(HealthCheck))
def test_any_cells_come_back(run, model, save, cells, form):
    rows = [["id", "text", "note"], ["0", "code", ""]]
    rows += [[str(number), *pair] for number, pair in enumerate(cells, 1)]
    save(f"t.{form[1]}", rows, delimiter=form[0])
    assert run("predict", "m.ken", f"t.{form[1]}", f"--out=o.{form[1]}", "--overwrite").code == 0
    assert [row[:3] for row in cells_of(f"o.{form[1]}", delimiter=form[0])] == rows


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("verb", ["predict", "sort"])
def test_the_output_teaches_no_rejected_guess(run, model, tickets, ticket, verb, suffix):
    model.rename("billing", "=billing")
    run(verb, "m.ken", "t.csv", f"--out=o.{suffix}")
    assert len(records_of(f"o.{suffix}")) == 6
    assert records_of(f"o.{suffix}")[0]["label"] == "'" * (suffix == "csv") + "=billing"
    taught = [(one.load(), one.label) for one in read_inputs(f"o.{suffix}", None, Reading("learn"))]
    billing = (ticket("billing"), "=billing")
    assert taught == [billing, (f"password\n{ticket('login')}", "login"), billing]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_tables_own_labels_are_neither_replaced_nor_outvoted(run, model, save, ticket, suffix):
    save("t.csv", [["text", "label"], [ticket("login"), "'=mine"], ["another matter", "b"]])
    assert "'everken_label'" in run("predict", "m.ken", "t.csv", f"--out=o.{suffix}").err
    run("predict", "m.ken", f"o.{suffix}", f"--out=again.{suffix}")
    first = records_of(f"again.{suffix}")[0]
    labels = [first[name] for name in ("label", "everken_label", "everken2_label")]
    assert labels == ["'=mine", "login", "login"]
    for column, wanted in [(None, ["'=mine", "b"]), ("everken_label", ["login"])]:
        parts = read_inputs(f"o.{suffix}", None, Reading("learn", label_column=column))
        assert [part.label for part in parts] == wanted

    save("t.csv", [["text", "category"], [ticket("login"), "mine"]])
    run("predict", "m.ken", "t.csv", f"--out=o.{suffix}", "--overwrite")
    assert "could be in 'label', 'category'" in run("learn", "m.ken", f"o.{suffix}").err


def test_a_model_remembers_its_columns(run, save):
    save("a.csv", [["Kurz", "Lang", "Ziel", "category"], ["fee", "refund", "billing", "x"]])
    flags = ("--text-column=Kurz", "--text-column=Lang", "--label-column=Ziel", "--encoder=words")
    run("learn", "new.ken", "a.csv", *flags)
    save("b.csv", [["text", "label"], ["courier", "delivery"]])
    run("learn", "new.ken", "b.csv")
    about = run("info", "new.ken").out
    assert "text in 'Kurz' and 'Lang'" in about and "words (width 32" in about
    save("c.csv", [["category", "lang", "kurz", "ziel"], ["x", "locked", "code", "login"]])
    said = run("learn", "new.ken", "c.csv").err
    assert "texts from 'kurz', 'lang' and labels from 'ziel'" in said
    model = Classifier("new.ken")
    assert list(model.classes) == ["billing", "delivery", "login"]
    assert model.predict("c.csv")[0].text == "code\nlocked"
    assert model.forget("c.csv") == {"login": 1}


def test_parquet_keeps_its_types_and_a_split_column_its_order(run, model, ticket):
    texts = [ticket("login"), None, ticket("billing")] * 700
    columns = {"text": texts, "split": ["test", "train", "test"] * 700}
    columns |= {"at": pa.array(range(2100), pa.timestamp("ns")), "n": pa.array([1] * 2100, "int8")}
    pq.write_table(table := pa.table(columns, metadata={"mine": "kept"}), "t.parquet", 500)
    run("predict", "m.ken", "t.parquet", "--out=o.parquet")
    out = pq.read_table("o.parquet")
    assert out.select(list(columns)).equals(table) and out.schema.metadata[b"mine"] == b"kept"
    assert out["label"].to_pylist() == ["login", None, "billing"] * 700
    run("predict", "m.ken", "t.parquet", "--split=test", "--out=test.parquet")
    assert pq.read_table("test.parquet")["at"].cast("int64").to_pylist()[:3] == [0, 2, 3]


def test_json_and_workbook_cells_keep_their_types(run, model, ticket):
    first = {"n": 1, "text": ticket("login"), "tags": ["a"], "mixed": 1}
    lines = [json.dumps(first), '{"text": "code", "mixed": "x"}', '{"text": "cut of']
    Path("t.jsonl").write_text("\n".join(lines))
    out = run("predict", "m.ken", "t.jsonl", "--format=jsonl").out.splitlines()
    assert out[0].startswith(lines[0][:-1]) and "not valid JSON" in json.loads(out[2])["error"]
    run("predict", "m.ken", "t.jsonl", "--out=o.parquet")
    assert records_of("o.parquet")[0].items() >= (first | {"tags": '["a"]', "mixed": "1"}).items()

    book, day = openpyxl.Workbook(), datetime.datetime(2026, 3, 1)
    for row in (["id", "day", "text"], [7, day, ticket("login")]):
        book.active.append(row)
    book.save("t.xlsx")
    for name, wanted in [("x.parquet", [7, day]), ("x.csv", ["7", "2026-03-01 00:00:00"])]:
        run("predict", "m.ken", "t.xlsx", "--out", name)
        assert [records_of(name)[0][key] for key in ("id", "day", "label")] == [*wanted, "login"]


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "lines"])
def test_standard_input(run, model, ticket, monkeypatch, form):
    row = {"id": "7", "body": ticket("login")}
    pq.write_table(pa.Table.from_pylist([row]), parquet := io.BytesIO())
    texts = {"csv": f"id,body\n7,{row['body']}", "jsonl": json.dumps(row), "lines": row["body"]}
    data = texts[form].encode() if form in texts else parquet.getvalue()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    (answer,) = csv.DictReader(io.StringIO(run("predict", "m.ken", "-", "--format=csv").out))
    own = {"text": row["body"]} if form == "lines" else row
    assert answer.items() >= (own | {"label": "login"}).items()


def test_several_tables_are_joined_if_their_columns_agree(run, model, save):
    for name, heading in [("a.csv", "id"), ("b.csv", "id"), ("c.csv", "key")]:
        save(name, [[heading, "text"], [name, "code"]])
    run("predict", "m.ken", "a.csv", "b.csv", "--out=o.csv")
    assert [row["id"] for row in records_of("o.csv")] == ["a.csv", "b.csv"]
    assert "only the answers" in run("predict", "m.ken", "a.csv", "c.csv", "--out=p.csv").err
    assert [row["source"] for row in records_of("p.csv")] == ["a.csv, line 2", "c.csv, line 2"]


def test_photos_in_parquet_are_named_in_a_csv_that_teaches_them(run, photos):
    Classifier("p.ken", encoder="colours").learn(photos)
    image = {"bytes": (photos / "red/0.png").read_bytes(), "path": None}
    pq.write_table(pa.Table.from_pylist([{"sku": 7, "image": image}]), "t.parquet")
    run("predict", "p.ken", "t.parquet", "--out=o.csv", "--reject-rate=0")
    assert cells_of("o.csv")[1][:2] == ["7", "t.parquet[0]"]
    (photo,) = read_inputs("o.csv", None, Reading("learn"))
    assert (photo.load(), photo.label) == (image["bytes"], "red")


def test_a_table_answered_twice_teaches_no_rejected_guess(run, model, tickets):
    run("predict", "m.ken", "t.csv", "--out=o.jsonl")
    run("predict", "m.ken", "o.jsonl", "--out=again.jsonl")
    parts = read_inputs("again.jsonl", None, Reading("learn"))
    assert [part.label for part in parts] == ["billing", "login", "billing"]


def test_a_table_of_photos_keeps_a_missing_one(run, photos, save):
    Classifier("p.ken", encoder="colours").learn(photos)
    paths = ["photos/red/0.png", "photos/gone.png", "", "photos/blue/0.png"]
    save("t.csv", [["sku", "path"], *enumerate(paths)])
    run("predict", "p.ken", "t.csv", "--out=o.csv")
    rows = [(row["sku"], row["guess"], bool(row["error"])) for row in records_of("o.csv")]
    assert rows == [("0", "red", False), ("1", "", True), ("2", "", True), ("3", "blue", False)]
    stopped = run("predict", "p.ken", paths[0], "o.csv/no.png", "--format=jsonl")
    assert stopped.code == 1 and json.loads(stopped.out)["label"] == "red"


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_fault_at_the_end_loses_no_row_before_it(run, model, suffix):
    Path("t.csv").write_text("id,text\n1,code\n2,code,more\n3,code\n" + '4,"never closed\n5,code\n')
    done = run("predict", "m.ken", "t.csv", f"--out=o.{suffix}", "--explain")
    assert done.code == 1 and "line 5: a quote" in done.err and "only the 3 rows" in done.err
    rows = records_of(f"o.{suffix}")
    assert [row["id"] for row in rows] == ["1", "2", "3"] and "['more']" in rows[1]["error"]


def test_the_output_replaces_nothing_unasked(run, model, save):
    save("t.csv", [["text"], ["code"]]), save("o.csv", [["mine"]])
    for flags, cause in [
        (["--out=o.csv"], "--overwrite"),
        (["--out=t.csv", "--overwrite"], "is being read"),
        (["--out=m.ken", "--overwrite"], "must end in"),
        (["--out=o.csv", "--overwrite", "--text-column=x"], "no column 'x'"),
    ]:
        assert cause in run("predict", "m.ken", "t.csv", *flags).err
    assert (cells_of("t.csv"), cells_of("o.csv")) == ([["text"], ["code"]], [["mine"]])


@pytest.mark.parametrize("name", ["v.npy", "by-column.npy", "v.npz", "by-column.npz", "v.parquet"])
def test_vectors_stream_and_a_bad_row_keeps_its_place(clusters, name):
    from everken.classifier import answers_of
    from everken.inference.predict import Question

    z, labels = clusters(3, 3000, apart=5)
    (model := Classifier()).learn(z[::100], labels[::100])
    z[[4095, -1]] = np.nan
    z = np.asfortranarray(z) if "column" in name else z
    if name.endswith(".parquet"):
        pq.write_table(pa.table({"embedding": [*z[:-1], None]}), name)
    else:
        np.save(name, z) if name.endswith(".npy") else np.savez_compressed(name, embeddings=z)
    answers = model.predict(name)
    assert [n for n, one in enumerate(answers) if one.error] == [4095, 8999]
    assert all(one.error or one.label == label for one, label in zip(answers, labels, strict=True))
    assert answers[5000].source == f"{name}[5000]"
    parts = read_inputs(name, None, Reading("predict", "vectors"))
    assert max(len(part.values) for part in parts) <= 4096
    assert next(answers_of(model, name, Question(), False, None, {})).result == answers[0]
