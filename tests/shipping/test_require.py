"""A required precision holds, follows the model, and sets the answer everywhere."""

import json

import numpy as np
import onnxruntime
import pytest
from fastapi.testclient import TestClient

from everken import UNKNOWN, Classifier, EverkenError, EverkenWarning, Text
from everken.export import export_onnx
from everken.serve.app import create_app
from everken.serve.service import Service


def answers(model, z):
    return [one.answer for one in model.predict(z)]


def test_it_holds_on_new_examples_and_can_be_undone(model, overlapping):
    z, labels = overlapping(1000, 1)
    before = model.evaluate(z, labels)
    expected = model.require(0.95)
    after = model.evaluate(z, labels)
    assert before.precision < 0.92 and after.precision > 0.94
    assert after.answered == pytest.approx(expected.answered, abs=0.05)
    assert after.answered > 0.85 * max(c.answered for c in after.cuts if c.precision >= 0.95)
    assert (after.accuracy, after.required_precision) == (before.accuracy, 0.95)
    assert Classifier(model.path).requirement() == expected
    for one in model.predict(z[:200]):
        assert (one.answer is None) == (one.unknown or one.unsure)
        assert not (one.unknown and one.unsure)
    assert model.require(None) is None and model.evaluate(z, labels) == before
    model.undo()
    assert model.evaluate(z, labels) == after


def test_predict_sort_the_server_and_the_export_give_the_same_answers(model, overlapping, tmp_path):
    model.require(0.95)
    z = np.vstack([overlapping(50, 1)[0], np.full((1, 16), 30, np.float32)])
    expected = answers(model, z)
    assert 20 < expected.count(None) < 150
    assert [item.answer for item in model.sort(z).items] == expected
    service = Service(model, read_only=False, thumbnails=False)
    client = TestClient(create_app(service), base_url="http://127.0.0.1")
    for route, key in (("predict", "predictions"), ("sort", "items")):
        served = client.post(f"/v1/{route}", json={"embeddings": z.tolist()}).json()
        assert [one["answer"] for one in served[key]] == expected
    export_onnx(model, tmp_path / "m.onnx")
    (numbers,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(
        ["answer"], {"embeddings": z}
    )
    assert [None if n < 0 else f"c{n}" for n in numbers] == expected


def test_too_few_examples_answer_nothing_until_there_are_enough(clusters):
    (model := Classifier()).learn(*clusters(3, 10, apart=3.0))
    z = clusters(3, 5, seed=9, apart=3.0)[0]
    with pytest.warns(EverkenWarning, match=r"answers nothing .* 98% .* more labelled examples"):
        found = model.require(0.98)
    with pytest.warns(EverkenWarning, match="answers nothing"):
        assert set(answers(model, z)) == {None}
    assert (found.answered, found.threshold) == (0, None)
    model.learn(*clusters(3, found.more_needed // 6, seed=1, apart=3.0))
    assert model.requirement().answered == 0
    model.learn(*clusters(3, found.more_needed // 4, seed=2, apart=3.0))
    assert model.requirement().answered > 0.9


def test_a_sample_of_harder_traffic_sets_a_higher_threshold(model, overlapping):
    def traffic(seed):
        z, labels = overlapping(500, seed)
        swapped = np.roll(z, 700, axis=0)  # of other classes
        mixed = np.arange(len(z)) % 3 == 0
        return np.where(mixed[:, None], 0.7 * (z + swapped), z), labels

    classes, held_out = model.classes, model.require(0.9)
    with pytest.warns(EverkenWarning, match="below the required 90%"):
        assert model.evaluate(*traffic(2)).precision < 0.88
    sampled = model.require(0.9, *traffic(1))
    assert (sampled.evidence, sampled.count) == ("sample", 2000)
    assert sampled.threshold > held_out.threshold and model.classes == classes
    assert model.evaluate(*traffic(2)).precision > 0.89
    assert model.require(0.8).count == 2000
    assert model.require(0.9, on=[]) == held_out


@pytest.mark.filterwarnings("ignore:the model answers nothing")
def test_the_sample_follows_the_model_and_is_forgotten_on_request(tmp_path):
    def texts(word, numbers):
        return [Text(f"{word} {word} {word} zq{n}x", word) for n in numbers]

    model = Classifier(tmp_path / "m.ken", encoder="words")
    model.learn(texts("card", range(20)) + texts("fee", range(20)))
    sample = [one for word in ("card", "fee", "loan") for one in texts(word, range(100, 160))]
    first = model.require(0.9, sample)
    assert (first.count, first.strangers) == (180, 60)
    model.learn(texts("loan", range(20)))
    model.rename("card", "cards")
    later = model.requirement()
    assert (later.strangers, later.expected_precision) == (0, 1)
    assert later.threshold != first.threshold
    model.learn(sample[60])  # no longer a fair test
    model.forget(sample[0])
    assert model.requirement().count == 178
    assert sample[0].text.encode() not in model.path.read_bytes()
    assert sample[1].text.encode() in model.path.read_bytes()


def test_one_class_keeps_a_precision_by_its_familiarity():
    rng = np.random.default_rng(0)

    def parts(count):
        z, bad = 3 + rng.normal(size=(count, 16)), np.arange(count) % 4 == 0
        return z + 1.3 * bad[:, None] * rng.normal(size=z.shape), np.where(bad, UNKNOWN, "good")

    (model := Classifier()).learn(3 + rng.normal(size=(200, 16)), "good")
    before = model.evaluate(*(test := parts(4000)))
    model.require(0.98, *parts(2000))
    after = model.evaluate(*test)
    assert before.precision < 0.96 and after.precision > 0.97 and after.answered > 0.2


def test_the_command(model, overlapping, run, tmp_path):
    z, labels = overlapping(200, 1)
    np.savez(sample := tmp_path / "sample.npz", embeddings=z, labels=labels)
    assert "requires no precision" in run("require", model.path).out
    assert "Expect it to answer" in run("require", model.path, "--precision", 0.95).out
    assert "800 sampled items" in run("require", model.path, "--on", sample).out
    shown = json.loads(run("require", model.path, "--format=json").out)
    assert (shown["precision"], shown["evidence"]) == (0.95, "sample")
    assert "Required           95%" in run("evaluate", model.path, sample).out
    assert "held-out" in run("require", model.path, "--no-sample").out
    before = model.path.read_bytes()
    for words in (["--precision=98"], ["--precision=1"], ["--precision=nan"], ["--off", "--on=x"]):
        refusal = run("require", model.path, *words)
        assert (refusal.code, refusal.err.count("\n")) == (1, 1)
    assert model.path.read_bytes() == before
    assert "requires no precision" in run("require", model.path, "--off").out
    with pytest.raises(EverkenError, match="no label"):
        model.require(0.9, z)


def test_the_route(model, overlapping):
    service = Service(model, read_only=False, thumbnails=False)
    client = TestClient(create_app(service), base_url="http://127.0.0.1")
    assert client.get("/v1/require").json() == {"requirement": None}
    z, labels = overlapping(100, 1)
    body = {"precision": 0.9, "embeddings": z.tolist(), "labels": labels.tolist(), "message": "hi"}
    found = client.post("/v1/require", json=body).json()
    assert (found["requirement"]["count"], found["change"]) == (400, model.history()[0].id)
    assert (
        client.post("/v1/require", json={"precision": 0.95}).json()["requirement"]["count"] == 400
    )
    assert client.get("/v1/require").json()["requirement"]["precision"] == 0.95
    for wrong in ({}, {"precision": 2}, {"precision": 0.9, "embeddings": z.tolist()}):
        assert client.post("/v1/require", json=wrong).status_code == 422
    assert client.post("/v1/require", json={"precision": None}).json()["requirement"] is None


def test_held_out_strangers_count_twice_against_the_precision(clusters):
    z, labels = clusters(5, 200, apart=0.55)
    kept = np.arange(len(z)) < 880
    (model := Classifier()).learn(z[kept], np.where(labels == "c4", UNKNOWN, labels)[kept])
    found = model.require(0.9)
    assert (found.count, found.strangers) == (880, 80)
    assert found.expected_precision > 0.915
