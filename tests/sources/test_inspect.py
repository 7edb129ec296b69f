import json
import subprocess
import sys

import pytest


@pytest.fixture
def shop(make):
    same = b"\xff\xd8same"
    make("d/train/a/1.jpg d/train/a/.DS_Store d/train/a/notes.doc d/val/b/5.jpg")
    make({"d/train/a/2.jpg": same, "d/test/a/3.jpg": same, "d/train/b/4.jpg": "<html>"})
    make({"d/train/a/6.jpg": b"\xff\xd8twice", "d/train/b/7.jpg": b"\xff\xd8twice"})
    return "d"


def test_inspect_reports_the_whole_reading(run, shop):
    found = json.loads(run("inspect", shop, "--format", "json").out)
    assert (found["layout"], found["learn"], found["evaluate"]) == (
        "class folders",
        ["train"],
        ["test"],
    )
    classes = {name: split["classes"] for name, split in found["splits"].items()}
    assert classes == {"train": {"a": 3, "b": 1}, "validation": {"b": 1}, "test": {"a": 1}}
    assert {one["source"][10:]: one["reason"] for one in found["left_out"]} == {
        ".DS_Store": "hidden or system file",
        "notes.doc": "not a photo",
        "4.jpg": "not a photo",
    }
    assert [
        (
            [copy["source"][-5:] for copy in one["copies"]],
            one["across_splits"],
            one["labels_differ"],
        )
        for one in found["duplicates"]
    ] == [(["2.jpg", "3.jpg"], True, False), (["6.jpg", "7.jpg"], False, True)]


def test_the_table_says_the_same(run, shop):
    said = run("inspect", shop).out
    assert "learn takes train; evaluate takes test" in said and "6 examples of 2 classes" in said
    assert "Duplicates across splits: 1" in said and "Left out, not a photo: 2" in said


def test_doubt_names_the_flag(run, make):
    make("1.jpg", {"a.csv": "path,x,y\n1.jpg,a,b"})
    done = run("inspect", "a.csv")
    assert "(no label)" in done.out and "--label-column" in done.err


def test_inspect_loads_no_network_library(shop):
    code = (
        "import sys; from everken.cli.app import app\n"
        "app(['inspect', 'd'], standalone_mode=False)\n"
        "assert not {'torch', 'onnxruntime', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
