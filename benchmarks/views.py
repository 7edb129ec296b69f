"""Several poolings of DINOv2-small for each validation photo, for `ideas.py` to compare."""

import numpy as np
from common import CIFAR, FLOWERS, first_of_each_class

from everken.encoders.presets import PRESETS
from everken.sources.images import decode, to_pixels

VALIDATION = {
    "grocery": ("grocery/train", 15),
    "cifar100": (CIFAR.format("train"), 15),
    "flowers": (FLOWERS, 10),
}


def views(options, name):
    """`class` token, mean `patches`, the three `earlier` class tokens, and `flipped`."""
    path = options.cache / f"views-{name}.npz"
    if not path.exists():
        source, count = VALIDATION[name]
        items = list(first_of_each_class(options.data / source, count))
        options.cache.mkdir(parents=True, exist_ok=True)
        np.savez(path, labels=[item.label for item in items], **_encode(items))
    return dict(np.load(path))


def _encode(items):
    import torch
    from transformers import AutoModel

    native = torch.cpu._is_avx512_bf16_supported()
    dtype = torch.bfloat16 if native else torch.float32
    model = AutoModel.from_pretrained(PRESETS["dinov2"].name, dtype=dtype).eval()
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    parts = {"class": [], "patches": [], "earlier": [], "flipped": []}
    for item in items:
        pixels = torch.tensor(to_pixels(decode(item.load(), item.source), 224))
        x = ((pixels / 255 - mean) / std).permute(2, 0, 1)
        with torch.inference_mode():
            out = model(torch.stack([x, x.flip(-1)]).to(dtype), output_hidden_states=True)
            earlier = [model.layernorm(layer[0, 0]) for layer in out.hidden_states[-4:-1]]
        tokens = out.last_hidden_state.float()
        parts["class"].append(tokens[0, 0].clone())
        parts["flipped"].append(tokens[1, 0].clone())
        parts["patches"].append(tokens[0, 1:].mean(0))
        parts["earlier"].append(torch.stack(earlier).float())
    return {name: torch.stack(values).numpy() for name, values in parts.items()}
