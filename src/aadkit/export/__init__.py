"""Decoders for devices: the whole default decoder as C, or any window scorer as ONNX."""
