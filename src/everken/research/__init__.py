"""Meta-training, and the experiments that compare methods."""

from everken.errors import require_full_install

require_full_install("research")
