"""Printing. Results go to stdout; progress and notes go to stderr."""

import csv
import json
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from everken.errors import CONTROLS, counted, printable, with_flags
from everken.pile.sheets import inert

if TYPE_CHECKING:
    from everken.results import Prediction

_SHOWN_LETTERS = 60


def note(message: str) -> None:
    print(f"everken: {printable(with_flags(message))}", file=sys.stderr)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def shown(example: Any) -> str:
    """An example or prediction by its text, if it has one, and otherwise by its source."""
    if (text := example.text) is None:
        return printable(example.source)
    text = printable(" ".join(text.split()))
    return f'"{text if len(text) <= _SHOWN_LETTERS else text[: _SHOWN_LETTERS - 1] + "…"}"'


def print_json(value: Any, indent: int | None = 2) -> None:
    """JSON itself escapes only some of the characters that a terminal would obey."""
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    print(CONTROLS.sub(lambda c: c[0] if c[0] == "\n" else f"\\u{ord(c[0]):04x}", text))


def say(line: str) -> None:
    print(printable(line))


def print_size(model: object, classes: dict[str, int]) -> None:
    examples = counted(sum(classes.values()), "example")
    say(f"{model} holds {examples} of {counted(len(classes), 'class')}.")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that never wrap or cut a cell, so that paths can be copied and searched."""
    lines = [list(headings), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(_width(line[column]) for line in lines) for column in range(len(headings))]
    for line in lines:
        cells = zip(line, widths, strict=True)
        print("  ".join(cell + " " * (width - _width(cell)) for cell, width in cells).rstrip())


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)


@contextmanager
def progress_bar(doing: str, total: Callable[[], int | None]) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and nothing in a log."""
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(doing, total=total())
        yield lambda count: bar.advance(task, count)


@contextmanager
def reading_progress(
    doing: str,
    purpose: Any,
    sources: list[Path] | None,
    reading: Mapping[str, Any],
    shots: int | None = None,
) -> Iterator[Callable[[int], None]]:
    def total() -> int | None:
        from everken.sources import count_photos
        from everken.sources.reading import Reading

        return count_photos(sources, shots, Reading(purpose, **reading)) if sources else None

    with progress_bar(doing, total) as progress:
        yield progress


def print_predictions(predictions: Iterable["Prediction"], format: str) -> None:
    """`format` is table, jsonl or csv."""
    predictions = list(predictions)
    if format == "jsonl":
        for prediction in predictions:
            print_json(prediction.to_dict(), indent=None)
    elif format == "csv":
        _print_csv(predictions)
    else:
        _print_prediction_table(predictions)


def _print_prediction_table(predictions: list["Prediction"]) -> None:
    columns: dict[str, Callable[[Prediction], str]] = {
        "source": shown,
        "label": lambda p: f"unknown (nearest: {p.label})" if p.unknown else p.label,
        "probability": lambda p: percent(p.probability),
        "familiarity": lambda p: "" if p.familiarity is None else f"{p.familiarity:.2f}",
        "then": lambda p: ", ".join(f"{c.label} {percent(c.probability)}" for c in p.top[1:]),
        "set": lambda p: ", ".join(p.prediction_set or ()),
        "nearest taught": lambda p: ", ".join(f"{shown(n)} ({n.label})" for n in p.nearest or ()),
    }
    filled = {name: cell for name, cell in columns.items() if any(map(cell, predictions))}
    print_table(list(filled), ([cell(p) for cell in filled.values()] for p in predictions))


def _print_csv(predictions: list["Prediction"]) -> None:
    rows = [_flattened(prediction) for prediction in predictions]
    headings = list(dict.fromkeys(key for row in sorted(rows, key=len)[::-1] for key in row))
    writer = csv.DictWriter(sys.stdout, headings, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: inert(cell) for name, cell in row.items()} for row in rows)


def _flattened(prediction: "Prediction") -> dict[str, Any]:
    """`label` is blank for an unknown example, so that `learn` takes no rejected guess."""
    fields = ("source", "label", "probability", "unknown", "familiarity")
    row = {name: getattr(prediction, name) for name in fields} | {"label": prediction.answer}
    for place, candidate in enumerate(prediction.top[1:], 2):
        row |= {f"label_{place}": candidate.label, f"probability_{place}": candidate.probability}
    if prediction.text is not None:
        row["text"] = prediction.text
    if prediction.prediction_set is not None:
        row["prediction_set"] = json.dumps(prediction.prediction_set, ensure_ascii=False)
    for place, neighbour in enumerate(prediction.nearest or (), 1):
        row |= {f"nearest_{place}": neighbour.source, f"nearest_label_{place}": neighbour.label}
    return row | {"guess": prediction.label}
