"""The JSON records of a run: `run.json` when it starts, and `result.json` when it ends."""

import json
import platform
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from everken.errors import EverkenError
from everken.files import replacing
from everken.research.settings import CommonSettings, Values, flatten, keys_of

FORMAT = 1
SWEEP = "sweep and seeds"  # The `experiment` in the result of `--sweep` or `--seeds`.
Record = dict[str, Any]


@dataclass(frozen=True)
class Plan:
    """A recipe with its scale and overrides applied. `variants` are runs that it needs first.

    `chosen` are the keys that the user set, with `--set` or in a recipe file of their own.
    """

    recipe: str
    scale: str
    settings: Values
    variants: dict[str, "Plan"] = field(default_factory=dict)
    chosen: frozenset[str] = frozenset()

    def flat_settings(self) -> Values:
        """Its own settings, then each variant's as `variants.NAME.KEY`, without the machine's."""
        flat = {k: v for k, v in flatten(self.settings).items() if k not in MACHINE_SETTINGS}
        for name, plan in self.variants.items():
            flat |= {f"variants.{name}.{key}": value for key, value in plan.flat_settings().items()}
        return flat

    def identity(self) -> Values:
        """The flat settings that decide the outcome, and so may not change on resuming."""
        return {key: value for key, value in self.flat_settings().items() if decides_outcome(key)}


MACHINE_SETTINGS = {k: v["default"] for k, v in keys_of(CommonSettings).items() if "default" in v}
# These change how a step is computed, and its result only by rounding.
SPEED_SETTINGS = ("memory_mb", "train.compile")


def decides_outcome(key: str) -> bool:
    """Whether a setting, or a variant's, must stay the same throughout a run."""
    return not any(f".{key}".endswith(f".{free}") for free in (*MACHINE_SETTINGS, *SPEED_SETTINGS))


def split_variant_key(key: str, names: Iterable[str]) -> tuple[str | None, str]:
    """`variants.NAME.KEY` as NAME and KEY, either of which may hold dots. Else None and `key`."""
    name = max((n for n in names if key.startswith(f"variants.{n}.")), key=len, default=None)
    return name, key if name is None else key.removeprefix(f"variants.{name}.")


def write_record(path: Path, record: Record) -> None:
    """One top-level key a line: readable, without a line for every point of a curve."""
    items = {"format": FORMAT, **record}.items()
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in items)
    with replacing(path) as file:
        file.write(f"{{\n{lines}\n}}\n".encode())


def parse_record(data: bytes, path: Path) -> Record:
    return as_record(parse_json(data, path), path)


def parse_json(data: bytes, path: Path | str) -> Record:
    try:
        record = json.loads(data)
    except ValueError as error:
        raise EverkenError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(record, dict):
        raise EverkenError(f"{path} is not the record of a run")
    return record


def as_record(record: Record, path: Path) -> Record:
    """Refuse what is no run's record, or one that is newer than this code."""
    if not isinstance(record.get("format"), int):
        raise EverkenError(f"{path} is not the record of a run")
    if record["format"] > FORMAT:
        raise EverkenError(f"{path} has format {record['format']}: it needs a newer everken")
    if "experiment" not in record.get("settings", {}):
        raise EverkenError(f"{path} is not the record of a run")
    return record


def read_result(path: Path) -> Record:
    """The result of a finished run, given its folder or a copy of its `result.json`."""
    file = path / "result.json" if path.is_dir() else path
    if not file.is_file():
        started = (path / "run.json").is_file()
        raise EverkenError(f"{path} has not finished" if started else f"{path} is not a run")
    return parse_record(file.read_bytes(), file)


def describe_machine(device: Any, ranks: int) -> Record:
    import torch  # Listing recipes needs none.

    processor = platform.processor() or platform.machine()
    if (info := Path("/proc/cpuinfo")).exists():
        models = [line for line in info.read_text().splitlines() if line.startswith("model name")]
        processor = models[0].partition(":")[2].strip() if models else processor
    return {
        "versions": {
            "python": platform.python_version(),
            **{name: version(name) for name in ("everken", "torch", "numpy")},
        },
        "hardware": {
            "processor": processor,
            "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
            "threads": torch.get_num_threads(),
            "ranks": ranks,
        },
    }
