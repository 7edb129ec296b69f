"""Class-incremental learning: classes arrive in stages, as embeddings from a frozen encoder."""

from everken.research.incremental.base import Context, IncrementalLearner, grid

__all__ = ["Context", "IncrementalLearner", "grid"]
