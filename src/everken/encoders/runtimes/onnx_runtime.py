"""Running an encoder in ONNX Runtime, which starts in a fraction of torch's time."""

from pathlib import Path

import numpy as np

from everken.errors import EverkenError, cause


class OnnxRuntime:
    """Each call keeps to one core, so threads never wait for one another."""

    def __init__(self, graph: Path | bytes, may_saturate: bool = False) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        if may_saturate:  # as an earlier release's 8-bit sums do without VNNI; this is far slower
            options.add_session_config_entry("session.x64quantprecision", "1")
        try:
            self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors share no base class
            if isinstance(graph, bytes):
                raise EverkenError(f"the encoder cannot be run ({cause(error)})") from error
            raise EverkenError(f"{graph}: this cached encoder is damaged; delete it") from error
        self.names = [entry.name for entry in self.session.get_inputs()]

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        try:
            return self.session.run(None, dict(zip(self.names, inputs, strict=True)))[0]
        except Exception as error:  # as above
            raise RuntimeError(str(error)) from error
