"""Downloads, from a stand-in for the Hub that this test serves."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from everken import EverkenError
from everken.encoders import download
from everken.encoders.hub import part_of

WEIGHTS = bytes(range(250)) * 12_000


@pytest.fixture
def hub(tmp_path, monkeypatch):
    state = SimpleNamespace(starts=[], gated=False, weights=tmp_path / "model.safetensors")
    state.files = ["model.safetensors", "pytorch_model.bin", "onnx/model.safetensors"]

    def listing(name, revision):
        return SimpleNamespace(siblings=[SimpleNamespace(rfilename=file) for file in state.files])

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self, start=0):
            self.send_response(401 if state.gated else 206 if start else 200)
            if state.gated:
                self.send_header("X-Error-Code", "GatedRepo")
            if start:
                self.send_header(
                    "Content-Range", f"bytes {start}-{len(WEIGHTS) - 1}/{len(WEIGHTS)}"
                )
            self.send_header("ETag", hashlib.sha256(WEIGHTS).hexdigest())
            self.send_header("Content-Length", str(len(WEIGHTS) - start))
            self.end_headers()

        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            state.starts.append(start)
            self.do_HEAD(start)
            self.wfile.write(WEIGHTS[start:])

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/weights"
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(download, "snapshot_download", lambda *_, **__: tmp_path)
        monkeypatch.setattr(download, "hf_hub_url", lambda *_, **__: url)
        monkeypatch.setattr(download, "model_info", listing)
        yield state
        server.shutdown()


def test_a_download_states_its_size_and_resumes(hub, capsys):
    part_of(hub.weights).write_bytes(WEIGHTS[:2_000_000])
    download.download("maker/model", None)
    assert "Downloading maker/model (3 MB, resuming at 2 MB)" in capsys.readouterr().err
    assert hub.starts == [2_000_000] and hub.weights.read_bytes() == WEIGHTS
    download.download("maker/model", None)
    assert hub.starts == [2_000_000] and not capsys.readouterr().err


def test_a_damaged_download_is_not_kept(hub):
    part_of(hub.weights).write_bytes(b"\xff" * 1000)
    with pytest.raises(EverkenError, match="arrived damaged"):
        download.download("maker/model", None)
    assert not hub.weights.exists()
    download.download("maker/model", None)
    assert hub.weights.read_bytes() == WEIGHTS


def test_every_file_that_a_fingerprint_covers_is_fetched_and_no_pickle(hub, tmp_path):
    hub.files.append("model.fp16.safetensors")
    download.download("maker/model", None)
    fetched = {path.name for path in tmp_path.glob("[!.]*")}
    assert fetched == {"model.safetensors", "model.fp16.safetensors"}
    hub.files = ["pytorch_model.bin"]
    with pytest.raises(EverkenError, match="loads no pickles"):
        download.download("maker/model", None)


def test_a_gated_model_says_to_log_in(hub):
    hub.gated = True
    with pytest.raises(EverkenError, match=r"\Amaker/model: this model is gated.*hf auth login\Z"):
        download.download("maker/model", None)
