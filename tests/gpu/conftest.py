"""A pretend GPU: CPU tensors that claim to be on one, and keep its rules.

It catches tensors of two devices in one operation, a generator on the wrong device, `.numpy()`,
and waiting for the device while a CUDA graph is captured. It says nothing of kernels, memory,
bfloat16 or NCCL, and does not see into a backward pass.
"""

import sys
import threading
from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)
MAY_MIX = {"copy_", "view_as", "expand_as", "_has_compatible_shallow_copy_type", "__set__"}
WAITS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "unique"}
INDEXING = {"__getitem__", "__setitem__"}


def on_gpu(tensor):
    # The mark is on the storage, so that views and `.data` share it.
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def mark(tensor):
    tensor.untyped_storage().on_gpu = True


def tensors_in(*things):
    return [leaf for leaf in tree_leaves(things) if isinstance(leaf, Tensor)]


def require(kept, complaint):
    if not kept:
        # Not an Exception, which the code under test might catch and fall back from.
        pytest.fail(f"on a GPU: {complaint}")


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        self = super().__new__(cls)
        self.on_gpu = torch.device(device).type == "cuda"
        return self

    def __init__(self, device="cpu"):
        pass


class PretendGpu(TorchFunctionMode):
    operations = captures = 0
    capturing = False

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        if name == "__get__":
            return self.attribute(func, args[0])
        if name in ("to", "cpu", "cuda"):
            return self.move(name, args[0], args[1:], kwargs)
        inputs = tensors_in(args, kwargs)
        gpu = any(map(on_gpu, inputs))
        hosts = [tensor for tensor in inputs if not on_gpu(tensor)]
        if kwargs.get("device") is not None and name != "_parse_to":
            if gpu := torch.device(kwargs["device"]).type == "cuda":
                kwargs["device"] = "cpu"
            require(not (self.capturing and name == "tensor"), "a copy from the host in a graph")
        elif gpu and name in INDEXING:
            require(on_gpu(args[0]) or not any(map(on_gpu, tensors_in(args[1]))), "index on GPU")
            masked = any(index.dtype == torch.bool for index in tensors_in(args[1]))
            require(not (self.capturing and (masked or hosts)), "indexing waits in a graph")
            if name == "__setitem__" and tensors_in(args[1]):  # Only a slice copies across.
                values = [value for value in tensors_in(args[2]) if value.ndim]
                require(all(on_gpu(v) == on_gpu(args[0]) for v in values), "index_put mixes")
        elif gpu and name not in MAY_MIX:
            require(not any(tensor.ndim for tensor in hosts), f"{name} mixes devices")
        if (rng := kwargs.get("generator")) is not None:
            require(getattr(rng, "on_gpu", False) == gpu, f"{name} has another's generator")
        require(not (gpu and name in ("numpy", "__array__")), "numpy() needs cpu() first")
        require(not (gpu and self.capturing and name in WAITS), f"{name} waits in a graph")
        result = func(*args, **kwargs)
        if gpu:
            self.operations += 1
            for tensor in tensors_in(result):
                if not any(tensor.untyped_storage() is host.untyped_storage() for host in hosts):
                    mark(tensor)
        return result

    def attribute(self, getter, tensor):
        name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
        if not on_gpu(tensor):
            return value
        if name == "grad" and value is not None:
            mark(value)
        return {"device": GPU, "is_cuda": True, "is_cpu": False}.get(name, value)

    def move(self, name, tensor, args, kwargs):
        copy, places = kwargs.pop("copy", False), [name] * (name != "to")
        if args and isinstance(args[0], Tensor):
            places, args = ["cuda" if on_gpu(args[0]) else "cpu"], [args[0].dtype]
        elif args and isinstance(args[0], str | torch.device):
            places, args = [args[0]], ["cpu", *args[1:]]
        elif kwargs.get("device") is not None:
            places = [kwargs.pop("device")]
        gpu = torch.device(places[0]).type == "cuda" if places else on_gpu(tensor)
        crosses = gpu != on_gpu(tensor)
        require(not (crosses and self.capturing), "a copy to or from the host in a graph")
        moved = tensor.to(*args, **kwargs)
        moved = moved.clone() if copy or crosses else moved
        if gpu:
            mark(moved)
        return moved

    @contextmanager
    def graph(self, *_, **__):
        """Capturing runs the step, and replaying does nothing: so take only one such step."""
        self.capturing, self.captures = True, self.captures + 1
        try:
            yield
        finally:
            self.capturing = False


@pytest.fixture
def pretend_gpu(monkeypatch):
    mode, run_thread = PretendGpu(), threading.Thread.run
    answers = {"is_available": True, "device_count": 1, "current_device": 0, "set_device": None}
    answers |= {"is_bf16_supported": False, "get_device_name": "pretend", "stream": nullcontext()}
    answers |= {name: Mock() for name in ("Stream", "current_stream", "CUDAGraph")}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    monkeypatch.setattr(torch.cuda, "graph", mode.graph)
    monkeypatch.setattr(torch, "Generator", Generator)

    adam = sys.modules[torch.optim.Adam.__module__]
    real_adam = adam._fused_adam

    def fused_adam(*args, **kwargs):
        """torch sorts its tensors by their real device, where the pretence cannot reach."""
        with torch._C.DisableTorchFunction():
            require(len({*map(on_gpu, tensors_in(args))}) == 1, "Adam's state mixes devices")
            real_adam(*args, **kwargs)

    def run_pretending(thread):
        with mode:  # A mode holds for one thread only.
            run_thread(thread)

    monkeypatch.setattr(adam, "_fused_adam", fused_adam)
    monkeypatch.setattr(threading.Thread, "run", run_pretending)
    with mode:
        yield mode
