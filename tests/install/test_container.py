"""Run the container file's commands with no container engine: a folder stands for its root."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import httpx

from everken import Classifier

PACKAGING = Path(__file__).parents[2] / "packaging"


def instructions(root, port):
    """Each one's keyword and argument, with its paths under `root` and its port on loopback."""
    text = (PACKAGING / "Containerfile").read_text()
    text = re.sub(r"/(build|opt|data)\b", rf"{root}/\1", text)
    text = text.replace("8000", str(port)).replace("0.0.0.0", "127.0.0.1")
    text = text.replace("--owner 10001", f"--owner {os.getuid()}")
    text = text.replace("RUN python", f"RUN {sys.executable}")
    return re.findall(r"^([A-Z]+) (.*)", text, re.M)


def build(steps):
    """Carry them out, and give the last argument of each keyword, and the variables."""
    sent = (PACKAGING / "Containerfile.dockerignore").read_text().split()
    last, variables = {}, {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    for keyword, argument in steps:
        last[keyword] = argument
        if keyword == "WORKDIR":
            Path(argument).mkdir(exist_ok=True)
        elif keyword == "RUN":
            options = {"cwd": last["WORKDIR"], "env": variables | {"PIP_COMPILE": "0"}}
            subprocess.run(argument, shell=True, check=True, **options)
        elif keyword == "ENV":
            words = shlex.split(argument.replace("$PATH", variables["PATH"]))
            variables |= dict(word.split("=", 1) for word in words)
        elif keyword == "COPY" and not argument.startswith("--from"):
            *names, target = argument.split()
            for name in names:
                assert f"!{name}" in sent
                copy = shutil.copytree if (PACKAGING.parent / name).is_dir() else shutil.copy
                copy(PACKAGING.parent / name, Path(last["WORKDIR"], target))
    return last, variables


def test_it_builds_serves_and_reports_its_health(base_python, tmp_path, photos):
    (root := tmp_path / "root").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    last, variables = build(instructions(root, port))
    assert int(last["USER"]) > 0
    Classifier(root / "data" / "model.ken", encoder="handwriting").learn(photos)
    options = {"cwd": last["WORKDIR"], "env": variables | {"EVERKEN_TOKEN": "a-long-secret-token"}}

    def is_healthy():
        check = json.loads(last["HEALTHCHECK"].partition("CMD")[2])
        return subprocess.run(check, capture_output=True, **options).returncode == 0

    assert not is_healthy()
    command = json.loads(last["ENTRYPOINT"]) + json.loads(last["CMD"])
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as server:
        try:
            assert any("serving" in line for line in server.stderr)
            assert is_healthy()
            answer = httpx.post(
                f"http://127.0.0.1:{port}/v1/predict",
                files={"files": (photos / "red" / "0.png").read_bytes()},
                headers={"Authorization": "Bearer a-long-secret-token"},
            )
            assert answer.status_code == 200 and '"red"' in answer.text
            (root / "data" / "model.ken").unlink()
            assert not is_healthy()
        finally:
            server.kill()
