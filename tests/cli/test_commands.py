import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import everken


@pytest.fixture
def shop(run, tiny_encoder, photos, monkeypatch):
    monkeypatch.chdir(photos.parent)
    assert "Added 15" in run("learn", "m.ken", "photos", "--shots=5", "--encoder", tiny_encoder).out
    return lambda model="m.ken": json.loads(run("info", model, "--format=json").out)


def test_a_models_life(run, shop):
    assert shop()["classes"] == {"blue": 5, "green": 5, "red": 5}
    line = json.loads(run("predict", "m.ken", "photos/red/5.png", "--top=2", "--format=jsonl").out)
    assert list(line) == [
        "source",
        "answer",
        "label",
        "probability",
        "top",
        "unknown",
        "familiarity",
    ]
    assert (line["source"], line["label"], len(line["top"])) == ("photos/red/5.png", "red", 2)
    assert line["top"][0] == {"label": "red", "probability": line["probability"]}
    assert "photos/red/0.png (red)" in run("predict", "m.ken", "photos/red/0.png", "--explain").out
    assert json.loads(run("evaluate", "m.ken", "photos", "--format=json").out)["accuracy"] == 1
    assert "Accuracy           100.0% of 18" in run("evaluate", "m.ken", "photos").out
    assert "Likely wrong labels\n  none found" in run("audit", "m.ken").out

    run("embed", "photos/red", "--label=007", "--encoder", shop()["encoder"]["name"], "--out=e.npz")
    run("learn", "other.ken", "e.npz")
    assert "also held as 'red'" in run("merge", "both.ken", "m.ken", "other.ken").err
    run("rename", "both.ken", "green", "lime")
    run("forget", "both.ken", "--label=blue", "--yes")
    run("forget", "both.ken", "photos/red/0.png")
    run("learn", "both.ken", "--head=gemcl")
    assert shop("both.ken")["classes"] == {"007": 5, "lime": 5, "red": 4}
    assert shop("both.ken")["head"] == "gemcl"


def test_csv_output_is_safe_in_a_spreadsheet(run, shop):
    run("rename", "m.ken", "red", "=HYPERLINK(1);@x")
    Path("photos/red/0.png").rename("+1.png")
    (row,) = csv.DictReader(run("predict", "m.ken", "+1.png", "--format=csv").out.splitlines())
    assert (row["source"], row["label"]) == ("'+1.png", "'=HYPERLINK(1);'@x")
    assert 0.5 < float(row["probability"]) <= 1


def test_bad_input_gets_one_line_and_changes_nothing(run, shop):
    Path("empty").mkdir()
    Path("bad.jpg").write_text("oops")
    Path("bad.npz").write_text("oops")
    Path("bad.parquet").write_text("oops")
    np.savez("nan.npz", embeddings=[[1.0] * 16, [np.nan] * 16], labels=["a", "b"])
    np.savez("narrow.npz", embeddings=np.eye(3), labels=list("abc"))
    np.savez("short.npz", embeddings=np.eye(16), labels=["a"])
    before, encoder = Path("m.ken").read_bytes(), shop()["encoder"]["name"]
    causes = {
        "learn m.ken photos/red bad.jpg --label=x": "bad.jpg: not a photo",
        "learn m.ken photos/red/5.png": "5.png: has no label",
        "learn m.ken empty": "empty: the folder holds no photos",
        "learn m.ken nowhere": "nowhere: no such file",
        f"learn m.ken nan.npz --encoder={encoder}": "nan.npz[1]: the embedding holds NaN",
        "learn m.ken narrow.npz": "narrow.npz: embeddings of width 3, but the model's have 16",
        "learn m.ken short.npz": "short.npz: 16 embeddings, but labels",
        "learn m.ken bad.npz": "bad.npz: not an .npz",
        "learn m.ken bad.parquet": "bad.parquet: not a readable Parquet",
        "learn m.ken photos --head=best": "no head 'best'",
        "learn m.ken photos --label=": "the label is empty",
        "learn m.ken photos --int8 --exact": "either --exact or --int8",
        "learn photos bad.jpg": "photos: ",
        "learn no/m.ken narrow.npz": "no/m.ken: cannot open",
        "predict none.ken bad.jpg": "none.ken: no such model",
        "predict bad.jpg m.ken": "bad.jpg: not an everken model",
        "predict m.ken photos --reject-rate=5": "a share",
        "info none.ken": "none.ken: no such model",
        "forget m.ken": "say what to forget",
        "forget m.ken --label=rad": "did you mean 'red'?",
        "forget m.ken photos/red/5.png": "nothing was forgotten",
        "forget m.ken --example=zz": "no example with the id",
        "rename m.ken red blue": "--merge",
        "merge out.ken m.ken none.ken": "none.ken: no such model",
        "embed photos --out=m.ken": "must end in .npz",
        "export m.ken m.ken": "must end in .onnx",
        "evaluate m.ken photos --report=m.ken": "must end in .html",
        "serve m.ken --host=0.0.0.0": "EVERKEN_TOKEN",
    }
    for command, cause in causes.items():
        result = run(*command.split())
        assert (result.code, result.out, result.err.count("\n")) == (1, "", 1), command
        assert cause in result.err, command
    assert Path("m.ken").read_bytes() == before
    assert [path.name for path in Path().glob("*.ken")] == ["m.ken"]


def test_skip_bad_lists_what_it_skipped(run, shop):
    Path("photos/red/bad\n.jpg").write_text("oops")
    result = run("learn", "m.ken", "photos", "--skip-bad")
    assert result.err == "everken: skipped photos/red/bad\\n.jpg: not a photo\n"
    assert "3 examples" in result.out
    assert "15 already known; 1 skipped" in result.out


def test_an_emptied_model_says_so(run, shop):
    run("forget", "m.ken", "photos")
    assert shop()["classes"] == {}
    assert "has no classes" in run("predict", "m.ken", "photos").err


def test_a_first_download_without_a_network_is_one_line(photos, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    command = [sys.executable, "-m", "everken", "learn", tmp_path / "m.ken", photos]
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "google/siglip2-base-patch16-224: cannot download" in done.stderr


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "info m.ken",
        "learn new.ken e.npz --head=gemcl",
        "evaluate m.ken e.npz",
        "predict m.ken photos/red/0.png --device=cpu",
    ],
)
def test_torch_stays_unloaded(shop, command):
    everken.Classifier("m.ken").embed("photos", out="e.npz")
    words = [sys.executable, "-X", "importtime", "-m", "everken", *command.split()]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "everken.cli.app" in loaded
    assert not loaded & {"torch", "transformers", "sklearn", "numba"}


def test_no_control_character_reaches_the_terminal(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    everken.Classifier("-v\u202e.ken").learn([1.0], "a\u202eb", message="\x9b31m")
    outputs = [
        run(*words, "./-v\u202e.ken").out
        for words in (["info"], ["check"], ["history"], ["history", "--format=json"], ["undo"])
    ]
    assert all(outputs) and not {"\u202e", "\x9b"} & set("".join(outputs))
    assert json.loads(outputs[3])["changes"][0]["message"] == "\x9b31m"
    assert "everken undo './-v" in outputs[4]
