"""Matrix products and convolutions on the microkernels of microkernel_dot.py.

The rows of A are output pixels, and K runs over a window's rows, its columns and then the channels, in bytes. A work
item is `mc` pixels by `nc` outputs of one group. It gathers its pixels' windows into scratch, with the padding filled
in, and then takes each panel of B through all of them.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int8, int16, int32, int64, uint8

from ..simd.half import narrow_bfloat
from ..simd.low_precision import configure_tiles, release_tiles
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    all_of,
    bitcast,
    cast,
    concat,
    constant,
    load,
    load_first,
    minimum,
    registers,
    shuffle,
    splat,
    store,
    store_first,
    take,
    where,
)
from .microkernel_dot import DotMicrokernel, TileOperands

ROW_SLACK = 64  # bytes after the packed rows, which their last vector may overrun


class ProductAxis(NamedTuple):
    """One axis of a window: tap t of output i reads position `i * stride + t * dilation - before` of `length`."""

    length: int = 1
    outputs: int = 1
    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0


class Source(NamedTuple):
    """Maps whose channels are dense. Sizes and strides count bytes."""

    data: Buffer
    group_stride: int
    batch_stride: int
    y_stride: int
    x_stride: int
    channels: int
    extent: int  # how far from `data` it may be read
    y: ProductAxis
    x: ProductAxis
    padding: Buffer  # the byte that lies outside a map
    flip: int  # 0x80 if the microkernel wants the other signedness, or else 0


class Panels(NamedTuple):
    """B as `pack_kernel` leaves it. Each has a part for every panel of every group."""

    data: Buffer
    column_sums: Buffer
    order: Buffer


class Blocking(NamedTuple):
    pixels: int
    outputs: int  # of one group
    k: int
    padded_k: int
    a_stride: int
    mc: int
    nc: int


class Place(NamedTuple):
    """Which sums an epilogue is given."""

    group: int
    first_output: int
    outputs: int
    first_pixel: int = 0
    pixels: int = 0
    first_row: int = 0  # of the work item


class Epilogue(NamedTuple):
    """The helpers that make results from sums. Each first takes the kernel's record of arguments for them."""

    see_rows: Callable[..., None]  # (rows, count, blocking), once they are packed
    start_panel: Callable[..., None]  # (place, column sums, k, start) fills the row of sums that tiles start from
    finish: Callable[..., None]  # (place, sums)


def ignore_rows(arguments: Any, rows: Pointer, count: int, blocking: Blocking) -> None:
    pass


@functools.cache
def _make_pack_rows(BYTES: int) -> Callable[..., None]:
    """Returns the function that gathers windows. Each run may overrun its end, which the next one overwrites."""

    def copy_run(dst: Pointer, src: Source, offset: int, length: int) -> None:
        if offset + length + BYTES <= src.extent:
            for i in range(0, length, BYTES):
                store(dst, i, load(src.data, offset + i, BYTES) ^ src.flip)
        else:
            for i in range(0, length, BYTES):
                store(dst, i, load_first(src.data, offset + i, length - i, BYTES) ^ src.flip)

    def fill(dst: Pointer, length: int, byte: int) -> None:
        for i in range(0, length, BYTES):
            store(dst, i, splat(byte, uint8, BYTES))

    def pack_window(dst: Pointer, src: Source, corner: int, top: int, left: int) -> None:
        is_inside = left >= 0 and left + src.x.size <= src.x.length
        taps = src.x.size if is_inside and src.x.dilation == 1 and src.x_stride == src.channels else 1
        run = taps * src.channels
        for row in range(src.y.size):
            y, column = row * src.y.dilation, 0
            while column < src.x.size:
                x = column * src.x.dilation
                if 0 <= top + y < src.y.length and 0 <= left + x < src.x.length:
                    copy_run(dst, src, corner + y * src.y_stride + x * src.x_stride, run)
                else:
                    fill(dst, run, src.padding[0] ^ src.flip)
                dst, column = dst + run, column + taps

    def pack_rows(rows: Pointer, src: Source, group: int, first: int, count: int, p: Blocking) -> None:
        line, x = first // src.x.outputs, first % src.x.outputs
        image, y = line // src.y.outputs, line % src.y.outputs
        for _ in range(count):
            top, left = y * src.y.stride - src.y.before, x * src.x.stride - src.x.before
            corner = group * src.group_stride + image * src.batch_stride + top * src.y_stride + left * src.x_stride
            if p.k == src.channels and 0 <= top < src.y.length and 0 <= left < src.x.length:
                copy_run(rows, src, corner, p.k)
            else:
                pack_window(rows, src, corner, top, left)
            fill(rows + p.k, p.padded_k - p.k, 0)
            rows, x = rows + p.a_stride, x + 1
            if x == src.x.outputs:
                x, y = 0, y + 1
                if y == src.y.outputs:
                    y, image = 0, image + 1

    return pack_rows


def _do_nothing() -> None:
    pass


@functools.cache
def product_kernel(microkernel: DotMicrokernel, lanes: int, epilogue: Epilogue) -> Callable[..., None]:
    MR, SHORT_MR, NR = microkernel.mr, microkernel.mr // 2, microkernel.nr
    tall_tile, short_tile = (microkernel.make_tile(microkernel, rows) for rows in (MR, SHORT_MR))
    enter, leave = (configure_tiles, release_tiles) if microkernel.uses_tiles else (_do_nothing, _do_nothing)
    pack_rows, (see_rows, start_panel, finish) = _make_pack_rows(4 * lanes), epilogue
    SORTS = int(microkernel.sorts_steps)

    def multiply(
        begin: int,
        end: int,
        src: Source,
        weights: Panels,
        p: Blocking,
        arguments: Any,
        rows: Pointer,
        start: Pointer,
        sums: Pointer,
    ) -> None:
        m_blocks, n_blocks, panel_count = -(-p.pixels // p.mc), -(-p.outputs // p.nc), -(-p.outputs // NR)
        enter()
        for item in range(begin, end):
            group, top = item // (m_blocks * n_blocks), item // n_blocks % m_blocks * p.mc
            first, mc = item % n_blocks * p.nc, min(p.pixels - top, p.mc)
            if item == begin or not first:  # Otherwise the item before had the same pixels.
                pack_rows(rows, src, group, top, mc, p)
                see_rows(arguments, rows, mc, p)
            prefetch_stride = -(-NR // -(-mc // MR))
            for j in range(first, min(first + p.nc, p.outputs), NR):
                panel, outputs = group * panel_count + j // NR, min(p.outputs - j, NR)
                b, order = weights.data + panel * NR * p.padded_k, weights.order + SORTS * panel * (1 + p.padded_k // 4)
                upcoming = weights.data + (panel + 1 if j + NR < p.outputs else group * panel_count) * NR * p.padded_k
                start_panel(arguments, Place(group, j, outputs, 0, 0, 0), weights.column_sums + panel * NR, p.k, start)
                for i in range(0, mc, MR):
                    a = rows + i * p.a_stride
                    operands = TileOperands(a, p.a_stride, b, p.padded_k, order, upcoming, prefetch_stride, start, sums)
                    if mc - i > SHORT_MR:
                        tall_tile(operands)
                    else:
                        short_tile(operands)
                    finish(arguments, Place(group, j, outputs, top + i, min(mc - i, MR), i), sums)
                    upcoming = upcoming + prefetch_stride * p.padded_k
        leave()

    return multiply


class Weights(NamedTuple):
    """B before it is packed. Strides count elements."""

    data: Buffer
    group_stride: int
    output_stride: int
    row_stride: int
    column_stride: int
    channel_stride: int
    outputs: int
    columns: int
    channels: int
    k: int  # elements
    steps: int  # groups of bytes, with the padding
    flip: int  # 0x80 for uint8, which is packed as int8


def _as_signed(v: Vector, flip: int) -> Vector:
    return bitcast(v ^ flip, int8)


def _as_bfloat(v: Vector, flip: int) -> Vector:
    return bitcast(narrow_bfloat(v), int16)


def _make_join(count: int) -> Callable[[Pointer, int], Vector]:
    """Returns a function that puts so many registers end to end, from a first one on."""
    if count == 1:
        return lambda parts, first: parts[first]
    HALF, join_half = count // 2, _make_join(count // 2)
    return lambda parts, first: concat(join_half(parts, first), join_half(parts, first + HALF))


@functools.cache
def pack_kernel(NR: int, GROUP: int, is_float: bool, SORTS: bool) -> Callable[..., None]:
    """Returns the kernel that packs B, from bytes or from float32. A work item is one panel."""
    ELEMENT, convert = (int16, _as_bfloat) if is_float else (int8, _as_signed)
    COUNT = GROUP // np.dtype(ELEMENT).itemsize
    STEP = COUNT * NR
    LANES, INTERLEAVE = Pattern(range(NR)), Pattern(i // COUNT + i % COUNT * NR for i in range(STEP))

    join = _make_join(COUNT)

    def is_light(staged: Pointer, first: int) -> bool:
        pair = cast(staged[first], int16) + cast(staged[first + 1], int16)
        return all_of(abs(pair) <= 128)

    def pack(begin: int, end: int, w: Weights, data: Pointer, column_sums: Pointer, order: Pointer) -> None:
        panel_count, staged = -(-w.outputs // NR), registers(splat(0, ELEMENT, NR), COUNT)
        for panel in range(begin, end):
            first = panel % panel_count * NR
            base, count = w.data + (panel // panel_count * w.group_stride + first * w.output_stride), w.outputs - first
            offsets, exists = (
                minimum(constant(LANES, int64), count - 1) * w.output_stride,
                constant(LANES, int64) < count,
            )
            total, light, row, column, channel = splat(0, int32, NR), 0, 0, 0, 0
            for step in range(w.steps):
                for element in range(COUNT):
                    v = splat(0, ELEMENT, NR)
                    if step * COUNT + element < w.k:
                        at = base + (row * w.row_stride + column * w.column_stride + channel * w.channel_stride)
                        raw = load(at, 0, NR) if w.output_stride == 1 and count >= NR else take(at, offsets)
                        v, channel = where(exists, convert(raw, w.flip), v), channel + 1
                        if channel == w.channels:
                            channel, column = 0, column + 1
                            if column == w.columns:
                                column, row = 0, row + 1
                    staged[element] = v
                    total = total + cast(v, int32)
                interleaved = shuffle(join(staged, 0), INTERLEAVE)
                store(data, (panel * w.steps + step) * GROUP * NR, bitcast(interleaved, int8))
                if SORTS:  # Light steps fill the list from its start, and the others from its end.
                    goes_first = is_light(staged, 0) and is_light(staged, 2)
                    order[panel * (1 + w.steps) + (1 + light if goes_first else w.steps - step + light)] = 4 * step
                    light += goes_first
            store(column_sums, panel * NR, total)
            if SORTS:
                order[panel * (1 + w.steps)] = light

    return pack


class PlainResult(NamedTuple):
    data: Buffer
    group_stride: int
    stride: int


@functools.cache
def plain_epilogue(NR: int) -> Epilogue:
    """Returns the epilogue that stores float32 sums as they are."""

    def start_panel(out: Any, place: Place, column_sums: Pointer, k: int, start: Pointer) -> None:
        store(start, 0, splat(0, float32, NR))

    def finish(out: PlainResult, place: Place, sums: Pointer) -> None:
        dst = out.data + (place.group * out.group_stride + place.first_pixel * out.stride + place.first_output)
        for i in range(place.pixels):
            store_first(dst, i * out.stride, place.outputs, load(sums, i * NR, NR))

    return Epilogue(ignore_rows, start_panel, finish)
