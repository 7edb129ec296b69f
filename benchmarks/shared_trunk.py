"""Photos through a ViT without its tuning and with it, for little more than one pass.

The two share the trunk. They run as in training, so in bfloat16 where the hardware has it.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from safetensors.torch import load
from transformers import AttentionInterface

from everken.encoders import open_encoder
from everken.files import replacing
from everken.model.model import Model
from everken.tune.method import METHODS
from everken.tune.networks import tunable

IN_A_FILE, IN_A_BATCH = 500, 8
ROWS = 197 * IN_A_BATCH


def embedded_twice(model, photos, folder):
    """[2, N, D], untuned first. It is kept in `folder` piece by piece, since it takes hours."""
    folder.mkdir(exist_ok=True)
    networks, pieces = _networks(model), []
    for first in range(0, len(photos), IN_A_FILE):
        if not (piece := folder / f"{first}.npy").exists():
            z = _through(networks, photos[first : first + IN_A_FILE])
            with replacing(piece) as file:
                np.save(file, z)
        pieces.append(np.load(piece))
    return np.concatenate(pieces, axis=1)


def _networks(model):
    spec, whole = model.encoder, replace(METHODS["photos"], tokens_kept=1.0)
    untuned, tuned = (tunable(open_encoder(spec.untuned(), "cpu"), "cpu", whole) for _ in range(2))
    if spec.tuning:  # the check may have declined it
        weights = load(Model(model.path).tuning_weights(spec))
        for change in tuned.changes:
            change.load_state_dict({p: weights[f"{change.name}.{p}"] for p in ("up", "down")})
    return _quicker(untuned), _quicker(tuned)


def _quicker(network):
    """The last MLP need see only the class token. In bfloat16, packed weights help too."""
    network.tuned[-1].layernorm_after.register_forward_pre_hook(lambda _, x: x[0][:, :1])
    if network.in_bfloat16:
        AttentionInterface.register("unfused", _attention)
        network.tuned[-1].attention.config._attn_implementation = "unfused"
        for layer in network.blocks.modules():
            if isinstance(layer, torch.nn.Linear):
                packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.data, ROWS)
                layer.forward = partial(_linear, packed, layer.bias)
    return network


def _attention(module, query, key, value, mask, scaling, **unused):
    return ((scaling * query @ key.mT).softmax(-1) @ value).transpose(1, 2), None


def _linear(packed, bias, x):
    return torch.ops.mkldnn._linear_pointwise(x.bfloat16(), packed, bias, "none", [], "")


@torch.no_grad()
def _through(networks, photos):
    encoder, batches = networks[0].encoder, []
    for first in range(0, len(photos), IN_A_BATCH):
        batch = photos[first : first + IN_A_BATCH]
        tokens = networks[0].trunk([encoder.prepare(one.load(), one.source) for one in batch])
        batches.append(torch.stack([network(tokens, torch.Generator()) for network in networks]))
    return torch.cat(batches, dim=1).numpy()
