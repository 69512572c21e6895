"""Builds a graph with open dimensions again, for the sizes of one run."""

from collections.abc import Mapping

from .._base.errors import ValidationError
from .._runtimes.spec import Spec
from .ir import GraphIR, Node, Subprogram, Value
from .optimized import Snapshot


def instantiate(graph: Snapshot, specs: Mapping[str, Spec]) -> GraphIR:
    """Returns a copy of a graph whose inputs have these specs, which may be symbolic. Constants are shared."""
    copy = GraphIR()
    values = {value: copy.add_input(name, specs[name].shape, value.dtype) for name, value in graph.inputs.items()}
    for node in graph.nodes:
        for value in node.arrays:
            if value.constant and value not in values:
                values[value] = copy.add_constant(value.constant, value.name if copy.is_name_free(value.name) else None)
        try:
            results = _add_again(copy, node, values)
            for value, result in zip(node.outputs, results):
                _check_fixed_sizes(value, result.spec)
        except ValidationError as error:
            raise node.annotate_error(error) from None
        values.update(zip(node.outputs, results))
    for name, value in graph.outputs.items():
        copy.add_output(name, values[value])
    return copy


def _add_again(copy: GraphIR, node: Node, values: Mapping[Value, Value]) -> list[Value]:
    def spec_of(value: Value) -> Spec:
        if value not in values:
            raise ValidationError(f"it uses the size of {value.name!r}, which is computed only after it")
        return values[value].spec

    inputs = [None if value is None else values[value] for value in node.inputs]
    if isinstance(node.declaration, Subprogram):
        return list(node.declaration.expand(copy, *inputs))
    added = copy.add_node(node.declare_again(spec_of), inputs, target=node.target)
    added.source, added.work_group = node.source, node.work_group
    if copy.is_name_free(node.name):
        copy.rename_node(added, node.name)
    return added.outputs


def _check_fixed_sizes(value: Value, spec: Spec) -> None:
    """Raises if a size that the user has read as a number, since both examples agreed on it, is another now."""
    for axis, (shown, size) in enumerate(zip(value.open_spec.shape, spec.shape) if value.is_shape_used else ()):
        if isinstance(shown, int) and shown != size:
            raise ValidationError(f"the graph was built for {value.name}.shape[{axis}] to be {shown}, and it is {size}")
