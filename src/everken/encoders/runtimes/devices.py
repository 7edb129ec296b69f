"""Choosing where an encoder runs."""

import shutil
import sys

from everken.errors import EverkenError


def choose(requested: str | None, int8: bool) -> str:
    """`cpu`, `torch-cpu` or a torch device. None asks for the fastest one that works."""
    if int8 and requested not in (None, "cpu"):
        raise EverkenError(f"an int8 encoder runs on the device 'cpu' only, not {requested!r}")
    if int8 or requested:
        return requested or "cpu"
    # Asking torch costs seconds, so ask only where the answer could be yes.
    if sys.platform != "darwin" and not shutil.which("nvidia-smi"):
        return "cpu"
    from everken.encoders.runtimes.torch_runtime import working_accelerator

    return working_accelerator() or "cpu"
