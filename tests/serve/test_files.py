"""What the server does to files: their permissions, their copies, and leaving them alone."""

import io
import os
import shutil
import sqlite3
import stat
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from everken import Classifier
from everken.store.connection import Connection

pytestmark = pytest.mark.filterwarnings("ignore:also erased", "ignore:kept 1 example")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def files(*paths):
    return [("files", (path.name, path.read_bytes())) for path in paths]


def zipped(photos):
    return Path(shutil.make_archive(photos.with_name("shop"), "zip", photos))


def modes(folder):
    return {stat.S_IMODE(path.stat().st_mode) for path in folder.glob("m.ken.*/*")}, {
        stat.S_IMODE(path.stat().st_mode) for path in folder.glob("m.ken.*")
    }


def snapshot(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in found}


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The temporary folder."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def filled(connect, model, photos, until):
    """Give the model thumbnails, and an inbox with a skipped photo."""

    def filled():
        client = connect()
        client.post("/v1/learn", files=files(*photos.glob("blue/*")), data={"label": "blue"})
        client.post("/v1/inbox", files=files(*photos.glob("green/*")))
        until(lambda: not client.get("/v1/inbox").json()["encoding"])
        card = client.get("/v1/inbox/next").json()["items"][0]
        client.post("/v1/inbox/skip", json={"ids": [card["id"]]})
        return client

    model.learn(photos / "red")
    return filled


@posix
@pytest.mark.parametrize(
    ("mode", "file", "folder"),
    [(0o600, 0o600, 0o700), (0o640, 0o640, 0o750), (0o644, 0o644, 0o755)],
)
def test_side_files_are_as_readable_as_the_model(usual_umask, filled, model, mode, file, folder):
    model.path.chmod(mode)
    filled()
    assert modes(model.path.parent) == ({file}, {folder})


@posix
def test_older_side_files_follow_when_the_model_is_closed(usual_umask, filled, model, connect):
    client = filled()
    model.path.chmod(0o640)
    client.post("/v1/rename", json={"old": "red", "new": "pink"})
    assert modes(model.path.parent) == ({0o640}, {0o750})
    model.path.chmod(0o600)
    connect(thumbnails=False)
    assert modes(model.path.parent) == ({0o600}, {0o700})


@posix
def test_no_copy_or_upload_has_a_name_while_it_holds_anything(
    connect, model, photos, scratch, monkeypatch
):
    """So a kill at any of these moments would leave nothing."""
    model.learn(photos / "red")
    seen, close = [], Connection.close

    def look_and_close(connection):
        seen.append([path for path in scratch.rglob("*") if path.is_dir() or path.stat().st_size])
        close(connection)

    monkeypatch.setattr(Connection, "close", look_and_close)
    client, shop = connect(), files(zipped(photos))
    backup = client.get("/v1/model").content
    assert client.post("/v1/learn", files=shop).json()["added"] == {"blue": 6, "green": 6}
    found = client.post("/v1/diff", files=[("model", ("old.ken", backup)), *shop]).json()
    assert found["classes_removed"] == ["blue", "green"]
    assert (len(seen) > 10, any(seen), list(scratch.iterdir())) == (True, False, [])


def test_a_download_is_whole_and_holds_nothing_deleted(connect, model, photos, tmp_path):
    model.learn(photos)
    with closing(sqlite3.connect(model.path)) as file:
        file.executescript(
            "PRAGMA secure_delete = OFF; CREATE TABLE t AS SELECT 'stale' || 'word'; DROP TABLE t"
        )
    assert b"staleword" in model.path.read_bytes()
    (tmp_path / "copy.ken").write_bytes(data := connect().get("/v1/model").content)
    assert b"staleword" not in data
    assert Classifier(tmp_path / "copy.ken").check().examples == 18


def test_a_damaged_upload_is_refused(connect, model, photos):
    model.learn(photos)
    whole, client = model.path.read_bytes(), connect()
    for data in (b"", whole[:20], whole[:9000], whole[:100] + bytes(len(whole) - 100)):
        refusal = client.post("/v1/diff", files={"model": ("old.ken", data)})
        assert (refusal.status_code, refusal.json()["detail"][:8]) == (422, "old.ken:")


@pytest.fixture
def like_windows(monkeypatch):
    """Refuse to replace or delete an open file, and list those that were refused.

    An empty one is let through: on POSIX alone, that is how a temporary file loses its name.
    """
    refused = []

    def guarded(real):
        def act(*paths, **named):
            held = {file.path for file in psutil.Process().open_files()}
            if busy := list(filter(os.path.getsize, held & set(map(os.path.realpath, paths)))):
                refused.extend(busy)
                raise PermissionError(13, "the file is in use")
            return real(*paths, **named)

        return act

    for name in ("unlink", "remove", "replace", "rename"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    return refused


def test_no_file_is_open_when_it_is_replaced_or_deleted(
    filled, model, photos, scratch, like_windows
):
    client, shop = filled(), zipped(photos)
    for route in ("predict", "sort", "suggest", "inbox", "learn"):
        assert client.post(f"/v1/{route}", files=files(shop)).is_success
    assert client.delete("/v1/classes?label=green").is_success
    assert client.delete("/v1/inbox/skip").is_success
    assert client.delete("/v1/inbox").is_success
    model.learn(shop)
    os.replace(zipped(photos / "red"), shop)
    assert len(model.predict(shop)) == 6
    shop.unlink()
    backup = ("old.ken", client.get("/v1/model").content)
    assert client.post("/v1/diff", files={"model": backup}).is_success
    assert (like_windows, list(scratch.iterdir())) == ([], [])


def test_an_empty_selection_or_a_refusal_changes_no_file(filled, model, photos, tmp_path):
    client, example = filled(), model.examples("red")[0].id
    (tmp_path / "m.ken.damaged").write_text("kept by a repair")
    waiting = client.get("/v1/inbox/next").json()["items"][0]["id"]
    with zipfile.ZipFile(empty := io.BytesIO(), "w"):
        pass
    nothing = [("files", ("empty.zip", empty.getvalue()))]
    before = snapshot(tmp_path)
    for method, address, body in [
        ("DELETE", "examples/?label=red", {}),
        ("DELETE", "examples?label=red", {}),
        ("DELETE", "examples/%20?label=red", {}),
        ("DELETE", f"examples/{example}?label=", {}),
        ("DELETE", f"examples/{example}?label=blue", {}),
        ("DELETE", 'classes?label=red&expect={"sizes":{"red":5}}', {}),
        ("DELETE", f"examples/{waiting}", {}),
        ("DELETE", "classes", {}),
        ("DELETE", "classes?label=", {}),
        ("DELETE", "classes?label=red&examples=", {}),
        ("DELETE", "classes?label=red&label=blue", {}),
        ("DELETE", "classes?label=red", {"json": {"ids": []}}),
        ("DELETE", "inbox?ids=", {}),
        ("DELETE", "inbox", {"json": {"ids": []}}),
        ("DELETE", "inbox/skip", {"json": {"ids": []}}),
        ("POST", "relabel", {"json": {"id": "", "label": "blue", "old": "red"}}),
        ("POST", "inbox/label", {"json": {"ids": [], "label": "red"}}),
        ("POST", "inbox/label", {"json": {"ids": ["nope"], "label": "red"}}),
        ("POST", "inbox/skip", {"json": {"ids": []}}),
        ("POST", "inbox/skip", {"json": {"ids": [waiting, "nope"]}}),
        ("POST", "inbox", {"files": [*files(photos / "red/0.png"), *nothing]}),
        ("POST", "learn", {"files": nothing, "data": {"label": "new"}}),
        ("POST", "learn", {"json": {"embeddings": [], "label": "new"}}),
        ("POST", "undo", {"json": {"id": 0}}),
    ]:
        assert client.request(method, f"/v1/{address}", **body).is_client_error, address
        assert snapshot(tmp_path) == before, address


def test_a_refused_first_change_makes_no_file(connect, tmp_path):
    client, stale = connect(encoder=None), {"classes": {"red": 1}}
    lesson = {"embeddings": [[1.0]], "label": "red", "expect": stale}
    assert client.post("/v1/learn", json=lesson).status_code == 409
    assert client.delete("/v1/classes?label=red").status_code == 409
    assert client.delete("/v1/inbox").json() == {"removed": 0}
    assert list(tmp_path.iterdir()) == []
