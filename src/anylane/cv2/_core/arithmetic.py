"""Operations on the elements of arrays."""

from collections.abc import Collection
from typing import Any

import numpy as np

from .._adapter import adapter, al
from .._arguments import (
    ANY_DEPTH,
    BYTES,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT32,
    SCALAR_CHANNELS,
    UINT8,
    Array,
    Scalar,
    as_array,
    as_image,
    channels_of,
    choice,
    deliver,
    deliver_masked,
    depth,
    flag,
    into,
    like,
    mask_for,
    real,
    refuse,
    require_writable,
    saturated,
    scalar,
)

Operand = Array | Scalar

_SATURATING = ANY_DEPTH - {INT32}  # OpenCV's int32 arithmetic overflows.
_INTEGERS = ANY_DEPTH - FLOATS
_COMPARISONS = dict(enumerate(("equal", "greater", "greater_equal", "less", "less_equal", "not_equal")))
_LEVELS, _MAX_SCALAR = 256, 2**30


def _elements(name: str, value: Any, dtypes: Collection[np.dtype]) -> Array:
    """Returns an image or a vector."""
    if type(value) is np.ndarray and value.ndim == 1 and value.size:
        return as_array(name, value, dtypes)
    return as_image(name, value, dtypes)


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, np.ndarray) or (value.size <= SCALAR_CHANNELS and value.ndim < 3)


def _in_range(name: str, number: float, src: Array) -> float:
    if not abs(number) < _MAX_SCALAR and src.dtype not in FLOATS:
        refuse(name, "a number below 2**30 in size, beside integers", number)
    return number


def _per_channel(name: str, value: Any, src: Array, is_arithmetic: bool) -> Any:
    """Returns a scalar operand as a number, or a tuple with one for each channel.

    OpenCV's arithmetic repeats a lone number, and fills up a short tuple with zeros. Its other functions do neither.
    """
    count = channels_of(src)
    if count > SCALAR_CHANNELS or _is_scalar(src) or (not is_arithmetic and (src.ndim == 1 or len(src) == 1)):
        refuse(name, "an array like the other, which is one row, is tiny or has over four channels", value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
        if not value.ndim and value.dtype == FLOAT64:
            value = float(value)
        elif value.size in value.shape and (value.size == count or (value.size, value.dtype) == (4, FLOAT64)):
            value = tuple(value.ravel().tolist())
    if isinstance(value, int | float) and (is_arithmetic or count == 1):
        return _in_range(name, real(name, value), src)
    if not isinstance(value, tuple) or not (len(value) == count > 1 or (is_arithmetic and value)):
        refuse(name, "an array like the other, or a tuple with a number for each channel", value)
    values = tuple([_in_range(name, each, src) for each in scalar(name, value)[:count]])
    return values[0] if count == 1 else values


def _operands(src1: Any, src2: Any, dtypes: Collection[np.dtype], is_arithmetic: bool = True) -> tuple[Any, Any, Array]:
    """Returns two operands, and the first of them that is an array."""
    is_pair = type(src1) is type(src2) is np.ndarray and src1.shape == src2.shape
    if is_pair and src1.dtype is src2.dtype and (first := _elements("src1", src1, dtypes)) is src1:
        return first, src2, first  # This is the usual call, so it is kept short.
    if not _is_scalar(src2) or getattr(src1, "shape", 0) == getattr(src2, "shape", 1):
        second = _elements("src2", src2, dtypes)
        if second.shape != getattr(src1, "shape", 0) and _is_scalar(src1):
            return _per_channel("src1", src1, second, is_arithmetic), second, second
        first = _elements("src1", src1, dtypes)
        if first.shape != second.shape:
            refuse("src2", f"shape {first.shape}", second)
        return first, second, first
    first = _elements("src1", src1, dtypes)
    return first, _per_channel("src2", src2, first, is_arithmetic), first


def _result_type(dtype: Any) -> np.dtype | None:
    if type(dtype) is int and dtype < 0:
        return None
    if (chosen := depth("dtype", dtype, INT32)) == INT32:
        refuse("dtype", "a depth other than CV_32S", dtype)
    return chosen


def _in_type_of(src: Array, operand: Any) -> Any:
    if isinstance(operand, tuple):
        return tuple(saturated(each, src.dtype) for each in operand)
    return operand if isinstance(operand, np.ndarray) else saturated(operand, src.dtype)


def _masked(dst: Any, mask: Any, src: Array, operator: Any, *operands: Any, dtype: np.dtype | None = None) -> Array:
    options = {} if dtype is None else {"dtype": dtype}
    if mask is None:
        return operator(*operands, **options) if dst is None else into(dst, operator, *operands, **options)
    checked: Any = mask_for(src, mask)
    return deliver_masked(dst, checked, operator(*operands, **options))


@adapter
def add(src1: Operand, src2: Operand, dst: Array | None = None, mask: Array | None = None, dtype: int = -1) -> Array:
    """Arrays of one shape, or an array and a scalar; not int32."""
    a, b, src = _operands(src1, src2, _SATURATING)
    return _masked(dst, mask, src, al.add, a, b, dtype=_result_type(dtype))


@adapter
def subtract(
    src1: Operand, src2: Operand, dst: Array | None = None, mask: Array | None = None, dtype: int = -1
) -> Array:
    """As `add`."""
    a, b, src = _operands(src1, src2, _SATURATING)
    return _masked(dst, mask, src, al.subtract, a, b, dtype=_result_type(dtype))


@adapter
def multiply(src1: Operand, src2: Operand, dst: Array | None = None, scale: float = 1.0, dtype: int = -1) -> Array:
    """As `add`."""
    a, b, _ = _operands(src1, src2, _SATURATING)
    return into(dst, al.multiply, a, b, scale=real("scale", scale), dtype=_result_type(dtype))


@adapter
def divide(src1: Operand, src2: Operand, dst: Array | None = None, scale: float = 1.0, dtype: int = -1) -> Array:
    """As `add`. The divisor and the result are both integers, or both floats."""
    a, b, src = _operands(src1, src2, _SATURATING)
    arrays = [each.dtype for each in (a, b) if isinstance(each, np.ndarray)]
    if (result := _result_type(dtype)) is None and arrays[0] != arrays[-1]:
        refuse("dtype", "a depth, for arrays of two types", dtype)
    result = src.dtype if result is None else result
    if result not in FLOATS and not FLOATS.isdisjoint(arrays):
        refuse("dtype", "a floating-point depth, for floating-point arrays", dtype)
    if src.dtype not in FLOATS and (not isinstance(a, np.ndarray) or not (isinstance(b, np.ndarray) or np.all(b))):
        refuse("src2", "a floating-point array, under a scalar or over a scalar of 0", src)
    if result in FLOATS and isinstance(b, np.ndarray) and b.dtype not in FLOATS:
        refuse("dtype", "an integer depth, for a divisor of integers", dtype)  # OpenCV's rule for 0 varies there.
    if (factor := real("scale", scale)) != 1:
        if isinstance(a, np.ndarray):
            a = al.convert_depth(a, result if result in FLOATS else FLOAT32, scale=factor)
        else:
            a = tuple(each * factor for each in a) if isinstance(a, tuple) else a * factor
    return into(dst, al.divide, a, b, dtype=result)


@adapter
def absdiff(src1: Operand, src2: Operand, dst: Array | None = None) -> Array:
    """As `add`."""
    a, b, src = _operands(src1, src2, _SATURATING)
    if any(not isinstance(each, np.ndarray) and _in_type_of(src, each) != each for each in (a, b)):
        refuse("src2", f"a scalar that {src.dtype} holds", src2)
    return into(dst, al.absdiff, a, b)


@adapter
def addWeighted(
    src1: Array, alpha: float, src2: Array, beta: float, gamma: float, dst: Array | None = None, dtype: int = -1
) -> Array:
    """Arrays of one shape; not int32."""
    a, b = _elements("src1", src1, _SATURATING), _elements("src2", src2, _SATURATING)
    if a.shape != b.shape:
        refuse("src2", f"shape {a.shape}", b)
    alpha, beta, gamma = real("alpha", alpha), real("beta", beta), real("gamma", gamma)
    return into(dst, al.add_weighted, a, b, alpha=alpha, beta=beta, gamma=gamma, dtype=_result_type(dtype))


@adapter
def scaleAdd(src1: Array, alpha: float, src2: Array, dst: Array | None = None) -> Array:
    """Images of one shape and type; not int32."""
    a = as_image("src1", src1, _SATURATING)
    return into(dst, al.add_weighted, a, like("src2", src2, a), alpha=real("alpha", alpha), beta=1.0)


def _same_type(src1: Any, src2: Any, dtypes: Collection[np.dtype]) -> tuple[Any, Any, Array]:
    a, b, src = _operands(src1, src2, dtypes, is_arithmetic=False)
    return _in_type_of(src, a), _in_type_of(src, b), src


@adapter
def min(src1: Operand, src2: Operand, dst: Array | None = None) -> Array:
    """Arrays of one shape, or an array and a scalar."""
    return into(dst, al.minimum, *_same_type(src1, src2, ANY_DEPTH)[:2])


@adapter
def max(src1: Operand, src2: Operand, dst: Array | None = None) -> Array:
    """As `min`."""
    return into(dst, al.maximum, *_same_type(src1, src2, ANY_DEPTH)[:2])


@adapter
def bitwise_and(src1: Operand, src2: Operand, dst: Array | None = None, mask: Array | None = None) -> Array:
    """Integers."""
    a, b, src = _same_type(src1, src2, _INTEGERS)
    return _masked(dst, mask, src, al.bitwise_and, a, b)


@adapter
def bitwise_or(src1: Operand, src2: Operand, dst: Array | None = None, mask: Array | None = None) -> Array:
    """Integers."""
    a, b, src = _same_type(src1, src2, _INTEGERS)
    return _masked(dst, mask, src, al.bitwise_or, a, b)


@adapter
def bitwise_xor(src1: Operand, src2: Operand, dst: Array | None = None, mask: Array | None = None) -> Array:
    """Integers."""
    a, b, src = _same_type(src1, src2, _INTEGERS)
    return _masked(dst, mask, src, al.bitwise_xor, a, b)


@adapter
def bitwise_not(src: Array, dst: Array | None = None, mask: Array | None = None) -> Array:
    """Integers."""
    src = _elements("src", src, _INTEGERS)
    return _masked(dst, mask, src, al.bitwise_not, src)


@adapter
def compare(src1: Array | float, src2: Array | float, cmpop: int, dst: Array | None = None) -> Array:
    """Arrays of one shape and type, or one channel and a number."""
    a, b, _ = _operands(src1, src2, ANY_DEPTH, is_arithmetic=False)
    if isinstance(a, tuple) or isinstance(b, tuple):
        refuse("src2", "an array, or a number for one channel", src2)
    return into(
        dst, al.convert_depth, getattr(al, choice("cmpop", cmpop, _COMPARISONS))(a, b).view(UINT8), UINT8, scale=255
    )


@adapter
def inRange(src: Array, lowerb: Operand, upperb: Operand, dst: Array | None = None) -> Array:
    """Scalar bounds; not int32 or float64."""
    src = as_image("src", src, _SATURATING - {FLOAT64}, SCALAR_CHANNELS)
    if getattr(lowerb, "dtype", FLOAT64) != getattr(upperb, "dtype", FLOAT64):
        refuse("upperb", "the type of lowerb", upperb)
    bounds: tuple[Any, ...] = _per_channel("lowerb", lowerb, src, False), _per_channel("upperb", upperb, src, False)
    if src.dtype != FLOAT32:
        bounds = tuple(tuple(map(round, each)) if isinstance(each, tuple) else round(each) for each in bounds)
    return into(dst, al.in_range, src, *bounds)


@adapter
def convertScaleAbs(src: Array, dst: Array | None = None, alpha: float = 1.0, beta: float = 0.0) -> Array:
    """Any image or vector."""
    scaled = al.convert_depth(
        _elements("src", src, ANY_DEPTH), FLOAT32, scale=real("alpha", alpha), offset=real("beta", beta)
    )
    return into(dst, al.convert_depth, al.absolute(scaled, out=scaled), UINT8)


@adapter
def LUT(src: Array, lut: Array, dst: Array | None = None) -> Array:
    """uint8, with one table or one for each channel."""
    src, table = _elements("src", src, BYTES), as_array("lut", lut)
    count = channels_of(table)
    if table.ndim > 3 or table.size != _LEVELS * count or count not in (1, channels_of(src)):
        refuse("lut", "256 entries, with one channel or as many as src", table)
    return into(dst, al.lookup, src, table.reshape((_LEVELS, count) if count > 1 else _LEVELS))


@adapter
def exp(src: Array, dst: Array | None = None) -> Array:
    """float32 and float64."""
    return into(dst, al.exp, _elements("src", src, FLOATS))


@adapter
def log(src: Array, dst: Array | None = None) -> Array:
    """float32 and float64."""
    return into(dst, al.log, _elements("src", src, FLOATS))


@adapter
def sqrt(src: Array, dst: Array | None = None) -> Array:
    """float32 and float64."""
    return into(dst, al.sqrt, _elements("src", src, FLOATS))


@adapter
def pow(src: Array, power: float, dst: Array | None = None) -> Array:
    """float32 and float64."""
    src = _elements("src", src, FLOATS)
    if not real("power", power) and channels_of(src) > SCALAR_CHANNELS:
        refuse("src", "up to four channels, for a power of 0", src)
    return into(dst, al.power, src, float(power))


def _vectors(x: Any, y: Any) -> tuple[Array, Array]:
    first = as_image("x", x, (FLOAT32,))
    return first, like("y", y, first)


def _angle_unit(in_degrees: Any) -> str:
    return "degrees" if flag("angleInDegrees", in_degrees) else "radians"


@adapter
def magnitude(x: Array, y: Array, magnitude: Array | None = None) -> Array:
    """float32."""
    return into(magnitude, al.magnitude, *_vectors(x, y))


@adapter
def phase(x: Array, y: Array, angle: Array | None = None, angleInDegrees: bool = False) -> Array:
    """float32."""
    return into(angle, al.phase, *_vectors(x, y), unit=_angle_unit(angleInDegrees))


@adapter
def cartToPolar(
    x: Array, y: Array, magnitude: Array | None = None, angle: Array | None = None, angleInDegrees: bool = False
) -> tuple[Array, Array]:
    """float32."""
    require_writable(magnitude=magnitude, angle=angle)
    x, y = _vectors(x, y)
    angles = al.phase(x, y, unit=_angle_unit(angleInDegrees))
    return into(magnitude, al.magnitude, x, y), deliver(angle, angles)
