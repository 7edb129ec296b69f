"""Tuning a model from start to end: train, encode again, check, and adopt what is better."""

from collections import deque
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np

from everken.embed.choice import EncoderChoice
from everken.embed.embedder import Embedder
from everken.embed.job import Job
from everken.encoders import EncoderSpec, can_be_tuned, open_encoder, remove_graphs
from everken.encoders.base import NetworkEncoder
from everken.errors import EverkenError, counted, option, require_extra
from everken.model.model import Model, checked_message
from everken.model.originals import originals_of, without_embedding
from everken.model.staging import Staging
from everken.model.tuning import apply_tuning
from everken.sources.items import Item
from everken.sources.labels import a_few
from everken.store.records import in_chunks
from everken.store.rows import Row
from everken.store.tables import Tables
from everken.store.traffic import requirement_of, traffic
from everken.tune.check import held_out_score, names_by
from everken.tune.clock import Clock, TuningProgress
from everken.tune.examples import read_examples
from everken.tune.results import Tuning

_FOUND_AT_ONCE = 256
_TIMED_EXAMPLES = {"photos": 16, "text": 256}
# On the time that encoding is expected to take, since a few examples tell it only roughly.
_MARGIN, _MARGIN_SECONDS = 1.3, 3


def tune(
    model: Model,
    embedder: Embedder,
    minutes: float = 10,
    root: Path | None = None,
    message: str | None = None,
    progress: TuningProgress | None = None,
) -> Tuning:
    """It holds no lock until its one change."""
    clock, message = Clock(minutes, progress), checked_message(message)
    spec = _tunable_spec(model, embedder)
    with model.reading() as tables:
        _require_other_evidence(tables, model.name)
        examples = read_examples(tables, spec)
    originals = _originals(model, root, clock)
    inputs = [originals[digest] for digest in examples.digests if digest in originals]
    if len(inputs) < len(examples.digests):
        raise EverkenError(f"{model.name}: an example was removed meanwhile; try again")

    from everken.tune.trainer import Trainer  # torch takes seconds to import

    encoder = cast(NetworkEncoder, open_encoder(spec, embedder.choice.device))
    training = Trainer(model, encoder, examples, inputs, clock)
    untrained = training.weights()
    reserve = _MARGIN * _seconds_to_encode(model, embedder, spec, untrained, originals, clock)
    started = clock.spent()
    before = held_out_score(examples, examples.present, examples.names, spec)
    # The check is made again, and the new model is then fitted and calibrated.
    reserve += 5 * (clock.spent() - started) + _MARGIN_SECONDS
    trained = training.run(reserve)

    weights, done = training.weights(), 0

    def encoded(count: int) -> None:
        nonlocal done
        clock.report("encoding", (done := done + count) / len(originals))

    own, tuned = _with_tuning(model, embedder, spec, weights)
    with closing(Staging(model.path)) as staging:
        staging.gather(own.embed(tuned, inputs, Job(progress=encoded, caches="nothing")))
        z = np.concatenate([rows.embeddings for rows in staging.chunks()])
        names = names_by(own.choice.open(tuned), examples)
        after = held_out_score(examples, z, names, spec)
        checked = [examples.digests[place] for place in np.flatnonzero(examples.held)]
        about: dict[str, Any] = {
            "accuracy_before": before.accuracy,
            "accuracy_after": after.accuracy,
            "loss_before": before.loss,
            "loss_after": after.loss,
            "trained": len(trained),
            "checked": len(checked),
            "steps": training.descent.steps,
        }
        change = None
        if after.beats(before):
            sampled = set(examples.digests)
            rest = (item for digest, item in originals.items() if digest not in sampled)
            staging.gather(own.embed(tuned, rest, Job(progress=encoded, caches="nothing")))
            change = apply_tuning(
                model,
                own,
                weights,
                trained,
                about,
                checked=checked,
                known=staging.chunks(),
                root=root,
                progress=encoded,
                check=partial(_require_other_evidence, where=model.name),
                message=message,
                summary=f"Tuned the encoder on {counted(len(trained), 'example')}",
            )
    training.checkpoint.remove()
    return Tuning(kept=change is not None, change=change, **about)


def _tunable_spec(model: Model, embedder: Embedder) -> EncoderSpec:
    """Every tuning starts from the untuned encoder, so that it owes nothing to an earlier one."""
    spec = cast(EncoderSpec, embedder.spec(model.require_examples())).untuned()
    if not can_be_tuned(spec):
        raise EverkenError(
            f"{model.name}: its encoder, {spec}, cannot be tuned; `reencode` moves a model to one "
            "that can, such as siglip2, dinov2 or text"
        )
    require_extra("tuning", "torch")
    return spec


def _require_other_evidence(tables: Tables, where: str) -> None:
    """Trained examples cannot vouch for a precision, so the model would answer far less."""
    if (required := requirement_of(tables)) and not required[1].labels:
        raise EverkenError(
            f"{where}: its required precision rests on its own examples, and tuning would use "
            "most of them up; require it on a sample of traffic, or end the requirement first"
        )


def _originals(model: Model, root: Path | None, clock: Clock) -> dict[bytes, Item]:
    """Of every example and of the sample of traffic, since each needs a tuned embedding."""
    if root is not None and not root.exists():
        raise EverkenError(f"{root}: no such folder")
    with model.reading() as tables:
        every = chain(traffic(tables).each(), tables.listing(None, 0, None))
        rows = {row.digest: without_embedding(row) for row in every}
    found: dict[bytes, Item] = {}

    def find(some: Sequence[Row], root: Path | None) -> list[Row]:
        items, lost = originals_of(some, model, root)
        gone = {row.digest for row in lost}
        found.update(
            zip((row.digest for row in some if row.digest not in gone), items, strict=True)
        )
        clock.report("preparing", 0)
        return lost

    lost = [row for some in in_chunks(rows.values(), _FOUND_AT_ONCE) for row in find(some, None)]
    if lost and root:
        lost = find(lost, root)
    if lost:
        sources = a_few([row.source for row in lost], quoted=False)
        raise EverkenError(
            f"{model.name}: cannot find {counted(len(lost), 'original')} ({sources}); name a "
            f"folder to search with {option('root')}, or forget them"
        )
    return found


def _with_tuning(
    model: Model, like: Embedder, spec: EncoderSpec, weights: bytes
) -> tuple[Embedder, EncoderSpec]:
    """An embedder apart from the caller's, so that weights which are not kept leave no trace."""
    chosen, tuned = like.choice, spec.tuned(weights)
    choice = EncoderChoice(chosen.name, chosen.device, fit=chosen.fit, exact=chosen.exact)
    try:
        choice.open(tuned, weights).load()
    finally:
        remove_graphs(tuned)  # `forget` could not find them in the cache
    return Embedder(choice, model.spec, model.name), tuned


def _seconds_to_encode(
    model: Model,
    like: Embedder,
    spec: EncoderSpec,
    weights: bytes,
    originals: dict[bytes, Item],
    clock: Clock,
) -> float:
    """To open a tuned encoder and pass every example through it, going by a few."""
    started = clock.spent()
    embedder, tuned = _with_tuning(model, like, spec, weights)
    opened = clock.spent()
    count = max(_TIMED_EXAMPLES[spec.reads], 2 * embedder.choice.open(tuned).workers)
    some = [originals[digest] for digest in sorted(originals)[:count]]
    deque(embedder.embed(tuned, some, Job(caches="nothing")), 0)
    return opened - started + (clock.spent() - opened) * len(originals) / len(some)
