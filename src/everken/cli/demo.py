"""`everken demo`: an encoder that has never seen a digit learns them, one class at a time."""

from pathlib import Path
from typing import Annotated, Any

import typer

from everken.cli.output import note
from everken.errors import EverkenError, is_installed

SHOTS = 15
_EPOCHS, _LEARNING_RATE = 5, 0.01
Curves = dict[str, list[float]]


def demo(
    out: Annotated[Path, typer.Option(help="Where to write the plot, as PNG or JPEG.")] = Path(
        "everken-demo.png"
    ),
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a file there that is not a plot.")
    ] = False,
    photos: Annotated[
        bool, typer.Option("--photos", help="Teach real photos. This downloads the photo encoder.")
    ] = False,
    encoder: Annotated[str | None, typer.Option(help="For photos, such as dinov2.")] = None,
) -> None:
    """Learn handwritten digits one class at a time, beside a head that forgets. No download."""
    from everken.cli import demo_photos, demo_pictures

    if out.is_file() and not (overwrite or demo_pictures.is_replaceable(out)):
        raise EverkenError(
            f"{out}: exists, and is not a plot; name another file, or replace it with --overwrite"
        )
    if photos or encoder:
        picture = demo_photos.draw(demo_photos.teach_and_ask(encoder))
    else:
        picture = demo_pictures.plot(_teach_digits())
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        demo_pictures.save(picture, out)
    except ValueError as error:
        raise EverkenError(f"{out}: {error}") from error
    typer.echo(f"wrote {out}")


def _teach_digits() -> dict[str, Curves]:
    import numpy as np

    from everken import Classifier
    from everken.cli.digits import drawn_digits, scanned_digits

    if is_installed("sklearn"):
        images, labels = scanned_digits()
    else:
        note("a simulated pen wrote these digits; the `sklearn` extra brings scanned ones")
        images, labels = drawn_digits()
    taught = np.concatenate([np.flatnonzero(labels == digit)[:SHOTS] for digit in range(10)])
    held_out = np.setdiff1d(np.arange(len(labels)), taught)
    model = Classifier(encoder="handwriting2")
    embeddings = model.embed(images)
    features = np.column_stack([embeddings, np.ones(len(embeddings))])
    weights = np.zeros((features.shape[1], 10))

    typer.echo(f"An encoder trained on Omniglot's alphabets learns each digit from {SHOTS} images.")
    typer.echo("Beside it, logistic regression on the same features sees the same lessons.")
    typer.echo(f"\n{'':7}{'everken':^24}{'gradient-trained head':^24}".rstrip())
    typer.echo(f"{'digit':7}" + f"{'new':>8}{'earlier':>10}{'':6}" * 2)
    every: Curves = {"everken": [], "gradient-trained head": []}
    first: Curves = {name: [] for name in every}
    for digit in range(10):
        lesson = taught[labels[taught] == digit]
        model.learn([images[index] for index in lesson], labels=[str(digit)] * SHOTS)
        _descend(weights, features[lesson], digit)
        asked = held_out[labels[held_out] <= digit]
        ours = [int(answer.label) for answer in model.predict(embeddings[asked])]
        theirs = (features[asked] @ weights)[:, : digit + 1].argmax(axis=1)
        line = f"{digit:<7}"
        for name, guesses in zip(every, (ours, theirs), strict=True):
            right, new = labels[asked] == guesses, labels[asked] == digit
            every[name].append(right.mean())
            first[name].append(right[labels[asked] == 0].mean())
            earlier = f"{right[~new].mean():.0%}" if digit else "-"
            line += f"{right[new].mean():>8.0%}{earlier:>10}{'':6}"
        typer.echo(line.rstrip())
    finals = [f"{name} {curve[-1]:.0%}" for name, curve in every.items()]
    typer.echo(f"\nOn all {len(held_out):,} other images: {', '.join(finals)}.")
    return {"Accuracy on all digits so far": every, "Accuracy on the first digit": first}


def _descend(weights: Any, features: Any, digit: int) -> None:
    """Stochastic gradient descent on each digit's logistic loss, against all the others."""
    import numpy as np
    from scipy.special import expit

    for _ in range(_EPOCHS):
        for row in features:
            weights -= _LEARNING_RATE * np.outer(row, expit(row @ weights) - np.eye(10)[digit])
