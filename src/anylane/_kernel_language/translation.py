"""Turns a kernel's function into phases, each of which is one kernel on a target."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import CompileError
from .._runtimes.cpu import syntax
from . import analysis, indexing, ir
from .allocation import MAX_LOCAL_BYTES
from .emitter import Emitter, NeedsFloat64, Unreachable, is_static
from .ir import Access, Array, Check, Clear, Grid, Host, Place, Site, Statement, Value
from .source import Sources, Watched
from .statements import Translator, nested_grid
from .values import INT, Refusal, Type, View

_TYPICAL_SIZE, _TYPICAL_NUMBER = 1000, 2


class Number(NamedTuple):
    """A number among a call's arguments, or a size of one of its arrays."""

    position: int  # among those that change from call to call
    type: Type
    interval: tuple[int, int] | None = None


class ArrayType(NamedTuple):
    name: str
    kind: Any  # "input" or "output"
    position: int
    dtype: str
    shape: tuple[Number | int, ...]


class Fixed(NamedTuple):
    """An argument that is a constant of the kernel: None, a bool or a string."""

    value: Hashable


class Items(NamedTuple):
    """An argument that is a tuple."""

    items: tuple[Any, ...]


Signature = tuple[tuple[str, Any], ...]  # all that a translation may depend on of a call, by parameter


@dataclass(eq=False)
class Phase:
    grid: Grid  # which has no axes if the statements run once
    arrays: list[Array]  # but for local ones
    hosts: list[Host]
    may_fail: bool
    origin: dict[str, str]  # the name and the digest of the function that it comes from
    generated: dict[Hashable, Any] = field(default_factory=dict)  # code for each kind of target


@dataclass(eq=False)
class Translation:
    phases: list[Phase]
    temporaries: list[Array]
    cleared: list[Array]  # the results and temporaries that must start as zeros
    preconditions: list[Check]  # which the host decides
    sites: list[Site]
    pins: dict[Value, Any]  # It serves the calls in which these host values have these numbers,
    small: list[Value]  # and these are small.
    is_inexact: bool
    has_float64: bool


def _lift_argument(emit: Emitter, argument: Any, numbers: dict[Number, Any], arrays: list[Array]) -> Any:
    if isinstance(argument, Items):
        return tuple(_lift_argument(emit, item, numbers, arrays) for item in argument.items)
    if isinstance(argument, Fixed):
        return emit.scalar(argument.value) if Type.of(argument.value) else argument.value
    if isinstance(argument, int):
        return emit.scalar(argument)
    if isinstance(argument, Number):
        if not argument.type.is_weak:
            emit.name_dtype(argument.type.dtype)
        typical = _TYPICAL_SIZE if argument.interval == (1, ir.MAX_ELEMENTS) else _TYPICAL_NUMBER
        if argument not in numbers:
            numbers[argument] = emit.argument(argument.position, argument.type, argument.interval, typical)
        return numbers[argument]
    emit.name_dtype(argument.dtype)
    shape = tuple(_lift_argument(emit, size, numbers, arrays).value for size in argument.shape)
    dtype = indexing.memory_dtype(emit, argument.dtype)
    arrays.append(Array(argument.name, argument.kind, dtype, shape, argument.position))
    return View(arrays[-1], Type(argument.dtype))


def _split(body: Sequence[Statement]) -> tuple[list[Grid], list[Check]]:
    """Returns the grids, with one of no axes for each run of statements between them, and the checks for the host."""
    grids: list[Grid] = []
    preconditions, is_serial = [], False
    for statement in body:
        if isinstance(statement, Check) and is_static(statement.condition):
            preconditions.append(statement)
        elif isinstance(statement, Grid):
            grids.append(statement)
            is_serial = False
        elif not (isinstance(statement, Clear) and statement.array.kind == "temporary"):
            if not is_serial:
                grids.append(Grid((), (), []))
            grids[-1].body.append(statement)
            is_serial = True
    return grids, preconditions


def _pass_values_between(grids: Sequence[Grid]) -> None:
    """Stores each value that a later phase uses in a temporary of its own."""
    place = Place("", 0, "")
    for number, grid in enumerate(grids):
        for value in [value for statement in grid.body for value in ir.definitions(statement)]:
            array = Array("carried", "temporary", "uint8" if value.dtype == "bool" else value.dtype, ())
            stored = Value(array.dtype)
            bodies = [body for later in grids[number + 1 :] for body in later.bodies]
            if users := [body for body in bodies if any(value in ir.operands(each) for each in ir.walk(body))]:
                grid.body += [ir.Op(stored, "cast", (value,)), Access("store", array, (), stored, place)]
            for body in users:
                loaded = Value(array.dtype)
                body[:0] = [Access("load", array, (), loaded, place), ir.Op(value, "cast", (loaded,))]


def _make_phase(grid: Grid, origin: dict[str, str]) -> Phase:
    statements = list(ir.walk([grid]))
    accesses = [each for each in statements if isinstance(each, Access)]
    arrays = list(dict.fromkeys(access.array for access in accesses if access.array.kind != "local"))
    hosts = [value for each in statements for value in ir.operands(each) if isinstance(value, Host)]
    may_fail = ir.has_checks(grid) or any(index.site is not None for access in accesses for index in access.indices)
    return Phase(grid, arrays, list(dict.fromkeys(hosts)), may_fail, origin)


def _require_valid(emit: Emitter, body: Sequence[Statement], grids: Sequence[Grid]) -> None:
    if nested := nested_grid(body):
        emit.place = nested.place or emit.place
        raise Refusal("whether this grid loop runs must follow from shapes and numbers: put it under an if on those")
    for grid in grids:
        if conflict := grid.indices and analysis.find_conflict(grid):
            emit.place = conflict[0].place
            raise Refusal(conflict[1])
        local = {each.array for each in ir.walk(grid.body) if isinstance(each, Clear)}
        if sum(indexing.element_count(array) * np.dtype(array.dtype).itemsize for array in local) > MAX_LOCAL_BYTES:
            emit.place = grid.place or emit.place
            raise Refusal(f"the arrays that are made inside a loop have more than {MAX_LOCAL_BYTES} bytes: use fewer")
        for access in ir.accesses(grid.body):
            if access.array.kind == "local" and access.array not in local:
                emit.place = access.place
                raise Refusal(f"{access.array.name} was made in a loop, and grid loops share only arrays made outside")


def _translate(emit: Emitter, translator: Translator, function: FunctionType, signature: Signature) -> Translation:
    numbers, arrays = dict[Number, Any](), list[Array]()
    arguments = {name: _lift_argument(emit, argument, numbers, arrays) for name, argument in signature}
    positional = [arguments.pop(name) for name in function.__code__.co_varnames[: function.__code__.co_argcount]]
    try:
        if translator.inline(function, *positional, **arguments) is not None:
            raise Refusal("a kernel returns nothing: write its results to out")
    except Unreachable:
        pass
    analysis.remove_dead_code(emit.body)
    grids, preconditions = _split(emit.body)
    _require_valid(emit, emit.body, grids)
    _pass_values_between(grids)
    digest, _ = syntax.digest_statements([translator.sources.definition(function)])  # type: ignore[list-item]
    phases = [_make_phase(grid, {f"the function {function.__name__}": digest}) for grid in grids]
    used = dict.fromkeys(array for phase in phases for array in phase.arrays)
    temporaries = [array for array in used if array.kind == "temporary"]

    def starts_filled(array: Array) -> bool:
        first = next((phase for phase in phases if array in phase.arrays), None)
        return first is not None and analysis.fills(first.grid, array)

    cleared = [array for array in (*arrays, *temporaries) if array.kind != "input" and not starts_filled(array)]
    sites = list(emit.sites)
    return Translation(
        phases, temporaries, cleared, preconditions, sites, emit.pins, emit.small, emit.is_inexact, emit.has_float64
    )


def translate(
    function: FunctionType, sources: Sources, watched: Watched, signature: Signature, numbers: Sequence[Any]
) -> Translation:
    """Translates a kernel for a call with these sizes and numbers, and for all others that agree with its pins."""
    code, has_float64 = function.__code__, False
    while True:
        emit = Emitter(numbers, has_float64)
        emit.place = Place(code.co_filename, code.co_firstlineno, f"def {code.co_name}")
        try:
            return _translate(emit, Translator(emit, sources, watched), function, signature)
        except NeedsFloat64:
            has_float64 = True
        except Refusal as refusal:
            raise CompileError(emit.place.describe(f"{function.__name__}: {refusal}")) from None
        except RecursionError:
            message = f"{function.__name__}: the kernel nests too deeply: split its longest expressions"
            raise CompileError(emit.place.describe(message)) from None


def size_number(position: int) -> Number:
    return Number(position, INT, (1, ir.MAX_ELEMENTS))
