"""Inputs and labels as Python programs hold them."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from everken import EverkenError
from everken.errors import BadExample
from everken.sources.items import Text


@pytest.fixture
def pandas():
    return pytest.importorskip("pandas")


@pytest.fixture(scope="module")
def picture():
    grey = np.asarray(Image.effect_mandelbrot((30, 20), (-2, -1, 1, 1), 30))
    return np.stack([grey, grey // 2, grey // 3 + 9], axis=2)


@pytest.mark.parametrize(
    "labels",
    [[1, 2], np.array([1.0, 2.0]), np.array([[1], [2]]), [b"1", b"2"], [np.int64(1), [2]]],
)
def test_labels_in_any_form_are_the_same_text(read, labels):
    assert read(np.eye(2), labels).labels == ["1", "2"]


def test_labels_from_torch_and_pandas(read, pandas):
    import torch

    for labels in (
        torch.tensor([1, 2]),
        list(torch.tensor([1, 2])),
        pandas.DataFrame({"y": [1, 2]}),
    ):
        assert read(np.eye(2), labels).labels == ["1", "2"]
    assert read(np.eye(2), torch.tensor(7)).labels == ["7", "7"]
    for kind in ("Int64", "float", "category", "object"):
        assert read(np.eye(2), pandas.Series([1, None], dtype=kind)).labels == ["1", None]


def test_labels_that_are_no_names_are_refused(read):
    for labels, cause in [(np.eye(2), "one-hot"), ([["a", "b"], "c"], "several"), (np.nan, "miss")]:
        with pytest.raises(EverkenError, match=cause):
            read(np.eye(2), labels)


def test_channels_first(read, picture):
    import torch

    first = picture.transpose(2, 0, 1)
    tensor = (torch.from_numpy(first) / 255).requires_grad_()
    for inputs, count in [(first[None], 1), (tensor, 1), ([tensor, tensor], 2), (tensor[None], 1)]:
        photos = read(inputs, "x").parts
        assert len(photos) == count and (np.asarray(photos[0].load()) == picture).all()


def test_three_grey_photos_stay_three(read, picture):
    noise = np.random.default_rng(0).integers(0, 256, (3, 20, 30), np.uint8)
    with pytest.raises(EverkenError, match="may be one photo or several"):
        read(noise, "x")
    assert len(read(noise[..., None], "x").parts) == 3
    found = read(picture.transpose(2, 0, 1), ["a", "b", "c"])
    assert (found.labels, found.notes) == (["a", "b", "c"], "")


def test_grey_photos_in_a_first_lesson_are_not_vectors(read, picture):
    grey = picture[..., 0]
    for labels in (["a", "b"], "a"):
        assert [photo.load().size for photo in read([grey, grey], labels).parts] == [(30, 20)] * 2
    assert read(grey, ["a"]).parts[0].load().size == (30, 20)
    assert read(grey, ["a"] * 20).parts[0].values.shape == (20, 30)


def test_open_files(make, read):
    make("1.jpg", {"a.csv": "path,label\n1.jpg,a"})
    with open("1.jpg", "rb") as photo, open("a.csv") as table:
        (written := io.BytesIO()).write(photo.read())
        parts = read([photo, written, table], "x").parts
    assert [part.source for part in parts] == ["1.jpg", "input[1]", "1.jpg"]
    assert {part.load() for part in parts} == {Path("1.jpg").read_bytes()}
    with pytest.raises(EverkenError, match="binary mode"):
        read(io.StringIO("text"))


def test_sources_name_each_example(read, picture):
    vectors, photo = read([np.eye(2), picture], "x", sources=["a", "b", "c"]).parts
    assert (vectors.sources, photo.source) == (["a", "b"], "c")
    with pytest.raises(EverkenError, match="2 examples but 1 sources"):
        read(np.eye(2), "x", sources=["a"])


def test_texts(read):
    first, second = read([Text("e\u0301\r\n", 1), Text(" ", "b")]).parts
    assert (first.source, first.label, first.load()) == ("input[0]", "1", "é")
    assert first.digest == Text("é").digest
    with pytest.raises(BadExample, match=r"input\[1\]: the text is empty"):
        second.load()
    with pytest.raises(EverkenError, match=r"everken\.Text"):
        read("where is my card? " * 99)


def test_data_frames(make, read, pandas, picture):
    make("1.jpg 2.jpg")
    frame = pandas.DataFrame({"path": ["1.jpg", Path("2.jpg")], "label": [3, None]}, index=[7, 5])
    assert read(frame).by_source == {"1.jpg": "3", "2.jpg": None}
    assert read(frame[["path"]], ["a", "b"]).by_source == {"1.jpg": "a", "2.jpg": "b"}
    assert "`label_column`" in read(frame, "label").notes
    assert read(pandas.DataFrame({"text": ["hi"], "y": ["a"]})).parts == [
        Text("hi", "a", "input[0]")
    ]
    images = pandas.DataFrame({"image": [Image.fromarray(picture), picture], "label": ["a", "b"]})
    assert [photo.load().size for photo in read(images).parts] == [(30, 20)] * 2


def test_frames_of_numbers_are_vectors_without_their_label(read, pandas):
    numbers = pandas.DataFrame(np.eye(2))
    packed = pandas.DataFrame({"embedding": list(np.eye(2)), "label": [1, 2]})
    for frame, labels in [(numbers, [1, 2]), (numbers.assign(label=[1, 2]), None), (packed, None)]:
        (vectors,) = read(frame, labels).parts
        assert (vectors.values.tolist(), vectors.labels) == ([[1, 0], [0, 1]], ["1", "2"])


def test_a_hugging_face_data_set(read, picture):
    datasets = pytest.importorskip("datasets")
    Image.fromarray(picture).save(file := io.BytesIO(), "PNG")
    kinds = {"img": datasets.Image(), "species": datasets.ClassLabel(names=["cat", "dog"])}
    columns = {"img": [{"bytes": file.getvalue(), "path": None}] * 2, "species": [1, -1]}
    one = datasets.Dataset.from_dict(columns, datasets.Features(kinds))
    both = datasets.DatasetDict(test=one.select([1]), train=one)
    for inputs in (one, one.with_format("numpy"), one.to_iterable_dataset(), both):
        found = read(inputs)
        assert found.labels == ["dog", None] and found.parts[0].load() == file.getvalue()


def test_a_data_set_is_known_by_its_shape(read):
    class Names:
        names = ("no", "yes")

    class DataSet(list):
        features = {"sentence": None, "answer": Names()}  # noqa: RUF012
        column_names = tuple(features)

    splits = {"validation": DataSet([{"sentence": "hi", "answer": 1}]), "train": DataSet()}
    assert read(splits, purpose="evaluate").parts == [Text("hi", "yes", "input[validation][0]")]


def test_rows_and_slices_of_a_data_set(read, picture):
    rows = [{"image": picture, "label": 1}, {"image": {"bytes": b"2", "path": "x"}, "label": 2}]
    assert read(rows).labels == read({"text": ["a", "b"], "label": [1, 2]}).labels == ["1", "2"]
    assert read({"bytes": b"2", "path": "x.jpg"}, "a").parts[0].load() == b"2"
