"""Depthwise convolution of 8-bit NHWC maps, for any window. A work item is one output row.

Each source row is widened once to int16, less its zero point and with zeros for padding, into a line buffer. That holds
a row as blocks of WIDTH channels, each with all its pixels. A tile is `PIXELS` outputs of one block. A tap's weights
are two vectors, with zeros in the odd and in the even lanes, so that dot products of pairs need no shuffle.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import int16, int32

from ..linalg.packed_product import Place, Source, Weights
from ..simd.low_precision import dot_words
from ..simd.ops import Buffer, Pattern, Pointer, cast, concat, load, load_first, registers, shuffle, splat, store
from .requantize import Requantization, ZeroPoint, make_load_channels, make_store_results, unsigned_zero_point

PIXELS = 4
STRIP = 4 * PIXELS  # outputs that are requantised together


class LineBuffer(NamedTuple):
    data: Buffer
    width: int  # pixels, with the padding
    slots: int  # rows
    held: Buffer  # which padded row of the batch each slot has
    tap_offsets: Buffer  # for the current output row


@functools.cache
def pack_kernel(WIDTH: int) -> Callable[..., None]:
    """Returns the kernel that packs weights, less their zero points. A work item is a block of channels."""

    def pack(begin: int, end: int, w: Weights, zero_point: ZeroPoint, packed: Pointer) -> None:
        for block in range(begin, end):
            for tap in range(w.k):
                dst = packed + (block * w.k + tap) * 2 * WIDTH
                store(dst, 0, splat(0, int16, WIDTH))
                store(dst, WIDTH, splat(0, int16, WIDTH))
                src = w.data + (tap // w.columns * w.row_stride + tap % w.columns * w.column_stride)
                for lane in range(min(w.outputs - block * WIDTH, WIDTH)):
                    channel = block * WIDTH + lane
                    weight = src[channel * w.group_stride] ^ zero_point.flip
                    dst[(lane & 1) * WIDTH + lane] = weight - unsigned_zero_point(zero_point, channel)

    return pack


@functools.cache
def depthwise_kernel(LANES: int) -> Callable[..., None]:
    WIDTH = 2 * LANES
    EVEN, ODD = Pattern(range(0, WIDTH, 2)), Pattern(range(1, WIDTH, 2))
    INTERLEAVE = Pattern(lane // 2 + lane % 2 * LANES for lane in range(WIDTH))
    load_channels, store_results = make_load_channels(WIDTH), make_store_results(WIDTH)

    def widen_row(dst: Pointer, width: int, src: Source, image: int, y: int, zero_point: int) -> None:
        first = min(src.x.before, width)
        last = min(first + src.x.length, width) if 0 <= y < src.y.length else first
        for channel in range(0, src.channels, WIDTH):
            row, zeros = dst + channel * width, splat(0, int16, WIDTH)
            offset = image * src.batch_stride + y * src.y_stride + channel
            for x in range(first):
                store(row, x * WIDTH, zeros)
            for x in range(first, last):
                v = load_first(src.data, offset + (x - first) * src.x_stride, src.channels - channel, WIDTH)
                store(row, x * WIDTH, cast(v ^ src.flip, int16) - zero_point)
            for x in range(last, width):
                store(row, x * WIDTH, zeros)

    def tile(
        corner: Pointer, step: int, lines: LineBuffer, taps: int, weights: Pointer, bias: Pointer, sums: Pointer
    ) -> None:
        even, odd = registers(bias[0], PIXELS), registers(bias[1], PIXELS)
        for tap in range(taps):
            even_weights, odd_weights = (
                load(weights, 2 * tap * WIDTH, WIDTH),
                load(weights, (2 * tap + 1) * WIDTH, WIDTH),
            )
            pixel = corner + lines.tap_offsets[tap]
            for i in range(PIXELS):
                v = load(pixel, i * step, WIDTH)
                even[i], odd[i] = dot_words(even[i], v, even_weights), dot_words(odd[i], v, odd_weights)
        for i in range(PIXELS):
            store(sums, i * WIDTH, shuffle(concat(even[i], odd[i]), INTERLEAVE))

    def depthwise(
        begin: int, end: int, src: Source, weights: Pointer, e: Requantization, lines: LineBuffer, sums: Pointer
    ) -> None:
        taps, row_size = src.y.size * src.x.size, -(-src.channels // WIDTH) * WIDTH * lines.width
        step, bias = src.x.stride * WIDTH, registers(splat(0, int32, LANES), 2)
        for slot in range(lines.slots):
            lines.held[slot] = -1
        for item in range(begin, end):
            image, y = item // src.y.outputs, item % src.y.outputs
            for row in range(src.y.size):
                padded_y = y * src.y.stride + row * src.y.dilation
                slot, number = padded_y % lines.slots, (image << 32) + padded_y
                if lines.held[slot] != number:
                    lines.held[slot], zero_point = number, unsigned_zero_point(e.src_zero_point, 0)
                    widen_row(
                        lines.data + slot * row_size, lines.width, src, image, padded_y - src.y.before, zero_point
                    )
                for column in range(src.x.size):
                    lines.tap_offsets[row * src.x.size + column] = slot * row_size + column * src.x.dilation * WIDTH
            for channel in range(0, src.channels, WIDTH):
                count, block = min(src.channels - channel, WIDTH), lines.data + channel * lines.width
                both = load_channels(e, Place(0, channel, count, 0, 0, 0))
                bias[0], bias[1] = shuffle(both, EVEN), shuffle(both, ODD)
                for x in range(0, src.x.outputs, STRIP):
                    pixels = min(src.x.outputs - x, STRIP)
                    for i in range(0, pixels, PIXELS):
                        tile(
                            block + (x + i) * step,
                            step,
                            lines,
                            taps,
                            weights + 2 * channel * taps,
                            bias,
                            sums + i * WIDTH,
                        )
                    store_results(e, Place(0, channel, count, item * src.x.outputs + x, pixels, 0), sums)

    return depthwise
