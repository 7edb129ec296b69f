"""Goes once its importers use `fitted.FittedModel`."""

from everken.classifier.fitted import FittedModel as Snapshot

__all__ = ["Snapshot"]
