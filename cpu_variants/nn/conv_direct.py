"""Direct convolution, of which a pointwise or fully connected layer is the case of one tap. Channels are last.

A tile is some output pixels by one panel of output channels. It reads the source in place: each pixel has a start, and
its taps are a few dense runs at fixed offsets from there. The source is already padded. A work item is a block of
pixels by a block of channels, of one group. Deep sums are made in chunks that suit the caches, and wait in scratch.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int64

from ..linalg.microkernel_f32 import SHORT, TALL, accumulator, strip_height
from ..linalg.pack import first_channel, panel_width, widths
from ..simd.math import hard_swish
from ..simd.memory import make_copy
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    concat,
    constant,
    load,
    load_first,
    muladd,
    prefetch,
    registers,
    shuffle,
    splat,
    store,
    store_first,
)
from .epilogue import HARD_SWISH, NONE, Epilogue, FeatureMap, activate, clamp

SPARE_OFFSETS = 16
_FOUR = Pattern(range(4))


class ConvParams(NamedTuple):
    pixels: int
    channels: int  # of one group, in the source
    outputs: int  # likewise, in the result
    depth: int
    block_pixels: int
    block_outputs: int
    runs: Buffer  # each one's offset and length
    chunks: Buffer  # each one's first run and first step of depth, and the same for one more
    chunk_count: int


class PixelOffsets(NamedTuple):
    """Scratch, for where each pixel of a block is."""

    src: Buffer
    out: Buffer
    residual: Buffer


class _Panel(NamedTuple):
    """One chunk of one panel."""

    src: Buffer
    runs: Buffer
    run_count: int
    weights: Buffer
    pace: int
    fresh: bool
    finishes: bool
    out: Buffer
    residual: Buffer
    channel: int
    second_half: int  # how much further on its channels start


def _find_offsets(maps: FeatureMap, first: int, count: int, starts: Pointer) -> None:
    """Those past `count` repeat the last: they make the same sums, and store them in the same place."""
    line, x = first // maps.width, first % maps.width
    n, y, done = line // maps.height, line % maps.height, 0
    while done < count:
        here = min(count - done, maps.width - x)
        four = (constant(_FOUR, int64) + x) * maps.step + (n * maps.batch_stride + y * maps.stride)
        for i in range(done, done + here, 4):
            store(starts, i, four)
            four = four + 4 * maps.step
        done, x, y = done + here, 0, y + 1
        if y == maps.height:
            n, y = n + 1, 0
    store(starts, count, splat(starts[count - 1], int64, SPARE_OFFSETS))


@functools.cache
def _tile(ROWS: int, WIDTH: int, lanes: int) -> Callable[..., None]:
    accumulate, HALF = accumulator(ROWS, WIDTH), max(WIDTH // 2, lanes)
    FIRST, SECOND = Pattern(range(HALF)), Pattern(range(WIDTH - HALF, WIDTH))

    def load_halves(p: Pointer, index: int, second: int) -> Vector:
        return concat(load(p, index, HALF), load(p, index + second, HALF))

    def load_whole(p: Pointer, index: int, second: int) -> Vector:
        return load(p, index, WIDTH)

    fetch = load_halves if HALF < WIDTH else load_whole

    def tile(p: _Panel, starts: PixelOffsets, i: int, ahead: Pointer, partial: Pointer, ending: Epilogue) -> None:
        sums, own, done = registers(splat(0, float32, WIDTH), ROWS), registers(0, ROWS), 0
        for r in range(ROWS):
            own[r] = starts.src[i + r]
            for line in range(0, WIDTH, 16):
                prefetch(p.out, starts.out[i + ROWS + r] + line)
        if ending.has_residual:
            for r in range(ROWS):
                for line in range(0, WIDTH, 16):
                    prefetch(p.residual, starts.residual[i + ROWS + r] + line)
        if not p.fresh:
            for r in range(ROWS):
                sums[r] = load(partial, r * WIDTH, WIDTH)
        for run in range(p.run_count):
            length = p.runs[2 * run + 1]
            accumulate(
                sums, p.src + p.runs[2 * run], own, p.weights + done * WIDTH, length, ahead + done * p.pace, p.pace
            )
            done += length
        if not p.finishes:
            for r in range(ROWS):
                store(partial, r * WIDTH, sums[r])
            return
        scale, bias = fetch(ending.scale, p.channel, p.second_half), fetch(ending.bias, p.channel, p.second_half)
        for r in range(ROWS):
            sums[r] = muladd(sums[r], scale, bias)
        if ending.has_residual:
            for r in range(ROWS):
                sums[r] = sums[r] + fetch(p.residual, starts.residual[i + r], p.second_half)
        if ending.curve == HARD_SWISH:
            for r in range(ROWS):
                sums[r] = hard_swish(sums[r])
        for r in range(ROWS):
            v = clamp(sums[r], ending)
            store(p.out, starts.out[i + r], shuffle(v, FIRST))
            if HALF < WIDTH:
                store(p.out, starts.out[i + r] + p.second_half, shuffle(v, SECOND))

    return tile


@functools.cache
def convolution_kernel(LANES: int, vectors: int) -> Callable[..., None]:
    WIDE, HALF, _ = widths(LANES, vectors)
    tall_wide, tall_half, tall_narrow = (_tile(TALL, width, LANES) for width in (WIDE, HALF, LANES))
    short_wide, short_half, short_narrow = (_tile(SHORT, width, LANES) for width in (WIDE, HALF, LANES))

    def finish(
        p: _Panel, starts: PixelOffsets, rows: range, sums: Pointer, width: int, left: int, ending: Epilogue
    ) -> None:
        """For fewer channels than a register has, and for the curves that would crowd the tile out of its registers."""
        for register in range(0, width, LANES):
            c, at = register if 2 * register < width else register - (width >> 1) + p.second_half, register
            scale = load_first(ending.scale, p.channel + c, left, LANES)
            bias = load_first(ending.bias, p.channel + c, left, LANES)
            for i in rows:
                v = muladd(load(sums, at, LANES), scale, bias)
                if ending.has_residual:
                    v = v + load_first(p.residual, starts.residual[i] + c, left, LANES)
                store_first(p.out, starts.out[i] + c, left, activate(v, ending))
                at += width

    def convolve(
        begin: int,
        end: int,
        src: FeatureMap,
        weights: Pointer,
        residual: FeatureMap,
        out: FeatureMap,
        p: ConvParams,
        ending: Epilogue,
        starts: PixelOffsets,
        partials: Pointer,
    ) -> None:
        down, across = -(-p.pixels // p.block_pixels), -(-p.outputs // p.block_outputs)
        padded = (p.outputs + LANES - 1) & -LANES
        for item in range(begin, end):
            group, top = item // (down * across), item // across % down * p.block_pixels
            first, count = item % across * p.block_outputs, min(p.pixels - top, p.block_pixels)
            last, strips = min(first + p.block_outputs, p.outputs), (count + TALL - 1) // TALL
            if item == begin or not first:
                _find_offsets(src, top, count, starts.src)
                _find_offsets(out, top, count, starts.out)
                if ending.has_residual:
                    _find_offsets(residual, top, count, starts.residual)
            own, pace = weights + group * padded * p.depth, (WIDE + strips - 1) // strips
            for chunk in range(0, 2 * p.chunk_count, 2):
                k, next_k, is_last = p.chunks[chunk + 1], p.chunks[chunk + 3], chunk + 2 == 2 * p.chunk_count
                j = first
                while j < last:
                    width = panel_width(p.outputs - j, WIDE, HALF, LANES)
                    channel = group * p.outputs + first_channel(j, 0, width, p.outputs, LANES)
                    ahead = own + ((j + width) * p.depth + k * WIDE)
                    if j + width >= last:
                        ahead = own + (
                            (last if last < p.outputs else 0) * p.depth if is_last else first * p.depth + next_k * WIDE
                        )
                    panel = _Panel(
                        src.data + group * p.channels,
                        p.runs + 2 * p.chunks[chunk],
                        p.chunks[chunk + 2] - p.chunks[chunk],
                        own + (j * p.depth + k * width),
                        pace,
                        chunk == 0,
                        is_last and (ending.curve == NONE or ending.curve == HARD_SWISH) and p.outputs >= LANES,
                        out.data + channel,
                        residual.data + channel,
                        channel,
                        first_channel(j, width >> 1, width, p.outputs, LANES) - j,
                    )
                    i = 0
                    while i < count:
                        height, partial = strip_height(count - i), partials
                        if p.chunk_count > 1:
                            partial = partials + ((j - first) * strips * TALL + i * width)
                        if width == WIDE:
                            if height == TALL:
                                tall_wide(panel, starts, i, ahead, partial, ending)
                            else:
                                short_wide(panel, starts, i, ahead, partial, ending)
                        elif HALF > LANES and width == HALF:
                            if height == TALL:
                                tall_half(panel, starts, i, ahead, partial, ending)
                            else:
                                short_half(panel, starts, i, ahead, partial, ending)
                        elif height == TALL:
                            tall_narrow(panel, starts, i, ahead, partial, ending)
                        else:
                            short_narrow(panel, starts, i, ahead, partial, ending)
                        if is_last and not panel.finishes:
                            finish(panel, starts, range(i, min(i + height, count)), partial, width, p.outputs, ending)
                        i, ahead = i + height, ahead + pace * (next_k - k)
                    j += width

    return convolve


@functools.cache
def padding_kernel(LANES: int) -> Callable[..., None]:
    """Puts zeros around a source. A work item is one row of `out`, which is dense.

    With a `plane_stride`, the source is three planes with dense rows, as nearly every network's input is.
    """
    copy, WOVEN = make_copy(LANES), Pattern(lane // 3 + lane % 3 * LANES for lane in range(3 * LANES))

    def clear(dst: Pointer, count: int) -> None:
        for i in range(0, count, LANES):
            store_first(dst, i, count - i, splat(0, float32, LANES))

    def pad(begin: int, end: int, src: FeatureMap, plane_stride: int, top: int, left: int, out: FeatureMap) -> None:
        for item in range(begin, end):
            y, row = item % out.height - top, out.data + item * out.stride
            if y < 0 or y >= src.height:
                clear(row, out.stride)
                continue
            source, to = src.data + (item // out.height * src.batch_stride + y * src.stride), row + left * out.step
            clear(row, left * out.step)
            clear(to + src.width * out.step, (out.width - left - src.width) * out.step)
            if plane_stride:
                for x in range(0, src.width, LANES):
                    a, b = load_first(source, x, src.width - x, LANES), source + plane_stride
                    c = load_first(b + plane_stride, x, src.width - x, LANES)
                    planes = concat(concat(a, load_first(b, x, src.width - x, LANES)), concat(c, c))
                    store_first(to, 3 * x, 3 * (src.width - x), shuffle(planes, WOVEN))
            elif src.step == out.step:
                copy(to, source, 4 * src.width * out.step)
            else:
                for x in range(src.width):
                    copy(to + x * out.step, source + x * src.step, 4 * out.step)

    return pad
