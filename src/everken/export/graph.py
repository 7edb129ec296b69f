"""Tracing a calibrated head, and joining it to its encoder's graph."""

import json
import warnings
from dataclasses import asdict
from pathlib import Path

import onnx
import torch
from onnx import compose

from everken import __version__
from everken.classifier.predicting import DEFAULT_REJECT_RATE
from everken.classifier.snapshot import Snapshot
from everken.encoders import cached_graph, checked_folder
from everken.encoders.convert import encoder_graph, to_onnx
from everken.encoders.identity import Identity
from everken.errors import EverkenError, EverkenWarning, cause
from everken.files import replacing

GRAPH_VERSION = 1
_OUTPUTS = ["probabilities", "familiarity"]
_PROTOBUF_LIMIT = 2**31


class _CalibratedHead(torch.nn.Module):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()
        self.scorer, self.calibration = snapshot.scorer, snapshot.calibration

    def forward(self, z: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        scores, typicality = self.scorer(z)
        sharpness, familiarity, _ = self.calibration
        familiar = familiarity(typicality) if familiarity else typicality * torch.nan
        return torch.softmax(sharpness * scores, dim=-1), familiar


def write_graph(snapshot: Snapshot, identity: Identity, path: Path) -> None:
    if snapshot.statistics.moments.mean.nbytes >= _PROTOBUF_LIMIT:
        raise EverkenError("cannot export: the classes alone exceed ONNX's limit of 2 GB a file")
    encoder = _encoder(identity)
    try:
        model = to_onnx(
            _CalibratedHead(snapshot), torch.zeros(2, identity.dim), "embeddings", _OUTPUTS
        )
    except torch.onnx.OnnxExporterError as error:
        reason = cause(error.__cause__ or error)
        raise EverkenError(f"cannot export the {snapshot.head.name} head: {reason}") from error
    if encoder is not None:
        model = _joined(encoder, model)
    if snapshot.calibration.familiarity is None:
        message = "too few distinct examples to calibrate, so the graph's familiarity is NaN"
        warnings.warn(message, EverkenWarning, stacklevel=3)
    model.producer_name, model.producer_version = "everken", __version__
    shape = identity.preprocessing
    metadata = {
        "everken_version": GRAPH_VERSION,
        "labels": snapshot.labels,
        "preprocessing": shape and asdict(shape) | {"crop": "central square", "resize": "bicubic"},
        "unknown_below": DEFAULT_REJECT_RATE,
        "encoder_fingerprint": identity.fingerprint,
    }
    onnx.helper.set_model_props(model, {name: json.dumps(v) for name, v in metadata.items()})
    with replacing(path) as file:
        file.write(model.SerializeToString())


def _encoder(identity: Identity) -> onnx.ModelProto | None:
    if identity.kind == "vectors":
        return None
    if identity.kind == "folder":
        return encoder_graph(identity, checked_folder(identity))
    return onnx.load(cached_graph(identity))


def _joined(encoder: onnx.ModelProto, head: onnx.ModelProto) -> onnx.ModelProto:
    # The two were named apart, so their inner names may collide.
    head = compose.add_prefix(head, "head/", rename_outputs=False)
    encoder.ir_version = head.ir_version = max(encoder.ir_version, head.ir_version)
    return compose.merge_models(encoder, head, [("embeddings", "head/embeddings")])
