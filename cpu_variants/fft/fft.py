"""Mixed-radix Fourier transforms in float32, by Stockham's algorithm, which needs no bit reversal.

A work item is `LANES` transforms, one in each lane, so no pass shuffles. They are gathered into scratch as complex
vectors, each a register of real parts followed by one of imaginary parts. Every pass goes from one half of the scratch
to the other. An inverse transform is the forward one, between two conjugations.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..common.strides import find_rows
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    concat,
    gather,
    load,
    muladd,
    prefetch,
    registers,
    scatter,
    shuffle,
    splat,
    store,
)

_PREFETCH_ELEMENTS = 8


class Signals(NamedTuple):
    """The sources or the results of some transforms."""

    data: Buffer
    step: int  # from one element to the next
    elements: int  # A source is padded with zeros, and a result is cut
    components: int  # 1 for real numbers, or 2


class Transform(NamedTuple):
    length: int
    roots: Buffer  # exp(-2 pi i k / length) for each k, in pairs
    sign: float  # -1 for an inverse
    scale: float


class Batch(NamedTuple):
    """Where each transform starts: the arguments of `find_rows`, for the sources and then the results."""

    size: int
    layout: Buffer
    axes: int


class Pass(NamedTuple):
    src: Pointer
    dst: Pointer
    groups: int  # of butterflies that share their twiddle factors
    stride: int  # the butterflies in a group, which is the product of the earlier radices
    roots: Pointer


def _rotate(real: Vector, imaginary: Vector, roots: Pointer, k: int) -> tuple[Vector, Vector]:
    cosine, sine = roots[2 * k], roots[2 * k + 1]
    return muladd(imaginary, -sine, real * cosine), muladd(real, sine, imaginary * cosine)


@functools.cache
def _make_run_pass(LANES: int) -> Callable[[Pass, int], None]:
    def read(p: Pass, index: int) -> tuple[Vector, Vector]:
        return load(p.src, 2 * LANES * index, LANES), load(p.src, 2 * LANES * index + LANES, LANES)

    def write(p: Pass, index: int, real: Vector, imaginary: Vector) -> None:
        store(p.dst, 2 * LANES * index, real)
        store(p.dst, 2 * LANES * index + LANES, imaginary)

    def write_rotated(p: Pass, index: int, real: Vector, imaginary: Vector, k: int) -> None:
        real, imaginary = _rotate(real, imaginary, p.roots, k)
        write(p, index, real, imaginary)

    def radix_2(p: Pass, first: int, out: int, twiddle: int) -> None:
        a, b = read(p, first)
        c, d = read(p, first + p.groups * p.stride)
        write(p, out, a + c, b + d)
        write_rotated(p, out + p.stride, a - c, b - d, twiddle)

    def radix_4(p: Pass, first: int, out: int, twiddle: int) -> None:
        gap = p.groups * p.stride
        a, b = read(p, first)
        c, d = read(p, first + gap)
        e, f = read(p, first + 2 * gap)
        g, h = read(p, first + 3 * gap)
        a, b, e, f = a + e, b + f, a - e, b - f
        c, d, g, h = c + g, d + h, c - g, d - h
        write(p, out, a + c, b + d)
        write_rotated(p, out + p.stride, e + h, f - g, twiddle)
        write_rotated(p, out + 2 * p.stride, a - c, b - d, 2 * twiddle)
        write_rotated(p, out + 3 * p.stride, e - h, f + g, 3 * twiddle)

    def odd_radix(p: Pass, radix: int, first: int, out: int, twiddle: int) -> None:
        """Makes the results t and `radix - t` together, from the sums and differences of opposite elements."""
        gap, zero = p.groups * p.stride, splat(0, float32, LANES)
        for t in range(radix // 2 + 1):
            even_real, even_imaginary = read(p, first)
            odd_real, odd_imaginary, angle = zero, zero, 0
            for u in range(1, radix // 2 + 1):
                angle = angle + t if angle + t < radix else angle + t - radix
                cosine, sine = p.roots[2 * angle * gap], p.roots[2 * angle * gap + 1]
                a, b = read(p, first + u * gap)
                c, d = read(p, first + (radix - u) * gap)
                even_real, even_imaginary = muladd(a + c, cosine, even_real), muladd(b + d, cosine, even_imaginary)
                odd_real, odd_imaginary = muladd(d - b, sine, odd_real), muladd(a - c, sine, odd_imaginary)
            write_rotated(p, out + t * p.stride, even_real + odd_real, even_imaginary + odd_imaginary, t * twiddle)
            if t:
                real, imaginary = even_real - odd_real, even_imaginary - odd_imaginary
                write_rotated(p, out + (radix - t) * p.stride, real, imaginary, (radix - t) * twiddle)

    def run_pass(p: Pass, radix: int) -> None:
        for start in range(0, p.groups * p.stride, p.stride):
            if radix == 4:
                for q in range(p.stride):
                    radix_4(p, start + q, 4 * start + q, start)
            elif radix == 2:
                for q in range(p.stride):
                    radix_2(p, start + q, 2 * start + q, start)
            else:
                for q in range(p.stride):
                    odd_radix(p, radix, start + q, radix * start + q, start)

    return run_pass


@functools.cache
def fft_kernel(LANES: int) -> Callable[..., None]:
    """Returns the kernel. `radices` ends with a 0, and `scratch` holds twice the length in complex vectors."""
    REAL, IMAGINARY = Pattern(range(0, 2 * LANES, 2)), Pattern(range(1, 2 * LANES, 2))
    INTERLEAVED = Pattern(lane // 2 + lane % 2 * LANES for lane in range(2 * LANES))
    run_pass = _make_run_pass(LANES)

    def read_signals(src: Signals, starts: Pointer, t: Transform, vectors: Pointer) -> None:
        for i in range(t.length):
            real = imaginary = splat(0, float32, LANES)
            prefetch(src.data, starts[0] + (i + _PREFETCH_ELEMENTS) * src.step)
            if i < src.elements and src.components == 2:
                pairs = gather(src.data + i * src.step, starts, LANES, 2)
                real, imaginary = shuffle(pairs, REAL), shuffle(pairs, IMAGINARY) * t.sign
            elif i < src.elements:
                real = gather(src.data + i * src.step, starts, LANES, 1)
            store(vectors, 2 * LANES * i, real)
            store(vectors, 2 * LANES * i + LANES, imaginary)

    def write_signals(out: Signals, starts: Pointer, t: Transform, vectors: Pointer) -> None:
        for i in range(out.elements):
            real = load(vectors, 2 * LANES * i, LANES) * t.scale
            prefetch(out.data, starts[0] + (i + _PREFETCH_ELEMENTS) * out.step)
            if out.components == 2:
                imaginary = load(vectors, 2 * LANES * i + LANES, LANES) * (t.scale * t.sign)
                scatter(out.data + i * out.step, starts, shuffle(concat(real, imaginary), INTERLEAVED), 2)
            else:
                scatter(out.data + i * out.step, starts, real, 1)

    def fft(
        begin: int, end: int, src: Signals, out: Signals, batch: Batch, t: Transform, radices: Pointer, scratch: Pointer
    ) -> None:
        rows, src_starts, out_starts = registers(0, 2), registers(0, LANES), registers(0, LANES)
        for item in range(begin, end):
            for lane in range(LANES):  # Spare lanes repeat the last transform.
                find_rows(min(item * LANES + lane, batch.size - 1), batch.layout, batch.axes, 2, rows)
                src_starts[lane], out_starts[lane] = rows[0], rows[1]
            current, other = scratch, scratch + 2 * LANES * t.length
            read_signals(src, src_starts, t, current)
            stride, index = 1, 0
            while radices[index]:
                radix = radices[index]
                run_pass(Pass(current, other, t.length // (stride * radix), stride, t.roots), radix)
                current, other = other, current
                stride, index = stride * radix, index + 1
            write_signals(out, out_starts, t, current)

    return fft
