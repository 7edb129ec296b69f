"""Running a network: in torch, or as an ONNX graph."""
