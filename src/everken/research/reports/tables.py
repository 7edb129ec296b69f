"""A report's tables again, as LaTeX for a paper and as CSV for a spreadsheet."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from everken.pile.sheets import inert

NUMBER = r"-?\d+(?:\.\d+)?"
FIGURE = re.compile(rf"({NUMBER})?(?: ± ({NUMBER}))?(?: \(({NUMBER})\))?")
LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # `\\` would take them for options.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$", "×": r"$\times$", "→": r"$\to$"}
)


def write_tables(page: str, out: Path) -> None:
    """`table-1.tex`, `table-1.csv` and so on, in the order of the Markdown `page`."""
    for number, (heading, rows) in enumerate(_tables(page), 1):
        (out / f"table-{number}.tex").write_text(_latex(heading, rows), encoding="utf-8")
        columns = [part for column in zip(*rows, strict=True) for part in _split(*column)]
        # The byte order mark tells Excel that this is UTF-8.
        with (out / f"table-{number}.csv").open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows(zip(*columns, strict=True))


def _tables(page: str) -> Iterator[tuple[str, list[list[str]]]]:
    heading = ""
    for block in page.strip().split("\n\n"):
        if block.startswith("#"):
            heading = _unescaped(block.lstrip("# "))
        elif block.startswith("| "):
            header, _, *lines = block.split("\n")
            yield heading, [[*map(_unescaped, row[2:-2].split(" | "))] for row in (header, *lines)]


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)


def _latex(caption: str, rows: list[list[str]]) -> str:
    header, *body = (" & ".join(cell.translate(LATEX) for cell in row) + r" \\" for row in rows)
    lines = [
        rf"\begin{{table}}\centering\caption{{{caption.translate(LATEX)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _split(name: str, *cells: str) -> list[Sequence[str]]:
    """A column of `mean ± deviation (published)` as up to three of numbers."""
    figures = [FIGURE.fullmatch(cell) for cell in cells]
    if not any(figure and figure[1] for figure in figures):
        return [[inert(cell) for cell in (name, *cells)]]
    parts = [f.groups("") if f else (inert(c), "", "") for c, f in zip(cells, figures, strict=True)]
    names = map(inert, (name, f"{name} deviation", f"{name} published"))
    columns = zip(names, *parts, strict=True)
    return [column for column in columns if any(column[1:])]
