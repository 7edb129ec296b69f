import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import uvicorn
from fastapi.testclient import TestClient

from everken import Classifier
from everken.serve.app import create_app
from everken.serve.connections import Connection
from everken.serve.service import Service

PATIENCE_SECONDS = 180
AXE = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"


@pytest.fixture(autouse=True)
def _toy_encoders(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent / "toys")


@pytest.fixture
def until():
    def until(condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return result

    return until


@pytest.fixture
def model(tmp_path):
    """The model that `connect` and `live` serve, as a command beside them would open it."""
    return Classifier(tmp_path / "m.ken", encoder="colours")


@pytest.fixture
def make_app(tmp_path):
    def make_app(encoder="colours", token=None, read_only=False, thumbnails=True, **options):
        classifier = Classifier(tmp_path / "m.ken", encoder=encoder)
        service = Service(classifier, read_only=read_only, thumbnails=thumbnails, **options)
        return create_app(service, token)

    return make_app


@pytest.fixture
def connect(make_app):
    return lambda **options: TestClient(make_app(**options), base_url="http://127.0.0.1:8000")


class LiveServer:
    """An app on a loopback port, in a thread of this process."""

    def __init__(self, app):
        self.app, self.port = app, 0
        self.start()

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        config = uvicorn.Config(self.app, http=Connection, ws="none", log_config=None)
        self.server = uvicorn.Server(config)
        self.thread = threading.Thread(target=self.server.run, args=[[listener]], daemon=True)
        self.thread.start()

    def stop(self):
        self.server.should_exit = True
        self.thread.join()


@pytest.fixture
def live(make_app, caplog):
    servers = []

    def live(app=None, **options):
        servers.append(LiveServer(app or make_app(**options)))
        return servers[-1]

    yield live
    for server in servers:
        server.stop()
    assert [record.exc_text for record in caplog.get_records("call") if record.exc_info] == []


@pytest.fixture
def serve():
    """Start `everken serve` on a free loopback port, and give its address and process."""
    servers = []

    def serve(*words, python=(sys.executable,), stdout=False):
        command = [*python, "-m", "everken", "serve", *map(str, words), "--port=0"]
        pipes = {
            "stderr": subprocess.PIPE,
            "stdout": subprocess.PIPE if stdout else subprocess.DEVNULL,
        }
        paths = [str(Path(__file__).parent / "toys"), os.environ.get("PYTHONPATH", "")]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        servers.append(server := subprocess.Popen(command, text=True, env=environment, **pipes))
        announcement = server.stderr.readline()
        assert "serving" in announcement, announcement + server.stderr.read()
        return re.search(r"http://\S+", announcement)[0], server

    yield serve
    for server in servers:
        server.kill()
        assert "Traceback" not in server.communicate()[1]


@pytest.fixture(scope="module")
def chromium(request):
    """The shell is the same engine without the browser around it, and costs a third less."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    names = [getattr(request, "param", "chromium-headless-shell"), "chromium", "chromium-browser"]
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("needs Chromium on the PATH")
    flags = ["--use-fake-device-for-media-stream", "--disable-gpu", "--disable-quic"]
    with sync_playwright() as playwright:
        yield (browser := playwright.chromium.launch(executable_path=program, args=flags))
        browser.close()


@pytest.fixture
def new_tab(chromium):
    contexts, errors = [], []

    def new_tab(**options):
        contexts.append(context := chromium.new_context(**options))
        context.set_default_timeout(1000 * PATIENCE_SECONDS)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        return page

    yield new_tab
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def page(new_tab):
    return new_tab()


@pytest.fixture
def axe():
    """Give the serious and critical violations that axe-core finds in a page."""
    if not AXE.exists():
        pytest.skip("needs axe-core: run `make node_modules`")

    def axe(page):
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE.read_text())
        found = page.evaluate("axe.run({resultTypes: ['violations']}).then((r) => r.violations)")
        serious = [one for one in found if one["impact"] in ("serious", "critical")]
        return [(one["id"], one["nodes"][0]["html"]) for one in serious]

    return axe
