"""Arithmetic, comparisons and conversions of scalars, as Python and NumPy 2 define them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.dtypes import DTYPES
from . import bounds as symbolic_bounds, library
from .bounds import Bounds
from .emitter import SMALL_INTEGERS, Emitter, is_static
from .host import interval_of
from .ir import RETRY, Check, Const, Value
from .values import BOOL, FLOAT, INT, Facts, Refusal, Scalar, Type, describe

_MAX_UNROLLED_POWER = 16
_OPS = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "divide": "divide"}
_BOOL_OPS = {"add": "or", "multiply": "and"}


def _as_numpy(type_: Type) -> Any:
    return {INT: int, FLOAT: float}.get(type_) or np.dtype(type_.dtype)


def operand_type(name: str, scalars: Sequence[Scalar]) -> Type:
    """Returns the type in which the NumPy function of this name would work on these scalars."""
    try:
        dtypes = getattr(np, name).resolve_dtypes((*(_as_numpy(each.type) for each in scalars), None))
    except TypeError:
        raise Refusal(f"{name} is not defined for {' and '.join(map(describe, scalars))}: convert with int()") from None
    return Type(dtypes[0].name)


def common_type(types: Sequence[Type], bounds: Sequence[Bounds | None]) -> Type:
    """Returns a type for a variable that may have any of these. `bounds` has those of each Python integer."""
    if all(each.is_weak for each in types):
        return next(weak for weak in (FLOAT, INT, BOOL) if weak in types)
    examples = {BOOL: False, INT: 0, FLOAT: 0.0}
    common = Type(np.result_type(*(examples.get(each, each.dtype) for each in types)).name)
    python_bounds = [each for type_, each in zip(types, bounds) if type_ == INT and each]
    if common.is_integer and not all(each.fits(interval_of(common.dtype)) for each in python_bounds):
        return INT
    return common


def apply(emit: Emitter, name: str, type_: Type, *scalars: Scalar) -> Scalar:
    value = emit.op(name, [each.value for each in scalars], type_)
    if type_.dtype == "float16" and not is_static(value):
        value = emit.inline(library.round_to_half, Scalar(value, Type("float32"))).value
    return Scalar(value, type_)


def call_library(emit: Emitter, function: Callable[..., Any], type_: Type, *scalars: Scalar) -> Scalar:
    """Applies a function of the library, in the type in which `type_` is held."""
    held = Type(emit.held_as(type_.dtype))
    result = emit.inline(function, *(convert(emit, convert(emit, each, type_), held) for each in scalars))
    emit.is_inexact |= held.dtype != type_.dtype
    return convert(emit, result, type_)


def truth(emit: Emitter, scalar: Scalar) -> Scalar:
    return scalar if scalar.type.kind == "b" else compare(emit, "not_equal", scalar, emit.scalar(0))


def negate_truth(emit: Emitter, scalar: Scalar, type_: Type = BOOL) -> Scalar:
    value = emit.op("xor", [scalar.value, emit.constant(True, BOOL)], BOOL)
    return Scalar(value, type_, scalar.if_false, scalar.if_true)


def _both(emit: Emitter, a: Scalar, b: Scalar) -> Value:
    if a.constant is not None or b.constant is not None:
        fixed, other = (a, b) if a.constant is not None else (b, a)
        return other.value if fixed.constant else fixed.value
    return emit.op("and", [a.value, b.value], BOOL)


def _float_to_integer(emit: Emitter, scalar: Scalar, type_: Type, is_checked: bool) -> Scalar:
    """Truncates. What does not fit is an error if it is checked. Otherwise it wraps, or gives 0 if it is huge."""
    low, high = interval_of(type_.dtype)
    if not is_checked and high < 2**63:
        low, high = interval_of("int32" if high < 2**31 else "int64")
    is_guess = emit.may_retry and type_ == INT and not is_static(scalar.value)
    if is_guess:  # Nearly always it is small, and vectors of 32 bits are much quicker.
        low, high = SMALL_INTEGERS[0], SMALL_INTEGERS[1] - 1
    carrier = next(each for each in ("int32", "int64", "uint64") if Bounds.between(low, high).fits(interval_of(each)))
    x = scalar if scalar.type.dtype != "float16" else convert(emit, scalar, Type("float32"))
    # Below -2**24, `low - 1` would round to `low`.
    is_above = ("less_equal", low) if low < -(2**24) else ("less", low - 1)
    fits = _both(
        emit,
        compare(emit, is_above[0], emit.scalar(float(is_above[1])), x),
        compare(emit, "less", x, emit.scalar(float(high + 1))),
    )
    if is_guess:
        emit.body.append(Check(fits, RETRY))
    elif is_checked:
        emit.check(fits, f"a float is NaN or out of range for {'an integer' if type_ == INT else type_.dtype}")
    safe = emit.op("select", [fits, x.value, emit.constant(0, x.type)], x.type)
    whole = emit.op("cast", [safe], Type(carrier), Bounds.between(low, high))
    return convert(emit, Scalar(whole, Type(carrier)), type_)


def convert(emit: Emitter, scalar: Scalar, type_: Type, is_checked: bool = False) -> Scalar:
    """Returns a scalar in another type. With `is_checked`, a value that an integer type cannot hold is an error."""
    source, value = scalar.type, scalar.value
    if source == type_:
        return scalar
    if type_.kind == "b":
        condition = truth(emit, scalar)
        return Scalar(condition.value, type_, condition.if_true, condition.if_false)
    if type_.is_integer and source.kind == "f":
        return _float_to_integer(emit, scalar, type_, is_checked)
    if type_.is_integer and is_checked:
        low, high = map(emit.scalar, interval_of(type_.dtype))
        fits = _both(emit, compare(emit, "less_equal", low, scalar), compare(emit, "less_equal", scalar, high))
        emit.check(fits, f"an integer is out of range for {type_.dtype}: clamp it, or compute in a wider type")
    if is_static(value):
        return apply(emit, "cast", type_, scalar)
    dtype = emit.held_as(type_.dtype)
    if type_ == INT and emit.bounds(value).fits(interval_of("int32")):
        dtype = "int32"
    if type_.dtype == "float16" and source.dtype != "float16":
        single = convert(emit, scalar, Type("float32"))
        return Scalar(emit.inline(library.round_to_half, single).value, type_)
    return Scalar(value if value.dtype == dtype else emit.op("cast", [value], Type(dtype)), type_)


def _refined(emit: Emitter, a: Value, b: Value, gap: int) -> Facts:
    """Returns what follows from `a + gap <= b`. In the interior, symbolic bounds must stay true of every lane."""
    first, second = emit.bounds(a), emit.bounds(b)
    below = first._replace(high=min(first.high, second.high - gap))
    above = second._replace(low=max(second.low, first.low + gap))
    if emit.conditions is None or not first.is_tight:
        upper = symbolic_bounds.extreme(True, first.upper, symbolic_bounds.add(second.upper, -gap))
        below = below._replace(upper=upper, is_tight=False)
    if emit.conditions is None or not second.is_tight:
        lower = symbolic_bounds.extreme(False, second.lower, symbolic_bounds.add(first.lower, gap))
        above = above._replace(lower=lower, is_tight=False)
    return {value: each.simplified() for value, each in ((a, below), (b, above)) if not isinstance(value, Const)}


def _decide(emit: Emitter, name: str, a: Value, b: Value) -> bool | None:
    """Returns the result of comparing two integers, if their bounds settle it."""
    if name in ("equal", "not_equal"):
        return name == "not_equal" if emit.is_at_most(a, b, 1) or emit.is_at_most(b, a, 1) else None
    gap = int(name == "less")
    if emit.is_at_most(a, b, gap):
        return True
    return False if emit.is_at_most(b, a, 1 - gap) else None


def _facts_of_comparison(emit: Emitter, name: str, a: Value, b: Value) -> tuple[Facts, Facts]:
    if name in ("less", "less_equal"):
        gap = int(name == "less")
        return _refined(emit, a, b, gap), _refined(emit, b, a, 1 - gap)
    # Two values that differ, and of which one is never the larger, are in order.
    for smaller, larger in ((a, b), (b, a)):
        if emit.is_proved(symbolic_bounds.subtract(emit.bounds(larger).lower, emit.bounds(smaller).upper)):
            ordered = _refined(emit, smaller, larger, 1)
            return (ordered, {}) if name == "not_equal" else ({}, ordered)
    return {}, {}


def _compare_integers(emit: Emitter, name: str, a: Scalar, b: Scalar, result: Type) -> Scalar:
    """Compares the numbers themselves, whatever their types are."""
    if (decided := _decide(emit, name, a.value, b.value)) is not None:
        return emit.scalar(decided, result)
    facts = _facts_of_comparison(emit, name, a.value, b.value)
    both = symbolic_bounds.union([emit.bounds(a.value), emit.bounds(b.value)])
    fitting = [each.type for each in (a, b) if each.type.is_integer and both.fits(interval_of(each.type.dtype))]
    if fitting or both.fits(interval_of("int64")):
        type_ = min(fitting or [INT], key=lambda each: each.is_weak)
        return Scalar(emit.op(name, [convert(emit, each, type_).value for each in (a, b)], BOOL), result, *facts)
    # One is a large uint64, and the other may be negative.
    signed = a if emit.bounds(a.value).low < 0 else b
    is_negative = _compare_integers(emit, "less", signed, emit.scalar(0), BOOL)
    if_negative = emit.constant(name == "not_equal" or (name != "equal" and signed is a), BOOL)
    unsigned = emit.op(name, [convert(emit, each, Type("uint64")).value for each in (a, b)], BOOL)
    return Scalar(emit.op("select", [is_negative.value, if_negative, unsigned], BOOL), result)


def compare(emit: Emitter, name: str, a: Scalar, b: Scalar) -> Scalar:
    """`name` is one of `ir.COMPARISONS`."""
    result = Type("bool", a.type.is_weak and b.type.is_weak)
    if "f" not in (a.type.kind, b.type.kind):
        if a.constant is not None and b.constant is not None:
            return apply(emit, name, result, a, b)
        return _compare_integers(emit, name, a, b, result)
    type_ = operand_type("add", (a, b))
    return apply(emit, name, result, convert(emit, a, type_), convert(emit, b, type_))


def unify(emit: Emitter, a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    bounds = [emit.bounds(each.value) if each.type == INT else None for each in (a, b)]
    type_ = common_type([a.type, b.type], bounds)
    return convert(emit, a, type_), convert(emit, b, type_)


def select(emit: Emitter, condition: Scalar, a: Scalar, b: Scalar, known: Bounds | None = None) -> Scalar:
    a, b = unify(emit, a, b)
    if condition.constant is not None or a.value is b.value:
        return a if condition.constant else b
    if a.type.kind == "b" and (b.constant is False or a.constant is True):
        name, other = ("and", a) if b.constant is False else ("or", b)
        return Scalar(emit.op(name, [condition.value, other.value], BOOL), a.type)
    if known and not all(is_static(each.value) for each in (condition, a, b)):  # The arms have their width already.
        return Scalar(emit.op("select", [condition.value, a.value, b.value], Type(a.value.dtype), known), a.type)
    return Scalar(emit.op("select", [condition.value, a.value, b.value], a.type), a.type)


def extreme(emit: Emitter, name: str, a: Scalar, b: Scalar) -> Scalar:
    """Returns Python's `min` or `max`, which is `a` unless `b` is beyond it."""
    if a.type.is_integer and b.type.is_integer:
        a, b = unify(emit, a, b)
    if not (a.type.is_integer and b.type.is_integer):
        return select(emit, compare(emit, "less", *((b, a) if name == "min" else (a, b))), b, a)
    for smaller, larger in ((a, b), (b, a)):
        if emit.is_at_most(smaller.value, larger.value):
            return smaller if name == "min" else larger
    return apply(emit, name, a.type, a, b)


def _as_number(emit: Emitter, scalar: Scalar) -> Scalar:
    return convert(emit, scalar, INT) if scalar.type == BOOL else scalar


def negative(emit: Emitter, scalar: Scalar) -> Scalar:
    scalar = _as_number(emit, scalar)
    operand_type("negative", [scalar])
    if scalar.type.kind == "f":
        return Scalar(emit.op("multiply", [scalar.value, emit.constant(-1, scalar.type)], scalar.type), scalar.type)
    return apply(emit, "subtract", scalar.type, emit.scalar(0, scalar.type), scalar)


def absolute(emit: Emitter, scalar: Scalar) -> Scalar:
    scalar = _as_number(emit, scalar)
    if scalar.type.kind == "f":
        return Scalar(emit.op("abs", [scalar.value], scalar.type), scalar.type)
    if scalar.type.kind != "i":
        return scalar
    result = extreme(emit, "max", scalar, negative(emit, scalar))
    if emit.bounds(scalar.value).low > interval_of(scalar.type.dtype)[0] and not is_static(result.value):
        bounds = emit.bounds(result.value)
        emit.learn({result.value: bounds._replace(low=max(bounds.low, 0))})
    return result


def invert(emit: Emitter, scalar: Scalar) -> Scalar:
    scalar = _as_number(emit, scalar)
    if operand_type("invert", [scalar]).kind == "b":
        return negate_truth(emit, scalar, scalar.type)
    return apply(emit, "subtract", scalar.type, emit.scalar(-1, scalar.type), scalar)


def _divide_integers(emit: Emitter, name: str, a: Scalar, b: Scalar) -> Scalar:
    """Returns the floor of the quotient, or the remainder with the divisor's sign. NumPy gives 0 for a divisor of 0."""
    type_, zero = a.type, emit.scalar(0, a.type)
    if type_ == INT:
        emit.check(compare(emit, "not_equal", b, zero).value, "an integer is divided by zero")
    if is_static(a.value) and is_static(b.value):
        return apply(emit, name, type_, a, b)
    if name == "modulo" and emit.is_at_most(zero.value, a.value) and emit.is_at_most(a.value, b.value, 1):
        return a
    known = emit.result_bounds(name, [a.value, b.value], type_, emit.bounds)
    if b.constant and b.constant > 0 and b.constant & b.constant - 1 == 0:
        op, operand = ("and", b.constant - 1) if name == "modulo" else ("shift_right", b.constant.bit_length() - 1)
        return apply(emit, op, type_, a, emit.scalar(operand, type_))
    quotient = apply(emit, "quotient", type_, a, b)
    own, size = emit.bounds(a.value), max(map(abs, emit.bounds(b.value)[:2]))
    low, high = min(own.low, 0), max(own.high, 0)
    if type_ == INT:
        product = emit.op("multiply", [quotient.value, b.value], INT, Bounds.between(low, high))
        rest_bounds = Bounds.between(max(-size, low), min(size, high))
        rest = Scalar(emit.op("subtract", [a.value, product], INT, rest_bounds), INT)
    else:
        rest = apply(emit, "subtract", type_, a, apply(emit, "multiply", type_, quotient, b))
        rest = select(emit, truth(emit, b), rest, zero)
    result = rest if name == "modulo" else quotient
    if own.low < 0 or emit.bounds(b.value).low < 0:
        signs_differ = apply(emit, "xor", BOOL, *(compare(emit, "less", each, zero) for each in (rest, b)))
        is_off = Scalar(_both(emit, truth(emit, rest), signs_differ), BOOL)
        correction = b if name == "modulo" else emit.scalar(-1, type_)
        result = select(emit, is_off, apply(emit, "add", type_, result, correction), result)
    if known and not is_static(result.value):
        emit.learn({result.value: known})
    return result


def _shift(emit: Emitter, name: str, a: Scalar, count: Scalar) -> Scalar:
    """Shifts. A count beyond the width shifts every bit out."""
    type_, width = a.type, DTYPES[a.type.dtype].bits
    zero, last = emit.scalar(0, type_), emit.scalar(width - 1, type_)
    is_natural = compare(emit, "less_equal", zero, count)
    if type_ == INT:
        emit.check(is_natural.value, "a shift count is negative")
    if count.constant is not None and 0 <= count.constant < (width if a.constant is None or type_ != INT else 4096):
        if type_ == INT and name == "shift_left" and count.constant < 63:
            return apply(emit, "multiply", INT, a, emit.scalar(1 << count.constant))
        if type_ == INT and count.constant > 31 and a.constant is None:
            a = Scalar(emit.resize(a.value, "int64"), Type("int64"))
            return convert(emit, apply(emit, name, a.type, a, convert(emit, count, a.type)), INT)
        return apply(emit, name, type_, a, count)
    # An op must be defined for every lane, so the count is masked whatever its bounds are.
    wide = Type(type_.dtype)
    masked = apply(emit, "and", wide, convert(emit, count, wide), convert(emit, last, wide))
    shifted = convert(emit, apply(emit, name, wide, convert(emit, a, wide), masked), type_)
    beyond = _shift(emit, name, a, last) if name == "shift_right" and type_.kind == "i" else zero
    return select(
        emit, Scalar(_both(emit, is_natural, compare(emit, "less_equal", count, last)), BOOL), shifted, beyond
    )


def _power(emit: Emitter, a: Scalar, b: Scalar) -> Scalar:
    type_, exponent = a.type, b.constant
    if a.constant is not None and exponent is not None and type_ == FLOAT:
        with np.errstate(all="ignore"):
            return emit.scalar(float(np.float64(a.constant) ** exponent))
    if type_ == INT and exponent is not None and exponent < 0:
        return binary(emit, "power", convert(emit, a, FLOAT), b)
    is_folded = a.constant is not None and type_.is_integer
    if exponent in range(-_MAX_UNROLLED_POWER if type_.kind == "f" else 0, 256 if is_folded else _MAX_UNROLLED_POWER):
        emit.is_inexact |= type_.kind == "f" and exponent not in (0, 1, 2)
        result = a if exponent else emit.scalar(1, type_)
        for _ in range(int(abs(exponent)) - 1):
            result = apply(emit, "multiply", type_, result, a)
        return result if exponent >= 0 else apply(emit, "divide", type_, emit.scalar(1, type_), result)
    if type_.kind == "f":
        emit.is_inexact = True
        return apply(emit, "sqrt", type_, a) if exponent == 0.5 else call_library(emit, library.power, type_, a, b)
    is_natural = compare(emit, "less_equal", emit.scalar(0), b)
    emit.check(is_natural.value, "an integer is raised to a negative power: make the base a float")
    return call_library(emit, library.whole_power, type_, a, b)


def binary(emit: Emitter, name: str, a: Scalar, b: Scalar) -> Scalar:
    """Applies one of Python's binary operators, which goes by the name of its NumPy function."""
    if a.type.is_weak and b.type.is_weak:
        if not (name in _OPS and name != "divide" and a.type == b.type == BOOL):
            a, b = _as_number(emit, a), _as_number(emit, b)
        type_ = Type(operand_type(name, (a, b)).dtype, True)
    else:
        type_ = operand_type(name, (a, b))
    a, b = (convert(emit, each, type_, is_checked=each.type == INT) for each in (a, b))
    if name == "power":
        return _power(emit, a, b)
    if name in ("left_shift", "right_shift"):
        return _shift(emit, "shift_left" if name == "left_shift" else "shift_right", a, b)
    if name in ("floor_divide", "remainder"):
        if type_.kind == "f":
            return call_library(emit, getattr(library, name), type_, a, b)
        return _divide_integers(emit, "modulo" if name == "remainder" else name, a, b)
    if type_.kind == "b":
        name = _BOOL_OPS.get(name, name)
    return apply(emit, _OPS.get(name, name), type_, a, b)
