"""What was found while a source was read."""

from collections.abc import Callable
from dataclasses import dataclass, field

from everken.errors import warn


@dataclass
class Log:
    say: Callable[[str], None] = warn
    """Takes each note for the user."""
    layouts: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each file or row that gave no example."""
    columns: object = None
    """Those of a table that were last said to be taken."""

    def found(self, layout: str) -> None:
        if layout not in self.layouts:
            self.layouts.append(layout)


def silent() -> Log:
    """For a look at a source that is not yet the real reading."""
    return Log(lambda note: None)
