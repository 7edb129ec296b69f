"""The model's opinion of an item, as the page shows it.

Classes are named by label and id together, so that acting on it later can be checked.
"""

from dataclasses import dataclass

from everken.inference.fitted import FittedModel
from everken.inference.predict import Question, predictions
from everken.results import example_id
from everken.store.rows import Row, Rows


@dataclass(frozen=True)
class NamedClass:
    id: int
    label: str


@dataclass(frozen=True)
class ScoredClass(NamedClass):
    probability: float


@dataclass(frozen=True)
class Opinion:
    """`unknown` is null while there are too few examples to tell, and `unsure` while no precision
    is required."""

    candidates: list[ScoredClass]
    unknown: bool | None
    unsure: bool | None
    window: tuple[int, ...] | None


@dataclass(frozen=True)
class InboxItem:
    id: str
    source: str
    text: str | None

    @staticmethod
    def of(row: Row) -> "InboxItem":
        return InboxItem(example_id(row.digest), row.source, row.text)


def opinions(
    fitted: FittedModel | None, ids: dict[str, int], rows: Rows, top: int
) -> list[Opinion]:
    """A class that has gone since the model was fitted is left out."""
    if fitted is None:
        return [Opinion([], None, None, None)] * len(rows.labels)
    return [
        Opinion(
            [ScoredClass(ids[c.label], c.label, c.probability) for c in one.top if c.label in ids],
            one.unknown,
            one.unsure,
            one.window,
        )
        for one in predictions(fitted, [rows], Question(top), lambda *_: [])
    ]
