"""Runs ONNX models. See docs/models.md."""

import importlib.util as _util

if _util.find_spec("onnx") is None:
    raise ImportError('anylane.onnx needs the onnx package: install anylane with its extra, "anylane[onnx]"')

from ._backend import Backend as backend
from ._session import InferenceSession, NodeArg

__all__ = ["InferenceSession", "NodeArg", "backend"]
