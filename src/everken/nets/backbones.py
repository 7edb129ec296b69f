"""Backbones from normalised images [N,C,H,W] to embeddings [N,D], described by plain JSON."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from everken.errors import EverkenError, cause
from everken.nets.folded import FoldedStart
from everken.nets.gated import GatedTowers
from everken.nets.resnet import RESNET12_WIDTHS, ResNet12
from everken.registry import Registry

Architecture = Mapping[str, Any]
OML_STRIDES = (2, 1, 2, 1, 2, 2)


class Mixture(nn.Module):
    """Several backbones side by side, their embeddings joined."""

    def __init__(self, experts: Sequence[nn.Module]) -> None:
        super().__init__()
        self.experts = nn.ModuleList(experts)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([expert(x) for expert in self.experts], dim=1)


def _convolutions(architecture: Architecture, bias: bool = True) -> list[nn.Conv2d]:
    widths = architecture.get("widths", (64, 64, 64, 64))
    inputs = [architecture["channels"], *widths[:-1]]
    return [nn.Conv2d(i, o, 3, padding=1, bias=bias) for i, o in zip(inputs, widths, strict=True)]


def _kaiming(convolution: nn.Conv2d) -> nn.Conv2d:
    nn.init.kaiming_normal_(convolution.weight)
    if convolution.bias is not None:
        nn.init.zeros_(convolution.bias)
    return convolution


def _conv4(architecture: Architecture) -> nn.Module:
    """The paper's. Pooling before ReLU is the same function, on a quarter of the values."""
    layers: list[nn.Module] = []
    for convolution in _convolutions(architecture):
        norm = nn.BatchNorm2d(convolution.out_channels)
        layers += [_kaiming(convolution), norm, nn.MaxPool2d(2), nn.ReLU(inplace=True)]
    return FoldedStart(*layers, nn.Flatten())


def _conv4_lean(architecture: Architecture) -> nn.Module:
    """Ours. It pools before batch norm, keeps odd rows and columns, and has no last ReLU."""
    layers: list[nn.Module] = []
    for convolution in _convolutions(architecture, bias=False):
        norm = nn.BatchNorm2d(convolution.out_channels)
        layers += [convolution, nn.MaxPool2d(2, ceil_mode=True), norm, nn.ReLU(inplace=True)]
    # Classes start about as far apart as the training prior expects.
    nn.init.constant_(norm.weight, 1.5)
    return nn.Sequential(*layers[:-1], nn.Flatten())


def _oml(architecture: Architecture) -> nn.Module:
    widths = architecture["widths"]
    if len(widths) != len(OML_STRIDES):
        raise EverkenError(f"OML's backbone has six layers, so it needs six widths, not {widths}")
    layers: list[nn.Module] = []
    inputs = [architecture["channels"], *widths[:-1]]
    for before, width, stride in zip(inputs, widths, OML_STRIDES, strict=True):
        layers.append(_kaiming(nn.Conv2d(before, width, 3, stride, architecture["padding"])))
        if architecture["name"] == "oml-bn":
            layers.append(nn.BatchNorm2d(width))
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers, nn.Flatten())


def _anml(architecture: Architecture) -> nn.Module:
    if len(architecture["widths"]) != 2:
        raise EverkenError("ANML's backbone needs two widths: its gate's and its prediction's")
    return GatedTowers(architecture["channels"], architecture["size"], *architecture["widths"])


def _resnet12(architecture: Architecture) -> nn.Module:
    return ResNet12(architecture["channels"], architecture.get("widths", RESNET12_WIDTHS))


def _mixture(architecture: Architecture) -> nn.Module:
    return Mixture([build_backbone(architecture["expert"]) for _ in range(architecture["count"])])


BACKBONES: dict[str, Callable[[Architecture], nn.Module]] = {
    "conv4": _conv4,
    "conv4-lean": _conv4_lean,
    "oml": _oml,
    "oml-bn": _oml,
    "anml": _anml,
    "resnet12": _resnet12,
    "mixture": _mixture,
}


def build_backbone(architecture: Architecture, *, files: bool = False) -> nn.Module:
    """A new network for, say, `{"name": "conv4", "channels": 1, "widths": [64, 64, 64, 64]}`.

    Only with `files` may the name be a Python file: an encoder folder must not choose code to run.
    """
    registry = Registry("backbone", "everken.backbones", table=BACKBONES, files=files)
    found = registry.load(architecture["name"])
    build = getattr(found, "build", found)
    if not callable(build) or not isinstance(network := build(architecture), nn.Module):
        raise EverkenError(f"{architecture['name']} must define build(architecture) -> nn.Module")
    return network


def feature_count(backbone: nn.Module, channels: int, size: int) -> int:
    """The length of an embedding, found without touching batch norm's statistics."""
    training = backbone.training
    try:
        with torch.no_grad():
            device = next(backbone.parameters()).device
            return backbone.eval()(torch.zeros(1, channels, size, size, device=device)).shape[1]
    except (RuntimeError, ValueError) as error:
        raise EverkenError(
            f"images of {size} pixels are too small for this backbone, or do not suit it "
            f"({cause(error)})"
        ) from error
    finally:
        backbone.train(training)
