"""Divergence analysis: how each value differs between the lanes of a vector, and which blocks need a mask."""

from collections.abc import Sequence

from .ir import Access, Block, Const, Exit, If, Op, Statement, Value

Stride = int | None  # from one lane to the next: 0 if a value is uniform, and None if it is varying


class Uniformity:
    def __init__(self, body: Sequence[Statement], lane_index: Value | None) -> None:
        self._strides: dict[Value, Stride] = {lane_index: 1} if lane_index else {}
        self.masked: set[Block] = set()  # those that lanes leave at different times
        before = None
        while before != (before := (dict(self._strides), len(self.masked))):
            self._visit(body, [])

    def stride(self, value: Value) -> Stride:
        return self._strides.get(value, 0)

    def _of_op(self, op: Op) -> Stride:
        strides = [self.stride(arg) for arg in op.args]
        if all(stride == 0 for stride in strides):
            return 0
        first, last = strides[0], strides[-1]
        if first is None or last is None or not op.result.is_exact:
            return None
        factor = next((arg.value for arg in op.args if isinstance(arg, Const)), None)
        if op.name == "multiply" and factor is not None and abs(factor) < 2**20:
            return int((first + last) * factor)
        return {"add": first + last, "subtract": first - last, "cast": first}.get(op.name)

    def _assign(self, variables: Sequence[Value], values: Sequence[Value] | None, is_divergent: bool) -> None:
        for variable, value in zip(variables, values or ()):
            stride = None if is_divergent else self.stride(value)
            self._strides[variable] = stride if self._strides.get(variable, stride) == stride else None

    def _diverges(self, construct: If | Block) -> bool:
        return construct in self.masked if isinstance(construct, Block) else self.stride(construct.condition) != 0

    def _visit(self, body: Sequence[Statement], around: list[If | Block]) -> None:
        for statement in body:
            if isinstance(statement, Op):
                self._strides[statement.result] = self._of_op(statement)
            elif isinstance(statement, Access) and statement.action == "load":
                is_same = all(self.stride(index.value) == 0 for index in statement.indices)
                self._strides[statement.value] = 0 if is_same and statement.array.kind != "local" else None
            elif isinstance(statement, If):
                for branch in (statement.then, statement.otherwise):
                    self._visit(branch.body, [*around, statement])
                    self._assign(statement.results, branch.yields, self._diverges(statement))
            elif isinstance(statement, Block):
                # The lanes that are still in a loop have all taken the same number of turns.
                self._assign(statement.carried, statement.initial, False)
                self._visit(statement.body, [*around, statement])
                self._assign(statement.carried, statement.following, False)
            elif isinstance(statement, Exit):
                path = around[around.index(statement.block) :]
                if any(map(self._diverges, path)):
                    self.masked.update(each for each in path if isinstance(each, Block))
                self._assign(statement.block.results, statement.values, statement.block in self.masked)
