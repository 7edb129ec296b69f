"""How a command that has changed a model ends."""

from typing import TYPE_CHECKING

from everken.cli.output import say
from everken.errors import counted

if TYPE_CHECKING:
    from everken.classifier import Classifier


def conclude(classifier: "Classifier", quiet: bool = False) -> None:
    """Say what it now holds, and fit it now, so that no prediction need wait for that."""
    from everken.classifier import parts_of

    if not quiet:
        say(f"{classifier.path} holds {size_of(classifier.classes)}.")
    parts_of(classifier)[0].keep_fit()


def size_of(classes: dict[str, int]) -> str:
    from everken.sources.labels import UNKNOWN

    sizes = [size for label, size in classes.items() if label != UNKNOWN]
    strangers = f", and {counted(classes[UNKNOWN], 'stranger')}" if UNKNOWN in classes else ""
    return f"{counted(sum(sizes), 'example')} of {counted(len(sizes), 'class')}{strangers}"
