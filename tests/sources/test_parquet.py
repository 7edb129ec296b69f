import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from everken import EverkenError
from everken.errors import BadExample
from everken.sources.locations import read_location


def write(path, features=None, **columns):
    about = {"huggingface": json.dumps({"info": {"features": features or {}}})}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns, metadata=about), path, row_group_size=2)
    return path


def images(*contents):
    return [{"bytes": content, "path": None} for content in contents]


def test_shards_by_split_with_any_class_label_column(make, read):
    features = {"species": {"_type": "ClassLabel", "names": ["cat", "dog"]}}
    for name, content, label in [("train-0-of-2", b"1", 1), ("train-1-of-2", b"2", 0)]:
        write(f"d/data/{name}.parquet", features, image=images(content), species=[label], age=[3])
    write("d/data/test-0-of-1.parquet", features, image=images(b"3"), species=[0], age=[3])
    make("d/preview.png d/README.md")
    shutil.make_archive("d", "zip", "d")
    for source in ("d", "d/data", "d.zip"):
        found = read(source)
        assert [(p.load(), p.label) for p in found.parts] == [(b"1", "dog"), (b"2", "cat")]
        assert "using the train split" in found.notes
        assert read_location(read(source, purpose="evaluate").parts[0].location) == b"3"


def test_two_class_label_columns_need_a_choice(make, read):
    features = {name: {"names": [name]} for name in ("genus", "species")}
    write("a.parquet", features, image=images(b"1"), genus=[0], species=[0])
    with pytest.raises(EverkenError, match=r"'genus', 'species'.*`label_column`"):
        read("a.parquet")
    assert read("a.parquet", label_column="genus").labels == ["genus"]


@pytest.mark.parametrize("cell", ["p/1.jpg", "1.jpg", {"path": "p/1.jpg", "bytes": None}])
def test_images_given_by_path(make, read, cell):
    make("d/p/1.jpg")
    write("d/a.parquet", image=[cell], label=["x"])
    for source in ("d", "d/a.parquet"):
        (photo,) = read(source).parts
        assert photo.label == "x"
        assert photo.load() == read_location(photo.location) == Path("d/p/1.jpg").read_bytes()


def test_every_row_of_every_column_can_be_found_again(make, read):
    write("a.parquet", front=images(b"1", b"2", b"3"), back=[b"4", b"5", None], label=[1, 2, 3])
    for column, contents in [(None, [b"1", b"2", b"3"]), ("back", [b"4", b"5"])]:
        parts = read("a.parquet", path_column=column).parts[: len(contents)]
        assert [read_location(photo.location) for photo in parts] == contents
    for gone in ("a.parquet[3]", "a.parquet[2,back]", "a.parquet[0,side]", "b.parquet[0]"):
        with pytest.raises(BadExample):
            read_location(gone)
    make({"todo.csv": "source,label\na.parquet[2],x"})
    assert read("todo.csv").parts[0].load() == b"3"


def test_gaps_and_lists_are_no_classes(make, read):
    assert read(write("a.parquet", text=["x", "y"], label=[-1, 2])).labels == [None, "2"]
    assert read(write("b.parquet", text=["x", "y"], label=[None, 2.0])).labels == [None, "2"]
    features = {"labels": {"feature": {"names": ["a", "b"]}}}
    with pytest.raises(EverkenError, match=r"c.parquet\[1\]: has several labels \(a, b\)"):
        read(write("c.parquet", features, text=["x", "y"], labels=[[0], [0, 1]]))
