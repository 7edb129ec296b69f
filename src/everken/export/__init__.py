"""A model as an ONNX graph, its encoder as a portable folder, and an evaluation as a page."""

import hashlib
from dataclasses import replace
from pathlib import Path

from everken.classifier import Classifier, parts_of
from everken.embed.embedder import Embedder
from everken.encoders import Encoder, identify
from everken.errors import EverkenError, option, require_extra, warn
from everken.export.page import write_report
from everken.files import replacing
from everken.model.model import Model

__all__ = ["export_encoder", "export_onnx", "write_report"]


def export_onnx(
    classifier: Classifier, path: Path | str, *, int8: bool = False, overwrite: bool = False
) -> None:
    """Write one graph from pixels, tokens or embeddings to `probabilities` and `familiarity`.

    `int8` gives the graph's encoder 8-bit weights, and leaves the classes as they were taught.
    It replaces an earlier graph of the same model, and any other file only with `overwrite`.
    """
    require_extra("exporting", "torch")
    model, embedder = parts_of(classifier)
    path = Path(path)
    if path.suffix.lower() != ".onnx" or not path.parent.is_dir():
        raise EverkenError(f"{path}: the export must end in .onnx, in a folder that exists")
    fitted, origin = model.fitted(), _origin(model)
    from everken.export.graph import is_graph_of, model_graph

    taken = path.exists() and path.stat().st_size
    if taken and not overwrite and not is_graph_of(fitted, origin, path):
        raise EverkenError(
            f"{path}: exists, and is not a graph of {model.name}; "
            f"name another file, or replace it with {option('overwrite')}"
        )
    about = {"descriptions": classifier.info()["descriptions"], "origin": origin}
    graph = model_graph(fitted, _encoder(model, embedder, int8), about)
    with replacing(path, like=classifier.path) as file:
        file.write(graph.SerializeToString())


def export_encoder(
    classifier: Classifier, folder: Path | str, *, int8: bool = False, names: bool = True
) -> None:
    """Write the model's encoder into a new folder, which any install takes as its `encoder`.

    `int8` writes the encoder that `Classifier(int8=True)` uses. `names=False` leaves out the part
    of a photo encoder that reads class names.
    """
    require_extra("exporting", "torch")
    model, embedder = parts_of(classifier)
    folder = Path(folder)
    if not folder.parent.is_dir():
        raise EverkenError(f"{folder.parent}: no such folder")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EverkenError(f"{folder}: exists already; name a new folder, or an empty one")
    own, encoder = embedder.spec() or model.require_spec(), _encoder(model, embedder, int8)
    if own.reads == "vectors":
        raise EverkenError(f"{model.name}: holds plain vectors, and needs no encoder")
    if own.modality:
        raise EverkenError(f"{model.name}: reads {own.reads}, which no portable encoder can")
    from everken.export.encoder import write_portable

    write_portable(encoder, folder, names, like=classifier.path)
    if encoder.spec.fingerprint != own.fingerprint:
        warn(
            f"in int8 this is another encoder than {model.name} has; "
            f"`reencode` moves a model to it, with {folder} in {option('encoder')}"
        )


def _origin(model: Model) -> dict[str, str]:
    """Marks of the model, which outlast its changes, and of its examples, which a rerun repeats."""
    with model.reading() as tables:
        examples = f"{tables.counts()} {tables.first_by_digest(64).digests}".encode()
        marks = {"examples": hashlib.sha256(examples).hexdigest()[:16]}
        return marks | {key: tables.settings[key] for key in tables.settings.keys() & {"identity"}}


def _encoder(model: Model, embedder: Embedder, int8: bool) -> Encoder:
    encoder = embedder.choice.open(spec := embedder.spec() or model.require_spec())
    if not hasattr(encoder, "to_onnx"):
        raise EverkenError(f"{model.name}: its encoder, {spec.name}, has no ONNX form to export")
    if spec.int8 or not int8:
        return encoder
    if spec.reads == "vectors":
        raise EverkenError(f"{model.name}: holds plain vectors, so nothing can be int8")
    name, fit = encoder.spec.name, spec.fit if spec.preprocessing else None
    in_int8 = identify(name, True, fit=fit)
    if identify(name, fit=fit).fingerprint != spec.fingerprint:
        raise EverkenError(
            f"{model.name}: {name} now gives other embeddings than it was taught with; "
            "`reencode` it first"
        )
    return embedder.choice.open(replace(in_int8, preprocessing=spec.preprocessing))
