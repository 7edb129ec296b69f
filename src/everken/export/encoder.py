"""Writing an encoder as a portable folder."""

import shutil
import tempfile
from pathlib import Path

import onnx

from everken.encoders import Encoder, open_encoder
from everken.encoders.files import portable
from everken.encoders.files.pretrained import TOKENIZER
from everken.encoders.image.pretrained import HubImageEncoder
from everken.encoders.portable import PortableEncoder
from everken.errors import StorageError, cause
from everken.files import restrict


def write_portable(encoder: Encoder, folder: Path, names: bool, like: Path | None) -> None:
    """The folder appears whole, or not at all, and no more readable than the model `like`."""
    target = folder.resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".everken-", dir=target.parent) as scratch:
            (draft := Path(scratch, "encoder")).mkdir()  # its parent is for this user alone
            _write_graph(encoder.to_onnx(), draft / portable.GRAPH)
            if encoder.spec.tuning:
                untuned = open_encoder(encoder.spec.untuned())
                _write_graph(untuned.to_onnx(), draft / portable.UNTUNED_GRAPH)
            padding = _write_names(encoder, draft) if names else None
            portable.write_manifest(draft, encoder.spec, padding)
            if target.exists():
                shutil.copymode(target, draft)
                target.rmdir()
            for path in (*draft.iterdir(), draft):
                restrict(path, like)
            draft.rename(target)
    except OSError as error:
        raise StorageError(f"{folder}: {cause(error)}") from error


def _write_graph(graph: onnx.ModelProto, path: Path) -> None:
    for entry in graph.metadata_props:
        if entry.key == "tokenizer":
            path.with_name(TOKENIZER).write_bytes(entry.value.encode())
    del graph.metadata_props[:]  # the manifest says the rest
    path.write_bytes(graph.SerializeToString())


def _write_names(encoder: Encoder, folder: Path) -> int | None:
    """An image-text model's text side. Returns the token that it pads with, if it does."""
    if isinstance(encoder, PortableEncoder) and portable.NAMES_GRAPH in encoder.folder.hashes:
        for name in portable.NAMES_FILES:
            shutil.copyfile(encoder.folder.checked(name), folder / name)
        return encoder.folder.padding_token
    if not isinstance(encoder, HubImageEncoder) or (text := encoder.spec.text) is None:
        return None
    tokenize, graph = encoder.tokenizer(text), encoder.names_to_onnx(text)
    # ONNX Runtime maps a file of weights into memory, and so reads only the tokens that it needs.
    path, weights = folder / portable.NAMES_GRAPH, portable.NAMES_WEIGHTS
    onnx.save(graph, path, save_as_external_data=True, location=weights)
    shutil.copymode(path, folder / weights)
    (folder / TOKENIZER).write_bytes(tokenize.source)
    return tokenize.padding
