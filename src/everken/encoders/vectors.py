"""No encoder at all: the model holds the user's own vectors."""

from collections.abc import Sequence
from typing import Any, NoReturn

from everken.encoders.spec import EncoderSpec
from everken.errors import EverkenError

VECTORS = "identity"


def vector_spec(width: int) -> EncoderSpec:
    return EncoderSpec(VECTORS, "vectors", f"{VECTORS}-{width}", width)


class NoEncoder:
    """Refuses everything that needs a network, so that callers need no case for it."""

    batch = workers = 1

    def __init__(self, spec: EncoderSpec, device: str | None = None) -> None:
        self.spec = spec

    def load(self) -> None:
        pass

    def prepare(self, content: Any, name: str) -> NoReturn:
        given = "text" if isinstance(content, str) else "photos"
        raise EverkenError(f"{name}: the model holds plain vectors, and cannot read {given}")

    def encode(self, prepared: Sequence[Any]) -> NoReturn:
        raise EverkenError("the model holds plain vectors, and has no encoder to run")

    def describe(self, texts: Sequence[str]) -> NoReturn:
        raise EverkenError("the model holds plain vectors, and cannot read names or descriptions")

    def to_onnx(self) -> NoReturn:
        raise EverkenError("the model holds plain vectors, and has no encoder to export")
