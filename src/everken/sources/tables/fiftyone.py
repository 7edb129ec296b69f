"""FiftyOne's `labels.json`: {"classes": [names] or null, "labels": {file's stem: target}}."""

from typing import Any

from everken.sources.tables.table import Table, table_of


def is_export(document: dict[str, Any]) -> bool:
    return isinstance(document.get("labels"), dict)


def labels_table(name: str, document: dict[str, Any]) -> Table:
    rows = [{"id": stem, "label": _label(target)} for stem, target in document["labels"].items()]
    classes = document.get("classes")
    return table_of(
        name,
        "FiftyOne labels",
        list(enumerate(rows)),
        by_line=False,
        class_names={"label": classes} if isinstance(classes, list) and classes else {},
    )


def _label(target: Any) -> Any:
    """A target is a name, a class's number, a record with one of those, or a list of such."""
    if isinstance(target, list):
        return [_label(one) for one in target]
    return target.get("label", target) if isinstance(target, dict) else target
