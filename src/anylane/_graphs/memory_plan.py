"""Where in memory each value between a program's nodes is.

Among flexible operators, a value lies in the order that its maker prefers. A reshape, a transpose or a slice is another
look at its input's memory, and a part of a concatenation is made in its place. Other operators get dense copies.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._base.errors import Error
from .._core.lowering import lower_into
from .._operators.common.layout import LayoutAgnostic
from .._operators.common.strided_copy import copy
from .._operators.tensors.concatenate import Concatenate
from .._runtimes.base import Builder
from .._runtimes.operand import Operand
from .ir import Node, Value


class MemoryPlan:
    def __init__(self, build: Builder, given: dict[Value, Operand], nodes: Iterable[Node]) -> None:
        self._build, self._operands = build, dict(given)
        self._has_strides = build.target != "reference"
        self._reference_counts: Counter[Any] = Counter()  # of each buffer
        self._concatenated_by: dict[Value, Node] = {}
        for node in nodes:
            for value in node.arrays if isinstance(node.declaration, Concatenate) else ():
                self._concatenated_by.setdefault(value, node)

    def add(self, node: Node) -> None:
        build, declaration, watched = self._build, node.declaration, len(self._build.run_checks)
        arrays = [None if value is None else self._operands[value] for value in node.inputs]
        copies: list[Operand] = []
        build.work_group = node.work_group
        try:
            if isinstance(declaration, LayoutAgnostic) and self._has_strides:
                first = node.outputs[0]
                if first not in self._operands and (view := declaration.view(*arrays)):
                    self._bind(first, view)
                    return
                self._allocate(first, declaration.preferred_order(*arrays))
            else:
                arrays = [operand and self._ensure_dense(operand, copies) for operand in arrays]
            outs = [
                self._operands.get(value) or self._bind(value, build.allocate(value.spec)) for value in node.outputs
            ]
            lower_into(build, declaration, outs, arrays)
        except Error as error:
            raise node.annotate_error(error) from None
        for operand in copies:
            build.free(operand)
        build.run_checks[watched:] = [
            each._replace(check=_annotating_errors(node, each.check)) for each in build.run_checks[watched:]
        ]

    def release(self, value: Value) -> None:
        operand = self._operands[value]
        self._reference_counts[operand.buffer] -= 1
        if not self._reference_counts[operand.buffer]:
            self._build.free(operand)

    def _bind(self, value: Value, operand: Operand) -> Operand:
        self._reference_counts[operand.buffer] += 1
        self._operands[value] = operand
        return operand

    def _allocate(self, value: Value, order: Sequence[int] | None) -> None:
        chain = [value]  # each is a part of the next
        while chain[-1] not in self._operands and chain[-1] in self._concatenated_by:
            chain.append(self._concatenated_by[chain[-1]].outputs[0])
        if chain[-1] not in self._operands:
            buffer = self._build.allocate(chain[-1].spec)
            self._bind(chain[-1], buffer if order is None else buffer.with_order(order))
        for part, whole in zip(chain[-2::-1], chain[::-1]):
            node = self._concatenated_by[part]
            assert isinstance(node.declaration, Concatenate)
            self._bind(part, node.declaration.part(self._operands[whole], node.inputs.index(part)))

    def _ensure_dense(self, operand: Operand, copies: list[Operand]) -> Operand:
        if not operand.offset and operand.is_dense(len(operand.shape)):
            return operand.reshaped(operand.shape)
        copies.append(buffer := self._build.allocate(operand.spec))
        copy(self._build, buffer, operand)
        return buffer


def _annotating_errors(node: Node, check: Callable[[np.ndarray], None]) -> Callable[[np.ndarray], None]:
    def annotated_check(values: np.ndarray) -> None:
        try:
            check(values)
        except Error as error:
            raise node.annotate_error(error) from None

    return annotated_check
