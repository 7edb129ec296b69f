"""The record of which encoder made a model's embeddings."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from everken.errors import EverkenError

SPEC_VERSION = 3
NEWEST_DECODING = 2

_VERSION_1_FIELDS = (
    *("name", "kind", "fingerprint", "dim", "preprocessing"),
    *("revision", "int8", "head", "prior", "head_settings"),
)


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
    decoding: int = 1
    """Which edition of `sources.images.decode` reads the file."""
    resample: str = "bicubic"
    """The name of Pillow's filter."""
    margin: list[int] | None = None
    """Pixels trimmed before and after, in both directions, from a square that much larger."""
    bgr: bool = False
    """The network reverses the channels before it applies `mean` and `std`."""

    def essentials(self) -> "Preprocessing":
        """Without the decoding and the filter. They refine a picture, and leave it the same one."""
        return replace(self, decoding=1, resample="bicubic")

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
    head: str = "pooled"
    prior: list[float] | None = None
    head_settings: dict[str, Any] = field(default_factory=dict)
    pooling: str | None = None
    """How tokens become one vector. None is the pooled output, or else the first token."""
    text: TextSettings | None = None
    fast: bool = False
    """Whether a CPU may take the fast path, whose embeddings differ too little to matter."""
    residuals: bool = False
    """A text model's dense layers add the residuals that they ask for. Version 2 added none."""
    modality: str | None = None
    """What it reads, if that is a plug-in's own kind of input."""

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
    def cache_key(self) -> str:
        """Differs whenever one file's embedding could."""
        key = fingerprint_of(self.fingerprint, "fast") if self.fast else self.fingerprint
        if (photos := self.preprocessing) is None:
            return key
        return fingerprint_of(key, photos.decoding, photos.resample)

    def to_json(self) -> str:
        return json.dumps({"version": SPEC_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str, where: str) -> "EncoderSpec":
        try:
            record = json.loads(text)
            version = record.get("version", 1)
            if version > SPEC_VERSION:
                raise EverkenError(f"{where}: written by a newer everken; upgrade to use it")
            names = _VERSION_1_FIELDS if version == 1 else [f.name for f in fields(cls)]
            record = {"fast": False, "residuals": False, "modality": None} | record
            values = {name: record[name] for name in names}
            for name, part in (("preprocessing", Preprocessing), ("text", TextSettings)):
                if values.get(name) is not None:
                    values[name] = part(**values[name])
            return cls(**values)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise EverkenError(f"{where}: its record of the encoder is damaged") from error

    def __str__(self) -> str:
        if self.reads == "vectors":
            return f"plain vectors of width {self.dim}"
        int8 = " in int8" if self.int8 else ""
        fit = self.preprocessing.fit if self.preprocessing else "crop"
        fitted = "" if fit == "crop" else f" with the fit {fit}"
        return f"{self.name}{int8}{fitted} ({self.fingerprint[:12]})"


def require_same(expected: EncoderSpec, found: EncoderSpec, where: str) -> None:
    if expected.fingerprint == found.fingerprint:
        return
    message = f"{where}: the model's encoder is {expected}, not {found}"
    if (expected.name, expected.int8) == (found.name, found.int8) and expected.reads == "photos":
        one, other = (_as_prepared(spec) for spec in (expected, found))
        if one != other:
            message += "; the two prepare photos differently"
    raise EverkenError(message)


def _as_prepared(spec: EncoderSpec) -> tuple[Any, ...]:
    return spec.pooling, spec.preprocessing and spec.preprocessing.essentials()


def fingerprint_of(*parts: Any) -> str:
    """One hash of weight hashes and settings."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=asdict).encode()).hexdigest()


def with_fit(fingerprint: str, fit: str) -> str:
    """Cropping was once the only fit, so it leaves a fingerprint as it was."""
    return fingerprint if fit == "crop" else fingerprint_of(fingerprint, fit)


def file_hash(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
