"""Builds branches, blocks and loops, and joins the variables that differ between the paths through them."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from . import arithmetic, bounds as symbolic_bounds, ir
from .bounds import Bounds
from .emitter import INT64, Emitter, Scope, Unreachable, is_static
from .host import interval_of
from .ir import Block, Branch, Exit, If, Op, Statement, Value
from .values import INT, Refusal, Scalar, Type, Unusable, zip_scalars

_MAX_SPECULATED_OPS = 24  # Branches with no more, and no effects, are both computed.
_MAX_DEPTH = 16
_MAX_PASSES = 12
_WIDENED = 2**30 + 2**29  # A variable that stays below a size still fits 32 bits when it is stepped.
_RESULT = "<result>"
_MAY_BE_UNSET = Unusable("is not assigned on every path to here: give it a value first")


class Edge(NamedTuple):
    """One way to reach the end of a branch or a block."""

    body: list[Statement]  # at whose end it leaves
    scope: Scope
    values: list[Value]  # which it hands over


class ControlFlow:
    def __init__(self, emit: Emitter) -> None:
        self.emit = emit
        self.depth = 0  # of the branches and loops that are decided at run time
        self._exits: list[tuple[Block, Edge]] = []

    @contextlib.contextmanager
    def nested(self, is_conditional: bool = False) -> Iterator[None]:
        if self.depth == _MAX_DEPTH:
            raise Refusal(f"branches and loops nest more than {_MAX_DEPTH} deep: flatten them")
        outer = self.depth, self.emit.is_conditional
        self.depth, self.emit.is_conditional = self.depth + 1, self.emit.is_conditional or is_conditional
        try:
            yield
        finally:
            self.depth, self.emit.is_conditional = outer

    def run(self, add: Callable[[], Any], scope: Scope) -> tuple[list[Statement], Edge | None]:
        """Returns the statements that `add` makes, and the edge at their end, if that is reached."""
        body: list[Statement] = []
        with self.emit.inside(body, scope):
            try:
                result = add()
            except Unreachable:
                return body, None
            self.emit.scope.names[_RESULT] = result
            return body, Edge(body, self.emit.scope, [])

    def _joined_type(self, scalars: Sequence[Scalar], scopes: Sequence[Scope]) -> tuple[Type, Bounds | None]:
        bounds = []
        for scalar, scope in zip(scalars, scopes):
            with self.emit.inside([], scope):
                bounds.append(None if scalar.type.kind == "f" else self.emit.bounds(scalar.value))
        type_ = arithmetic.common_type([each.type for each in scalars], bounds)
        return type_, symbolic_bounds.union([each for each in bounds if each]) if type_.is_integer else None

    def _variable(self, type_: Type, bounds: Bounds | None) -> Value:
        is_narrow = type_ == INT and bounds and bounds.fits(interval_of("int32"))
        return Value("int32" if is_narrow else self.emit.held_as(type_.dtype))

    def _hand_over(self, edge: Edge, scalar: Scalar, variable: Scalar) -> None:
        with self.emit.inside(edge.body, edge.scope):
            value = arithmetic.convert(self.emit, scalar, variable.type).value
            edge.values.append(self.emit.resize(value, variable.value.dtype) if variable.type == INT else value)

    def _join_names(self, edges: Sequence[Edge], join: Callable[[Sequence[Scalar]], Scalar]) -> None:
        names = dict.fromkeys(name for edge in edges for name in edge.scope.names)
        self.emit.scope.names = {
            name: zip_scalars(join, [edge.scope.names.get(name, _MAY_BE_UNSET) for edge in edges]) for name in names
        }

    def _join(self, edges: Sequence[Edge], first_inner: int) -> list[Value]:
        """Continues with the variables that the edges have, and returns the values that they must hand over."""
        results: list[Value] = []

        def join(scalars: Sequence[Scalar]) -> Scalar:
            first = scalars[0].value
            if all(each == scalars[0] for each in scalars) and (is_static(first) or first.number < first_inner):
                return Scalar(first, scalars[0].type)
            type_, bounds = self._joined_type(scalars, [edge.scope for edge in edges])
            variable = Scalar(self._variable(type_, bounds), type_)
            for edge, scalar in zip(edges, scalars):
                self._hand_over(edge, scalar, variable)
            self.emit.learn({variable.value: bounds} if bounds else {})
            results.append(variable.value)
            return variable

        self._join_names(edges, join)
        return results

    def _continue_from(self, edge: Edge) -> None:
        self.emit.body += edge.body
        self.emit.scope = edge.scope

    def branch(self, condition: Scalar, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        """Adds both branches, and returns the join of what the two functions return."""
        emit = self.emit
        if condition.constant is not None:
            return if_true() if condition.constant else if_false()
        first_inner, arms = ir.next_number(), []
        for add, facts in ((if_true, condition.if_true), (if_false, condition.if_false)):
            with self.nested(is_conditional=True), emit.inside([], emit.scope.copy()):
                emit.learn(facts)
                arms.append(self.run(add, emit.scope))
        (then, true_edge), (otherwise, false_edge) = arms
        if true_edge and false_edge:
            both = then + otherwise
            if len(both) <= _MAX_SPECULATED_OPS and all(isinstance(each, Op) for each in both):
                self._select(condition, true_edge, false_edge)
            else:
                results = self._join([true_edge, false_edge], first_inner)
                branches = Branch(then, true_edge.values), Branch(otherwise, false_edge.values)
                emit.body.append(If(condition.value, *branches, results))
            return emit.scope.names.pop(_RESULT)
        # A branch that does not come back needs no join, and the other simply follows it.
        left = [Branch([], []) if edge else Branch(body) for body, edge in arms]
        emit.body.append(If(condition.value, left[0], left[1]))
        if not (edge := true_edge or false_edge):
            raise Unreachable
        self._continue_from(edge)
        return emit.scope.names.pop(_RESULT)

    def _select(self, condition: Scalar, *edges: Edge) -> None:
        emit = self.emit

        def join(scalars: Sequence[Scalar]) -> Scalar:
            if scalars[0] == scalars[1]:
                return scalars[0]
            type_, bounds = self._joined_type(scalars, [edge.scope for edge in edges])
            variable, arms = Scalar(self._variable(type_, bounds), type_), []
            for edge, scalar in zip(edges, scalars):
                self._hand_over(edge._replace(body=emit.body), scalar, variable)
                arms.append(Scalar(edge.values.pop(), type_))
            result = arithmetic.select(emit, condition, arms[0], arms[1], bounds)
            # `a and b` says all that either does if it is true, and `a or b` if it is false.
            is_and, is_or = scalars[1].constant is False, scalars[0].constant is True
            if_true = _merged(condition.if_true, scalars[0].if_true) if is_and else {}
            if_false = _merged(condition.if_false, scalars[1].if_false) if is_or else {}
            return Scalar(result.value, type_, if_true, if_false)

        for edge in edges:
            emit.body += edge.body
            emit.scope.known |= edge.scope.known
        self._join_names(edges, join)

    def leave(self, block: Block, names: dict[str, Any] | None = None) -> None:
        """Adds an exit from a block. `names` are the variables that it takes along, by default all."""
        scope = self.emit.scope
        edge = Edge(self.emit.body, Scope(scope.names if names is None else names, scope.facts, scope.known), [])
        self._exits.append((block, edge))
        raise Unreachable

    def _close(self, block: Block, first_inner: int) -> None:
        """Joins the exits of a block, and adds it."""
        edges = [edge for target, edge in self._exits if target is block]
        self._exits = [pair for pair in self._exits if pair[0] is not block]
        if not block.is_loop and len(edges) == 1 and edges[0].body is block.body:
            self._continue_from(edges[0])
            return
        self.emit.body.append(block)
        if not edges:
            raise Unreachable
        block.results = self._join(edges, first_inner)
        for edge in edges:
            edge.body.append(Exit(block, edge.values))

    def block(self, add: Callable[[Block], None]) -> None:
        """Adds statements that always end by leaving their block, or an outer one."""
        block, first_inner = Block(), ir.next_number()
        block.body, _ = self.run(lambda: add(block), self.emit.scope.copy())
        self._close(block, first_inner)

    def _widened(self, head: Scalar, end: Scalar, scopes: Sequence[Scope]) -> tuple[Type, Bounds | None]:
        """Returns a loop variable's type and bounds, enlarged to cover what an iteration makes of it."""
        type_, bounds = self._joined_type([head, end], scopes)
        if not bounds:
            return type_, None
        known = scopes[0].facts.get(head.value, bounds) if head.type.is_integer else bounds
        least, greatest = interval_of(type_.dtype)
        low = known.low if bounds.low == known.low else max(-_WIDENED if bounds.low >= -_WIDENED else INT64[0], least)
        high = known.high
        if bounds.high != known.high:
            high = min(_WIDENED if bounds.high <= _WIDENED else greatest, greatest)
        return type_, Bounds.between(low, high)._replace(is_tight=False)

    def loop(
        self, assigned: Sequence[str], iterate: Callable[[Block], None], known: Mapping[str, Bounds] | None = None
    ) -> Block:
        """Adds a loop, whose iterations may change these variables. It is translated again until their types settle.

        `known` has the bounds of Python integers for which they are known beforehand.
        """
        emit, entry, first_inner = self.emit, self.emit.scope, ir.next_number()
        start = entry.copy()

        def make_head(type_: Type, bounds: Bounds | None) -> Scalar:
            head = Scalar(self._variable(type_, bounds), type_)
            if bounds:
                start.facts[head.value] = Bounds.between(bounds.low, bounds.high)._replace(is_tight=False)
            return head

        def widen(pair: Sequence[Scalar]) -> Scalar:
            assert end
            type_, bounds = self._widened(pair[0], pair[1], [start, end.scope])
            is_same = type_ == pair[0].type and (not bounds or bounds[:2] == start.facts[pair[0].value][:2])
            return pair[0] if is_same else make_head(type_, bounds)

        for name in assigned:
            first = entry.names.get(name, _MAY_BE_UNSET)
            start.names[name] = zip_scalars(lambda one: make_head(*self._joined_type(one, [entry])), [first])
        start.names |= {name: make_head(INT, bounds) for name, bounds in (known or {}).items()}
        for _ in range(_MAX_PASSES):
            block, earlier_exits = Block(is_loop=True), list(self._exits)
            with self.nested():
                block.body, end = self.run(lambda: iterate(block), start.copy())  # noqa: B023
            heads = {name: start.names[name] for name in assigned}
            if end:
                start.names |= {name: zip_scalars(widen, [heads[name], end.scope.names[name]]) for name in assigned}
            if all(start.names[name] == head for name, head in heads.items()):
                break
            self._exits = earlier_exits
        else:
            raise Refusal("the types of this loop's variables do not settle: give them NumPy types before it")

        entering = Edge(emit.body, entry, block.initial)
        edges = [entering, end] if end else [entering]

        def carry(scalars: Sequence[Scalar]) -> Scalar:
            block.carried.append(scalars[0].value)
            for edge, scalar in zip(edges, scalars[1:]):
                self._hand_over(edge, scalar, scalars[0])
            return scalars[0]

        for name, head in heads.items():
            if not isinstance(head, Unusable):
                zip_scalars(carry, [head, *(edge.scope.names[name] for edge in edges)])
        block.following = end.values if end else None
        if end and len(self._exits) == len(earlier_exits):
            raise Refusal("this loop never ends: give it a condition that changes, or a break")
        self._close(block, first_inner)
        return block


def _merged(first: Any, second: Any) -> dict[Value, Bounds]:
    return {**first, **second} | {value: first[value].intersection(second[value]) for value in first if value in second}
