"""Write the portable copies of the named bundled encoders, after their weights have changed."""

import shutil
import sys

from everken.encoders import identify
from everken.encoders.image.trained import TrainedEncoder
from everken.encoders.presets import BUNDLED, BUNDLED_PORTABLE
from everken.export.encoder import write_portable

if __name__ == "__main__":
    for name in sys.argv[1:] or BUNDLED_PORTABLE:
        shutil.rmtree(folder := BUNDLED_PORTABLE[name])
        write_portable(TrainedEncoder(identify(str(BUNDLED[name]))), folder, names=False, like=None)
