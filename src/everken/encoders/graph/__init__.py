"""Writing an encoder's ONNX graph straight from its weights, in float32 or in 8 bits.

docs/concepts/fast-path.md explains the rounding.
"""
