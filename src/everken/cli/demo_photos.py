"""`everken demo --photos`: groceries are taught in three lessons, and one never is."""

from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from everken import Classifier
from everken.cli.output import print_table, say

PHOTOS = Path(__file__).with_name("groceries")
LESSONS = [
    ["Granny-Smith", "Pink-Lady", "Lemon"],
    ["Arla-Standard-Milk", "Arla-Sour-Milk", "Oatly-Oat-Milk"],
    ["Aubergine"],
]
STRANGER = "Leek"
PRODUCTS = [*(product for lesson in LESSONS for product in lesson), STRANGER]
GREEN, GREY, RED = "#d3f0d8", "#ececec", "#f9cfcb"


def teach_and_ask(encoder: str | None) -> list[list[str]]:
    """After each lesson, the answer for a new photo of every product."""
    model, answers = Classifier(encoder=encoder), []
    for number, lesson in enumerate(LESSONS, 1):
        model.learn([PHOTOS / "taught" / product for product in lesson])
        say(f"Lesson {number} teaches {', '.join(lesson)}.")
        predictions = model.predict([PHOTOS / "asked" / f"{name}.jpg" for name in PRODUCTS])
        answers.append([prediction.answer or "unknown" for prediction in predictions])
    print(f"Each had four photos. {STRANGER} is never taught.\n")
    headings = [f"after lesson {number}" for number in range(1, len(LESSONS) + 1)]
    print_table(["new photo of", *headings], zip(PRODUCTS, *answers, strict=True))
    return answers


def draw(answers: list[list[str]]) -> Any:
    """A column for each product: the photos taught, the new one, and its answers."""
    from matplotlib.figure import Figure

    rows = ["Taught", "A new photo", *(f"After lesson {n}" for n in range(1, len(answers) + 1))]
    figure = Figure(figsize=(13, 4.5), layout="constrained")
    grid = figure.subplots(len(rows), len(PRODUCTS), height_ratios=[4, 4] + [1] * len(answers))
    for cell in grid.flat:
        cell.set(xticks=[], yticks=[], xlim=(0, 2), ylim=(0, 2))
        cell.spines[:].set_visible(False)
    for cell, name in zip(grid[:, 0], rows, strict=True):
        cell.set_ylabel(name, rotation=0, ha="right", va="center", size=12)
    for product, (taught, asked, *cells), *said in zip(PRODUCTS, grid.T, *answers, strict=True):
        lesson = next((n for n, names in enumerate(LESSONS, 1) if product in names), None)
        taught.set_title(f"{product}\n{f'lesson {lesson}' if lesson else 'never taught'}", size=11)
        for place, file in enumerate(sorted((PHOTOS / "taught" / product).glob("*.jpg"))):
            _show(taught, file, *divmod(place, 2), size=1)
        _show(asked, PHOTOS / "asked" / f"{product}.jpg", 0, 0, size=2)
        for number, (cell, answer) in enumerate(zip(cells, said, strict=True), 1):
            right = product if lesson and lesson <= number else "unknown"
            cell.set_facecolor(RED if answer != right else GREY if right == "unknown" else GREEN)
            cell.text(1, 1, answer, ha="center", va="center", size=10)
    return figure


def _show(cell: Any, file: Path, x: int, y: int, size: int) -> None:
    with Image.open(file) as photo:
        square = ImageOps.fit(photo, (224, 224))
    cell.imshow(square, extent=(x, x + size, y, y + size), aspect="auto")
