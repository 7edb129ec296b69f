"""Draw episodes as indices, so that pixels and cached embeddings are sampled alike."""

from dataclasses import dataclass

import torch
from torch import Tensor

from everken.errors import EverkenError


@dataclass(frozen=True)
class EpisodeShape:
    ways: int
    shots: int
    queries: int

    @property
    def images(self) -> int:
        return self.ways * (self.shots + self.queries)


class EpisodeSampler:
    """Episodes from rows grouped by class, `counts[i]` of class i.

    With `variants` above 1, each class stands for that many: class `c` of an episode is variant
    `c // len(counts)` of the real class `c % len(counts)`.
    """

    def __init__(self, counts: Tensor, shape: EpisodeShape, what: str, variants: int = 1) -> None:
        per_class = shape.shots + shape.queries
        self.usable = (counts >= per_class).repeat(variants)
        if int(self.usable.sum()) < shape.ways:
            raise EverkenError(
                f"{what} episodes need {shape.ways} classes of {per_class} images "
                f"({shape.shots} shots and {shape.queries} queries), but "
                f"{int((counts >= per_class).sum())} of the {len(counts)} classes have that many"
            )
        self.shape = shape
        self.starts = (counts.cumsum(0) - counts).repeat(variants)
        self.counts = counts.repeat(variants)
        self.places = torch.arange(int(counts.max()), device=counts.device)

    def draw(self, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        """Distinct classes [ways], and distinct rows of each [ways, shots + queries]."""
        keys = torch.rand(len(self.counts), generator=rng, device=self.counts.device)
        classes = (keys + self.usable).topk(self.shape.ways).indices
        return classes, self.rows_of(classes, rng)

    def rows_of(self, classes: Tensor, rng: torch.Generator) -> Tensor:
        """Distinct rows [classes, shots + queries] of these classes, which must be `usable`."""
        keys = torch.rand(len(classes), len(self.places), generator=rng, device=classes.device)
        present = self.places < self.counts[classes, None]
        places = (keys + present).topk(self.shape.shots + self.shape.queries).indices
        return self.starts[classes, None] + places
