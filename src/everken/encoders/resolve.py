"""From an encoder's name to its spec, and from a spec to the encoder."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import cast

from everken.encoders import portable
from everken.encoders.base import Encoder, NetworkEncoder, Tuning
from everken.encoders.files import hub
from everken.encoders.files.portable import holds_portable_encoder, read_portable
from everken.encoders.files.pretrained import CONFIG, MODULES, PROCESSORS, has_processor
from everken.encoders.files.trained import holds_trained_encoder, identify_folder
from everken.encoders.image.pretrained import HubImageEncoder, identify_image_model
from everken.encoders.image.trained import TrainedEncoder
from everken.encoders.plugins import identify_plugin, open_plugin
from everken.encoders.portable import PortableImageEncoder, PortableTextEncoder
from everken.encoders.presets import BUNDLED, PRESETS, find_preset, measured_preset
from everken.encoders.spec import FITS, EncoderSpec, require_same
from everken.encoders.text.encoder import TextEncoder, identify_text_model
from everken.encoders.vectors import VECTORS, NoEncoder
from everken.errors import EverkenError, option
from everken.registry import ENCODERS

_PRETRAINED: dict[str, Callable[..., Encoder]] = {
    "transformers": HubImageEncoder,
    "sentence-transformers": TextEncoder,
}
_KINDS: dict[str, Callable[[EncoderSpec, str | None], Encoder]] = {
    **_PRETRAINED,
    "folder": TrainedEncoder,
    "plugin": open_plugin,
    "vectors": NoEncoder,
}


def identify(name: str, *, fit: str | None = None) -> EncoderSpec:
    """The spec for a new model, from a short name, a plug-in's name, a folder or a Hub name."""
    if fit not in (None, *FITS):
        raise EverkenError(f"{option('fit')} must be one of {', '.join(FITS)}, not {fit!r}")
    is_short, name = name in PRESETS, _full_name(name)
    if holds_portable_encoder(name):
        spec = read_portable(Path(name)).for_new_model(fit)
    else:
        spec = _identify(name, is_short)
    if fit and spec.reads != "photos":
        raise EverkenError(f"{name}: reads {spec.reads}, and {option('fit')} is for photos")
    windows = spec.reads == "photos" and not fit and spec.fit == "crop"
    return with_arithmetic(replace(spec.fitted(fit or "crop"), windows=windows), exact=False)


def with_arithmetic(spec: EncoderSpec, exact: bool | None) -> EncoderSpec:
    """The same encoder in float32, in 8 bits if it has been measured, or for None as it is."""
    if exact is None:
        return spec
    if not portable.runs(spec):
        return replace(spec, fast=not exact and measured_preset(spec) is not None)
    fast = read_portable(Path(spec.name)).spec.fast
    if exact and fast:
        raise EverkenError(
            f"{spec.name}: holds an 8-bit graph; export the encoder again with {option('exact')}"
        )
    return replace(spec, fast=fast)


def relocate(stored: EncoderSpec, name: str, where: str) -> EncoderSpec:
    """A model's own spec at the place that `name` gives, which must hold the same encoder."""
    name = _full_name(name)
    if name == stored.name:
        return stored
    if name == VECTORS or stored.reads == "vectors":
        raise EverkenError(f"{where}: the model's encoder is {stored}, not {name}")
    if holds_portable_encoder(name):
        (folder := read_portable(Path(name))).graph_for(stored, where)
        return replace(stored, name=name, revision=folder.spec.revision, fast=folder.spec.fast)
    if _is_trained(name) or ENCODERS.find(name):
        found = _identify(name).fitted(stored.fit)
    else:
        found = _with_stored_settings(stored.untuned(), name)
    require_same(stored.untuned(), found, where)
    return replace(stored, name=name, revision=found.revision)


def open_encoder(spec: EncoderSpec, device: str | None = None, tuning: Tuning = None) -> Encoder:
    """`device` is `cpu`, `torch-cpu`, a torch device, or None for the fastest one that works."""
    if spec.kind not in _KINDS:
        raise EverkenError(f"{spec.name}: this kind of encoder needs a newer everken")
    if portable.runs(spec):
        kind = PortableTextEncoder if spec.preprocessing is None else PortableImageEncoder
        return kind(spec, device)
    if not spec.tuning:
        return _KINDS[spec.kind](portable.at_origin(spec), device)
    if spec.kind not in _PRETRAINED:
        raise EverkenError(f"{spec}: this encoder cannot take a tuning")
    return _PRETRAINED[spec.kind](portable.at_origin(spec), device, tuning)


def can_be_tuned(spec: EncoderSpec) -> bool:
    """Whether everken writes its graph from its weights, and so can add changes to them."""
    return spec.kind in _PRETRAINED and cast(NetworkEncoder, open_encoder(spec)).is_written


def _full_name(name: str) -> str:
    """A folder that holds an encoder wins over a short name, and a folder of data does not."""
    if name == VECTORS:
        return name
    if holds_trained_encoder(name) or holds_portable_encoder(name) or Path(name, CONFIG).exists():
        return str(Path(name).resolve())
    if preset := find_preset(name):
        return preset.name
    is_path = Path(name).is_dir() and name not in BUNDLED and not ENCODERS.find(name)
    return str(Path(name).resolve()) if is_path else name


def _is_trained(name: str) -> bool:
    return name in BUNDLED or holds_trained_encoder(name)


def _locate(name: str) -> Path:
    preset = find_preset(name)
    return hub.locate(name, preset.revision if preset else None)


def _identify(name: str, is_short: bool = False) -> EncoderSpec:
    preset = find_preset(name)
    plugin = None if preset or _is_trained(name) else ENCODERS.find(name)
    if _is_trained(name):
        return identify_folder(name, BUNDLED.get(name, Path(name)))
    if plugin:
        return identify_plugin(name, plugin)
    folder = _locate(name)
    if has_processor(folder):
        spec = identify_image_model(name, folder, preset)
    elif (folder / MODULES).exists():
        spec = identify_text_model(
            name, folder, preset, bool(is_short and preset and preset.all_layers)
        )
    else:
        raise EverkenError(
            f"{name}: not an encoder; a vision backbone needs {CONFIG} and "
            f"{PROCESSORS[0]}, and a sentence-transformers model {MODULES}"
        )
    if preset and preset.all_layers == spec.all_layers:
        return replace(spec, head_settings=dict(preset.head_settings))
    return spec


def _with_stored_settings(stored: EncoderSpec, name: str) -> EncoderSpec:
    """An older model keeps its own preprocessing, so only the files are compared."""
    folder = _locate(name)
    moved = replace(stored, name=name, revision=hub.revision_of(name, folder))
    kind = "transformers" if has_processor(folder) else "sentence-transformers"
    if kind != stored.kind:
        return _identify(name)
    encoder = open_encoder(moved)
    assert isinstance(encoder, NetworkEncoder)
    return replace(moved, fingerprint=encoder.fingerprint_in(folder))
