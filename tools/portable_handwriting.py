"""Write the bundled portable copy of the `handwriting` encoder, after its weights have changed."""

import shutil

from everken.encoders import identify, portable
from everken.encoders.trained import TrainedEncoder
from everken.export.encoder import write_portable

if __name__ == "__main__":
    shutil.rmtree(folder := portable.BUNDLED["handwriting"])
    write_portable(TrainedEncoder(identify("handwriting")), folder, names=False)
