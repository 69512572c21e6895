"""What lowering code calls so that it works for symbolic values without pinning them."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

from . import structures, trace
from .codegen import compile_trace
from .trace import Sym, Trace, current

_Function = TypeVar("_Function", bound=Callable[..., Any])
_T = TypeVar("_T")
_Number = TypeVar("_Number", bound=float)


def is_tracing() -> bool:
    """Whether a trace is being recorded. Only the holder of `locks.setup` can rely on the answer."""
    return trace.active is not None


def is_symbolic(value: Any) -> bool:
    """Whether a value is a Sym, or is a tuple, a list or a record that holds one."""
    return trace.active is not None and structures.contains(value, Sym)


def per_call(function: _Function) -> _Function:
    """Returns a function that is not traced, but called again with real values for each new shape.

    This suits checks, searches and tables. If it raises then, the call is lowered afresh, which reports the error.
    Symbolic values must reach it as arguments, bare or in tuples, lists and records, and it must not change those.
    A bool, a string or None in its result is pinned, and so is the length of a tuple. Calls with equal arguments share
    one result.
    """

    @functools.wraps(function, updated=())
    def wrapper(*arguments: Any, **options: Any) -> Any:
        if trace.active is None or not structures.contains((arguments, options), Sym):
            return function(*arguments, **options)
        if options:
            bound = inspect.signature(function).bind(*arguments, **options)
            bound.apply_defaults()
            if bound.kwargs:
                raise TypeError(f"{function.__name__} has keyword-only parameters, which per_call does not pass on")
            arguments = bound.args
        return current().call_for_effect(function, arguments)

    return cast(_Function, wrapper)


def pin(value: _T) -> _T:
    """Returns a value with real numbers for its Syms, and specialises the trace on them. For what decides the code."""
    active = trace.active  # It may be another thread's, and end at any time.
    return value if active is None else structures.substitute(value, Sym, active.pin)


def hint(value: _T) -> _T:
    """Returns the value that is being traced, without a guard. Only for a choice that is right either way."""
    active = trace.active
    return value if active is None else active.value_of(value)


def to_int(value: Any) -> int:
    if type(value) is not Sym:
        return int(value)
    result: int = value if value.kind is int else current().call(int, (value,))  # type: ignore[assignment]
    return result


def to_float(value: Any) -> float:
    if type(value) is not Sym:
        return float(value)
    result: float = value if value.kind is float else current().call(float, (value,))  # type: ignore[assignment]
    return result


def _extreme(function: Callable[..., Any], a: Any, b: Any) -> Any:
    if type(a) is not Sym and type(b) is not Sym:
        return function(a, b)
    if not (isinstance(a, int) and isinstance(b, int)):
        return current().call(function, (to_float(a), to_float(b)))
    for smaller, larger in ((a, b), (b, a)):
        if current().is_at_least(larger - smaller, 0):
            return smaller if function is min else larger
    bounds = [bound for bound in map(current().lower_bound, (a, b)) if bound is not None]
    return current().call(function, (a, b), low=function(bounds) if len(bounds) > (function is min) else None)


def minimum(first: _Number, *others: _Number) -> _Number:
    for other in others:
        first = _extreme(min, first, other)
    return first


def maximum(first: _Number, *others: _Number) -> _Number:
    for other in others:
        first = _extreme(max, first, other)
    return first


class _Span:
    """Stands for a `range` with symbolic ends. Iterating over it, or taking its `len`, pins it."""

    def __init__(self, start: int, stop: int, step: int) -> None:
        self.start, self.stop, self.step = start, stop, step

    __class__ = property(lambda self: range)

    def __symbolic_parts__(self) -> structures.Parts:
        return range, (self.start, self.stop, self.step)

    def __len__(self) -> int:
        return int(length(self))

    def __bool__(self) -> bool:
        return length(self) > 0

    def __iter__(self) -> Iterator[int]:
        return (self.start + index * self.step for index in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int) and -length(self) <= index < length(self):
            return self.start + (index + length(self) if index < 0 else index) * self.step
        return pin(self)[index]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, range) or length(self) != length(other):
            return False
        return not self or (self.start == other.start and (self.step == other.step or length(self) == 1))

    def __hash__(self) -> int:
        return hash((self.start, self.stop, self.step))

    def __repr__(self) -> str:
        return repr(pin(self))


def span(*bounds: int) -> range:
    """Returns `range(*bounds)`, for bounds that may be symbolic. Measure it with `length`."""
    if not is_symbolic(bounds):
        return range(*bounds)
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    result: Any = _Span(start, stop, pin(step))
    return result


def length(sized: Any) -> int:
    """Returns `len(sized)`, also for a symbolic span, list or array."""
    if type(sized) is _Span:
        direction = 1 if sized.step > 0 else -1
        return maximum(-((sized.start - sized.stop) * direction // abs(sized.step)), 0)
    result: int = current().call(len, (sized,), low=0) if type(sized) is Sym else len(sized)
    return result


def _run_loop(count: int, bodies: Sequence[tuple[Callable[..., Any], Sequence[Any]]]) -> list[Any]:
    results = []
    for index in range(count):
        for body, outer_values in bodies:
            if (result := body(index, *outer_values)) is not None:
                results.append(result)
                break
        else:
            raise LookupError("no trace of the loop's body holds for this iteration")
    return results


def for_each(count: int, body: Callable[[int], _T]) -> list[_T]:
    """Returns `[body(index) for index in range(count)]`, as one Sym if `count` is symbolic.

    The body is then traced with a symbolic index, and again for each iteration that fails the guards so far. Its Syms
    may leave it only through its result, which is not None.
    """
    if type(count) is not Sym:  # type: ignore[comparison-overlap]
        return [body(index) for index in range(count)]
    outer = current()
    bodies: list[tuple[Callable[..., Any], list[Sym]]] = []
    for index in range(hint(count)):
        if all(function(index, *outer.value_of(syms)) is None for function, syms in bodies):
            with Trace(outer).recording() as inner:
                result = body(inner.input(index, low=0))
            outer.pins += inner.pins
            bodies.append(compile_trace(inner, result))
    return outer.call(_run_loop, (count, bodies))
