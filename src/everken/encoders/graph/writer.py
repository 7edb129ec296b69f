"""An ONNX graph in the making."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 20
_IR_VERSION = 10


class Writer:
    """`writer.Add(x, array)` appends a node and gives its output's name. Strings are the names of
    tensors, and anything else becomes a constant: float32, or int64 if it is a whole number."""

    def __init__(self) -> None:
        opsets = [helper.make_opsetid("", OPSET)]
        self.model = onnx.ModelProto(ir_version=_IR_VERSION, opset_import=opsets)
        self.graph = self.model.graph
        self.graph.name = "encoder"

    def __getattr__(self, operator: str) -> Any:
        def append(*inputs: Any, **attributes: Any) -> str:
            names = [one if isinstance(one, str) else self.constant(one) for one in inputs]
            output = f"{operator}{len(self.graph.node)}"
            self.graph.node.append(helper.make_node(operator, names, [output], **attributes))
            return output

        return append

    def constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant{len(self.graph.initializer)}"
        array = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
        self.graph.initializer.add().CopyFrom(numpy_helper.from_array(array, name))
        return name

    def input(self, name: str, kind: type, *shape: int | str) -> str:
        self.graph.input.append(_described(name, kind, shape))
        return name

    def output(self, tensor: str, name: str, *shape: int | str) -> None:
        self.graph.node.append(helper.make_node("Identity", [tensor], [name]))
        self.graph.output.append(_described(name, np.float32, shape))


def _described(name: str, kind: type, shape: tuple[int | str, ...]) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
    return helper.make_tensor_value_info(name, element, shape)
