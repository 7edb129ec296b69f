"""Tiny random backbones, each against transformers' own processor and model."""

import hashlib
import json
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torch.nn.functional import normalize

from everken import EverkenError
from everken.encoders import EncoderSpec, identify, open_encoder, relocate, require_same

TRANSFORMER = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}
VIT = TRANSFORMER | {"image_size": 32, "patch_size": 8}
TEXT = TRANSFORMER | {"vocab_size": 32, "max_position_embeddings": 12}
TEXT |= {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
CONVOLUTIONAL = {"hidden_sizes": [8, 16], "depths": [1, 1]}
SQUARE = {"size": {"height": 32, "width": 32}}
CROP = {"crop_size": {"height": 32, "width": 32}}
MARGIN = {"size": {"shortest_edge": 37}} | CROP


class Family(NamedTuple):
    config: dict
    processor: str
    settings: dict
    read: str = "pooler"
    without_margin: dict | None = None
    """For those that keep the whole square: the options that make the processor do so too."""


NO_CROP = SQUARE | {"do_center_crop": False}
FAMILIES = {
    "ViT": Family(VIT, "ViT", SQUARE),
    "ViTMAE": Family(VIT, "ViT", SQUARE | {"resample": 3}, "first"),
    "IJepa": Family(VIT, "ViT", SQUARE | {"resample": 3}, "mean"),
    "Beit": Family(VIT, "Beit", NO_CROP | {"crop_size": {"height": 24, "width": 24}}),
    "Swin": Family(
        {"image_size": 32, "embed_dim": 8, "depths": [1], "num_heads": [2], "window_size": 4},
        "ViT",
        SQUARE | {"resample": 3, "do_normalize": False},
    ),
    "CLIP": Family(
        {"vision_config": VIT, "text_config": TEXT, "projection_dim": 8},
        "CLIP",
        CROP | {"size": {"shortest_edge": 32}},
    ),
    "Siglip": Family(
        {"vision_config": VIT, "text_config": TEXT}, "Siglip", SQUARE | {"resample": 2}
    ),
    "Siglip2": Family(
        {"vision_config": TRANSFORMER | {"patch_size": 8, "num_patches": 16}, "text_config": TEXT},
        "Siglip2",
        {"patch_size": 8, "max_num_patches": 16},
    ),
    "EfficientNet": Family(
        {
            "image_size": 32,
            "width_coefficient": 0.1,
            "depth_coefficient": 0.1,
            "hidden_dim": 128,
            "kernel_sizes": [3],
            "in_channels": [32],
            "out_channels": [16],
            "strides": [1],
            "num_block_repeats": [1],
            "expand_ratios": [1],
        },
        "EfficientNet",
        SQUARE | {"crop_size": {"height": 24, "width": 24}, "resample": 0},
    ),
    "MobileViT": Family(
        {"image_size": 32, "hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7},
        "MobileViT",
        {"size": {"shortest_edge": 72}, "crop_size": {"height": 64, "width": 64}, "resample": 2},
    ),
    "MobileNetV1": Family({"depth_multiplier": 0.05}, "MobileNetV1", MARGIN),
    "PoolFormer": Family(
        CONVOLUTIONAL | {"num_encoder_blocks": 2},
        "PoolFormer",
        CROP | {"size": {"shortest_edge": 32}, "resample": 2},
        "map",
    ),
    "Dinov2": Family(VIT, "Bit", MARGIN, without_margin=NO_CROP),
    "DeiT": Family(
        VIT, "DeiT", CROP | {"size": {"height": 37, "width": 37}}, without_margin=NO_CROP
    ),
    "ResNet": Family(
        CONVOLUTIONAL | {"embedding_size": 8},
        "ConvNext",
        {"size": {"shortest_edge": 32}, "resample": 3},
        without_margin={"crop_pct": 1.0},
    ),
    "ConvNext": Family(
        CONVOLUTIONAL | {"num_stages": 2},
        "ConvNext",
        {"size": {"shortest_edge": 32}, "resample": 3},
        without_margin={"crop_pct": 1.0},
    ),
}


def build(name, folder, **settings):
    """The model and its processor, both also saved in the folder."""
    family = FAMILIES[name]
    torch.manual_seed(0)
    config = getattr(transformers, f"{name}Config")(**family.config)
    model = getattr(transformers, f"{name}Model")(config).eval()
    # As initialised, a deep network gives nearly one embedding for every photo.
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            torch.nn.init.kaiming_normal_(layer.weight)
        elif isinstance(layer, torch.nn.BatchNorm2d):
            layer.reset_parameters()
    model.save_pretrained(folder)
    kind = f"{family.processor}ImageProcessor"
    kind = getattr(transformers, f"{kind}Pil", None) or getattr(transformers, kind)
    processor = kind(**family.settings | settings)
    processor.save_pretrained(folder)
    return model, processor


def noise(side):
    rng = np.random.default_rng(side)
    return Image.fromarray((rng.random((side, side, 3)) * [255, 160, 90]).astype(np.uint8))


def embed(spec, photos, device="torch-cpu"):
    encoder = open_encoder(spec, device)
    return encoder.encode([encoder.prepare(photo, "photo") for photo in photos])


@torch.no_grad()
def by_transformers(name, model, processor, photos):
    family = FAMILIES[name]
    inputs = processor(photos, return_tensors="pt", **family.without_margin or {})
    model.config.mask_ratio = 0.0
    output = getattr(model, "vision_model", model)(*inputs.values())
    hidden = output.last_hidden_state
    read = {
        "pooler": lambda: output.pooler_output.flatten(1),
        "first": lambda: hidden[:, 0],
        "mean": lambda: hidden.mean(1),
        "map": lambda: hidden.mean((2, 3)),
    }
    return normalize(read[family.read]()).numpy()


@pytest.mark.parametrize("name", FAMILIES)
def test_a_backbone_matches_its_processor_on_square_photos(name, tmp_path):
    model, processor = build(name, tmp_path)
    photos = [noise(20), noise(32), noise(101)]
    expected = by_transformers(name, model, processor, photos)
    assert np.abs(expected[0] - expected[2]).max() > 5e-3
    spec = identify(str(tmp_path))
    assert spec.dim == expected.shape[1]
    np.testing.assert_allclose(embed(spec, photos), expected, atol=1e-4)


def version_1_record(folder):
    """What version 1 wrote for a backbone, from the formula that it used."""
    processor = json.loads((folder / "preprocessor_config.json").read_text())
    preprocessing = {
        "size": min(filter(None, (processor.get("crop_size") or processor["size"]).values())),
        "channels": 3,
        "mean": processor.get("image_mean", [0.0] * 3),
        "std": processor.get("image_std", [1.0] * 3),
    }
    parts = [
        [hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()],
        json.loads((folder / "config.json").read_text())["model_type"],
        preprocessing,
        "pooled output or class token, unit length",
        False,
    ]
    record = {
        "name": str(folder),
        "kind": "transformers",
        "dim": identify(str(folder)).dim,
        "preprocessing": preprocessing,
        "revision": None,
        "int8": False,
        "head": "pooled",
        "prior": None,
        "head_settings": {},
        "fingerprint": hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest(),
    }
    return EncoderSpec.from_json(json.dumps(record), "an old model")


@pytest.mark.parametrize("name", ["Dinov2", "ResNet", "CLIP"])
def test_old_and_new_models_of_a_rightly_read_backbone_may_merge(name, tmp_path):
    build(name, tmp_path)
    old, new = version_1_record(tmp_path), identify(str(tmp_path))
    assert old.fingerprint == new.fingerprint
    np.testing.assert_array_equal(embed(old, [noise(50)]), embed(new, [noise(50)]))


@pytest.mark.parametrize("name", ["EfficientNet", "IJepa", "Swin"])
def test_a_model_taught_through_wrong_preprocessing_keeps_it_even_when_moved(name, tmp_path):
    model, _ = build(name, here := tmp_path / "here")
    old = version_1_record(here)
    with pytest.raises(EverkenError, match="prepare photos differently"):
        require_same(old, identify(str(here)), "old.ken")
    moved = relocate(old, str(here.rename(tmp_path / "there")), "old.ken")
    assert moved == replace(old, name=str(tmp_path / "there"))
    side = 24 if name == "EfficientNet" else 32
    pixels = torch.tensor(np.array(noise(50).resize((side, side), Image.Resampling.BICUBIC)))
    output = model((pixels.permute(2, 0, 1)[None] / 255 - 0.5) / 0.5)
    expected = output.last_hidden_state[:, 0] if name == "IJepa" else output.pooler_output
    np.testing.assert_allclose(embed(moved, [noise(50)]), normalize(expected).detach(), atol=1e-5)


def test_a_corrected_filter_alone_leaves_models_mergeable(tmp_path):
    build("ViT", tmp_path)
    old, new = version_1_record(tmp_path), identify(str(tmp_path))
    assert (old.preprocessing.resample, new.preprocessing.resample) == ("bicubic", "bilinear")
    assert old.fingerprint == new.fingerprint
    bicubic = replace(new.preprocessing, resample="bicubic")
    assert new.cache_key != replace(new, preprocessing=bicubic).cache_key
    assert relocate(old, f"{tmp_path}/.", "old.ken") == old


def test_the_same_weights_with_another_processor_are_another_encoder(tmp_path):
    build("ViT", tmp_path / "one")
    build("ViT", tmp_path / "other", image_std=[0.2] * 3)
    with pytest.raises(EverkenError, match="the model's encoder is"):
        relocate(identify(str(tmp_path / "one")), str(tmp_path / "other"), "m.ken")


def test_a_processor_saved_inside_processor_config_is_read(tmp_path):
    model, processor = build("CLIP", tmp_path)
    flat = tmp_path / "preprocessor_config.json"
    nested = {"image_processor": json.loads(flat.read_text()), "processor_class": "CLIPProcessor"}
    (tmp_path / "processor_config.json").write_text(json.dumps(nested))
    flat.unlink()
    expected = by_transformers("CLIP", model, processor, [noise(50)])
    np.testing.assert_allclose(embed(identify(str(tmp_path)), [noise(50)]), expected, atol=1e-4)


def test_what_cannot_be_matched_or_run_is_refused_in_one_line(tmp_path, monkeypatch):
    build("ViT", tmp_path / "oblong", size={"height": 32, "width": 48})
    build("ViT", tmp_path / "misfit", size={"height": 48, "width": 48})
    (tmp_path / "timm").mkdir()
    (tmp_path / "timm" / "config.json").write_text('{"pretrained_cfg": {}}')
    (tmp_path / "timm" / "model.safetensors").touch()
    monkeypatch.setattr("everken.encoders.image.inspection.find_spec", lambda name: None)
    reasons = {
        "oblong": "cannot reproduce what its image processor does",
        "misfit": "cannot run it on a photo",
        "timm": "pip install timm",
        ".": "not an encoder",
    }
    for folder, reason in reasons.items():
        with pytest.raises(EverkenError, match=rf"\A.*{reason}.*\Z"):
            identify(str(tmp_path / folder))


@pytest.mark.parametrize("name", ["Siglip", "CLIP"])
def test_descriptions_score_photos_as_the_model_itself_does(name, tmp_path, save_tokenizer):
    model, processor = build(name, tmp_path)
    assert not identify(str(tmp_path)).reads_names
    tokenizer = save_tokenizer(tmp_path)
    if name == "Siglip":
        tokenizer.enable_padding(length=12, pad_id=1)
    spec, photos = identify(str(tmp_path)), [noise(side) for side in (20, 32, 50, 90)]
    pixels = processor(photos, return_tensors="pt").pixel_values
    for template in spec.text.templates:
        tokens = torch.tensor([tokenizer.encode(template.format("granny smith")).ids])
        with torch.no_grad():
            z = model.get_image_features(pixels).pooler_output
            text = model.get_text_features(tokens).pooler_output[0]
            length = model.vision_model(pixels).pooler_output.norm(dim=1)
        one = replace(spec, text=replace(spec.text, templates=[template]))
        found = embed(spec, photos) @ open_encoder(one).describe(["Granny-Smith"])[0]
        expected = normalize(z @ text / length, dim=0)
        np.testing.assert_allclose(found / np.linalg.norm(found), expected, atol=1e-4)


def test_photos_never_load_the_text_side(tmp_path, save_tokenizer):
    build("Siglip", tmp_path)
    save_tokenizer(tmp_path)
    spec = identify(str(tmp_path))
    (tmp_path / "tokenizer.json").write_text("damaged")
    assert embed(spec, [noise(32)]).shape == (1, 16)
    with pytest.raises(EverkenError, match="its tokenizer is damaged"):
        open_encoder(spec).describe(["milk"])
