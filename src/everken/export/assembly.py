"""Building an exported graph from an encoder's, which reads one window at a time, and a head's.

An input's row holds all its windows, as `everken.prepare` lays them out. A row with only one is
what the encoder's own graph takes.
"""

import numpy as np
import onnx
from onnx import TensorProto, compose, helper

from everken.encoders.graph.writer import Writer
from everken.encoders.spec import EncoderSpec

_END = np.iinfo(np.int64).max


def assembled(
    encoder: onnx.ModelProto, head: onnx.ModelProto, spec: EncoderSpec
) -> onnx.ModelProto:
    """A `head` with one input takes `embeddings [N, D]`. One with two takes `[N, W, D]` and `marks
    [N, W]`: 1 for a window, −1 for one whose number is negative, and 0 for none."""
    w = Writer()
    for name, part in {"encoder": encoder, "head": head}.items():
        _adopt(w, part, name)
    if len(head.graph.input) == 1:
        names = [entry.name for entry in encoder.graph.input]
        w.graph.input.extend(encoder.graph.input)
        embedded = _call(w, encoder, "encoder", **dict(zip(names, names, strict=True)))
    else:
        embedded = _texts(w, encoder) if spec.reads == "text" else _photos(w, encoder, spec)
    inputs = zip((entry.name for entry in head.graph.input), embedded, strict=True)
    results = _call(w, head, "head", **dict(inputs))
    for tensor, output in zip(results, head.graph.output, strict=True):
        w.graph.node.append(helper.make_node("Identity", [tensor], [output.name]))
    w.graph.output.extend(head.graph.output)
    return w.model


def _photos(w: Writer, encoder: onnx.ModelProto, spec: EncoderSpec) -> list[str]:
    """Squares lie one below another. After a row's first, those that are all black are padding."""
    assert spec.preprocessing is not None
    size, channels = spec.preprocessing.size, spec.preprocessing.channels
    pixels = w.input("pixels", np.uint8, "batch", "height", size, channels)
    squares = w.Reshape(pixels, [0, -1, size, size, channels])
    brightest = w.ReduceMax(w.Slice(squares, [1], [_END], [1]), [2, 3, 4], keepdims=0)
    marks = w.Pad(w.Sign(w.Cast(brightest, to=TensorProto.INT64)), [0, 1, 0, 0], 1)
    present = w.GatherND(squares, w.Transpose(w.NonZero(marks)))
    (z,) = _call(w, encoder, "encoder", pixels=present)
    rows = w.Sub(w.CumSum(w.Reshape(marks, [-1]), 0), 1)
    return [w.Gather(z, w.Reshape(rows, w.Shape(marks))), marks]


def _texts(w: Writer, encoder: onnx.ModelProto) -> list[str]:
    """Sentences have a pass of their own, so that none is padded to the length of a whole text."""
    ids, mask = (
        w.input(name, np.int64, "batch", "tokens") for name in ("input_ids", "attention_mask")
    )
    numbers = w.Abs(mask)
    most = w.ReduceMax(numbers, keepdims=0)
    shape = w.Concat(w.Shape(ids, end=1), w.Add(most, [1]), axis=0)
    counts = w.ScatterElements(w.Expand(0, shape), numbers, w.Sign(mask), axis=1, reduction="add")
    counts = w.Slice(counts, [1], [_END], [1])

    first = w.Cast(w.Equal(numbers, 1), to=TensorProto.INT64)
    places = w.CumSum(w.Expand(1, w.Shape(ids, start=1)), 0)
    end = w.Unsqueeze(w.ReduceMax(w.Mul(first, places), keepdims=0), [0])
    starts, seen = (w.Slice(one, [0], end, [1]) for one in (ids, first))
    (z,) = _call(w, encoder, "encoder", input_ids=starts, attention_mask=seen)
    z, marks, are_long = w.Unsqueeze(z, [1]), w.Sign(counts), w.Greater(most, 1)

    outside = len(w.graph.node)
    w.graph.node.append(
        helper.make_node(
            "If",
            [are_long],
            ["windows"],
            then_branch=_branch(w, outside, _with_sentences(w, encoder, z, ids, w.Abs(counts))),
            else_branch=_branch(w, outside, w.Identity(z)),
        )
    )
    return ["windows", marks]


def _with_sentences(w: Writer, encoder: onnx.ModelProto, z: str, ids: str, lengths: str) -> str:
    """From the first windows' `z [N, 1, D]` and every window's length `[N, W]`, to `[N, W, D]`."""
    which = w.Add(w.Transpose(w.NonZero(w.Slice(lengths, [1], [_END], [1]))), [0, 1])
    row_start = w.Mul(w.Slice(which, [0], [1], [1]), w.Shape(ids, start=1))
    start, length = (
        w.Unsqueeze(w.GatherND(one, which), [1])
        for one in (w.CumSum(lengths, 1, exclusive=1), lengths)
    )
    places = w.Range(0, w.ReduceMax(length, keepdims=0), 1)
    seen = w.Cast(w.Less(places, length), to=TensorProto.INT64)
    tokens = w.Gather(w.Reshape(ids, [-1]), w.Mul(w.Add(w.Add(row_start, start), places), seen))
    (sentences,) = _call(w, encoder, "sentences", input_ids=tokens, attention_mask=seen)
    return str(w.ScatterND(w.Expand(z, w.Concat(w.Shape(lengths), [1], axis=0)), which, sentences))


def _branch(w: Writer, start: int, result: str) -> onnx.GraphProto:
    """Move the nodes from `start` on into a graph of their own."""
    output = helper.make_tensor_value_info(result, TensorProto.FLOAT, None)
    branch = helper.make_graph(w.graph.node[start:], "branch", [], [output])
    del w.graph.node[start:]
    return branch


def _adopt(w: Writer, part: onnx.ModelProto, name: str) -> None:
    """Take its weights. The parts were named apart, so their inner names may collide."""
    compose.add_prefix(part, f"{name}/", rename_inputs=False, rename_outputs=False, inplace=True)
    w.graph.initializer.extend(part.graph.initializer)
    del part.graph.initializer[:], part.graph.value_info[:]
    w.model.functions.extend(part.functions)
    domains = {opset.domain for opset in w.model.opset_import}
    w.model.opset_import.extend(one for one in part.opset_import if one.domain not in domains)
    w.model.ir_version = max(w.model.ir_version, part.ir_version)


def _call(w: Writer, part: onnx.ModelProto, name: str, **inputs: str) -> list[str]:
    """Append a copy of an adopted part's nodes, and give its outputs."""
    copy = compose.add_prefix_graph(part.graph, f"{name}:")
    for key, tensor in inputs.items():
        w.graph.node.append(helper.make_node("Identity", [tensor], [f"{name}:{key}"]))
    w.graph.node.extend(copy.node)
    return [output.name for output in copy.output]
