"""A published model answers as its source does, and holds nothing of the examples."""

import hashlib
import json
import pickle
import shutil
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from fastapi.testclient import TestClient
from huggingface_hub import ModelCard, constants

from everken import UNKNOWN, Classifier, EverkenError, EverkenWarning, Text
from everken.export import export_onnx
from everken.serve.app import create_app
from everken.serve.service import Service

MARK = "zqmark"
FIXTURE = Path(__file__).parents[1] / "fixtures" / "published-1"


def texts(word, numbers, label=None):
    return [Text(f"{word} {word} {MARK}{n}", label or word, f"{MARK}-source") for n in numbers]


@pytest.fixture
def tickets(tmp_path):
    """The marker is in all but its labels."""
    (folder := tmp_path / f"{MARK}-folder").mkdir()
    model = Classifier(folder / f"{MARK}.ken", encoder="words")
    model.learn(texts("card", range(40)) + texts("fee", range(40), "fee | <b>"), message=MARK)
    model.learn(texts("rain", range(10), UNKNOWN))
    model.learn(texts("gone", range(3), f"{MARK}-undone"))
    model.undo()
    model.describe({"card": f"card {MARK}", "loan": f"loan {MARK}"})
    model.require(0.8, texts("card", range(100, 200)), message=MARK)
    return model


QUERIES = [Text(f"{word} " * 4 + "new") for word in ("card", "fee", "loan", "rain", "other")]


def test_it_answers_the_same_and_holds_no_text_path_or_embedding(tickets, tmp_path):
    file = tickets.publish(folder := tmp_path / "public")
    public = Classifier(file)
    ours, theirs = (model.predict(QUERIES, top=9, coverage=0.9) for model in (tickets, public))
    assert ours == theirs and ours[0].revision == theirs[0].revision
    assert [one.answer for one in theirs[:1] + theirs[3:]] == ["card", None, None]
    assert (public.classes, public.requirement()) == (tickets.classes, tickets.requirement())
    assert public.history() == [] and public.check().examples == 90
    assert pickle.loads(pickle.dumps(public)).predict(QUERIES) == public.predict(QUERIES)

    assert MARK.encode() in tickets.path.read_bytes()
    for path in folder.iterdir():
        assert not any(x.encode() in path.read_bytes() for x in (MARK, str(tmp_path)))
    with closing(sqlite3.connect(file)) as database:
        ((fit,),) = database.execute("SELECT data FROM blobs")
    taught = tickets.embed([Text(one.text) for one in tickets.examples()] + texts("card", [100]))
    width = taught.shape[1]
    for name, array in safetensors.numpy.load(fit).items():
        for rows in (array, array.T):
            if rows.ndim and rows.shape[-1] == width:
                rows = rows.reshape(-1, width).astype(float)
                cosines = taught @ rows.T / np.maximum(np.linalg.norm(rows, axis=1), 1e-30)
                assert np.abs(cosines).max() < 0.99, name


@pytest.mark.parametrize("head", ["pooled", "gemcl", "gemcl-map", "prototype"])
@pytest.mark.parametrize("shots", [3, 30])
def test_every_head_answers_the_same(head, shots, clusters, tmp_path):
    (model := Classifier(head=head)).learn(*clusters(4, shots))
    z = clusters(5, 10, seed=1)[0]
    assert Classifier(model.publish(tmp_path / "p.ken")).predict(z) == model.predict(z)


def test_no_residual_gives_an_example_away(clusters, tmp_path):
    """With fewer examples than features, the scatter is kept as factors, which are not examples."""
    z, labels = clusters(3, 4, dim=64)
    (model := Classifier()).learn(z, labels)
    with closing(sqlite3.connect(model.publish(tmp_path / "p.ken"))) as database:
        ((fit,),) = database.execute("SELECT data FROM blobs")
    residuals = z - np.repeat(z.reshape(3, 4, 64).mean(axis=1), 4, axis=0)
    residuals /= np.linalg.norm(residuals, axis=1, keepdims=True)
    for name, array in safetensors.numpy.load(fit).items():
        if array.ndim == 2 and array.shape[1] == 64:
            lengths = np.maximum(np.linalg.norm(array, axis=1), 1e-30)
            assert np.abs(residuals @ array.T / lengths).max() < 0.9, name


def test_whatever_needs_examples_refuses_in_a_line(tickets, tmp_path, run):
    before = (public := tickets.publish(tmp_path / "p.ken")).read_bytes()
    for verb, *words in [
        ("learn", "--text=a", "--label=b"),
        ("learn", "--head=prototype"),
        ("describe", "card", "words"),
        ("forget", "--label=card"),
        ("rename", "card", "cards"),
        ("relabel", "0" * 16, "card"),
        ("dismiss", "0" * 16),
        ("undo",),
        ("require", "--precision=0.9"),
        ("require", "--off"),
        ("merge", tickets.path),
        ("publish", tmp_path / "again.ken"),
        ("audit",),
        ("diff", tickets.path),
        ("predict", "--text=a", "--explain"),
        ("serve", "--show-examples"),
    ]:
        refusal = run(verb, public, *words)
        assert (refusal.code, refusal.err.count("\n")) == (1, 1), (verb, refusal.err)
        assert "is a published model" in refusal.err, verb
    assert public.read_bytes() == before


def test_whatever_only_reads_opens_it(model, overlapping, tmp_path, run):
    model.require(0.95)
    public = tmp_path / "p.ken"
    assert "Published" in run("publish", model.path, public).out
    z, labels = overlapping(20, 1)
    np.savez(pile := tmp_path / "pile.npz", embeddings=z, labels=labels)
    for verb, *words in [("predict", pile), ("evaluate", pile), ("require", "--format=json")]:
        assert run(verb, public, *words).out == run(verb, model.path, *words).out != ""
    for words in (
        ["sort", pile],
        ["suggest", pile],
        ["evaluate", pile, "--report", tmp_path / "r.html"],
    ):
        assert run(words[0], public, *words[1:]).code == 0
    assert json.loads(run("info", public, "--format=json").out)["published"]
    export_onnx(Classifier(public), tmp_path / "p.onnx")
    (numbers,) = onnxruntime.InferenceSession(tmp_path / "p.onnx").run(
        ["answer"], {"embeddings": z}
    )
    assert [None if n < 0 else f"c{n}" for n in numbers] == [p.answer for p in model.predict(z)]


def test_it_is_served_as_a_public_model_and_can_be_replaced_meanwhile(tickets, tmp_path):
    service = Service(
        Classifier(tickets.publish(tmp_path / "p.ken")), read_only=False, thumbnails=True
    )
    client = TestClient(create_app(service), base_url="http://127.0.0.1")
    first = client.post("/v1/predict", json={"texts": ["card card card card new"]}).json()
    assert first["predictions"][0]["answer"] == "card"
    assert first["revision"] == client.get("/healthz").json()["revision"]
    assert client.post("/v1/learn", json={"texts": ["a"], "label": "b"}).status_code == 403
    assert client.get("/v1/classes", headers={"host": "shop.example"}).status_code == 403
    tickets.rename("card", "cards")
    tickets.publish(tmp_path / "p.ken")
    second = client.post("/v1/predict", json={"texts": ["card card card card new"]}).json()
    assert second["predictions"][0]["answer"] == "cards" and second["revision"] != first["revision"]


def test_the_card_is_the_hubs_and_keeps_what_was_added(tickets, tmp_path):
    tickets.publish(folder := tmp_path / "public")
    card = ModelCard.load(readme := folder / "README.md")
    assert (card.data.library_name, card.data.pipeline_tag) == ("everken", "text-classification")
    for said in (r"| fee \| \<b\> | 40 |", "Held-out accuracy: 100.0%", "precision: 80%", "words"):
        assert said in card.text
    readme.write_text(readme.read_text() + "Licensed under MIT.\n")
    tickets.rename("card", "cards")
    tickets.publish(folder)
    assert readme.read_text().endswith("MIT.\n") and "| card |" not in readme.read_text()


def test_it_replaces_nothing_else_unasked(model, tickets, tmp_path):
    (other := tmp_path / "notes.ken").write_text("notes")
    (folder := tmp_path / "project").mkdir()
    (folder / "README.md").write_text("mine")
    for target in (other, folder, tickets.path, tickets.publish(tmp_path / "p.ken")):
        with pytest.raises(EverkenError, match="exists, and"):
            model.publish(target)
    assert (other.read_text(), [path.name for path in folder.iterdir()]) == ("notes", ["README.md"])
    with pytest.raises(EverkenError, match="the model itself"):
        model.publish(model.path, overwrite=True)
    model.path.chmod(0o600)
    assert model.publish(other, overwrite=True).stat().st_mode & 0o077 == 0


def test_an_encoders_path_stays_private(tiny_encoder, photos, tmp_path):
    encoder = shutil.copytree(tiny_encoder, tmp_path / MARK / "small")
    (model := Classifier(encoder=encoder)).learn(photos)
    with pytest.warns(EverkenWarning, match="give its folder, small"):
        file = model.publish(tmp_path / "p.ken")
    assert MARK.encode() not in file.read_bytes()
    assert Classifier(file, encoder=encoder).predict(photos) == model.predict(photos)


def test_the_first_published_format_still_opens(tmp_path):
    """Three classes of 20 in six dimensions, with strangers and a sample of traffic."""
    expected = json.loads((FIXTURE / "answers.json").read_text())
    found = Classifier(FIXTURE / "model.ken").predict(expected["queries"])
    assert [one.answer for one in found] == expected["answers"]
    assert [one.probability for one in found] == pytest.approx(expected["probabilities"], abs=1e-4)
    with (
        closing(sqlite3.connect(shutil.copy(FIXTURE / "model.ken", tmp_path))) as database,
        database,
    ):
        database.execute("UPDATE blobs SET data = substr(data, 1, 999)")
    with pytest.raises(EverkenError, match="damaged"):
        Classifier(tmp_path / "model.ken").predict(expected["queries"])


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        _, owner, name, _, revision, file = self.path.split("/", 5)
        folder = self.server.root / owner / name
        body = (folder / file).read_bytes() if (folder / file).exists() else b""
        digest = hashlib.sha256(body).hexdigest()
        self.send_response(200 if body else 404)
        problem = "EntryNotFound" if folder.exists() else "RepoNotFound"
        headers = (
            {"ETag": digest, "X-Repo-Commit": digest[:40]} if body else {"X-Error-Code": problem}
        )
        for header in (headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        self.server.revisions.append(revision)
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """It serves the folders in `hub.root` as OWNER/NAME."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root, server.revisions = tmp_path / "hub", []
        (server.root / "shop").mkdir(parents=True)
        url = f"http://127.0.0.1:{server.server_port}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_it_opens_from_the_hub(hub, tickets, run, monkeypatch):
    tickets.publish(hub.root / "shop" / "tickets")
    assert Classifier("hf://shop/tickets@v1").predict(QUERIES) == tickets.predict(QUERIES)
    assert hub.revisions[0] == "v1"
    assert "card" in run("predict", "hf://shop/tickets", "--text=card card").out
    assert "fee" in run("info", "hf://shop/tickets").out
    (hub.root / "shop" / "empty").mkdir()
    (hub.root / "shop" / "whole").mkdir()
    tickets.save(hub.root / "shop" / "whole" / "model.ken")
    for name, cause in {
        "shop/tickets": "hf://shop/tickets: is a published model",
        "shop/none": "no such model",
        "shop/empty": "holds no model.ken",
        "shop/whole": "not written by `publish`",
        "shop": "hf://OWNER/NAME",
    }.items():
        refusal = run("learn", f"hf://{name}", "--text=a", "--label=b")
        assert (refusal.code, refusal.err.count("\n"), cause in refusal.err) == (1, 1, True), name
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert Classifier("hf://shop/tickets").classes == tickets.classes
