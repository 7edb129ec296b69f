"""A .txt file: a path and a label on each line, or for a text model a text on each line."""

import re
from itertools import islice

from everken.errors import EverkenError, option
from everken.sources.folders import PHOTO_SUFFIXES
from everken.sources.reading import Reading
from everken.sources.tables.table import Lines, Row, Table, numbered_lines, table_of

_EXTENSION = "|".join(re.escape(suffix) for suffix in sorted(PHOTO_SUFFIXES))
# Paths and labels may both hold spaces, so the photo's extension is what parts them.
_PATH_AND_LABEL = re.compile(rf'"?(.+?(?:{_EXTENSION}))"?(?:[\s,;|:]+"?(.*?)"?)?', re.IGNORECASE)
_NUMBERS = re.compile(r"[-\d.]+([\s,;]+[-\d.]+)+")
_FASTTEXT = re.compile(r"(?<!\S)__label__(\S+)")


def lines_table(name: str, lines: Lines, reading: Reading) -> Table:
    first = [line for _, line in islice(numbered_lines(lines), 50)]
    if any(map(_FASTTEXT.search, first)):
        return table_of(
            name, "fastText lines", [(n, _fasttext(one)) for n, one in numbered_lines(lines)]
        )
    if reading.reads == "text":
        texts = lambda _: ((n, {"text": line}) for n, line in numbered_lines(lines))  # noqa: E731
        return Table(name, "lines of text", ["text"], texts)
    rows: list[tuple[int, Row]] = []
    for number, line in numbered_lines(lines):
        if line.startswith("# "):
            continue
        if not (found := _PATH_AND_LABEL.fullmatch(line)):
            raise EverkenError(
                f"{name}, line {number}: expected a photo's file name and then its label; "
                f"save ids as a CSV, or read texts with a text model ({option('encoder')})"
            )
        label = found[2] or ""
        cell = re.split(r"[\s,;]+", label) if _NUMBERS.fullmatch(label) else label
        rows.append((number, {"path": found[1], **({"label": cell} if label else {})}))
    return table_of(name, "lines of path and label", rows)


def _fasttext(line: str) -> Row:
    return {"text": _FASTTEXT.sub("", line), "label": _FASTTEXT.findall(line)}
