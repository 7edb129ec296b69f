"""Meta-training, and the experiments that compare methods."""

import sys

from everken.errors import require_full_install
from everken.research.moved import OldNames

require_full_install("research")
sys.meta_path.append(OldNames())
