"""A fully connected layer for a single row, as in decoding, on the weights that conv_direct.py takes.

Each weight is read once, so memory is the limit, and one core draws more from it by several streams than by one. A work
item is therefore up to `STREAMS` whole panels side by side. A last one takes the narrower panels. Each sum is the same
chain of multiply-adds as in conv_direct.py.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..linalg.pack import PanelWidths, first_channel, panel_width
from ..runtime.atomics import flush_denormals, keep_denormals
from ..simd.ops import Buffer, Pointer, load, muladd, registers, splat, store
from .epilogue import Epilogue, activate

STREAMS = 4


class VectorProduct(NamedTuple):
    src: Buffer
    weights: Buffer
    residual: Buffer
    out: Buffer
    k: int
    outputs: int  # at least a whole panel
    item_panels: int


@functools.cache
def vector_product_kernel(widths: PanelWidths) -> Callable[..., None]:
    """Returns the kernel, whose `sums` is scratch for `STREAMS` panels."""
    NR, NR_HALF, LANES = widths

    def multiply_whole_panels(p: VectorProduct, first: int, count: int, sums: Pointer) -> None:
        starts, totals = registers(0, STREAMS), registers(splat(0, float32, NR), STREAMS)
        for n in range(STREAMS):  # Spare streams repeat the last panel.
            starts[n] = (first + min(n, count - 1)) * NR * p.k
        for k in range(p.k):
            for n in range(STREAMS):
                totals[n] = muladd(load(p.weights + starts[n], k * NR, NR), p.src[k], totals[n])
        for n in range(STREAMS):
            store(sums, n * NR, totals[n])

    def multiply_register(p: VectorProduct, start: int, width: int, sums: Pointer) -> None:
        total = splat(0, float32, LANES)
        for k in range(p.k):
            total = muladd(load(p.weights, start + k * width, LANES), p.src[k], total)
        store(sums, 0, total)

    def finish(p: VectorProduct, channel: int, count: int, sums: Pointer, epilogue: Epilogue) -> None:
        for x in range(0, count, LANES):
            at = channel + x
            v = muladd(load(sums, x, LANES), load(epilogue.scale, at, LANES), load(epilogue.bias, at, LANES))
            if epilogue.has_residual:
                v = v + load(p.residual, at, LANES)
            store(p.out, at, activate(v, epilogue))

    def vector_product(begin: int, end: int, p: VectorProduct, epilogue: Epilogue, sums: Pointer) -> None:
        whole = p.outputs // NR
        flush_denormals()
        for item in range(begin, end):
            first = item * p.item_panels
            if first < whole:
                multiply_whole_panels(p, first, min(whole - first, p.item_panels), sums)
                finish(p, first * NR, min(whole - first, p.item_panels) * NR, sums, epilogue)
                continue
            n = whole * NR
            while n < p.outputs:
                width = panel_width(p.outputs - n, NR, NR_HALF, LANES)
                for column in range(0, width, LANES):
                    multiply_register(p, n * p.k + column, width, sums)
                    finish(p, first_channel(n, column, width, p.outputs, LANES), LANES, sums, epilogue)
                n += width
        keep_denormals()

    return vector_product
