"""JSON Lines, a JSON list of records, and the JSON that Label Studio exports."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from everken.errors import EverkenError
from everken.sources.folders import is_photo
from everken.sources.labels import a_few
from everken.sources.tables import label_studio
from everken.sources.tables.table import Lines, Row, Table, Unusable, numbered_lines, table_of


def json_table(name: str, lines: Lines) -> Table:
    """Either suffix may hold either form, so the content decides."""
    if not (first := list(islice(numbered_lines(lines), 2))):
        raise EverkenError(f"{name}: is empty")
    if first[1:] and first[0][1].startswith("{") and first[0][1].rstrip(",").endswith("}"):
        return _records_table(name, lambda: _records(lines), by_line=True)
    try:
        document = _DECODER.decode("".join(lines()))
    except (ValueError, RecursionError) as error:
        line = getattr(error, "lineno", 1)
        raise EverkenError(f"{name}, line {line}: {_not_json(error)}") from error
    if isinstance(document, list):
        return _records_table(name, lambda: enumerate(map(_record, document)), by_line=False)
    if not isinstance(document, dict):
        raise EverkenError(f"{name}: expected JSON records, one for each example")
    if isinstance(document.get("labels"), dict):
        raise EverkenError(f"{name}: FiftyOne's labels; export an ImageClassificationDirectoryTree")
    if document and all(map(is_photo, document)):
        pairs = [{"path": path, "label": label} for path, label in document.items()]
        return table_of(name, "JSON list", list(enumerate(pairs)), by_line=False)
    if "annotations" in document and "images" in document:
        raise EverkenError(f"{name}: COCO annotations mark objects, and give no photo one label")
    return _records_table(name, lambda: [(first[0][0], document)], by_line=True)


def _records(lines: Lines) -> Iterator[tuple[int, Row]]:
    for number, line in numbered_lines(lines):
        try:
            yield number, _record(_DECODER.decode(line))
        except (ValueError, RecursionError) as error:
            yield number, Unusable({}, _not_json(error))


def _record(value: Any) -> Row:
    if isinstance(value, dict):
        return value
    return Unusable({}, f"expected a JSON object, not {type(value).__name__}")


def _not_json(error: Exception) -> str:
    return f"not valid JSON ({getattr(error, 'msg', error)})"


def _without_repeats(pairs: list[tuple[str, Any]]) -> Row:
    record = dict(pairs)
    if len(record) < len(pairs) and (keys := [k for k, value in pairs if record[k] != value]):
        raise ValueError(f"two values for {a_few(keys)}")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _records_table(
    name: str, rows: Callable[[], Iterable[tuple[int, Row]]], by_line: bool
) -> Table:
    if any(label_studio.is_task(record) for _, record in islice(rows(), 1)):
        return label_studio.tasks_table(name, list(rows()), by_line)
    headings = list(dict.fromkeys(heading for _, row in rows() for heading in row))
    layout = "JSON Lines" if by_line else "JSON list"
    table = Table(name, layout, headings, lambda columns: rows(), by_line=by_line)
    for number, row in () if headings else rows():
        raise EverkenError(f"{table.where(number)}: {getattr(row, 'problem', 'has no keys')}")
    return table
