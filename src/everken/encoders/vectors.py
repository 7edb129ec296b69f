"""No encoder at all: the model holds the user's own vectors."""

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

    def _refuse(self, *given: Any) -> NoReturn:
        raise EverkenError("the model holds plain vectors, and has no encoder")

    prepare = encode = describe = to_onnx = _refuse
