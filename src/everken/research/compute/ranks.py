"""The processes that torchrun started, and the few things that they say to each other."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class Ranks:
    """This process among `count`. `Ranks()` is a lone process, whose exchanges do nothing."""

    rank: int = 0
    count: int = 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))

    @property
    def writes(self) -> bool:
        return self.rank == 0

    def share(self, total: int) -> slice:
        """This rank's contiguous part of `total` items. It may be empty."""
        return slice(total * self.rank // self.count, total * (self.rank + 1) // self.count)

    def sum(self, values: Tensor) -> Tensor:
        """The sum over ranks, detached."""
        if self.count == 1:
            return values.detach()
        total = values.detach().to(self.device, copy=True).contiguous()
        if self.count == 2 and total.is_cpu and total.numel():
            # One swap costs a fraction of gloo's ring, and a + b is b + a to the last bit.
            other, peer = torch.empty_like(total), 1 - self.rank
            for transfer in (dist.irecv(other, peer), dist.isend(total, peer)):
                assert transfer is not None
                transfer.wait()
            total += other
        else:
            dist.all_reduce(total)
        return total.to(values.device)

    def sum_gradients(self, parameters: Iterable[Tensor]) -> None:
        """Replace each gradient by its sum over ranks, in one message. A missing one counts 0."""
        if self.count == 1:
            return
        tensors = list(parameters)
        own = [torch.zeros_like(p) if p.grad is None else p.grad for p in tensors]
        total = self.sum(torch.cat([gradient.reshape(-1) for gradient in own]))
        parts = total.split([p.numel() for p in tensors])
        for parameter, gradient, part in zip(tensors, own, parts, strict=True):
            parameter.grad = gradient.copy_(part.view(parameter.shape))

    def gather(self, part: Tensor, total: int) -> Tensor:
        """All `total` rows, given this rank's `share`. Gradients reach this rank's rows only."""
        if self.count == 1:
            return part
        own = self.share(total)
        rows = part.new_zeros(total, *part.shape[1:])
        rows[own] = part.detach()
        rows = self.sum(rows)
        return torch.cat([rows[: own.start], part, rows[own.stop :]])

    def broadcast(self, data: bytes) -> bytes:
        """The writer's `data`, on every rank."""
        if self.count == 1:
            return data
        size = int(self.sum(torch.tensor(len(data) if self.writes else 0)))
        if size == 0:
            return b""
        own = bytearray(data) if self.writes else bytearray(size)
        message = torch.frombuffer(own, dtype=torch.uint8).to(self.device)
        dist.broadcast(message, 0)
        return message.cpu().numpy().tobytes()


@contextmanager
def join_ranks(device: torch.device) -> Iterator[Ranks]:
    """Join torchrun's group, if there is one: gloo on CPUs, NCCL on GPUs."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Ranks(device=device)
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    yield Ranks(dist.get_rank(), dist.get_world_size(), device)
    # Not after an error: NCCL would wait for ranks that are still working, and hide the message.
    dist.destroy_process_group()
