"""The modules from which programs import ONNX Runtime's exceptions and classes."""

from . import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
