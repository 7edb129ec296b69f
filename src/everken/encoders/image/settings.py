"""How a ViT, DINOv2 or SigLIP is used, where its files say so plainly."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from everken.encoders.files.pretrained import (
    PROCESSORS,
    TOKENIZER,
    plain_preprocessing,
    read_json,
    reading,
)
from everken.encoders.graph.checkpoint import Checkpoint, is_known, prefix_of, read_config
from everken.encoders.presets import PHOTO_TEMPLATES, backbone_spec
from everken.encoders.spec import EncoderSpec, Preprocessing, TextSettings

# Each one's usual processor, and that one's usual filter by Pillow's number.
_PROCESSORS = {"vit": ("ViT", 2), "dinov2": ("Bit", 3), "siglip": ("Siglip", 3)}
_FILTERS = {2: "bilinear", 3: "bicubic"}


def read_backbone(folder: Path) -> EncoderSpec | None:
    """What `inspect_backbone` would find, without torch. None if that takes running it."""
    if not is_known(folder) or (config := read_config(folder))["model_type"] not in _PROCESSORS:
        return None
    with reading(folder):
        kind, photos = config["model_type"], _preprocessing(folder, config["model_type"])
    if photos is None or (kind != "dinov2" and photos.size != config["image_size"]):
        return None
    weights, dim, text = Checkpoint(folder), config["hidden_size"], None
    if (pooler := f"{prefix_of(config, weights)}pooler.dense.weight") in weights:
        dim = weights.shape(pooler)[0]
    if kind == "siglip" and (folder / TOKENIZER).exists():
        tokens = read_config(folder, "text_config")["max_position_embeddings"]
        text = TextSettings(tokens, lowercase=True, padded=True, templates=PHOTO_TEMPLATES)
    return backbone_spec(dim, photos, text=text)


def _preprocessing(folder: Path, kind: str) -> Preprocessing | None:
    plain, settings = plain_preprocessing(folder), read_json(folder / PROCESSORS[0])
    if plain is None or (folder / PROCESSORS[1]).exists():
        return None
    usual, resample = _PROCESSORS[kind]
    named = settings.get("image_processor_type") or settings.get("feature_extractor_type")
    resample, crops = settings.get("resample", resample), kind == "dinov2"
    steps = {"do_resize": True, "do_rescale": True, "do_normalize": True, "do_center_crop": crops}
    steps_are_usual = all(bool(settings.get(step, on)) == on for step, on in steps.items())
    numbers = (settings.get(key) for key in ("image_mean", "image_std"))
    if not (
        (not named or named.startswith((f"{usual}Image", f"{usual}Feature")))
        and steps_are_usual
        and settings.get("rescale_factor", 1 / 255) == 1 / 255
        and all(isinstance(three, list) and len(three) == 3 for three in numbers)
        and _sides(settings.get("crop_size" if crops else "size", 224)) == {plain.size}
    ):
        return None
    if crops:  # its margin has always been kept, as `match_processor` says
        is_plain = resample == 3 and min(_sides(settings.get("size", 224))) >= plain.size
        return plain if is_plain else None
    return replace(plain, resample=_FILTERS[resample]) if resample in _FILTERS else None


def _sides(size: Any) -> set[int]:
    return set(filter(None, size.values())) if isinstance(size, dict) else {size}
