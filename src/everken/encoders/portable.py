"""Running an encoder from a portable folder, with ONNX Runtime and without torch.

A model that uses such a folder keeps the original encoder's spec, with the folder for its name.
"""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from everken.encoders.files import hub
from everken.encoders.files.portable import (
    GRAPH,
    MANIFEST,
    NAMES_GRAPH,
    NAMES_WEIGHTS,
    PortableFolder,
    holds_portable_encoder,
    read_portable,
)
from everken.encoders.image.encoder import photo_pixels, with_preprocessing
from everken.encoders.presets import PRESETS
from everken.encoders.runtimes.onnx_runtime import OnnxRuntime
from everken.encoders.spec import EncoderSpec, require_same
from everken.encoders.text.descriptions import embed_descriptions
from everken.encoders.text.encoder import batches_by_length, with_tokenizer
from everken.encoders.text.tokens import TextTokenizer, padded_batch, read_tokenizer
from everken.errors import EverkenError, cause, is_installed, option, require_full_install
from everken.forking import ForkSafeLock
from everken.maths.cores import thread_count

if TYPE_CHECKING:
    import onnx

BUNDLED = {
    name: Path(__file__).parent / f"{name}-portable" for name in ("handwriting", "handwriting2")
}
_TOKENS_PER_RUN = 512


def runs(spec: EncoderSpec) -> bool:
    """Whether `PortableEncoder` is the one to open. Without torch, no other network could run."""
    if spec.kind == "vectors":
        return False
    if Path(spec.name).is_absolute() and holds_portable_encoder(spec.name):
        return True
    return spec.kind != "plugin" and not is_installed("torch")


def at_origin(spec: EncoderSpec) -> EncoderSpec:
    """A model that comes back from a device, without its folder, finds its preset by the commit."""
    preset = next((one for one in PRESETS.values() if one.revision == spec.revision), None)
    return replace(spec, name=preset.name) if preset else spec


def require_torch(name: str) -> None:
    """Refuse an encoder that is not portable, unless this is the full install."""
    if Path(name).is_absolute() or name.startswith("."):
        hub.existing_folder(name)
    require_full_install(
        f"the encoder {name}",
        instead=f"give {option('encoder')} a folder from `everken export --encoder-only`",
    )


class PortableEncoder:
    """Each file is read at its first use, so verbs that encode nothing need no folder."""

    def __init__(self, spec: EncoderSpec, device: str | None = None) -> None:
        self.spec, self.device = spec, device
        self.batch = 256 if spec.reads == "text" else 1
        self.workers = thread_count()
        self._folder: PortableFolder | None = None
        self._runtimes: dict[str, OnnxRuntime] = {}
        self._tokenizer: TextTokenizer | None = None
        self._lock = ForkSafeLock(threading.RLock)

    def folder(self) -> PortableFolder:
        if self._folder is None:
            name = self.spec.name
            path = BUNDLED.get(name, Path(name))
            if not (path / MANIFEST).exists():
                require_torch(name)
            folder = read_portable(path)
            require_same(self.spec, folder.matching(self.spec), name)
            self._folder = folder
        return self._folder

    def load(self) -> None:
        if self.device not in (None, "cpu"):
            require_full_install(f"the device {self.device!r}")
            raise EverkenError(
                f"{self.spec.name}: a portable encoder runs on the device 'cpu' only; "
                f"for {self.device!r}, give the original in {option('encoder')}"
            )
        if self.spec.reads == "text":
            self.tokenizer()
        self._runtime(GRAPH)

    def prepare(self, content: Any, name: str) -> np.ndarray:
        if self.spec.preprocessing is None:
            return self.tokenizer()(content, name)
        return photo_pixels(content, name, self.spec.preprocessing)

    def encode(self, prepared: Sequence[np.ndarray]) -> np.ndarray:
        self.load()
        embeddings = np.empty((len(prepared), self.spec.dim), np.float32)
        if self.spec.reads == "photos":
            for row, pixels in enumerate(prepared):
                embeddings[row] = self._run(GRAPH, pixels[None])[0]
            return embeddings
        # An int8 graph picks its ranges for each run, so there every text runs alone.
        most_tokens = 0 if self.spec.int8 else _TOKENS_PER_RUN
        for rows in batches_by_length([len(tokens) for tokens in prepared], most_tokens):
            texts = padded_batch([prepared[row] for row in rows])
            embeddings[rows] = self._run(GRAPH, *texts.values())
        return embeddings

    def describe(self, texts: Sequence[str]) -> np.ndarray:
        if self.spec.text is None:
            raise EverkenError(f"the encoder {self.spec.name} cannot read names or descriptions")
        if self.spec.reads == "photos":
            self._require_names()
        return embed_descriptions(texts, self.spec.text, self.spec.dim, self._embed_phrase)

    def _embed_phrase(self, phrase: str) -> np.ndarray:
        tokens = self.tokenizer()(phrase, f"the description {phrase[:40]!r}")
        if self.spec.reads == "text":
            return self.encode([tokens])[0]
        if (padding := self.folder().padding_token) is not None:
            missing = self.tokenizer().settings.max_tokens - len(tokens)
            tokens = np.pad(tokens, (0, missing), constant_values=padding)
        return self._run(NAMES_GRAPH, tokens[None])[0]

    def _require_names(self) -> None:
        if NAMES_GRAPH not in self.folder().hashes:
            raise EverkenError(
                f"{self.spec.name}: cannot read class names, and this model uses them; "
                f"export the encoder again without {option('no_names')}"
            )

    def tokenizer(self) -> TextTokenizer:
        assert self.spec.text is not None
        with self._lock:
            if self._tokenizer is None:
                path = self.folder().checked(hub.TOKENIZER)
                require_full_install(
                    "reading text or class names", "tokenizers", "run `pip install tokenizers`"
                )
                source = read_tokenizer(path.parent)
                self._tokenizer = TextTokenizer(self.spec.name, source, self.spec.text)
            return self._tokenizer

    def _runtime(self, graph: str) -> OnnxRuntime:
        if graph not in self._runtimes:  # so photos do not wait while the names' graph loads
            with self._lock:
                if graph not in self._runtimes:
                    if graph == NAMES_GRAPH:
                        self.folder().checked(NAMES_WEIGHTS)
                    self._runtimes[graph] = OnnxRuntime(self.folder().checked(graph))
        return self._runtimes[graph]

    def _run(self, graph: str, *inputs: np.ndarray) -> np.ndarray:
        try:
            return self._runtime(graph)(*inputs)
        except RuntimeError as error:
            raise EverkenError(f"the encoder {self.spec.name} failed ({cause(error)})") from error

    def to_onnx(self) -> "onnx.ModelProto":
        require_full_install("exporting", "onnx")
        import onnx

        graph = onnx.load(self.folder().checked(GRAPH))
        if self.spec.preprocessing is not None:
            return with_preprocessing(graph, self.spec.preprocessing)
        return with_tokenizer(graph, self.tokenizer())
