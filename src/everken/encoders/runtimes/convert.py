"""Torch modules to ONNX."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import onnx
import torch

from everken.encoders.graph.writer import OPSET
from everken.encoders.quiet import only_errors_from
from everken.encoders.runtimes.torch_runtime import exportable_precision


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
