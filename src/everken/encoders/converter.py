"""The program that converts one encoder into the cache of graphs."""

import sys
from pathlib import Path
from typing import cast

import numpy as np

from everken.encoders.base import NetworkEncoder
from everken.encoders.resolve import open_encoder
from everken.encoders.runtimes.convert import to_onnx
from everken.encoders.runtimes.graph_cache import UNCONVERTIBLE, converted_path
from everken.encoders.runtimes.onnx_runtime import OnnxRuntime
from everken.encoders.runtimes.torch_runtime import TorchRuntime
from everken.encoders.spec import EncoderSpec
from everken.errors import StorageError, cause
from everken.files import drafting

_LARGEST_RELATIVE_ERROR = 1e-3


def fill_cache(encoder: NetworkEncoder, folder: Path) -> None:
    target = converted_path(encoder.spec)
    target.parent.mkdir(parents=True, exist_ok=True)
    network = encoder.network(folder, exporting=True)
    graph = to_onnx(network, encoder.sample_inputs(2))
    with drafting(target) as draft:
        draft.write_bytes(graph.SerializeToString())
        # Of another shape than the traced one, which shows any size that was frozen into it.
        inputs = encoder.sample_inputs(1).values()
        in_torch = TorchRuntime(network, "cpu")
        found, expected = OnnxRuntime(draft)(*inputs), in_torch(*inputs)
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        # A spec of version 1 runs ViT-MAE with its random mask, and so does not equal itself.
        if error > _LARGEST_RELATIVE_ERROR and np.array_equal(expected, in_torch(*inputs)):
            raise ValueError("the graph's embeddings differ from torch's")


def main(record: str, folder: str) -> int:
    """The parent shows the last line that this prints."""
    try:
        encoder = open_encoder(EncoderSpec.from_json(record, "the converter"))
        fill_cache(cast(NetworkEncoder, encoder), Path(folder))
    except Exception as error:  # each architecture fails in its own way
        print(cause(error.__cause__ or error), file=sys.stderr)
        return 1 if isinstance(error, OSError | MemoryError | StorageError) else UNCONVERTIBLE
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
