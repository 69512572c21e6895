"""Loads ONNX's protobuf messages without the rest of the `onnx` package.

Importing the whole package takes up to a second and about 10 MB, which a small model would notice. If it is imported
later, protobuf gives it the same classes.
"""

import importlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterable, Iterator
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


def subgraphs_of(node: Message) -> list[Message]:
    return [each.g for each in node.attribute if each.type == AttributeProto.GRAPH]


def nested_graphs(nodes: Iterable[Message]) -> Iterator[Message]:
    """Yields the subgraphs of some nodes, at any depth."""
    pending = [graph for node in nodes for graph in subgraphs_of(node)]
    while pending:
        yield (graph := pending.pop())
        pending += [inner for node in graph.node for inner in subgraphs_of(node)]


def used_names(graph: Message) -> set[str]:
    """Returns the names that the nodes of a graph and of its subgraphs read, and those of their outputs."""
    graphs = [graph, *nested_graphs(graph.node)]
    read = {name for each in graphs for node in each.node for name in node.input}
    return read | {output.name for each in graphs for output in each.output}


def is_fixed_dimension(dimension: Message) -> bool:
    return bool(dimension.HasField("dim_value") and dimension.dim_value >= 0)
