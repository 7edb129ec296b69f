"""One example on its way in: a file not yet read, a text, or a vector."""

import hashlib
import os
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, NamedTuple

import numpy as np

from everken.errors import BadExample, EverkenError, TooLarge, cause
from everken.sources.labels import normalised

MAX_FILE_BYTES = 2**30
MAX_TEXT_LENGTH = 1_000_000


class Place(NamedTuple):
    """The row of a table that an example came from."""

    table: Any
    number: int
    problem: str | None = None
    """Why the row holds no example, if it does not."""


@dataclass(frozen=True, slots=True)
class Media:
    """A photo, or another kind of file that an encoder decodes. `load` gives its bytes or, for an
    image that is already in memory, a Pillow image."""

    source: str
    label: str | None
    load: Callable[[], Any]
    guessed: bool = False
    """The label is only the name of the folder that was passed."""
    is_file: bool = False
    location: str | None = None
    """Where `read_location` finds the photo again, from any working folder."""
    places: Sequence[Place] = field(default=(), kw_only=True, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Text:
    """A text to learn or classify. Unlike a plain string, it is never taken for a path.

    >>> Text("My card has not arrived", label="card_arrival").label
    'card_arrival'
    """

    text: str
    label: str | None = None
    source: str | None = None
    """What to call it in results. By default, its place among the inputs."""
    places: Sequence[Place] = field(default=(), kw_only=True, repr=False, compare=False)

    # So that code which handles Media can handle a Text.
    guessed: ClassVar[bool] = False
    is_file: ClassVar[bool] = False
    location: ClassVar[None] = None

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise EverkenError(f"a Text holds one string, not {type(self.text).__name__}")

    @property
    def digest(self) -> bytes:
        return digest_of(self.text)

    def load(self) -> str:
        """The text as it is encoded and stored, provided that it is usable."""
        name = self.source or "input"
        if len(self.text) > MAX_TEXT_LENGTH:
            raise TooLarge(f"{name}: longer than the limit of {MAX_TEXT_LENGTH:,} characters")
        if not (text := _plain(self.text)):
            raise BadExample(f"{name}: the text is empty")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise BadExample(f"{name}: the text is not valid UTF-8") from error
        return text


def _plain(text: str) -> str:
    """One spelling of a text, whichever system or spreadsheet saved it."""
    return normalised(text.replace("\r\n", "\n").replace("\r", "\n"))


@dataclass(frozen=True, slots=True)
class Vectors:
    """Embeddings [N, D]. Those written by `embed` name their encoder and their photos."""

    source: str
    values: np.ndarray
    labels: list[str | None]
    sources: list[str] | None = None
    digests: list[bytes] | None = None
    encoder: str | None = None
    locations: list[str | None] | None = None
    """Where the photo that each row encodes is."""
    texts: list[str | None] | None = None
    """The text that each row encodes."""
    addresses: list[str] | None = None
    """Where each row itself is, as `/data/pile.npz[12]`, which a list of labels may name."""
    windows: list[bytes | None] | None = None
    """Those of each long input, as the embedder packs them."""
    places: Sequence[Place] = field(default=(), kw_only=True, repr=False, compare=False)

    def pick(self, rows: list[int]) -> "Vectors":
        def picked(column: list[Any] | None) -> list[Any] | None:
            return column and [column[row] for row in rows]

        return replace(
            self,
            values=self.values[rows],
            labels=[self.labels[row] for row in rows],
            sources=[self.source_of(row) for row in rows],
            digests=picked(self.digests),
            locations=picked(self.locations),
            texts=picked(self.texts),
            addresses=picked(self.addresses),
            windows=picked(self.windows),
            places=(),
        )

    def source_of(self, row: int) -> str:
        return self.sources[row] if self.sources else f"{self.source}[{row}]"

    def digest_of(self, row: int) -> bytes:
        return self.digests_of(row, row + 1)[0]

    def digests_of(self, start: int, end: int) -> list[bytes]:
        if self.digests:
            return self.digests[start:end]
        # Adding zero makes −0.0 and 0.0 one content.
        return [hashlib.sha256(row).digest() for row in self.values[start:end] + np.float32(0)]


Item = Media | Text
Part = Item | Vectors


def labels_of(part: Part) -> list[str | None]:
    """One for each example in the part."""
    return part.labels if isinstance(part, Vectors) else [part.label]


def with_labels(part: Part, labels: list[str | None]) -> Part:
    if isinstance(part, Vectors):
        return replace(part, labels=labels)
    if isinstance(part, Text):
        return replace(part, label=labels[0])
    return replace(part, label=labels[0], guessed=False)


def with_addresses(part: Part) -> Part:
    """A pile's row must be found again, if only in its own file."""
    if isinstance(part, Vectors) and part.addresses:
        return replace(part, locations=list(part.addresses))
    return part


def digest_of(content: Any) -> bytes:
    """What makes two examples the same: their file's bytes, their text, or their pixels."""
    if isinstance(content, str):
        return hashlib.sha256(b"text\0" + _plain(content).encode(errors="surrogatepass")).digest()
    if isinstance(content, bytes):
        return hashlib.sha256(content).digest()
    return hashlib.sha256(repr(content.size).encode() + content.tobytes()).digest()


def open_file(path: Path | str) -> BinaryIO:
    try:
        if not stat.S_ISREG((status := os.stat(path)).st_mode):
            raise BadExample(f"{path}: not a regular file")
        file = open(path, "rb")  # noqa: SIM115
        if status.st_size < 1024 and file.peek().startswith(b"version https://git-lfs"):
            file.close()
            raise BadExample(f"{path}: only a Git LFS pointer; fetch the file with `git lfs pull`")
        return file
    except (OSError, ValueError) as error:
        raise BadExample(f"{path}: {cause(error)}") from error


def read_file(path: Path | str) -> bytes:
    with open_file(path) as file:
        if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
            raise TooLarge(f"{path}: larger than the limit of 1 GiB for a file")
        try:
            return file.read()
        except OSError as error:
            raise BadExample(f"{path}: {cause(error)}") from error
