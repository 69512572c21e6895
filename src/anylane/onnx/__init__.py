"""Runs ONNX models, behind ONNX Runtime's Python interface. See docs/models.md."""

import importlib as _importlib
import typing as _typing

from .. import _operators  # noqa: F401  (which checks that NumPy can run here)
from . import capi
from ._binding import IOBinding, OrtValue
from ._environment import (
    API_VERSION as _API_VERSION,
    disable_telemetry_events,
    enable_telemetry_events,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from ._model import ModelMetadata, NodeArg
from ._ops.random import set_seed
from ._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from ._providers import get_all_providers, get_available_providers, get_device
from ._session import InferenceSession

__version__ = _API_VERSION
__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "backend",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]

if _typing.TYPE_CHECKING:
    from ._backend import Backend as backend
else:

    def __getattr__(name: str) -> object:
        if name != "backend":
            raise AttributeError(f"module 'anylane.onnx' has no attribute {name!r}")
        return _importlib.import_module("._backend", __name__).Backend
