"""How one model differs from another."""

from collections.abc import Iterable, Sequence
from typing import Any

from everken.model.model import Model
from everken.model.names import descriptions
from everken.results import (
    ChangedPrediction,
    Difference,
    Example,
    Prediction,
    Relabelled,
    example_id,
)

_Held = dict[bytes, dict[str, Example]]


def difference(before: Model, after: Model) -> Difference:
    (old, old_classes), (new, new_classes) = _holdings(before), _holdings(after)
    added, removed, relabelled = [], [], []
    for digest in old | new:
        was, now = old.get(digest, {}), new.get(digest, {})
        gone = [example for label, example in was.items() if label not in now]
        come = [example for label, example in now.items() if label not in was]
        for left, joined in zip(gone, come, strict=False):
            relabelled.append(Relabelled(joined.id, joined.source, left.label, joined.label))
        removed += gone[len(come) :]
        added += come[len(gone) :]
    return Difference(
        classes_added=[label for label in new_classes if label not in old_classes],
        classes_removed=[label for label in old_classes if label not in new_classes],
        redescribed=[c for c, text in new_classes.items() if old_classes.get(c, text) != text],
        added=added,
        removed=removed,
        relabelled=relabelled,
        settings={name: (was, now) for name, (was, now) in _settings(before, after) if was != now},
    )


def _settings(*models: Model) -> Iterable[tuple[str, tuple[Any, ...]]]:
    tunings = tuple(model.require_spec().tuning for model in models)
    return {"tuning": tunings, "precision": tuple(map(_precision, models))}.items()


def _precision(model: Model) -> float | None:
    with model.reading() as tables:
        return (tables.part("requirement") or {}).get("precision")


def changed_predictions(
    before: Sequence[Prediction], after: Sequence[Prediction]
) -> list[ChangedPrediction]:
    """Those whose answer differs. Unknown is one answer, whichever class was nearest."""
    return [
        ChangedPrediction(old.source, old.label, new.label, old.unknown, new.unknown)
        for old, new in zip(before, after, strict=True)
        if (None if old.unknown else old.label) != (None if new.unknown else new.label)
    ]


def _holdings(model: Model) -> tuple[_Held, dict[str, str | None]]:
    """Examples by content and label, and each class's description."""
    model.require_examples()
    held: _Held = {}
    with model.reading() as tables:
        for row in tables.listing(None, 0, None):
            example = Example(example_id(row.digest), row.label, row.source, text=row.text)
            held.setdefault(row.digest, {})[row.label] = example
        return held, dict.fromkeys(tables.counts()) | descriptions(tables)
