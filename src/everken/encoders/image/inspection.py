"""Running a vision backbone once, to learn how it must be used or that it cannot be."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from everken.encoders.files.pretrained import CONFIG, TOKENIZER, read_json
from everken.encoders.image.networks import MEAN, UNMASKED, Normalised, Pooled
from everken.encoders.image.processors import match_processor
from everken.encoders.presets import PHOTO_TEMPLATES, backbone_spec
from everken.encoders.runtimes.loading import load_pretrained, loading
from everken.encoders.runtimes.torch_runtime import TorchRuntime
from everken.encoders.spec import EncoderSpec, Preprocessing, TextSettings
from everken.errors import EverkenError

# Those whose photo embedding is the vision side's pooled output, or a linear map of it.
_IMAGE_TEXT_MODELS = ("siglip", "siglip2", "clip", "chinese_clip", "metaclip_2", "altclip")
_CLASS_TOKENS = ("cls_token", "class_token", "class_embedding")


def inspect_backbone(name: str, folder: Path, plain: Preprocessing | None) -> EncoderSpec:
    if "pretrained_cfg" in read_json(folder / CONFIG) and not find_spec("timm"):
        raise EverkenError(f"{name}: this is a timm model, which needs `pip install timm`")
    model, has_pooler = load_pretrained(folder)
    if not hasattr(model, "vision_model") and model.main_input_name != "pixel_values":
        raise EverkenError(f"{name}: not a vision backbone")
    preprocessing = match_processor(name, folder, plain)
    size = preprocessing.size
    pixels = np.random.default_rng(0).integers(256, size=(1, size, size, 3), dtype=np.uint8)
    with loading(name, "run it on a photo alone"):
        pooling = _pooling(Pooled(model, has_pooler, None), size)
        network = TorchRuntime(Normalised(Pooled(model, has_pooler, pooling), preprocessing), "cpu")
        first, second = network(pixels), network(pixels)
    if not np.allclose(first, second, atol=1e-5, equal_nan=True):
        raise EverkenError(f"{name}: it embeds one photo differently each time")
    text = _text_settings(model.config, folder)
    return backbone_spec(first.shape[1], preprocessing, pooling=pooling, text=text)


def _pooling(pooled: Pooled, size: int) -> str | None:
    if pooled.model.config.model_type == "vit_mae":
        return UNMASKED
    with torch.inference_mode():
        output = pooled.output(torch.zeros(1, 3, size, size, dtype=torch.float32))
    if pooled.has_pooler and output.get("pooler_output") is not None:
        return None
    names = [name for name, _ in pooled.model.named_parameters()]
    has_class_token = any(token in name for name in names for token in _CLASS_TOKENS)
    return None if has_class_token or output.last_hidden_state.ndim == 4 else MEAN


def _text_settings(config: Any, folder: Path) -> TextSettings | None:
    if config.model_type not in _IMAGE_TEXT_MODELS or not (folder / TOKENIZER).exists():
        return None
    # RoBERTa's positions start after its padding token's.
    unused = 2 if config.model_type == "altclip" else 0
    return TextSettings(
        config.text_config.max_position_embeddings - unused,
        lowercase=True,
        padded=config.model_type.startswith("siglip"),
        templates=PHOTO_TEMPLATES,
    )
