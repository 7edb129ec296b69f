"""Meta-training, and the experiments that compare methods."""

from everken.errors import require_extra

require_extra("research", "research")
