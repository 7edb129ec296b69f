"""Torch modules to ONNX."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch

from everken.encoders.quiet import only_errors_from
from everken.encoders.runtimes.torch_runtime import exportable_precision

OPSET = 20


def to_onnx(
    module: torch.nn.Module,
    samples: dict[str, np.ndarray],
    outputs: Sequence[str] = ("embeddings",),
    free_axes: dict[int, str] | None = None,
) -> onnx.ModelProto:
    """The graph takes inputs like `samples`: unless told, any number, of any number of tokens."""
    inputs = {name: torch.from_numpy(array) for name, array in samples.items()}
    if free_axes is None:
        free_axes = {0: "batch", 1: "tokens"} if "input_ids" in inputs else {0: "batch"}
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


def save_int8(model: onnx.ModelProto, path: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    # An MLP's narrowing layer reads activations with outliers, and would cause half the error.
    narrowing = {
        w.name for w in model.graph.initializer if len(w.dims) == 2 and w.dims[0] > w.dims[1]
    }
    kept = [node.name for node in model.graph.node if narrowing & set(node.input)]
    del model.graph.value_info[:]
    quantize_dynamic(model, path, ["MatMul"], per_channel=True, nodes_to_exclude=kept)
