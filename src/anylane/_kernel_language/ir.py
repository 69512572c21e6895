"""The typed form of a kernel: scalar values in SSA, inside structured control flow.

Every op is total and has no effect, so it may be computed for lanes that do not need it. Whatever can fail is a `Check`
or part of an `Access`. A `Value`'s dtype is the type in which it is held, which for a float64 may be float32.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from .bounds import Bound, Bounds, Linear

MAX_ELEMENTS = 2**30  # of an array, and of one axis of a grid. Offsets and most indices then fit 32 bits.
RETRY = -1  # the site of a check in the interior that sends its iterations to the general body, and is no error
COMPARISONS = ("less", "less_equal", "equal", "not_equal")

_numbers = itertools.count()


def next_number() -> int:
    """Returns a number that is above those of all the values so far."""
    return next(_numbers)


@dataclass(eq=False)
class Value:
    dtype: str
    is_exact: bool = False  # whether it is an int32 or int64 whose op did not wrap
    number: int = field(default_factory=next_number)


@dataclass(eq=False)
class Const(Value):
    value: Any = 0


@dataclass(eq=False)
class Host(Value):
    """A value that depends only on the call's sizes and numbers. Python computes it, and kernels get it as a word."""

    name: str = "argument"  # or an op
    args: tuple[Value, ...] = ()
    python_dtype: str = "int64"  # in which it is computed
    position: int = 0  # of an argument, among the call's sizes and numbers
    bounds: Bounds | None = None
    typical: Any = 0  # for a large image and small numbers, to guess which way a comparison usually goes


class Place(NamedTuple):
    """An expression in the user's source."""

    file: str
    line: int
    text: str

    def describe(self, message: str) -> str:
        return f'{message}\n  File "{self.file}", line {self.line}\n    {self.text}'


@dataclass(eq=False)
class Array:
    name: str
    kind: Literal["input", "output", "temporary", "table", "local"]
    dtype: str  # in memory, where a bool is a uint8 and a float16 a uint16
    shape: tuple[Value, ...]
    position: int = 0  # among the inputs or the outputs
    data: np.ndarray | None = None  # a table's


class Site(NamedTuple):
    """One way in which a kernel can fail. A run reports its number."""

    place: Place
    message: str
    size: Value | None = None  # of the axis, if an index is out of range


class Index(NamedTuple):
    value: Value
    bounds: Bounds
    site: int | None  # None if it is known to be from 0 to the size. Otherwise it is checked, and wraps if negative
    holds_for_all_lanes: bool = False  # whether that is known even of the lanes that a condition has turned off


@dataclass(eq=False)
class Op:
    result: Value
    name: str
    args: tuple[Value, ...]


@dataclass(eq=False)
class Check:
    """Ends the run with an error, unless a condition holds."""

    condition: Value
    site: int


@dataclass(eq=False)
class Access:
    action: Literal["load", "store", "add", "min", "max"]  # The last three are atomic.
    array: Array
    indices: tuple[Index, ...]  # one for each axis, or one for the whole array if it is flat
    value: Value  # which a load defines
    place: Place
    is_flat: bool = False


@dataclass(eq=False)
class Clear:
    """Sets a local or temporary array to zero."""

    array: Array


@dataclass(eq=False)
class Branch:
    body: list[Statement]
    yields: list[Value] | None = None  # None if the end is never reached


@dataclass(eq=False)
class If:
    condition: Value
    then: Branch
    otherwise: Branch
    results: list[Value] = field(default_factory=list)


@dataclass(eq=False)
class Block:
    """Statements that are left only by an `Exit`: a loop, a function, or an iteration that has a `continue`."""

    body: list[Statement] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    is_loop: bool = False
    carried: list[Value] = field(default_factory=list)
    initial: list[Value] = field(default_factory=list)
    following: list[Value] | None = None  # the carried values for the next iteration, or None if there never is one
    counter: Value | None = None  # the variable of a loop over a range
    counted: range | None = None  # that range, if it is constant
    max_turns: Value | None = None  # a constant or a host value


@dataclass(eq=False)
class Exit:
    block: Block
    values: list[Value] = field(default_factory=list)


@dataclass(eq=False)
class Grid:
    """Independent iterations. Where every one of `conditions` is at least 0, `interior` does the same as `body`."""

    indices: tuple[Value, ...]
    extents: tuple[Value, ...]
    body: list[Statement]
    interior: list[Statement] | None = None
    conditions: Sequence[Linear] = ()
    obligations: Sequence[Bound] = ()  # If none of these is negative for a call, its indices need no checks.
    place: Place | None = None
    is_flat: bool = False  # whether its one index stands for all the axes of the arrays that it reads

    @property
    def bodies(self) -> list[list[Statement]]:
        return [self.body] if self.interior is None else [self.interior, self.body]


Statement: TypeAlias = Op | Check | Access | Clear | If | Block | Exit | Grid


def inner_bodies(statement: Statement) -> list[list[Statement]]:
    if isinstance(statement, If):
        return [statement.then.body, statement.otherwise.body]
    if isinstance(statement, Grid):
        return statement.bodies
    return [statement.body] if isinstance(statement, Block) else []


def walk(body: Sequence[Statement]) -> Iterator[Statement]:
    """Yields each statement, and then those inside it."""
    for statement in body:
        yield statement
        for inner in inner_bodies(statement):
            yield from walk(inner)


def accesses(body: Sequence[Statement]) -> list[Access]:
    return [statement for statement in walk(body) if isinstance(statement, Access)]


def is_repeatable(body: Sequence[Statement]) -> bool:
    """Whether running an iteration twice does no harm."""
    shared = [access for access in accesses(body) if access.array.kind != "local"]
    written = {access.array for access in shared if access.action != "load"}
    return all(access.action == "store" for access in shared if access.array in written)


def operands(statement: Statement) -> list[Value]:
    """Returns the values that a statement itself uses."""
    if isinstance(statement, Op):
        return list(statement.args)
    if isinstance(statement, Check):
        return [statement.condition]
    if isinstance(statement, Access):
        stored = [] if statement.action == "load" else [statement.value]
        return [*(index.value for index in statement.indices), *statement.array.shape, *stored]
    if isinstance(statement, If):
        return [statement.condition, *(statement.then.yields or ()), *(statement.otherwise.yields or ())]
    if isinstance(statement, Block):
        return [*statement.initial, *(statement.following or ())]
    if isinstance(statement, Grid):
        atoms = {atom for condition in statement.conditions for atom, _ in condition.terms}
        return [*statement.extents, *sorted(atoms, key=lambda atom: atom.number)]
    return statement.values if isinstance(statement, Exit) else []


def definitions(statement: Statement) -> list[Value]:
    """Returns the values that a statement makes for those after it."""
    if isinstance(statement, Op):
        return [statement.result]
    if isinstance(statement, Access) and statement.action == "load":
        return [statement.value]
    return statement.results if isinstance(statement, If | Block) else []


def has_checks(grid: Grid) -> bool:
    """Whether a grid has a `Check` that can end the run."""
    return any(isinstance(each, Check) and each.site != RETRY for each in walk([grid]))
