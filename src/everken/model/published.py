"""What a published model has in place of examples: its fit, as one blob of named arrays."""

import json

import numpy as np
import safetensors.numpy

from everken.encoders import EncoderSpec
from everken.errors import StorageError
from everken.heads.base import find_head
from everken.inference import stored
from everken.inference.calibrate import Answers
from everken.inference.fitted import FittedModel
from everken.store.tables import Tables

VERSION = 1


def store_fit(tables: Tables, fitted: FittedModel, sample: Answers | None) -> None:
    """`sample` is how the model fared on its sample of traffic, if it has one."""
    labels = np.frombuffer(json.dumps(list(fitted.labels)).encode(), np.uint8)
    arrays = fitted.arrays() | stored.under("classes", {"labels": labels})
    arrays |= stored.under("sample", sample._asdict() if sample else {})
    tables.set_setting("published", str(VERSION))
    tables.set_blob("fit", safetensors.numpy.save(arrays))


def stored_fit(tables: Tables, spec: EncoderSpec) -> FittedModel:
    where, head = tables.records.where, find_head(tables.settings["head"])
    if tables.settings["published"] != str(VERSION):
        raise StorageError(f"{where}: published by a newer everken; upgrade to open it")
    try:
        arrays = safetensors.numpy.load(tables.blob("fit") or b"")
        labels = json.loads(arrays["classes.labels"].tobytes())
        fitted = FittedModel.from_arrays(labels, arrays, head, spec)
        if required := tables.part("requirement"):
            sample = stored.part("sample", arrays)
            fitted.requirement = required["precision"], Answers(**sample) if sample else None
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise StorageError(f"{where}: its fit is damaged; publish it again") from error
    return fitted
