"""The ONNX graphs of encoders, each written or converted once on each machine."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from everken.encoders.runtimes.onnx_runtime import OnnxRuntime
from everken.encoders.spec import GRAPH_VERSION, EncoderSpec
from everken.errors import EverkenError, StorageError
from everken.files import cache_folder, replacing

if TYPE_CHECKING:
    import onnx

UNCONVERTIBLE = 3
"""The converter's exit code when the network is at fault, and trying again would not help."""

_TOOLS = ("torch", "transformers", "onnx", "onnxscript", "onnxruntime")
_LARGE, _ALIGNMENT = 65_536, 4096  # in bytes


class NotConverted(EverkenError):
    """The encoder has no ONNX form, though torch may still run it."""


def _folder(spec: EncoderSpec) -> Path:
    return cache_folder() / "graphs" / spec.fingerprint


def converted_path(spec: EncoderSpec) -> Path:
    return _folder(spec) / "converted.onnx"


def written(spec: EncoderSpec, part: str, write: Callable[[], "onnx.ModelProto"]) -> Path | bytes:
    """The graph's file, or where the cache cannot be used, which costs only time, its content."""
    path = _folder(spec) / f"{part}-{'int8' if spec.fast else 'float32'}-{GRAPH_VERSION}.onnx"
    if path.exists() and path.with_suffix(".weights").exists():
        return path
    try:
        path.parent.mkdir(0o700 if spec.tuning else 0o777, parents=True, exist_ok=True)
        _save(write, path)
    except (OSError, StorageError):
        return write().SerializeToString()
    return path


def start(find_written: Callable[[], Path | bytes]) -> OnnxRuntime:
    """A graph that was damaged in the cache is written again."""
    if isinstance(graph := find_written(), Path):
        with suppress(EverkenError):
            return OnnxRuntime(graph)
        with suppress(OSError):
            graph.unlink()
        graph = find_written()
    return OnnxRuntime(graph)


def _save(write: Callable[[], "onnx.ModelProto"], path: Path) -> None:
    """ONNX Runtime maps weights that lie in a file of their own, and so starts sooner."""
    from onnx.external_data_helper import set_external_data

    with replacing(weights := path.with_suffix(".weights")) as file:
        model = write()
        for tensor in model.graph.initializer:
            if len(content := tensor.raw_data) >= _LARGE:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                set_external_data(tensor, weights.name, file.tell(), len(content))
                tensor.ClearField("raw_data")
                file.write(content)
    with replacing(path) as file:
        file.write(model.SerializeToString())


def remove_graphs(spec: EncoderSpec) -> None:
    """A tuned encoder's graphs hold what it learnt, so they go when the tuning does."""
    shutil.rmtree(_folder(spec), ignore_errors=True)


def convert(spec: EncoderSpec, folder: Path) -> None:
    """Fill the cache. A network that cannot be converted is tried again after an upgrade."""
    from importlib.metadata import version

    failure = converted_path(spec).with_suffix(".failed")
    tools = {name: version(name) for name in _TOOLS}
    reason = _earlier_failure(failure, tools)
    if reason is None:
        code, reason = _run_converter(spec, folder)
        if code == 0:
            return
        if code == UNCONVERTIBLE:
            with suppress(EverkenError), replacing(failure) as file:
                file.write(json.dumps({"tools": tools, "reason": reason}).encode())
    raise NotConverted(f"{spec.name}: cannot be converted to ONNX ({reason})")


def _earlier_failure(path: Path, tools: dict[str, str]) -> str | None:
    try:
        record = json.loads(path.read_bytes())
        return record["reason"] if record["tools"] == tools else None
    except (OSError, ValueError, KeyError):
        return None


def _run_converter(spec: EncoderSpec, folder: Path) -> tuple[int, str]:
    """In another process, so that torch's memory goes away with it."""
    if sys.stderr.isatty():
        print(f"Preparing {spec.name} for this machine (once)...", file=sys.stderr)
    module = "everken.encoders.converter"
    command = [sys.executable, "-P", "-m", module, spec.to_json(), str(folder)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    return done.returncode, (done.stderr.strip().splitlines() or ["the converter was killed"])[-1]
