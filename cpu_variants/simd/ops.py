"""The vector layer: the ops that CPU kernels are written in.

Each body here is the op's definition, with NumPy arrays standing for vectors. Compiled kernels never run them:
`compiler.lowering` has the LLVM form of each, and the tests check that the two agree.

Vectors take `+ - * / // % ** & | ^ << >>` and comparisons, with each other or with a scalar, and `-` and `~` alone.
Integers wrap, and a float multiply is never fused with an add except by `muladd`. A vector may have any number of
lanes: one wider than a register is split. Arguments annotated `Lanes`, `Pattern` or `DType` must be constants of the
kernel.
"""

from typing import Any, TypeAlias

import numpy as np

Vector: TypeAlias = Any
Buffer: TypeAlias = Any  # in a record of arguments: an operand or scratch on the host, a `Pointer` in the kernel
Lanes: TypeAlias = int
DType: TypeAlias = Any


class Pattern(tuple[int, ...]):
    """A tuple of constant integers, such as the lanes for `shuffle`."""


class Pointer:
    """An address of typed elements. It supports `p[i]`, `p[i] = x` and `p + i`, all counted in elements."""

    def __init__(self, array: np.ndarray, start: int = 0) -> None:
        self.array, self.start = array, start

    def __add__(self, elements: int) -> "Pointer":
        return Pointer(self.array, self.start + int(elements))

    def __getitem__(self, index: int) -> Any:
        value = self.span(index, 1)[0]
        return value if value.dtype.kind == "f" else int(value)  # compiled code widens integers as it reads them

    def __setitem__(self, index: int, value: Any) -> None:
        self.span(index, 1)[:] = np.asarray(value).astype(self.array.dtype)

    def span(self, index: int, count: int) -> np.ndarray:
        first = self.start + int(index)
        if first < 0 or first + count > len(self.array):
            raise IndexError(f"elements {first} to {first + count - 1} of a buffer of {len(self.array)}")
        return self.array[first : first + count]


def view(p: Pointer, dtype: DType) -> Pointer:
    """Returns a pointer to the same address with another element type."""
    return Pointer(p.array.view(dtype), p.start * p.array.itemsize // np.dtype(dtype).itemsize)


def load(p: Pointer, index: int, lanes: Lanes) -> Vector:
    """Loads `lanes` consecutive elements from `p[index]` on. They need no alignment."""
    return p.span(index, lanes).copy()


def store(p: Pointer, index: int, v: Vector) -> None:
    """Stores a vector from `p[index]` on."""
    p.span(index, len(v))[:] = v


def load_first(p: Pointer, index: int, count: int, lanes: Lanes) -> Vector:
    """Loads at most `count` elements, which must be at least 1, and sets the other lanes to 0."""
    part = load(p, index, min(count, lanes))
    return np.concatenate([part, np.zeros(lanes - len(part), part.dtype)])


def store_first(p: Pointer, index: int, count: int, v: Vector) -> None:
    """Stores at most the first `count` lanes. `count` must be at least 1."""
    store(p, index, v[:count])


def gather(p: Pointer, offsets: Pointer, count: Lanes, width: Lanes) -> Vector:
    """Loads `width` consecutive elements from each of `count` offsets, end to end."""
    return np.concatenate([load(p, offsets[k], width) for k in range(count)])


def scatter(p: Pointer, offsets: Pointer, v: Vector, width: Lanes) -> None:
    """Stores `width` consecutive lanes at each offset. Where they overlap, the later one wins."""
    for k, piece in enumerate(v.reshape(-1, width)):
        store(p, offsets[k], piece)


def take(p: Pointer, indices: Vector) -> Vector:
    """Loads one element at each of a vector of indices."""
    return np.concatenate([load(p, index, 1) for index in indices])


def load_strided(p: Pointer, step: int, count: Lanes, width: Lanes) -> Vector:
    """Loads `width` consecutive elements from each of the offsets 0, `step`, `2 * step` and so on."""
    return np.concatenate([load(p, k * step, width) for k in range(count)])


def store_strided(p: Pointer, step: int, v: Vector, width: Lanes) -> None:
    """Stores `width` consecutive lanes at each of the offsets 0, `step`, `2 * step` and so on."""
    for k, piece in enumerate(v.reshape(-1, width)):
        store(p, k * step, piece)


def load_at(p: Pointer, offsets: Pattern, width: Lanes) -> Vector:
    """Loads `width` consecutive elements from each of some constant offsets."""
    return np.concatenate([load(p, offset, width) for offset in offsets])


def store_at(p: Pointer, offsets: Pattern, v: Vector, width: Lanes) -> None:
    """Stores `width` consecutive lanes at each of some constant offsets."""
    for offset, piece in zip(offsets, v.reshape(-1, width)):
        store(p, offset, piece)


def prefetch(p: Pointer, index: int) -> None:
    """Hints that an element will be needed soon. This is not an access, so any index will do."""


def prefetch_far(p: Pointer, index: int) -> None:
    """Hints that an element will be needed later, so that it goes to L2 and not yet to L1."""


def splat(x: Any, dtype: DType, lanes: Lanes) -> Vector:
    """Returns a vector with a scalar in every lane."""
    return np.full(lanes, np.asarray(x).astype(dtype))  # An integer keeps its low bits.


def registers(v: Vector, count: Lanes) -> Any:
    """Returns `count` assignable copies of `v`. They stay in registers if only loops of constant length index them."""
    return [v] * count


def exchange(values: Any, pairs: Pattern) -> None:
    """Applies a sorting network to `registers`. Of each pair of indices, the first register gets the smaller lanes."""
    for a, b in zip(pairs[::2], pairs[1::2]):
        values[a], values[b] = minimum(values[a], values[b]), maximum(values[a], values[b])


def entry(pattern: Pattern, index: int) -> int:
    """Returns one item of a pattern. In a loop of constant length, that is a constant."""
    return pattern[index]


def constant(pattern: Pattern, dtype: DType) -> Vector:
    """Returns a pattern as a vector."""
    return np.array(pattern, dtype)


def shuffle(v: Vector, pattern: Pattern) -> Vector:
    """Returns the lanes of `v` that a pattern names."""
    return v[list(pattern)]


def concat(a: Vector, b: Vector) -> Vector:
    return np.concatenate([a, b])


def lookup(table: Vector, indices: Vector) -> Vector:
    """Shuffles bytes by run-time indices. Each 16 indices, all below 16, pick from the matching 16 bytes of `table`."""
    return np.take_along_axis(table.reshape(-1, 16), indices.reshape(-1, 16), 1).ravel()


def cast(v: Vector, dtype: DType) -> Vector:
    """Converts as C does: integers wrap, and floats, which must be in range, are truncated towards zero."""
    return v.astype(dtype)


def bitcast(v: Vector, dtype: DType) -> Vector:
    """Reinterprets a vector's bytes as another element type."""
    return v.view(dtype)


def saturate(v: Vector, dtype: DType) -> Vector:
    """Narrows signed integers, clamping them to the new range."""
    return np.clip(v, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def nearest(v: Vector) -> Vector:
    """Rounds floats to int32. Ties go to even.

    They must be below 2**31. Those below the range give -2**31, and NaN gives that or 0.
    """
    return np.rint(np.where(v >= -(2**31), v, -(2**31))).astype(np.int32)


def truncate(v: Vector) -> Vector:
    """Truncates floats towards zero, to int32. NaN and whatever is out of range give -2**31."""
    return np.where(np.abs(v) < 2**31, v, -(2**31)).astype(np.int32)


def where(mask: Vector, a: Vector, b: Vector) -> Vector:
    return np.where(mask, a, b)


def minimum(a: Vector, b: Vector) -> Vector:
    """Returns the smaller of each pair of lanes, and `b` where either is NaN. For scalars, write `min`."""
    return np.where(a < b, a, b)


def maximum(a: Vector, b: Vector) -> Vector:
    """Returns the larger of each pair of lanes, and `b` where either is NaN. For scalars, write `max`."""
    return np.where(a > b, a, b)


def all_of(mask: Vector) -> bool:
    return bool(mask.all())


def any_bits(v: Vector, bits: int) -> bool:
    """Whether any lane has any of these bits set. For range checks, this is cheaper than comparing."""
    return bool((v & bits).any())


def bits_of(mask: Vector) -> int:
    """Packs a mask of at most 64 lanes into an integer, with lane i in bit i."""
    return sum(1 << int(lane) for lane in np.flatnonzero(mask))


def lowest_bit(bits: int) -> int:
    """Returns the position of the lowest set bit. There must be one."""
    return (bits & -bits).bit_length() - 1


def sum_of(v: Vector) -> Any:
    """Returns the sum of the lanes. Integers wrap in their type. Floats are added half to half, until one is left."""
    if v.dtype.kind != "f":
        return int(v.sum(dtype=v.dtype))
    while half := len(v) // 2:
        v = np.concatenate([v[:half] + v[half : 2 * half], v[2 * half :]])
    return v[0]


def least_of(v: Vector) -> Any:
    """Returns the smallest lane, or NaN if any is."""
    return v.min() if v.dtype.kind == "f" else int(v.min())


def greatest_of(v: Vector) -> Any:
    """Returns the largest lane, or NaN if any is."""
    return v.max() if v.dtype.kind == "f" else int(v.max())


def quotient(a: Vector, b: Vector) -> Vector:
    """Divides signed integers, truncating towards zero. `b` must be neither 0 nor -1."""
    return (a - np.fmod(a, b)) // b


def divide_integers(a: Vector, b: Vector) -> Vector:
    """Divides integers of one type, or two such scalars, truncating. Dividing by 0 gives 0, and by -1 wraps.

    This is quick for a constant divisor. For another, `quotient` is quicker.
    """
    with np.errstate(all="ignore"):
        return (a - np.fmod(a, b)) // b


def muladd(a: Vector, b: Vector, c: Vector) -> Vector:
    """Returns `a * b + c`, rounded once or twice as the variant prefers.

    Do not use it for results that must be identical everywhere.
    """
    return a * b + c


def dot_pairs(v: Vector, weights: Pattern) -> Vector:
    """Multiplies each two neighbouring uint8 lanes by two weights from -64 to 64, and sums them to one int16."""
    return v[0::2].astype(np.int16) * np.int16(weights[0]) + v[1::2].astype(np.int16) * np.int16(weights[1])


def multiply_pairs(a: Vector, b: Vector) -> Vector:
    """Multiplies int16 lanes, and sums each two neighbouring products to one int32."""
    products = a.astype(np.int32) * b
    return products[0::2] + products[1::2]


def multiply_high(a: Vector, b: Vector) -> Vector:
    """Returns the upper half of each uint16 product."""
    return (a.astype(np.uint32) * np.asarray(b, np.uint32) >> 16).astype(np.uint16)


def multiply_q15(a: Vector, b: Vector) -> Vector:
    """Returns the int16 product `a * b / 32768`, rounded half up. `b` must not be -32768."""
    return ((a.astype(np.int32) * b + 16384) >> 15).astype(np.int16)
