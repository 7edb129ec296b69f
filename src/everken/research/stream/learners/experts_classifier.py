"""A mixture of experts as a classifier: all test classes in one model, and an encoder folder."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from everken.heads.base import Hints
from everken.maths.moments import Moments, Statistics, moments_of
from everken.nets.backbones import build_backbone
from everken.nets.episodes import EpisodeSampler, EpisodeShape
from everken.research.compute.randomness import generator
from everken.research.data.images import ImageSet
from everken.research.runs.encoder_folder import save_encoder
from everken.research.stream.experts_head import fit
from everken.research.stream.network.functional import BLOCKS, ConvNet


def export_experts(
    expert: Mapping[str, Any],
    net: ConvNet,
    size: int,
    averaged: Mapping[str, torch.Tensor],
    hints: Hints,
    folder: Path,
    about: Mapping[str, Any],
) -> None:
    """Write an encoder folder whose embedding is every `expert` backbone's, end to end."""
    count = len(averaged["mean"])
    architecture = {"name": "mixture", "expert": expert, "count": count}
    backbone = build_backbone(architecture)
    norms = [layer for layer in backbone.modules() if isinstance(layer, nn.BatchNorm2d)]
    convolutions = [layer for layer in backbone.modules() if isinstance(layer, nn.Conv2d)]
    layers = net.unpack(averaged["mean"])
    for place, (convolution, norm) in enumerate(zip(convolutions, norms, strict=True)):
        k, block = divmod(place, BLOCKS)
        kernel = layers[f"kernel{block}"][k].permute(0, 3, 1, 2)
        zeros = {name: torch.zeros_like(v) for name, v in convolution.state_dict().items()}
        convolution.load_state_dict(zeros | {"weight": kernel})
        mean, variance = averaged["statistics"][k, block]
        affine = {"weight": layers[f"scale{block}"][k], "bias": layers[f"shift{block}"][k]}
        statistics = {"running_mean": mean, "running_var": variance}
        norm.load_state_dict(norm.state_dict() | affine | statistics)
    save_encoder(
        folder,
        backbone.state_dict(),
        architecture=architecture,
        size=size,
        channels=3,
        dim=count * net.dim,
        mean=[0.5] * 3,
        std=[0.5] * 3,
        prior=hints.prior,
        head="experts",
        head_settings=hints.settings,
        about=about,
    )


def learn_all_classes(
    embed: Callable[[torch.Tensor], torch.Tensor],
    hints: Hints,
    tests: Mapping[str, ImageSet],
    shape: EpisodeShape,
) -> dict[str, Any]:
    """Teach the classifier's head one data set after another, `shape.shots` images a class.

    `accuracy[t]` has each data set taught so far, judged among all the classes taught so far.
    """
    taught: list[Moments] = []
    queries: list[tuple[np.ndarray, np.ndarray]] = []
    accuracy, classes = [], [0]
    for name, images in tests.items():
        ways = int((images.counts >= shape.shots + shape.queries).sum())
        sampler = EpisodeSampler(
            images.counts, EpisodeShape(ways, shape.shots, shape.queries), name
        )
        pixels = images.pixels[sampler.draw(generator("all classes"))[1]]
        z = torch.cat(embed(pixels).unbind(1), -1).double().cpu().numpy()
        support, query = (part.reshape(-1, z.shape[-1]) for part in np.split(z, [shape.shots], 1))
        taught.append(moments_of(support, np.arange(ways).repeat(shape.shots), ways))
        queries.append((query, classes[-1] + np.arange(ways).repeat(shape.queries)))
        classes.append(classes[-1] + ways)
        scorer = fit(Statistics(Moments(*map(np.concatenate, zip(*taught, strict=True)))), hints)
        correct = [scorer(query).scores.argmax(-1) == labels for query, labels in queries]
        accuracy.append([round(float(hits.mean()), 4) for hits in correct])
    return {"all_classes": {"classes": classes[1:], "accuracy": accuracy}}
