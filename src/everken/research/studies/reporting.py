"""What the studies' reports share: pooling seeds, and their cells and notes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from everken.research.episodic import published
from everken.research.episodic.wording import title
from everken.research.reports.layout import hardware, percent, plain
from everken.research.reports.seeds import essentials, seed_groups
from everken.research.runs.records import Record
from everken.research.settings import Values, flatten


def each_study(section: Callable[[Record, Path, int], str]) -> Callable[[list[Record], Path], str]:
    """A report with a numbered `section` for each study, its seeds pooled."""
    return lambda records, out: "\n\n".join(
        section(record, out, number) for number, record in enumerate(pool_studies(records), 1)
    )


def pool_studies(records: Sequence[Record]) -> list[Record]:
    """Studies with their `seeds` and `machines`. Pooling makes `deviation` the one over seeds."""
    pooled = []
    for group in seed_groups(records, _study, _study_seed):
        first = group[0] | {"seeds": [_study_seed(record) for record in group]}
        first["machines"] = sorted(set(map(hardware, group)))
        if len(group) > 1:
            cells = zip(*(record["cells"] for record in group), strict=True)
            first["cells"] = [same[0] | _spread([c["accuracy"] for c in same]) for same in cells]
        pooled.append(first)
    return pooled


def _study(record: Record) -> Values:
    about = flatten(record["extractors"]) | essentials(record) | {"scale": record["scale"]}
    return {key: value for key, value in about.items() if not key.endswith(".seed")}


def _study_seed(record: Record) -> int:
    return next(iter(record["extractors"].values())).get("seed", 0)


def _spread(accuracies: list[Any]) -> Record:
    values = np.array(accuracies)
    return {"accuracy": values.mean(0).tolist(), "deviation": values.std(0, ddof=1).tolist()}


def beside(cell: Record, figure: float | None) -> str:
    """Our mean and deviation, then the published mean in brackets."""
    ours = percent(cell["accuracy"], cell["deviation"])
    return ours if figure is None else f"{ours} ({figure})"


def subject(record: Record) -> tuple[str, str]:
    """A study's data set in words, and the key of its published figures."""
    first = next(iter(record["extractors"].values()))
    key = published.comparable(first["data"], first["ways"], first["shots"])
    return f"{title(first['data'])}, {first['size']} pixels", key


def study_note(record: Record) -> str:
    several = len(record["seeds"]) > 1
    return plain(
        f"Recipe {record['recipe']} at scale {record['scale']}; "
        f"seed{'s' * several} {', '.join(map(str, record['seeds']))}; "
        f"{record['settings']['episodes']} test episodes; {'; '.join(record['machines'])}. "
        f"The spread shown is over {'seeds' if several else 'episodes'}."
    )


def beside_published(heading: str, listing: str, record: Record) -> str:
    note = f"Accuracy, % (published). {study_note(record)} {published.CAVEAT}"
    return f"## {plain(heading)}\n\n{listing}\n\n{note}"
