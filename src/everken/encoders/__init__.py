"""Photos and text to embeddings: naming an encoder, checking it, and opening it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from everken.encoders import fast, portable
from everken.encoders.base import Encoder, NetworkEncoder
from everken.encoders.files import hub
from everken.encoders.files.portable import holds_portable_encoder, read_portable
from everken.encoders.image.encoder import photo_pixels
from everken.encoders.image.pretrained import HubImageEncoder, identify_image_model
from everken.encoders.image.trained import (
    BUNDLED,
    TrainedEncoder,
    holds_trained_encoder,
    identify_trained,
    names_trained_encoder,
)
from everken.encoders.plugins import identify_plugin, open_plugin
from everken.encoders.presets import DEFAULT_ENCODER, DEFAULT_TEXT_ENCODER, PRESETS, find_preset
from everken.encoders.spec import EncoderSpec, Preprocessing, TextSettings, require_same
from everken.encoders.text.encoder import HubTextEncoder, identify_text_model
from everken.encoders.vectors import VECTORS, NoEncoder, vector_spec
from everken.errors import EverkenError, option
from everken.registry import ENCODERS

__all__ = [
    "DEFAULT_ENCODER",
    "DEFAULT_TEXT_ENCODER",
    "VECTORS",
    "Encoder",
    "EncoderSpec",
    "Preprocessing",
    "TextSettings",
    "download_progress",
    "identify",
    "open_encoder",
    "photo_pixels",
    "relocate",
    "require_same",
    "vector_spec",
    "with_arithmetic",
]

_KINDS: dict[str, Callable[[EncoderSpec, str | None], Encoder]] = {
    "transformers": HubImageEncoder,
    "sentence-transformers": HubTextEncoder,
    "folder": TrainedEncoder,
    "plugin": open_plugin,
    "vectors": NoEncoder,
}


def identify(name: str, int8: bool = False, *, fit: str | None = None) -> EncoderSpec:
    """The spec for a new model, from a short name, a plug-in's name, a folder or a Hub name."""
    from everken.sources.images import FITS

    if fit not in (None, *FITS):
        raise EverkenError(f"{option('fit')} must be one of {', '.join(FITS)}, not {fit!r}")
    if holds_portable_encoder(name := _full_name(name)):
        spec = read_portable(Path(name)).for_new_model(int8, fit)
    else:
        spec = _identify(name, int8, fit or "crop")
    if fit and spec.reads != "photos":
        raise EverkenError(f"{name}: reads {spec.reads}, and {option('fit')} is for photos")
    return with_arithmetic(spec, exact=False)


def with_arithmetic(spec: EncoderSpec, exact: bool | None) -> EncoderSpec:
    """The same encoder in exact float32, on the fast path if it has one, or for None as it is."""
    if exact and spec.int8:
        raise EverkenError(f"{spec}: an int8 encoder cannot take {option('exact')}")
    if exact is None:
        return spec
    return replace(spec, fast=not exact and fast.architecture_of(spec) is not None)


def relocate(stored: EncoderSpec, name: str, where: str) -> EncoderSpec:
    """A model's own spec at the place that `name` gives, which must hold the same encoder."""
    name = _full_name(name)
    if name == stored.name:
        return stored
    if name == VECTORS or stored.reads == "vectors":
        raise EverkenError(f"{where}: the model's encoder is {stored}, not {name}")
    if holds_portable_encoder(name):
        found = read_portable(Path(name)).matching(stored)
    elif names_trained_encoder(name) or ENCODERS.find(name):
        fit = stored.preprocessing.fit if stored.preprocessing else "crop"
        found = _identify(name, False, fit)
    else:
        found = _with_stored_settings(stored, name)
    require_same(stored, found, where)
    return replace(stored, name=name, revision=found.revision)


def open_encoder(spec: EncoderSpec, device: str | None = None) -> Encoder:
    """`device` is `cpu`, `torch-cpu`, a torch device, or None for the fastest one that works."""
    if spec.kind not in _KINDS:
        raise EverkenError(f"{spec.name}: this kind of encoder needs a newer everken")
    if portable.runs(spec):
        return portable.PortableEncoder(spec, device)
    return _KINDS[spec.kind](portable.at_origin(spec), device)


def download_progress(short_name: str) -> tuple[int, int]:
    """The bytes of its weights that are on this machine, and their whole size."""
    preset = PRESETS[short_name]
    return hub.bytes_downloaded(preset.name, preset.revision, preset.weights), preset.download_bytes


def _full_name(name: str) -> str:
    """A folder that holds an encoder wins over a short name, and a folder of data does not."""
    if name in ("handwriting", VECTORS):  # released programs rely on these two winning
        return name
    holds_encoder = (
        holds_trained_encoder(name)
        or holds_portable_encoder(name)
        or (Path(name) / hub.CONFIG).exists()
    )
    if not holds_encoder and name in BUNDLED:
        return name
    if not holds_encoder and (preset := find_preset(name)):
        return preset.name
    if Path(name).is_dir() and (holds_encoder or not ENCODERS.find(name)):
        return str(Path(name).resolve())
    return name


def _locate(name: str) -> Path:
    portable.require_torch(name)
    preset = find_preset(name)
    return hub.locate(name, preset.revision if preset else None)


def _identify(name: str, int8: bool, fit: str) -> EncoderSpec:
    if names_trained_encoder(name):
        return identify_trained(name, int8, fit)
    preset = find_preset(name)
    if not preset and (plugin := ENCODERS.find(name)):
        return identify_plugin(name, plugin, int8, fit)
    folder = _locate(name)
    if hub.has_processor(folder):
        spec = identify_image_model(name, folder, int8, fit, preset)
    elif (folder / hub.MODULES).exists():
        spec = identify_text_model(name, folder, int8, preset)
    else:
        raise EverkenError(
            f"{name}: not an encoder; a vision backbone needs {hub.CONFIG} and "
            f"{hub.PROCESSORS[0]}, and a sentence-transformers model {hub.MODULES}"
        )
    return replace(spec, head_settings=dict(preset.head_settings)) if preset else spec


def _with_stored_settings(stored: EncoderSpec, name: str) -> EncoderSpec:
    """An older model keeps its own preprocessing, so only the files are compared."""
    folder = _locate(name)
    moved = replace(stored, name=name, revision=hub.revision_of(name, folder))
    kind = "transformers" if hub.has_processor(folder) else "sentence-transformers"
    if kind != stored.kind:
        return _identify(name, stored.int8, "crop")
    encoder = open_encoder(moved)
    assert isinstance(encoder, NetworkEncoder)
    return replace(moved, fingerprint=encoder.fingerprint_in(folder))
