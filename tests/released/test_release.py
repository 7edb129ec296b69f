"""What release 0.1 offered, and what its files answered."""

import json
import runpy
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from everken import Classifier, EverkenError, EverkenWarning

pytestmark = pytest.mark.filterwarnings("ignore::everken.EverkenWarning")
RELEASE = Path(__file__).parents[1] / "fixtures" / "release-0.1"
EXPECTED = json.loads((RELEASE / "expected.json").read_text())
OFFERED = json.loads((RELEASE / "surface.json").read_text())
surface = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("surface.py"))))

# Each model's options, and how far another processor may move its answers.
PHOTO_MODELS = {
    "experts": ({"encoder": "mixture"}, 2e-3),
    "handwriting": ({}, 2e-3),
    "backbone": ({"encoder": "backbone"}, 2e-3),
    "backbone-int8": ({"encoder": "backbone"}, 0.03),
    "hub": ({"encoder": "dinov2", "device": "torch-cpu"}, 2e-3),
}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "release"))


def assert_holds(now, then, tolerance=1e-6, where=""):
    """`now` has all that `then` had, and may have more keys."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{where}/{key} is gone"
            assert_holds(now[key], value, tolerance, f"{where}/{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for place, value in enumerate(then):
            assert_holds(now[place], value, tolerance, f"{where}/{place}")
    else:
        assert now == (pytest.approx(then, abs=tolerance) if type(then) is float else then), where


def accuracy(answers):
    """The vectors' queries go through their four classes twice. A photo's name is its class."""
    classes = ["007", "crème", "fruit/pear", "lone"] * 2
    truth = classes if len(answers) == 8 else [Path(one["source"]).stem for one in answers]
    return np.mean([one["label"] == label for one, label in zip(answers, truth, strict=True)])


def assert_no_worse(now, then, tolerance=1e-6):
    """Today's formulas may move the figures, but lose no accuracy, field or neighbour."""
    assert accuracy(now) >= accuracy(then)
    assert all(set(was) <= set(one) for one, was in zip(now, then, strict=True))
    kept = [{key: was[key] for key in ("source", "nearest")} for was in then]
    if tolerance > 0.01:  # 8-bit examples, asked in float32: equally near ones may change places
        now, kept = ([one["nearest"][0]["distance"] for one in each] for each in (now, kept))
    assert_holds(now, kept, tolerance)


def todays_answers():
    return surface.answers(Classifier("pooled.ken"), "queries.npz")


def assert_still_offered(now, then):
    for name, arguments in then.items():
        assert name in now
        for argument, was in arguments.items():
            assert argument in now[name], (name, argument)
            was = {key: value for key, value in was.items() if key != "required"}
            assert_holds(now[name][argument], was, where=f"{name} {argument}")
        required = {argument for argument, about in now[name].items() if about["required"]}
        assert required <= {argument for argument, was in arguments.items() if was["required"]}


def test_python_names_and_arguments():
    # An empty list of examples once stood for the whole class, and now for nothing.
    OFFERED["python"]["everken.Classifier.forget"]["examples"]["default"] = None
    OFFERED["python"]["everken.estimator.PhotoEncoder"]["encoder"]["default"] = "siglip2"
    assert_still_offered(surface.python(), OFFERED["python"])
    assert issubclass(EverkenError, Exception) and issubclass(EverkenWarning, UserWarning)


def test_commands_and_flags():
    assert_still_offered(surface.commands(), OFFERED["commands"])


def test_a_released_hub_model_answers_and_merges(data):
    test_a_released_model_is_whole_and_no_worse_before_and_after_a_change("hub")
    test_a_new_model_with_the_same_options_merges_a_released_one("hub")


@pytest.mark.parametrize(
    "name", ["pooled", "gemcl", "gemcl-map", "prototype", *sorted(PHOTO_MODELS.keys() - {"hub"})]
)
def test_a_released_model_is_whole_and_no_worse_before_and_after_a_change(name):
    options, tolerance = PHOTO_MODELS.get(name, ({}, 1e-6))
    queries, expected = "queries" if name in PHOTO_MODELS else "queries.npz", EXPECTED[name]
    model, before = Classifier(f"{name}.ken", **options), Path(f"{name}.ken").read_bytes()
    assert_holds(model.info(), expected["info"])
    assert_holds(surface.plain(model.examples()), expected["examples"])
    assert_no_worse(surface.answers(model, queries), expected["answers"], tolerance)
    assert Path(f"{name}.ken").read_bytes() == before

    label = next(iter(model.classes))
    model.rename(label, "for a moment")
    model.rename("for a moment", label)
    assert_holds(surface.plain(model.examples()), expected["examples"])
    assert_no_worse(surface.answers(model, queries), expected["answers"], tolerance)


def test_a_released_int8_hub_model_is_no_worse():
    answers = surface.answers(Classifier("hub-int8.ken"), "hub-int8-queries.npz")
    assert_no_worse(answers, EXPECTED["hub-int8"]["answers"], 1e-6)


@pytest.mark.parametrize("name", ["experts", "handwriting", "backbone"])
def test_a_new_model_with_the_same_options_merges_a_released_one(name):
    options = {"encoder": "handwriting"} if name == "handwriting" else PHOTO_MODELS[name][0]
    model = Classifier(**options)
    model.learn("queries/ellipse.png", "new")
    assert sum(model.merge(f"{name}.ken").added.values()) == 18
    assert model.learn("photos").already_known == 18


def test_released_embeddings_teach_what_their_photos_do():
    model = Classifier()
    model.learn("handwriting.npz")
    assert_holds(model.info()["encoder"], EXPECTED["handwriting"]["info"]["encoder"])
    assert model.learn("photos").already_known == 18
    labels = [answer["label"] for answer in EXPECTED["handwriting"]["answers"]]
    assert [prediction.label for prediction in model.predict("queries")] == labels


def test_results_keep_their_fields():
    model, expected = Classifier("pooled.ken"), EXPECTED["results"]
    evaluation = surface.plain(model.evaluate("vectors.npz").to_dict())
    assert set(expected["evaluate"]) <= set(evaluation)
    assert evaluation["accuracy"] >= expected["evaluate"]["accuracy"]
    sets = [p.prediction_set for p in model.predict("queries.npz", coverage=0.9)]
    assert [one[0] for one in sets] == [one[0] for one in expected["sets"]]
    audit = model.audit().to_dict()
    assert_holds(audit["needs_more"], expected["audit"]["needs_more"])
    assert set(expected["audit"]) <= set(audit)
    lesson = model.learn(np.ones(8), "new")
    assert (lesson.added, lesson.new_classes, lesson.already_known) == ({"new": 1}, ["new"], 0)
    assert (lesson.relabelled, lesson.encoded, lesson.conflicts, lesson.skipped) == (0, 0, [], [])
    assert model.forget(label="new") == {"new": 1}


def test_the_commands_json(run):
    assert_holds(
        json.loads(run("info", "pooled.ken", "--format=json").out), EXPECTED["pooled"]["info"]
    )
    lines = run(
        "predict", "pooled.ken", "queries.npz", "--format=jsonl", "--top=9"
    ).out.splitlines()
    expected = [{**answer, "nearest": None} for answer in todays_answers()]
    assert_holds([{**json.loads(line), "nearest": None} for line in lines], expected)


def test_the_other_formats(run):
    table = run("predict", "pooled.ken", "queries.npz", "--format=csv").out.splitlines()
    assert table[0].startswith("source,label,probability,unknown,familiarity,label_2,probability_2")
    for words in (["predict", "queries.npz"], ["evaluate", "vectors.npz"], ["info"], ["audit"]):
        assert run(words[0], "pooled.ken", *words[1:], "--format=table").code == 0
    assert json.loads(run("evaluate", "pooled.ken", "vectors.npz", "--format=json").out)["count"]
    assert "suspects" in json.loads(run("audit", "pooled.ken", "--format=json").out)


def test_the_exported_graph_and_its_metadata(run):
    import onnxruntime

    assert run("export", "pooled.ken", "m.onnx").code == 0
    session = onnxruntime.InferenceSession("m.onnx")
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert_holds(about, {"unknown_below": 0.05, "preprocessing": None, "everken_version": 1})
    assert about["encoder_fingerprint"] == EXPECTED["pooled"]["info"]["encoder"]["fingerprint"]
    queries = np.load("queries.npz")["embeddings"].astype(np.float32)
    probabilities, familiarity = session.run(None, {"embeddings": queries})
    answers = todays_answers()
    assert [about["labels"][n] for n in probabilities.argmax(1)] == [a["label"] for a in answers]
    np.testing.assert_allclose(familiarity, [a["familiarity"] for a in answers], atol=1e-3)


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "everken", "serve", "pooled.ken", "--port", str(port)]
    with (
        subprocess.Popen(command) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client,
    ):
        try:
            while process.poll() is None:
                try:
                    client.get("/healthz")
                    break
                except httpx.TransportError:
                    time.sleep(0.2)
            yield client
        finally:
            process.kill()


def test_routes(server):
    schema = SimpleNamespace(openapi=server.get("/openapi.json").json)
    assert_still_offered(surface.routes(schema), OFFERED["routes"])
    rows = np.load("queries.npz")["embeddings"].tolist()
    served = server.post("/v1/predict?top=9", json={"embeddings": rows}).json()["predictions"]
    for now, then in zip(served, todays_answers(), strict=True):
        assert_holds(now, {key: then[key] for key in ("label", "top", "unknown", "familiarity")})

    lesson = server.post("/v1/learn", json={"embeddings": rows[:2], "label": "new"}).json()
    assert lesson["added"] == {"new": 2}
    first, second = lesson["ids"]
    assert server.post("/v1/relabel", json={"id": first, "label": "other"}).status_code == 200
    assert server.post("/v1/rename", json={"old": "other", "new": "new"}).status_code == 409
    assert server.post("/v1/rename", json={"old": "other", "new": "new", "merge": True}).is_success
    listed = server.get("/v1/examples?label=new").json()["examples"]
    assert {example["id"] for example in listed} == {first, second}
    assert server.get(f"/v1/examples/{first}/thumbnail").status_code == 404
    assert server.delete(f"/v1/examples/{first}").json()["forgotten"] == {"new": 1}
    assert server.delete("/v1/classes?label=new").json()["forgotten"] == {"new": 1}
    assert server.delete("/v1/classes?label=new").status_code == 404
    assert server.get("/v1/classes").json()["classes"] == EXPECTED["pooled"]["info"]["classes"]
    assert set(EXPECTED["results"]["audit"]) <= set(server.get("/v1/audit").json())
    Path("copy.ken").write_bytes(server.get("/v1/model").content)
    assert Classifier("copy.ken").classes == EXPECTED["pooled"]["info"]["classes"]
    assert "everken_requests" in server.get("/metrics").text
    assert all(server.get(page).is_success for page in ("/", "/docs", "/healthz"))
