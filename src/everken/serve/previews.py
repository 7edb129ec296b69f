"""A look into a table or a zip, so that the page can ask before it teaches."""

from contextlib import suppress
from dataclasses import dataclass, replace

from everken.answers.sheet import cell_text
from everken.errors import printable
from everken.serve.uploads import Upload, unpacked
from everken.sources.in_memory import table_in_memory
from everken.sources.reading import Reading
from everken.sources.tables import LIST_SUFFIXES
from everken.sources.tables.columns import (
    Content,
    Doubt,
    NoExamples,
    content_columns,
    label_columns,
)

_ROWS, _COLUMNS, _CHARACTERS = 5, 200, 200


@dataclass(frozen=True)
class TablePreview:
    """The first rows, and the columns that everken would take. A list is empty where it cannot
    tell. Several `label_columns` are one for each class."""

    headings: list[str]
    rows: list[list[str]]
    text_columns: list[str]
    label_columns: list[str]


@dataclass(frozen=True)
class Preview:
    """A zip's `labels`, or a `table`."""

    labels: list[str]
    table: TablePreview | None


def preview(upload: Upload, reading: Reading) -> Preview:
    if reading.reads != "text" or not upload.name.lower().endswith(LIST_SUFFIXES):
        examples = unpacked([upload], replace(reading, purpose=None))
        labels = {printable(one.label) for one in examples if one.label and not one.guessed}
        return Preview(sorted(labels), None)
    table, content = table_in_memory(*upload, reading), Content("text", [])
    labelled: tuple[str, ...] = ()
    with suppress(NoExamples):
        if (found := content_columns(table, reading, lambda column: False)).kind == "text":
            content = found
    with suppress(Doubt):
        labelled = label_columns(table, content, reading).columns
    headings = [heading for heading in table.headings if heading.strip("'")][:_COLUMNS]
    rows = [
        [(cell_text(row.get(heading)) or "")[:_CHARACTERS] for heading in headings]
        for row in table.head(headings, _ROWS)
    ]
    if not rows:
        unpacked([upload], reading)  # which says why
    return Preview([], TablePreview(headings, rows, list(content.columns), list(labelled)))
