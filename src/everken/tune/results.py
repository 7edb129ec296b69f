"""What `tune` returns."""

from dataclasses import dataclass

from everken.results import Change


@dataclass(frozen=True)
class Tuning:
    """Accuracy and loss (cross-entropy) are on the `checked` examples, which were held out."""

    kept: bool
    """Whether the tuned encoder was better, and is now the model's."""
    accuracy_before: float
    accuracy_after: float
    loss_before: float
    loss_after: float
    trained: int
    checked: int
    steps: int
    change: Change | None
