"""Two-dimensional radix-2 Fourier transforms of tiles, in float64, for correlation.

A run is a column of `count` complex vectors, each a register of real parts followed by one of imaginary parts. Lanes
never mix, so transforming a run needs no shuffle. A tile is transformed along its columns, transposed, and transformed
along its columns again. The forward transform leaves its results in bit-reversed order, and the inverse expects that
order.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..simd.memory import make_prefetch
from ..simd.ops import Buffer, Pattern, Pointer, Vector, load, load_strided, muladd, shuffle, store, store_strided

Root = tuple[float, float]

_ODD_POWERS_OF_2 = 0x2AAAAAAA  # These lengths have a stage left over when stages are run in twos.


class Tile(NamedTuple):
    height: int  # Both sizes are powers of 2, and at least 8.
    width: int
    roots: Buffer  # From `roots_of_unity`, for the larger size.
    run: Buffer  # Scratch for one run of `height` complex vectors.


class Transforms(NamedTuple):
    """The kernel helpers of a transform.

    `forward` and `inverse` take `(run, count, roots)`. `scatter(tile, runs, x)` transposes `tile.run` into the columns
    of `runs` from `x` on, and `gather` does the reverse.
    """

    forward: Callable[[Pointer, int, Pointer], None]
    inverse: Callable[[Pointer, int, Pointer], None]
    scatter: Callable[[Tile, Pointer, int], None]
    gather: Callable[[Tile, Pointer, int], None]


def roots_of_unity(count: int) -> np.ndarray:
    """Returns the twiddle factors as (real, imaginary) pairs.

    Entry `half + k` belongs to butterfly k of the stage whose pairs are `half` apart.
    """
    angles = np.concatenate([[0], *(np.arange(1 << power) / (1 << power) for power in range(count.bit_length() - 1))])
    return np.stack([np.cos(np.pi * angles), -np.sin(np.pi * angles)], 1)


def _root(roots: Pointer, k: int) -> Root:
    return roots[2 * k], roots[2 * k + 1]


@functools.cache
def make_transforms(lanes: int) -> Transforms:
    V = lanes // 2
    STEP = lanes
    prefetch = make_prefetch(V * STEP, 8)
    PREFETCH_DISTANCE = 16 // V * STEP
    TRANSPOSED = Pattern(np.arange(V * V).reshape(V, V).T.ravel().tolist())

    def load_complex(p: Pointer) -> tuple[Vector, Vector]:
        return load(p, 0, V), load(p, V, V)

    def store_complex(p: Pointer, real: Vector, imaginary: Vector) -> None:
        store(p, 0, real)
        store(p, V, imaginary)

    def forward_butterfly(
        a: Vector, b: Vector, c: Vector, d: Vector, root: Root
    ) -> tuple[Vector, Vector, Vector, Vector]:
        """Returns the sum of `a + bi` and `c + di`, and their difference times the root."""
        cosine, sine = root
        p = a - c
        q = b - d
        return a + c, b + d, muladd(q, -sine, p * cosine), muladd(p, sine, q * cosine)

    def inverse_butterfly(
        a: Vector, b: Vector, c: Vector, d: Vector, root: Root
    ) -> tuple[Vector, Vector, Vector, Vector]:
        """Returns `a + bi` plus and minus the product of `c + di` and the root's conjugate."""
        cosine, sine = root
        p = muladd(d, sine, c * cosine)
        q = muladd(c, -sine, d * cosine)
        return a + p, b + q, a - p, b - q

    def adjacent_stage(run: Pointer, count: int) -> None:
        """Runs the stage whose pairs are adjacent. Its root is 1, so it serves both directions."""
        for offset in range(0, count * STEP, 2 * STEP):
            a, b = load_complex(run + offset)
            c, d = load_complex(run + (offset + STEP))
            store_complex(run + offset, a + c, b + d)
            store_complex(run + (offset + STEP), a - c, b - d)

    def make_two_stages(FORWARD: bool) -> Callable[[Pointer, int, int, Pointer], None]:
        """Returns a helper that runs two stages in one pass over memory."""

        def stages(run: Pointer, count: int, quarter: int, roots: Pointer) -> None:
            gap = quarter * STEP
            for k in range(quarter):
                inner = _root(roots, quarter + k)
                first = _root(roots, 2 * quarter + k)
                second = _root(roots, 3 * quarter + k)
                for offset in range(k * STEP, count * STEP, 4 * gap):
                    p = run + offset
                    a, b = load_complex(p)
                    c, d = load_complex(p + gap)
                    e, f = load_complex(p + 2 * gap)
                    g, h = load_complex(p + 3 * gap)
                    if FORWARD:
                        a, b, e, f = forward_butterfly(a, b, e, f, first)
                        c, d, g, h = forward_butterfly(c, d, g, h, second)
                        a, b, c, d = forward_butterfly(a, b, c, d, inner)
                        e, f, g, h = forward_butterfly(e, f, g, h, inner)
                    else:
                        a, b, c, d = inverse_butterfly(a, b, c, d, inner)
                        e, f, g, h = inverse_butterfly(e, f, g, h, inner)
                        a, b, e, f = inverse_butterfly(a, b, e, f, first)
                        c, d, g, h = inverse_butterfly(c, d, g, h, second)
                    store_complex(p, a, b)
                    store_complex(p + gap, c, d)
                    store_complex(p + 2 * gap, e, f)
                    store_complex(p + 3 * gap, g, h)

        return stages

    two_forward = make_two_stages(True)
    two_inverse = make_two_stages(False)

    def forward(run: Pointer, count: int, roots: Pointer) -> None:
        quarter = count >> 2
        while quarter:
            two_forward(run, count, quarter, roots)
            quarter >>= 2
        if count & _ODD_POWERS_OF_2:
            adjacent_stage(run, count)

    def inverse(run: Pointer, count: int, roots: Pointer) -> None:
        quarter = 1
        if count & _ODD_POWERS_OF_2:
            adjacent_stage(run, count)
            quarter = 2
        while quarter < count:
            two_inverse(run, count, quarter, roots)
            quarter <<= 2

    def transpose(dst: Pointer, source: Pointer) -> None:
        for part in range(0, STEP, V):
            store_strided(dst + part, STEP, shuffle(load_strided(source + part, STEP, V, V), TRANSPOSED), V)

    def scatter(tile: Tile, runs: Pointer, x: int) -> None:
        for y in range(0, tile.height, V):
            offset = (y // V * (tile.width + 1) + x) * STEP
            prefetch(runs, offset + PREFETCH_DISTANCE * (tile.width + 1))
            transpose(runs + offset, tile.run + y * STEP)

    def gather(tile: Tile, runs: Pointer, x: int) -> None:
        for y in range(0, tile.height, V):
            offset = (y // V * (tile.width + 1) + x) * STEP
            prefetch(runs, offset + PREFETCH_DISTANCE * (tile.width + 1))
            transpose(tile.run + y * STEP, runs + offset)

    return Transforms(forward, inverse, scatter, gather)
