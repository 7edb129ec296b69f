"""The encoders that have a fast path."""

from typing import NamedTuple

from everken.encoders.spec import EncoderSpec, with_fit


class Architecture(NamedTuple):
    """A class in `networks`, and what its checkpoint's tensors do not show."""

    network: str
    heads: int
    eps: float
    activation: str
    patch: int = 0


_DINOV2 = Architecture("Dinov2", 6, 1e-6, "gelu", 14)
_SIGLIP2 = Architecture("SiglipVision", 12, 1e-6, "gelu_pytorch_tanh", 16)
_MINILM = Architecture("MeanBert", 12, 1e-12, "gelu")

# By fingerprint, plain and in int8. This path shares it, so an encoder belongs here only once
# `benchmarks/accuracy/arithmetic.py` has shown that its answers stay the same.
MEASURED = {
    "3adb26fe69e6363747cbaf5db1e68eb73be4b7636ecb824c5796920c46331efe": _DINOV2,
    "70872535118984feb943f2ad458014577b67f2ce52b3f7b242b8b59a45fdf117": _DINOV2,
    "7242b5f7ed5d1d2e669db28f527e2abd9433caf2eb1d57049bf6435761e87fde": _SIGLIP2,
    "0d60bcd5f542b38132215629fea14908e7d1c5877142010a729219604947757b": _SIGLIP2,
    "133b284de07407038208c17a5fe62a16b70059c1942735d4e0b9668a6c7dc7cc": _MINILM,
    "17d2b0cd2c045f62006348ca4a95d4c94610aeb7467a2bb93f0a37856cc533a4": _MINILM,
}


def architecture_of(spec: EncoderSpec) -> Architecture | None:
    """None if the encoder has no fast path."""
    fitted = {with_fit(cropped, spec.fit): one for cropped, one in MEASURED.items()}
    return fitted.get(spec.fingerprint)
