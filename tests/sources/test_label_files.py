"""Lists of photos or texts with their labels, named directly or found in a folder."""

import csv
import io
import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from everken import EverkenError
from everken.errors import BadExample
from everken.sources.descriptions import read_descriptions
from everken.sources.items import Text, Vectors
from everken.sources.layouts import read_listing
from everken.sources.locations import text_location
from everken.sources.reading import Reading
from everken.sources.vectors import read_npz, write_npz

RIGHT = {"d/data/01.jpg": "oat milk", "d/data/02.png": "kiwi"}


def task(image, *choices, **more):
    result = [{"from_name": "kind", "type": "choices", "value": {"choices": list(choices)}}]
    return {"id": 1, "data": {"image": image}, "annotations": [{"result": result, **more}]}


LISTS = {
    "metadata.csv": "file_name,label\ndata/01.jpg,oat milk\ndata/02.png,kiwi\n",
    "metadata.jsonl": '{"file_name": "data/01.jpg", "label": "oat milk"}\n'
    '{"label": ["kiwi"], "file_name": "data/02.png"}\n',
    "data/_classes.csv": "filename, Unlabeled, kiwi, oat milk\n01.jpg, 0, 0, 1\n02.png, 0, 1, 0\n",
    "train.csv": "id,label\n01,oat milk\n02,kiwi\n",
    "trainLabels.csv": "image_id;species\n01.jpg;oat milk\n02.png;kiwi\n",
    "elsewhere.csv": ",path,class\n0,/input/data/01.jpg,oat milk\n1,C:\\data\\02.png,kiwi\n",
    "fenced.csv": "```csv\npath,label\ndata/01.jpg,oat milk\ndata/02.png,kiwi\n```\n",
    "markdown.txt": "|path|label|\n|---|---|\n| data/01.jpg | oat milk |\n| data/02.png | kiwi |",
    "train.txt": "data/01.jpg oat milk\r\n\r\ndata/02.png\tkiwi\r\n",
    "annotations/list.txt": "data/01.jpg oat milk\ndata/02.png kiwi\n",
    "pairs.json": json.dumps({"01.jpg": "oat milk", "02.png": "kiwi"}),
    "labelled.json": json.dumps(
        [
            task("/data/upload/3/0a1b2c3d-01.jpg", "oat milk"),
            task("/data/local-files/?d=shop/data/02.png", "kiwi"),
        ]
    ),
    "project-3.csv": "annotation_id,annotator,choice,created_at,id,image,lead_time,updated_at\n"
    "1,1,oat milk,x,1,/data/upload/3/0a1b2c3d-01.jpg,2.5,x\n"
    "2,1,kiwi,x,2,s3://bucket/02.png,2.5,x\n",
}


@pytest.mark.parametrize("name", LISTS)
def test_every_format_reads_alike_whether_named_or_found(make, read, name):
    make(*RIGHT, {f"d/{name}": LISTS[name]})
    assert read(f"d/{name}").by_source == RIGHT
    if name != "annotations/list.txt":
        assert read("d").by_source == RIGHT
    assert len(read("d", purpose="predict").parts) == 2


def test_a_competition_whose_splits_share_ids(make, read):
    make("d/train/1.jpg d/train/2.jpg d/test/1.jpg d/test/3.jpg")
    make({"d/train.csv": "id,label\n1,a\n2,b\n", "d/sample_submission.csv": "id,label\n1,a\n3,a"})
    right = {"d/train/1.jpg": "a", "d/train/2.jpg": "b"}
    assert read("d").by_source == read("d/train.csv").by_source == right
    with pytest.raises(EverkenError, match="the test split has no class folders or label file"):
        read("d", purpose="evaluate")
    os.rename("d/train.csv", "d/labels.csv")
    assert read("d").by_source == read("d/labels.csv").by_source == right
    make({"d/train.csv": "id,label\n1,a\n3,b\n"})
    with pytest.raises(BadExample):
        read("d/train.csv").parts[1].load()


def test_a_missing_photo_is_never_swapped_for_its_namesake(make, read):
    make("1.jpg old/2.jpg x/3.jpg y/3.jpg", {"a.csv": "path,label\n1.jpg,a\n2.jpg,b"})
    with pytest.raises(BadExample):
        read("a.csv").parts[1].load()
    make({"b.csv": "id,label\n3,a"})
    with pytest.raises(EverkenError, match=r"line 2: '3' could be x.3.jpg or y.3.jpg"):
        read("b.csv")


@pytest.mark.parametrize(
    "files",
    [
        {"d/train.txt": "p/a/1.jpg a\n", "d/test.txt": "p/b/2.jpg b\n"},
        {"d/labels.csv": "path,label,split\np/a/1.jpg,a,TRAIN\np/b/2.jpg,b,test"},
    ],
)
def test_lists_can_define_the_splits(make, read, files):
    make("d/p/a/1.jpg d/p/b/2.jpg", files)
    source = "d" if len(files) > 1 else "d/labels.csv"
    assert read(source).by_source == {"d/p/a/1.jpg": "a"}
    assert read(source, purpose="evaluate").by_source == {"d/p/b/2.jpg": "b"}


def test_one_metadata_file_serves_every_split(make, read):
    make("d/train/1.jpg d/test/1.jpg")
    make({"d/metadata.csv": "file_name,label\ntest/1.jpg,b\ntrain/1.jpg,a"})
    assert read("d").by_source == {"d/train/1.jpg": "a"}
    assert read("d", purpose="evaluate").by_source == {"d/test/1.jpg": "b"}


def test_class_folders_stand_unless_a_standard_file_says_otherwise(make, read):
    make("d/a/1.jpg d/a/2.jpg d/b/3.jpg")
    make({"d/quality.csv": "path,label\na/1.jpg,good\na/2.jpg,poor"})
    make({"d/metadata.csv": "file_name,label\na/1.jpg,0\nb/3.jpg,1"})
    found = read("d")
    assert found.labels == ["a", "a", "b"]
    assert found.notes.count("this label file was not used") == 2
    make({"d/metadata.csv": "file_name,label\na/1.jpg,x\na/2.jpg,y\nb/3.jpg,x"})
    assert read("d").labels == ["x", "y", "x"]
    make({"d/metadata.csv": "file_name,label\na/1.jpg,x\na/2.jpg,x\nb/3.jpg,y"})
    found = read("d")
    assert found.labels == ["x", "x", "y"] and "not from the folders" in found.notes


def test_a_class_folder_keeps_its_name_beside_other_tables(make, read):
    make("milk/1.jpg", {"milk/out.csv": "source,label,probability\n1.jpg,juice,0.9"})
    make({"milk/metadata.csv": "file_name,text\n1.jpg,a carton", "milk/prices.xls": "x"})
    found = read("milk")
    assert found.labels == ["milk"]
    assert all(name in found.notes for name in ("out.csv", "metadata.csv", "prices.xls"))


def test_photos_that_a_label_file_omits_are_counted(make, read):
    make("d/1.jpg d/2.jpg", {"d/metadata.csv": "file_name,label\n1.jpg,a"})
    assert "left out 1 photo with no label" in read("d").notes


def test_doubt_lists_the_columns_and_an_option_settles_it(make, read):
    make("d/1.jpg", {"d/metadata.csv": "front,back,species,colour\n1.jpg,1.jpg,kiwi,green"})
    for source in ("d", "d/metadata.csv"):
        with pytest.raises(EverkenError, match=r"'front', 'back', 'species'.*`label_column`"):
            read(source)
        assert read(source, label_column="Colour", path_column="back").labels == ["green"]
    with pytest.raises(EverkenError, match="no column 'kind'; its columns are 'front'"):
        read("d/metadata.csv", label_column="kind")
    assert read("d/metadata.csv", "all").labels == ["all"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "file,x,y\n1.jpg,1,1"),
        ("a.csv", "text,labels\nhello,\"['x', 'y']\""),
        ("a.csv", 'image,choice\n1.jpg,"{""choices"": [""x"", ""y""]}"'),
        ("a.jsonl", '{"text": "hello", "label": ["x", "y"]}'),
        ("a.json", json.dumps([task("1.jpg", "x", "y")])),
        ("a.txt", "1.jpg 3 4"),
    ],
)
def test_several_labels_for_one_item_are_refused(make, read, name, text):
    make("1.jpg", {name: text})
    with pytest.raises(EverkenError, match=r"several labels.*exactly one"):
        read(name)


def test_blank_labels_are_skipped_and_counted(make, read):
    make("1.jpg 2.jpg", {"a.csv": "path,label\n1.jpg,\n2.jpg,b", "b.csv": "path,label\n1.jpg,"})
    found = read("a.csv")
    assert found.by_source == {"2.jpg": "b"} and "skipped 1 of 2 rows" in found.notes
    assert read("a.csv", "x").labels == ["x", "x"]
    assert len(read("b.csv", purpose="predict").parts) == 1
    with pytest.raises(EverkenError, match="no label in any row"):
        read("b.csv")
    make({"a.json": json.dumps([task("1.jpg", "a", was_cancelled=True), task("2.jpg", "b")])})
    assert read("a.json").by_source == {"2.jpg": "b"}


def test_labels_that_may_be_no_class_get_a_note(make, read):
    make({"a.csv": "text,label\n1,a\n2,b\n3,a|b\n4,N/A\n5,A"})
    notes = read("a.csv").notes
    assert "'a|b' is taken as one" in notes and "'N/A'" in notes and "only in case" in notes


@pytest.mark.parametrize("later", ["fine", '5"', '"small" too'])
def test_a_stray_quote_never_swallows_rows(make, read, later):
    make(
        {"a.csv": f'path,label,notes\n1.jpg,a,ok\n2.jpg,a,"big one\n3.jpg,b,ok\n4.jpg,b,{later}\n'}
    )
    if later == '5"':  # which makes the file valid
        assert "a cell at line 3 look like rows" in read("a.csv").notes
        return
    with pytest.raises(EverkenError, match="line 3: a quote"):
        read("a.csv")


def test_quoted_separators_in_a_long_list_are_no_fault(make, read):
    rows = "".join(f"{number}.jpg,a,{'fine ' * 10}\n" for number in range(5000))
    make("x.jpg", {"a.csv": f'path,label,notes\nx.jpg,a,"bruised, small;"\n{rows}'})
    assert len(read("a.csv").parts) == 5001


@given(
    st.lists(st.text('ab ,;|"\n\té=', min_size=1).filter(str.strip), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_any_texts_survive_a_csv(texts, separator):
    csv.writer(file := io.StringIO(), delimiter=separator).writerows(
        [("id", "text", "category"), *((n, text, "topic") for n, text in enumerate(texts))]
    )
    found = read_listing("d", [], {"a.csv": file.getvalue().encode()}, Reading("learn"))
    assert [(text.digest, text.label) for text in found] == [
        (Text(text).digest, "topic") for text in texts
    ]


def test_text_tables_and_their_splits(make, read):
    make({"d/train.jsonl": '{"text": "hi", "label": 0, "label_text": "greeting", "source": "web"}'})
    make({"d/test.csv": "title,body,message,intent\nx,y,z,t", "d/README.txt": "About this set"})
    assert read("d").parts == [Text("hi", "greeting", os.path.join("d", "train.jsonl, line 1"))]
    with pytest.raises(EverkenError, match=r"several columns of text.*`text_column`"):
        read("d", purpose="evaluate")
    assert read("d", purpose="evaluate", text_column="body").parts[0].text == "y"
    make({"pile.txt": "one, two\n\nthree\n"})
    assert [t.text for t in read("pile.txt", purpose="predict", reads="text").parts] == [
        "one, two",
        "three",
    ]


def test_a_filled_in_sheet_finds_every_kind_of_item_from_anywhere(make, read):
    make("pile/=1.jpg")
    write_npz(Path("e.npz"), Vectors("e", np.eye(2, dtype=np.float32), [None, None]))
    rows = [
        ("source", "label", "guess", "location"),
        ("pile/=1.jpg", "'-5 cm", "x", os.path.abspath("pile/=1.jpg")),
        ("pile/=1.jpg", "moved", "x", "/no/longer/here.jpg"),
        ("named", "row", "x", read_npz(Path("e.npz")).addresses[1]),
        ("t.csv, line 2", "text", "x", text_location("=007;\n50%")),
        ("pile/2.jpg", "", "x", ""),
    ]
    csv.writer(file := io.StringIO()).writerows(rows)
    make({"out/todo.csv": file.getvalue()})
    found = read("out/todo.csv")
    assert found.labels == ["-5 cm", "moved", "row", "text"]
    photo, moved, vector, text = found.parts
    assert photo.load() == moved.load() == Path("pile/=1.jpg").read_bytes()
    assert (vector.values.tolist(), text.text) == ([[0, 1]], "=007;\n50%")


def test_a_confined_list_stays_in_its_folder(make, read):
    make("secret.jpg up/1.jpg")
    for path in ("../secret.jpg", os.path.abspath("secret.jpg")):
        make({"up/a.csv": f"source,label,location\n1.jpg,a,\n{path},a,{path}"})
        with pytest.raises(EverkenError, match=r"line 3: .* outside"):
            read("up/a.csv", confined=True)


def test_an_npz_keeps_texts_and_locations(make):
    more = {"locations": ["/a.jpg", None], "texts": [None, "é\n"]}
    write_npz(Path("e.npz"), Vectors("e", np.eye(2, dtype=np.float32), ["a", None], **more))
    last = read_npz(Path("e.npz")).pick([1, 0])
    assert (last.texts, last.locations) == (["é\n", None], [None, "/a.jpg"])


@pytest.mark.parametrize(
    ("name", "text", "described"),
    [
        ("a.txt", "\ufeffoat milk\r\n\r\nkiwi, gold \r\n", {"oat milk": None, "kiwi, gold": None}),
        ("a.csv", "Shop;\nDescription;Label\nripe, green;kiwi\n;leek", {"kiwi": "ripe, green"}),
        ("a.csv", 'kiwi,"ripe, green"\nleek,', {"kiwi": "ripe, green"}),
        ("a.csv", "label\nleek\n", {}),
    ],
)
def test_descriptions(make, name, text, described):
    make({name: text})
    assert read_descriptions(name) == described | ({"leek": None} if name == "a.csv" else {})


def test_descriptions_that_conflict_are_refused(make):
    make({"a.csv": "label,description\nkiwi,green\nkiwi,gold"})
    with pytest.raises(EverkenError, match="line 3: 'kiwi' has two descriptions"):
        read_descriptions("a.csv")


def test_flags_are_not_columns_for_classes(make, read):
    make({"a.csv": "text,label,urgent,seen\nhi,1,0,0", "b.csv": "text,kind,urgent,seen\nhi,x,0,1"})
    make({"c.csv": "id,text,ticket,fee,card,author\n1,hi,1.0E+00,0,0,Kim"})
    assert read("a.csv").labels == ["1"]
    with pytest.raises(EverkenError, match="`label_column`"):
        read("b.csv")
    assert read("b.csv", purpose="embed").labels == [None]
    found = read("c.csv")
    assert found.labels == ["ticket"] and "labels from 'ticket', 'fee'" in found.notes


def test_a_faulty_label_file_stops_a_folder_that_depends_on_it(make, read):
    make("d/1.jpg d/2.jpg", {"d/labels.csv": "path,label\n1.jpg,crème".encode("cp1252")})
    with pytest.raises(EverkenError, match=r"labels\.csv: not UTF-8 text at line 2"):
        read("d")
    assert len(read("d", purpose="predict").parts) == len(read("d", "x").parts) == 2
