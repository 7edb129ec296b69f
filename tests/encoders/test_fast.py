"""The fast path's networks against transformers, and which models take it."""

import json
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from everken import Classifier, EverkenError
from everken.encoders import fast, identify, open_encoder
from everken.encoders.check import check_encoder
from everken.encoders.fast.architectures import MEASURED, Architecture
from everken.encoders.image.pretrained import HubImageEncoder
from everken.encoders.presets import PRESETS
from everken.inference.fitted import FittedModel

pytestmark = pytest.mark.skipif(
    not fast.instructions.supported(), reason="the fast path needs x86 with AVX2"
)
SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
TINY = {
    "dinov2": Architecture("Dinov2", 2, 1e-6, "gelu", 7),
    "siglip2": Architecture("SiglipVision", 2, 1e-6, "gelu_pytorch_tanh", 7),
    "text": Architecture("MeanBert", 2, 1e-12, "gelu"),
}
RNG = np.random.default_rng(0)
PHOTOS = [Image.fromarray(RNG.integers(256, size=(28, 28, 3), dtype=np.uint8)) for _ in range(3)]
TEXTS = ["my card has not arrived", "hello", "top up my card"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory, save_tokenizer):
    """A tiny random network of each kind, in which no weight keeps a neutral value."""
    torch.manual_seed(0)
    root, sizes = tmp_path_factory.mktemp("fast"), SIZES | {"intermediate_size": 128}
    words = sizes | {"vocab_size": 32, "max_position_embeddings": 12}
    configs = {
        "dinov2": transformers.Dinov2Config(**SIZES, image_size=49, patch_size=7),
        "siglip2": transformers.SiglipConfig(
            text_config=words, vision_config=sizes | {"image_size": 28, "patch_size": 7}
        ),
        "text": transformers.BertConfig(**words),
    }
    for name, config in configs.items():
        model = transformers.AutoModel.from_config(config)
        for weight in model.parameters():
            weight.data += torch.randn_like(weight) / 10
        model.save_pretrained(root / name)
        save_tokenizer(root / name)
    for name in ("dinov2", "siglip2"):
        shape = {"size": {"height": 28, "width": 28}, "image_std": [0.3, 0.4, 0.5], "resample": 3}
        transformers.SiglipImageProcessor(**shape).save_pretrained(root / name)
    modules = [{"path": "", "type": "Transformer"}, {"path": "1_Pooling", "type": "Pooling"}]
    (root / "text/modules.json").write_text(json.dumps(modules))
    (root / "text/1_Pooling").mkdir()
    pooling = {"word_embedding_dimension": 64, "pooling_mode_mean_tokens": True}
    (root / "text/1_Pooling/config.json").write_text(json.dumps(pooling))
    return {name: str(root / name) for name in configs}


@pytest.fixture
def tiny(folders, monkeypatch):
    """The folders, taken for measured encoders."""
    for name, folder in folders.items():
        for int8 in (False, True):
            monkeypatch.setitem(MEASURED, identify(folder, int8).fingerprint, TINY[name])
    return folders


def embed(encoder):
    examples = TEXTS if encoder.spec.reads == "text" else PHOTOS
    return encoder.encode([encoder.prepare(one, "example") for one in examples])


@pytest.mark.parametrize("name", TINY)
def test_each_network_matches_transformers(name, tiny, convert_here):
    quick, exact = (open_encoder(identify(tiny[name]), device) for device in ("cpu", "torch-cpu"))
    in_int8 = open_encoder(identify(tiny[name], int8=True))
    assert quick.is_fast and in_int8.is_fast and not exact.is_fast
    np.testing.assert_allclose(embed(quick), embed(exact), atol=2e-4)
    assert 2e-4 < np.abs(embed(in_int8) - embed(exact)).max() < 0.02
    if quick.spec.reads_names:
        names = ["Granny-Smith", "milk"]
        np.testing.assert_allclose(quick.describe(names), exact.describe(names), atol=2e-4)
    assert not convert_here


@pytest.mark.filterwarnings("ignore::everken.EverkenWarning")
def test_a_text_does_not_depend_on_its_batch_even_in_int8(tiny):
    encoder = open_encoder(identify(tiny["text"], int8=True))
    alone = [encoder.encode([encoder.prepare(text, "text")])[0] for text in TEXTS]
    np.testing.assert_array_equal(embed(encoder), alone)
    check_encoder(tiny["text"], export=False)


def test_only_measured_encoders_are_fast_with_any_fit(tiny, tiny_encoder):
    assert identify(tiny["dinov2"], fit="pad").fast
    assert not identify(str(tiny_encoder)).fast and not identify("handwriting").fast


def test_a_damaged_or_unwritable_cache_costs_only_time(tiny, tmp_path, monkeypatch):
    spec = identify(tiny["dinov2"])
    monkeypatch.setenv("EVERKEN_CACHE", str(tmp_path))
    expected = embed(open_encoder(spec, "cpu"))
    (cached,) = (tmp_path / "kernels").iterdir()
    whole = cached.read_bytes()
    for damaged in (whole[:-1], whole[:50], b"", b"not an array"):
        cached.unlink()
        cached.write_bytes(damaged)
        np.testing.assert_array_equal(embed(open_encoder(spec, "cpu")), expected)
        assert cached.read_bytes() == whole
    monkeypatch.setenv("EVERKEN_CACHE", str(cached))
    np.testing.assert_array_equal(embed(open_encoder(spec, "cpu")), expected)


def test_a_folder_that_has_changed_is_refused_though_its_weights_are_cached(tiny, tmp_path):
    spec = identify(str(shutil.copytree(tiny["dinov2"], tmp_path / "copy")))
    embed(open_encoder(spec, "cpu"))
    shutil.copy(Path(tiny["siglip2"], "model.safetensors"), spec.name)
    with pytest.raises(EverkenError, match="the model's encoder is"):
        embed(open_encoder(spec, "cpu"))


def test_a_model_keeps_its_arithmetic_until_a_lesson_is_told_otherwise(
    tiny, photos, tmp_path, run, monkeypatch
):
    monkeypatch.setattr(HubImageEncoder, "converts", False)
    path, photo = tmp_path / "m.ken", photos / "red" / "0.png"
    exact = Classifier(encoder=tiny["dinov2"], device="torch-cpu", exact=True).embed(PHOTOS[0])
    in_float32 = Classifier(encoder=tiny["dinov2"], exact=True).embed(photo)
    quick = Classifier(encoder=tiny["dinov2"], device="cpu").embed(photo)
    assert 0 < np.abs(quick - in_float32).max() < 2e-4

    def arithmetic(**options):
        found = Classifier(path, device="cpu", **options).embed(photo)
        return "fast" if np.array_equal(found, quick) else "exact"

    assert run("learn", path, photos / "red", "--encoder", tiny["dinov2"], "--exact").code == 0
    assert (arithmetic(), arithmetic(exact=False), arithmetic()) == ("exact", "fast", "exact")
    assert run("learn", path, photos / "blue").code == 0
    assert arithmetic() == "exact"
    assert run("learn", path, photos / "green", "--fast").code == 0
    assert (arithmetic(), arithmetic(exact=True)) == ("fast", "exact")
    assert "(fast, width 64" in run("info", path).out
    np.testing.assert_allclose(Classifier(path, exact=True).embed(PHOTOS[0]), exact, atol=1e-6)
    refused = run(
        "learn", tmp_path / "n.ken", photos, "--encoder", tiny["dinov2"], "--int8", "--exact"
    )
    assert refused.code == 1 and "cannot take --exact" in refused.err


def test_a_prediction_calibrates_while_its_photo_is_encoded(tiny, photos, monkeypatch):
    model, calibrated = Classifier(encoder=tiny["dinov2"], device="cpu"), threading.Event()
    model.learn(photos)
    calibrate, encode = FittedModel.calibration.fget, HubImageEncoder.encode

    def encode_late(self, prepared):
        assert calibrated.wait(20)
        return encode(self, prepared)

    announcing = property(lambda self: calibrated.set() or calibrate(self))
    monkeypatch.setattr(FittedModel, "calibration", announcing)
    monkeypatch.setattr(HubImageEncoder, "encode", encode_late)
    assert model.predict(Image.new("RGB", (28, 28), (200, 40, 40)))[0].label == "red"


def test_a_processor_without_the_kernels_runs_float32(tiny, monkeypatch):
    spec = identify(tiny["dinov2"])
    monkeypatch.setattr(HubImageEncoder, "converts", False)
    monkeypatch.setattr(fast.instructions, "supported", list)
    expected = embed(open_encoder(replace(spec, fast=False), "cpu"))
    np.testing.assert_array_equal(embed(open_encoder(spec, "cpu")), expected)
    monkeypatch.setenv("EVERKEN_INSTRUCTIONS", "avx2")
    with pytest.raises(EverkenError, match="'avx2', and this processor has none"):
        open_encoder(spec, "cpu").load()


def test_a_released_model_is_not_fast():
    released = Path(__file__).parents[1] / "fixtures" / "release-0.1" / "hub.ken"
    spec = Classifier(released).encoder
    assert fast.architecture_of(spec) and not open_encoder(spec).is_fast


def test_the_measured_encoders_are_the_short_names(data):
    found = {identify(name, int8).fingerprint for name in PRESETS for int8 in (False, True)}
    assert found == set(MEASURED)


def test_the_default_encoder_matches_float32_and_imports_neither_torch_nor_onnx(data, tmp_path):
    photo = min((data / "grocery" / "validation").glob("*/*.jpg"))
    exact = Classifier(device="torch-cpu", exact=True).embed(photo)[0]
    program = (
        "import sys, everken\n"
        "everken.Classifier(device='cpu').embed(sys.argv[1], out=sys.argv[2])\n"
        "assert not {'torch', 'onnx', 'onnxruntime', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, photo, tmp_path / "z.npz"], check=True)
    assert np.load(tmp_path / "z.npz")["embeddings"][0] @ exact > 0.99999
