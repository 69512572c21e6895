"""The ops on 8-bit and 16-bit numbers that optional CPU features have instructions for.

As in ops.py, each body is the op's definition. All but the tile ops also have a portable form. A float16 or a bfloat16
is held as its bits, in a uint16.
"""

import threading

import numpy as np

from .ops import DType, Pointer, Vector

TILE_ROWS, TILE_ROW_BYTES = 16, 64

_tiles = threading.local()


def dot_quads(sums: Vector, a: Vector, b: Vector) -> Vector:
    """Adds the products of four neighbouring bytes to each int32 lane. `a` is uint8 or int8, and `b` is int8."""
    return sums + (a.astype(np.int32) * b).reshape(-1, 4).sum(1, dtype=np.int32)


def dot_light_quads(sums: Vector, a: Vector, b: Vector) -> Vector:
    """Does what `dot_quads` does for a uint8 `a`, and sooner. No pair in `b` may have a sum beyond 128 in size.

    Two products then fit an int16, so x86's `pmaddubsw` cannot saturate.
    """
    return dot_quads(sums, a, b)


def dot_words(sums: Vector, a: Vector, b: Vector) -> Vector:
    """Adds the products of two neighbouring int16s to each int32 lane."""
    return sums + (a.astype(np.int32) * b).reshape(-1, 2).sum(1, dtype=np.int32)


def dot_octets(sums: Vector, a: Vector, b: Vector) -> Vector:
    """Adds a 2 by 2 product to four int32 lanes. `a` has two rows of 8 uint8s, and `b` two columns of 8 int8s."""
    return sums + (a.reshape(2, 8).astype(np.int32) @ b.reshape(2, 8).T).ravel()


def _from_bfloat(bits: Vector) -> Vector:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def dot_bfloat_pairs(sums: Vector, a: Vector, b: Vector) -> Vector:
    """Adds the products of two neighbouring bfloat16s to each float32 lane. Denormals may count as 0."""
    products = _from_bfloat(a) * _from_bfloat(b)
    return sums + products[1::2] + products[0::2]


def widen_half(bits: Vector) -> Vector:
    """Converts float16 to float32."""
    return bits.view(np.float16).astype(np.float32)


def narrow_half(v: Vector) -> Vector:
    """Converts float32 to the nearest float16, with ties to even."""
    with np.errstate(over="ignore"):
        return v.astype(np.float16).view(np.uint16)


def lookup_256(table: Pointer, indices: Vector) -> Vector:
    """Returns the bytes at some uint8 indices of a table of 256."""
    return table.span(0, 256)[indices]


def configure_tiles() -> None:
    """Gives this thread AMX's eight tile registers, each of 16 rows of 64 bytes."""
    _tiles.registers = np.zeros((8, TILE_ROWS, TILE_ROW_BYTES), np.uint8)


def release_tiles() -> None:
    """Ends the use of the tiles, so that the OS need not save them."""
    del _tiles.registers


def load_tile(tile: int, p: Pointer, stride: int) -> None:
    """Loads a tile, whose number is a constant, from rows that are `stride` elements apart."""
    for row, data in enumerate(_tiles.registers[tile]):
        data[:] = p.span(row * stride, TILE_ROW_BYTES // p.array.itemsize).view(np.uint8)


def store_tile(tile: int, p: Pointer, stride: int) -> None:
    for row, data in enumerate(_tiles.registers[tile]):
        p.span(row * stride, TILE_ROW_BYTES // p.array.itemsize).view(np.uint8)[:] = data


def multiply_tiles(sums: int, a: int, b: int, dtype: DType) -> None:
    """Adds a product to a tile of int32 sums, as `dot_quads` would, or of float32 ones, as `dot_bfloat_pairs` would.

    Row r of `b` has a group of four bytes for each column, which go with group r of each row of `a`.
    """
    left, right = _tiles.registers[a], _tiles.registers[b]
    if np.dtype(dtype) == np.float32:
        left, right = _from_bfloat(left.view(np.uint16)), _from_bfloat(right.view(np.uint16))
    else:
        left, right = left.astype(np.int32), right.view(np.int8).astype(np.int32)
    groups = TILE_ROWS, TILE_ROWS, -1
    _tiles.registers[sums].view(dtype)[...] += np.einsum("mrk,rnk->mn", left.reshape(groups), right.reshape(groups))
