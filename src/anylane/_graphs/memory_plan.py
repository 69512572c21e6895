"""Decides where in memory the values between a program's nodes are, and in which layout.

Among layout-agnostic operators, a value has the axis order that its producer prefers. A reshape, a transpose or a slice
is a view of its input's memory, and a part of a concatenation is written straight into the whole. Other operators get
dense copies of their inputs.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from .._base import symbolic
from .._base.errors import Error
from .._core.lowering import lower_into
from .._operators.common.half_arrays import lower_with_halves
from .._operators.common.layout import LayoutAgnostic
from .._operators.common.strided_copy import copy
from .._operators.tensors.concatenate import Concatenate
from .._runtimes.base import Builder
from .._runtimes.operand import Operand
from .._runtimes.spec import Spec
from .half_storage import choose_half_storage
from .ir import Node, Value, labelled_error


class MemoryPlan:
    """Lowers nodes one by one into a builder, and allocates and frees the operands between them."""

    def __init__(self, build: Builder, given: dict[Value, Operand], nodes: Iterable[Node]) -> None:
        """`given` has the operands of the program's constants, arguments and results."""
        self._build = build
        self._operands = dict(given)
        self._supports_strides = build.target != "reference"
        self._reference_counts: Counter[object] = Counter()  # of each buffer
        self._concatenated_by: dict[Value, Node] = {}  # the first concatenation that reads each value
        nodes = list(nodes)
        self._halves = choose_half_storage(build, nodes, given)
        for node in nodes:
            if isinstance(node.declaration, Concatenate):
                for value in node.arrays:
                    self._concatenated_by.setdefault(value, node)

    def add(self, node: Node) -> None:
        """Lowers a node. Its errors name it, whether they are raised now or by a run."""
        first_check = len(self._build.run_checks)
        self._build.work_group = node.work_group
        try:
            self._lower(node)
        except Error as error:
            raise node.annotate_error(error) from None
        checks = self._build.run_checks
        checks[first_check:] = [
            each._replace(check=_annotating_errors(node.label, each.check)) for each in checks[first_check:]
        ]

    def release(self, value: Value) -> None:
        """Marks a value as dead. Its buffer is freed once no other value is a view of it."""
        operand = self._operands[value]
        self._reference_counts[operand.buffer] -= 1
        if not self._reference_counts[operand.buffer]:
            self._build.free(operand)

    def _lower(self, node: Node) -> None:
        build, declaration = self._build, node.declaration
        arrays = [None if value is None else self._operands[value] for value in node.inputs]
        copies: list[Operand] = []
        if isinstance(declaration, LayoutAgnostic) and self._supports_strides:
            output = node.outputs[0]
            if output not in self._operands and (view := declaration.view(*arrays)):
                self._bind(output, view)
                return
            self._allocate(output, declaration.preferred_order(*arrays))
        else:
            arrays = [None if operand is None else self._ensure_dense(operand, copies) for operand in arrays]
        for value in node.outputs:
            if value not in self._operands:
                self._bind(value, build.allocate(self._stored_spec(value)))
        outs = [self._operands[value] for value in node.outputs]
        has_halves = any(value in self._halves for value in (*node.arrays, *node.outputs))
        if has_halves and isinstance(declaration, LayoutAgnostic) and not declaration.moves_elements:
            lower_with_halves(build, declaration, outs, arrays)
        else:
            lower_into(build, declaration, outs, arrays)
        for operand in copies:
            build.free(operand)

    def _stored_spec(self, value: Value) -> Spec:
        return Spec(value.shape, self._halves[value]) if value in self._halves else value.spec

    def _bind(self, value: Value, operand: Operand) -> None:
        self._reference_counts[operand.buffer] += 1
        self._operands[value] = operand

    def _allocate(self, value: Value, order: Sequence[int] | None) -> None:
        """Gives a value memory with this axis order, inside the result of the concatenations that it is a part of."""
        nesting = [value]  # Each is a part of the next.
        while nesting[-1] not in self._operands and nesting[-1] in self._concatenated_by:
            nesting.append(self._concatenated_by[nesting[-1]].outputs[0])
        outermost = nesting[-1]
        if outermost not in self._operands:
            buffer = self._build.allocate(self._stored_spec(outermost))
            self._bind(outermost, buffer if order is None else buffer.with_order(order))
        for whole, part in itertools.pairwise(reversed(nesting)):
            node = self._concatenated_by[part]
            assert isinstance(node.declaration, Concatenate)
            self._bind(part, node.declaration.part(self._operands[whole], node.inputs.index(part)))

    def _ensure_dense(self, operand: Operand, copies: list[Operand]) -> Operand:
        """Returns the operand if it is dense, and otherwise a dense copy, which is also appended to `copies`."""
        if not operand.offset and operand.is_dense(len(operand.shape)):
            return operand.reshaped(operand.shape)
        dense = self._build.allocate(operand.spec)
        copy(self._build, dense, operand)
        copies.append(dense)
        return dense


@symbolic.per_call
def _annotating_errors(label: str, check: Callable[[np.ndarray], None]) -> Callable[[np.ndarray], None]:
    """Wraps a run-time check so that its errors name the node."""

    def annotated_check(values: np.ndarray) -> None:
        try:
            check(values)
        except Error as error:
            raise labelled_error(label, error) from None

    return annotated_check
