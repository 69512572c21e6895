"""ONNX's protobuf messages, without the rest of the `onnx` package.

Importing all of that takes up to a second and about 10 MB, which a small model would notice.
protobuf gives the same classes to whoever asks later.
"""

import importlib
import importlib.machinery
import importlib.util
import sys
from typing import Any


def _load() -> Any:
    package = importlib.util.find_spec("onnx")
    if package is None:
        raise ImportError('anylane.onnx needs the onnx package: install anylane with its extra, as "anylane[onnx]"')
    spec = importlib.machinery.PathFinder.find_spec("onnx.onnx_ml_pb2", package.submodule_search_locations or [])
    if "onnx" in sys.modules or spec is None or spec.loader is None:
        return importlib.import_module("onnx")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


_module = _load()
ModelProto, TensorProto, AttributeProto = _module.ModelProto, _module.TensorProto, _module.AttributeProto
DecodeError = importlib.import_module("google.protobuf.message").DecodeError
