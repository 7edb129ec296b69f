"""A model as an ONNX graph, its encoder as a portable folder, and an evaluation as a page."""

import hashlib
from pathlib import Path

from everken.classifier import Classifier, parts_of
from everken.embed.embedder import Embedder
from everken.encoders import Encoder, with_arithmetic
from everken.errors import EverkenError, option, require_extra
from everken.export.page import write_report
from everken.files import replacing
from everken.model.model import Model
from everken.model.publish import warn_if_revealing

__all__ = ["export_encoder", "export_onnx", "write_report"]


def export_onnx(
    classifier: Classifier, path: Path | str, *, int8: bool = False, overwrite: bool = False
) -> None:
    """Write one graph from pixels, tokens or embeddings to `probabilities` and `familiarity`.

    The encoder has the classifier's arithmetic, or with `int8` the default one.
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
    warn_if_revealing(fitted)


def export_encoder(
    classifier: Classifier, folder: Path | str, *, int8: bool = False, names: bool = True
) -> None:
    """Write the model's encoder into a new folder, which any install takes as its `encoder`.

    It has the classifier's arithmetic, or with `int8` the default one. `names=False` leaves out
    the part of a photo encoder that reads class names.
    """
    model, embedder = parts_of(classifier)
    folder = Path(folder)
    if not folder.parent.is_dir():
        raise EverkenError(f"{folder.parent}: no such folder")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EverkenError(f"{folder}: exists already; name a new folder, or an empty one")
    own = (encoder := _encoder(model, embedder, int8)).spec
    if own.reads == "vectors":
        raise EverkenError(f"{model.name}: holds plain vectors, and needs no encoder")
    if own.modality:
        raise EverkenError(f"{model.name}: reads {own.reads}, which no portable encoder can")
    from everken.export.encoder import write_portable

    write_portable(encoder, folder, names, like=classifier.path)


def _origin(model: Model) -> dict[str, str]:
    """Marks of the model, which outlast its changes, and of its examples, which a rerun repeats."""
    with model.reading() as tables:
        examples = f"{tables.counts()} {tables.first_by_digest(64).digests}".encode()
        marks = {"examples": hashlib.sha256(examples).hexdigest()[:16]}
        return marks | {key: tables.settings[key] for key in tables.settings.keys() & {"identity"}}


def _encoder(model: Model, embedder: Embedder, int8: bool) -> Encoder:
    spec = with_arithmetic(embedder.spec() or model.require_spec(), False if int8 else None)
    if not hasattr(encoder := embedder.choice.open(spec), "to_onnx"):
        raise EverkenError(f"{model.name}: its encoder, {spec.name}, has no ONNX form to export")
    return encoder
