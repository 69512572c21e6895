"""Loads ONNX's protobuf messages without the rest of the `onnx` package.

Importing the whole package takes up to a second and about 10 MB, which a small model would notice. If it is imported
later, protobuf gives it the same classes.
"""

import importlib
import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any, TypeAlias

Message: TypeAlias = Any  # Protobuf makes its classes at run time, so type checkers cannot see their fields.


def _load_messages() -> ModuleType:
    package = importlib.util.find_spec("onnx")
    if package is None:
        raise ImportError('anylane.onnx needs the onnx package: install anylane with its extra, as "anylane[onnx]"')
    spec = importlib.machinery.PathFinder.find_spec("onnx.onnx_ml_pb2", package.submodule_search_locations or [])
    if "onnx" in sys.modules or spec is None or spec.loader is None:
        return importlib.import_module("onnx")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_messages = _load_messages()
ModelProto = _messages.ModelProto
TensorProto = _messages.TensorProto
AttributeProto = _messages.AttributeProto
DecodeError = importlib.import_module("google.protobuf.message").DecodeError


def used_names(graph: Message) -> set[str]:
    """Returns the names that a graph's nodes read, and those of its outputs."""
    return {name for node in graph.node for name in node.input} | {each.name for each in graph.output}


def is_fixed_dimension(dimension: Message) -> bool:
    return bool(dimension.HasField("dim_value") and dimension.dim_value >= 0)
