"""A checkpoint is one safetensors file with JSON in its header, so it is replaced atomically."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch

from everken.errors import EverkenError
from everken.files import replacing
from everken.research.compute.state import Tree

FORMAT = 1
FILE = "checkpoint.safetensors"


@dataclass
class Progress:
    """Steps done, the seconds that they took, and whatever JSON the experiment keeps."""

    step: int = 0
    seconds: float = 0.0
    notes: dict[str, Any] = field(default_factory=dict)
    usual: list[str] = field(default_factory=list)
    """The figures that every step so far has reported."""


def save_checkpoint(path: Path, state: Tree, progress: Progress) -> None:
    tensors = {name: value.detach().cpu().contiguous().clone() for name, value in state.items()}
    header = {"everken": json.dumps({"format": FORMAT, **asdict(progress)})}
    with replacing(path) as file:
        file.write(safetensors.torch.save(tensors, header))


def parse_checkpoint(data: bytes, path: Path) -> tuple[Tree, Progress]:
    try:
        state = safetensors.torch.load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        record = json.loads(header["__metadata__"]["everken"])
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise EverkenError(f"{path} is damaged; delete it to start the run again") from error
    if record["format"] > FORMAT:
        raise EverkenError(f"{path} has format {record['format']}: it needs a newer everken")
    progress = Progress(record["step"], record["seconds"], record["notes"], record.get("usual", []))
    return {name: value.clone() for name, value in state.items()}, progress
