import io
import json
import mimetypes
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from PIL import Image

from everken import Classifier
from everken.embed.batching import Batcher
from everken.serve import lessons, limits
from everken.serve.lessons import Taught


def files(*paths):
    return [("files", (path.name, path.read_bytes())) for path in paths]


@pytest.fixture
def client(connect, photos):
    client = connect()
    assert client.get("/v1/classes").json()["classes"] == {}
    assert client.post("/v1/predict", files=files(photos / "red/0.png")).status_code == 409
    for label in ("red", "blue"):
        client.post("/v1/learn", files=files(*(photos / label).iterdir()), data={"label": label})
    return client


def test_predictions_equal_the_commands(client, photos, run, tmp_path, monkeypatch):
    monkeypatch.chdir(photos / "green")
    served = client.post("/v1/predict?explain=1", files=files(*sorted(photos.glob("green/[01]*"))))
    printed = run("predict", tmp_path / "m.ken", "0.png", "1.png", "--explain", "--format=jsonl")
    assert served.json()["predictions"] == [json.loads(line) for line in printed.out.splitlines()]


def test_a_stranger_has_a_label_but_no_answer(connect, clusters, tmp_path):
    embeddings, labels = clusters(3, 20, apart=3.0)
    Classifier(tmp_path / "m.ken").learn(embeddings, labels)
    asked = {"embeddings": [embeddings[:20].mean(0).tolist(), [90.0] * 16]}
    for client in (connect(encoder=None), connect(encoder=None, read_only=True)):
        known, stranger = client.post("/v1/predict", json=asked).json()["predictions"]
        assert (known["answer"], stranger["answer"], stranger["label"][0]) == ("c0", None, "c")
        schema = client.get("/openapi.json").json()["components"]["schemas"]["Prediction"]
        assert known.keys() <= schema["properties"].keys()


def test_changes_listing_and_download(client, tmp_path):
    first, second = client.get("/v1/examples?label=red&limit=2").json()["examples"]
    client.post("/v1/relabel", json={"id": first["id"], "label": "a/b <i>"})
    client.post("/v1/rename", json={"old": "blue", "new": "navy"})
    assert client.delete(f"/v1/examples/{second['id']}").json() == {"forgotten": {"red": 1}}
    (tmp_path / "copy.ken").write_bytes(client.get("/v1/model").content)
    assert Classifier(tmp_path / "copy.ken").classes == {"a/b <i>": 1, "navy": 6, "red": 4}
    assert client.get("/v1/audit").json()["needs_more"][0]["label"] == "a/b <i>"
    client.delete("/v1/classes", params={"label": "a/b <i>"})
    assert client.get("/v1/classes").json()["classes"] == {"navy": 6, "red": 4}
    assert 'everken_requests_total{route="/v1/learn",status="200"} 2' in client.get("/metrics").text


def test_the_commands_changes_show_and_take_thumbnails_with_them(client, photos, tmp_path, run):
    picture = f"/v1/examples/{client.get('/v1/examples?label=red').json()['examples'][0]['id']}"
    assert Image.open(io.BytesIO(client.get(f"{picture}/thumbnail").content)).size == (128, 128)
    run("forget", tmp_path / "m.ken", "--label=red", "--yes")
    run("learn", tmp_path / "m.ken", photos / "green")
    assert client.get(f"{picture}/thumbnail").status_code == 404
    assert len(list((tmp_path / "m.ken.thumbnails").iterdir())) == 6
    answer = client.post("/v1/predict", files=files(photos / "green/0.png")).json()
    assert answer["predictions"][0]["label"] == "green"


def test_thumbnails_are_optional(connect, photos, tmp_path):
    lesson = {"files": files(photos / "red/0.png"), "data": {"label": "red"}}
    assert connect(thumbnails=False).post("/v1/learn", **lesson).json()["added"] == {"red": 1}
    assert not (tmp_path / "m.ken.thumbnails").exists()


def test_bad_requests_name_the_cause_and_change_nothing(client, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", 500_000)
    before, good, row = (tmp_path / "m.ken").read_bytes(), files(photos / "green/0.png"), [0.0] * 12
    Image.new("1", (9000, 8000)).save(tmp_path / "huge.png")
    label, as_json = {"label": "x"}, {"content-type": "application/json"}
    nan = json.dumps({"embeddings": [[np.nan] * 12], **label})
    broken_form = {"content-type": "multipart/form-data; boundary=b"}
    cases = [
        ({"files": [*good, ("files", ("b.jpg", b"oops"))], "data": label}, 422, "b.jpg: not a"),
        ({"files": good}, 422, "label"),
        ({"files": good, "data": {"label": "a\nb"}}, 422, "control character"),
        ({"files": good, "data": {"labels": ["a", "b"]}}, 422, "1 examples but 2 labels"),
        ({"files": good, "data": {"lable": "x"}}, 422, "lable"),
        ({"files": {"photo": b"x"}, "data": {"files": "/etc/hostname"}}, 422, "file uploads"),
        ({"files": good * 65, "data": label}, 413, "64 files"),
        ({"files": files(tmp_path / "huge.png"), "data": label}, 413, "64 megapixels"),
        ({"content": b"junk", "headers": broken_form}, 400, ""),
        ({"json": {"embeddings": [[1.0]], **label}}, 422, "width 1"),
        ({"json": {"embeddings": [row, [1.0]], **label}}, 422, "differ in width"),
        ({"json": {"embeddings": [[]], **label}}, 422, "rows, width"),
        ({"json": {"embeddings": ["photo.jpg"], **label}}, 422, "embeddings.0"),
        ({"json": {"embeddings": [row] * 1025, **label}}, 413, "1024 embeddings"),
        ({"content": nan, "headers": as_json}, 422, "NaN"),
        ({"content": "[" * 999, "headers": as_json}, 422, "JSON"),
        ({"content": b" " * 500_001, "headers": as_json}, 413, "limit"),
        ({"content": iter([b" " * 500_001]), "headers": as_json}, 413, "limit"),
        ({"json": {"texts": ["hello"], **label}}, 422, "cannot read text"),
        ({"json": label}, 422, "either `texts` or `embeddings`"),
        ({"files": good, "data": {**label, "expect": "{"}}, 422, "JSON"),
        ({"files": [("files", ("a.zip", b"PK"))], "data": label}, 422, "a.zip"),
        ({"content": "x"}, 415, "multipart"),
    ]
    for request, status, cause in cases:
        response = client.post("/v1/learn", **request)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), cause
    assert client.post("/v1/predict?top=0", files=good).status_code == 422
    assert client.post("/v1/predict?coverage=nan", files=good).status_code == 422
    assert client.post("/v1/rename", json={"old": "red", "new": "blue"}).status_code == 409
    surrogate = {"content": '{"old": "\\ud800", "new": "x"}', "headers": as_json}
    assert client.post("/v1/rename", **surrogate).status_code == 422
    assert client.post("/v1/rename", json={"old": [[]] * 10**5}).status_code == 413
    assert client.delete("/v1/examples/nope").status_code == 404
    assert client.delete("/v1/classes?label=x").json() == {"detail": "m.ken: has no class 'x'"}
    assert (tmp_path / "m.ken").read_bytes() == before
    assert len(list((tmp_path / "m.ken.thumbnails").iterdir())) == 12


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.example"},
        {"origin": "http://127.0.0.1:9999"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"host": "rebound.example:8000", "origin": "http://rebound.example:8000"},
    ],
)
def test_another_sites_page_is_refused(client, headers):
    assert client.delete("/v1/classes?label=red", headers=headers).status_code == 403
    own = {"origin": "http://127.0.0.1:8000"}
    assert client.delete("/v1/classes?label=red", headers=own).json() == {"forgotten": {"red": 6}}


def test_a_token_guards_all_but_the_page_and_health(connect):
    client = connect(token="sesame")
    client.headers["host"] = "shop.example"
    for path in ("/v1/classes", "/metrics"):
        for offered, status in [("", 401), ("Bearer sesam", 401), ("Bearer sesame", 200)]:
            assert client.get(path, headers={"authorization": offered}).status_code == status
    for path in ("/", "/healthz", "/docs", "/page/main.js"):
        assert client.get(path).status_code == 200
        assert "//" not in client.get(path).text.replace("// ", "")  # nothing from elsewhere


def test_the_token_holds_under_a_prefix(connect):
    outer = FastAPI()
    outer.mount("/tools/shop", connect(token="sesame").app)
    client = TestClient(outer)
    assert client.get("/tools/shop/").status_code == 200
    for path in ("/tools/shop/v1/classes", "/tools/shop/metrics"):
        assert client.get(path).status_code == 401
        assert client.get(path, headers={"authorization": "Bearer sesame"}).status_code == 200


def test_scripts_keep_their_type_whatever_the_system_says(connect, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    assert mimetypes.guess_type("main.js")[0] == "text/plain"
    assert connect().get("/page/main.js").headers["content-type"].startswith("text/javascript")


def test_read_only_refuses_every_route_that_could_change(client, connect):
    reader = connect(read_only=True, show_examples=True)
    paths = reader.get("/openapi.json").json()["paths"]
    asking = [f"/v1/{verb}" for verb in ("predict", "suggest", "sort", "diff", "verdict")]
    asking.append("/v1/holdings")
    changing = [(m, p) for p in paths for m in paths[p] if m != "get" and p not in asking]
    assert ("post", "/v1/undo") in changing
    for server in (reader, connect(read_only=True)):
        assert {server.request(method, path).status_code for method, path in changing} == {403}


def test_health_tells_when_the_model_is_gone_or_unreadable(connect, tmp_path):
    def health(client):
        got, head = client.get("/healthz"), client.head("/healthz")
        assert got.status_code == head.status_code
        return got.status_code, next(iter(got.json().values()))

    model, teacher = tmp_path / "m.ken", connect(encoder=None)
    assert health(teacher) == (200, "ok")
    teacher.post("/v1/learn", json={"embeddings": [[1.0, 0.0]], "label": "a"})
    servers = [teacher, connect(encoder=None), connect(encoder=None, read_only=True)]
    model.rename(moved := tmp_path / "moved.ken")
    assert set(map(health, servers)) == {(503, "the model file is gone")}
    model.touch()
    assert set(map(health, servers)) == {(503, "the model file is gone")}
    model.write_bytes(moved.read_bytes()[:9000])
    assert set(map(health, servers)) == {(503, "the model file cannot be read")}
    moved.replace(model)
    assert set(map(health, servers)) == {(200, "ok")}


def test_a_full_queue_gets_429_while_health_answers(connect, monkeypatch):
    monkeypatch.setattr(limits, "QUEUE", 1)
    entered, leave = threading.Event(), threading.Event()
    monkeypatch.setattr(lessons, "learn", lambda *_: entered.set() or (leave.wait(60) and Taught()))
    with connect() as client, ThreadPoolExecutor() as pool:
        slow = pool.submit(client.post, "/v1/learn", json={"embeddings": [[1.0]]})
        entered.wait(60)
        statuses = [client.get(path).status_code for path in ("/v1/classes", "/healthz")]
        leave.set()
        assert (*statuses, slow.result().status_code) == (429, 200, 200)
        assert client.get("/v1/classes").status_code == 200


def test_waiting_predictions_share_a_batch_and_get_their_own_answers():
    batches, started, leave = [], threading.Semaphore(0), threading.Event()

    class Echo:
        batch, workers = 8, 2

        def encode(self, prepared):
            started.release()
            leave.wait(60)
            return prepared

    batcher = Batcher(Echo(), batches.append)
    requests = []
    for number in range(7):
        requests.append(batcher.submit([lambda n=number: n, lambda n=number: -n]))
        if number < 2:
            started.acquire()
    leave.set()
    assert [[one.result() for one in futures] for futures in requests] == [
        [n, -n] for n in range(7)
    ]
    assert sorted(batches) == [2, 2, 2, 8]


def test_two_servers_share_a_model_and_a_kill_loses_nothing_acknowledged(serve, tmp_path):
    (one, first), (two, second) = (serve(tmp_path / "m.ken") for _ in range(2))

    def teach(number):
        body = {"embeddings": [[float(number), 1.0]], "label": f"c{number % 3}"}
        return httpx.post(f"{(one, two)[number % 2]}/v1/learn", json=body, timeout=120).json()[
            "ids"
        ][0]

    with ThreadPoolExecutor(8) as pool:
        acknowledged = set(pool.map(teach, range(24)))
    assert httpx.get(f"{one}/v1/classes", timeout=120).json()["examples"] == 24
    first.kill()
    second.kill()
    assert {example.id for example in Classifier(tmp_path / "m.ken").examples()} == acknowledged


def test_the_reference_defines_every_type_that_it_names(connect):
    reference = connect().get("/docs").text
    named = set(re.findall(r'href="#([\w-]+)"', reference))
    assert {"Prediction", "Suspect", "Change", "Expectation"} <= named
    assert named <= set(re.findall(r'<section id="([\w-]+)"', reference))


def test_an_unusable_example_keeps_its_place_in_a_batch(client, connect, photos):
    red, blue = files(photos / "red/0.png", photos / "blue/0.png")
    bad = [("files", (f"{n}.jpg", b"oops")) for n in range(3)]
    for one in (client, connect(read_only=True)):
        answer = one.post("/v1/predict", files=[bad[0], red, bad[1], bad[2], blue]).json()
        assert [p["label"] for p in answer["predictions"]] == [None, "red", None, None, "blue"]
        assert answer["predictions"][3]["error"] == "2.jpg: not a photo"
        assert answer["predictions"][3]["source"] == "2.jpg"
        assert one.post("/v1/predict", files=bad).status_code == 422
    rows = {"embeddings": [[1.0] * 12, [1e20] * 12, [0.5] * 12]}
    answers = client.post("/v1/predict", json=rows).json()["predictions"]
    assert ["error" in one for one in answers] == [False, True, False]


def test_metrics_count_answers_until_their_class_is_forgotten(connect, clusters, tmp_path):
    z, labels = clusters(3, 20, apart=3.0)
    Classifier(tmp_path / "m.ken").learn(z, labels)
    client, asked = connect(encoder=None), [z[:20].mean(0).tolist()] * 2 + [[90.0] * 16]
    revision = client.post("/v1/predict", json={"embeddings": asked}).json()["revision"]
    assert client.get("/healthz").json() == {"status": "ok", "revision": revision}
    assert {
        'everken_answers_total{label="c0"} 2.0',
        'everken_withheld_total{reason="unknown"} 1.0',
        'everken_familiarity_bucket{le="0.01"} 1.0',
        "everken_probability_count 3.0",
    } <= set(client.get("/metrics").text.splitlines())
    client.delete("/v1/classes?label=c0")
    assert '"c0"' not in client.get("/metrics").text
    assert client.get("/healthz").json()["revision"] != revision
