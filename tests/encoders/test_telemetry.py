import os
import subprocess
import sys

PROGRAM = """
import everken, huggingface_hub.constants, onnxruntime
onnxruntime.SessionOptions()
assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
"""


def test_no_dependency_reports_on_its_use(tmp_path):
    """With telemetry on, ONNX Runtime keeps a device identifier and its events in the cache."""
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    environment |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", PROGRAM], env=environment, check=True)
    assert not list(tmp_path.rglob("*onnxruntime*"))
