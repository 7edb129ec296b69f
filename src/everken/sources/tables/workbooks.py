"""Excel workbooks. A formula's cell is the value that was last saved with it."""

import warnings

from everken.errors import EverkenError, cause
from everken.sources.archives import Archive
from everken.sources.labels import a_few
from everken.sources.reading import Reading
from everken.sources.tables.delimited import Record, delimited_table
from everken.sources.tables.table import Table
from everken.sources.trees import Tree

MAX_CELLS = 10_000_000


def workbook_table(tree: Tree, name: str, reading: Reading) -> Table:
    """Of its first visible sheet."""
    from openpyxl import load_workbook

    path = tree.path(name)
    with tree.open(name) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # on styles that it cannot keep
        Archive(file, path)  # for the limits of a zip file
        try:
            book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
            sheet, *others = (one for one in book.worksheets if one.sheet_state == "visible")
            sheet.reset_dimensions()  # some programs state them wrongly, which would cut rows off
            records, cells = [], 0
            for number, row in enumerate(sheet.values, 1):
                if (cells := cells + len(row) + 1) > MAX_CELLS:
                    raise ValueError(f"past the limit of {MAX_CELLS:,} cells; save it as CSV")
                records.append(Record(number, row))
        except Exception as error:  # a damaged workbook raises every kind
            raise EverkenError(f"{path}: not a readable workbook ({cause(error)})") from error
    while records and not any(records[-1].words):  # only formatted
        records.pop()
    table = delimited_table(path, lambda separator: iter(records), reading, "workbook")
    table.is_from_excel = True
    if titles := [other.title for other in others]:
        table.notes.append(f"reading the first sheet, {sheet.title!r}, and not {a_few(titles)}")
    return table
