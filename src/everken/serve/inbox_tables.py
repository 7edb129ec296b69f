"""The tables that the inbox's texts came from, kept so that each can be given back whole.

A row's cells are stored with its item, so that they go when that is forgotten.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

from everken.answers.sheet import cell_text
from everken.errors import printable
from everken.sources.items import Item, Text
from everken.sources.tables.table import Table
from everken.store.ids import ID_DIGITS

Cells = list[str | None]


class TableRow(NamedTuple):
    table: str
    number: int
    cells: Cells

    @property
    def size(self) -> int:
        return sum(len(cell or "") for cell in self.cells)


@dataclass(frozen=True)
class KeptTable:
    id: str
    name: str
    titles: Cells
    separator: str | None
    """None unless the file was CSV or TSV."""
    unusable: list[tuple[int, Cells, str]] = field(default_factory=list)
    """Each row that gave no item, by its number, with the reason."""


def tables_of(examples: Iterable[Item]) -> tuple[dict[str, KeptTable], list[TableRow | None]]:
    """The tables that texts were read from, and each example's row."""
    places = [one.places[0] if isinstance(one, Text) and one.places else None for one in examples]
    read = {id(p.table): _read(p.table) for p in {id(p.table): p for p in places if p}.values()}
    rows = [
        TableRow(read[id(p.table)][0].id, p.number, read[id(p.table)][1][p.number]) if p else None
        for p in places
    ]
    return {kept.id: kept for kept, _ in read.values()}, rows


def _read(table: Table) -> tuple[KeptTable, dict[int, Cells]]:
    headings = table.headings
    cells = {n: [cell_text(row.get(c)) for c in headings] for n, row in table.rows(headings)}
    titles, name = list(map(cell_text, table.titles or headings)), PurePath(table.name).name
    id_ = hashlib.sha256(json.dumps([name, titles, cells]).encode()).hexdigest()[:ID_DIGITS]
    separator = table.separator if table.layout == "CSV list" else None
    return KeptTable(id_, printable(name), titles, separator), cells
