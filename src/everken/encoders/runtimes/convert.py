"""Torch modules to ONNX. Run as a program, it fills the cache for one encoder."""

import contextlib
import io
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

import numpy as np
import onnx
import torch

from everken.encoders import open_encoder
from everken.encoders.base import NetworkEncoder
from everken.encoders.quiet import only_errors_from
from everken.encoders.runtimes.graph_cache import UNCONVERTIBLE, graph_path
from everken.encoders.runtimes.onnx_runtime import OnnxRuntime
from everken.encoders.runtimes.torch_runtime import TorchRuntime, exportable_precision
from everken.encoders.spec import EncoderSpec
from everken.errors import StorageError, cause
from everken.files import drafting

OPSET = 20
_LARGEST_RELATIVE_ERROR = 1e-3


def to_onnx(
    module: torch.nn.Module, example: torch.Tensor, name: str, outputs: list[str]
) -> onnx.ModelProto:
    """A graph with one input, called `name`, of any batch size."""
    return _export(module, {name: example}, outputs, {0: "batch"})


def encoder_graph(encoder: NetworkEncoder, network: torch.nn.Module) -> onnx.ModelProto:
    """From the encoder's prepared inputs to `embeddings`."""
    samples = encoder.sample_inputs(2)
    inputs = {name: torch.from_numpy(array) for name, array in samples.items()}
    axes = {0: "batch", 1: "tokens"} if encoder.spec.reads == "text" else {0: "batch"}
    return _export(network, inputs, ["embeddings"], axes)


def _export(
    module: torch.nn.Module,
    inputs: dict[str, torch.Tensor],
    outputs: list[str],
    free_axes: dict[int, str],
) -> onnx.ModelProto:
    with _quiet(), exportable_precision():
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=tuple(dict(free_axes) for _ in inputs),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter notes where each node came from, with this machine's paths.
    for part in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input):
        del part.metadata_props[:]
    return model


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    with (
        only_errors_from("torch.onnx"),
        only_errors_from("onnxscript"),
        only_errors_from("onnx_ir"),
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        yield


def _save_int8(model: onnx.ModelProto, path: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    # An MLP's narrowing layer reads activations with outliers, and would cause half the error.
    narrowing = {
        w.name for w in model.graph.initializer if len(w.dims) == 2 and w.dims[0] > w.dims[1]
    }
    kept = [node.name for node in model.graph.node if narrowing & set(node.input)]
    del model.graph.value_info[:]
    quantize_dynamic(model, path, ["MatMul"], per_channel=True, nodes_to_exclude=kept)


def fill_cache(encoder: NetworkEncoder, folder: Path) -> None:
    target = graph_path(encoder.spec)
    target.parent.mkdir(parents=True, exist_ok=True)
    network = encoder.network(folder, exporting=True)
    graph = encoder_graph(encoder, network)
    with drafting(target) as draft:
        if encoder.spec.int8:
            _save_int8(graph, draft)
        else:
            draft.write_bytes(graph.SerializeToString())
        # Of another shape than the traced one, which shows any size that was frozen into it.
        inputs = encoder.sample_inputs(1).values()
        found, expected = OnnxRuntime(draft)(*inputs), TorchRuntime(network, "cpu")(*inputs)
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        if error > _LARGEST_RELATIVE_ERROR and not encoder.spec.int8 and _repeats(network, inputs):
            raise ValueError("the graph's embeddings differ from torch's")


def _repeats(network: torch.nn.Module, inputs: Iterable[np.ndarray]) -> bool:
    """Version 1 ran ViT-MAE with its random mask, and such a network equals nothing."""
    runtime = TorchRuntime(network, "cpu")
    return np.array_equal(runtime(*inputs), runtime(*inputs))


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
