"""Which of the kernels' instruction sets this processor has."""

import os
from dataclasses import dataclass
from functools import cache

from everken.errors import EverkenError

_AVX2 = ("avx2", "fma")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")


@dataclass(frozen=True)
class Instructions:
    features: tuple[str, ...]
    """By LLVM's names."""
    bits: int
    """The width of a register."""
    vnni: bool
    """Whether one instruction multiplies small integers and adds them to a sum."""


# The fastest first.
SETS = {
    "avx512-vnni": Instructions((*_AVX512, "avx512vnni"), 512, True),
    "avx-vnni": Instructions((*_AVX2, "avxvnni"), 256, True),
    "avx512": Instructions(_AVX512, 512, False),
    "avx2": Instructions(_AVX2, 256, False),
}


@cache
def supported() -> list[str]:
    """Empty on other processors than x86, and where a program may not run code that it made."""
    from llvmlite import binding

    try:
        binding.check_jit_execution()
        features = binding.get_host_cpu_features()
    except (OSError, RuntimeError):
        return []
    return [name for name, one in SETS.items() if all(map(features.get, one.features))]


def chosen() -> Instructions | None:
    """The fastest set, or the one that EVERKEN_INSTRUCTIONS names."""
    names = supported()
    if wanted := os.environ.get("EVERKEN_INSTRUCTIONS"):
        if wanted not in names:
            has = ", ".join(names) or "none of everken's sets"
            raise EverkenError(f"EVERKEN_INSTRUCTIONS is {wanted!r}, and this processor has {has}")
        return SETS[wanted]
    return SETS[names[0]] if names else None
