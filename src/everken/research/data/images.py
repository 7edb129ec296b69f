"""Labelled images in memory, as bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class ImageSet:
    """`pixels` is uint8 [N,C,H,W], grouped by class: class i has the next `counts[i]` images."""

    pixels: Tensor
    counts: Tensor
    names: tuple[str, ...]

    @property
    def classes(self) -> int:
        return len(self.names)

    @cached_property
    def starts(self) -> Tensor:
        return self.counts.cumsum(0) - self.counts

    @cached_property
    def labels(self) -> Tensor:
        return torch.repeat_interleave(self.counts)

    def of_class(self, index: int) -> Tensor:
        start = int(self.starts[index])
        return self.pixels[start : start + int(self.counts[index])]

    def select(self, names: Sequence[str]) -> "ImageSet":
        return pool([self], names)

    def turned(self, turns: int) -> "ImageSet":
        """These classes, and then each further quarter turn of them as classes of their own."""
        pixels = torch.cat([self.pixels.rot90(turn, (2, 3)) for turn in range(turns)])
        names = [f"{name}, turned {turn}" for turn in range(1, turns) for name in self.names]
        return ImageSet(pixels, self.counts.repeat(turns), (*self.names, *names))

    def to(self, device: torch.device) -> "ImageSet":
        return ImageSet(self.pixels.to(device), self.counts.to(device), self.names)


def pool(sets: Sequence[ImageSet], names: Sequence[str] | None = None) -> ImageSet:
    """The named classes (all, sorted, by default), each with its images from every set."""
    members: dict[str, list[Tensor]] = {}
    for images in sets:
        for index, name in enumerate(images.names):
            members.setdefault(name, []).append(images.of_class(index))
    names = sorted(members) if names is None else names
    parts = [part for name in names for part in members[name]]
    counts = [sum(map(len, members[name])) for name in names]
    pixels = torch.cat(parts) if parts else sets[0].pixels[:0]
    return ImageSet(pixels, torch.tensor(counts, dtype=torch.int64), tuple(names))
