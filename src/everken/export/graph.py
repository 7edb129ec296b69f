"""Tracing a calibrated head, and joining it to its encoder's graph."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from everken import __version__
from everken.embed.cutting import cutter_of
from everken.embed.languages import tokenizer_of
from everken.embed.windows import Filler, filler_cosines
from everken.encoders import Encoder
from everken.encoders.runtimes.convert import to_onnx
from everken.errors import EverkenError, cause, warn
from everken.export.assembly import assembled
from everken.inference.decide import DEFAULT_REJECT_RATE, rule_of, supported, warn_if_silent
from everken.inference.fitted import FittedModel
from everken.inference.windows import directions, weighed

_PROTOBUF_LIMIT = 2**31


class _CalibratedHead(torch.nn.Module):
    def __init__(self, fitted: FittedModel) -> None:
        super().__init__()
        self.scorer, self.calibration = fitted.scorer, fitted.calibration
        self.rule = rule_of(fitted)
        # Programs unpack two outputs, so only a model with a requirement has the third.
        self.outputs = ["probabilities", "familiarity", *["answer"] * bool(fitted.requirement)]

    def forward(
        self, z: torch.Tensor, support: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, ...]:
        scores, typicality = self.scorer(z)
        scale, familiarity = self.calibration.inverse_temperature, self.calibration.familiarity
        familiar = familiarity(typicality) if familiarity else typicality * torch.nan
        familiar = familiar if support is None else supported(familiar, support)
        probabilities = torch.softmax(scale * scores, dim=-1)
        if "answer" not in self.outputs:
            return probabilities, familiar
        probability, best = probabilities.max(dim=-1)
        answered = self.rule.answers(probability, familiar)
        return probabilities, familiar, torch.where(answered, best, -1)


class _WindowedHead(torch.nn.Module):
    """Its inputs are those that `assembled` gives."""

    def __init__(self, head: _CalibratedHead, classes: np.ndarray, filler: np.ndarray | None):
        super().__init__()
        self.head, self.classes, self.filler = head, classes, filler

    def forward(self, z: torch.Tensor, marks: torch.Tensor) -> tuple[torch.Tensor, ...]:
        filler, floor = torch.zeros_like(z[..., 0]), 0.0
        if self.filler is not None:
            filler, floor = filler_cosines(z, marks < 0, self.filler)
        filler = torch.where(marks == 0, torch.inf, filler)
        embeddings, support, _ = weighed(z, filler, floor, self.classes, self.filler is not None)
        illegible = (marks[:, 0] < 0) & (marks.abs().sum(-1) == 1)
        return self.head.forward(embeddings, support * ~illegible)


def model_graph(fitted: FittedModel, encoder: Encoder, about: dict[str, Any]) -> onnx.ModelProto:
    """`about` joins its metadata."""
    if fitted.statistics.moments.mean.nbytes >= _PROTOBUF_LIMIT:
        raise EverkenError("cannot export: the classes alone exceed ONNX's limit of 2 GB a file")
    spec = encoder.spec
    graph = None if spec.reads == "vectors" else encoder.to_onnx()
    # What the encoder's graph says of its inputs is all that `prepare` needs.
    inputs = {prop.key: prop.value for prop in graph.metadata_props} if graph else {}
    cuts = cutter_of(spec) is not None
    try:
        model = _head_graph(fitted, encoder, cuts)
    except torch.onnx.OnnxExporterError as error:
        reason = cause(error.__cause__ or error)
        raise EverkenError(f"cannot export the {fitted.head.name} head: {reason}") from error
    if graph is not None:
        model = assembled(graph, model, spec)
    if fitted.calibration.familiarity is None:
        warn("too few distinct examples to calibrate, so the graph's familiarity is NaN")
    warn_if_silent(fitted)
    model.producer_name, model.producer_version = "everken", __version__
    metadata = {
        # Only `keeps_end` asks more of a reader than version 1 did.
        "everken_version": 2 if spec.text and spec.text.keeps_end else 1,
        "labels": list(fitted.labels),
        **about,
        "unknown_below": DEFAULT_REJECT_RATE,
        "encoder_fingerprint": spec.fingerprint,
        "revision": fitted.revision,
    }
    if cuts:
        metadata |= {"windows": True, "checks_script": tokenizer_of(encoder) is not None}
    if fitted.requirement:
        metadata["required_precision"] = fitted.requirement[0]
    properties = {name: json.dumps(value) for name, value in metadata.items()}
    onnx.helper.set_model_props(model, {"preprocessing": "null"} | inputs | properties)
    return model


def is_graph_of(fitted: FittedModel, origin: dict[str, str], path: Path) -> bool:
    """Whether the file was exported from this model, at any time."""
    try:
        graph = onnx.load(path, load_external_data=False)
        about = {entry.key: json.loads(entry.value) for entry in graph.metadata_props}
        marks = about.get("origin", {})
        if "identity" in marks:
            return bool(marks.items() & origin.items())
        shares_a_class = not set(fitted.labels).isdisjoint(about["labels"])
        return shares_a_class and about["encoder_fingerprint"] == fitted.spec.fingerprint
    except Exception:  # another kind of file fails in its own way
        return False


def _head_graph(fitted: FittedModel, encoder: Encoder, cuts: bool) -> onnx.ModelProto:
    head, dim = _CalibratedHead(fitted), encoder.spec.dim
    if not cuts:
        return to_onnx(head, {"embeddings": np.zeros((2, dim), np.float32)}, head.outputs)
    z, marks = np.ones((2, 3, dim), np.float32), np.ones((2, 3), np.int64)
    windowed = _WindowedHead(head, directions(fitted), Filler().of(encoder))
    return to_onnx(windowed, {"z": z, "marks": marks}, head.outputs, {0: "batch", 1: "windows"})
