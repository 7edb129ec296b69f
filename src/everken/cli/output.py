"""Printing. Results go to stdout; progress and notes go to stderr."""

import json
import sys
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from everken.errors import CONTROLS, EverkenError, printable, with_flags

if TYPE_CHECKING:
    from everken.answers.order import Answer
    from everken.results import Prediction

_SHOWN_LETTERS, _PAGE_ROWS = 60, 2000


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
    # Results on the terminal go above the bar. Those for a file or a pipe must not pass through it.
    console = Console(stderr=True, soft_wrap=True)
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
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
        """Only for photos in files, which are slow to encode and quick to count."""
        from everken.sources.items import Media
        from everken.sources.layouts import read_layout
        from everken.sources.reading import Reading

        labels: Counter[str | None] = Counter()
        with suppress(EverkenError), warnings.catch_warnings(action="ignore"):  # as will be said
            for source in sources or ():
                if source.suffix.lower() in (".txt", ".jsonl", ".xlsx") or str(source) == "-":
                    return None  # which takes a whole reading to open
                for part in read_layout(source, Reading(purpose, **reading)):
                    if not isinstance(part, Media) or not part.is_file:
                        return None
                    labels[part.label] += 1
            return sum(min(n, shots) if shots and c else n for c, n in labels.items()) or None
        return None

    with progress_bar(doing, total) as progress:
        yield progress


def print_predictions(predictions: Iterable["Prediction"], format: str) -> None:
    from everken.answers.order import Answer

    print_answers(map(Answer, predictions), format)


def print_answers(answers: Iterable["Answer"], format: str, whole: bool = False) -> None:
    """As they come. `format` is table, jsonl or csv, and `whole` adds the source's own columns."""
    from everken.answers.sheet import Sheet
    from everken.answers.writing import write_csv, write_json_lines

    sheet = Sheet(answers, whole)
    if format == "table":
        predictions = (result for _, result in sheet.rows())
        while page := list(islice(predictions, _PAGE_ROWS)):
            _print_prediction_table(page)
    else:
        (write_csv if format == "csv" else write_json_lines)(sheet, sys.stdout)
    sheet.finish()


def _print_prediction_table(predictions: list["Prediction"]) -> None:
    columns: dict[str, Callable[[Prediction], str]] = {
        "source": shown,
        "label": _verdict,
        "probability": lambda p: "" if p.unknown else percent(p.probability),
        "familiarity": lambda p: "" if p.familiarity is None else f"{p.familiarity:.2f}",
        "then": lambda p: (
            "" if p.unknown else ", ".join(f"{c.label} {percent(c.probability)}" for c in p.top[1:])
        ),
        "set": lambda p: ", ".join(p.prediction_set or ()),
        "nearest taught": lambda p: ", ".join(f"{shown(n)} ({n.label})" for n in p.nearest or ()),
        "decided by": lambda p: "" if p.nearest is None else _window(p),
        "error": lambda p: p.error or "",
    }
    filled = {name: cell for name, cell in columns.items() if any(map(cell, predictions))}
    print_table(list(filled), ([cell(p) for cell in filled.values()] for p in predictions))


def _verdict(prediction: "Prediction") -> str:
    if prediction.error:
        return "-"
    if prediction.unknown:
        return f"unknown (nearest: {prediction.label})"
    return f"unsure (best: {prediction.label})" if prediction.unsure else prediction.label


def _window(prediction: "Prediction") -> str:
    match prediction.window:
        case (start, end) if prediction.text:
            return f'"{" ".join(prediction.text[start:end].split())}"'
        case (left, top, right, bottom):
            return f"the box {left},{top} to {right},{bottom}"
    return ""
