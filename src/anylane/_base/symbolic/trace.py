"""A symbolic value, and the record of what lowering does with such values."""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
import math
import operator
import os
import reprlib
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import locks
from . import polynomials, structures
from .polynomials import Polynomial

_MAX_TERMS = 12  # A longer polynomial becomes a variable of its own.
_PINNED_TYPES = (bool, np.bool_, str, type(None), np.dtype)  # They decide code, and never fill an argument word.

_numbers = itertools.count()
active: Trace | None = None  # Only the holder of `locks.setup` changes it.


class Untraceable(BaseException):
    """Ends a trace that cannot stand for other arguments. `culprit` is the value to blame, if there is one.

    It is no `Exception`, so that the code being traced does not catch it.
    """

    def __init__(self, reason: str, culprit: Sym | None = None) -> None:
        super().__init__(reason)
        self.culprit = culprit


def current() -> Trace:
    if active is None:
        raise Untraceable("a symbolic value is used after its trace has ended")
    return active


def _arithmetic(function: Callable[..., Any], swapped: bool = False) -> Callable[[Sym, Any], Any]:
    def method(self: Sym, other: Any) -> Any:
        if not isinstance(other, int | float | np.number | np.ndarray) and type(other) is not Sym:
            if isinstance(other, Sequence) and function is operator.mul:
                return other * self.__index__()  # type: ignore[operator]
            return NotImplemented
        return current().compute(function, *((other, self) if swapped else (self, other)))

    return method


def _comparison(function: Callable[[Any, Any], Any]) -> Callable[[Sym, Any], Any]:
    return lambda self, other: current().compare(function, self, other)


def _call_method(value: Any, name: str, args: Sequence[Any], options: dict[str, Any]) -> Any:
    return getattr(value, name)(*args, **options)


class Sym:
    """A value that is computed again for each call: a size, a scalar, or anything that `per_call` returns.

    It is no subclass of `int`, which `range`, NumPy and `struct` would read without leaving a guard. But `isinstance`
    takes it for its value's type, so that checks of arguments go the same way as they do without a trace.
    """

    __slots__ = ("arguments", "function", "kind", "number", "terms")

    def __init__(self, function: Callable[..., Any] | None, arguments: Sequence[Any], kind: type) -> None:
        """It is `function(*arguments)`. Without a function it is an input, or else the polynomial of its `terms`."""
        self.function, self.arguments, self.kind, self.number = function, arguments, kind, next(_numbers)
        self.terms: Polynomial | None = {(self.number,): 1} if kind is int else None

    # Outside a trace it is inert, since memory profilers look at every object that there is.
    __class__ = property(lambda self: self.kind if active else Sym)

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, True)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _arithmetic(operator.truediv, True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _arithmetic(operator.floordiv, True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, True)
    __pow__, __rpow__ = _arithmetic(operator.pow), _arithmetic(operator.pow, True)
    __lshift__, __rlshift__ = _arithmetic(operator.lshift), _arithmetic(operator.lshift, True)
    __rshift__, __rrshift__ = _arithmetic(operator.rshift), _arithmetic(operator.rshift, True)
    __and__, __rand__ = _arithmetic(operator.and_), _arithmetic(operator.and_, True)
    __or__, __ror__ = _arithmetic(operator.or_), _arithmetic(operator.or_, True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return self * -1 if self.kind is int else current().call(operator.neg, (self,))

    def __abs__(self) -> Any:
        trace = current()
        if self.kind is not int:
            return trace.call(abs, (self,))
        return self if trace.is_at_least(self, 0) else trace.call(abs, (self,), low=0)

    def __ceil__(self) -> Any:
        if self.function is operator.truediv and all(isinstance(each, int) for each in self.arguments):
            return -(-self.arguments[0] // self.arguments[1])
        return self if self.kind is int else current().call(math.ceil, (self,))

    def __floor__(self) -> Any:
        return self if self.kind is int else current().call(math.floor, (self,))

    def __round__(self, *digits: int) -> Any:
        return current().call(round, (self, *digits))

    def __bool__(self) -> bool:
        return bool(self != 0 if self.kind in (int, float) else current().call(bool, (self,)))

    def __getitem__(self, index: Any) -> Any:
        return current().call(operator.getitem, (self, index))

    def __len__(self) -> int:
        return int(current().call(len, (self,)))

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not active or not hasattr(value := current().value_of(self), name):
            raise AttributeError(name)
        if callable(getattr(value, name)):
            return lambda *args, **options: current().call(_call_method, (self, name, args, options))
        return current().call(getattr, (self, name))

    def __index__(self) -> int:
        return operator.index(current().pin(self))

    def __int__(self) -> int:
        return int(current().pin(self))

    def __float__(self) -> float:
        return float(current().pin(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(current().pin(self), dtype)

    def __format__(self, specification: str) -> str:
        return format(current().pin(self), specification)

    def __repr__(self) -> str:
        return repr(active.pin(self)) if active and self.number in active.values else f"<symbol {self.number}>"

    def __str__(self) -> str:
        return format(self)

    def __hash__(self) -> int:
        raise Untraceable("a symbolic value is hashed", self)

    def __deepcopy__(self, memo: object) -> Sym:
        return self


class Guard(NamedTuple):
    """The condition that `bool(function(*arguments))` is `expected`."""

    function: Callable[..., Any]
    arguments: Sequence[Any]
    expected: bool


def is_same(a: Any, b: Any) -> bool:
    """Whether two values are interchangeable. Unlike `==`, it tells 0.0 from -0.0, and finds NaN in NaN."""
    if type(a) is not type(b):
        return False
    if isinstance(a, np.ndarray | np.generic):
        return a.shape == b.shape and a.dtype == b.dtype and a.tobytes() == b.tobytes()
    return repr(a) == repr(b) if type(a) is float else bool(a == b)


def _key(value: Any) -> Any:
    """Returns a key under which equal computations meet. Other objects than numbers count by their identity."""
    kind = type(value)
    if kind is int:
        return value
    if kind is Sym:
        return (value.number,)
    if kind is float or kind is str or kind is slice:
        return kind, repr(value)
    if isinstance(value, np.dtype):
        return None, value
    parts = structures.decompose(value)
    return (parts[0], *map(_key, parts[1])) if parts else (None, id(value))


def _terms(value: Any) -> Polynomial | None:
    if type(value) is Sym:
        return value.terms
    return polynomials.constant(int(value)) if isinstance(value, int | np.integer) else None


class Trace:
    """The computations and guards, in order, that lead from some inputs to a result. `codegen` makes it a function."""

    def __init__(self, outer: Trace | None = None) -> None:
        """A trace inside `outer` may use that one's values, and relies on its guards."""
        self.inputs: list[Sym] = []
        self.steps: list[Sym | Guard] = []
        self.effects: set[int] = set()  # the Syms that are computed even if nothing uses them, since they may raise
        self.pins: list[str] = []  # where each happened, for the log
        self.values: dict[int, Any] = dict(outer.values) if outer else {}
        self._known: dict[Hashable, Any] = dict(outer._known) if outer else {}  # results, by what computed them
        self._variables: dict[int, Sym] = dict(outer._variables) if outer else {}
        self._lower_bounds: dict[int, int] = dict(outer._lower_bounds) if outer else {}
        self.has_raised = False  # If the error was caught, the code has branched without a guard.

    @contextlib.contextmanager
    def recording(self) -> Iterator[Trace]:
        global active
        with locks.setup:
            outer, active = active, self
            try:
                yield self
            finally:
                active = outer

    def input(self, value: Any, low: int | None = None) -> Any:
        """Returns the next input. If `low` is given, the trace holds only for integers from there on."""
        sym = self._add(Sym(None, (), type(value)), value)
        self.inputs.append(sym)
        if low is not None and self.compare(operator.ge, sym, low):
            self._lower_bounds[sym.number] = low
        return sym

    def replayed(self, inputs: Sequence[Any]) -> Trace | None:
        """Returns a copy for other inputs, which can be continued, or None if a guard fails for them."""
        trace = Trace(self)
        trace.inputs, trace.steps, trace.effects = list(self.inputs), list(self.steps), set(self.effects)
        trace.values = {sym.number: value for sym, value in zip(self.inputs, inputs, strict=True)}
        try:
            for step in self.steps:
                if type(step) is Guard:
                    if bool(step.function(*trace.value_of(step.arguments))) != step.expected:
                        return None
                elif type(step) is Sym and step.number not in trace.values:
                    function = step.function or functools.partial(trace._evaluate, step.terms)
                    trace.values[step.number] = function(*(trace.value_of(step.arguments) if step.function else ()))
        except Exception:
            return None
        return trace

    def value_of(self, value: Any) -> Any:
        """Returns a value with the current value of each Sym in it. It leaves no guard."""
        try:
            return structures.substitute(value, Sym, lambda sym: self.values[sym.number])
        except KeyError:
            raise Untraceable("a symbolic value is used outside its trace") from None

    def pin(self, sym: Sym) -> Any:
        """Returns a Sym's current value, and makes the trace hold only for that."""
        value = self.value_of(sym)
        if (key := ("pin", sym.number)) not in self._known:
            self._known[key] = kept = copy.copy(value) if type(value) is np.ndarray else value
            is_ordinary = type(value) in (int, bool, str) or (type(value) is float and 0 < abs(value) < math.inf)
            self.steps.append(Guard(operator.eq if is_ordinary else is_same, (sym, kept), True))
            if not isinstance(value, _PINNED_TYPES):
                self.pins.append(f"{_outside_caller()} ({reprlib.repr(value)})")
        return value

    def call(self, function: Callable[..., Any], arguments: Sequence[Any], low: Any = None) -> Any:
        """Returns `function(*arguments)` as a Sym, or a tuple of them. A bool, a string or None is pinned instead.

        An integer result is at least `low`. Equal calls are made once.
        """
        key = (function, *map(_key, arguments))
        if key in self._known:
            return self._known[key]
        try:
            value = function(*self.value_of(tuple(arguments)))
        except Exception:
            self.has_raised = True
            raise
        # Lists are copied, since the caller may go on to change them.
        arguments = structures.substitute(tuple(arguments), list, list)
        result = sym = self._add(Sym(function, arguments, type(value)), value)
        if low is not None:
            self._lower_bounds[sym.number] = low
        if isinstance(value, tuple):
            self.steps.append(Guard(has_length, (sym, len(value)), True))
            items = [self.call(operator.getitem, (sym, index)) for index in range(len(value))]
            result = tuple(items) if type(value) is tuple else type(value)(*items)  # type: ignore[assignment]
        elif isinstance(value, _PINNED_TYPES):
            result = self.pin(sym)
        self._known[key] = result
        return result

    def call_for_effect(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """Does what `call` does, and keeps the call even if its result goes unused."""
        first = len(self.steps)
        result = self.call(function, arguments)
        self.effects.update(step.number for step in self.steps[first : first + 1] if type(step) is Sym)
        return result

    def compute(self, function: Callable[..., Any], a: Any, b: Any) -> Any:
        """Returns the result of an arithmetic operator."""
        key = "compute", function, _key(a), _key(b)
        if key not in self._known:
            left, right = _terms(a), _terms(b)
            terms = None if left is None or right is None else self._simplify(function, left, right)
            if terms is not None and len(terms) <= _MAX_TERMS:
                result = self._from_terms(terms)
            else:
                is_natural = function in (operator.floordiv, operator.mod) and self.is_at_least(b, 1)
                is_natural = is_natural and (function is operator.mod or self.is_at_least(a, 0))
                result = self.call(function, (a, b), low=0 if is_natural else None)
            self._known[key] = result, a, b  # The operands stay alive, since the key may hold their identities.
        return self._known[key][0]

    def compare(self, function: Callable[[Any, Any], Any], a: Sym, b: Any) -> Any:
        """Returns the result of a comparison, with a guard unless it is the same for all inputs."""
        key = "compare", function, a.number, _key(b)
        if key not in self._known:
            result = function(*self.value_of((a, b)))
            if not isinstance(result, bool | np.bool_):
                return self.call(function, (a, b))
            left, right = _terms(a), _terms(b)
            if left is None or right is None or self._needs_guard(function, polynomials.add(left, right, -1)):
                self.steps.append(Guard(function, (a, b), bool(result)))
            self._known[key] = bool(result), b
        return self._known[key][0]

    def lower_bound(self, value: Any) -> int | None:
        """Returns a number that an integer is never below, or None."""
        terms = _terms(value)
        return None if terms is None else polynomials.lower_bound(terms, self._lower_bounds)

    def is_at_least(self, value: Any, bound: int) -> bool:
        """Whether an integer is known to be at least `bound` for all inputs. It leaves no guard."""
        low = self.lower_bound(value)
        return low is not None and low >= bound

    def _needs_guard(self, function: Callable[[Any, Any], Any], difference: Polynomial) -> bool:
        """Whether comparing this difference with 0 could give another result than it has given so far."""
        if (key := ("guard", function, *sorted(difference.items()))) in self._known:
            return False
        self._known[key] = None
        for sign in (1, -1):
            low = polynomials.lower_bound(polynomials.add({}, difference, sign), self._lower_bounds)
            if low is not None and (low > 0 or (low == 0 and function(0, 0) == function(sign, 0))):
                return False
        return bool(difference)

    def _simplify(self, function: Callable[..., Any], a: Polynomial, b: Polynomial) -> Polynomial | None:
        if function is operator.add or function is operator.sub:
            return polynomials.add(a, b, function(0, 1))
        if function is operator.mul:
            return polynomials.multiply(a, b)
        if function is not operator.floordiv and function is not operator.mod:
            return None
        if (polynomials.lower_bound(b, self._lower_bounds) or 0) < 1:
            return None
        if (quotient := polynomials.divide_exactly(a, b)) is not None:
            return quotient if function is operator.floordiv else {}
        return self._divide_by_constant(a, b[()]) if function is operator.floordiv and list(b) == [()] else None

    def _divide_by_constant(self, dividend: Polynomial, divisor: int) -> Polynomial:
        """Returns a floor division, in which only what is no multiple of the divisor becomes a new variable."""
        quotient, rest = polynomials.split_multiples(dividend, divisor)
        sign = -1 if all(coefficient < 0 for monomial, coefficient in rest.items() if monomial) else 1
        if sign < 0:  # Rounding up is written in two ways, and this makes them one.
            rest = polynomials.add(polynomials.constant(divisor - 1), rest, -1)
        whole = rest.get((), 0) // divisor
        rest = polynomials.add(rest, polynomials.constant(whole * divisor), -1)
        remainder = self._from_terms(rest)
        low = self.lower_bound(remainder)
        if type(remainder) is Sym:
            variable = self.call(operator.floordiv, (remainder, divisor), low=None if low is None else low // divisor)
            quotient = polynomials.add(quotient, variable.terms, sign)
        return polynomials.add(quotient, polynomials.constant(whole), sign)

    def _from_terms(self, terms: Polynomial) -> Any:
        if not any(terms):
            return terms.get((), 0)
        if len(terms) == 1 and len(monomial := next(iter(terms))) == 1 == terms[monomial]:
            return self._variables[monomial[0]]
        if (key := ("terms", *sorted(terms.items()))) not in self._known:
            variables = [self._variables[number] for number in {number for monomial in terms for number in monomial}]
            sym = Sym(None, variables, int)
            sym.terms = terms
            self._known[key] = self._add(sym, self._evaluate(terms))
        return self._known[key]

    def _evaluate(self, terms: Any) -> int:
        values = self.values
        return sum(math.prod([values[number] for number in monomial], start=each) for monomial, each in terms.items())

    def _add(self, sym: Sym, value: Any) -> Sym:
        self.values[sym.number], self._variables[sym.number] = value, sym
        self.steps.append(sym)
        return sym


def has_length(value: Any, length: int) -> bool:
    return len(value) == length


def _outside_caller() -> str:
    """Returns "file:line" of the innermost call from outside this package."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals["__name__"].startswith((__package__ or "", "numpy")):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
