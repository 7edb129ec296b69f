"""The graphs that everken writes against transformers, and which models run them in 8 bits."""

import json
import shutil
import stat
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image
from safetensors.numpy import load_file, save, save_file

from everken import Classifier, EverkenError
from everken.encoders import can_be_tuned, identify, open_encoder, relocate, remove_graphs
from everken.encoders.files.pretrained import plain_preprocessing
from everken.encoders.image.inspection import inspect_backbone
from everken.encoders.image.pretrained import HubImageEncoder
from everken.encoders.image.settings import read_backbone
from everken.encoders.presets import PRESETS, measured_preset
from everken.export import export_encoder
from everken.export.encoder import write_portable
from everken.inference.fitted import FittedModel

SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
WIDE = SIZES | {"intermediate_size": 128}
WORDS = WIDE | {"vocab_size": 32, "max_position_embeddings": 160}
PATCHES = WIDE | {"image_size": 28, "patch_size": 7}
# Each one's class in transformers, and its config.
TINY = {
    "dinov2": ("Dinov2Model", SIZES | {"image_size": 49, "patch_size": 8}),
    "siglip2": (
        "SiglipModel",
        {"text_config": WORDS | {"max_position_embeddings": 12}, "vision_config": PATCHES},
    ),
    "vit": ("ViTModel", PATCHES | {"qkv_bias": False}),
    "vit classifier": ("ViTForImageClassification", PATCHES),
    "text": ("BertModel", WORDS),
    "text-large": ("MPNetModel", WORDS),
    "roberta": ("XLMRobertaForMaskedLM", WORDS | {"hidden_act": "gelu_new"}),
    "distilbert": ("DistilBertModel", {"dim": 64, "n_layers": 2, "n_heads": 2, "hidden_dim": 128}),
}
MEASURED = ("dinov2", "siglip2", "text", "text-large")
RNG = np.random.default_rng(0)
PHOTOS = [Image.fromarray(RNG.integers(256, size=(28, 28, 3), dtype=np.uint8)) for _ in range(3)]
PHOTOS += [Image.new("RGB", (28, 28), colour) for colour in ("black", "white", "red")]
TEXTS = ["my card has not arrived", "hello", "top up <pad> card", "milk", "a photo of milk " * 36]


@pytest.fixture(scope="module")
def folders(tmp_path_factory, save_tokenizer):
    """A tiny random network of each kind, in which no weight keeps a neutral value."""
    torch.manual_seed(0)
    root = tmp_path_factory.mktemp("graphs")
    for name, (kind, settings) in TINY.items():
        kind, folder = getattr(transformers, kind), root / name
        model = kind(kind.config_class(**settings))
        for weight in model.parameters():
            weight.data += torch.randn_like(weight) / 10
        model.save_pretrained(folder)
        tokenizer = save_tokenizer(folder)
        tokenizer.add_special_tokens(["<pad>"])
        tokenizer.save(str(folder / "tokenizer.json"))
        if model.main_input_name == "pixel_values" or name == "siglip2":
            shape = {"crop_size" if name == "dinov2" else "size": {"height": 28, "width": 28}}
            shape |= {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.4, 0.5]}
            (folder / "preprocessor_config.json").write_text(json.dumps(shape))
            continue
        modules = [{"path": "", "type": "Transformer"}, {"path": "1_Pooling", "type": "Pooling"}]
        (folder / "modules.json").write_text(json.dumps(modules))
        (folder / "1_Pooling").mkdir()
        pooling = {"word_embedding_dimension": 64, "pooling_mode_mean_tokens": True}
        (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    return {name: str(root / name) for name in TINY}


@pytest.fixture
def tiny(folders, monkeypatch, tmp_path):
    """The folders, some taken for measured encoders. Their statistics are made up."""
    rng = np.random.default_rng(0)
    monkeypatch.setattr("everken.encoders.graph.layers.STATISTICS", tmp_path)
    for name in MEASURED:
        preset = replace(PRESETS[name], fingerprints=(identify(folders[name]).fingerprint,))
        monkeypatch.setitem(PRESETS, name, preset)
        statistics = {}
        for key, weight in load_file(Path(folders[name], "model.safetensors")).items():
            if weight.ndim == 2:
                layer, width = key.removesuffix(".weight"), weight.shape[1]
                statistics[f"{layer}.mean"] = rng.normal(size=width) / 5
                if width == 64:
                    statistics[f"{layer}.scale"] = rng.uniform(1, 2, width) / 32
        save_file(statistics, tmp_path / f"{name}.safetensors")
    return folders


def exactly(name, device="cpu"):
    return open_encoder(replace(identify(str(name)), fast=False), device)


def embed(encoder):
    examples = TEXTS if encoder.spec.reads == "text" else PHOTOS
    return encoder.encode([encoder.prepare(one, "example") for one in examples])


@pytest.mark.parametrize("name", TINY)
def test_each_graph_matches_transformers(name, folders, convert_here):
    graph, in_torch = (exactly(folders[name], device) for device in ("cpu", "torch-cpu"))
    np.testing.assert_allclose(embed(graph), embed(in_torch), atol=1e-5)
    onnx.checker.check_model(model := graph.to_onnx(), full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    assert not convert_here


@pytest.mark.parametrize("name", MEASURED)
def test_8_bits_stay_close_and_do_not_depend_on_the_batch(name, tiny):
    rounded, exact = open_encoder(identify(tiny[name]), "cpu"), exactly(tiny[name])
    assert 2e-4 < np.abs(embed(rounded) - embed(exact)).max() < 0.02
    examples = TEXTS if rounded.spec.reads == "text" else PHOTOS
    prepared = [rounded.prepare(one, "example") for one in examples]
    np.testing.assert_array_equal(embed(rounded), [rounded.encode([one])[0] for one in prepared])
    exported = onnxruntime.InferenceSession(rounded.to_onnx().SerializeToString())
    together = exported.run(None, rounded.inputs(prepared))[0]
    np.testing.assert_allclose(together, embed(rounded), atol=2e-3)
    names = ["Granny-Smith", "milk"]
    if rounded.spec.reads_names:
        assert 2e-4 < np.abs(rounded.describe(names) - exact.describe(names)).max() < 0.02


@pytest.mark.parametrize(
    ("name", "changes", "is_plain"),
    [
        *((name, {}, True) for name in ("dinov2", "siglip2", "vit", "vit classifier")),
        ("vit", {"size": 28, "resample": 3, "feature_extractor_type": "ViTFeatureExtractor"}, True),
        ("siglip2", {"resample": 2, "image_processor_type": "SiglipImageProcessor"}, True),
        ("dinov2", {"size": {"shortest_edge": 32}}, True),
        ("dinov2", {"resample": 2}, False),
        ("vit", {"do_normalize": False}, False),
        ("vit", {"rescale_factor": 0.5}, False),
        ("vit", {"image_processor_type": "BitImageProcessor"}, False),
    ],
)
def test_settings_are_read_as_running_the_backbone_finds_them(
    name, changes, is_plain, folders, tmp_path
):
    folder = shutil.copytree(folders[name], tmp_path / "copy")
    file = folder / "preprocessor_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
    expected = inspect_backbone(name, folder, plain_preprocessing(folder)) if is_plain else None
    assert read_backbone(folder) == expected


def test_shards_in_bfloat16_are_read(folders, tmp_path):
    folder = shutil.copytree(folders["vit"], tmp_path / "copy")
    model = transformers.ViTModel.from_pretrained(folders["vit"], dtype=torch.bfloat16)
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder, max_shard_size="50KB")
    assert exactly(folder).is_written
    np.testing.assert_allclose(
        *(embed(exactly(folder, one)) for one in ("cpu", "torch-cpu")), atol=1e-5
    )


@pytest.mark.parametrize("name", ["siglip2", "text"])
def test_a_tuned_graph_is_that_of_the_changed_weights(name, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("EVERKEN_CACHE", str(cache := tmp_path / "cache"))
    weights = load_file(Path(tiny[name], "model.safetensors"))
    *_, low, full = (key for key, one in sorted(weights.items()) if one.shape == (128, 64))
    up, down, whole = (RNG.normal(size=one) / 5 for one in ((128, 2), (2, 64), (128, 64)))
    tuning = save({f"{low}.up": up, f"{low}.down": down, full: whole})
    weights |= {low: weights[low] + up @ down, full: weights[full] + whole}
    changed = shutil.copytree(tiny[name], tmp_path / "changed")
    weights = {key: torch.tensor(one, dtype=torch.float32) for key, one in weights.items()}
    safetensors.torch.save_file(weights, changed / "model.safetensors")
    expected, spec = embed(exactly(changed, "torch-cpu")), identify(tiny[name]).tuned(tuning)

    assert can_be_tuned(spec) and not can_be_tuned(identify("handwriting"))
    for wrong in (None, save({})):
        with pytest.raises(EverkenError, match="changes that tune this encoder are missing"):
            open_encoder(spec, tuning=wrong).load()
    exact = open_encoder(replace(spec, fast=False), "torch-cpu", lambda: tuning)
    np.testing.assert_allclose(embed(exact), expected, atol=1e-5)
    assert 2e-4 < np.abs(embed(open_encoder(spec, tuning=tuning)) - expected).max() < 0.02
    (folder,) = (cache / "graphs").iterdir()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    remove_graphs(spec)
    assert not folder.exists()

    write_portable(open_encoder(spec, tuning=tuning), tmp_path / "portable", names=False, like=None)
    for one in (spec, spec.untuned()):
        moved = open_encoder(relocate(one, str(tmp_path / "portable"), "a model"))
        np.testing.assert_array_equal(embed(moved), embed(open_encoder(one, "cpu", tuning)))
    with pytest.raises(EverkenError, match="the model's encoder is"):
        relocate(spec.tuned(b"another"), str(tmp_path / "portable"), "a model")


@pytest.mark.parametrize(
    ("tuning", "message"),
    [
        (save({"layernorm.bias": np.ones(3)}), "does not fit"),
        (save({"other": np.ones(3)}), "does not fit"),
        (save({}, {"everken_tuning": "2"}), "newer everken"),
        (save({"layernorm.bias": np.ones(64)})[:-1], "damaged"),
    ],
)
def test_a_wrong_tuning_is_refused(tuning, message, folders):
    with pytest.raises(EverkenError, match=message):
        open_encoder(identify(folders["vit"]).tuned(tuning), tuning=tuning).load()


def test_a_portable_folder_has_the_arithmetic_that_it_was_exported_in(tiny, photos, tmp_path):
    for exact in (False, True):
        original = Classifier(encoder=tiny["siglip2"], device="cpu", exact=exact)
        export_encoder(original, folder := tmp_path / str(exact))
        copy, names = open_encoder(identify(str(folder))), ["milk"]
        own = open_encoder(replace(identify(tiny["siglip2"]), fast=not exact), "cpu")
        assert copy.spec.cache_key == own.spec.cache_key
        np.testing.assert_array_equal(embed(copy), embed(own))
        np.testing.assert_array_equal(copy.describe(names), own.describe(names))
    with pytest.raises(EverkenError, match="holds an 8-bit graph"):
        Classifier(encoder=tmp_path / "False", exact=True).learn(photos)


def test_only_measured_encoders_are_fast_with_any_fit(tiny, tiny_encoder):
    assert identify(tiny["dinov2"], fit="pad").fast
    assert not identify(str(tiny_encoder)).fast and not identify("handwriting").fast


def test_a_damaged_or_unwritable_cache_costs_only_time(tiny, tmp_path, monkeypatch):
    spec = identify(tiny["dinov2"])
    monkeypatch.setenv("EVERKEN_CACHE", str(tmp_path))
    monkeypatch.setattr("everken.encoders.runtimes.graph_cache._LARGE", 4096)
    expected = embed(open_encoder(spec, "cpu"))
    for suffix in ("onnx", "weights"):
        (cached,) = tmp_path.glob(f"graphs/*/*.{suffix}")
        whole = cached.read_bytes()
        for damaged in (whole[:-1], whole[:50], b""):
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


def test_a_model_keeps_its_arithmetic_until_a_lesson_is_told_otherwise(tiny, photos, tmp_path, run):
    path, photo = tmp_path / "m.ken", photos / "red" / "0.png"
    exact = Classifier(encoder=tiny["dinov2"], device="torch-cpu", exact=True).embed(PHOTOS[0])
    in_float32 = Classifier(encoder=tiny["dinov2"], exact=True).embed(photo)
    quick = Classifier(encoder=tiny["dinov2"], device="cpu").embed(photo)
    assert 0 < np.abs(quick - in_float32).max() < 0.02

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
    np.testing.assert_allclose(Classifier(path, exact=True).embed(PHOTOS[0]), exact, atol=1e-5)
    refused = run(
        "learn", tmp_path / "n.ken", photos, "--encoder", tiny["dinov2"], "--int8", "--exact"
    )
    assert refused.code == 1 and "either --exact or --int8" in refused.err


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


def test_a_released_model_is_not_fast():
    released = Path(__file__).parents[1] / "fixtures" / "release-0.1" / "hub.ken"
    spec = Classifier(released).encoder
    assert measured_preset(spec) == "dinov2" and not spec.fast


def test_the_measured_encoders_are_the_short_names(data):
    assert [measured_preset(identify(name)) for name in MEASURED[:3]] == list(MEASURED[:3])


def test_the_default_encoder_matches_float32_and_imports_no_torch(data, tmp_path):
    photo = min((data / "grocery" / "validation").glob("*/*.jpg"))
    exact = Classifier(device="torch-cpu", exact=True).embed(photo)[0]
    program = (
        "import sys, everken\n"
        "everken.Classifier(device='cpu').embed(sys.argv[1], out=sys.argv[2])\n"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, photo, tmp_path / "z.npz"], check=True)
    assert np.load(tmp_path / "z.npz")["embeddings"][0] @ exact > 0.998


@pytest.mark.parametrize("name", MEASURED)
def test_no_pair_of_products_can_pass_16_bits_as_it_would_without_vnni(name, tiny):
    constants = open_encoder(identify(tiny[name])).to_onnx().graph.initializer
    arrays = map(onnx.numpy_helper.to_array, constants)
    weights = [one.astype(int) for one in arrays if one.dtype == np.int8 and one.ndim == 2]
    assert len(weights) >= 8
    assert max(255 * np.abs(one[::2] + one[1::2]).max() for one in weights) < 2**15


@pytest.mark.parametrize("name", ["siglip2", "dinov2"])
def test_blank_and_saturated_photos_stay_close_in_8_bits(name, data):
    rows, columns = np.indices((224, 224))
    patterns = (0 * rows, 0 * rows + 1, rows % 2, (rows + columns) % 2)
    photos = [np.uint8(255 * np.dstack([pattern] * 3)) for pattern in patterns]
    rounded, exact = (
        open_encoder(identify(name), "cpu").encode(photos),
        exactly(name).encode(photos),
    )
    assert (rounded * exact).sum(axis=1).min() > 0.97
