"""Files as other tools write them are read rightly, or refused with the cause."""

import csv
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from everken import EverkenError
from everken.errors import TooLarge
from everken.sources.items import Vectors
from everken.sources.vectors import read_npz, vector_blocks, write_npz

RIGHT = [("charged twice", "billing"), ("locked out", "login")]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def task(text, kind, value):
    result = [{"from_name": "topic", "type": kind, "value": {kind: value}}]
    return {"data": {"text": text, "category": "mail"}, "annotations": [{"result": result}]}


def taught(found):
    return [(part.load(), part.label) for part in found.parts]


SAME = {
    "ids.csv": "id,description,category\n1,charged twice,billing\n2,locked out,login\n",
    "wide.csv": "text\tlabel\r\ncharged twice\tbilling\r\nlocked out\tlogin".encode("utf-16"),
    "survey.csv": "text,answer,location,label\ncharged twice,no,Oslo,billing\nlocked out,,,login",
    "fasttext.txt": "__label__billing charged twice\nlocked out __label__login\n",
    "prodigy.jsonl": lines(
        *({"text": text, "label": label, "answer": "accept"} for text, label in RIGHT),
        {"text": "box crushed", "label": "billing", "answer": "reject"},
        {"text": "asdf", "label": "login", "answer": "ignore"},
    ),
    "prodigy-choices.jsonl": lines(
        *({"text": t, "accept": [y], "answer": "accept", "_view_id": "choice"} for t, y in RIGHT),
        {"text": "asdf", "accept": ["login"], "answer": "ignore"},
    ),
    "taxonomy.json": json.dumps([task(text, "taxonomy", [[label]]) for text, label in RIGHT]),
    "min.json": json.dumps([{"text": t, "topic": [{"taxonomy": [[y]]}]} for t, y in RIGHT]),
}


@pytest.mark.parametrize("name", SAME)
def test_an_export_teaches_what_a_clean_file_would(make, read, name):
    make({name: SAME[name]})
    assert taught(read(name)) == RIGHT


@pytest.mark.parametrize(
    "text",
    [
        '"I never agreed',
        '"Urgent" she said',
        "see the log\n" + "scanned at depot\n" * 9000,
        "it came crushed,\nas promised, photo.jpg\nthanks, billing",
    ],
    ids=["open quote", "quoted word", "long", "attachment"],
)
def test_a_valid_cell_is_neither_refused_nor_changed(make, read, text):
    rows = [("text", "label"), (text, "billing"), *RIGHT, ('a 5"', "login")]
    csv.writer(quoted := io.StringIO()).writerows(rows)
    bare = "".join(f"{text}\t{label}\n" for text, label in rows)
    make({"a.csv": quoted.getvalue(), "a.tsv": bare})
    for name in ("a.csv", "a.tsv")[: 1 if "\n" in text else 2]:
        found = read(name)
        assert taught(found) == [(text.strip(), label) for text, label in rows[1:]]
        assert not found.notes
    assert csv.field_size_limit() == 131072


def test_a_subject_is_joined_to_its_body_and_a_doubtful_label_is_asked_for(make, read):
    make({"a.csv": "id,subject,body,queue,category\n1,Fee,charged twice,billing,money"})
    with pytest.raises(EverkenError, match=r"could be in 'category', 'queue'.*`label_column`"):
        read("a.csv")
    found = read("a.csv", label_column="queue")
    assert taught(found) == [("Fee\ncharged twice", "billing")]
    assert "texts from 'subject', 'body' and labels from 'queue'" in found.notes
    named = read("a.csv", "x", text_column=["body", "queue"])
    assert named.parts[0].text == "charged twice\nbilling"


def test_a_workbook(make, read, monkeypatch):
    book = openpyxl.Workbook()
    for row in (["Tickets"], [], ["Text", "Label"], *RIGHT, [None, None], [12, 3.0]):
        book.active.append(row)
    book.create_sheet("Notes")
    book.save("a.xlsx")
    found = read("a.xlsx")
    assert taught(found) == [*RIGHT, ("12", "3")] and "and not 'Notes'" in found.notes
    monkeypatch.setattr("everken.sources.tables.workbooks.MAX_CELLS", 9)
    with pytest.raises(EverkenError, match="limit of 9 cells"):
        read("a.xlsx")


def test_parquet_from_pandas(make, read):
    frame = pd.DataFrame(RIGHT, columns=["text", "kind"], index=[9, 4])
    frame.to_parquet("shuffled.parquet")
    frame.assign(kind=["billing", "log in"]).to_parquet("parts", partition_cols=["kind"])
    frame[["text"]].to_parquet("bare.parquet", index=True)
    assert taught(read("shuffled.parquet")) == RIGHT
    assert taught(read("parts")) == [RIGHT[0], ("locked out", "log in")]
    with pytest.raises(EverkenError, match="has no label column"):
        read("bare.parquet")


POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.csv": "billing,charged twice\nlogin,locked out"}, "add a heading row"),
        ({"a.csv": "1.jpg,kiwi,green\n2.jpg,lime,green"}, "could be in '2', '3'"),
        ({"a.tsv": "id\tbody\n1\tcrème".encode("cp1252")}, "not UTF-8 text at line 2"),
        ({"a.csv": "ticket,description,label\n7,charged twice,a"}, "several columns of text"),
        ({"d/1.jpg": None, "d/labels.json": '{"labels": {"1": "kiwi"}}'}, "FiftyOne"),
        ({"a.txt": "my card is lost"}, "text model"),
        ({"a.txt": "__label__a __label__b both"}, "several labels"),
        ({"a.json": json.dumps([task("hi", "rating", 4)])}, "has no label column"),
        ({"a.csv": 'text,label\nSay?,Which?\nx,"{""ImportId"":""Q2""}"'}, "record of 'ImportId'"),
        ({"d/a/1": "text", "d/b/2": "text"}, r"\.txt"),
        ({"d/scans/1.jpg": None, "d/annotations.xml": "<a/>"}, "labels from 'annotations.xml'"),
        ({"d/1.jpg": None, "d/imagelabels.mat": "x"}, "labels from 'imagelabels.mat'"),
        *(({f"a.{kind}": POINTER}, "Git LFS") for kind in ("csv", "parquet", "npz", "zip", "xlsx")),
    ],
)
def test_a_refusal_names_the_cause(make, read, files, cause):
    make(files)
    with pytest.raises(EverkenError, match=cause):
        read(min(files).partition("/")[0])


def test_what_may_be_no_class_is_pointed_out(make, read):
    rows = "".join(f"{n},{label}\n" for n in range(3) for label in ("oat milk", "kiwi"))
    make({"a.csv": f"text,label\nWhat?,Which team?\n{rows}", "b.csv": f"text,label\n{rows}"})
    assert "only the first row has the label 'Which team?'" in read("a.csv").notes
    for joined in ("oat milk+kiwi", "kiwi and oat milk", "kiwi::oat milk"):
        make({"c.csv": f"text,label\n{rows}x,{joined}"})
        assert f"{joined!r} is taken as one class" in read("c.csv").notes
    make({"mail/a/1.txt": "hi", "mail/b/2.txt": "hi", "mail/c/3.eml": "hi"})
    assert "3.eml', as only .txt" in read("mail", reads="text").notes
    make("milk/1.jpg", {"milk/label.psd": "x"})
    assert "passed over 'label.psd'" in read("milk").notes and not read("b.csv").notes


@pytest.mark.parametrize(
    ("folder", "code"),
    [("香蕉", "gbk"), ("バナナ", "shift_jis"), ("банан", "cp866"), ("crème", "cp850")],
)
def test_a_zip_whose_names_are_in_a_windows_code_page(make, read, folder, code):
    stand_in = b"x" * len(folder.encode(code))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(f"{stand_in.decode()}/1.jpg", "1")
    make({f"{code}.zip": file.getvalue().replace(stand_in + b"/", folder.encode(code) + b"/")})
    if code in ("cp850", "shift_jis"):  # which looks Western too
        found = read(f"{code}.zip")
        assert (found.labels == [folder]) == (code == "cp850") and "not in UTF-8" in found.notes
    else:
        with pytest.raises(EverkenError, match="not in UTF-8"):
            read(f"{code}.zip")


def test_an_npz_is_read_in_blocks_and_within_a_zip_files_limits(make, read, monkeypatch):
    more = {"texts": list("abc"), "windows": [b"12", None, b"3"]}
    write_npz(Path("e.npz"), Vectors("e", np.eye(3, dtype=np.float32), ["x", None, "z"], **more))
    last = list(vector_blocks(Path("e.npz"), 2))[1]
    assert (last.labels, last.texts, last.windows) == (["z"], ["c"], [b"3"])
    assert read_npz(Path("e.npz")).pick([1, 0]).windows == [None, b"12"]
    monkeypatch.setattr("everken.sources.archives.MAX_UNPACKED_BYTES", 100)
    with pytest.raises(TooLarge, match="unpacks to"):
        read("e.npz")
