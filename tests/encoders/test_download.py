"""Downloads by the Hub's real client, from a stand-in for the Hub that this test serves."""

import hashlib
import json
import logging
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from huggingface_hub import HfApi, constants

from everken import EverkenError
from everken.encoders import download_progress, identify
from everken.encoders.files import download, hub
from everken.encoders.presets import PRESETS

WEIGHTS = bytes(range(250)) * 12_000
SIGLIP2 = PRESETS["siglip2"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        state = self.server.state
        file = "listing" if self.path.startswith("/api/") else self.path.split("/", 5)[5]
        state.on_request(self.command, file)
        state.requests.append((self.command, file))
        if queued := state.failures.get((self.command, file)):
            return self.answer(queued.pop(0))
        if state.refusal:
            return self.answer(*state.refusal)
        if file == "listing":
            listing = {"id": "maker/model", "siblings": [{"rfilename": n} for n in state.files]}
            return self.answer(200, {}, json.dumps(listing).encode())
        if (content := state.files.get(file)) is None:
            return self.answer(404, {"X-Error-Code": "EntryNotFound"})
        etag = hashlib.sha256(content).hexdigest()
        headers = {"ETag": etag, "X-Repo-Commit": SIGLIP2.revision}
        self.answer(200, headers, content[::-1] if file in state.damaged else content)

    do_HEAD = do_GET

    def answer(self, status, headers=(), body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """It holds the same files under every name."""
    files = {name: f'{{"{name}": 1}}'.encode() for name in ("config.json", *SIGLIP2.other_files)}
    files |= {"model.safetensors": WEIGHTS, "pytorch_model.bin": b"1", "a/model.safetensors": b"2"}
    state = SimpleNamespace(files=files, requests=[], failures={}, damaged=[], refusal=None)
    state.on_request = lambda method, file: None
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.state, url = state, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        settings = {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(download, "model_info", HfApi(url).model_info)
        monkeypatch.setattr("time.sleep", lambda seconds: None)
        yield state
        server.shutdown()


def test_a_download_states_its_size_first_and_happens_once(server, capsys):
    said = {}
    server.on_request = lambda *request: said.update({request: capsys.readouterr().err})
    folder = hub.locate("maker/model")
    assert (folder / "model.safetensors").read_bytes() == WEIGHTS
    before_weights = list(said.values())[: list(said).index(("GET", "model.safetensors")) + 1]
    assert server.requests[-1] == ("GET", "model.safetensors")
    assert "Downloading maker/model (3 MB), once.\n" in before_weights
    server.requests.clear()
    assert hub.locate("maker/model") == folder and not server.requests


def test_a_short_name_needs_no_listing_and_shows_its_progress(server):
    assert download_progress("siglip2") == (0, SIGLIP2.download_bytes)
    assert identify("siglip2").revision == SIGLIP2.revision
    assert ("GET", "listing") not in server.requests
    assert download_progress("siglip2")[0] == len(WEIGHTS)


def test_progress_counts_a_file_that_is_still_arriving(server, monkeypatch):
    preset, seen = replace(SIGLIP2, weights=hashlib.sha256(WEIGHTS).hexdigest()), []
    monkeypatch.setitem(PRESETS, "siglip2", preset)

    class Watching(download._NoBar):
        def update(self, count):
            seen.append(download_progress("siglip2")[0])

    download._fetch(SIGLIP2.name, SIGLIP2.revision, "config.json")
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1_000_000)
    download.hf_hub_download(
        SIGLIP2.name, "model.safetensors", revision=SIGLIP2.revision, tqdm_class=Watching
    )
    assert any(0 < size < len(WEIGHTS) for size in seen)


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_hub_is_asked_again_at_every_step(server, status):
    steps = [("GET", "listing")]
    steps += [(way, file) for way in ("HEAD", "GET") for file in ("config.json", hub.WEIGHTS)]
    server.failures = {step: [status] * 3 for step in steps}
    assert (hub.locate("maker/model") / "model.safetensors").read_bytes() == WEIGHTS
    assert not any(server.failures.values())


@pytest.mark.parametrize(
    ("refusal", "reason"),
    [
        ((503,), "answered 503 Service Unavailable"),
        ((401,), "answered 401 Unauthorized; check the token"),
        ((401, {"X-Error-Message": "Invalid credentials in Authorization header"}), "the token"),
    ],
)
def test_a_failure_is_one_line_with_its_cause_and_the_smaller_encoders(
    server, run, photos, refusal, reason
):
    server.refusal = refusal
    done = run("learn", model := photos.parent / "m.ken", photos)
    assert (done.code, done.err.count("\n"), model.exists()) == (1, 1, False)
    assert f"{SIGLIP2.name}: cannot download" in done.err and reason in done.err
    assert "dinov2 (88 MB) or handwriting2" in done.err


def test_offline_says_so(server, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(EverkenError, match=r"\(HF_HUB_OFFLINE is set\).*that holds it\Z"):
        identify("text")
    assert not server.requests


def test_a_damaged_download_is_not_kept(server):
    server.damaged = ["model.safetensors"]
    with pytest.raises(EverkenError, match="arrived damaged"):
        hub.locate("maker/model")
    server.damaged = []
    assert (hub.locate("maker/model") / "model.safetensors").read_bytes() == WEIGHTS


def test_every_file_that_a_fingerprint_covers_is_fetched_and_no_pickle(server):
    server.files["model.fp16.safetensors"] = b"half"
    fetched = {path.name for path in hub.locate("maker/model").glob("**/*model*")}
    assert fetched == {"model.safetensors", "model.fp16.safetensors"}
    assert server.requests[-1] == ("GET", "model.safetensors")
    del server.files["model.safetensors"], server.files["model.fp16.safetensors"]
    with pytest.raises(EverkenError, match="loads no pickles"):
        hub.locate("maker/pickled")


@pytest.mark.parametrize(
    ("code", "advice"), [("GatedRepo", "this model is gated"), ("RepoNotFound", "no such.*token")]
)
def test_a_closed_model_says_to_log_in(server, code, advice):
    server.refusal = (401, {"X-Error-Code": code})
    with pytest.raises(EverkenError, match=rf"\Amaker/model: {advice}.*hf auth login\)?\Z"):
        hub.locate("maker/model")


def test_a_download_leaves_the_hubs_logger_as_it_was(server, caplog):
    caplog.set_level(logging.INFO, "huggingface_hub")
    hub.locate("maker/model")
    server.refusal = (503,)
    with pytest.raises(EverkenError):
        hub.locate("maker/other")
    assert logging.getLogger("huggingface_hub").level == logging.INFO
