"""Label Studio's exports. JSON-MIN and CSV are plain tables, and full JSON is a list of tasks."""

import re
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from everken.sources.tables.table import Row, Table, table_of


def is_task(record: Row) -> bool:
    annotated = "annotations" in record or "completions" in record
    return annotated and isinstance(record.get("data"), dict)


def tasks_table(name: str, tasks: list[tuple[int, Row]], by_line: bool) -> Table:
    """Each task's data, and a column for each question with every choice that was made for it."""
    rows = []
    for number, task in tasks:
        choices: dict[str, list[Any]] = {}
        for annotation in _records(task.get("annotations") or task.get("completions")):
            is_skipped = annotation.get("was_cancelled") or annotation.get("skipped")
            for result in () if is_skipped else _records(annotation.get("result")):
                if isinstance(chosen := choices_in(result.get("value")), list):
                    made = choices.setdefault(str(result.get("from_name", "choice")), [])
                    made += [choice for choice in chosen if choice not in made]
        data = task["data"] if isinstance(task.get("data"), dict) else {}
        rows.append((number, data, choices))
    questions = dict.fromkeys(question for _, _, choices in rows for question in choices)
    # A label that was imported with the data is no annotator's answer.
    merged = [(n, data | questions | choices) for n, data, choices in rows]
    return table_of(name, "Label Studio export", merged, by_line=by_line, questions=list(questions))


def choices_in(value: Any) -> Any:
    """The labels in an answer. A path through a taxonomy is one, as nested folders are."""
    if isinstance(value, dict) and isinstance(paths := value.get("taxonomy"), list):
        return ["/".join(map(str, path)) if isinstance(path, list) else path for path in paths]
    return value.get("choices", value) if isinstance(value, dict) else value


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
