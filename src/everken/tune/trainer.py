"""Training on a model's originals: within a time, and from where an earlier run stopped."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from everken.encoders.base import Encoder, NetworkEncoder
from everken.encoders.spec import fingerprint_of
from everken.encoders.text.descriptions import as_words
from everken.errors import Conflict, EverkenError, cause
from everken.model.model import Model
from everken.sources.items import Item
from everken.sources.modalities import modality_of
from everken.tune.checkpoint import Checkpoint
from everken.tune.clock import Clock
from everken.tune.descent import Descent
from everken.tune.episodes import Episodes, leave_one_out_loss, name_loss
from everken.tune.examples import Examples, training_order
from everken.tune.low_rank import as_bytes
from everken.tune.method import METHODS
from everken.tune.networks import TunableTexts, tunable

# Raise it whenever training changes, so that no run resumes from what another method left.
_CHECKPOINT_VERSION = 2
_SECONDS_BETWEEN_CHECKPOINTS = 15
_EXAMPLES_AT_ONCE = 8
_LEAST_SECONDS = 10
_MOST_TOKEN_BYTES = 3 * 2**29
# Of the time for training, the most that the trunk may take.
_TRUNK_SHARE = 0.4


class Trainer:
    """`inputs` are the originals of `examples`."""

    def __init__(
        self,
        model: Model,
        encoder: NetworkEncoder,
        examples: Examples,
        inputs: Sequence[Item],
        clock: Clock,
    ) -> None:
        self.model, self.encoder, self.clock = model, encoder, clock
        self.examples, self.inputs, reads = examples, inputs, encoder.spec.reads
        self._prepare = cast(Encoder, encoder).prepare
        self.method = METHODS[reads]
        self.device = encoder.device.removeprefix("torch-")
        with self._reporting_failure():
            self.network = tunable(encoder, self.device, self.method)
        self.order = training_order(examples.y, examples.held, self.method.examples)
        self.descent = Descent(self.network)
        taught = [(examples.digests[n].hex(), examples.labels[examples.y[n]]) for n in self.order]
        key = fingerprint_of(_CHECKPOINT_VERSION, encoder.spec.fingerprint, self.method, taught)
        self.checkpoint = Checkpoint(model.path, key)
        self._revision: str | None = None
        self.seen = 0
        """How many of `order` it has trained on, in this run or an earlier one."""
        if (saved := self.checkpoint.read()) is not None:
            self.seen = int(saved.pop("seen"))
            self.descent.restore(saved)

    def weights(self) -> bytes:
        return as_bytes(self.network.changes, self.method.strength(self.descent.steps))

    def run(self, reserve: float) -> list[bytes]:
        """Train until only `reserve` seconds are left. Returns the digests of what it has seen."""
        if self.descent.done < 1:
            work = "to train and then encode every example again"
            self.clock.require(1.5 * reserve + _LEAST_SECONDS, work)
            self._save()  # a folder that cannot be written should fail before the work
            with self._reporting_failure():
                self._descend(self._through_trunk(reserve), reserve)
        else:
            self.clock.require(reserve, "to encode every example again")
        return [self.examples.digests[place] for place in self.order[: self.seen]]

    def _objective(
        self, tokens: list[Any], places: np.ndarray
    ) -> tuple[Callable[[torch.Generator], Tensor], int]:
        """A step's loss, and how many examples it draws from those at `places`."""
        examples, method, network = self.examples, self.method, self.network
        episodes = Episodes(examples.untuned[places], examples.y[places], method)
        fixed, spelled = None, []
        if examples.label_embeddings is not None and isinstance(network, TunableTexts):
            spelled = [self._prepare(as_words(label), label) for label in examples.labels]
        elif examples.label_embeddings is not None:
            fixed = torch.tensor(examples.label_embeddings, device=network.device)

        def loss(rng: torch.Generator) -> Tensor:
            classes, rows = episodes.draw(rng)
            names = [spelled[number] for number in classes] if spelled else []
            both = network([tokens[row] for row in rows.flat] + names, rng)
            z = both[: rows.size].unflatten(0, rows.shape)
            total = leave_one_out_loss(z, method.scale)
            if spelled:  # they pass through the network too, so only the episode's compete
                targets, own = both[rows.size :], np.arange(len(classes))
            elif fixed is not None:
                targets, own = fixed, classes
            else:
                return total
            return total + method.name_weight * name_loss(z, targets, own, method.name_scale)

        return loss, episodes.size

    def _through_trunk(self, reserve: float) -> list[Any]:
        """The first examples of `order`: as many as time and memory allow."""
        modality, tokens, size = modality_of(self.encoder.spec.reads), [], 0
        start, seconds = self.clock.spent(), _TRUNK_SHARE * (self.clock.left() - reserve)
        for first in range(0, len(self.order), _EXAMPLES_AT_ONCE):
            items = [self.inputs[n] for n in self.order[first : first + _EXAMPLES_AT_ONCE]]
            prepared = [self._prepare(modality.content(i), i.source or "") for i in items]
            tokens += (new := list(self.network.trunk(prepared)))
            size += sum(one.nbytes for one in new)
            used = (self.clock.spent() - start) / seconds
            share = max(len(tokens) / len(self.order), used, size / _MOST_TOKEN_BYTES)
            self.clock.report("preparing", share)
            if share >= 1:
                break
        return tokens

    def _descend(self, tokens: list[Any], reserve: float) -> None:
        self.seen = max(self.seen, len(tokens))
        loss, size = self._objective(tokens, self.order[: len(tokens)])
        steps = self.method.steps(len(tokens), size)
        saved = self.clock.spent()
        for _ in self.descent.run(loss, steps, lambda: self.clock.left() - reserve):
            if self.descent.done == 1 or self.clock.spent() > saved + _SECONDS_BETWEEN_CHECKPOINTS:
                self._save()
                saved = self.clock.spent()
            self.clock.report("training", self.descent.done)

    def _save(self) -> None:
        """`forget` deletes the checkpoint, so none may be written after one that matters."""
        self.checkpoint.write(self.descent.state() | {"seen": torch.tensor(self.seen)})
        if (revision := self.model.revision()) != self._revision:
            if not all(self.model.is_taught(self.examples.digests)):
                self.checkpoint.remove()
                raise Conflict(f"{self.model.name}: an example was removed meanwhile; try again")
            self._revision = revision

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        """A device may be absent or full."""
        try:
            yield
        except (RuntimeError, AssertionError) as error:
            raise EverkenError(f"cannot tune on {self.device!r} ({cause(error)})") from error
