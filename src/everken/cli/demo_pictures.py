"""The demos' pictures. Pillow draws them, since the base install has no plotting library."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps
from PIL.PngImagePlugin import PngInfo

Curves = Mapping[str, Mapping[str, Sequence[float]]]
"""By the panel's title and the line's name, an accuracy after each lesson."""

GREEN, GREY, RED = "#d3f0d8", "#ececec", "#f9cfcb"
_SIGNATURE = "Drawn by everken demo"
_LINE_COLOURS = ("#1f77b4", "#ff7f0e")
_PANEL, _LEFT, _TOP, _WIDTH, _HEIGHT = (1000, 800), 130, 90, 820, 560
_TILE, _GAP, _MARGIN, _HEADING, _ANSWER = 224, 12, 190, 76, 52


def plot(curves: Curves) -> Image.Image:
    """Drawn at twice its size, which smooths the lines."""
    picture = Image.new("RGB", (_PANEL[0] * len(curves), _PANEL[1]), "white")
    for number, (title, lines) in enumerate(curves.items()):
        picture.paste(_panel(title, lines), (number * _PANEL[0], 0))
    return picture.reduce(2)


def _panel(title: str, lines: Mapping[str, Sequence[float]]) -> Image.Image:
    pen = ImageDraw.Draw(panel := Image.new("RGB", _PANEL, "white"))
    middle, bottom = _LEFT + _WIDTH / 2, _TOP + _HEIGHT
    _write(pen, (middle, _TOP / 2), title, 34)
    _write(pen, (middle, bottom + 75), "Digits learnt", 28)
    for percent in range(0, 101, 20):
        y = bottom - _HEIGHT * percent / 100
        pen.line([(_LEFT, y), (_LEFT + _WIDTH, y)], GREY, 2)
        _write(pen, (_LEFT - 20, y), f"{percent}%", 26, "rm")
    for number, (name, accuracies) in enumerate(lines.items()):
        step, colour = _WIDTH / (len(accuracies) - 1), _LINE_COLOURS[number]
        points = [(_LEFT + step * n, bottom - _HEIGHT * one) for n, one in enumerate(accuracies)]
        pen.line(points, colour, 5, "curve")
        for lesson, point in enumerate(points, 1):
            pen.circle(point, 9, colour)
            _write(pen, (point[0], bottom + 32), str(lesson), 26)
        pen.circle(key := (_LEFT + 200 + 200 * number, bottom + 120), 9, colour)
        _write(pen, (key[0] + 20, key[1]), name, 28, "lm")
    return panel


def grid(
    headings: Sequence[str],
    taught: Sequence[Sequence[Path]],
    asked: Sequence[Path],
    answers: Sequence[Sequence[tuple[str, str]]],
) -> Image.Image:
    """A column for each product: up to four photos taught, the new one, and after each lesson
    an answer on a colour."""
    step, half = _TILE + _GAP, _TILE // 2
    tops = [_HEADING + 2 * step + n * (_ANSWER + _GAP) for n in range(len(answers) + 1)]
    picture = Image.new("RGB", (_MARGIN + step * len(headings), tops[-1]), "white")
    pen = ImageDraw.Draw(picture)
    rows = {"Taught": _HEADING + half, "A new photo": _HEADING + step + half}
    rows |= {f"After lesson {n}": top + _ANSWER // 2 for n, top in enumerate(tops[:-1], 1)}
    for name, y in rows.items():
        _write(pen, (_MARGIN - 2 * _GAP, y), name, 22, "rm")
    for column, heading in enumerate(headings):
        x = _MARGIN + step * column
        _write(pen, (x + half, _HEADING / 2), heading, 22)
        for n, file in enumerate(taught[column]):
            picture.paste(_square(file, half), (x + half * (n % 2), _HEADING + half * (n // 2)))
        picture.paste(_square(asked[column], _TILE), (x, _HEADING + step))
        for top, row in zip(tops, answers, strict=False):
            answer, colour = row[column]
            pen.rectangle((x, top, x + _TILE, top + _ANSWER), colour)
            _write(pen, (x + half, top + _ANSWER / 2), answer, 21)
    return picture


def save(picture: Image.Image, path: Path) -> None:
    (signed := PngInfo()).add_text("Software", _SIGNATURE)
    picture.save(path, None if path.suffix else "png", pnginfo=signed, comment=_SIGNATURE)


def is_replaceable(path: Path) -> bool:
    """Whether the file is empty, or a demo's own PNG or JPEG."""
    content = path.read_bytes()
    return not content or _SIGNATURE.encode() in content


def _square(file: Path, side: int) -> Image.Image:
    with Image.open(file) as photo:
        return ImageOps.fit(photo, (side, side))


def _write(
    pen: ImageDraw.ImageDraw, place: tuple[float, float], text: str, size: int, anchor: str = "mm"
) -> None:
    pen.text(place, text, "black", anchor=anchor, align="center", font_size=size)
