"""Meta-training and the experiments of both papers."""

from everken.errors import require_full_install

require_full_install("research")
