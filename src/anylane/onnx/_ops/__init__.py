"""Handlers that translate ONNX's operators into anylane's."""
