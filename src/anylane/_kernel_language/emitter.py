"""Appends ops to the typed form. It folds constants, leaves to the host what it can, and keeps integers' bounds."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._base.dtypes import DTYPES
from . import bounds as symbolic_bounds, host
from .bounds import Bound, Bounds, Extreme, Interval, Linear
from .host import HostValues, interval_of
from .ir import COMPARISONS, Check, Const, Host, Op, Place, Site, Statement, Value
from .values import BOOL, INT, Facts, Refusal, Scalar, Type

INT32, INT64 = interval_of("int32"), interval_of("int64")
SMALL_INTEGERS = -(2**28), 2**28  # Calls whose integers are in this range are compiled apart, mostly with 32 bits.
_MAX_STEPS = 200_000  # ops, with those of the passes over a loop that are thrown away
_TYPICAL_MARGIN = 10  # A condition is typical if it holds outside the outer tenths of a large grid.


class NeedsFloat64(Exception):
    """Asks for the translation to start again, with every float64 held as one."""


class Unreachable(Exception):
    """Says that the rest of the current statements never run."""


@dataclass
class Scope:
    """All that is known at one point of a kernel."""

    names: dict[str, Any] = field(default_factory=dict)
    facts: dict[Value, Bounds] = field(default_factory=dict)
    known: dict[Hashable, Value] = field(default_factory=dict)  # the ops so far, by their names and arguments

    def copy(self) -> "Scope":
        return Scope(dict(self.names), dict(self.facts), dict(self.known))


def is_static(value: Value) -> bool:
    return isinstance(value, Const | Host)


class Emitter:
    inline: Callable[..., Any]  # translates a call of a Python function

    def __init__(self, arguments: Sequence[Any], has_float64: bool) -> None:
        """`arguments` has the sizes and numbers of the call that is being translated."""
        self.has_float64 = has_float64
        self.is_inexact = False  # whether results may differ from plain Python's in their last bits
        self.body: list[Statement] = []
        self.scope = Scope()
        self.place = Place("", 0, "")
        self.sites: dict[Site, int] = {}
        self.pins: dict[Value, Any] = {}  # the host values that the translation depends on
        self.small: list[Value] = []  # those that it takes to be small integers
        self.extents: dict[Value, Value] = {}  # of the grid that is being translated, by index
        self.conditions: list[Linear] | None = None  # that define the interior, while that is being translated
        self.may_retry = False  # whether the interior may guess, and leave what it guesses wrong to the general body
        self.obligations: list[Bound] = []
        self.is_conditional = False  # whether the current statement is under a condition that the data may decide
        self._values, self._statics, self._steps = HostValues(arguments), dict[Hashable, Value](), 0

    @contextlib.contextmanager
    def inside(self, body: list[Statement], scope: Scope) -> Iterator[None]:
        outer = self.body, self.scope
        self.body, self.scope = body, scope
        try:
            yield
        finally:
            self.body, self.scope = outer

    def held_as(self, dtype: str) -> str:
        return "float32" if dtype == "float16" or (dtype == "float64" and not self.has_float64) else dtype

    def name_dtype(self, dtype: str) -> None:
        """Notes that the user asked for a type by name."""
        if dtype == "float64" and not self.has_float64:
            raise NeedsFloat64

    def constant(self, number: Any, type_: Type) -> Value:
        number = host.as_dtype(number, None if type_ == INT else type_.dtype)
        dtype = self.held_as(type_.dtype)
        if type_ == INT and INT32[0] <= number <= INT32[1]:
            dtype = "int32"
        key = dtype, repr(number)
        return self._statics.get(key) or self._statics.setdefault(key, Const(dtype, type_ == INT, value=number))

    def scalar(self, number: Any, type_: Type | None = None) -> Scalar:
        type_ = type_ or Type.of(number)
        assert type_
        return Scalar(self.constant(number, type_), type_)

    def argument(self, position: int, type_: Type, interval: Interval | None, typical: Any) -> Scalar:
        """Returns one of the call's sizes and numbers. A Python integer lies within `interval`."""
        value = Host(self.held_as(type_.dtype), position=position, typical=typical)
        if type_.is_integer:
            self._bound_host(value, Bounds.between(*(interval or interval_of(type_.dtype))), type_ == INT)
        return Scalar(value, type_)

    def pin(self, scalar: Scalar, subject: str) -> Any:
        """Returns the number that a scalar has in this call. The translation then serves only calls that agree."""
        if not is_static(scalar.value):
            raise Refusal(f"{subject} must follow from constants, shapes and the numbers among the arguments")
        number = self._values[scalar.value]
        if isinstance(scalar.value, Host):
            self.pins[scalar.value] = number
        return number

    def bounds(self, value: Value) -> Bounds:
        return self.scope.facts.get(value) or self._own_bounds(value)

    def _own_bounds(self, value: Value) -> Bounds:
        if isinstance(value, Const):
            return Bounds.between(int(value.value), int(value.value))
        return (isinstance(value, Host) and value.bounds) or Bounds.between(*interval_of(value.dtype))

    def learn(self, facts: Facts) -> None:
        for value, bounds in facts.items():
            known = self.scope.facts.get(value)
            self.scope.facts[value] = known.intersection(bounds) if known else bounds

    def _interval_of_atom(self, atom: Value) -> Interval:
        return self._own_bounds(atom)[:2]

    def over_grid(self, bound: Bound) -> Bound:
        """Returns the least that a bound gets anywhere in the grid, in terms of host values alone."""

        def least(form: Linear) -> Bound:
            result: Bound = Linear(form.constant, frozenset(t for t in form.terms if t[0] not in self.extents))
            for atom, coefficient in form.terms:
                if atom in self.extents and coefficient < 0:
                    last = symbolic_bounds.add(self._own_bounds(self.extents[atom]).upper, -1)
                    result = symbolic_bounds.add(result, symbolic_bounds.scale(last, coefficient))
            return result

        return symbolic_bounds.map_leaves(bound, least)

    def is_proved(self, bound: Bound) -> bool:
        """Whether a bound is at least 0 in every call."""
        return symbolic_bounds.least(self.over_grid(bound), self._interval_of_atom) >= 0

    def _typical_interval(self, atom: Any) -> Interval:
        if atom not in self.extents:
            return atom.typical, atom.typical
        extent = _typical(self.extents[atom])
        return extent // _TYPICAL_MARGIN, extent - 1 - extent // _TYPICAL_MARGIN

    def assume(self, bound: Bound, only_if_typical: bool = True) -> bool:
        """Narrows the interior to where a bound is at least 0, if that is being translated and will stay large."""
        if self.conditions is None:
            return False
        forms = _conjunction(bound)
        if forms is None or (only_if_typical and symbolic_bounds.least(bound, self._typical_interval) < 0):
            return False
        self.conditions += [form for form in forms if not self.is_proved(form)]
        return True

    def is_at_most(self, a: Value, b: Value, gap: int = 0) -> bool:
        """Whether `a + gap <= b` is known, or can be made part of what the interior means."""
        first, second = self.bounds(a), self.bounds(b)
        if first.high + gap <= second.low:
            return True
        slack = symbolic_bounds.add(symbolic_bounds.subtract(second.lower, first.upper), -gap)
        if self.is_proved(slack):
            return True
        moves = any(atom in self.extents for form in symbolic_bounds.leaves(slack) for atom, _ in form.terms)
        return moves and first.is_tight and second.is_tight and self.assume(slack)

    def op(self, name: str, args: Sequence[Value], type_: Type, known: Bounds | None = None) -> Value:
        """Returns an op's result. Its operands have one type, except that Python integers may differ in width."""
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise Refusal("the kernel is too large or too deeply nested: split it into several")
        if all(isinstance(arg, Const) for arg in args):
            python_dtype = None if type_ == INT else type_.dtype
            return self.constant(host.compute(name, args, list(map(_typical, args)), python_dtype), type_)
        if all(map(is_static, args)):
            return self._host_op(name, tuple(args), type_)

        dtype = self.held_as(type_.dtype)
        self.is_inexact |= type_.dtype == "float64" and not self.has_float64
        bounds = (known or self.result_bounds(name, args, type_, self.bounds)) if type_.is_integer else None
        first = int(name == "select")
        if name not in ("cast", "bitcast") and (type_ == INT or len({arg.dtype for arg in args[first:]}) > 1):
            everything = [*map(self.bounds, args[first:]), *([] if name in COMPARISONS else [bounds])]
            width = "int32" if all(each and each.fits(INT32) for each in everything) else "int64"
            dtype = width if type_ == INT else dtype
            args = [*args[:first], *(self.resize(arg, width) for arg in args[first:])]
        return self._append(name, args, dtype, bounds)

    def result_bounds(
        self, name: str, args: Sequence[Value], type_: Type, bounds_of: Callable[[Value], Bounds]
    ) -> Bounds | None:
        """Returns None if the result may wrap, or if nothing is known about it."""
        if name == "select":
            bounds: Bounds | None = symbolic_bounds.union([bounds_of(arg) for arg in args[1:]])
        elif name in ("cast", "bitcast"):
            bounds = None if DTYPES[args[0].dtype].is_float else bounds_of(args[0])
        else:
            bounds = symbolic_bounds.of_result(name, *map(bounds_of, args))
        if bounds and bounds.is_tight:  # The grid's indices may have cancelled.
            low = symbolic_bounds.least(self.over_grid(bounds.lower), self._interval_of_atom)
            negated = self.over_grid(symbolic_bounds.scale(bounds.upper, -1))
            high = -symbolic_bounds.least(negated, self._interval_of_atom)
            bounds = bounds._replace(low=max(low, bounds.low), high=min(high, bounds.high))
        return bounds.simplified() if bounds and bounds.fits(interval_of(type_.dtype)) else None

    def _append(self, name: str, args: Sequence[Value], dtype: str, bounds: Bounds | None) -> Value:
        is_exact = bounds is not None and dtype in ("int32", "int64")
        key = name, dtype, is_exact, *args
        if key not in self.scope.known:
            self.scope.known[key] = Value(dtype, is_exact)
            self.body.append(Op(self.scope.known[key], name, tuple(args)))
        if bounds:
            self.learn({self.scope.known[key]: bounds})
        return self.scope.known[key]

    def _host_op(self, name: str, args: tuple[Value, ...], type_: Type) -> Value:
        if (key := (name, type_, *args)) not in self._statics:
            typical = host.compute(name, args, list(map(_typical, args)), type_.dtype)
            value = Host(self.held_as(type_.dtype), name=name, args=args, python_dtype=type_.dtype, typical=typical)
            if type_.is_integer:
                bounds = self.result_bounds(name, args, type_, self._own_bounds)
                bounds = bounds or Bounds.between(*interval_of(type_.dtype))
                low, high = SMALL_INTEGERS
                if type_ == INT and not bounds.fits(INT32) and low <= self._values[value] <= high:
                    self.small.append(value)
                    bounds = Bounds.between(max(bounds.low, low), min(bounds.high, high))
                self._bound_host(value, bounds, type_ == INT)
            self._statics[key] = value
        return self._statics[key]

    def _bound_host(self, value: Host, bounds: Bounds, is_python_integer: bool) -> None:
        """Gives a host value its bounds. Unless it is a linear form of others, it becomes an atom of its own."""
        if bounds.fits(INT32):
            value.dtype = "int32" if is_python_integer else value.dtype
            if bounds.lower != bounds.upper or isinstance(bounds.lower, Extreme):
                bounds = bounds._replace(lower=Linear.of(value), upper=Linear.of(value), is_tight=True)
        value.bounds = bounds

    def resize(self, value: Value, dtype: str) -> Value:
        """Returns a Python integer in another width, which holds it."""
        if isinstance(value, Const) and not INT64[0] <= value.value <= INT64[1]:
            raise Refusal(f"{value.value} does not fit the 64 bits of a kernel's integers: compute with np.uint64")
        if value.dtype == dtype:
            return value
        if is_static(value):
            return self.op("cast", [value], Type(dtype))
        return self._append("cast", [value], dtype, self.bounds(value))

    def site(self, message: str, size: Value | None = None) -> int:
        return self.sites.setdefault(Site(self.place, message, size), len(self.sites))

    def check(self, condition: Value, message: str) -> None:
        """Adds a check that ends the run with this message, unless the condition holds."""
        if not isinstance(condition, Const) or not condition.value:
            self.body.append(Check(condition, self.site(message)))

    def fail(self, message: str) -> None:
        self.check(self.constant(False, BOOL), message)
        raise Unreachable


def _typical(value: Any) -> Any:
    return value.value if isinstance(value, Const) else value.typical


def _conjunction(bound: Bound) -> list[Linear] | None:
    """Returns the linear forms of which a bound is the least, or None if it is not of that kind."""
    if isinstance(bound, Linear):
        return [bound]
    parts = list(map(_conjunction, bound.parts))
    return [form for part in parts for form in part or ()] if bound.is_min and None not in parts else None
