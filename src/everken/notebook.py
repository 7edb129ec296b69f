"""Results as tables in a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from html import escape
from itertools import islice
from typing import Any, TypeVar

from everken.errors import printable

SHOWN_ROWS, _SHOWN_LETTERS = 20, 200
_T = TypeVar("_T")


class Shown:
    """A dataclass that shows its figures in one table, and each collection in another."""

    def _repr_html_(self) -> str:
        values = _record(self)
        many = {k: v for k, v in values.items() if isinstance(v, list | dict)}
        figures = {k: v for k, v in values.items() if k not in many and v is not None}
        tables = [html_table([figures], 1)] if figures else []
        for name, members in many.items():
            if isinstance(members, dict):
                rows = ({"": key} | _record(one) for key, one in members.items())
                tables.append(html_table(rows, len(members), name))
            else:
                tables.append(html_table(map(_record, members), len(members), name))
        return "".join(tables)


class Listed(list[_T]):
    """A list that shows a row for each member."""

    def _repr_html_(self) -> str | None:
        return html_table(map(_record, self), len(self)) or None


def html_table(rows: Iterable[Mapping[str, Any]], total: int, title: str = "") -> str:
    """The first of `total` rows, without the columns that they leave empty."""
    if not (shown := list(islice(rows, SHOWN_ROWS))):
        return ""
    names = list(dict.fromkeys(k for row in shown for k, cell in row.items() if cell is not None))
    more = f"first {len(shown)} of {total:,}" if total > len(shown) else ""
    caption = ": ".join(filter(None, (title.replace("_", " "), more)))
    body = "".join(_row("td", [row.get(name) for name in names]) for row in shown)
    # These classes keep Jupyter from typesetting what lies between two dollar signs.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{caption}</caption>'
        f"<thead>{_row('th', names)}</thead><tbody>{body}</tbody></table>"
    )


def _record(value: Any) -> dict[str, Any]:
    if not is_dataclass(value):
        return {"value": value}
    return {one.name: getattr(value, one.name) for one in fields(value) if one.repr}


def _row(tag: str, cells: Sequence[Any]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(_text(cell))}</{tag}>" for cell in cells) + "</tr>"


def _text(cell: Any) -> str:
    if isinstance(cell, list | tuple):
        return ", ".join(map(_text, cell[:SHOWN_ROWS]))
    if is_dataclass(cell):
        return " ".join(filter(None, map(_text, _record(cell).values())))
    text = "" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell)
    text = printable(" ".join(text.split()))
    return text if len(text) <= _SHOWN_LETTERS else text[: _SHOWN_LETTERS - 1] + "…"
