"""Test a head on episodes of held-out classes, which reach it one class at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from everken.nets.episode_loss import EpisodeHead
from everken.nets.episodes import EpisodeSampler
from everken.research.compute.randomness import generator
from everken.research.compute.ranks import Ranks
from everken.research.episodic.embeddings import Embedded
from everken.research.episodic.settings import EpisodicSettings

# Episodes run together until their heads hold about this many values: a CPU's cache, or a
# GPU's appetite.
VALUES_AT_ONCE = {"cpu": 2**18, "cuda": 2**24}
EMBEDDED_AT_ONCE = {"cpu": 2**26, "cuda": 2**29}


@dataclass(frozen=True)
class Episodes:
    """A fixed list of episodes: every head, rate and rank count meets the same ones."""

    z: Tensor
    sampler: EpisodeSampler
    count: int
    key: str
    ranks: Ranks

    @classmethod
    def of(
        cls, embedded: Embedded, settings: EpisodicSettings, part: str, ranks: Ranks, **changes: int
    ) -> "Episodes":
        """As the recipe's `validation` or `test` table says, but for any `changes`."""
        sampler = settings.sampler(embedded.counts, part, **changes)
        count = changes.get("episodes", getattr(settings, part).episodes)
        return cls(embedded.z, sampler, count, f"{settings.seed} {part}", ranks)

    def batches(self) -> Iterator[tuple[list[int], Tensor, Tensor]]:
        """This rank's episode numbers [L], support [L, C, K, D] and queries [L, C, Q, D]."""
        shape, device, dim = self.sampler.shape, self.z.device.type, self.z.shape[1]
        at_once = max(1, VALUES_AT_ONCE[device] // (shape.ways * dim))
        at_once = min(at_once, max(1, EMBEDDED_AT_ONCE[device] // (shape.images * dim)))
        for first in range(0, self.count, at_once)[self.ranks.rank :: self.ranks.count]:
            numbers = list(range(first, min(first + at_once, self.count)))
            rows = torch.stack([self.sampler.draw(generator(self.key, n))[1] for n in numbers])
            yield numbers, self.z[rows[..., : shape.shots]], self.z[rows[..., shape.shots :]]


def stream_classes(head: EpisodeHead, support: Tensor) -> Iterator[Any]:
    """The head's state after each class. It never sees a class again."""
    state = head.init(support.shape[1], support)
    for label in range(support.shape[1]):
        head.update(state, support[:, label : label + 1], label)
        yield state


def learn_shuffled(head: EpisodeHead, support: Tensor, epochs: int) -> Any:
    """The state after `epochs` passes over all examples in random order: the i.i.d. setting."""
    _, ways, shots, _ = support.shape
    state = head.init(ways, support)
    for epoch in range(epochs):
        for place in torch.randperm(ways * shots, generator=generator("order", epoch)).tolist():
            label, shot = divmod(place, shots)
            head.update(state, support[:, label : label + 1, shot : shot + 1], label)
    return state


def share_right(logits: Tensor, labels: Tensor | int) -> Tensor:
    """Of [L, N, C], for each episode. A head that diverged gets nothing right."""
    best = logits.max(-1)
    return ((best.indices == labels) & best.values.isfinite()).double().mean(-1).cpu()


@torch.no_grad()
def accuracies(head: EpisodeHead, episodes: Episodes, shuffled_epochs: int = 0) -> Tensor:
    """Each episode's accuracy over all its classes, once the last has been learnt."""
    shape = episodes.sampler.shape
    labels = torch.arange(shape.ways, device=episodes.z.device).repeat_interleave(shape.queries)
    results = torch.zeros(episodes.count, dtype=torch.float64)
    for numbers, support, queries in episodes.batches():
        if shuffled_epochs:
            state = learn_shuffled(head, support, shuffled_epochs)
        else:
            *_, state = stream_classes(head, support)
        results[numbers] = share_right(head.logits(state, queries.flatten(1, 2)), labels)
    return episodes.ranks.sum(results)


@torch.no_grad()
def first_class_accuracies(head: EpisodeHead, episodes: Episodes, points: Sequence[int]) -> Tensor:
    """[episodes, points]: the first class's accuracy among that many classes seen so far."""
    results = torch.zeros(episodes.count, len(points), dtype=torch.float64)
    for numbers, support, queries in episodes.batches():
        for seen, state in enumerate(stream_classes(head, support), 1):
            if seen in points:
                logits = head.logits(state, queries[:, 0])[..., :seen]
                results[numbers, points.index(seen)] = share_right(logits, 0)
    return episodes.ranks.sum(results)


def summary(values: Tensor) -> dict[str, Any]:
    """Mean and standard deviation over episodes, which are the first axis."""
    deviation = values.std(0) if len(values) > 1 else torch.zeros_like(values[0])
    figures = {"accuracy": values.mean(0), "deviation": deviation}
    return {name: figure.round(decimals=5).tolist() for name, figure in figures.items()}
