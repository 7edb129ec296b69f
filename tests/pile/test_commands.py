import csv
import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from everken import Classifier
from everken.pile.results import Suggestion
from everken.pile.sheets import write_suggestions
from everken.sources.inputs import read_inputs


def filled(sheet, answer, path):
    """Save the sheet as a European Excel would, with `answer(row)` as each label."""
    rows = list(csv.DictReader(io.StringIO(sheet)))
    assert not any(row["label"] for row in rows)
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(row | {"label": answer(row)} for row in rows)
    return path


def colour_of(source):
    return re.search("red|green|blue", source)[0]


@pytest.fixture(params=["folder", "zip", "parquet", "npz"])
def pile(request, photos, tiny_encoder, run, monkeypatch):
    monkeypatch.chdir(photos.parent)
    files = {str(path.relative_to(photos)): path.read_bytes() for path in photos.rglob("*.png")}
    if request.param == "zip":
        with zipfile.ZipFile("pile.zip", "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    elif request.param == "parquet":
        cells = [{"bytes": content, "path": name} for name, content in files.items()]
        pq.write_table(pa.table({"image": cells}), "pile.parquet")
    elif request.param == "npz":
        run("embed", "photos", "--encoder", tiny_encoder, "--out=pile.npz")
    return "photos" if request.param == "folder" else f"pile.{request.param}"


def test_photos_go_round_a_spreadsheet_and_into_folders(run, pile, photos, tiny_encoder):
    colours = {path.read_bytes(): path.parent.name for path in photos.rglob("*.png")}
    by_id = Classifier(encoder=tiny_encoder).suggest(photos, count=18)
    by_id = {one.id: colour_of(one.source) for one in by_id}
    asking = ("suggest", "m.ken", pile, "--count=10", "--encoder", tiny_encoder)
    lines = [json.loads(line) for line in run(*asking, "--format=jsonl").out.splitlines()]
    assert {line["label"] for line in lines} == {None} and not Path("m.ken").exists()
    assert sum(line["stands_for"] for line in lines) == 18

    answers = {line["source"]: by_id[line["id"]] for line in lines[:9]}
    sheet = run(*asking, "--format=csv").out
    saved = filled(sheet, lambda row: answers.get(row["source"]), Path("elsewhere/filled.csv"))
    lesson = run("learn", "m.ken", saved, "--encoder", tiny_encoder)
    assert "Added 9" in lesson.out and "skipped 1 of 10 rows" in lesson.err
    assert all(by_id[one.id] == one.label for one in Classifier("m.ken").examples())

    result = run("sort", "m.ken", pile, "--out=sorted")
    assert result.out.splitlines()[-1].startswith("Estimate: ")
    assert {path.read_bytes(): path.parent.name for path in Path("sorted").glob("*/*")} == colours
    assert all(path.suffix == ".png" for path in Path("sorted").glob("*/*"))
    again = run("sort", "m.ken", pile, "--out=sorted")
    assert again.code == 1 and "never overwrites" in again.err


def test_vectors_go_round_a_spreadsheet_and_into_a_csv(run, clusters, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    z, labels = clusters(3, 10, apart=3)
    labels = np.char.add("=", labels)
    np.savez("pile.npz", embeddings=z, sources=np.arange(30).astype(str))
    sheet = run("suggest", "m.ken", "pile.npz", "--count=9", "--format=csv").out
    run("learn", "m.ken", filled(sheet, lambda row: labels[int(row["source"])], Path("a/b.csv")))
    assert "=c" in run("suggest", "m.ken", "pile.npz").out
    flags = ("--out=all.csv", "--format=json", "--min-probability=0")
    result = json.loads(run("sort", "m.ken", "pile.npz", *flags).out)
    assert [item["label"] for item in result["items"]] == list(labels)
    assert sum(Classifier("m.ken").classes.values()) == 9
    run("learn", "m.ken", "all.csv")
    assert Classifier("m.ken").classes == result["classes"] == {"=c0": 10, "=c1": 10, "=c2": 10}


def test_texts_survive_a_spreadsheet_that_rewrites_their_cells(tmp_path):
    texts = ["=1+1", "007", "1/2", 'a; "b",\nc', "Grüße 你好 100%", "'quoted"]
    fields = {"label": None, "probability": None, "id": "", "index": 0, "stands_for": 1}
    suggestions = [Suggestion(source="t", text=text, similar=[], **fields) for text in texts]
    write_suggestions(suggestions, sheet := io.StringIO())
    saved = filled(sheet.getvalue().replace(",007,", ",7,"), lambda row: "a", tmp_path / "t.csv")
    assert [item.load() for item in read_inputs(saved)] == texts
