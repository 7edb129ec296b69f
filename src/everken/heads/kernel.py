"""Another name for the pooled head, which stored models and scripts may use."""

from everken.heads.pooled import NEEDS_SCATTER, READS_NAMES, REGRESSES, UPDATES, fit

__all__ = ["NEEDS_SCATTER", "READS_NAMES", "REGRESSES", "UPDATES", "fit"]
