import csv
import unicodedata
from pathlib import PureWindowsPath

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from everken.errors import EverkenError
from everken.pile.filing import folder_names, write_sorting
from everken.pile.results import SortedItem, Sorting
from everken.sources.layouts.sorted_folders import MANIFEST

AWKWARD = ["..", "../up", "/etc/x", "C:\\x", "a/../b", "unsure", "New-1", "unsure/x", "CON", ".a"]
AWKWARD += ["a/b", "a_b", "a:b", "Pear", "pear", "pear.", "é" * 400, "é" * 401, "__MACOSX"]


def sorting_of(*entries):
    """Each entry is a path, a label and a group."""
    common = {"probability": 0.9, "id": "0", "index": 0, "taught": False}
    items = [
        SortedItem(source=str(path), location=str(path), label=label, group=group, **common)
        for path, label, group in entries
    ]
    return Sorting(items, None, None)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@given(st.sets(st.text("aA/\\.: é_", min_size=1, max_size=6) | st.text(min_size=1), max_size=12))
@example(set(AWKWARD))
def test_every_label_gets_a_folder_of_its_own_inside_the_destination(labels):
    folders = folder_names(labels)
    folded = {unicodedata.normalize("NFC", str(folder)).casefold() for folder in folders.values()}
    assert len(folded) == len(labels)
    for folder in folders.values():
        assert folder.parts and not folder.is_absolute()
        assert PureWindowsPath(folder).parts == folder.parts
        assert folder.parts[0].lower() not in ("unsure", "new-1")
        for part in folder.parts:
            assert part[0] != "." and part[-1] not in ". " and len(part.encode()) <= 255


def test_ordinary_labels_keep_their_spelling():
    labels = ["milk/oat", "Crème fraîche", "a_b", "new-york", "1.5 l"]
    folders = folder_names([*labels, "a:b"])
    assert [str(folders[label]) for label in labels] == labels
    assert str(folders["a:b"]) == "a_b (2)"


@pytest.mark.parametrize("link", [False, True])
def test_equal_file_names_do_not_collide(photos, tmp_path, link):
    before = contents(photos)
    red, green, blue = (photos / colour / "0.png" for colour in ("red", "green", "blue"))
    sorting = sorting_of((red, "a", None), (green, "a", None), (blue, "a", "unsure"))
    write_sorting(sorting, tmp_path / "out", reads="photos", link=link)
    assert contents(tmp_path / "out") == {
        "a/0.png": before["red/0.png"],
        "a/0 (2).png": before["green/0.png"],
        "unsure/0.png": before["blue/0.png"],
    }
    assert (tmp_path / "out/a/0.png").is_symlink() == link
    assert contents(photos) == before


def test_awkward_labels_stay_inside_the_destination(photos, tmp_path):
    out, before = tmp_path / "deep" / "out", contents(tmp_path)
    labels = [*AWKWARD, "a/b/0.png"]
    sorting = sorting_of(*((photos / "red/0.png", label, None) for label in labels))
    with pytest.warns(UserWarning, match="cannot be a folder's name"):
        write_sorting(sorting, out, reads="photos")
    assert len(contents(out)) == len(contents(tmp_path)) - len(before) == len(labels)


def test_nothing_is_overwritten(photos, tmp_path):
    (tmp_path / "mine.csv").write_text("mine")
    before = contents(tmp_path)
    for out in (photos, photos / "red/0.png", tmp_path / "mine.csv"):
        with pytest.raises(EverkenError, match="never overwrites"):
            write_sorting(sorting_of((photos / "red/1.png", "red", None)), out, reads="photos")
    assert contents(tmp_path) == before


def test_a_failure_leaves_no_half_result(photos, tmp_path):
    sorting = sorting_of((photos / "red/0.png", "a", None), (photos / "gone.png", "b", None))
    with pytest.raises(EverkenError, match=r"gone\.png"):
        write_sorting(sorting, tmp_path / "out", reads="photos")
    assert not list((tmp_path / "out").glob("*"))


def test_the_sheet_holds_no_formula_and_no_label_for_what_was_set_aside(tmp_path):
    sorting = sorting_of(("/=1.png", "=SUM(1)", None), ("/2.png", "pear", "new-1"))
    with pytest.warns(UserWarning, match="no files"):
        write_sorting(sorting, tmp_path / "out", reads="text")
    with (tmp_path / "out/sorted.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["label"], row["guess"], row["group"]) for row in csv.DictReader(file)]
    assert rows == [("'=SUM(1)", "'=SUM(1)", ""), ("", "pear", "new-1")]
