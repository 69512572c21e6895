"""Passes over the typed form: dead code, dependences between iterations, and which results need no clearing."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from . import ir
from .bounds import Linear
from .emitter import is_static
from .ir import Access, Array, Block, Const, Exit, Grid, If, Op, Statement, Value

Conflict = tuple[Access, str]


def _sources(statement: Statement) -> Iterator[tuple[Value, Sequence[Value]]]:
    """Yields the values that a statement gives to others, each with those that it takes them from."""
    if isinstance(statement, Op):
        yield statement.result, statement.args
    elif isinstance(statement, Access) and statement.action == "load":
        yield statement.value, ir.operands(statement)
    else:
        for variables, values in _transfers(statement):
            yield from ((variable, [value]) for variable, value in zip(variables, values))


def _transfers(statement: Statement) -> list[tuple[list[Value], list[Value]]]:
    """Returns each list of variables that a statement assigns, with the values."""
    if isinstance(statement, If):
        return [(statement.results, each.yields) for each in (statement.then, statement.otherwise) if each.yields]
    if isinstance(statement, Block):
        return [(statement.carried, values) for values in (statement.initial, statement.following) if values]
    return [(statement.block.results, statement.values)] if isinstance(statement, Exit) else []


def _is_removable(statement: Statement) -> bool:
    is_load = isinstance(statement, Access) and statement.action == "load"
    return isinstance(statement, Op) or (is_load and all(index.site is None for index in statement.indices))  # type: ignore[union-attr]


def remove_dead_code(body: list[Statement]) -> None:
    statements, sources, pending = list(ir.walk(body)), defaultdict[Value, list[Value]](list), list[Value]()
    for statement in statements:
        for variable, values in _sources(statement):
            sources[variable] += values
        if isinstance(statement, If):
            pending.append(statement.condition)
        elif not isinstance(statement, Block | Exit) and not _is_removable(statement):
            pending += ir.operands(statement)
    live: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in live:
            live.add(value)
            pending += sources[value]

    for statement in statements:
        for variables, values in _transfers(statement):
            values[:] = [value for variable, value in zip(variables, values) if variable in live]
    for statement in statements:
        for variables in (getattr(statement, "results", []), getattr(statement, "carried", [])):
            variables[:] = [each for each in variables if each in live]
    for each in (body, *(inner for statement in statements for inner in ir.inner_bodies(statement))):
        each[:] = [s for s in each if not _is_removable(s) or ir.definitions(s)[0] in live]


def _formula(value: Value, ops: dict[Value, Op], indices: Sequence[Value], used: set[Value]) -> Hashable:
    """Returns a value as a polynomial in grid indices, noting those that it uses, or raises `LookupError`."""
    if value in indices:
        used.add(value)
    if value in indices or is_static(value):
        return value
    if ops[value].name not in ("add", "subtract", "multiply", "cast"):
        raise LookupError
    return ops[value].name, *(_formula(arg, ops, indices, used) for arg in ops[value].args)


def _separated_indices(grid: Grid, column: Sequence[ir.Index], ops: dict[Value, Op]) -> set[Value]:
    """Returns the grid indices in which iterations that share an element must agree, given the indices of one axis."""
    forms = [form for index in column for form in (index.bounds.lower, index.bounds.upper)]
    if all(isinstance(form, Linear) for form in forms) and all(index.bounds.is_tight for index in column):
        linear: Any = forms
        steps = {atom: abs(k) for atom, k in linear[0].terms if atom in grid.indices}
        spread = max(form.constant for form in linear) - min(form.constant for form in linear)
        is_apart = len({form.terms for form in linear}) == 1 and len(set(steps.values())) == len(steps)
        return set(steps) if is_apart and spread < min(steps.values(), default=0) else set()
    used: set[Value] = set()
    try:
        return used if len({_formula(index.value, ops, grid.indices, used) for index in column}) == 1 else set()
    except LookupError:
        return set()


def find_conflict(grid: Grid) -> Conflict | None:
    """Returns an access whose result would depend on the order of the iterations, and what to do instead."""
    by_array: dict[Array, list[Access]] = defaultdict(list)
    for access in ir.accesses(grid.body):
        by_array[access.array].append(access)
    ops = {each.result: each for each in ir.walk(grid.interior or ()) if isinstance(each, Op)}
    for array, group in by_array.items():
        actions = {access.action for access in group}
        if array.kind == "local" or len(actions) == 1 or not actions & {"load", "store"}:
            continue
        if actions != {"load", "store"}:
            return group[
                -1
            ], f"{array.name} is updated atomically, and also read or assigned: use two grid loops or two arrays"
        inner = [access for access in ir.accesses(grid.interior or ()) if access.array is array]
        if len({access.is_flat for access in inner}) > 1:
            separated = set()
        else:
            columns = zip(*(access.indices for access in inner))
            separated = {index for column in columns for index in _separated_indices(grid, column, ops)}
        if inner and separated != set(grid.indices):
            advice = "use anylane.atomic_add, or read it in a later grid loop"
            load = next(access for access in group if access.action == "load")
            return load, f"other iterations of the grid may write this element of {array.name}: {advice}"
    return None


def _stored_channels(body: Sequence[Statement], grid: Grid, array: Array, loops: dict[Any, range]) -> set[int]:
    """Returns the channels of an iteration's own pixel that are stored on every path. A pixel has at least one."""
    stored: set[int] = set()
    for statement in body:
        if isinstance(statement, Access) and statement.array is array:
            own, rest = statement.indices[: len(grid.indices)], statement.indices[len(grid.indices) :]
            if tuple(index.value for index in own) == grid.indices and statement.is_flat == grid.is_flat:
                channel = rest[0].value if rest else Const("int32")
                stored.update([channel.value] if isinstance(channel, Const) else loops.get(channel, ()))
        elif isinstance(statement, If):
            arms = [statement.then, statement.otherwise]
            stored |= set.intersection(*(_stored_channels(arm.body, grid, array, loops) for arm in arms))
        elif isinstance(statement, Block) and statement.counted:
            within = set(ir.walk(statement.body))
            if sum(isinstance(each, Exit) and each.block not in within for each in within) == 1:
                after_test = next(n for n, each in enumerate(statement.body) if isinstance(each, If)) + 1
                counters = loops | {statement.counter: statement.counted}
                stored |= _stored_channels(statement.body[after_test:], grid, array, counters)
        inner = set(ir.walk([statement]))
        if any(isinstance(each, Exit) and each.block not in inner for each in inner):
            break
    return stored


def fills(grid: Grid, array: Array) -> bool:
    """Whether a grid stores every element of an array, and reads none."""
    if any(access.array is array and access.action != "store" for access in ir.accesses(grid.body)):
        return False
    rest = () if grid.is_flat else array.shape[len(grid.extents) :]
    if (not grid.is_flat and array.shape[: len(grid.extents)] != grid.extents) or len(rest) > 1:
        return False
    channels = rest[0] if rest else Const("int32", value=1)
    return isinstance(channels, Const) and _stored_channels(grid.body, grid, array, {}) >= set(range(channels.value))
