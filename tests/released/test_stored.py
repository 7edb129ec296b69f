"""What was stored with commit ff8e832 opens whole. Its answers may improve."""

import json
import shutil
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from everken import Classifier
from everken.serve.app import create_app
from everken.serve.service import Service

pytestmark = pytest.mark.filterwarnings("ignore::everken.EverkenWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures"
EXPECTED = json.loads((FIXTURES / "release-ff8e832" / "expected.json").read_text())
ENCODERS = {"text": None, "int8": "backbone", "portable": "portable"}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "release-ff8e832", tmp_path / "release"))
    for folder in ("backbone", "photos", "queries"):
        shutil.copytree(FIXTURES / "release-0.1" / folder, folder)


@pytest.mark.parametrize("name", ENCODERS)
def test_a_model_holds_all_that_it_held(name):
    model, then = Classifier(f"{name}.ken", encoder=ENCODERS[name]), EXPECTED[name]
    for key in ("classes", "descriptions", "names", "head"):
        assert model.info()[key] == then["info"][key]
    assert model.info()["encoder"]["fingerprint"] == then["info"]["encoder"]["fingerprint"]
    assert [vars(example) for example in model.examples()] == then["examples"]
    assert [change.to_dict() for change in model.history()] == [
        change | {"author": None} for change in then["history"]
    ]
    assert model.check().repaired is None
    answers = model.predict("text-queries.npz" if name == "text" else "queries")
    assert [one.label for one in answers] == [one["label"] for one in then["answers"]]


def test_a_dismissal_an_undone_lesson_and_a_replaced_description_come_back():
    model = Classifier("text.ken")
    dismissal, undo, _, description, *_ = model.history()
    assert EXPECTED["dismissed"] not in [suspect.id for suspect in model.audit().suspects]
    model.undo(dismissal.id)
    assert EXPECTED["dismissed"] in [suspect.id for suspect in model.audit().suspects]
    model.undo(undo.id)
    assert [example.text for example in model.examples("bug")] == ["The app crashes at once"]
    model.undo(description.id)
    assert model.info()["descriptions"]["refund"] == "wants money back"


@pytest.mark.parametrize("name", ["int8", "portable"])
def test_the_same_encoder_knows_its_photos_and_merges(name):
    model = Classifier(encoder=ENCODERS[name])
    if name == "int8":  # no new model has that fingerprint, so this one is an emptied copy
        model = Classifier(shutil.copy("int8.ken", "copy.ken"), encoder="backbone")
        for label in list(model.classes):
            model.forget(label=label)
    model.learn("queries/ellipse.png", "new")
    assert sum(model.merge(f"{name}.ken").added.values()) == 18
    assert model.learn("photos").already_known == 18


@pytest.mark.parametrize("name", ["text", "int8"])
def test_an_inbox_keeps_its_items(name):
    classifier = Classifier(f"{name}.ken", encoder=ENCODERS[name])
    service = Service(classifier, read_only=False, thumbnails=True)
    items, skipped, *_ = service.inbox.folder.contents()
    then = EXPECTED[f"{name} inbox"]
    assert (sorted(set(items) - skipped), skipped) == (then["waiting"], {then["skipped"]})
    if name == "text":
        assert "Zwei Zeilen,\nbitte" in [item.text for item in items.values()]
    else:
        client = TestClient(create_app(service), base_url="http://127.0.0.1:8000")
        assert all(client.get(f"/v1/inbox/{id_}/picture").is_success for id_ in items)
