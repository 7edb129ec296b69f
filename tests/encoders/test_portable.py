"""Portable encoder folders, in the full install. `tests/light` takes them to the light one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import SiglipConfig, SiglipModel

from everken import Classifier, EverkenError
from everken.encoders import identify, open_encoder
from everken.encoders.files.portable import read_portable
from everken.encoders.presets import BUNDLED_PORTABLE
from everken.export import export_encoder

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def siglip(tmp_path_factory, save_tokenizer):
    """A small random image-text model."""
    folder = tmp_path_factory.mktemp("siglip")
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1}
    sizes["num_attention_heads"] = 2
    text = sizes | {"vocab_size": 32, "max_position_embeddings": 12}
    vision = sizes | {"image_size": 32, "patch_size": 8}
    torch.manual_seed(0)
    SiglipModel(SiglipConfig(text_config=text, vision_config=vision)).save_pretrained(folder)
    processor = {
        "image_processor_type": "SiglipImageProcessor",
        "size": {"height": 32, "width": 32},
    }
    processor |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    save_tokenizer(folder)
    return folder


@pytest.fixture
def portable(tmp_path):
    return Path(shutil.copytree(FIXTURES / "portable-v1", tmp_path / "portable"))


def probabilities(model, photos):
    return [one.probability for one in model.predict(photos)]


def test_a_folder_embeds_photos_and_names_as_its_original_does(siglip, photos, tmp_path):
    original = Classifier(tmp_path / "original.ken", encoder=siglip)
    export_encoder(original, tmp_path / "exported")
    export_encoder(Classifier(encoder=tmp_path / "exported"), folder := tmp_path / "again")
    copy = Classifier(tmp_path / "copy.ken", encoder=folder)
    for model in (original, copy):
        model.learn(photos, shots=2)
        model.describe("apple", "granny smith")
    assert probabilities(copy, photos) == pytest.approx(probabilities(original, photos), abs=1e-4)
    names = [model._model.fitted().scorer(np.eye(16))[0] for model in (original, copy)]
    np.testing.assert_allclose(*names, atol=1e-3)
    assert str(siglip.parent).encode() not in b"".join(f.read_bytes() for f in folder.iterdir())

    export_encoder(original, nameless := tmp_path / "nameless", names=False)
    assert sorted(file.name for file in nameless.iterdir()) == ["encoder.onnx", "portable.json"]
    assert not identify(str(nameless)).reads_names
    on_device = Classifier(original.path, encoder=nameless)
    assert on_device.learn(photos / "red" / "5.png", "red").added == {"red": 1}
    with pytest.raises(EverkenError, match="cannot read class names, and this model uses them"):
        on_device.learn(photos / "red" / "4.png", "new")


@pytest.mark.parametrize("name", BUNDLED_PORTABLE)
def test_the_bundled_copy_is_of_the_bundled_weights(name):
    spec = identify(name)
    assert read_portable(BUNDLED_PORTABLE[name]).spec.fingerprint == spec.fingerprint
    side = spec.preprocessing.size
    pixels = list(np.random.default_rng(0).integers(256, size=(3, side, side, 1), dtype=np.uint8))
    in_onnx, in_torch = (
        open_encoder(spec, device).encode(pixels) for device in ("cpu", "torch-cpu")
    )
    np.testing.assert_allclose(in_onnx, in_torch, atol=1e-4)


def test_version_1_keeps_the_fingerprint_and_embeddings_of_its_original(portable):
    expected = json.loads((FIXTURES / "encoder-v1" / "expected.json").read_text())
    pixels = (np.arange(784) % 251).astype(np.uint8).reshape(28, 28, 1)
    assert identify(str(portable)).fingerprint == expected["fingerprint"]
    found = Classifier(encoder=portable).embed(pixels)[0]
    np.testing.assert_allclose(found, expected["embedding"], atol=1e-4)
    padded = [identify(str(one), fit="pad") for one in (portable, FIXTURES / "encoder-v1")]
    assert padded[0].cache_key == padded[1].cache_key != identify(str(portable)).cache_key


@pytest.mark.parametrize(
    "name, spoil, message",
    [
        ("encoder.onnx", lambda data: data[:-9], "damaged or changed; copy or export"),
        ("portable.json", lambda data: data[:-9], "cannot be read"),
        ("portable.json", lambda data: b"[]", "damaged or incomplete"),
        ("portable.json", lambda data: data.replace(b'"version": 1', b'"version": 3'), "newer"),
    ],
)
def test_a_spoilt_folder_is_refused(portable, photos, name, spoil, message):
    (portable / name).write_bytes(spoil((portable / name).read_bytes()))
    with pytest.raises(EverkenError, match=message):
        Classifier(encoder=portable).learn(photos)


def test_a_moved_folder_is_found_again_and_another_is_refused(portable, photos, tmp_path):
    Classifier(path := tmp_path / "m.ken", encoder=portable).learn(photos, shots=2)
    moved = portable.rename(tmp_path / "moved")
    with pytest.raises(EverkenError, match="no such encoder folder"):
        Classifier(path).learn(photos)
    with pytest.raises(EverkenError, match="the model's encoder is"):
        Classifier(path, encoder=BUNDLED_PORTABLE["handwriting"]).learn(photos)
    assert Classifier(path, encoder=moved).learn(photos, shots=3).encoded == 3
    assert Classifier(path).learn(photos).encoded == 9


def test_the_command_writes_a_whole_folder_and_overwrites_nothing(run, portable, photos, tmp_path):
    Classifier(model := tmp_path / "m.ken", encoder=portable).learn(photos, shots=1)
    Classifier(vectors := tmp_path / "v.ken").learn([1.0, 2.0], "only")
    before = sorted(tmp_path.rglob("*"))
    for words, message in [
        ((model, photos, "--encoder-only"), "exists already"),
        ((model, tmp_path / "no" / "such", "--encoder-only"), "no such folder"),
        ((model, tmp_path / "m.onnx", "--no-names"), "is for --encoder-only"),
        ((vectors, tmp_path / "new", "--encoder-only"), "needs no encoder"),
    ]:
        done = run("export", *words)
        assert done.code == 1 and message in done.err and done.err.count("\n") == 1
    assert sorted(tmp_path.rglob("*")) == before
    assert run("export", model, tmp_path / "new", "--encoder-only").out.startswith("Wrote")
    assert identify(str(tmp_path / "new")).fingerprint == identify(str(portable)).fingerprint
