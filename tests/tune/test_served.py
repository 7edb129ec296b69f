"""Tuning as a job of the server, and publishing what it made."""

import threading
import time

import pytest
from fastapi.testclient import TestClient

from everken import Classifier, Text
from everken.serve.app import create_app
from everken.serve.service import Service


def serving(model):
    service = Service(model, read_only=False, thumbnails=False)
    return TestClient(create_app(service), base_url="http://127.0.0.1")


def ended(client, route="/v1/tune", busy=lambda job: job["status"] == "running"):
    deadline = time.monotonic() + 300
    while busy(job := client.get(route).json()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return job


@pytest.mark.filterwarnings("ignore:the encoder's path")
def test_a_job_tunes_the_model_which_can_then_be_published(checkpoints, texts, tmp_path):
    (model := Classifier(tmp_path / "m.ken", encoder=checkpoints / "bert")).learn(texts(40))
    client, asked = serving(model), texts(5, seed=1)
    body = {"texts": [one.text for one in asked]}
    before = client.post("/v1/predict", json=body).json()
    client.post("/v1/inbox", json=body)
    ended(client, "/v1/inbox", lambda inbox: inbox["encoding"])
    assert client.get("/v1/tune").json()["status"] == "none"
    assert client.post("/v1/tune", json={"message": "hello"}).status_code == 200
    job = ended(client)
    assert (job["status"], job["progress"], job["result"]["kept"]) == ("done", 1, True)
    assert job["result"]["change"]["message"] == "hello"
    after = client.post("/v1/predict", json=body).json()
    assert after["revision"] != before["revision"] and after["predictions"] != before["predictions"]
    ended(client, "/v1/inbox", lambda inbox: inbox["encoding"])
    card = client.get("/v1/inbox/next").json()["items"][0]
    expected = model.predict(Text(card["text"]))[0].probability
    assert card["candidates"][0]["probability"] == pytest.approx(expected, abs=1e-3)

    public = Classifier(model.publish(tmp_path / "p.ken"), encoder=checkpoints / "bert")
    assert public.encoder.tuning and public.predict(asked) == model.predict(asked)
    assert public.check().examples == 160


def test_one_job_runs_at_a_time_and_can_be_cancelled_or_fail(tmp_path, monkeypatch):
    (model := Classifier(tmp_path / "m.ken")).learn([[0.0, 1.0], [1.0, 0.0]], ["a", "b"])
    client = serving(model)
    assert client.post("/v1/tune", json={"root": "/"}).status_code == 422
    client.post("/v1/tune")
    failed = ended(client)
    assert failed["status"] == "failed" and str(tmp_path) not in failed["problem"]

    def tune(progress, **options):
        progress("training", 0.5)
        started.set()
        go_on.wait(300)
        progress("training", 0.6)

    started, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr(model, "tune", tune)
    client.post("/v1/tune")
    assert started.wait(300) and client.get("/v1/tune").json()["progress"] == 0.5
    assert client.post("/v1/tune").status_code == 409
    assert client.delete("/v1/tune").json()["stage"] == "stopping"
    go_on.set()
    assert ended(client)["status"] == "cancelled"
