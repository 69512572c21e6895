"""Two-dimensional Fourier transforms of tiles, in float64, for correlating.

A run is a column of `count` complex vectors, each a register of real parts and then one of imaginary parts. Lanes never
mix, so a transform down a run needs no shuffle. A tile is transformed down, transposed, and transformed down again.
The forward transform leaves its results in bit-reversed order, and the inverse takes them so.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..simd.memory import make_prefetch
from ..simd.ops import Buffer, Pattern, Pointer, Vector, load, load_strided, muladd, shuffle, store, store_strided

Root = tuple[float, float]


class Tile(NamedTuple):
    height: int  # powers of 2, and at least 8
    width: int
    roots: Buffer  # from `roots_of_unity`, for the longer side
    run: Buffer  # scratch, for `height`


class Transforms(NamedTuple):
    forward: Callable[[Pointer, int, Pointer], None]  # (run, count, roots)
    inverse: Callable[[Pointer, int, Pointer], None]
    scatter: Callable[[Tile, Pointer, int], None]  # (tile, runs, x): the tile's own run into columns x on of the runs
    gather: Callable[[Tile, Pointer, int], None]  # and back


def roots_of_unity(count: int) -> np.ndarray:
    """Entry `half + k` is the root for butterfly k of a stage whose pairs are `half` apart."""
    angles = np.concatenate([[0], *(np.arange(1 << power) / (1 << power) for power in range(count.bit_length() - 1))])
    return np.stack([np.cos(np.pi * angles), -np.sin(np.pi * angles)], 1)


def _root(roots: Pointer, k: int) -> Root:
    return roots[2 * k], roots[2 * k + 1]


@functools.cache
def transforms(lanes: int) -> Transforms:
    V, STEP = lanes // 2, lanes
    fetch, AHEAD = make_prefetch(V * STEP, 8), 16 // V * STEP
    TRANSPOSED = Pattern(np.arange(V * V).reshape(V, V).T.ravel().tolist())

    def get(at: Pointer) -> tuple[Vector, Vector]:
        return load(at, 0, V), load(at, V, V)

    def put(at: Pointer, real: Vector, imaginary: Vector) -> None:
        store(at, 0, real)
        store(at, V, imaginary)

    def split(a: Vector, b: Vector, c: Vector, d: Vector, root: Root) -> tuple[Vector, Vector, Vector, Vector]:
        (cosine, sine), p, q = root, a - c, b - d
        return a + c, b + d, muladd(q, -sine, p * cosine), muladd(p, sine, q * cosine)

    def merge(a: Vector, b: Vector, c: Vector, d: Vector, root: Root) -> tuple[Vector, Vector, Vector, Vector]:
        cosine, sine = root
        p, q = muladd(d, sine, c * cosine), muladd(c, -sine, d * cosine)
        return a + p, b + q, a - p, b - q

    def neighbours(run: Pointer, count: int) -> None:
        """The stage whose root is 1, which is its own inverse."""
        for at in range(0, count * STEP, 2 * STEP):
            (a, b), (c, d) = get(run + at), get(run + (at + STEP))
            put(run + at, a + c, b + d)
            put(run + (at + STEP), a - c, b - d)

    def two_stages(FORWARD: bool) -> Callable[[Pointer, int, int, Pointer], None]:
        def stages(run: Pointer, count: int, quarter: int, roots: Pointer) -> None:
            gap = quarter * STEP
            for k in range(quarter):
                near, first = _root(roots, quarter + k), _root(roots, 2 * quarter + k)
                second = _root(roots, 3 * quarter + k)
                for at in range(k * STEP, count * STEP, 4 * gap):
                    p = run + at
                    (a, b), (c, d), (e, f), (g, h) = get(p), get(p + gap), get(p + 2 * gap), get(p + 3 * gap)
                    if FORWARD:
                        (a, b, e, f), (c, d, g, h) = split(a, b, e, f, first), split(c, d, g, h, second)
                        (a, b, c, d), (e, f, g, h) = split(a, b, c, d, near), split(e, f, g, h, near)
                    else:
                        (a, b, c, d), (e, f, g, h) = merge(a, b, c, d, near), merge(e, f, g, h, near)
                        (a, b, e, f), (c, d, g, h) = merge(a, b, e, f, first), merge(c, d, g, h, second)
                    put(p, a, b)
                    put(p + gap, c, d)
                    put(p + 2 * gap, e, f)
                    put(p + 3 * gap, g, h)

        return stages

    two_forward, two_inverse = two_stages(True), two_stages(False)

    def forward(run: Pointer, count: int, roots: Pointer) -> None:
        quarter = count >> 2
        while quarter:
            two_forward(run, count, quarter, roots)
            quarter >>= 2
        if count & 0x2AAAAAAA:
            neighbours(run, count)

    def inverse(run: Pointer, count: int, roots: Pointer) -> None:
        quarter = 1
        if count & 0x2AAAAAAA:
            neighbours(run, count)
            quarter = 2
        while quarter < count:
            two_inverse(run, count, quarter, roots)
            quarter <<= 2

    def transpose(to: Pointer, source: Pointer) -> None:
        for part in range(0, STEP, V):
            store_strided(to + part, STEP, shuffle(load_strided(source + part, STEP, V, V), TRANSPOSED), V)

    def scatter(tile: Tile, runs: Pointer, x: int) -> None:
        for y in range(0, tile.height, V):
            at = (y // V * (tile.width + 1) + x) * STEP
            fetch(runs, at + AHEAD * (tile.width + 1))
            transpose(runs + at, tile.run + y * STEP)

    def gather(tile: Tile, runs: Pointer, x: int) -> None:
        for y in range(0, tile.height, V):
            at = (y // V * (tile.width + 1) + x) * STEP
            fetch(runs, at + AHEAD * (tile.width + 1))
            transpose(tile.run + y * STEP, runs + at)

    return Transforms(forward, inverse, scatter, gather)
