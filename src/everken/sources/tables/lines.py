"""A .txt file: a path and a label on each line, or for a text model a text on each line."""

import re

from everken.errors import EverkenError
from everken.sources.folders import PHOTO_SUFFIXES
from everken.sources.reading import Reading
from everken.sources.tables import headings as known
from everken.sources.tables.delimited import delimited_table, has_known_heading
from everken.sources.tables.table import Row, Table, numbered_lines, table_of

_EXTENSION = "|".join(re.escape(suffix) for suffix in sorted(PHOTO_SUFFIXES))
# Paths and labels may both hold spaces, so the photo's extension is what parts them.
_PATH_AND_LABEL = re.compile(rf'"?(.+?(?:{_EXTENSION}))"?(?:[\s,;|:]+"?(.*?)"?)?', re.IGNORECASE)
_ID_AND_LABEL = re.compile(r"([^\s,;|]+)(?:[\s,;|]+(.*))?")
_NUMBERS = re.compile(r"[-\d.]+([\s,;]+[-\d.]+)+")


def lines_table(name: str, text: str, reading: Reading) -> Table:
    if has_known_heading(text, reading):
        return delimited_table(name, text, reading)
    lines = list(numbered_lines(text))
    if reading.reads == "text":
        return table_of(name, "lines of text", [(number, {"text": line}) for number, line in lines])
    with_paths = any(_PATH_AND_LABEL.fullmatch(line) for _, line in lines[:50])
    pattern, heading = (_PATH_AND_LABEL, "path") if with_paths else (_ID_AND_LABEL, "id")
    rows: list[tuple[int, Row]] = []
    for number, line in lines:
        if line.startswith("# ") or _is_heading(line):
            continue
        if not (found := pattern.fullmatch(line)):
            raise EverkenError(f"{name}, line {number}: expected a photo's path and then its label")
        label = found[2] or ""
        several = _NUMBERS.fullmatch(label)
        cell = re.split(r"[\s,;]+", label) if several else label
        rows.append((number, {heading: found[1], **({"label": cell} if label else {})}))
    return table_of(name, "lines of path and label", rows)


def _is_heading(line: str) -> bool:
    words = [known.plain(word) for word in line.split()]
    return len(words) == 2 and words[0] in known.PATHS + known.IDS and "." not in line
