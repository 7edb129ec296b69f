"""Where a run computes, and in which precision."""

import ctypes
import os
import platform
import time

import torch

from everken.errors import EverkenError


def pick_device(name: str = "auto") -> torch.device:
    """The device for `auto`, `cpu` or `cuda`. Under torchrun each rank takes its own GPU."""
    if name not in ("auto", "cpu", "cuda"):
        raise EverkenError(f"device must be auto, cpu or cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise EverkenError("device is cuda, but torch sees no GPU")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    rank, cards = int(os.environ.get("LOCAL_RANK", "0")), torch.cuda.device_count()
    if rank >= cards:
        raise EverkenError(
            f"each rank needs a GPU of its own, and this machine has {cards}: start fewer ranks, "
            "or set device=cpu"
        )
    return torch.device("cuda", rank)


def pick_precision(name: str, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 where the hardware has it natively; emulated, it is far slower."""
    if name == "auto":
        native = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if device.type == "cuda"
            else torch.cpu._is_avx512_bf16_supported()
        )
        return torch.bfloat16 if native else torch.float32
    return getattr(torch, name)


def autocast(device: torch.device, precision: torch.dtype) -> torch.autocast:
    enabled = precision == torch.bfloat16
    # A cached cast would be frozen into a captured CUDA graph.
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


def work_seconds(device: torch.device) -> float:
    """A clock for timing methods: core-seconds on a CPU, so that other programs do not count."""
    return time.process_time() if device.type == "cpu" else time.perf_counter()


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. Mapping them afresh can take a third of a training step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**30)
