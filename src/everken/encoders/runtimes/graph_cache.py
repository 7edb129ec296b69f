"""The ONNX graphs that encoders are converted to, once on each machine."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from everken.encoders.spec import EncoderSpec
from everken.errors import EverkenError
from everken.files import cache_folder, replacing

UNCONVERTIBLE = 3
"""The converter's exit code when the network is at fault, and trying again would not help."""

_TOOLS = ("torch", "transformers", "onnx", "onnxscript", "onnxruntime")


class NotConverted(EverkenError):
    """The encoder has no ONNX form, though torch may still run it."""


def graph_path(spec: EncoderSpec) -> Path:
    return cache_folder() / "graphs" / f"{spec.fingerprint}.onnx"


def remove_graphs(spec: EncoderSpec) -> None:
    """A tuned encoder's graphs hold what it learnt, so they go when the tuning does."""
    with suppress(OSError):
        graph_path(spec).unlink()


def convert(spec: EncoderSpec, folder: Path) -> None:
    """Fill the cache. A network that cannot be converted is tried again after an upgrade."""
    from importlib.metadata import version

    failure = graph_path(spec).with_suffix(".failed")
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
