"""Another package's kind of input is taught, predicted, sorted and served like photos."""

import json
import shutil
import wave
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient

from everken import Classifier, EverkenError, Text
from everken.checks import check_encoder
from everken.serve.app import create_app
from everken.serve.service import Service

ENTRY_POINTS = """
[everken.modalities]
sounds = sounds:Sounds
[everken.encoders]
spectrum = sounds:Spectrum
"""
PITCHES = {"low": 0.03, "high": 0.3}


def record(path, pitch, seed):
    noise = np.random.default_rng(seed).normal(0, 500, 512)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes((9000 * np.sin(2 * np.pi * pitch * np.arange(512)) + noise).astype("<i2"))


@pytest.fixture(autouse=True)
def taught(tmp_path, monkeypatch, run):
    (about := tmp_path / "site" / "sounds-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: sounds\nVersion: 1\n")
    (about / "entry_points.txt").write_text(ENTRY_POINTS)
    shutil.copy(Path(__file__).with_name("sounds.py"), about.parent)
    monkeypatch.syspath_prepend(about.parent)
    monkeypatch.chdir(tmp_path)
    for label, pitch in PITCHES.items():
        for seed in range(10):
            record(
                f"taught/{label}/{seed}.wav" if seed < 8 else f"new/{label}{seed}.wav", pitch, seed
            )
    Path("taught/low/cover.png").write_bytes(b"no sound")
    assert "Added 16 examples" in run("learn", "m.ken", "taught", "--encoder=spectrum").out


def test_it_is_predicted_sorted_moved_and_forgotten(run):
    lines = run("predict", "m.ken", "new", "--format=jsonl").out.splitlines()
    assert [json.loads(line)["label"] for line in lines] == ["high", "high", "low", "low"]
    assert run("sort", "m.ken", "new", "--out=sorted", "--min-probability=0").code == 0
    assert sorted(path.as_posix() for path in Path("sorted").glob("low/*")) == [
        "sorted/low/low8.wav",
        "sorted/low/low9.wav",
    ]
    Path("list.csv").write_text("path,label\nnew/low8.wav,low\n")
    assert "Added 1 example" in run("learn", "m.ken", "list.csv").out
    Path("taught").rename("moved")
    model = Classifier("m.ken")
    assert model.reencode("spectrum", "again.ken", root="moved").examples == 17
    assert model.forget("moved/high") == {"high": 8}
    with pytest.raises(EverkenError, match="reads sounds, and cannot read text"):
        model.predict(Text("a tune"))


def test_its_encoder_is_checked_on_given_examples_and_needs_no_graph(run):
    check_encoder("spectrum", examples=[path.read_bytes() for path in Path("new").iterdir()])
    with pytest.raises(EverkenError, match="give some sounds in the `examples` option"):
        check_encoder("spectrum")
    for words in (["m.onnx"], ["portable", "--encoder-only"]):
        refused = run("export", "m.ken", *words)
        assert refused.code == 1 and "spectrum, has no ONNX form" in refused.err


def test_it_is_served():
    service = Service(Classifier("m.ken"), read_only=False, thumbnails=True)
    upload = {"files": ("low9.wav", Path("new/low9.wav").read_bytes())}
    with TestClient(create_app(service), base_url="http://127.0.0.1:8000") as client:
        assert client.post("/v1/predict", files=upload).json()["predictions"][0]["label"] == "low"
        (id_,) = client.post("/v1/learn", files=upload, data={"label": "hum"}).json()["ids"]
        assert client.get(f"/v1/examples/{id_}/thumbnail").content.startswith(b"\xff\xd8")
        assert client.post("/v1/inbox", files=upload).json()["added"] == 1
        refused = client.post("/v1/predict", files={"files": ("x.wav", b"noise")})
        assert (refused.status_code, refused.json()["detail"]) == (422, "x.wav: not a WAV file")
