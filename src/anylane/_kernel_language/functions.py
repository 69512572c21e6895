"""The functions of Python, `math` and NumPy that a kernel may call, and how each is translated."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.dtypes import DTYPES
from . import arithmetic, indexing, library, primitives
from .arithmetic import apply, binary, call_library, compare, convert
from .emitter import Emitter, is_static
from .ir import RETRY, Check
from .values import (
    BOOL,
    FLOAT,
    INT,
    PYTHON_TYPES,
    GridShape,
    Iteration,
    Range,
    Refusal,
    Scalar,
    Type,
    View,
    describe,
    require_scalar,
)

Translation = Callable[..., Any]  # It takes the emitter, and then the call's arguments.

_MATH = """
    exp exp2 expm1 log log2 log10 log1p cbrt hypot sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf
    copysign fmod degrees radians
""".split()  # noqa: SIM905
_TAKE_TWO = ("atan2", "copysign", "fmod", "hypot")
_EXACT = ("copysign", "fmod", "floor", "ceil", "trunc", "rint")
_UFUNCS = "add subtract multiply divide floor_divide remainder power bitwise_and bitwise_or bitwise_xor"


def _require_count(name: str, args: tuple[Any, ...]) -> list[Scalar]:
    counts = (1, 2) if name == "log" else (2,) if name in _TAKE_TWO else (1,)
    if len(args) not in counts:
        raise Refusal(f"{name} takes {counts[0]} argument{'s' if counts[0] > 1 else ''} in a kernel, got {len(args)}")
    return list(map(require_scalar, args))


def _call_by_name(emit: Emitter, name: str, type_: Type, scalars: list[Scalar]) -> Scalar:
    emit.is_inexact |= name not in _EXACT
    return call_library(emit, getattr(library, name), type_, *scalars)


def _math_function(name: str, emit: Emitter, *args: Any) -> Scalar:
    scalars = _require_count(name, args)
    if all(each.constant is not None for each in scalars):
        try:
            return emit.scalar(getattr(math, name)(*(each.constant for each in scalars)))
        except (ArithmeticError, ValueError):
            pass  # The library gives an infinity or a NaN.
    if name == "log" and len(scalars) == 2:
        return binary(emit, "divide", *(_math_function(name, emit, each) for each in scalars))
    return _call_by_name(emit, name, FLOAT, scalars)


def _numpy_function(ufunc: np.ufunc, name: str, emit: Emitter, *args: Any) -> Scalar:
    scalars = _require_count(name, args)
    type_ = arithmetic.operand_type(ufunc.__name__, scalars)
    if type_.kind != "f":
        return convert(emit, scalars[0], type_)
    if name == "sqrt":
        return apply(emit, "sqrt", type_, convert(emit, scalars[0], type_))
    return _call_by_name(emit, name, type_, scalars)


def _strong(emit: Emitter, scalar: Scalar) -> Scalar:
    return convert(emit, scalar, Type(scalar.type.dtype))


def _ufunc(name: str, emit: Emitter, a: Any, b: Any) -> Scalar:
    return _strong(emit, binary(emit, name, require_scalar(a), require_scalar(b)))


def _numpy_extreme(name: str, emit: Emitter, a: Any, b: Any) -> Scalar:
    type_ = arithmetic.operand_type("minimum", [require_scalar(a), require_scalar(b)])
    a, b = (convert(emit, each, type_, is_checked=each.type == INT) for each in (a, b))
    result = arithmetic.extreme(emit, name, a, b)
    return arithmetic.select(emit, compare(emit, "equal", b, b), result, b) if type_.kind == "f" else result


def _clip(emit: Emitter, a: Any, low: Any, high: Any) -> Scalar:
    result = require_scalar(a)
    for name, limit in (("max", low), ("min", high)):
        if limit is not None and result.type.is_integer and not result.type.is_weak and limit.type == INT:
            result = convert(emit, arithmetic.extreme(emit, name, result, limit), result.type)
        elif limit is not None:
            result = _numpy_extreme(name, emit, result, limit)
    return result


def _python_extreme(name: str, emit: Emitter, *args: Any) -> Scalar:
    items = indexing.items_of(emit, args[0]) if len(args) == 1 else args
    if not items:
        raise Refusal(f"{name} needs at least one number")
    return functools.reduce(functools.partial(arithmetic.extreme, emit, name), map(require_scalar, items))


def _sum(emit: Emitter, items: Any, start: Any = None) -> Scalar:
    scalars = map(require_scalar, indexing.items_of(emit, items))
    return functools.reduce(functools.partial(binary, emit, "add"), scalars, require_scalar(start or emit.scalar(0)))


def _to_whole(rounding: str, emit: Emitter, x: Any, ndigits: None = None) -> Scalar:
    scalar = require_scalar(x)
    if ndigits is not None:
        raise Refusal("round takes no number of digits in a kernel: scale, round and divide")
    if scalar.type.kind != "f":
        return convert(emit, scalar, INT)
    whole = convert(emit, scalar, INT, is_checked=True)
    if rounding == "trunc":
        return whole
    # A float with a fraction is small, so its whole part converts back exactly.
    fraction = binary(emit, "subtract", scalar, convert(emit, whole, scalar.type))
    if rounding == "rint":
        is_odd = arithmetic.truth(emit, binary(emit, "bitwise_and", whole, emit.scalar(1)))
        size, half = arithmetic.absolute(emit, fraction), emit.scalar(0.5)
        moves = arithmetic.select(emit, compare(emit, "equal", size, half), is_odd, compare(emit, "less", half, size))
        step = arithmetic.select(emit, compare(emit, "less", fraction, emit.scalar(0)), emit.scalar(-1), emit.scalar(1))
    else:
        ends = (fraction, emit.scalar(0)) if rounding == "floor" else (emit.scalar(0), fraction)
        moves, step = compare(emit, "less", *ends), emit.scalar(-1 if rounding == "floor" else 1)
    return binary(emit, "add", whole, arithmetic.select(emit, moves, step, emit.scalar(0)))


def _classify(name: str, result: Type, emit: Emitter, x: Any) -> Scalar:
    size = arithmetic.absolute(emit, require_scalar(x))
    comparison = {"isnan": "not_equal", "isinf": "equal", "isfinite": "less"}[name]
    return convert(emit, compare(emit, comparison, size, size if name == "isnan" else emit.scalar(math.inf)), result)


def _sign(emit: Emitter, x: Any) -> Scalar:
    scalar = _strong(emit, require_scalar(x))
    zero, one, minus_one = (emit.scalar(number, scalar.type) for number in (0, 1, -1))
    others = arithmetic.select(emit, compare(emit, "less", scalar, zero), minus_one, scalar)
    return arithmetic.select(emit, compare(emit, "less", zero, scalar), one, others)


def to_type(type_: Type, emit: Emitter, x: Any = None) -> Scalar:
    """Translates a call of a scalar type. Only NumPy's own scalars wrap."""
    scalar = emit.scalar(0) if x is None else require_scalar(x)
    if not type_.is_weak:
        emit.name_dtype(type_.dtype)
    return convert(emit, scalar, type_, is_checked=scalar.type.is_weak or type_ == INT)


def _integers(function: str, emit: Emitter, things: tuple[Any, ...]) -> tuple[Scalar, ...]:
    for thing in things:
        if require_scalar(thing).type.kind == "f":
            raise Refusal(f"{function} takes integers, got {describe(thing)}: use int() or //")
    return tuple(convert(emit, thing, INT) for thing in things)


def _range(emit: Emitter, first: Any, stop: Any = None, step: Any = None) -> Range:
    ends = (emit.scalar(0), first) if stop is None else (first, stop)
    return Range(*_integers("range", emit, (*ends, step or emit.scalar(1))))


def _grid(emit: Emitter, *shape: Any) -> GridShape:
    return GridShape(_integers("grid", emit, shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape))


def _length(emit: Emitter, thing: Any) -> Scalar:
    shape = getattr(thing, "shape", None)
    return shape[0] if shape else emit.scalar(len(indexing.items_of(emit, thing)))


def as_iteration(emit: Emitter, thing: Any) -> Iteration | None:
    if isinstance(thing, View) and thing.shape:
        return Iteration(thing.shape[0], functools.partial(indexing.subscript, emit, thing))
    if isinstance(thing, Range) and thing.step.constant == 1:
        return Iteration(
            binary(emit, "subtract", thing.stop, thing.start), lambda n: binary(emit, "add", thing.start, n)
        )
    return thing if isinstance(thing, Iteration) else None


def _zip(emit: Emitter, *things: Any) -> Any:
    parts = [part for thing in things if (part := as_iteration(emit, thing))]
    if not things or len(parts) < len(things):
        return tuple(zip(*(indexing.items_of(emit, each) for each in things)))
    length = _python_extreme("min", emit, tuple(part.length for part in parts))
    return Iteration(length, lambda position: tuple(part.item_at(position) for part in parts))


def _enumerate(emit: Emitter, items: Any, start: Any = None) -> Any:
    def numbered(position: Scalar, item: Any) -> tuple[Scalar, Any]:
        return binary(emit, "add", position, require_scalar(start)) if start else position, item

    if inner := as_iteration(emit, items):
        return Iteration(inner.length, lambda position: numbered(position, inner.item_at(position)))
    return tuple(numbered(emit.scalar(n), item) for n, item in enumerate(indexing.items_of(emit, items)))


def _reversed(emit: Emitter, thing: Any) -> Any:
    if not isinstance(thing, Range):
        return indexing.items_of(emit, thing)[::-1]
    if thing.step.constant != 1:
        raise Refusal("reversed takes a range with a step of 1: write the other range with a negative step")
    last, before = (binary(emit, "subtract", end, thing.step) for end in (thing.stop, thing.start))
    return Range(last, before, emit.scalar(-1))


def _bitcast(emit: Emitter, x: Scalar) -> Scalar:
    other = {"float32": "int32", "float64": "int64", "int32": "float32", "int64": "float64"}[x.type.dtype]
    return apply(emit, "bitcast", Type(other), x)


def _add_exact_product(emit: Emitter, total: Scalar, a: Scalar, b: Scalar) -> Scalar:
    return apply(emit, "muladd", total.type, convert(emit, a, total.type), convert(emit, b, total.type), total)


def _guess(emit: Emitter, condition: Scalar) -> Scalar:
    is_guess = emit.may_retry and not is_static(condition.value)
    if is_guess:
        emit.body.append(Check(condition.value, RETRY))
    return emit.scalar(is_guess)


def _divmod(emit: Emitter, a: Any, b: Any) -> tuple[Scalar, ...]:
    return tuple(binary(emit, name, require_scalar(a), require_scalar(b)) for name in ("floor_divide", "remainder"))


def _absolute(emit: Emitter, x: Any) -> Scalar:
    return arithmetic.absolute(emit, require_scalar(x))


def _as_float(emit: Emitter, x: Any) -> Scalar:
    return convert(emit, require_scalar(x), FLOAT)


def _limits(function: Callable[[Any], Any], emit: Emitter, dtype: Any) -> Any:
    try:
        return function(dtype)
    except (TypeError, ValueError) as error:
        raise Refusal(f"{function.__name__}: {error}") from None


def _build_table() -> dict[Any, Translation]:
    partial = functools.partial
    table: dict[Any, Translation] = {
        abs: _absolute,
        np.abs: lambda emit, x: _strong(emit, _absolute(emit, x)),
        math.fabs: lambda emit, x: _absolute(emit, _as_float(emit, x)),
        math.sqrt: lambda emit, x: apply(emit, "sqrt", FLOAT, _as_float(emit, x)),
        math.pow: lambda emit, x, y: binary(emit, "power", _as_float(emit, x), _as_float(emit, y)),
        pow: lambda emit, x, y: binary(emit, "power", require_scalar(x), require_scalar(y)),
        np.square: lambda emit, x: _ufunc("multiply", emit, x, x),
        np.sign: _sign,
        np.fabs: lambda emit, x: _absolute(
            emit, convert(emit, x, arithmetic.operand_type("fabs", [require_scalar(x)]))
        ),
        np.iinfo: partial(_limits, np.iinfo),
        np.finfo: partial(_limits, np.finfo),
        np.clip: _clip,
        np.minimum: partial(_numpy_extreme, "min"),
        np.maximum: partial(_numpy_extreme, "max"),
        np.round: partial(_numpy_function, np.floor, "rint"),
        np.deg2rad: partial(_numpy_function, np.deg2rad, "radians"),
        np.rad2deg: partial(_numpy_function, np.rad2deg, "degrees"),
        min: partial(_python_extreme, "min"),
        max: partial(_python_extreme, "max"),
        round: partial(_to_whole, "rint"),
        sum: _sum,
        divmod: _divmod,
        range: _range,
        len: _length,
        enumerate: _enumerate,
        reversed: _reversed,
        tuple: indexing.items_of,
        zip: _zip,
        primitives.grid: _grid,
        library.by_width: lambda emit, x, single, double: double if x.type.dtype == "float64" else single,
        library.like: lambda emit, x, number: convert(emit, number, x.type),
        library.to_bits: _bitcast,
        library.from_bits: _bitcast,
        library.add_exact_product: _add_exact_product,
        library.guesses: _guess,
    }
    for action in ("add", "min", "max"):
        table[getattr(primitives, f"atomic_{action}")] = partial(_atomic, action)
    table |= {getattr(math, name): partial(_math_function, name) for name in _MATH if hasattr(math, name)}
    for name in (*_MATH, "sqrt", "floor", "ceil", "trunc", "rint"):
        if name != "fmod" and (ufunc := getattr(np, name, None)):
            table[ufunc] = partial(_numpy_function, ufunc, name)
    table |= {getattr(math, name): partial(_to_whole, name) for name in ("floor", "ceil", "trunc")}
    table |= {getattr(np, name): partial(_ufunc, name) for name in _UFUNCS.split()}
    for name in ("isnan", "isinf", "isfinite"):
        table[getattr(math, name)] = partial(_classify, name, BOOL)
        table[getattr(np, name)] = partial(_classify, name, Type("bool"))
    table |= {python: partial(to_type, weak) for python, weak in PYTHON_TYPES.items()}
    return table | {np.dtype(name).type: partial(to_type, Type(name)) for name in DTYPES}


def _atomic(action: indexing.Action, emit: Emitter, array: Any, index: Any, value: Any) -> Any:
    indexing.atomic(emit, action, array, index, value)


TRANSLATIONS = _build_table()
