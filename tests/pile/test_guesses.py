"""What everken writes can be taught again, and no guess that it rejected becomes a label."""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest

from everken import Classifier
from everken.pile.filing import write_sorting
from everken.pile.results import SortedItem, Sorting, Suggestion
from everken.pile.sheets import write_suggestions
from everken.sources.inputs import Reading, read_inputs

pytestmark = pytest.mark.filterwarnings("ignore::everken.EverkenWarning")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labels_in(*sources):
    return sorted(part.label for part in read_inputs(list(sources), None, Reading("learn")))


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_a_stranger_is_not_taught_from_predictions(run, photos, tiny_encoder, format):
    shutil.move(photos / "blue", "strangers")
    Classifier("m.ken", encoder=tiny_encoder).learn(photos)
    words = ("predict", "m.ken", photos, "strangers", "--reject-rate=0.1", f"--format={format}")
    Path(f"answers.{format}").write_text(out := run(*words).out)
    if format == "csv":
        rows = [(r["label"], r["guess"], r["unknown"]) for r in csv.DictReader(io.StringIO(out))]
        assert all(label == ("" if unknown == "true" else guess) for label, guess, unknown in rows)
    else:
        rows = [(r["answer"], r["label"], r["unknown"]) for r in map(json.loads, out.splitlines())]
        assert all(answer == (None if unknown else label) for answer, label, unknown in rows)
    assert not any(answer for answer, _, _ in rows[12:]) and all(guess for _, guess, _ in rows)
    assert run("learn", "m.ken", f"answers.{format}").code == 0
    assert Classifier("m.ken").classes == {"green": 6, "red": 6}
    if format == "jsonl":
        first, *_, last = map(json.loads, out.splitlines())
        corrected = (json.dumps(row | {"label": "mine"}) for row in (first, last))
        Path("corrected.jsonl").write_text("\n".join(corrected))
        assert labels_in("corrected.jsonl") == ["mine", "mine"]


@pytest.fixture
def sorted_folder(photos):
    places = [("milk: oat", None), ("unsure", None), ("fruit/pear", None)]
    places += [("a", "unsure"), ("a", "new-1"), ("a", "new-2")]
    common = {"probability": 0.9, "id": "0", "index": 0, "taught": False}
    items = [
        SortedItem(source=str(path), location=str(path), label=label, group=group, **common)
        for path, (label, group) in zip(sorted(photos.glob("red/*")), places, strict=True)
    ]
    write_sorting(Sorting(items, None, None), "sorted", reads="photos")
    assert [item.to_dict()["answer"] for item in items[2:4]] == ["fruit/pear", None]
    return Path("sorted")


def test_a_sorted_folder_teaches_its_classes_under_their_own_labels(sorted_folder):
    (sorted_folder / "new-2").rename(sorted_folder / "named")
    wanted = ["fruit/pear", "milk: oat", "named", "unsure"]
    with pytest.warns(UserWarning, match="left out 2 photos .* 'new-1', 'unsure'"):
        assert labels_in(sorted_folder) == wanted
    assert labels_in(shutil.make_archive("sorted", "zip", ".", "sorted")) == wanted
    assert labels_in(*sorted_folder.glob("[!.]*")) == ["milk: oat", "named", "pear", "unsure"]
    assert [part.label for part in read_inputs(sorted_folder / "new-1", "given")] == ["given"]
    assert len(list(read_inputs(sorted_folder, None, Reading("predict")))) == 6
    next(sorted_folder.glob(".*")).unlink()
    assert labels_in(sorted_folder) == ["_unsure", "fruit/pear", "milk_ oat", "named"]


def test_a_folder_that_sort_did_not_write_may_have_a_class_called_unsure(photos):
    (photos / "red").rename(photos / "unsure")
    assert labels_in(photos).count("unsure") == 6


def sheet_with(text, label, edit):
    fields = {"label": None, "probability": None, "id": "", "index": 0, "stands_for": 1}
    write_suggestions(
        [Suggestion(source="t", text=text, similar=[], **fields)], out := io.StringIO()
    )
    headings, row = csv.reader(io.StringIO(out.getvalue()))
    row[1:3] = edit(row[1]), label
    with open("sheet.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([headings, row])
    (example,) = read_inputs("sheet.csv")
    return example


@pytest.mark.parametrize(
    ("text", "edited"),
    [("I am in room 12", "REDACTED"), ("card 4111", "card"), ("4111", "0"), ("张三", "某人")],
)
def test_an_edited_text_is_taught_as_it_stands(text, edited):
    assert sheet_with(text, "a", lambda cell: edited).load() == edited


@pytest.mark.parametrize(
    "saved", [lambda s: s.encode().decode("cp1252"), lambda s: s.replace("你", "?")]
)
def test_a_text_that_a_spreadsheet_garbled_is_taught_as_it_was(saved):
    assert sheet_with("Grüße 你\nzwei", "a", saved).load() == "Grüße 你\nzwei"


@pytest.mark.parametrize("label", ["'=q", "=q", "''+1", "a;'-b", "'plain"])
def test_a_label_comes_back_from_a_csv_as_it_was(label):
    Path("texts.csv").write_text(f'text,source,label\nhello,mail,"{label}"\n')
    assert labels_in("texts.csv") == [label]
    common = {"probability": 0.9, "id": "0", "index": 0, "taught": False, "group": None}
    items = [SortedItem(source="t", text="hello", label=label, **common)]
    write_sorting(Sorting(items, None, None), "sorted.csv", reads="text")
    assert labels_in("sorted.csv") == [label]
