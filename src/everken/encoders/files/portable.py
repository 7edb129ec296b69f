"""The portable encoder folder: ONNX graphs, and a record of the encoder that they stand for."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from everken.encoders.files.cache import remembered_hash
from everken.encoders.files.pretrained import TOKENIZER, read_json
from everken.encoders.spec import EncoderSpec, file_hash, with_fit
from everken.errors import EverkenError, cause, option

PORTABLE_VERSION = 1
MANIFEST, GRAPH, NAMES_GRAPH = "portable.json", "encoder.onnx", "names.onnx"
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

    def for_new_model(self, int8: bool, fit: str | None) -> EncoderSpec:
        if int8 and not self.spec.int8:
            raise EverkenError(
                f"{self.path}: not an int8 encoder; export the original with {option('int8')}"
            )
        spec = self.with_fit(fit)
        if fit and spec.preprocessing and spec.preprocessing.fit != fit:
            raise EverkenError(f"{self.path}: exported for the fit {spec.preprocessing.fit} alone")
        lacks_names = spec.reads == "photos" and NAMES_GRAPH not in self.hashes
        return replace(spec, text=None) if lacks_names else spec

    def with_fit(self, fit: str | None) -> EncoderSpec:
        """The other fits' fingerprints derive from cropping's, and not the other way round."""
        spec = self.spec
        if fit is None or spec.preprocessing is None or spec.preprocessing.fit != "crop":
            return spec
        preprocessing, fingerprint = replace(spec.preprocessing, fit=fit), spec.fingerprint
        return replace(spec, preprocessing=preprocessing, fingerprint=with_fit(fingerprint, fit))

    def checked(self, name: str) -> Path:
        """One of its files, provided that it is as it was exported."""
        path = self.path / name
        try:
            if remembered_hash(path) != self.hashes.get(name):
                raise EverkenError(f"{path}: damaged or changed; copy or export the folder again")
        except OSError as error:
            raise EverkenError(
                f"{path}: {cause(error)}; copy or export the folder again"
            ) from error
        return path


def holds_portable_encoder(name: str) -> bool:
    return (Path(name) / MANIFEST).exists()


def read_portable(path: Path) -> PortableFolder:
    manifest = path / MANIFEST
    record = read_json(manifest)
    try:
        if record["version"] > PORTABLE_VERSION:
            raise EverkenError(f"{path}: written by a newer everken; upgrade to use it")
        spec = EncoderSpec.from_json(json.dumps(record["encoder"]), str(manifest))
        hashes, padding_token = dict(record["files"]), record["padding_token"]
    except (ValueError, TypeError, KeyError) as error:
        raise EverkenError(f"{manifest}: damaged or incomplete ({error})") from error
    return PortableFolder(path, replace(spec, name=str(path)), hashes, padding_token)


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
