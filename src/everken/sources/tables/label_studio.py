"""Label Studio's exports. JSON-MIN and CSV are plain tables, and full JSON is a list of tasks."""

import re
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from everken.sources.tables.table import Row

LAYOUT = "Label Studio export"
MARKS = {"annotation_id", "lead_time"}
"""Columns by which a JSON-MIN or CSV export is known."""


def is_task(record: Row) -> bool:
    annotated = "annotations" in record or "completions" in record
    return annotated and isinstance(record.get("data"), dict)


def row_of(task: Row) -> Row:
    """The task's data, and a column for each question with every choice that was made for it."""
    choices: dict[str, list[Any]] = {}
    for annotation in _records(task.get("annotations") or task.get("completions")):
        if annotation.get("was_cancelled") or annotation.get("skipped"):
            continue
        for result in _records(annotation.get("result")):
            value = result.get("value")
            if isinstance(value, dict) and isinstance(value.get("choices"), list):
                made = choices.setdefault(str(result.get("from_name", "choice")), [])
                made += [choice for choice in value["choices"] if choice not in made]
    data = task["data"] if isinstance(task.get("data"), dict) else {}
    # Labels that were imported with the data are not the annotators' answers.
    kept = {key: cell for key, cell in data.items() if key not in ("label", "class", "category")}
    return kept | choices


def _records(value: Any) -> list[Row]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []


def local_names(address: str) -> list[str]:
    """What the file behind an address in an export may be called on this machine."""
    if not re.match(r"/data/(upload|local-files)/|[a-z][a-z\d]+://", address):
        return []
    try:
        parts = urlsplit(address)
    except ValueError:
        return []
    path = parse_qs(parts.query).get("d", [unquote(parts.path)])[0].lstrip("/")
    # An uploaded file gets eight hexadecimal digits before its own name.
    return [f"/{path}", "/" + re.sub(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)", "", path)]
