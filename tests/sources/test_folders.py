"""Splits, class folders and zip files."""

import shutil
import struct
import zipfile
from pathlib import Path

import pytest

from everken import EverkenError
from everken.errors import BadExample, TooLarge
from everken.sources import archives
from everken.sources.advice import nested_twins
from everken.sources.inputs import Reading, read_inputs
from everken.sources.layouts import read_listing
from everken.sources.locations import container_of, file_of, read_location


@pytest.mark.parametrize(
    ("train", "validation", "test"),
    [
        ("train", "valid", "test"),
        ("Training", "Validation", "Testing"),
        ("training_set", "dev", "testset"),
        ("train2017", "val2017", "test2017"),
        ("seg_train/seg_train", "seg_val/seg_val", "seg_test/seg_test"),
        ("signs_train", "signs_val", "signs_test"),
        ("wrapper/train", "wrapper/val", "wrapper/test"),
    ],
)
def test_each_verb_takes_its_split_and_says_so(make, read, train, validation, test):
    make(f"d/{train}/a/1.jpg d/{train}/b/2.jpg d/{validation}/a/3.jpg d/{test}/b/4.jpg")
    taught = read("d")
    assert taught.by_source == {f"d/{train}/a/1.jpg": "a", f"d/{train}/b/2.jpg": "b"}
    assert "using the train split, not validation or test" in taught.notes
    tested = read("d", purpose="evaluate")
    assert tested.by_source == {f"d/{test}/b/4.jpg": "b"} and "the test split" in tested.notes
    assert read("d", split="val").by_source == {f"d/{validation}/a/3.jpg": "a"}
    assert list(read("d", purpose="predict").by_source) == sorted(read("d", split="all").by_source)


def test_evaluate_falls_back_on_validation(make, read):
    make("d/train/a/1.jpg d/val/a/2.jpg")
    assert read("d", purpose="evaluate").by_source == {"d/val/a/2.jpg": "a"}
    make("d/test/3.jpg")  # a competition's test photos have no labels
    assert read("d", purpose="evaluate").by_source == {"d/val/a/2.jpg": "a"}


def test_a_split_that_is_not_there_is_refused(make, read):
    make("d/val/a/1.jpg d/test/a/2.jpg d/catalogue/a/3.jpg flat/a/1.jpg")
    with pytest.raises(EverkenError, match=r"no train split.*validation, test, catalogue.*`split`"):
        read("d")
    with pytest.raises(EverkenError, match="no split 'tset'"):
        read("d", split="tset")
    with pytest.raises(EverkenError, match="not divided"):
        read("flat", split="test")
    assert read("d", split="catalogue").by_source == {"d/catalogue/a/3.jpg": "a"}
    assert read("d/test", split="test").labels == ["a"]


def test_splits_inside_class_folders(make, read):
    make("d/a/train/1.jpg d/a/test/2.jpg d/b/train/3.jpg d/b/test/4.jpg")
    assert read("d").by_source == {"d/a/train/1.jpg": "a", "d/b/train/3.jpg": "b"}
    assert read("d/a", "a").by_source == {"d/a/train/1.jpg": "a"}


@pytest.mark.parametrize(
    "classes",
    [
        ["bus", "train"],
        ["invalid", "valid"],
        ["test_tube", "train_station"],
        ["test1", "test2"],
        ["fruit/apple", "fruit/pear"],
    ],
)
def test_classes_that_sound_like_splits_stay_classes(make, read, classes):
    make(*(f"d/{label}/1.jpg" for label in classes))
    found = read("d")
    assert (found.labels, found.notes) == (classes, "")


def test_one_possible_split_among_classes_gets_a_note(make, read):
    make("d/train/a/1.jpg d/extra/b/2.jpg")
    found = read("d")
    assert found.labels == ["extra/b", "train/a"] and "`split`" in found.notes
    assert read("d", split="train").labels == ["a"]


def test_one_class_made_of_a_mixed_folder_gets_a_note(make, read):
    make("d/images/1.jpg milk/1.jpg milk/.DS_Store")
    assert "one class, 'images'" in read("d").notes
    assert read("milk").notes == read("d", "pets").notes == ""


def test_embedding_a_pile_invents_no_label(make, read):
    make("pile/1.jpg milk/1.jpg")
    assert read("pile", purpose="embed").labels == [None]
    found = read("milk", purpose="embed")
    assert found.labels == ["milk"] and "one class" in found.notes


def test_label_depth_picks_one_level(make, read):
    make("d/fruit/kiwi/part-1/1.jpg d/fruit/kiwi/part-2/2.jpg d/milk/oat/3.jpg")
    assert "`label_depth`" in read("d").notes
    assert read("d", label_depth=1).labels == ["fruit", "fruit", "milk"]
    assert read("d", label_depth=2).labels == ["kiwi", "kiwi", "oat"]
    assert read("d", label_depth=-1).labels == ["part-1", "part-2", "oat"]
    with pytest.raises(EverkenError, match=r"3.jpg: its label 'milk/oat' has no level 3"):
        read("d", label_depth=3)


def test_nested_twins_are_noticed_either_way():
    assert "'fruit/Kiwi' beside 'Kiwi'" in nested_twins(["fruit/Kiwi"], ["Kiwi", "Leek"])
    assert "'Kiwi' beside 'Kiwi/part-1'" in nested_twins(["Kiwi"], ["Kiwi/part-1"])
    assert nested_twins(["milk/oat", "Pear"], ["milk/soy", "yoghurt/oat"]) is None


def test_a_photo_that_links_to_itself_is_one_bad_example(make, read):
    make("d/a/1.jpg")
    Path("d/a/2.jpg").symlink_to("2.jpg")
    good, bad = read("d").parts
    assert good.load()
    with pytest.raises(BadExample, match=r"2\.jpg"):
        bad.load()


def test_a_text_model_reads_a_text_from_each_file(make, read):
    make({"d/train/pos/1.txt": "good\r\n", "d/train/neg/1.txt": "bad", "d/test/pos/1.txt": "fine"})
    found = read("d", reads="text").parts
    assert [(text.load(), text.label) for text in found] == [("bad", "neg"), ("good", "pos")]


def test_a_listing_is_read_like_its_folder(make, read):
    names = ["train/a/1.jpg", "train/@eaDir/1.jpg", "test/a/2.jpg", "train/a/notes.txt"]
    make(*(f"d/{name}" for name in names))
    listed = read_listing("d", names, say=lambda note: None)
    assert {photo.source: photo.label for photo in listed} == read("d").by_source


@pytest.mark.parametrize(
    "files",
    [
        "shop/a/1.jpg shop/b/c/2.jpg shop/__MACOSX/a/._1.jpg",
        "shop/a/1.jpg",
        "shop/1.jpg shop/2.jpg",
        "shop/train/a/1.jpg shop/train/b/2.jpg shop/test/a/3.jpg",
        {"shop/p/1.jpg": None, "shop/p/2.jpg": None, "shop/labels.csv": "id,label\n1,a\n2,b"},
    ],
)
@pytest.mark.parametrize("wrapped", [True, False])
def test_a_zip_reads_like_its_folder(make, read, files, wrapped):
    make(files)
    shutil.make_archive("shop", "zip", *((".", "shop") if wrapped else ("shop",)))
    zipped, plain = read("shop.zip").parts, read("shop").parts
    assert [(p.label, p.load()) for p in zipped] == [(p.label, p.load()) for p in plain]
    for photo in zipped:
        assert read_location(photo.location) == read_location(photo.source) == photo.load()
        assert (file_of(photo.location), container_of(photo.location).name) == (None, "shop.zip")


def zip_of(name, files, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(name, "w", compression) as archive:
        for member, content in files.items():
            archive.writestr(member, content)
    return name


def test_a_teachable_machine_project(make, read):
    files = {"manifest.json": '{"type":"image"}', "Class 1-!-0.jpg": "1", "a-b-!-0.jpg": "2"}
    found = read(zip_of("project.tm", files))
    assert (found.labels, found.notes) == (["Class 1", "a-b"], "")


def test_a_folder_inside_a_zip_can_be_named(make, read):
    zip_of("a.zip", {"x\\a\\1.jpg": "1", "x/b/2.jpg": "2", "y/c/3.jpg": "3"})
    assert read("a.zip/x").by_source == {"a.zip/x/a/1.jpg": "a", "a.zip/x/b/2.jpg": "b"}


def test_a_list_in_a_zip_names_nothing_outside_it(make, read):
    make("outside.jpg")
    rows = f"path,label\n1.jpg,a\n../outside.jpg,a\n{Path('outside.jpg').resolve()},a"
    inside, *outside = read(zip_of("a.zip", {"1.jpg": "1", "labels.csv": rows})).parts
    assert inside.load() == b"1" and len(outside) == 2
    for photo in outside:
        with pytest.raises(BadExample, match="no such file in the zip"):
            photo.load()


def test_zips_past_a_limit_are_refused_from_their_index(make, read, monkeypatch):
    data = bytearray(Path(zip_of("a.zip", {"a/1.jpg": "1", "a/2.jpg": "2"})).read_bytes())
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 2**31)
    make({"bomb.zip": bytes(data)})
    with pytest.raises(TooLarge, match=r"unpacks to 2\.0 GiB.*100 times"):
        read("bomb.zip")
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)  # so that it gets the long end record
    zip_of("many.zip", {"a/1.jpg": "1", "a/2.jpg": "2"})
    monkeypatch.setattr(archives, "MAX_ENTRIES", 1)
    monkeypatch.setattr(zipfile, "ZipFile", None)
    with pytest.raises(TooLarge, match="2 entries are past the limit of 1"):
        read("many.zip")


def test_damaged_and_foreign_archives_say_why(make, read):
    data = Path(zip_of("a.zip", {"a/1.jpg": "pixels"})).read_bytes()
    make({"cut.zip": data[:-30], "flipped.zip": data.replace(b"pixels", b"pixelz")})
    make({"a.tar.gz": "x", "list.xls": "x"})
    for name, cause in [("cut.zip", "not a readable zip"), ("a.tar.gz", "unpack it")]:
        with pytest.raises(EverkenError, match=cause):
            read(name)
    with pytest.raises(EverkenError, match="CSV UTF-8"):
        read("list.xls")
    with pytest.raises(BadExample, match="damaged"):
        read("flipped.zip").parts[0].load()


def test_an_unsorted_folder_is_not_taught_as_a_class(photos):
    pile = (photos / "red").rename(photos / "pile")
    with pytest.raises(EverkenError, match="does not sound like a class"):
        list(read_inputs(pile, None, Reading("learn")))
    assert {part.label for part in read_inputs(pile, "pile", Reading("learn"))} == {"pile"}
