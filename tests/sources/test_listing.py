import json
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from everken import Classifier, EverkenError
from everken.sources import read_source
from everken.sources.inputs import first_shots
from everken.sources.vectors import read_npz


def listed(source, root):
    return [(item.source.removeprefix(f"{root}/"), item.label) for item in read_source(source)]


def test_folders_label_by_relative_path_and_ignore_clutter(tmp_path):
    clutter = [
        ".DS_Store",
        "a/._x.jpg",
        "a/Thumbs.db",
        "a/notes.txt",
        ".git/x.png",
        "__MACOSX/x.jpg",
    ]
    for name in [*clutter, "a/x.JPG", "007/y.png", "fruit/pear/z.webp", "loose.jpg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert listed(tmp_path, tmp_path) == [
        ("007/y.png", "007"),
        ("a/x.JPG", "a"),
        ("fruit/pear/z.webp", "fruit/pear"),
        ("loose.jpg", None),
    ]
    assert listed(tmp_path / "007", tmp_path) == [("007/y.png", "007")]


@pytest.mark.parametrize(
    "text",
    [
        'path,label\na.jpg,007\nb/c.jpg,"x, y"\n',
        "\ufeffPath;Label\r\na.jpg;007\r\nb/c.jpg;x, y\r\n;\r\n",
        'Shop photos,,\n\nnote, LABEL ,File name\n,007,a.jpg\n,,\nok,"x, y",b/c.jpg',
        "sep=;\nlabel;path\n007;a.jpg\nx, y;b\\c.jpg\n",
        "a.jpg\t007\rb/c.jpg\tx, y\r",
    ],
)
def test_csv_as_saved_reads_like_a_clean_one(tmp_path, text):
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "c.jpg").touch()
    (tmp_path / "list.csv").write_bytes(text.encode())
    assert listed(tmp_path / "list.csv", tmp_path) == [("a.jpg", "007"), ("b/c.jpg", "x, y")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("path,label\né.jpg,x".encode("cp1252"), "not UTF-8"),
        ("path,label\na.jpg,x".encode("utf-16-le"), "not UTF-8"),
        (b"name,kind\n1,2", "add a heading row"),
        (b"path,label\n", "lists no examples"),
        (b"path,label\na.jpg,x, y", "line 2: more cells"),
        (b"path,label\n,x", "line 2: the path is empty"),
    ],
)
def test_csv_that_cannot_be_read_says_why(tmp_path, content, cause):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(EverkenError, match=f"list.csv.*{cause}"):
        list(read_source(tmp_path / "list.csv"))


def test_shots_go_by_file_name_whatever_the_order_of_a_list(tmp_path):
    (tmp_path / "list.csv").write_text("path,label\nc.jpg,x\nb.jpg,x\nz.jpg,y\nsub/a.jpg,x\n")
    kept = first_shots(read_source(tmp_path / "list.csv"), 2)
    assert [item.source[-5:] for item in kept] == ["b.jpg", "z.jpg", "a.jpg"]


def test_parquet_names_its_classes(tmp_path):
    about = {"info": {"features": {"label": {"names": ["cat", "dog"]}}}}
    images = [{"bytes": content, "path": None} for content in (b"1", b"2", b"3")]
    table = pa.table({"image": images, "label": [1, 0, -1]})
    pq.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps(about)}), tmp_path / "a.parquet"
    )
    found = [(item.label, item.load()) for item in read_source(tmp_path / "a.parquet")]
    assert found == [("dog", b"1"), ("cat", b"2"), (None, b"3")]


def test_npz_is_never_unpickled_and_labels_become_text(tmp_path):
    np.savez(path := tmp_path / "e.npz", embeddings=np.eye(2), labels=np.array(["a", 1], object))
    with pytest.raises(EverkenError, match="dtype=str"):
        read_npz(path)
    for labels in ([3, 7], [3.0, 7.0], [b"3", b"7"], [["3"], ["7"]]):
        np.savez(path, embeddings=np.eye(2), labels=labels)
        assert read_npz(path).labels == ["3", "7"]


def test_composed_and_decomposed_accents_are_one_label():
    model = Classifier()
    spellings = [unicodedata.normalize(form, "crème") for form in ("NFC", "NFD", "NFD")]
    model.learn(np.eye(3), spellings, shots=2)
    assert model.classes == {"crème": 2}
    assert model.forget(label=spellings[1]) == {"crème": 2}


def test_unseen_characters_do_not_split_a_label():
    model = Classifier()
    model.learn(np.eye(3), ["oat milk", "oat\u00a0milk", "\ufeffoat milk\u200b "])
    assert model.classes == {"oat milk": 3}
