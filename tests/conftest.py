import copy
import json
import logging
import os
import sys
import uuid
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from PIL import Image

import everken  # noqa: F401  (it turns off the Hub client's telemetry, so it must come first)

settings.register_profile(
    "everken",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("everken")
os.environ.setdefault("EVERKEN_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "everken"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call():
    """Given pytest's log handlers, torch would print every graph that it traces into them."""
    logging.getLogger("torch.__trace").handlers.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A test on real data skips if it cannot download its encoder."""
    report = yield
    reason = str(call.excinfo.value) if call.excinfo else ""
    if "data" in item.fixturenames and "cannot download this encoder" in reason:
        report.outcome, report.longrepr = "skipped", (str(item.path), item.location[1], reason)
    return report


@pytest.fixture(autouse=True)
def _no_hub(request, tmp_path_factory, monkeypatch):
    """Only a test on real data may use the Hub or its cache. Others name a small encoder."""
    from huggingface_hub import constants

    if "data" not in request.fixturenames:
        empty = str(tmp_path_factory.getbasetemp() / "no-hub")
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setenv("HF_HUB_CACHE", empty)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", empty)


@pytest.fixture(autouse=True)
def _same_draws_in_any_order(request, monkeypatch):
    """A module's `RNG` starts afresh, since workers share its tests out differently each run."""
    if hasattr(request.module, "RNG"):
        monkeypatch.setattr(request.module, "RNG", copy.deepcopy(request.module.RNG))


@pytest.fixture(autouse=True)
def _empty_embedding_cache(tmp_path_factory, monkeypatch):
    """Converted encoders stay shared, but no test may find another's embeddings."""
    from everken.store import cache

    folder = tmp_path_factory.getbasetemp() / "caches" / uuid.uuid4().hex
    monkeypatch.setattr(cache, "cache_folder", lambda: folder)


@pytest.fixture(autouse=True)
def convert_here(monkeypatch):
    """The converter runs in this process, which pays for importing torch only once."""

    def run_converter(spec, folder):
        from everken.encoders.converter import main

        calls.append(spec)
        return main(spec.to_json(), str(folder)), "see the captured output"

    calls = []
    monkeypatch.setattr("everken.encoders.runtimes.graph_cache._run_converter", run_converter)
    return calls


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets."""
    if not os.environ.get("EVERKEN_DATA"):
        pytest.skip("set EVERKEN_DATA to the folder of data sets (see docs/how-to/develop.md)")
    return Path(os.environ["EVERKEN_DATA"]).resolve()


@pytest.fixture(scope="session")
def base_python():
    """The command for a base install's Python, kept from seeing this one's packages."""
    if not os.environ.get("EVERKEN_BASE"):
        pytest.skip("set EVERKEN_BASE to a base install's environment, as `make test` does")
    return [Path(os.environ["EVERKEN_BASE"]).resolve() / "bin" / "python", "-I"]


@pytest.fixture
def portable_dinov2(data, tmp_path):
    from everken import Classifier
    from everken.export import export_encoder

    export_encoder(Classifier(encoder="dinov2"), folder := tmp_path / "portable-dinov2")
    return folder


@pytest.fixture
def run(capsys, monkeypatch):
    """Run the command in this process, and give its exit code, stdout and stderr."""
    from everken.cli.app import main

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["everken", *map(str, words)])
        with warnings.catch_warnings(action="always"), pytest.raises(SystemExit) as exit:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=exit.value.code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A small random DINOv2 in a folder, which takes a Hub encoder's whole path."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    folder = tmp_path_factory.mktemp("tiny-encoder")
    torch.manual_seed(0)
    config = Dinov2Config(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=28, patch_size=14
    )
    config.initializer_range = 0.2
    Dinov2Model(config).save_pretrained(folder)
    preprocessing = {"crop_size": 28, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return folder


@pytest.fixture
def photos(tmp_path):
    """Class folders red, green and blue, with six noisy photos each."""
    rng = np.random.default_rng(0)
    for label, colour in {
        "red": (200, 40, 40),
        "green": (40, 200, 40),
        "blue": (40, 40, 200),
    }.items():
        (tmp_path / "photos" / label).mkdir(parents=True)
        for number in range(6):
            pixels = rng.normal(colour, 25, (28, 28, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(tmp_path / "photos" / label / f"{number}.png")
    return tmp_path / "photos"


@pytest.fixture(scope="session")
def clusters():
    """Make embeddings and labels, `shots` for each of `classes` fixed Gaussian clusters."""

    def clusters(classes, shots, dim=16, seed=0, apart=1.0):
        centres = np.random.default_rng(1234).normal(size=(classes, dim)) * apart
        numbers = np.repeat(np.arange(classes), shots)
        noise = np.random.default_rng(seed).normal(size=(len(numbers), dim))
        return (centres[numbers] + noise).astype(np.float32), np.char.add("c", numbers.astype(str))

    return clusters
