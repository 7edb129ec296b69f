"""`everken demo --photos`: groceries are taught in three lessons, and one never is."""

from pathlib import Path

from PIL import Image

from everken import Classifier
from everken.cli.demo_pictures import GREEN, GREY, RED, grid
from everken.cli.output import print_table, say

PHOTOS = Path(__file__).with_name("groceries")
LESSONS = [
    ["Granny-Smith", "Pink-Lady", "Lemon"],
    ["Arla-Standard-Milk", "Arla-Sour-Milk", "Oatly-Oat-Milk"],
    ["Aubergine"],
]
STRANGER = "Leek"
PRODUCTS = [*(product for lesson in LESSONS for product in lesson), STRANGER]
LESSON_OF = {product: n for n, lesson in enumerate(LESSONS, 1) for product in lesson}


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


def draw(answers: list[list[str]]) -> Image.Image:
    headings = [f"{product}\nlesson {lesson}" for product, lesson in LESSON_OF.items()]
    return grid(
        [*headings, f"{STRANGER}\nnever taught"],
        [sorted((PHOTOS / "taught" / product).glob("*.jpg")) for product in PRODUCTS],
        [PHOTOS / "asked" / f"{product}.jpg" for product in PRODUCTS],
        [coloured(said, lesson) for lesson, said in enumerate(answers, 1)],
    )


def coloured(answers: list[str], lesson: int) -> list[tuple[str, str]]:
    """Red for a wrong answer, and grey for an "unknown" that is right."""
    taught = {product for product, number in LESSON_OF.items() if number <= lesson}
    expected = [product if product in taught else "unknown" for product in PRODUCTS]
    return [
        (answer, RED if answer != right else GREY if right == "unknown" else GREEN)
        for answer, right in zip(answers, expected, strict=True)
    ]
