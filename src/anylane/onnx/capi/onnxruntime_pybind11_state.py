"""ONNX Runtime's exceptions. Each is an `anylane.Error`."""

from ..._base.errors import CompileError, ResourceError, TargetUnavailable
from .._errors import Fail, InvalidArgument, InvalidGraph, InvalidProtobuf, NoSuchFile, NotSupported

EngineError = CompileError
EPFail = TargetUnavailable
NoModel = NoSuchFile
NotImplemented = NotSupported
RuntimeException = ResourceError

__all__ = [
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "NoModel",
    "NoSuchFile",
    "NotImplemented",
    "RuntimeException",
]
