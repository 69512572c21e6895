"""Translates Python's statements and function calls, and the loops over a grid."""

import ast
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from . import arithmetic, bounds as symbolic_bounds, indexing, library, primitives
from .arithmetic import binary, compare
from .bounds import Bounds, Linear
from .control_flow import ControlFlow
from .emitter import INT64, Emitter, Unreachable, is_static
from .expressions import ExpressionTranslator, Location
from .functions import as_iteration
from .ir import MAX_ELEMENTS, Block, Grid, Statement, Value, inner_bodies, is_repeatable
from .source import Sources, Watched
from .values import INT, FlatIndex, GridShape, Range, Refusal, Scalar, Unusable, describe

MAX_CHANNELS = 4  # A last axis of up to this size is a constant of the kernel, and a loop inside each iteration.
_MAX_CALL_DEPTH = 12
_MAX_UNROLLED = 256
_RETURNED = "<returned>"
_INSTEAD = {
    ast.FunctionDef: "inner functions: define the helper outside the kernel",
    ast.Try: "try: test for the case with if",
    ast.Global: "global statements: a kernel reads global constants, and writes only to out",
    ast.Nonlocal: "nonlocal statements: a kernel writes only to out",
    ast.Import: "imports: import at the top of the file",
    ast.ImportFrom: "imports: import at the top of the file",
    ast.Match: "match: use if and elif",
}
_SHARED = Unusable(
    "is assigned inside a grid loop, whose iterations are independent: "
    "give it a value inside each iteration, or combine iterations with anylane.atomic_add"
)

Loop = ast.For | ast.While


class _Targets(NamedTuple):
    """The blocks that `break` and `continue` leave. A grid loop has no `break`."""

    loop: Block | None
    iteration: Block


def _assigned_names(nodes: Sequence[ast.AST]) -> list[str]:
    every = (each for node in nodes for each in ast.walk(node))
    return list(dict.fromkeys(each.id for each in every if isinstance(each, ast.Name) and type(each.ctx) is ast.Store))


def _has_grid_loop(node: ast.AST) -> bool:
    calls = (each.iter.func for each in ast.walk(node) if isinstance(each, ast.For) and isinstance(each.iter, ast.Call))
    return any(getattr(call, "attr", getattr(call, "id", "")) == primitives.grid.__name__ for call in calls)


class Translator(ExpressionTranslator):
    def __init__(self, emit: Emitter, sources: Sources, watched: Watched) -> None:
        super().__init__(emit, sources, watched)
        emit.inline = self.inline
        self._loops: list[_Targets] = []
        self._function: Block | None = None  # that `return` leaves, or None inside a grid loop

    def inline(self, function: Any, *args: Any, **named: Any) -> Any:
        if any(call.function is function for call in self.calls) or len(self.calls) > _MAX_CALL_DEPTH:
            raise Refusal(f"{function.__name__} is recursive, or calls nest over {_MAX_CALL_DEPTH} deep: write a loop")
        definition, signature = self.sources.definition(function), inspect.signature(function, follow_wrapped=False)
        try:
            given = signature.bind(*args, **named).arguments
        except TypeError as error:
            raise Refusal(f"{function.__name__}: {error}") from None
        for name, parameter in signature.parameters.items():
            if name not in given:
                given[name] = () if parameter.kind == parameter.VAR_POSITIONAL else self.lift(parameter.default, name)

        def add_body(block: Block) -> None:
            self._function, self._loops, self.emit.scope.names = block, [], dict(given)
            if isinstance(definition, ast.Lambda):
                self.flow.leave(block, {_RETURNED: self.evaluate(definition.body)})
            else:
                self.execute(definition.body)
                self.flow.leave(block, {_RETURNED: None})

        outer = self._function, self._loops, self.emit.scope.names, self.emit.place
        self.calls.append(Location(function, function.__module__ != library.__name__))
        try:
            self.flow.block(add_body)
        finally:
            self.calls.pop()
            self._function, self._loops = outer[:2]
        result = self.emit.scope.names[_RETURNED]
        self.emit.scope.names, self.emit.place = outer[2:]
        if isinstance(result, Unusable):
            raise Refusal(f"the result of {function.__name__} {result.reason}")
        return result

    def execute(self, nodes: Sequence[ast.stmt]) -> None:
        for node in nodes:
            self.point_at(node)
            method = getattr(self, f"_on_{type(node).__name__.lower()}", None)
            if method is None:
                raise Refusal(f"kernels have no {_INSTEAD.get(type(node), 'such statement: use if, for and while')}")
            method(node)

    def _on_pass(self, node: ast.Pass) -> None:
        pass

    def _on_expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def _bind(self, target: ast.expr, thing: Any) -> None:
        if isinstance(target, ast.Name):
            self.emit.scope.names[target.id] = thing
        elif isinstance(target, ast.Subscript):
            indexing.assign(self.emit, self.evaluate(target.value), self.evaluate(target.slice), thing)
        elif isinstance(target, ast.Tuple | ast.List):
            items, names = list(indexing.items_of(self.emit, thing)), list(target.elts)
            for position, name in enumerate(names):
                if isinstance(name, ast.Starred) and len(items) >= len(names) - 1:
                    rest = slice(position, position + len(items) - len(names) + 1)
                    items[rest], names[position] = [tuple(items[rest])], name.value
            if len(items) != len(names):
                raise Refusal(f"{len(items)} values cannot be unpacked into {len(names)}: check the number of axes")
            for name, item in zip(names, items):
                self._bind(name, item)
        else:
            raise Refusal("a kernel assigns only to names and to the elements of arrays")

    def _on_assign(self, node: ast.Assign) -> None:
        self.assigned_name = getattr(node.targets[0], "id", "an array")
        thing = self.evaluate(node.value)
        for target in node.targets:
            self._bind(target, thing)

    def _on_annassign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._bind(node.target, self.evaluate(node.value))

    def _on_augassign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Subscript):
            owner, key = self.evaluate(node.target.value), self.evaluate(node.target.slice)
            result = self.combine(node.op, self.read(owner, key, node.target), self.evaluate(node.value))
            indexing.assign(self.emit, owner, key, result)
        else:
            self._bind(node.target, self.combine(node.op, self.evaluate(node.target), self.evaluate(node.value)))

    def _on_if(self, node: ast.If) -> None:
        condition = self.condition(node.test)
        may_end_kernel = len(self.calls) == 1 and any(
            isinstance(each, ast.Return | ast.Raise) for each in ast.walk(node)
        )
        if not self.is_in_grid and (_has_grid_loop(node) or (may_end_kernel and is_static(condition.value))):
            condition = self.emit.scalar(self.emit.pin(condition, "a condition around a grid loop"))
        self.flow.branch(condition, *(functools.partial(self.execute, body) for body in (node.body, node.orelse)))

    def _on_assert(self, node: ast.Assert) -> None:
        message = node.msg.value if isinstance(node.msg, ast.Constant) else "an assertion failed"
        condition = self.condition(node.test)
        self.emit.check(condition.value, str(message))
        self.emit.learn(condition.if_true)

    def _on_raise(self, node: ast.Raise) -> None:
        texts = [each.value for each in getattr(node.exc, "args", ()) if isinstance(each, ast.Constant)]
        self.emit.fail(str(texts[0]) if texts else "an exception was raised")

    def _on_return(self, node: ast.Return) -> None:
        if self._function is None:
            raise Refusal("return cannot end a grid loop, whose iterations are independent: use continue")
        self.flow.leave(self._function, {_RETURNED: node.value and self.evaluate(node.value)})

    def _on_break(self, node: ast.Break) -> None:
        if (loop := self._loops[-1].loop) is None:
            raise Refusal("break cannot end a grid loop, whose iterations are independent: use continue")
        self.flow.leave(loop)

    def _on_continue(self, node: ast.Continue) -> None:
        self.flow.leave(self._loops[-1].iteration)

    def _iterate(self, node: Loop, loop: Block | None) -> None:
        def add_body(iteration: Block) -> None:
            self._loops.append(_Targets(loop, iteration))
            try:
                self.execute(node.body)
            finally:
                self._loops.pop()
            self.flow.leave(iteration)

        self.flow.block(add_body)
        self.point_at(node)

    def _leave_unless(self, condition: Scalar, loop: Block, otherwise: Sequence[ast.stmt]) -> None:
        def finish() -> None:
            self.execute(otherwise)
            self.flow.leave(loop)

        self.flow.branch(condition, lambda: None, finish)

    def _on_while(self, node: ast.While) -> None:
        def iterate(loop: Block) -> None:
            self._leave_unless(self.condition(node.test), loop, node.orelse)
            self._iterate(node, loop)

        self.flow.loop(_assigned_names([node]), iterate)

    def _on_for(self, node: ast.For) -> None:
        thing = self.evaluate(node.iter)
        if isinstance(thing, GridShape):
            self._grid_loop(node, thing.extents)
        elif isinstance(thing, Range) and _has_grid_loop(node) and not self.is_in_grid:
            ends = (self.emit.pin(end, "a loop around a grid loop") for end in (thing.start, thing.stop, thing.step))
            self._unrolled_loop(node, tuple(map(self.emit.scalar, range(*ends)[: _MAX_UNROLLED + 1])))
        elif isinstance(thing, Range):
            # The variable outlives the loop, so it needs a value on the way in.
            if isinstance(node.target, ast.Name) and not isinstance(self.emit.scope.names.get(node.target.id), Scalar):
                self.emit.scope.names[node.target.id] = thing.start
            self._range_loop(node, thing, lambda counter: counter)
        elif items := as_iteration(self.emit, thing):
            self._range_loop(node, Range(self.emit.scalar(0), items.length, self.emit.scalar(1)), items.item_at)
        elif isinstance(thing, tuple):
            self._unrolled_loop(node, thing)
        else:
            raise Refusal(f"a kernel loops over a range, a tuple, an array or anylane.grid, not {describe(thing)}")

    def _unrolled_loop(self, node: ast.For, items: tuple[Any, ...]) -> None:
        if len(items) > _MAX_UNROLLED:
            raise Refusal(f"a loop over a tuple, or around a grid loop, has at most {_MAX_UNROLLED} iterations")

        def add_all(loop: Block) -> None:
            for item in items:
                self._bind(node.target, item)
                self._iterate(node, loop)
            self.execute(node.orelse)
            self.flow.leave(loop)

        self.flow.block(add_all)

    def _range_loop(self, node: ast.For, turns: Range, item_at: Callable[[Scalar], Any]) -> None:
        def add_iteration(loop: Block, counter: Scalar) -> None:
            self._bind(node.target, item_at(counter))
            self._iterate(node, loop)

        self._counted_loop(turns, _assigned_names([node]), add_iteration, node.orelse)

    def _counter_bounds(self, turns: Range) -> Bounds:
        start, stop, step = (self.emit.bounds(end.value) for end in (turns.start, turns.stop, turns.step))
        if None not in (ends := [end.constant for end in (turns.start, turns.stop, turns.step)]):
            counted = range(*ends) or range(1)
            return Bounds.between(*sorted((counted[0], counted[-1])))._replace(is_tight=True)
        is_tight = start.is_tight and stop.is_tight
        if step.low > 0:
            return Bounds(start.low, stop.high - 1, start.lower, symbolic_bounds.add(stop.upper, -1), is_tight)
        if step.high < 0:
            return Bounds(stop.low + 1, start.high, symbolic_bounds.add(stop.lower, 1), start.upper, is_tight)
        return symbolic_bounds.union([start, stop])

    def _counted_loop(
        self,
        turns: Range,
        assigned: Sequence[str],
        add_iteration: Callable[[Block, Scalar], None],
        otherwise: Sequence[ast.stmt] = (),
    ) -> None:
        """Adds a loop that counts its turns from 0, so that lanes whose ranges are equally long stay together."""
        emit, zero = self.emit, self.emit.scalar(0)
        emit.check(compare(emit, "not_equal", turns.step, zero).value, "the step of a range is zero")
        if turns.step.constant == 0:
            raise Unreachable
        count = binary(emit, "subtract", turns.stop, turns.start)
        if turns.step.constant != 1:
            count = binary(emit, "floor_divide", arithmetic.negative(emit, count), turns.step)
            count = arithmetic.negative(emit, count)
        name, counter_bounds = f"<turn {self.flow.depth}>", self._counter_bounds(turns)
        max_turns = min(max(emit.bounds(count.value).high, 0), INT64[1])

        def iterate(loop: Block) -> None:
            turn = emit.scope.names[name]
            self._leave_unless(compare(emit, "less", turn, count), loop, otherwise)
            offset = turn if turns.step.constant == 1 else binary(emit, "multiply", turn, turns.step)
            loop.counter = emit.op("add", [turns.start.value, offset.value], INT, counter_bounds.simplified())
            following = binary(emit, "add", turn, emit.scalar(1))
            add_iteration(loop, Scalar(loop.counter, INT))
            emit.scope.names[name] = following

        emit.scope.names[name] = zero
        loop = self.flow.loop([*assigned, name], iterate, {name: Bounds.between(0, max_turns)})
        emit.scope.names.pop(name, None)
        loop.max_turns = count.value if is_static(count.value) else emit.constant(max_turns, INT)
        if None not in (ends := [end.constant for end in (turns.start, turns.stop, turns.step)]):
            loop.counted = range(*ends)

    def _grid_loop(self, node: ast.For, extents: tuple[Scalar, ...]) -> None:
        emit, place = self.emit, self.emit.place
        if self.is_in_grid or self.flow.depth:
            raise Refusal("a grid loop cannot be inside another, or inside a loop that the data decides: use range")
        if node.orelse:
            raise Refusal("a grid loop has no else: put those statements after it")
        if not all(is_static(extent.value) for extent in extents):
            raise Refusal("a grid's shape must follow from constants, shapes and the numbers among the arguments")
        assigned = _assigned_names([node])
        emit.scope.names |= {name: _SHARED for name in assigned if isinstance(emit.scope.names.get(name), Scalar)}
        emit.scope.names = {n: v for n, v in emit.scope.names.items() if n not in assigned or v is _SHARED}
        outer = self._function, self.flow
        self._function, self.is_in_grid = None, True
        try:
            grid = self._try_flat_grid(node, extents) or self._make_grid(node, extents, is_flat=False)
        finally:
            (self._function, self.flow), self.is_in_grid = outer, False
            emit.extents, emit.conditions, emit.may_retry = {}, None, False
        emit.scope.names |= dict.fromkeys(assigned, _SHARED)
        grid.place = place
        emit.body.append(grid)

    def _try_flat_grid(self, node: ast.For, extents: tuple[Scalar, ...]) -> Grid | None:
        """Returns the grid as one axis, if its indices only ever pick the same element of arrays of its shape."""
        if len(extents) < 2:
            return None
        try:
            return self._make_grid(node, extents, is_flat=True)
        except Refusal:
            return None

    def _make_grid(self, node: ast.For, extents: tuple[Scalar, ...], is_flat: bool) -> Grid:
        emit, last = self.emit, extents[-1].constant if extents else None
        has_channels = not is_flat and len(extents) > 1 and last is not None and last <= MAX_CHANNELS
        axes = extents[:-1] if has_channels else extents
        if is_flat:
            sizes = (arithmetic.extreme(emit, "max", extent, emit.scalar(0)) for extent in extents)
            axes = (functools.reduce(functools.partial(binary, emit, "multiply"), sizes),)
        indices = tuple(Value("int32", is_exact=True) for _ in axes)
        emit.extents = {index: extent.value for index, extent in zip(indices, axes)}
        items: tuple[Any, ...] = tuple(Scalar(index, INT) for index in indices)
        if is_flat:
            shape = tuple(extent.value for extent in extents)
            items = tuple(FlatIndex(axis, shape, indices[0]) for axis in range(len(extents)))

        def add_iteration(*more: Scalar) -> None:
            is_bare = len(extents) == 1 and not isinstance(node.target, ast.Tuple | ast.List)
            self._bind(node.target, items[0] if is_bare else (*items, *more))
            self._iterate(node, None)

        def add_body() -> None:
            for index, extent in emit.extents.items():
                high = max(min(emit.bounds(extent).high, MAX_ELEMENTS) - 1, 0)
                emit.scope.facts[index] = Bounds(0, high, Linear.of(index), Linear.of(index), True)
            if has_channels:
                channels = Range(emit.scalar(0), extents[-1], emit.scalar(1))
                self._counted_loop(channels, [], lambda loop, channel: add_iteration(channel))
            else:
                add_iteration()

        def translate(conditions: list[Linear] | None) -> list[Statement]:
            self.flow, emit.conditions, emit.obligations, emit.is_conditional = ControlFlow(emit), conditions, [], False
            self.point_at(node)
            return self.flow.run(add_body, emit.scope.copy())[0]

        emit.may_retry = False
        body = translate(None)
        obligations, conditions = list(dict.fromkeys(emit.obligations)), list[Linear]()
        emit.may_retry = is_repeatable(body)
        interior = translate(conditions)
        tightest = {form.terms: form for form in sorted(conditions, key=lambda form: -form.constant)}
        extent_values = tuple(emit.extents.values())
        return Grid(indices, extent_values, body, interior, list(tightest.values()), obligations, is_flat=is_flat)


def nested_grid(body: Sequence[Statement]) -> Grid | None:
    """Returns a grid loop that is inside one of these statements."""
    for statement in body:
        for inner in inner_bodies(statement):
            if found := next((each for each in inner if isinstance(each, Grid)), None) or nested_grid(inner):
                return found
    return None
