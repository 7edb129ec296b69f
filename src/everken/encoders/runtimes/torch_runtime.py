"""Running an encoder in torch, in full float32 whatever the host program has set."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch

from everken.errors import EverkenError, cause, warn
from everken.forking import ForkSafeLock

# Torch's precision settings are global, so one network at a time changes them.
_lock = ForkSafeLock(threading.RLock)


def working_accelerator() -> str | None:
    """A GPU may be visible and still lack kernels in this build of torch, or free memory."""
    if torch.cuda.is_available():
        device = "cuda"
    elif torch.backends.mps.is_available():
        device = "mps"
    else:
        return None
    try:
        _try_out(device)
    except (RuntimeError, AssertionError) as error:
        warn(f"torch cannot use the GPU ({cause(error)}); running on the CPU")
        return None
    return device


def _try_out(device: str) -> None:
    ones = torch.ones(1, 1, 4, 4, dtype=torch.float32, device=device)
    torch.conv2d(ones @ ones, ones).cpu()


@contextmanager
def _precision(settings: list[Any], value: str) -> Iterator[None]:
    with _lock:
        before = [setting.fp32_precision for setting in settings]
        try:
            for setting in settings:
                setting.fp32_precision = value
            yield
        finally:
            for setting, earlier in zip(settings, before, strict=True):
                setting.fp32_precision = earlier


def _full_precision(device: torch.device) -> AbstractContextManager[None]:
    """TensorFloat-32 or bfloat16 would set one machine's embeddings apart from another's."""
    backends: Any = torch.backends
    if device.type == "cuda":
        return _precision([backends.cudnn.conv, backends.cuda.matmul], "ieee")
    return _precision([backends.mkldnn.conv, backends.mkldnn.matmul], "ieee")


@contextmanager
def exportable_precision() -> Iterator[None]:
    """torch.export reads cuDNN's older flag, which raises once a host has set the newer ones."""
    cudnn: Any = torch.backends.cudnn
    for value in ("tf32", "ieee"):
        with _precision([cudnn.conv, cudnn.rnn], value):
            try:
                cudnn.allow_tf32  # noqa: B018
            except RuntimeError:
                continue
            yield
            return
    yield


class TorchRuntime:
    """Several threads prepare inputs while one at a time uses the device, which keeps it fed."""

    def __init__(self, network: torch.nn.Module, device: str) -> None:
        try:
            self.device = torch.device(device.removeprefix("torch-"))
            if device == "cuda":  # the current card is per thread, so fix it here
                self.device = torch.device("cuda", torch.cuda.current_device())
            self.network = network.to(self.device, torch.float32)
        except (RuntimeError, AssertionError, ImportError) as error:
            raise EverkenError(f"cannot use the device {device!r}: {cause(error)}") from error

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        no_autocast = torch.autocast(self.device.type, enabled=False)
        with _full_precision(self.device), torch.inference_mode(), no_autocast:
            tensors = (torch.from_numpy(array).to(self.device) for array in inputs)
            return self.network(*tensors).cpu().numpy()
