"""Reads the nodes of a model, of its subgraphs and of its functions, and finds a handler for each.

Calls of the model's own functions are inlined. Values inside those and inside subgraphs get names that nothing else in
the model has, so a subgraph's nodes can later be spliced into any list. Each list is sorted into running order.
"""

from __future__ import annotations

import functools
import heapq
import inspect
import itertools
from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._base import symbolic
from .._base.errors import ValidationError
from .._core import registry
from .._core.lowering import BoundedCache
from .._runtimes.spec import Spec
from . import _schemas
from ._custom_nodes import CustomNode, custom_handler
from ._errors import NotSupported
from ._loader import DTYPES, embedded_constant, type_name
from ._nodes import Handler, OnnxNode, Subgraph, UseFunctionBody, identity
from ._proto import AttributeProto, Message, is_fixed_dimension, subgraphs_of

MAX_NESTING = 24  # of subgraphs and calls of functions, together
MAX_NODES = 2**20  # once functions are inlined
_MAX_BODIES = 16  # that are kept for one node, each for some types and shapes of its inputs
_TYPE_ATTRIBUTES = ("to", "dtype", "output_datatype")
_signature = functools.cache(inspect.signature)


class _Scope(NamedTuple):
    names: ChainMap[str, str]  # from those in the file to the unique ones
    opsets: Mapping[str, int]  # by domain
    arguments: Mapping[str, Message]  # the attributes of the call, inside a function
    depth: int

    def nested(self, **changes: Any) -> _Scope:
        _check_depth(self.depth + 1)
        return self._replace(names=self.names.new_child(), depth=self.depth + 1)._replace(**changes)


class _Call(NamedTuple):
    """A node as it is in the file, with its values and attributes resolved."""

    proto: Message
    label: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Message]
    scope: _Scope

    @property
    def domain(self) -> str:
        return _domain_of(self.proto)

    @property
    def opset(self) -> int:
        return self.scope.opsets.get(self.domain, 0)


def _domain_of(proto: Message) -> str:
    return "" if proto.domain == "ai.onnx" else str(proto.domain)


def _opsets_of(proto: Message) -> dict[str, int]:
    return {_domain_of(each): each.version for each in sorted(proto.opset_import, key=lambda each: each.version)}


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise ValidationError(f"the model nests subgraphs and functions more than {MAX_NESTING} deep")


def _use_function_body(ctx: object, *inputs: object) -> None:
    raise UseFunctionBody


def _declared_spec(value: Message) -> Spec | None:
    tensor = value.type.tensor_type
    if tensor.elem_type not in DTYPES:
        return None
    return Spec(
        [each.dim_value if is_fixed_dimension(each) else 0 for each in tensor.shape.dim], DTYPES[tensor.elem_type]
    )


def _fixed_sizes(shape: Sequence[int]) -> tuple[int | None, ...]:
    return tuple(None if symbolic.is_symbolic(size) else size for size in shape)


def _in_running_order(nodes: Sequence[OnnxNode]) -> list[OnnxNode]:
    """Sorts nodes so that each follows those that it reads from, and otherwise keeps their order."""
    writers = {name: index for index, node in enumerate(nodes) for name in node.outputs if name}
    readers: defaultdict[int, list[int]] = defaultdict(list)
    waiting: Counter[int] = Counter()
    for index, node in enumerate(nodes):
        for writer in {writers[name] for name in node.reads if name in writers}:
            readers[writer].append(index)
            waiting[index] += 1
    ready, ordered = [index for index in range(len(nodes)) if not waiting[index]], []
    while ready:
        ordered.append(nodes[index := heapq.heappop(ready)])
        for reader in readers[index]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if len(ordered) < len(nodes):
        raise ValidationError(f"the model has a cycle, on which {nodes[min(+waiting)].label} depends")
    return ordered


class GraphReader:
    """Reads one model. What it lacks is collected, so that one error can list it all."""

    def __init__(self, model: Message, handlers: Mapping[str, Handler], operators: Mapping[str, CustomNode]) -> None:
        self._model, self._handlers, self._operators = model, handlers, operators
        self._functions = {(each.domain, each.name, each.overload): each for each in model.functions}
        self._unsupported: set[str] = set()
        self._used_names: set[str] = set()
        self._serial_numbers = itertools.count(1)
        self._node_count = 0

    def read_model(self, given_names: Iterable[str]) -> list[OnnxNode]:
        """Returns the nodes of the main graph. `given_names` are those of its inputs and initializers."""
        graph = self._model.graph
        if self._functions:
            self._check_size(self._inlined_size(graph.node, 0, {}))
        names = {name: name for name in given_names}
        self._used_names.update(names, (name for node in graph.node for name in node.output))
        scope = _Scope(ChainMap(names), _opsets_of(self._model), {}, 0)
        if graph.sparse_initializer:
            self.lacks("sparse initializers")
        nodes = self._read_nodes(graph.node, scope, {name: name for name in self._used_names})
        if missing := [each.name for each in graph.output if each.name not in names]:
            self.raise_if_unsupported()
            raise ValidationError(f"no node writes the model's output {missing[0]!r}")
        return nodes

    def lacks(self, what: str) -> None:
        self._unsupported.add(what)

    def check_type(self, data_type: object) -> bool:
        """Returns whether an ONNX element type is supported, and records it if not."""
        if isinstance(data_type, int) and data_type in DTYPES:
            return True
        self.lacks(f"the type {type_name(data_type) if isinstance(data_type, int) else data_type}")
        return False

    def raise_if_unsupported(self) -> None:
        if unsupported := sorted(self._unsupported):
            self._unsupported = set()
            raise NotSupported(f"the model needs what anylane does not support: {', '.join(unsupported)}")

    def _check_size(self, count: int) -> None:
        if count > MAX_NODES:
            raise ValidationError("the model has more than 2**20 nodes once its functions are inlined")

    def _inlined_size(self, nodes: Iterable[Message], depth: int, known: dict[Any, int]) -> int:
        """Counts nodes without inlining them, so that a model which would explode is refused at once."""
        _check_depth(depth)
        total = 0
        for node in nodes:
            key = node.domain, node.op_type, node.overload
            if key in self._functions and key not in known:
                known[key] = self._inlined_size(self._functions[key].node, depth + 1, known)
            total += 1 + known.get(key, 0)
            total += sum(self._inlined_size(graph.node, depth + 1, known) for graph in subgraphs_of(node))
        return total

    def _declare(self, name: str, scope: _Scope, chosen: str | None = None) -> str:
        """Adds a value to a scope, and returns its unique name."""
        unique = chosen or name
        while not chosen and unique in self._used_names:
            unique = f"{name}#{next(self._serial_numbers)}"
        self._used_names.add(unique)
        scope.names[name] = unique
        return unique

    def _resolve(self, names: Iterable[str], scope: _Scope, reader: str) -> list[str]:
        try:
            return [name and scope.names[name] for name in names]
        except KeyError as missing:
            self.raise_if_unsupported()
            raise ValidationError(f"{reader} reads {missing}, which no node writes") from None

    def _read_nodes(self, protos: Sequence[Message], scope: _Scope, chosen_names: Mapping[str, str]) -> list[OnnxNode]:
        """Reads a list of nodes. `chosen_names` has the unique names that some of their outputs must get."""
        self._node_count += len(protos)
        self._check_size(self._node_count)
        labels = [f"node {proto.name or index!r} ({proto.op_type})" for index, proto in enumerate(protos)]
        for label, proto in zip(labels, protos):
            for name in filter(None, proto.output):
                if name in scope.names.maps[0]:
                    raise ValidationError(f"{label} writes {name!r}, which is already there")
                self._declare(name, scope, chosen_names.get(name))
        nodes: list[OnnxNode] = []
        for label, proto in zip(labels, protos):
            inputs, outputs = self._resolve(proto.input, scope, label), self._resolve(proto.output, scope, label)
            while inputs and not inputs[-1]:
                inputs.pop()
            given = (
                (each.name, scope.arguments.get(each.ref_attr_name) if each.ref_attr_name else each)
                for each in proto.attribute
            )
            attributes = {name: each for name, each in given if each is not None}
            nodes += self._read_node(_Call(proto, label, inputs, outputs, attributes, scope))
        return _in_running_order(nodes)

    def _read_node(self, call: _Call) -> Sequence[OnnxNode]:
        """Looks among the handlers, the session's `operators`, functions, and then the registered extensions."""
        op_type, domain = str(call.proto.op_type), call.domain
        name = f"{domain}.{op_type}" if domain else op_type
        is_known_opset = bool(domain) or _schemas.is_unchanged_in_opset(op_type, call.opset)
        if name in self._handlers and is_known_opset and not (domain and name in self._operators):
            return [self._built_in_node(call, self._handlers[name])]
        if name in self._handlers and not is_known_opset:
            name += f" of opset {call.opset}"
        if name in self._operators:
            return [self._node(call, custom_handler(self._operators[name]))]
        if function := self._functions.get((call.proto.domain, op_type, call.proto.overload)):
            return self._apply_function(call, function, function.attribute_proto, call.outputs).nodes
        if domain and (operator := registry.find_by_origin(op_type, built_in=domain == "anylane")):
            return [self._node(call, custom_handler(operator))]
        if is_known_opset and _schemas.has_function_body(op_type, domain, call.opset):
            node = self._with_function_body(call, self._node(call._replace(attributes={}), _use_function_body))
            if not _schemas.body_depends_on_types(op_type, domain, call.opset):
                self._standard_body(call, ())  # This lists what the body lacks.
            return [node]
        self.lacks(name)
        for attribute in call.attributes.values():
            if attribute.type == AttributeProto.GRAPH:
                self._read_subgraph(attribute.g, call.scope)  # Its nodes may lack something too.
        return []

    def _node(self, call: _Call, handler: Handler) -> OnnxNode:
        attributes = {name: self._read_attribute(each, call.scope) for name, each in call.attributes.items()}
        captures = [name for each in attributes.values() if isinstance(each, Subgraph) for name in each.captures]
        return OnnxNode(call.label, handler, call.inputs, call.outputs, attributes, call.opset, captures)

    def _built_in_node(self, call: _Call, handler: Handler) -> OnnxNode:
        """Checks a node against its handler, whose keyword-only parameters are the attributes that it supports."""
        node, signature = self._node(call, handler), _signature(handler)
        neutral = getattr(handler, "neutral_attributes", {})
        supported = {}
        for name, value in node.attributes.items():
            if name in signature.parameters and signature.parameters[name].kind == inspect.Parameter.KEYWORD_ONLY:
                supported[name] = value
                if name in _TYPE_ATTRIBUTES or (name == "output_dtype" and value):
                    self.check_type(value)
            elif value not in neutral.get(name, ()):
                self.lacks(f"{call.proto.op_type} with {name}" + (f"={value!r}" if name in neutral else ""))
        try:
            signature.bind(None, *node.inputs, **supported)
        except TypeError as error:
            raise ValidationError(f"{node.label}: {error}") from None
        return self._with_function_body(call, node._replace(attributes=supported))

    def _read_attribute(self, attribute: Message, scope: _Scope) -> Any:
        match attribute.type:
            case AttributeProto.TENSOR:
                return embedded_constant(attribute.t) if self.check_type(attribute.t.data_type) else None
            case AttributeProto.GRAPH:
                return self._read_subgraph(attribute.g, scope)
            case AttributeProto.TYPE_PROTO:
                return attribute.tp
            case AttributeProto.STRING:
                return attribute.s.decode(errors="replace")
            case AttributeProto.STRINGS:
                return [each.decode(errors="replace") for each in attribute.strings]
            case AttributeProto.INT:
                return attribute.i
            case AttributeProto.FLOAT:
                return attribute.f
            case AttributeProto.INTS | AttributeProto.FLOATS:
                return [*attribute.ints, *attribute.floats]
        self.lacks(f"the attribute {attribute.name}")
        return None

    def _read_subgraph(self, graph: Message, outer: _Scope) -> Subgraph:
        scope = outer.nested()
        if graph.sparse_initializer:
            self.lacks("sparse initializers")
        weights = list(self._initializers_as_nodes(graph, scope))
        given = [each for each in graph.input if each.name not in scope.names.maps[0]]
        inputs = [self._declare(each.name, scope) for each in given]
        nodes = self._read_nodes(graph.node, scope, {})
        outputs = self._resolve((each.name for each in graph.output), scope, f"the subgraph {graph.name!r}")
        specs = zip([*inputs, *outputs], map(_declared_spec, [*given, *graph.output]))
        return Subgraph([*weights, *nodes], inputs, outputs, {name: spec for name, spec in specs if spec})

    def _initializers_as_nodes(self, graph: Message, scope: _Scope) -> Iterator[OnnxNode]:
        for tensor in graph.initializer:
            name = self._declare(tensor.name, scope)
            if self.check_type(tensor.data_type):
                attributes = {"value": embedded_constant(tensor)}
                yield OnnxNode(f"the tensor {tensor.name!r}", self._handlers["Constant"], [], [name], attributes)

    def _apply_function(
        self, call: _Call, function: Message, defaults: Iterable[Message], outputs: Sequence[str] = ()
    ) -> Subgraph:
        """Returns a function's nodes, which read the call's inputs, and write `outputs` if those are given."""
        if len(call.inputs) > len(function.input) or any(call.outputs[len(function.output) :]):
            counts = f"{len(function.input)} inputs and {len(function.output)} outputs"
            raise ValidationError(f"{call.label}: expected at most {counts}")
        scope = call.scope.nested(
            names=ChainMap(dict(zip(function.input, itertools.chain(call.inputs, itertools.repeat(""))))),
            opsets={**call.scope.opsets, **_opsets_of(function)},
            arguments={each.name: each for each in defaults} | call.attributes,
        )
        nodes = self._read_nodes(function.node, scope, dict(zip(function.output, outputs)))
        wanted = (name if output else "" for name, output in zip(function.output, call.outputs))
        results = self._resolve(wanted, scope, call.label)
        for result, output in zip(results, outputs):
            if output and result != output:  # The function returns an argument, or one value twice.
                nodes.append(OnnxNode(call.label, identity, [result], [output], {}))
        return Subgraph(
            [
                node._replace(label=f"{call.label}: {node.label}") if node.label != call.label else node
                for node in nodes
            ],
            [],
            results,
            {},
        )

    def _with_function_body(self, call: _Call, node: OnnxNode) -> OnnxNode:
        bodies = BoundedCache[Subgraph](_MAX_BODIES)

        def body_for(inputs: Sequence[Any]) -> Subgraph:
            types = tuple(None if each is None else (each.dtype, _fixed_sizes(each.shape)) for each in inputs)
            if (body := bodies.get(types)) is None:
                self._node_count = 0  # The limit is for each body, however many shapes a session meets.
                body = self._standard_body(call, types)
                self.raise_if_unsupported()
            return bodies.add(types, body)

        return node._replace(function_body=body_for)

    def _standard_body(self, call: _Call, types: Sequence[Any]) -> Subgraph:
        function, defaults = _schemas.function_body(call.proto, call.domain, call.opset, call.attributes, types)
        return self._apply_function(call, function, defaults)
