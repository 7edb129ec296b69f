"""The portable encoder folder: ONNX graphs, and a record of the encoder that they stand for."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from everken.encoders.files.cache import remembered_hash
from everken.encoders.files.pretrained import TOKENIZER, read_json, reading
from everken.encoders.spec import EncoderSpec, file_hash, require_same
from everken.errors import EverkenError

PORTABLE_VERSION = 2
MANIFEST, GRAPH, NAMES_GRAPH = "portable.json", "encoder.onnx", "names.onnx"
UNTUNED_GRAPH = "untuned.onnx"
"""Beside a tuned `GRAPH`, since a tuned model keeps both embeddings of what it learns."""
NAMES_WEIGHTS = "names.weights"
NAMES_FILES = (NAMES_GRAPH, NAMES_WEIGHTS, TOKENIZER)


@dataclass(frozen=True)
class PortableFolder:
    path: Path
    spec: EncoderSpec
    """The original encoder's, fingerprint included, under this folder's name."""
    hashes: dict[str, str]
    """The SHA-256 of each file, by its name."""
    padding_token: int | None

    def for_new_model(self, fit: str | None) -> EncoderSpec:
        # The graph holds any tuning, and a new model has none of its own to take off.
        spec = replace(self.spec, tuning=None, untuned_fingerprint=None)
        if fit and spec.fit not in ("crop", fit):
            raise EverkenError(f"{self.path}: exported for the fit {spec.fit} alone")
        lacks_names = spec.reads == "photos" and NAMES_GRAPH not in self.hashes
        return replace(spec, text=None) if lacks_names else spec

    def graph_for(self, spec: EncoderSpec, where: str) -> str:
        """The name of the graph that is this encoder's."""
        if spec.fingerprint == self.spec.untuned_fingerprint:
            return UNTUNED_GRAPH
        require_same(spec, self.spec.fitted(spec.fit), where)
        return GRAPH

    def checked(self, name: str) -> Path:
        """One of its files, provided that it is as it was exported."""
        path = self.path / name
        with reading(path):
            if not path.exists() or remembered_hash(path) != self.hashes.get(name):
                fault = "missing, damaged or changed"
                raise EverkenError(f"{path}: {fault}; copy or export the folder again")
        return path


def holds_portable_encoder(name: str) -> bool:
    return (Path(name) / MANIFEST).exists()


def read_portable(path: Path) -> PortableFolder:
    manifest = path / MANIFEST
    record = read_json(manifest)
    with reading(manifest):
        if record["version"] > PORTABLE_VERSION:
            raise EverkenError(f"{path}: written by a newer everken; upgrade to use it")
        spec = EncoderSpec.from_json(json.dumps(record["encoder"]), str(manifest))
        hashes, padding_token = dict(record["files"]), record["padding_token"]
    # From version 2 on, `fast` tells that the graphs are in 8 bits.
    spec = replace(spec, name=str(path), fast=spec.fast and record["version"] > 1)
    return PortableFolder(path, spec, hashes, padding_token)


def write_manifest(path: Path, spec: EncoderSpec, padding_token: int | None) -> None:
    """Record the files that are in the folder now."""
    # A Hub name says where the encoder came from. A path would only describe this machine.
    name = Path(spec.name).name if Path(spec.name).is_absolute() else spec.name
    record = {
        "version": PORTABLE_VERSION,
        "encoder": json.loads(replace(spec, name=name).to_json()),
        "files": {file.name: file_hash(file) for file in sorted(path.iterdir())},
        "padding_token": padding_token,
    }
    (path / MANIFEST).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
