"""Direct convolution on NHWC maps, as an indirect GEMM. A pointwise or fully connected layer is the case of one tap.

The rows of A are output pixels, the columns of B are output channels, and K runs over taps and then input channels.
The source is already padded, and is read in place: each pixel has an offset, and its taps are a few dense runs at fixed
distances from there. A work item is `mc` pixels by `nc` channels of one group. A long K is cut into blocks that suit
the caches, and the partial sums are kept in scratch between them.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int64

from ..common.activation_kinds import CLAMP, HARD_SWISH
from ..linalg.microkernel import (
    MR_MAX,
    IndirectRows,
    Microkernel,
    Panel,
    Tile,
    make_store_epilogue,
    make_tile_dispatch,
    tile_height,
)
from ..linalg.pack import CACHE_LINE, first_channel, panel_width
from ..runtime.atomics import flush_denormals, keep_denormals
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
from .epilogue import Epilogue, FeatureMap, activate, clamp

SPARE_OFFSETS = 16  # after a block's own, for rows that fill its last tile and for prefetching
_FOUR_PIXELS = Pattern(range(4))


class ConvParams(NamedTuple):
    pixels: int
    channels: int  # of one group, in the source
    outputs: int  # likewise, in the result
    k: int
    mc: int
    nc: int
    runs: Buffer  # each run's offset and length
    k_blocks: Buffer  # each block's first run and first step of K, and then the ends of both
    k_block_count: int


class PixelOffsets(NamedTuple):
    """Scratch for the offset of each pixel of a block, in each map."""

    src: Buffer
    out: Buffer
    residual: Buffer


class _PanelWork(NamedTuple):
    """What the tiles of one panel share, in one block of K."""

    src: Buffer
    runs: Buffer
    run_count: int
    weights: Buffer
    prefetch_stride: int
    resumes: bool
    fuses_epilogue: bool
    out: Buffer
    residual: Buffer
    channel: int
    second_half: int  # the distance to the channels of the panel's second half, which may overlap its first


def _find_offsets(tensor: FeatureMap, first: int, count: int, offsets: Pointer) -> None:
    """Writes the offsets of `count` pixels, and repeats the last, so that spare rows store the same sums there."""
    row, x = first // tensor.width, first % tensor.width
    n, y, done = row // tensor.height, row % tensor.height, 0
    while done < count:
        in_row = min(count - done, tensor.width - x)
        four = (constant(_FOUR_PIXELS, int64) + x) * tensor.x_stride + (n * tensor.batch_stride + y * tensor.y_stride)
        for i in range(done, done + in_row, 4):
            store(offsets, i, four)
            four = four + 4 * tensor.x_stride
        done, x, y = done + in_row, 0, y + 1
        if y == tensor.height:
            n, y = n + 1, 0
    store(offsets, count, splat(offsets[count - 1], int64, SPARE_OFFSETS))


def _make_fused_epilogue(MR: int, NR: int, lanes: int) -> Callable[..., None]:
    """Returns the microkernel's epilogue, which writes the output if it can, and otherwise stores the partial sums."""
    HALF = max(NR // 2, lanes)
    FIRST_HALF, SECOND_HALF = Pattern(range(HALF)), Pattern(range(NR - HALF, NR))
    store_tile = make_store_epilogue(MR)

    def load_halves(p: Pointer, index: int, second_half: int) -> Vector:
        return concat(load(p, index, HALF), load(p, index + second_half, HALF))

    def load_whole(p: Pointer, index: int, second_half: int) -> Vector:
        return load(p, index, NR)

    load_channels = load_halves if HALF < NR else load_whole

    def fused_epilogue(sums: Pointer, partial: Tile, context: tuple[_PanelWork, PixelOffsets, int, Epilogue]) -> None:
        work, offsets, i, epilogue = context
        if not work.fuses_epilogue:
            store_tile(sums, partial, None)
            return
        scale = load_channels(epilogue.scale, work.channel, work.second_half)
        bias = load_channels(epilogue.bias, work.channel, work.second_half)
        for m in range(MR):
            sums[m] = muladd(sums[m], scale, bias)
        if epilogue.has_residual:
            for m in range(MR):
                sums[m] = sums[m] + load_channels(work.residual, offsets.residual[i + m], work.second_half)
        if epilogue.activation == HARD_SWISH:
            for m in range(MR):
                sums[m] = hard_swish(sums[m])
        for m in range(MR):
            v = clamp(sums[m], epilogue)
            store(work.out, offsets.out[i + m], shuffle(v, FIRST_HALF))
            if HALF < NR:
                store(work.out, offsets.out[i + m] + work.second_half, shuffle(v, SECOND_HALF))

    return fused_epilogue


def _make_wide_epilogue(NR: int, lanes: int) -> Callable[..., None]:
    """Returns the epilogue as a second pass over a whole panel's tile, for activations that would spill the sums.

    Such an activation is one long dependency chain, so at least four registers go through it side by side.
    """
    HALF, ROWS = NR // 2, 1 if 4 * lanes <= NR else 2
    WIDE = ROWS * NR
    FIRST_HALF, SECOND_HALF = Pattern(range(HALF)), Pattern(range(HALF, NR))
    FIRST_ROW, LAST_ROW = Pattern(range(NR)), Pattern(range(WIDE - NR, WIDE))
    join_rows = concat if ROWS == 2 else (lambda a, b: a)

    def load_row(p: Pointer, index: int, second_half: int) -> Vector:
        return concat(load(p, index, HALF), load(p, index + second_half, HALF))

    def store_row(p: Pointer, index: int, second_half: int, v: Vector) -> None:
        store(p, index, shuffle(v, FIRST_HALF))
        store(p, index + second_half, shuffle(v, SECOND_HALF))

    def wide_epilogue(
        work: _PanelWork, offsets: PixelOffsets, top: int, bottom: int, sums: Pointer, epilogue: Epilogue
    ) -> None:
        scale = load_row(epilogue.scale, work.channel, work.second_half)
        bias = load_row(epilogue.bias, work.channel, work.second_half)
        for i in range(top, bottom, ROWS):  # A spare row repeats the last.
            v = muladd(load(sums, (i - top) * NR, WIDE), join_rows(scale, scale), join_rows(bias, bias))
            if epilogue.has_residual:
                first = load_row(work.residual, offsets.residual[i], work.second_half)
                v = v + join_rows(first, load_row(work.residual, offsets.residual[i + ROWS - 1], work.second_half))
            v = activate(v, epilogue)
            store_row(work.out, offsets.out[i], work.second_half, shuffle(v, FIRST_ROW))
            if ROWS == 2:
                store_row(work.out, offsets.out[i + 1], work.second_half, shuffle(v, LAST_ROW))

    return wide_epilogue


@functools.cache
def _make_tile(microkernel: Microkernel, MR: int, NR: int) -> Callable[..., None]:
    igemm = microkernel.make_igemm(MR, NR, _make_fused_epilogue(MR, NR, microkernel.lanes), True)

    def tile(
        work: _PanelWork, offsets: PixelOffsets, i: int, upcoming: Pointer, partial: Pointer, epilogue: Epilogue
    ) -> None:
        rows = registers(0, MR)
        for m in range(MR):
            rows[m] = offsets.src[i + m]
            for line in range(0, NR, CACHE_LINE):
                prefetch(work.out, offsets.out[i + MR + m] + line)
        if epilogue.has_residual:
            for m in range(MR):
                for line in range(0, NR, CACHE_LINE):
                    prefetch(work.residual, offsets.residual[i + MR + m] + line)
        igemm(
            IndirectRows(work.src, rows, 1, work.runs, work.run_count),
            Panel(work.weights, NR, upcoming, work.prefetch_stride),
            Tile(partial, NR, MR - 1, work.resumes),
            (work, offsets, i, epilogue),
        )

    return tile


@functools.cache
def convolution_kernel(microkernel: Microkernel) -> Callable[..., None]:
    NR, NR_HALF, LANES = microkernel.panel_widths
    run_tile = make_tile_dispatch(functools.partial(_make_tile, microkernel), microkernel.panel_widths)

    wide_epilogue = _make_wide_epilogue(NR, LANES)

    def epilogue_slow(
        work: _PanelWork, offsets: PixelOffsets, rows: range, sums: Pointer, nr: int, outputs: int, epilogue: Epilogue
    ) -> None:
        """Runs the epilogue as a second pass, one register at a time, for a narrow panel."""
        for column in range(0, nr, LANES):
            c, index = column if 2 * column < nr else column - (nr >> 1) + work.second_half, column
            scale = load_first(epilogue.scale, work.channel + c, outputs, LANES)
            bias = load_first(epilogue.bias, work.channel + c, outputs, LANES)
            for i in rows:
                v = muladd(load(sums, index, LANES), scale, bias)
                if epilogue.has_residual:
                    v = v + load_first(work.residual, offsets.residual[i] + c, outputs, LANES)
                store_first(work.out, offsets.out[i] + c, outputs, activate(v, epilogue))
                index += nr

    def convolve(
        begin: int,
        end: int,
        src: FeatureMap,
        weights: Pointer,
        residual: FeatureMap,
        out: FeatureMap,
        p: ConvParams,
        epilogue: Epilogue,
        offsets: PixelOffsets,
        partials: Pointer,
    ) -> None:
        m_blocks, n_blocks = -(-p.pixels // p.mc), -(-p.outputs // p.nc)
        padded_outputs = (p.outputs + LANES - 1) & -LANES
        flush_denormals()
        for item in range(begin, end):
            group, top = item // (m_blocks * n_blocks), item // n_blocks % m_blocks * p.mc
            first, mc = item % n_blocks * p.nc, min(p.pixels - top, p.mc)
            last, strips = min(first + p.nc, p.outputs), (mc + MR_MAX - 1) // MR_MAX
            if item == begin or not first:  # Otherwise the item before had the same pixels.
                _find_offsets(src, top, mc, offsets.src)
                _find_offsets(out, top, mc, offsets.out)
                if epilogue.has_residual:
                    _find_offsets(residual, top, mc, offsets.residual)
            panels, prefetch_stride = weights + group * padded_outputs * p.k, (NR + strips - 1) // strips
            for block in range(0, 2 * p.k_block_count, 2):
                k, next_k, is_last = p.k_blocks[block + 1], p.k_blocks[block + 3], block + 2 == 2 * p.k_block_count
                j = first
                while j < last:
                    nr = panel_width(p.outputs - j, NR, NR_HALF, LANES)
                    channel = group * p.outputs + first_channel(j, 0, nr, p.outputs, LANES)
                    upcoming = panels + ((j + nr) * p.k + k * NR)
                    if j + nr >= last:  # Next comes the next item, or this one's next block of K.
                        upcoming = panels + (
                            (last if last < p.outputs else 0) * p.k if is_last else first * p.k + next_k * NR
                        )
                    work = _PanelWork(
                        src.data + group * p.channels,
                        p.runs + 2 * p.k_blocks[block],
                        p.k_blocks[block + 2] - p.k_blocks[block],
                        panels + (j * p.k + k * nr),
                        prefetch_stride,
                        block != 0,
                        is_last
                        and (epilogue.activation == CLAMP or epilogue.activation == HARD_SWISH)
                        and p.outputs >= LANES,
                        out.data + channel,
                        residual.data + channel,
                        channel,
                        first_channel(j, nr >> 1, nr, p.outputs, LANES) - j,
                    )
                    i = 0
                    while i < mc:
                        mr, partial = tile_height(mc - i), partials
                        if p.k_block_count > 1:
                            partial = partials + ((j - first) * strips * MR_MAX + i * nr)
                        run_tile(mr, nr, (work, offsets, i, upcoming, partial, epilogue))
                        if is_last and not work.fuses_epilogue and nr == NR:
                            wide_epilogue(work, offsets, i, min(i + mr, mc), partial, epilogue)
                        elif is_last and not work.fuses_epilogue:
                            epilogue_slow(work, offsets, range(i, min(i + mr, mc)), partial, nr, p.outputs, epilogue)
                        i, upcoming = i + mr, upcoming + prefetch_stride * (next_k - k)
                    j += nr
        keep_denormals()

    return convolve


@functools.cache
def padding_kernel(LANES: int) -> Callable[..., None]:
    """Returns the kernel that pads a source with zeros. A work item is one row of `out`, which is dense.

    With a `plane_stride`, the source is three planes with dense rows, as nearly every network's input is.
    """
    copy = make_copy(LANES)
    INTERLEAVE = Pattern(lane // 3 + lane % 3 * LANES for lane in range(3 * LANES))

    def clear(dst: Pointer, count: int) -> None:
        for i in range(0, count, LANES):
            store_first(dst, i, count - i, splat(0, float32, LANES))

    def pad(begin: int, end: int, src: FeatureMap, plane_stride: int, top: int, left: int, out: FeatureMap) -> None:
        for item in range(begin, end):
            y, row = item % out.height - top, out.data + item * out.y_stride
            if y < 0 or y >= src.height:
                clear(row, out.y_stride)
                continue
            source, dst = (
                src.data + (item // out.height * src.batch_stride + y * src.y_stride),
                row + left * out.x_stride,
            )
            clear(row, left * out.x_stride)
            clear(dst + src.width * out.x_stride, (out.width - left - src.width) * out.x_stride)
            if plane_stride:
                for x in range(0, src.width, LANES):
                    a, b = load_first(source, x, src.width - x, LANES), source + plane_stride
                    c = load_first(b + plane_stride, x, src.width - x, LANES)
                    planes = concat(concat(a, load_first(b, x, src.width - x, LANES)), concat(c, c))
                    store_first(dst, 3 * x, 3 * (src.width - x), shuffle(planes, INTERLEAVE))
            elif src.x_stride == out.x_stride:
                copy(dst, source, 4 * src.width * out.x_stride)
            else:
                for x in range(src.width):
                    copy(dst + x * out.x_stride, source + x * src.x_stride, 4 * out.x_stride)

    return pad
