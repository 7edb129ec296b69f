"""Texts, descriptions, piles, history, and changes that name what their client saw."""

import io
import json
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

from everken import UNKNOWN, Classifier
from everken.classifier import parts_of
from everken.serve import starting
from everken.serve.pictures import make_picture

TICKETS = {
    "my card has not arrived": "card",
    "where is my card": "card",
    "please refund the money": "refund",
    "refund my payment": "refund",
}


def files(*paths):
    return [("files", (path.name, path.read_bytes())) for path in paths]


def zipped(folder):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for path in sorted(folder.rglob("*.*")):
            archive.write(path, path.relative_to(folder))
    return [("files", ("shop.zip", file.getvalue()))]


@pytest.fixture
def client(connect, model, photos):
    model.learn([photos / "red", photos / "blue"])
    return connect()


def test_a_text_model_learns_predicts_and_is_described(connect):
    client = connect(encoder="words")
    lesson = {"texts": list(TICKETS), "labels": list(TICKETS.values()), "message": "first"}
    assert client.post("/v1/learn", json=lesson).json()["added"] == {"card": 2, "refund": 2}
    client.post("/v1/describe", json={"label": "pin", "text": "forgot pin number"})
    asked = {"texts": ["card not arrived", "forgot pin number"]}
    answers = client.post("/v1/predict?explain=1", json=asked).json()["predictions"]
    assert [answer["label"] for answer in answers] == ["card", "pin"]
    assert answers[0]["nearest"][0]["text"] == "my card has not arrived"
    assert client.get("/v1/classes").json()["descriptions"] == {"pin": "forgot pin number"}
    changes = client.get("/v1/history").json()["changes"]
    assert [(one["kind"], one["message"]) for one in changes] == [
        ("description", None),
        ("lesson", "first"),
    ]
    table = [("files", ("more.csv", b"text,label\nlost my card,card\nchange my pin,pin\n"))]
    assert client.post("/v1/learn", files=table).json()["added"] == {"card": 1, "pin": 1}
    for bad in ({"texts": [" "]}, {"texts": ["a"], "embeddings": [[1.0]]}):
        assert client.post("/v1/predict", json=bad).status_code == 422


def test_a_zip_teaches_its_class_folders_and_names_no_path_of_the_server(connect, model, photos):
    (photos / "red/bad.jpg").write_text("oops")
    with connect() as client:
        lesson = client.post("/v1/learn", files=zipped(photos), data={"skip_bad": True}).json()
    assert lesson["added"] == {"blue": 6, "green": 6, "red": 6}
    assert lesson["skipped"] == ["shop.zip/red/bad.jpg: not a photo"]
    assert model.examples("red")[0].source == "shop.zip/red/0.png"


@pytest.mark.parametrize("heading", ["path", "location"])
def test_an_uploaded_list_cannot_name_a_file_on_the_server(connect, model, photos, heading):
    listing = f"{heading},label\n{photos / 'red/0.png'},red\n"
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("labels.csv", listing)
    for upload in [("labels.csv", listing.encode()), ("labels.zip", file.getvalue())]:
        assert connect().post("/v1/learn", files=[("files", upload)]).status_code == 422
    assert model.classes == {}


def test_suggest_and_sort_equal_the_verbs(client, model, photos):
    pile = sorted(photos.glob("*/*.png"))
    served = client.post("/v1/suggest?count=3", files=files(*pile)).json()["suggestions"]
    assert [one["id"] for one in served] == [one.id for one in model.suggest(pile, count=3)]
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    assert served[0].keys() == schemas["Suggested"]["properties"].keys()
    served = client.post("/v1/sort", files=zipped(photos)).json()
    assert served["items"][0].keys() == schemas["SortedItem"]["properties"].keys()
    expected = [(item.label, item.group, None) for item in model.sort(pile).items]
    assert [(one["label"], one["group"], one["location"]) for one in served["items"]] == expected


def test_undo_history_and_diff(client, model, photos, tmp_path):
    backup = {"model": ("backup.ken", client.get("/v1/model").content)}
    green = files(*sorted(photos.glob("green/*")))
    lesson = client.post("/v1/learn", files=green, data={"label": "green", "message": "hm"}).json()
    client.post("/v1/rename", json={"old": "blue", "new": "navy"})
    found = client.post("/v1/diff", files=[*backup.items(), green[0]]).json()
    assert (found["classes_added"], found["classes_removed"]) == (["blue"], ["green", "navy"])
    assert found["predictions"][0]["old"] == "green"
    assert (
        client.post("/v1/undo", json={"id": lesson["change"]}).json()["undoes"] == lesson["change"]
    )
    assert client.post("/v1/undo").status_code == 200
    assert model.classes == {"blue": 6, "red": 6}
    older = client.get("/v1/history", params={"before": lesson["change"] + 1, "limit": 1}).json()
    assert [(one["message"], one["undone"]) for one in older["changes"]] == [("hm", True)]
    assert client.post("/v1/undo", json={"id": 999}).status_code == 404
    refusal = client.post("/v1/diff", files={"model": ("junk.ken", b"junk" * 999)})
    assert (refusal.status_code, refusal.json()["detail"][:9]) == (422, "junk.ken:")


def test_a_dismissed_finding_stays_dismissed(client, model):
    odd = model.examples("red")[0].id
    model.relabel(odd, "blue")
    assert [one["id"] for one in client.get("/v1/audit").json()["suspects"]] == [odd]
    assert client.post("/v1/dismiss", json={"id": odd}).json()["change"]
    assert model.audit().suspects == []


def test_an_audit_of_a_sample_says_so(client, monkeypatch):
    monkeypatch.setattr("everken.classifier.AUDITED_ROWS", 10)
    with client:
        assert client.get("/v1/audit").json()["notes"] == [
            "audited a sample of 10 of the 12 examples"
        ]


def test_a_change_is_refused_if_what_it_names_has_changed(client, model, photos):
    ids, example = client.get("/v1/classes").json()["class_ids"], model.examples("blue")[0].id
    model.rename("red", "crimson")
    model.relabel(example, "crimson")
    before, green = model.history(), files(photos / "green/0.png")
    for expect in (
        {"classes": {"red": ids["red"]}},
        {"classes": {"crimson": None}},
        {"examples": {example: "blue"}},
        {"examples": {example: None}},
    ):
        as_text = {"expect": json.dumps(expect)}
        answers = [
            client.post("/v1/learn", files=green, data={"label": "red", **as_text}),
            client.post("/v1/relabel", json={"id": example, "label": "red", "expect": expect}),
            client.post("/v1/rename", json={"old": "blue", "new": "red", "expect": expect}),
            client.post("/v1/describe", json={"label": "red", "expect": expect}),
            client.delete(f"/v1/examples/{example}", params=as_text),
            client.delete("/v1/classes", params={"label": "blue", **as_text}),
        ]
        assert {answer.status_code for answer in answers} == {409}
    assert model.history() == before


@pytest.mark.filterwarnings("ignore:.*also held as")
def test_moving_a_photo_that_two_classes_hold_takes_it_from_one(client, model, photos):
    photo = files(photos / "red/0.png")
    (shared,) = client.post("/v1/learn", files=photo, data={"label": "blue"}).json()["ids"]
    client.post("/v1/relabel", json={"id": shared, "label": "pink", "old": "blue"})
    holders = client.post("/v1/verdict", files=photo).json()["holders"]
    assert sorted(one["label"] for one in holders) == ["pink", "red"]


def test_originals_are_shown_only_from_allowed_folders(client, connect, model, photos):
    def shown(label, *allowed):
        server = connect(picture_folders=allowed)
        answers = [server.get(f"/v1/examples/{one.id}/thumbnail") for one in model.examples(label)]
        return [answer.status_code == 200 for answer in answers]

    assert shown("red") == shown("blue", photos / "red") == [False] * 6
    shutil.move(photos / "red/0.png", photos / "outside.png")
    (photos / "red/0.png").symlink_to(photos / "outside.png")
    shutil.copy(photos / "green/0.png", photos / "red/1.png")
    assert shown("red", photos / "red") == [False, False, True, True, True, True]


def test_a_dropped_folder_is_read_as_the_command_reads_it(connect, model, photos):
    (photos / "@eaDir").mkdir()
    for name in ("@eaDir/0.png", "red/a.jpe", "red/.hidden.png", "red/notes.doc", "loose.png"):
        (photos / name).write_bytes((photos / "red/0.png").read_bytes() + name.encode())
    paths = [path.relative_to(photos.parent).as_posix() for path in photos.rglob("*.*")]
    plan = connect().post("/v1/plan", files={"paths": ("paths", "\0".join(paths))}).json()
    model.learn(photos, skip_bad=True)
    taught = {one.source.removeprefix(f"{photos.parent}/"): one.label for one in model.examples()}
    assert plan["labels"] == taught | {"photos/loose.png": None}
    assert plan["left_out"] == ["photos/red/notes.doc: not a photo"]


def test_a_purpose_picks_the_encoder_for_good(connect, until, tmp_path, monkeypatch):
    monkeypatch.setattr(starting, "ENCODER_FOR", {"text": "words", "things": str(tmp_path)})
    monkeypatch.setattr(starting, "download_progress", lambda name: (0, 9))
    client = connect(encoder=None)
    client.post("/v1/start", json={"purpose": "things"})
    assert "not an encoder" in until(lambda: client.get("/v1/state").json()["start"]["problem"])
    until(lambda: client.post("/v1/start", json={"purpose": "text"}).is_success)
    until(lambda: client.get("/v1/state").json()["reads"] == "text")
    assert Classifier(tmp_path / "m.ken").info()["encoder"]["name"] == "words"
    assert client.post("/v1/start", json={"purpose": "things"}).status_code == 409


def test_a_picture_frames_the_deciding_window_of_an_upright_photo():
    (exif := Image.Exif())[0x112] = 6  # stored on its side
    Image.new("RGB", (1000, 3000), "blue").save(file := io.BytesIO(), "JPEG", exif=exif)
    jpeg = make_picture("photos", file.getvalue(), "a.jpg", True, (2000, 0, 3000, 1000))
    picture = Image.open(io.BytesIO(jpeg))
    yellow = [x for x in range(picture.width) if picture.getpixel((x, 100))[1] > 128]
    assert picture.width == 640 and abs(yellow[0] - 427) < 3 and yellow[-1] > 635


def test_a_null_text_keeps_its_place_and_the_metrics_count_strangers_apart(connect):
    client = connect(encoder="words")
    lesson = {"texts": ["card", "fee", "rain"], "labels": ["card", "fee", UNKNOWN]}
    client.post("/v1/learn", json=lesson)
    found = client.post("/v1/predict", json={"texts": [None, "fee"]}).json()["predictions"]
    assert [(one["label"], "error" in one) for one in found] == [(None, True), ("fee", False)]
    assert client.post("/v1/learn", json={"texts": [None], "label": "a"}).status_code == 422
    sizes = {"everken_classes 2.0", "everken_examples 2.0", "everken_strangers 1.0"}
    assert sizes <= set(client.get("/metrics").text.splitlines())


def test_a_slow_fit_is_stored_after_a_large_lesson_and_in_a_pause(connect, tmp_path, until):
    def is_stored():
        with parts_of(model)[0].reading() as tables:
            return bool(tables.blob("fit"))

    model = Classifier(tmp_path / "m.ken", encoder="words")
    model.learn([f"{tmp_path} {word} {n}" for n in range(100) for word in "ab"], list("ab") * 100)
    assert is_stored()
    model.learn("one more", "a")
    assert not is_stored()
    with connect(encoder="words") as client:
        client.post("/v1/learn", json={"texts": ["and another"], "label": "b"})
        until(is_stored)


def test_the_outlook_agrees_with_require_and_with_a_real_test_set(connect, tmp_path, clusters):
    z, labels = map(np.asarray, clusters(8, 240, 16, 0, apart=0.5))
    is_taught = np.random.default_rng(0).random(len(z)) < 1 / 6
    (model := Classifier(tmp_path / "m.ken")).learn(z[is_taught], labels[is_taught])
    outlook = connect(encoder=None).get("/v1/outlook").json()
    (expected,) = (one for one in outlook["precisions"] if one["precision"] == 0.7)
    assert 0 < expected["answered"] == model.require(0.7).answered
    tested = model.evaluate(z[~is_taught], labels[~is_taught], learning_curve=True).learning_curve
    for held_out, real in zip(outlook["curve"][2:], tested[2:], strict=False):
        assert held_out["accuracy"] == pytest.approx(real.accuracy, abs=0.07)
    assert outlook["curve"][0]["accuracy"] < outlook["curve"][-1]["accuracy"] - 0.2
