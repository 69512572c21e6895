"""Reads arguments as OpenCV's bindings do, and delivers results into `dst`. What does not fit raises ValueError."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from .._base.errors import ValidationError
from .._core.checks import short_repr
from ._adapter import al

_T = TypeVar("_T")

Array = np.ndarray
Size = Sequence[int]  # (width, height)
Point = Sequence[int]
Scalar = float | Sequence[float]

# By OpenCV's number for each depth.
DEPTHS = dict(enumerate(map(np.dtype, ("uint8", "int8", "uint16", "int16", "int32", "float32", "float64"))))
UINT8, INT8, UINT16, INT16, INT32, FLOAT32, FLOAT64 = DEPTHS.values()
ANY_DEPTH = frozenset(DEPTHS.values())
BYTES = frozenset([UINT8])
FLOATS = frozenset([FLOAT32, FLOAT64])
PIXELS = frozenset([UINT8, UINT16, INT16, FLOAT32, FLOAT64])
SHALLOW_PIXELS = PIXELS - {FLOAT64}

MAX_CHANNELS, SCALAR_CHANNELS = 128, 4
_INT64 = np.dtype(np.int64)
_MASKS = frozenset([UINT8, np.dtype(bool)])
_INTEGER_LIMITS = {each: (int(np.iinfo(each).min), int(np.iinfo(each).max)) for each in ANY_DEPTH - FLOATS}
_INT_MIN, _INT_MAX = _INTEGER_LIMITS[INT32]

_BORDER_ISOLATED = 16  # It changes nothing, since OpenCV never looks beyond a NumPy array.
BORDERS = {0: "constant", 1: "replicate", 2: "reflect", 3: "wrap", 4: "reflect101"}
FILTER_BORDERS = {
    code | flag: name for code, name in BORDERS.items() if name != "wrap" for flag in (0, _BORDER_ISOLATED)
}


def refuse(name: str, expected: str, got: object) -> NoReturn:
    shown = f"{got.dtype} of shape {got.shape}" if isinstance(got, np.ndarray) else short_repr(got)
    raise ValueError(f"{name}: expected {expected}, got {shown}")


def integer(name: str, value: Any, low: int = _INT_MIN, high: int = _INT_MAX) -> int:
    if type(value) is not int:
        value = int(value) if isinstance(value, int | np.integer) and not isinstance(value, bool) else value
    if type(value) is not int or not low <= value <= high:
        limits = f" from {low} to {high}" if (low, high) != (_INT_MIN, _INT_MAX) else ""
        refuse(name, f"an integer{limits}", value)
    return value


def real(name: str, value: Any) -> float:
    if type(value) is float:
        return value
    if not isinstance(value, int | float | np.integer | np.floating) or isinstance(value, bool):
        refuse(name, "a number", value)
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_ | np.integer):
        refuse(name, "True or False", value)
    return bool(value)


def choice(name: str, value: Any, meanings: Mapping[int, _T]) -> _T:
    """Returns what one of OpenCV's constants stands for."""
    meaning = meanings.get(value if type(value) is int else integer(name, value))
    if meaning is None:
        refuse(name, f"one of {short_repr(list(meanings))}", value)
    return meaning


def pair(name: str, value: Any) -> tuple[int, int]:
    if not isinstance(value, tuple | list | np.ndarray) or len(value) != 2:
        refuse(name, "two integers", value)
    x, y = value
    if type(x) is int and type(y) is int and _INT_MIN <= x <= _INT_MAX and _INT_MIN <= y <= _INT_MAX:
        return x, y
    return integer(name, x), integer(name, y)


def real_pair(name: str, value: Any) -> tuple[float, float]:
    if not isinstance(value, tuple | list | np.ndarray) or len(value) != 2:
        refuse(name, "two numbers", value)
    return real(name, value[0]), real(name, value[1])


def anchor_in(anchor: Any, height: int, width: int) -> tuple[int, int] | None:
    """Returns an anchor as operators take it. OpenCV's -1 is the centre."""
    x, y = pair("anchor", anchor)
    return None if x == y == -1 else (width // 2 if x == -1 else x, height // 2 if y == -1 else y)


def depth(name: str, code: Any, default: np.dtype) -> np.dtype:
    """Returns the element type that a `ddepth` or `dtype` asks for."""
    return default if integer(name, code) < 0 else choice(name, code, DEPTHS)


def saturated(value: float, dtype: np.dtype) -> float:
    if limits := _INTEGER_LIMITS.get(dtype):
        if not _INT_MIN <= value <= _INT_MAX:  # OpenCV's own conversion would overflow.
            refuse("a scalar", "a number that int32 holds", value)
        return min(max(round(value), limits[0]), limits[1])
    return value


def scalar(name: str, value: Any) -> tuple[float, ...]:
    """Returns the four numbers of a `Scalar`. Those that are not given are 0, also beside a single number."""
    values = value if isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim) else (value,)
    numbers = [float(each) for each in values if isinstance(each, int | float)]
    if len(numbers) != len(values) or len(numbers) > SCALAR_CHANNELS:
        refuse(name, "up to four of Python's numbers", value)
    return *numbers, *[0.0] * (SCALAR_CHANNELS - len(numbers))


def pixel(name: str, value: Any, src: Array) -> Any:
    """Returns a `Scalar` as a pixel of an image: one number if its channels are alike, or else one for each."""
    if type(value) is int and not value:
        return 0
    values = [saturated(each, src.dtype) for each in scalar(name, value)[: channels_of(src)]]
    if values.count(values[0]) == len(values):
        return values[0]
    if channels_of(src) > SCALAR_CHANNELS:
        refuse(name, "four equal numbers, for an image with more channels than that", value)
    return tuple(values)


def channels_of(src: Array) -> int:
    return src.shape[2] if src.ndim == 3 else 1


def as_array(name: str, value: Any, dtypes: Collection[np.dtype] = ANY_DEPTH) -> Array:
    """Returns a plain array of one of these types, which may be empty."""
    if type(value) is not np.ndarray:
        # Without that attribute, a cv2.Mat's last axis is not its channels.
        if not isinstance(value, np.ndarray) or not (value.ndim < 3 or getattr(value, "wrap_channels", True)):
            refuse(name, "a NumPy array", value)
        value = np.asarray(value)
    if value.dtype == _INT64 and INT32 in dtypes:  # The bindings convert it.
        return value.astype(INT32)
    if value.dtype not in dtypes:
        refuse(name, " or ".join(sorted(each.name for each in dtypes)), value)
    return value


def as_image(name: str, value: Any, dtypes: Collection[np.dtype] = PIXELS, channels: int = MAX_CHANNELS) -> Array:
    """Returns an image that is not empty and has at most so many channels. One channel comes as `(H, W)`."""
    if type(value) is not np.ndarray or value.dtype not in dtypes:
        value = as_array(name, value, dtypes)
    if value.size:
        if (axes := value.ndim) == 2:
            return value
        if axes == 3 and (count := value.shape[2]) <= channels:
            return value if count > 1 else value[..., 0]
    refuse(name, "an image with one channel" if channels == 1 else f"an image with 1 to {channels} channels", value)


def like(name: str, value: Any, src: Array) -> Array:
    """Returns an image with the shape and the type of another."""
    other = as_image(name, value, (src.dtype,))
    if other.shape != src.shape:
        refuse(name, f"shape {src.shape}", other)
    return other


def mask_for(src: Array, value: Any, name: str = "mask") -> Array | None:
    if value is None:
        return None
    mask = as_image(name, value, _MASKS, 1)
    if mask.shape != src.shape[:2]:
        refuse(name, f"shape {src.shape[:2]}", mask)
    return mask


def as_matrix(name: str, value: Any, *shapes: tuple[int, int]) -> Array:
    given = as_array(name, value, FLOATS)
    if given.shape not in shapes:
        refuse(name, " or ".join(f"{rows}×{columns}" for rows, columns in shapes), given)
    return given


def as_points(name: str, value: Any, dtypes: Collection[np.dtype] = (INT32, FLOAT32)) -> Array:
    """Returns a list of points as `(N, 2)`."""
    given = as_array(name, value, dtypes)
    if not given.size or given.shape[-1] != 2 or not (given.ndim == 2 or (given.ndim == 3 and 1 in given.shape[:2])):
        refuse(name, "points of shape (N, 2) or (N, 1, 2)", given)
    return given.reshape(-1, 2)


def writable(name: str, value: Any) -> Array:
    """Returns an array that OpenCV could write in place, with one channel as `(H, W)`."""
    given = as_array(name, value)
    if value.dtype == _INT64:
        refuse(name, "an array that OpenCV can write, which int64 is not", value)
    dense_strides = (given.shape[-1] * given.itemsize, given.itemsize)[-given.ndim + 1 :] if given.ndim else ()
    if not given.flags.c_contiguous and given.strides[1:] != dense_strides:
        refuse(name, "an array whose rows are contiguous", given)
    if not given.flags.writeable or (given.ndim > 1 and len(given) > 1 and given.strides[0] < given[0].nbytes):
        refuse(name, "an array that can be written, with its rows in order", given)
    return given[..., 0] if given.ndim == 3 and given.shape[2] == 1 else given


def into(dst: Any, operator: Callable[..., Array], *args: Any, **options: Any) -> Array:
    """Runs an operator into `dst`. As in OpenCV, a `dst` of another size or type is left alone, and replaced."""
    if dst is None:
        return operator(*args, **options)
    out = writable("dst", dst)
    try:
        operator(*args, **options, out=out)
    except ValidationError:
        return operator(*args, **options)
    return dst


def deliver(dst: Any, result: Array) -> Array:
    """Does what `into` does, for a result that exists already."""
    if dst is None:
        return result
    out = writable("dst", dst)
    if out.shape != result.shape or out.dtype != result.dtype:
        return result
    out[...] = result
    return dst


def deliver_masked(dst: Any, mask: Array, result: Array) -> Array:
    """Copies a result into `dst` where a mask is set. Elsewhere a new `dst` is 0."""
    chosen = mask[..., None] if result.ndim == 3 else mask
    if dst is not None and (out := writable("dst", dst)).shape == result.shape and out.dtype == result.dtype:
        al.select(chosen, result, out, out=out)
        return dst
    return al.select(chosen, result, 0)


def require_writable(**outputs: Any) -> None:
    """Checks all of a function's outputs, before it writes the first."""
    for name, value in outputs.items():
        if value is not None:
            writable(name, value)
