"""A read-only server tells nothing that the model stores, and keeps nothing that it is sent."""

import io
import itertools
import shutil
import tempfile
import zipfile
from types import SimpleNamespace

import httpx
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from everken import Classifier, Text
from everken.errors import EverkenError
from everken.serve.app import create_app
from everken.serve.service import Service
from everken.store import cache

MARK = "zqmark"
LOCAL = "http://127.0.0.1:8000"


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def serving(path, **options):
    service = Service(Classifier(path), thumbnails=True, **options)
    return TestClient(create_app(service), base_url=LOCAL)


@pytest.fixture
def on_disk(tmp_path, monkeypatch):
    """All that is beside the model, in the temporary folder or in the cache."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def on_disk():
        found = [*tmp_path.rglob("*"), *cache.cache_folder().rglob("*")]
        return {path: path.is_file() and path.read_bytes() for path in found}

    return on_disk


@pytest.fixture(params=["words", "named-colours"])
def planted(request, tmp_path, photos, until):
    """A model with the marker in all but its labels, and what a visitor might send to it."""
    (folder := tmp_path / f"{MARK}-folder").mkdir()
    model = Classifier(folder / f"{MARK}-model.ken", encoder=request.param)
    if request.param == "words":
        texts = [f"{label} {label} {MARK} {n}" for label in ("red", "blue") for n in range(6)]
        model.learn([Text(t, t.split()[0], f"{MARK}-source") for t in texts], message=MARK)
        own = ("pile.csv", b"text\nred red\n")
        uploads = [(f"{MARK}-{n}.csv", f"text\n{MARK} upload {n}\n".encode()) for n in range(3)]
    else:
        shutil.copytree(photos, folder / "photos")
        model.learn([folder / "photos/red", folder / "photos/blue"], message=MARK)
        own = ("own.png", (photos / "green/5.png").read_bytes())
        uploads = [(f"{MARK}-{n}.png", (photos / f"green/{n}.png").read_bytes()) for n in range(3)]
    model.describe("red", f"{MARK} description", message=MARK)
    with serving(model.path, read_only=False) as teacher:
        teacher.post("/v1/learn", files={"files": uploads[0]}, data={"label": "blue"})
        teacher.post("/v1/learn", files={"files": uploads[1]}, data={"label": f"{MARK}-undone"})
        teacher.post("/v1/undo", json={"message": MARK})
        teacher.post("/v1/inbox", files={"files": uploads[2]})
        (card,) = until(lambda: teacher.get("/v1/inbox/next").json()["items"])
        backup = ("backup.ken", teacher.get("/v1/model").content)
        schema = teacher.get("/openapi.json").json()
    Classifier(other := tmp_path / "other.ken").learn([[1.0, 0.0]], "other")
    width = model.info()["encoder"]["dim"]
    bodies = [
        {},
        {"json": {"texts": ["red red", "blue"]}},
        {"json": {"texts": ["red red"]}},
        {"json": {"embeddings": [[1.0] * width]}},
        {"json": {"embeddings": [[1.0]]}},
        {"json": {"ids": ["x"], "id": 1, "label": "red"}},
        {"files": {"files": own}},
        {"files": {"files": ("own.zip", zipped(dict([own])))}},
        {"files": {"files": ("list.zip", zipped({"labels.csv": "path,label\n../a.png,x\n"}))}},
        {"files": {"files": ("junk.parquet", b"junk")}},
        {"files": {"model": ("other.ken", other.read_bytes())}},
        {"files": {"model": backup, "files": own}},
    ]
    ids = [card["id"], *(one.id for one in model.examples())]
    return SimpleNamespace(model=model, folder=folder, schema=schema, bodies=bodies, ids=ids)


def every_request(planted):
    """Each route of the full schema with each body, and each parameter alone and all at once."""
    values = {
        "boolean": ["true"],
        "integer": ["100"],
        "number": ["0.5", "0.9999"],
        "string": ["red", "", "{}"],
    }
    for path, methods in planted.schema["paths"].items():
        paths = {path.replace("{id}", id_) for id_ in (*planted.ids[:2], *planted.ids[7:8])}
        for method, operation in methods.items():
            kinds = {
                one["name"]: one["schema"].get("anyOf", [one["schema"]])[0]["type"]
                for one in operation.get("parameters", [])
                if one["in"] == "query"
            }
            queries = [{name: value} for name, kind in kinds.items() for value in values[kind]]
            queries += [{}, {name: values[kind][0] for name, kind in kinds.items()}]
            bodies = planted.bodies if method == "post" else [{}]
            for address, query, body in itertools.product(paths, queries, bodies):
                yield path, {"method": method, "url": address, "params": query, **body}
    for path in ("/", "/docs", "/openapi.json", "/page/main.js", "/page/%2e%2e/app.py"):
        yield path, {"method": "get", "url": path}


def leaking_routes(client, planted):
    leaks = set()
    for path, request in every_request(planted):
        answer = client.request(**request)
        said = answer.content + str(answer.headers).encode()
        stored = [MARK, str(planted.folder.parent), *planted.ids]
        if any(one.encode() in said for one in stored) or "image" in answer.headers["content-type"]:
            leaks.add(path)
    return leaks


def test_no_route_or_parameter_gives_what_is_stored_or_keeps_what_is_sent(planted, on_disk):
    before = on_disk()
    public = serving(planted.model.path, read_only=True, picture_folders=[planted.folder])
    assert leaking_routes(public, planted) == set()
    assert on_disk() == before
    assert list(public.get("/v1/classes").json()["classes"]) == ["blue", "red"]
    assert set(public.get("/openapi.json").json()["paths"]) == {
        *("/v1/predict", "/v1/classes", "/v1/state", "/v1/verdict", "/healthz", "/metrics")
    }
    served = public.get("/openapi.json").json()["paths"]
    planted.schema["paths"] = {path: planted.schema["paths"][path] for path in served}
    planted.model.path.write_bytes(planted.model.path.read_bytes()[:9000])
    assert leaking_routes(public, planted) == set()
    planted.model.path.unlink()
    assert leaking_routes(public, planted) == set()


def test_showing_examples_gives_them_and_still_keeps_nothing(planted, on_disk, until):
    """This also proves that the search for the marker can find it."""
    before = on_disk()
    with serving(planted.model.path, read_only=True, show_examples=True) as browser:
        until(lambda: browser.get("/v1/inbox").json()["waiting"])
        assert leaking_routes(browser, planted) >= {
            *("/v1/predict", "/v1/classes", "/v1/examples", "/v1/history", "/v1/model"),
            *("/v1/diff", "/v1/state", "/v1/inbox/next", "/v1/inbox/csv"),
        }
    assert on_disk() == before


def test_it_predicts_as_a_private_server_does_but_not_whether_a_photo_was_taught(
    connect, model, photos
):
    model.learn([photos / "red", photos / "blue"])
    public, private = connect(read_only=True), connect()
    taught = {"files": ("0.png", (photos / "red/0.png").read_bytes())}
    answers = [one.post("/v1/predict?coverage=0.5", files=taught) for one in (public, private)]
    assert answers[0].json() == answers[1].json()
    assert answers[0].json()["predictions"][0]["answer"] == "red"
    assert not {"id", "holders"} & public.post("/v1/verdict", files=taught).json().keys()
    assert public.post("/v1/predict?explain=true", files=taught).status_code == 403


def test_a_visitor_is_told_what_is_wrong_with_a_request(connect, model, photos):
    model.learn([photos / "red", photos / "blue"])
    Image.new("1", (9000, 8000)).save(huge := io.BytesIO(), "PNG")
    row = {"embeddings": [[0.0] * 12]}
    for request, cause in [
        ({"json": {"texts": ["hello"]}}, "cannot read text"),
        ({"json": {"embeddings": [[1.0]]}}, "width 1"),
        ({"json": {"embeddings": [[1.0], [1.0, 2.0]]}}, "differ in width"),
        ({"json": row, "params": {"reject_rate": 2}}, "reject rate"),
        ({"files": {"files": ("a.jpg", b"oops")}}, "a.jpg: not a photo"),
        ({"files": {"files": ("a.zip", b"oops")}}, "a.zip: not a readable zip"),
        ({"files": {"files": ("a.png", huge.getvalue())}}, "megapixels"),
        ({"files": {"files": ("a.zip", zipped({"a.png": bytes(2**26 + 1)}))}}, "64 MiB"),
    ]:
        refusal = connect(read_only=True).post("/v1/predict", **request)
        assert (refusal.is_client_error, cause in refusal.json()["detail"]) == (True, True), cause


def test_an_encoders_failure_goes_to_the_log(connect, model, photos, monkeypatch, caplog):
    def fail(*_):
        raise EverkenError(f"/srv/{MARK}: no such folder")

    model.learn(photos)
    monkeypatch.setattr("toy_encoders.Colours.encode", fail)
    photo = {"files": ("0.png", (photos / "red/0.png").read_bytes())}
    refusal = connect(read_only=True).post("/v1/predict", files=photo)
    assert (refusal.status_code, MARK in refusal.text, MARK in caplog.text) == (503, False, True)


def test_only_a_public_server_takes_any_host_without_a_token(connect, model, photos):
    model.learn(photos)
    for options, status in [({}, 200), ({"show_examples": True}, 403), ({"token": "a"}, 401)]:
        client = connect(read_only=True, **options)
        assert client.get("/v1/classes", headers={"host": "shop.example"}).status_code == status


def test_the_command_logs_nothing_of_a_visitor(serve, model, photos, run):
    model.learn(photos)
    url, server = serve(model.path, "--read-only", stdout=True)
    for path in (f"/v1/predict?{MARK}=1", f"/{MARK}"):
        httpx.post(url + path, files={"files": (MARK, MARK.encode())}, timeout=120)
    assert httpx.get(f"{url}/v1/examples", timeout=120).status_code == 403
    server.terminate()
    assert MARK not in server.stdout.read() + server.stderr.read()
    assert "--show-examples" in run("serve", model.path, "--read-only", "--pictures", photos).err
