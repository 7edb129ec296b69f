"""Embeddings from a frozen encoder: any that a Classifier takes, with the same cache."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from rich.console import Console
from rich.progress import Progress
from torch import Tensor

from everken.embed.choice import EncoderChoice
from everken.embed.embedder import Embedder
from everken.embed.job import Job
from everken.encoders.spec import fingerprint_of
from everken.research.compute.ranks import Ranks
from everken.research.incremental.examples import Classes
from everken.sources.items import Media, Part
from everken.store.rows import Rows


@dataclass(frozen=True)
class Labelled:
    """Embeddings [N, D] and their class numbers [N]."""

    z: Tensor
    y: Tensor


class FrozenEncoder:
    """Without a name, the `sample` example settles which encoder it is. Ranks share the work."""

    def __init__(self, name: str, sample: Part, ranks: Ranks) -> None:
        name = name or ("dinov2" if isinstance(sample, Media) else "")  # as the results have it
        self._embedder, self._ranks = (
            Embedder(EncoderChoice(name or None, str(ranks.device))),
            ranks,
        )
        self.spec, _ = self._embedder.read("embed", sample)

    def fingerprint(self, *splits: Classes) -> str:
        """Of the encoder, and of the classes and their sizes."""
        sizes = [{label: len(examples) for label, examples in split.items()} for split in splits]
        return fingerprint_of(self.spec.fingerprint, sizes)[:16]

    def embed(self, classes: Classes, names: Sequence[str]) -> Labelled:
        """Grouped by class, where class i is `names[i]`."""
        members, ranks = [classes.get(name, []) for name in names], self._ranks
        y = torch.repeat_interleave(torch.tensor([len(examples) for examples in members]))
        own = [one for examples in members for one in examples][ranks.share(len(y))]
        console = Console(stderr=True)
        hidden = not (ranks.writes and console.is_terminal)
        with Progress(console=console, transient=True, disable=hidden) as bar:
            task = bar.add_task("Encoding", total=len(own))
            job = Job(progress=lambda done: bar.advance(task, done))
            rows = Rows.joined(self._embedder.embed(self.spec, own, job))
        z = torch.tensor(rows.embeddings, dtype=torch.float32).view(len(own), self.spec.dim)
        return Labelled(ranks.gather(z.to(ranks.device), len(y)), y.to(ranks.device))
