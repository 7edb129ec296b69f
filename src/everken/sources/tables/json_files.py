"""JSON Lines, a JSON list of records, and the JSON that FiftyOne and Label Studio export."""

import json
from typing import Any

from everken.errors import EverkenError
from everken.sources.folders import is_photo
from everken.sources.labels import a_few
from everken.sources.tables import fiftyone, label_studio
from everken.sources.tables.table import Row, Table, numbered_lines, table_of, without_fence


def json_table(name: str, text: str) -> Table:
    """Either suffix may hold either form, so the content decides."""
    lines = list(numbered_lines(text))
    if not lines:
        raise EverkenError(f"{name}: is empty")
    if len(lines) > 1 and lines[0][1].startswith("{") and lines[0][1].rstrip(",").endswith("}"):
        records = [(number, _parsed(line, name, number)) for number, line in lines]
        return _records_table(name, "JSON Lines", records, by_line=True)
    document = _parsed(without_fence(text), name, 1)
    if isinstance(document, list):
        return _records_table(name, "JSON list", list(enumerate(document)), by_line=False)
    if not isinstance(document, dict):
        raise EverkenError(f"{name}: expected JSON records, one for each example")
    if fiftyone.is_export(document):
        return fiftyone.labels_table(name, document)
    if document and all(map(is_photo, document)):
        pairs = [{"path": path, "label": label} for path, label in document.items()]
        return table_of(name, "JSON list", list(enumerate(pairs)), by_line=False)
    if "annotations" in document and "images" in document:
        raise EverkenError(f"{name}: COCO annotations mark objects, and give no photo one label")
    return _records_table(name, "JSON Lines", [(lines[0][0], document)], by_line=True)


def _parsed(text: str, name: str, first_line: int) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise EverkenError(f"{name}, line {line}: not valid JSON ({error.msg})") from error
    except (ValueError, RecursionError) as error:
        raise EverkenError(f"{name}, line {first_line}: not usable JSON ({error})") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> Row:
    record = dict(pairs)
    if len(record) < len(pairs) and (keys := [k for k, value in pairs if record[k] != value]):
        raise ValueError(f"two values for {a_few(keys)}")
    return record


def _records_table(name: str, layout: str, records: list[tuple[int, Any]], by_line: bool) -> Table:
    for number, record in records:
        if not isinstance(record, dict):
            where = f"{name}, line {number}" if by_line else f"{name}[{number}]"
            raise EverkenError(f"{where}: expected a JSON object, not {type(record).__name__}")
    if records and label_studio.is_task(records[0][1]):
        layout = label_studio.LAYOUT
        records = [(number, label_studio.row_of(task)) for number, task in records]
    return table_of(name, layout, records, by_line=by_line)
