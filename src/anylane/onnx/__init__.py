"""Runs ONNX models. See docs/models.md."""

import importlib as _importlib
import typing as _typing

from .. import _operators  # noqa: F401  (which checks that NumPy can run here)
from ._model import NodeArg
from ._options import SessionOptions
from ._session import InferenceSession

__all__ = ["InferenceSession", "NodeArg", "SessionOptions", "backend"]

if _typing.TYPE_CHECKING:
    from ._backend import Backend as backend
else:

    def __getattr__(name: str) -> object:
        if name != "backend":
            raise AttributeError(f"module 'anylane.onnx' has no attribute {name!r}")
        return _importlib.import_module("._backend", __name__).Backend
