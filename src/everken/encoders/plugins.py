"""Encoders that other packages offer under the entry point group `everken.encoders`.

The entry point is a class with `identify()`, which returns its `EncoderSpec`, and whose instances,
made as `cls(spec, device)`, follow the `Encoder` protocol.
"""

from dataclasses import replace
from typing import Any

from everken.encoders.base import Encoder
from everken.encoders.spec import EncoderSpec, require_same
from everken.errors import EverkenError
from everken.registry import ENCODERS


def identify_plugin(name: str, plugin: Any) -> EncoderSpec:
    spec = plugin.identify() if hasattr(plugin, "identify") else None
    if not isinstance(spec, EncoderSpec):
        raise EverkenError(f"{name}: an encoder's class needs `identify()`, giving an EncoderSpec")
    cropping = spec.preprocessing and replace(spec.preprocessing, fit="crop")
    return replace(spec, name=name, kind="plugin", preprocessing=cropping)


def open_plugin(spec: EncoderSpec, device: str | None = None) -> Encoder:
    if (plugin := ENCODERS.find(spec.name)) is None:
        raise EverkenError(f"no installed package offers the model's encoder, {spec.name!r}")
    require_same(spec, identify_plugin(spec.name, plugin).fitted(spec.fit), spec.name)
    return plugin(spec, device)
