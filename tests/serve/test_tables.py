"""A table that goes through the inbox, and comes back with its labels."""

import csv
import io
import json
import shutil
import subprocess
from pathlib import Path

import openpyxl
import pytest

from everken import Classifier, Text

ROWS = [
    ["Id", "Subject", "Description", "Amount"],
    ["007", "card lost", "card gone\nsince Monday", "1.50"],
    ["3", "fee high", "fee of 5; -20 expected", ""],
    ["9", "", "", "blank text"],
    ["1", "card lost", "card gone\nsince Monday", "a repeat"],
    ["4", "fee für", 'the "fee", fee', "x"],
]


@pytest.fixture
def client(connect, tmp_path):
    texts = [Text(f"{word} {word} {n}", word) for word in ("card", "fee") for n in range(9)]
    Classifier(tmp_path / "m.ken", encoder="words").learn(texts)
    with connect(encoder="words") as client:
        yield client


@pytest.fixture
def round_trip(client, until):
    def round_trip(name, data, **query):
        assert client.post("/v1/inbox", files={"files": (name, data)}).is_success
        until(lambda: not client.get("/v1/inbox").json()["encoding"])
        (table,) = (t for t in client.get("/v1/inbox").json()["tables"] if t["name"] == name)
        return client.get("/v1/inbox/csv", params={"table": table["id"], **query}).content

    return round_trip


def as_csv(rows, separator=","):
    csv.writer(file := io.StringIO(), delimiter=separator).writerows(rows)
    return file.getvalue().encode()


def parsed(data, separator=","):
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), delimiter=separator))


def item_with(client, word):
    return next(c["id"] for c in client.get("/v1/inbox/next").json()["items"] if word in c["text"])


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_table_comes_back_whole_and_says_who_labelled(client, round_trip, separator, tmp_path):
    round_trip("t.csv", table := as_csv(ROWS, separator))
    client.post("/v1/inbox/label", json={"ids": [item_with(client, "Monday")], "label": "=lost"})
    rows = parsed(data := round_trip("t.csv", table), separator)
    assert [row[:4] for row in rows] == ROWS
    assert rows[0][4:] == ["label", "labelled_by", "guess", "probability", "group", "error"]
    assert [row[4:6] for row in rows[1::3]] == [["'=lost", "person"]] * 2
    assert {row[5] for row in rows[2::3]} <= {"model", ""} and rows[3][-1] == "the text is empty"
    (tmp_path / "back.csv").write_bytes(data)
    with pytest.warns():
        lesson = Classifier(encoder="words").learn(tmp_path / "back.csv")
    assert lesson.added == {"=lost": 1}


def test_only_a_persons_labels_are_taught_from_the_download(tmp_path):
    heading = ["text", "label", "labelled_by", "guess", "probability"]
    rows = [
        ["a", "x", "person", "x", 1],
        ["b", "x", "model", "x", 0.9],
        ["c", "y", "model", "x", 1],
    ]
    (file := tmp_path / "back.csv").write_bytes(as_csv([heading, *rows]))
    with pytest.warns():
        (model := Classifier(encoder="words")).learn(file)
    assert [(one.text, one.label) for one in model.examples()] == [("a", "x"), ("c", "y")]


def test_a_forgotten_text_takes_its_rows_with_it(client, round_trip, tmp_path):
    round_trip("t.csv", as_csv(ROWS))
    client.post("/v1/inbox/label", json={"ids": [item_with(client, "Monday")], "label": "lost"})
    client.delete("/v1/classes?label=lost")
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("m.ken.inbox/*"))
    assert b"a repeat" not in stored and b"Monday" not in stored and b"expected" in stored


def test_two_tables_that_share_a_text_each_keep_their_rows(client, round_trip, connect, until):
    other = [["text", "label"], ["card lost\ncard gone\nsince Monday", "old"]]
    round_trip("t.csv", as_csv(ROWS))
    assert parsed(round_trip("u.csv", as_csv(other)))[0][:3] == ["text", "label", "everken_label"]
    restarted = connect(encoder="words")
    until(lambda: not restarted.get("/v1/inbox").json()["encoding"])
    for table, rows in zip(restarted.get("/v1/inbox").json()["tables"], (ROWS, other), strict=True):
        back = parsed(restarted.get("/v1/inbox/csv", params={"table": table["id"]}).content)
        assert [row[: len(rows[0])] for row in back] == rows


def test_a_preview_gives_the_columns_that_are_plain_and_no_others(client):
    def columns(heading):
        file = {"file": ("t.csv", f"{heading}\na,b,c,d\n".encode())}
        table = client.post("/v1/preview", files=file).json()["table"]
        assert table["rows"] == [["a", "b", "c", "d"]]
        return table["text_columns"], table["label_columns"]

    assert columns("Id,Subject,Description,Category") == (["Subject", "Description"], ["Category"])
    assert columns("Id,Body,Queue,Priority") == (["Body"], [])
    assert columns("Nr,Betreff,Inhalt,Gruppe") == ([], [])


@pytest.mark.parametrize("origin", ["semicolons", "commas", "json"])
def test_libreoffice_in_german_reads_every_cell_rightly(round_trip, tmp_path, origin):
    if not (program := shutil.which("soffice")):
        pytest.skip("needs LibreOffice")
    rows = [row[1:3] for row in ROWS] + [["card x;=1+1;", "card, 2"]]
    if origin == "json":
        rows.append(["=2+2", "fee"])
        lines = (json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:])
        data = round_trip("t.jsonl", "\n".join(lines).encode(), separator=";")
    else:
        data = round_trip("t.csv", as_csv(rows, ";" if origin == "semicolons" else ","))
    (file := tmp_path / "back.csv").write_bytes(data)
    # Its dialog's own choice of separators, in German, with formulas evaluated.
    options = "CSV:44/59/9,34,76,1,,1031,false,true,false,false,false,0,true"
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [program, profile, f"--infilter={options}", "--convert-to", "xlsx", file.name]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    sheet = openpyxl.load_workbook(tmp_path / "back.xlsx").active
    assert "f" not in {cell.data_type for row in sheet for cell in row}
    cells = [[cell or "" for cell in row] for row in sheet.values]
    assert [[row[0].removeprefix("'"), row[1]] for row in cells] == rows
    chances = [row[cells[0].index("probability")] for row in cells[1:] if row[0]]
    assert all(0 < float(chance) <= 1 for chance in chances)
    assert origin == "commas" or not any(isinstance(chance, str) for chance in chances)


def test_version_2_of_the_inbox_opens(connect, until, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/inbox-v2", tmp_path / "m.ken.inbox")
    client = connect(encoder="words")
    until(lambda: not client.get("/v1/inbox").json()["encoding"])
    (table,) = client.get("/v1/inbox").json()["tables"]
    rows = parsed(client.get("/v1/inbox/csv", params={"table": table["id"]}).content, ";")
    assert [row[:2] for row in rows] == [["id", "text"], ["1", "card"], ["2", ""], ["3", "card"]]
