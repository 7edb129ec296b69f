"""The record of which encoder made a model's embeddings."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from everken.errors import EverkenError

SPEC_VERSION = 3
GRAPH_VERSION = 3
"""Raise it whenever a written graph changes, so that no cached graph or embedding is stale."""
FITS = ("crop", "pad", "squash")

_DECODING = 2
"""Raise it whenever `sources.images.decode` changes a pixel, so no cached embedding is stale."""


@dataclass(frozen=True)
class Preprocessing:
    """A photo becomes a square of side `size`, and then (value / 255 − mean) / std.

    The defaults are what a version 1 record means by leaving these fields out.
    """

    size: int
    channels: int
    mean: list[float]
    std: list[float]
    fit: str = "crop"
    """How a photo becomes square: `crop`, `pad` or `squash`."""
    resample: str = "bicubic"
    """The name of Pillow's filter."""
    margin: list[int] | None = None
    """Pixels trimmed before and after, in both directions, from a square that much larger."""
    bgr: bool = False
    """The network reverses the channels before it applies `mean` and `std`."""

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Preprocessing":
        """A stored record may hold more than the fields."""
        return cls(**{one.name: record[one.name] for one in fields(cls) if one.name in record})

    def basics(self) -> dict[str, Any]:
        """The fields of version 1, in the form that fingerprints have always hashed."""
        return {"size": self.size, "channels": self.channels, "mean": self.mean, "std": self.std}


@dataclass(frozen=True)
class TextSettings:
    """How a text, or a class's description, becomes tokens."""

    max_tokens: int
    prefix: str = ""
    lowercase: bool = False
    padded: bool = False
    """Always padded to `max_tokens`, as SigLIP was trained."""
    templates: list[str] = field(default_factory=lambda: ["{}"])
    """A description is put in each of these, and their embeddings are averaged."""
    keeps_end: bool = False
    """A long text loses its start, and not its end."""


@dataclass(frozen=True)
class EncoderSpec:
    """Embeddings may share a model only if their `fingerprint`s are equal."""

    name: str
    kind: str
    """`vectors`, `transformers`, `sentence-transformers`, `folder` or `plugin`."""
    fingerprint: str
    dim: int
    preprocessing: Preprocessing | None = None
    revision: str | None = None
    int8: bool = False
    """Its fingerprint is that of an earlier release's 8 bits. No new model has it."""
    head: str = "pooled"
    prior: list[float] | None = None
    head_settings: dict[str, Any] = field(default_factory=dict)
    pooling: str | None = None
    """How tokens become one vector. None is the pooled output, or else the first token."""
    text: TextSettings | None = None
    fast: bool = False
    """Whether a CPU encodes in 8 bits, whose embeddings differ too little to matter."""
    residuals: bool = False
    """A text model's dense layers add the residuals that they ask for. Version 2 added none."""
    all_layers: bool = False
    """A text's tokens are the mean of every layer's, and not the last layer's alone."""
    modality: str | None = None
    """What it reads, if that is a plug-in's own kind of input."""
    windows: bool | None = None
    """A long photo is also read square by square, unless the model's fit was chosen.
    None in a model from before windows, which `reencode` then gives them."""
    tuning: str | None = None
    """The SHA-256 of the changes that are added to its weights."""
    untuned_fingerprint: str | None = None

    @property
    def reads(self) -> str:
        """What its examples are: `photos`, `text`, `vectors` or its `modality`."""
        if self.modality:
            return self.modality
        if self.preprocessing is not None:
            return "photos"
        return "vectors" if self.text is None else "text"

    @property
    def reads_names(self) -> bool:
        """Whether it can embed a class's description beside that class's examples."""
        return self.text is not None

    @property
    def fit(self) -> str:
        return self.preprocessing.fit if self.preprocessing else "crop"

    def fitted(self, fit: str) -> "EncoderSpec":
        """Each other fit derives from the encoder that crops, and not the other way round."""
        if self.preprocessing is None or self.fit != "crop":
            return self
        photos = replace(self.preprocessing, fit=fit)
        return replace(self, preprocessing=photos, fingerprint=with_fit(self.fingerprint, fit))

    def tuned(self, tuning: bytes) -> "EncoderSpec":
        """Another encoder: this one with the changes in `tuning`, in place of any that it has."""
        digest, base = hashlib.sha256(tuning).hexdigest(), self.untuned().fingerprint
        fingerprint = fingerprint_of(base, "tuned", digest)
        return replace(self, fingerprint=fingerprint, tuning=digest, untuned_fingerprint=base)

    def untuned(self) -> "EncoderSpec":
        fingerprint = self.untuned_fingerprint or self.fingerprint
        return replace(self, fingerprint=fingerprint, tuning=None, untuned_fingerprint=None)

    @property
    def cache_key(self) -> str:
        """Differs whenever one file's embedding could."""
        key = self.fingerprint
        if self.fast or self.int8:
            key = fingerprint_of(key, self.fast, GRAPH_VERSION)
        if (photos := self.preprocessing) is None:
            return key
        return fingerprint_of(key, _DECODING, photos.resample)

    def to_json(self) -> str:
        return json.dumps({"version": SPEC_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str, where: str) -> "EncoderSpec":
        try:
            record = json.loads(text)
            if record.pop("version", 1) > SPEC_VERSION:
                raise EverkenError(f"{where}: written by a newer everken; upgrade to use it")
            if record["preprocessing"] is not None:
                record["preprocessing"] = Preprocessing.from_record(record["preprocessing"])
            if record.get("text") is not None:
                record["text"] = TextSettings(**record["text"])
            return cls(**record)  # a field that an earlier version lacks takes its default
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise EverkenError(f"{where}: its record of the encoder is damaged") from error

    def __str__(self) -> str:
        if self.reads == "vectors":
            return f"plain vectors of width {self.dim}"
        int8 = " in int8" if self.int8 else ""
        fitted = "" if self.fit == "crop" else f" with the fit {self.fit}"
        tuned = ", tuned" if self.tuning else ""
        layers = " with all its layers" if self.all_layers else ""
        return f"{self.name}{layers}{int8}{fitted}{tuned} ({self.fingerprint[:12]})"


def require_same(expected: EncoderSpec, found: EncoderSpec, where: str) -> None:
    if expected.fingerprint == found.fingerprint:
        return
    message = f"{where}: the model's encoder is {expected}, not {found}"
    is_namesake = (expected.name, expected.int8) == (found.name, found.int8)
    differs = (expected.pooling, expected.preprocessing) != (found.pooling, found.preprocessing)
    if is_namesake and differs and expected.reads == "photos":
        message += "; the two prepare photos differently"
    raise EverkenError(message)


def fingerprint_of(*parts: Any) -> str:
    """One hash of weight hashes and settings."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=asdict).encode()).hexdigest()


def with_fit(fingerprint: str, fit: str) -> str:
    """Cropping was once the only fit, so it leaves a fingerprint as it was."""
    return fingerprint if fit == "crop" else fingerprint_of(fingerprint, fit)


def file_hash(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
