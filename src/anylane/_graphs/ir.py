"""The intermediate representation of a graph: values, the nodes that compute them, and the container of both.

`anylane.Graph` is the users' view of a `GraphIR`. The passes, the ONNX importer and the debugger work on the IR itself.
"""

from __future__ import annotations

import itertools
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._base.errors import ValidationError
from .._core.arguments import Symbol, check_outputs, host_copy, parse_work_group, spec_of
from .._core.checks import BadArgument, short_repr
from .._core.declaration import Declaration
from .._core.lowering import default_target, missing_backend, require_backend
from .._operators.elementwise.select import copy
from .._runtimes import targets
from .._runtimes.operand import Constant
from .._runtimes.spec import Spec
from .open_sizes import EXAMPLE_BATCHES, EXAMPLE_SIZES, OpenSize, OpenSpec, has_open_sizes, with_sizes

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Value(Symbol):
    """An array in a graph. Pass it to operators as you would the array."""

    node: Node | None = None  # the node that writes it; inputs and constants have none
    # If any of its sizes depend on open dimensions, `spec` is for the first example of those, and this for the second.
    second_spec: Spec | None = None
    dimensions: tuple[int | str, ...] = ()  # an input's shape, as it was given
    model_half: str | None = None  # the half that this float32 is in its model, and so may be stored in
    is_shape_used = False  # whether the user has seen which of its sizes are fixed

    def __init__(self, graph: GraphIR, name: str, spec: Spec, constant: Constant | None = None) -> None:
        self.graph = graph
        self.spec = spec
        self.constant = constant
        self._name = name

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the node, since pickle would recurse as deep as the graph is. The graph restores the link."""
        return {name: value for name, value in vars(self).items() if name != "node"}

    @property
    def name(self) -> str:
        return self._name

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes. One that depends on an open dimension is no number, but operators take it in their options."""
        if self.second_spec is None:
            return self.spec.shape
        self.is_shape_used = True
        sizes: list[Any] = [
            OpenSize(size, None, self, axis) if isinstance(size, str) else size
            for axis, size in enumerate(self.open_spec.shape)
        ]
        return tuple(sizes)

    @property
    def open_spec(self) -> OpenSpec:
        pairs = enumerate(zip(self.spec.shape, (self.second_spec or self.spec).shape))
        names = (first if first == second else f"{self.name}.shape[{axis}]" for axis, (first, second) in pairs)
        return OpenSpec(self.dimensions or tuple(names), self.dtype)

    @property
    def dtype(self) -> np.dtype:
        return self.spec.dtype

    def named(self, name: str) -> Value:
        """Names the node that makes this value, for errors and the debugger. Returns the value."""
        if self.node is None:
            raise ValidationError(f"Graph: {self.name!r} is not made by a node, and keeps its name")
        self.graph.rename_node(self.node, name)
        return self

    def work_group(self, x: int, y: int = 1) -> Value:
        """Hints at a work-group size for the OpenCL kernels that make this value. Returns the value."""
        if self.node is None:
            raise ValidationError(f"Graph: {self.name!r} is not made by a node, so it has no work-group")
        self.node.work_group = parse_work_group((x, y))
        return self

    def __repr__(self) -> str:
        return f"<anylane value {self.name!r}: {self.dtype.name} {self.open_spec.shape}>"

    def __bool__(self) -> bool:
        raise ValidationError(
            f"the graph's value {self.name!r} has no data yet, so it cannot decide a branch: use select"
        )

    def add_node(
        self, declaration: Declaration, inputs: Sequence[Any], out: Any, target: str | None, arguments: Any = None
    ) -> Any:
        return self.graph.add_node(declaration, inputs, out, target, arguments).result

    def with_example_sizes(self, arguments: Any) -> Any:
        return with_sizes(arguments, lambda value: value.spec)

    @property
    def example_note(self) -> str:
        examples = ", ".join(f"{name}={first} or {second}" for name, (first, second) in self.graph.examples.items())
        return f" (open dimensions are checked with examples: {examples})" if examples else ""

    def next_node_name(self, operator: str) -> str:
        return self.graph.unique_name(operator)


@dataclass(eq=False)
class Node:
    """One call of an operator in a graph."""

    name: str
    declaration: Declaration
    inputs: list[Value | None]  # one for each of the declaration's arrays
    outputs: list[Value]
    target: str | None  # the target that it is pinned to, if any
    source: str  # the file and line that added it
    work_group: tuple[int, ...] | None = None
    open_options: dict[str, Any] | None = None  # those of its options that hold open sizes

    @property
    def arrays(self) -> list[Value]:
        """The inputs that are present."""
        return [value for value in self.inputs if value is not None]

    @property
    def result(self) -> Value | tuple[Value, ...]:
        """The outputs as the operator returns them: one value, or a tuple of several."""
        return self.outputs[0] if len(self.outputs) == 1 else tuple(self.outputs)

    def __getstate__(self) -> dict[str, Any]:
        """Replaces the declaration by its operator and arguments, since an extension's may hold anything."""
        state = dict(vars(self))
        if operator := self.declaration.declaring_operator:
            state["declaration"] = (operator, self.declaration.call_recipe.arguments)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state["declaration"], tuple):
            operator, arguments = state["declaration"]
            self.declaration = operator.schema.declare(arguments)

    def declare_again(self, spec_of: Callable[[Value], Spec]) -> Declaration:
        """Returns its declaration for other sizes, given the spec of each value."""
        if not self.open_options and not any(value.second_spec for value in self.arrays):
            return self.declaration
        if not self.declaration.declaring_operator:
            raise ValidationError(f"{self.declaration.name} takes only arrays whose sizes are fixed")
        schema, specs = self.declaration.declaring_operator.schema, map(spec_of, self.arrays)
        arguments = self.declaration.call_recipe.arguments | with_sizes(self.open_options or {}, spec_of)
        for name in schema.array_names:
            if isinstance(arguments.get(name), Spec):
                arguments[name] = next(specs)
            elif schema.takes_list(name):
                arguments[name] = [next(specs) for _ in arguments[name]]
        try:
            declaration: Declaration = schema.declare(arguments)
        except BadArgument as error:
            raise schema.error(error) from None
        if [(each.ndim, each.dtype) for each in declaration.outputs] != [
            (each.ndim, each.dtype) for each in self.declaration.outputs
        ]:
            raise ValidationError(f"the number or the types of the results of {schema.name} depend on an open size")
        return declaration

    def fuse_with(self, producer: Node, declaration: Declaration, inputs: Sequence[Value | None]) -> Node:
        """Returns a node with this one's outputs, whose `declaration` does the work of `producer` too."""
        return replace(
            self,
            name=f"{producer.name}+{self.name}",
            declaration=declaration,
            inputs=list(inputs),
            work_group=self.work_group or producer.work_group,
        )

    @property
    def label(self) -> str:
        return f"node {self.name!r} ({self.source})"

    def annotate_error(self, error: Exception) -> Exception:
        """Returns an error of the same kind whose message names this node."""
        return labelled_error(self.label, error)

    def resolve_target(self, target: str | None, fallback: str | None = None) -> str:
        """Returns the target that runs this node when its graph is compiled for `target`."""
        chosen = targets.resolve(self.target or target or targets.requested() or default_target(self.declaration))
        if fallback and not self.target and missing_backend(self.declaration, chosen):
            chosen = targets.resolve(fallback)
        return require_backend(self.declaration, chosen)


def labelled_error(label: str, error: Exception) -> Exception:
    kind = ValidationError if isinstance(error, ValidationError) else type(error)
    return kind(f"{label}: {error}")


class Subprogram(Declaration):
    """A call that becomes nodes only when the sizes are known, such as a model that is given open ones."""

    def __init__(self, name: str, expand: Callable[..., Sequence[Value]], specs: Sequence[Sequence[Spec]]) -> None:
        """`expand(graph, *inputs)` adds the nodes and returns their results, which have `specs` in each example."""
        self.name, self.expand, self.second_specs = name, expand, specs[1]
        self.output = tuple(specs[0])


class GraphIR:
    """A graph's nodes and values. Its methods check what users pass, and keep the names unique."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []  # in the order in which they were added
        self.inputs: dict[str, Value] = {}
        self.outputs: dict[str, Value] = {}
        self.values: dict[str, Value] = {}  # every value, by its own name
        self.examples: dict[str, tuple[int, int]] = {}  # for each open dimension
        self._used_suffixes: Counter[str] = Counter()  # for each stem of generated names

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for node in self.nodes:
            for value in node.outputs:
                value.node = node

    def add_input(self, name: str, shape: Iterable[int | str], dtype: DTypeLike) -> Value:
        value = self.add_tensor(name, shape, dtype)
        self.inputs[name] = value
        return value

    def add_tensor(self, name: str, shape: Iterable[int | str], dtype: DTypeLike) -> Value:
        """Adds a value that no node writes yet."""
        if isinstance(shape, str) or not isinstance(shape, Iterable):
            raise ValidationError(f"Graph: {name!r}: expected a shape of integers and names, got {short_repr(shape)}")
        dimensions = tuple(shape)
        examples = {
            size: EXAMPLE_BATCHES if axis == 0 and len(dimensions) > 3 else EXAMPLE_SIZES
            for axis, size in enumerate(dimensions)
            if isinstance(size, str)
        } | self.examples

        def example(index: int) -> Spec:
            sizes = [examples[size][index] if isinstance(size, str) else size for size in dimensions]
            return spec_of(f"Graph: {name!r}", Spec(sizes, dtype))

        value = self._add_value(name, example(0))
        if any(isinstance(size, str) for size in dimensions):
            value.second_spec, value.dimensions, self.examples = example(1), dimensions, examples
        return value

    def add_constant(self, constant: Constant, name: str | None = None) -> Value:
        """Adds a value for a constant, whose data is shared and not copied."""
        return self._add_value(self.unique_name("constant") if name is None else name, constant.spec, constant)

    def add_array(self, array: ArrayLike, name: str | None = None) -> Value:
        """Adds a copy of an array as a constant."""
        return self.add_constant(host_copy("Graph.constant: array", array), name)

    def add_output(self, name: str, value: Value) -> None:
        if not isinstance(name, str) or name in self.outputs:
            raise ValidationError(
                f"Graph.output: name: expected a string that no other output has, got {short_repr(name)}"
            )
        if not isinstance(value, Value) or value.graph is not self:
            raise ValidationError(f"Graph.output: value: expected a value of this graph, got {short_repr(value)}")
        # Each output needs memory of its own, since the caller may write to it.
        is_shared = value.constant is not None or self.inputs.get(value.name) is value or value in self.outputs.values()
        self.outputs[name] = copy(value) if is_shared else value

    def add_node(
        self,
        declaration: Declaration,
        inputs: Sequence[Any],
        out: Any = None,
        target: str | None = None,
        arguments: dict[str, Any] | None = None,
    ) -> Node:
        """Adds a call of an operator. Plain arrays among `inputs` become constants.

        `out` is the caller's `out=`, and `arguments` the rest of the call, if it may hold open sizes.
        """
        node = Node(self.unique_name(declaration.name), declaration, [], [], target, _caller_location())
        outs = None
        if out is not None:
            outs = list(out) if isinstance(out, tuple) else [out]
        try:
            self._check_operands(inputs, outs or [])
            check_outputs(outs and [value.spec for value in outs], declaration.outputs)
            node.inputs = [each if each is None or isinstance(each, Value) else self.add_array(each) for each in inputs]
            if self.examples:
                node.open_options = {name: value for name, value in (arguments or {}).items() if has_open_sizes(value)}
            second_specs = self._second_specs(node)
        except ValidationError as error:
            raise node.annotate_error(error) from None
        if outs:
            node.outputs = outs
            node.name = outs[0].name
        else:
            names = _output_names(node.name, len(declaration.outputs))
            node.outputs = [self._add_value(name, spec) for name, spec in zip(names, declaration.outputs)]
        for value, second_spec in itertools.zip_longest(node.outputs, second_specs):
            value.node, value.second_spec = node, second_spec
        self.nodes.append(node)
        return node

    def _second_specs(self, node: Node) -> Sequence[Spec]:
        """Returns the specs of a node's results for the second example, or none if no open size reaches it."""
        if isinstance(node.declaration, Subprogram):
            return node.declaration.second_specs
        if not node.open_options and not any(value.second_spec for value in node.arrays):
            return ()
        try:
            return node.declare_again(lambda value: value.second_spec or value.spec).outputs
        except ValidationError as error:
            raise ValidationError(f"{error}{node.arrays[0].example_note}") from None

    def rename_node(self, node: Node, name: str) -> None:
        """Renames a node and its outputs."""
        self._check_name(name)
        node.name = name
        for output, new_name in zip(node.outputs, _output_names(name, len(node.outputs))):
            self.values[new_name] = self.values.pop(output.name)
            output._name = new_name

    def is_name_free(self, name: object) -> bool:
        return isinstance(name, str) and name != "" and name not in self.values and f"{name}.0" not in self.values

    def unique_name(self, stem: str) -> str:
        """Returns the next free name of the form "stem_1", without taking it."""
        while True:
            name = f"{stem}_{self._used_suffixes[stem] + 1}"
            if self.is_name_free(name):
                return name
            self._used_suffixes[stem] += 1

    def verify(self) -> list[Node]:
        """Checks that the graph can run, and returns its nodes in running order."""
        if not self.outputs:
            raise ValidationError("the graph has no output: call output() on it")
        nodes = _topological_sort(self.nodes, set(self.inputs.values()))
        for name, value in self.outputs.items():
            if value.node is None:
                raise ValidationError(f"the output {name!r} is {value.name!r}, which no node writes")
        return nodes

    def _check_name(self, name: object) -> None:
        if not self.is_name_free(name):
            raise ValidationError(f"Graph: name: expected a string that nothing else in it has, got {short_repr(name)}")

    def _check_operands(self, inputs: Sequence[object], outs: Sequence[object]) -> None:
        for value in (*inputs, *outs):
            if isinstance(value, Value) and value.graph is not self:
                raise ValidationError(f"{value.name!r} belongs to another graph")
        for value in outs:
            if not isinstance(value, Value) or value.node or value.constant or value.name in self.inputs:
                raise BadArgument("out", "a value from Graph.tensor that no node writes yet", short_repr(value))

    def _add_value(self, name: str, spec: Spec, constant: Constant | None = None) -> Value:
        self._check_name(name)
        value = Value(self, name, spec, constant)
        self.values[name] = value
        return value


def _caller_location() -> str:
    """Returns "file:line" of the innermost call from outside this package."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def _output_names(node_name: str, count: int) -> list[str]:
    return [node_name] if count == 1 else [f"{node_name}.{index}" for index in range(count)]


def _topological_sort(nodes: Sequence[Node], graph_inputs: set[Value]) -> list[Node]:
    """Orders the nodes so that each follows those that feed it, and otherwise as they were added."""
    order: dict[Node, None] = {}
    for root in nodes:
        # The depth-first search keeps its own stack, since a graph may be deeper than Python's recursion limit.
        path = {root: iter(root.arrays)}
        while path:
            node = next(reversed(path))
            value = next(path[node], None)
            if value is None:
                path.popitem()
                order[node] = None
            elif value.node is None:
                if value.constant is None and value not in graph_inputs:
                    raise node.annotate_error(ValidationError(f"it reads {value.name!r}, which no node writes"))
            elif value.node in path:
                names = [each.name for each in path]
                loop = names[names.index(value.node.name) :]
                raise ValidationError(f"the graph has a cycle: {' -> '.join(map(repr, [loop[0], *loop[::-1]]))}")
            elif value.node not in order:
                path[value.node] = iter(value.node.arrays)
    return list(order)
