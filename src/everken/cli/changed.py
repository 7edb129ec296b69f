"""How a command that has changed a model ends."""

from typing import TYPE_CHECKING

from everken.cli.output import say

if TYPE_CHECKING:
    from everken.classifier import Classifier


def conclude(classifier: "Classifier", quiet: bool = False) -> None:
    """Say what it now holds, and fit it now, so that no prediction need wait for that."""
    from everken.classifier import parts_of
    from everken.sources.labels import size_of

    if not quiet:
        say(f"{classifier.path} holds {size_of(classifier.classes)}.")
    parts_of(classifier)[0].keep_fit()
