"""Where a text's sentences and lines are."""

import re
from itertools import pairwise

# A stop before a space, the stops of scripts that write no space after theirs, or a line's end.
_END = re.compile(r"""[.!?…؟۔।]["'”’»)\]]?(?=\s)|[。！？][”」』）]?|\n""")
_ABBREVIATION = re.compile(r"\b(?:[A-Za-z]|Mrs?|Ms|Dr|St|Nr|vs|approx|bzw|ca)\.$")
_WORD = re.compile(r"[^\W_]")
_QUOTE = re.compile(r"[ \t]*>")
# A line of this length that ends without a stop was most likely broken by a mail program.
_WRAPPED = range(55, 81)
# About 100 tokens, in any script.
_MOST_BYTES = 400


def sentences(text: str) -> list[tuple[int, int]]:
    """The start and end of each, without the spaces and quoting marks around it."""
    ends = [0]
    for end in (*(stop.end() for stop in _END.finditer(text) if _is_end(text, stop)), len(text)):
        start = ends[-1]
        parts = -(-len(text[start:end].encode()) // _MOST_BYTES)
        for cut in (start + (end - start) * part // parts for part in range(1, parts)):
            ends.append(text.rfind(" ", cut - 30, cut) + 1 or cut)
        ends.append(end)
    pieces = ((start, text[start:end], end) for start, end in pairwise(ends))
    return [
        (end - len(piece.lstrip("> \t\n")), start + len(piece.rstrip()))
        for start, piece, end in pieces
        if _WORD.search(piece)
    ]


def most_sentences(text: str) -> int:
    """A bound on their number, which is several times quicker to find."""
    return 1 + len(_END.findall(text)) + len(text.encode()) // _MOST_BYTES


def is_quoted(text: str, at: int) -> bool:
    """Whether the line that holds this place starts with a quoting mark."""
    return bool(_QUOTE.match(text, text.rfind("\n", 0, at) + 1))


def _is_end(text: str, stop: re.Match[str]) -> bool:
    at = stop.start()
    if stop[0] != "\n":
        return not _ABBREVIATION.search(text, max(at - 8, 0), stop.end())
    line = at - text.rfind("\n", 0, at) - 1
    is_wrapped = line in _WRAPPED and text[at + 1 : at + 2].strip()
    return not is_wrapped or is_quoted(text, at) != is_quoted(text, at + 1)
