"""What is known about an integer: a numeric interval, and bounds in terms of grid indices and sizes.

The interval decides whether a Python integer fits 32 bits. The symbolic bounds prove that indices are in range, and
find the interior of a grid and a stencil's halo.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

_MAX_LEAVES = 12
_MAX_COEFFICIENT = 2**20  # With atoms of 32 bits, a linear form then never overflows 64.

Interval = tuple[int, int]


class Linear(NamedTuple):
    """A constant plus multiples of atoms, which are grid indices and values that the host computes."""

    constant: int
    terms: frozenset[tuple[Any, int]] = frozenset()

    @classmethod
    def of(cls, atom: Hashable) -> "Linear":
        return cls(0, frozenset({(atom, 1)}))


class Extreme(NamedTuple):
    """The least or the greatest of some bounds."""

    is_min: bool
    parts: tuple["Bound", ...]


Bound: TypeAlias = Linear | Extreme


def extreme(is_min: bool, *parts: Bound) -> Bound:
    unique = tuple(dict.fromkeys(parts))
    return unique[0] if len(unique) == 1 else Extreme(is_min, unique)


def leaves(bound: Bound) -> Iterator[Linear]:
    if isinstance(bound, Linear):
        yield bound
    else:
        for part in bound.parts:
            yield from leaves(part)


def map_leaves(bound: Bound, change: Callable[[Linear], Bound]) -> Bound:
    if isinstance(bound, Linear):
        return change(bound)
    return extreme(bound.is_min, *(map_leaves(part, change) for part in bound.parts))


def _add_linear(a: Linear, b: Linear) -> Linear:
    terms = dict(a.terms)
    for atom, coefficient in b.terms:
        terms[atom] = terms.get(atom, 0) + coefficient
    return Linear(a.constant + b.constant, frozenset(term for term in terms.items() if term[1]))


def add(a: Bound, b: Bound | int) -> Bound:
    other = Linear(b) if isinstance(b, int) else b
    return map_leaves(a, lambda first: map_leaves(other, lambda second: _add_linear(first, second)))


def scale(bound: Bound, factor: int) -> Bound:
    if isinstance(bound, Extreme):
        return extreme(bound.is_min == (factor > 0), *(scale(part, factor) for part in bound.parts))
    return Linear(bound.constant * factor, frozenset((atom, k * factor) for atom, k in bound.terms if factor))


def subtract(a: Bound, b: Bound) -> Bound:
    return add(a, scale(b, -1))


def least(bound: Bound, interval_of: Callable[[Any], Interval]) -> int:
    """Returns a number that a bound is never below, while each atom stays in its interval."""
    if isinstance(bound, Extreme):
        return (min if bound.is_min else max)(least(part, interval_of) for part in bound.parts)
    return bound.constant + sum(k * interval_of(atom)[k < 0] for atom, k in bound.terms)


def _is_small(bound: Bound) -> bool:
    forms = list(leaves(bound))
    return len(forms) <= _MAX_LEAVES and all(
        abs(form.constant) < 2**52 and all(abs(k) <= _MAX_COEFFICIENT for _, k in form.terms) for form in forms
    )


class Bounds(NamedTuple):
    low: int
    high: int
    lower: Bound
    upper: Bound
    is_tight: bool  # whether the value follows its symbolic bounds, and does not depend on the data

    @classmethod
    def between(cls, low: int, high: int) -> "Bounds":
        return cls(low, high, Linear(low), Linear(high), low == high)

    def fits(self, interval: Interval) -> bool:
        return interval[0] <= self.low and self.high <= interval[1]

    def simplified(self) -> "Bounds":
        """Returns bounds whose trees are small, by giving those up if need be."""
        return self if _is_small(self.lower) and _is_small(self.upper) else Bounds.between(self.low, self.high)

    def intersection(self, other: "Bounds") -> "Bounds":
        lower, upper = extreme(False, self.lower, other.lower), extreme(True, self.upper, other.upper)
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Bounds(low, high, lower, upper, self.is_tight and other.is_tight).simplified()


def union(all_bounds: Sequence[Bounds]) -> Bounds:
    lows, highs, lowers, uppers, _ = zip(*all_bounds)
    return Bounds(min(lows), max(highs), extreme(True, *lowers), extreme(False, *uppers), False).simplified()


def _scaled(a: Bounds, factor: int) -> Bounds:
    ends = [(a.low * factor, scale(a.lower, factor)), (a.high * factor, scale(a.upper, factor))]
    (low, lower), (high, upper) = ends if factor >= 0 else ends[::-1]
    return Bounds(low, high, lower, upper, a.is_tight)


def _sum(a: Bounds, b: Bounds) -> Bounds:
    is_tight = a.is_tight and b.is_tight
    return Bounds(a.low + b.low, a.high + b.high, add(a.lower, b.lower), add(a.upper, b.upper), is_tight)


def _over_corners(function: Callable[[int, int], int], a: Bounds, b: Bounds) -> Bounds:
    values = [function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return Bounds.between(min(values), max(values))


def _product(a: Bounds, b: Bounds) -> Bounds:
    for varying, fixed in ((a, b), (b, a)):
        if fixed.lower == fixed.upper == Linear(fixed.low):
            return _scaled(varying, fixed.low)
    return _over_corners(int.__mul__, a, b)


def _extreme_bounds(is_min: bool, a: Bounds, b: Bounds) -> Bounds:
    choose = min if is_min else max
    lower, upper = extreme(is_min, a.lower, b.lower), extreme(is_min, a.upper, b.upper)
    return Bounds(choose(a.low, b.low), choose(a.high, b.high), lower, upper, a.is_tight and b.is_tight)


def of_result(name: str, a: Bounds, b: Bounds) -> Bounds | None:
    """Returns the bounds of an integer op's result before any wrapping, or None if nothing is known."""
    are_natural = a.low >= 0 and b.low >= 0
    if name in ("add", "subtract"):
        return _sum(a, b if name == "add" else _scaled(b, -1))
    if name == "multiply":
        return _product(a, b)
    if name in ("min", "max"):
        return _extreme_bounds(name == "min", a, b)
    if name == "and" and (a.low >= 0 or b.low >= 0):
        return Bounds.between(0, min(each.high for each in (a, b) if each.low >= 0))
    if name in ("and", "or", "xor"):
        limit = 1 << max(a.high, b.high, ~a.low, ~b.low).bit_length()
        return Bounds.between(0 if are_natural else -limit, limit - 1)
    if name in ("shift_left", "shift_right") and b.low >= 0 and b.high < 64:
        return _over_corners(int.__lshift__ if name == "shift_left" else int.__rshift__, a, b)
    if name == "floor_divide" and b.low > 0:
        return _over_corners(int.__floordiv__, a, b)
    if name in ("floor_divide", "quotient"):
        size = max(-a.low, a.high)
        return Bounds.between(0 if are_natural else -size, size)
    if name == "modulo" and b.low > 0:
        return Bounds(0, b.high - 1, Linear(0), add(b.upper, -1), False)
    if name == "modulo":
        return Bounds.between(min(b.low + 1, 0), max(b.high - 1, 0))
    return None
