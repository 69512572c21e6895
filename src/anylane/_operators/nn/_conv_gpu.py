"""Lays out convolution on a device, as a matrix product whose left factor is never made."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._runtimes.opencl.addressing import Divisor, fits_int32, is_vec4_aligned
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.strided_copy import copy
from ..linalg import _microkernel_opencl
from .operands import ConvOperands, Taps, opencl_feature_map

if TYPE_CHECKING:
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


def _as_range(numbers: Sequence[int]) -> range:
    """They are evenly spaced."""
    step = numbers[1] - numbers[0] if len(numbers) > 1 else 1
    return range(numbers[0], numbers[-1] + step, step) if numbers else range(0)


def pack_weights(build: Any, weights: Operand) -> Operand:
    """From (groups, outputs, channels, rows, columns) to a dense (groups, rows, columns, channels, outputs)."""
    seen = weights.permuted((0, 3, 4, 2, 1))
    if not seen.size or (seen.is_dense(5) and not seen.offset % 4):
        return seen
    packed: Operand = build.prepare(seen, "dense", seen.spec, lambda aside, out: copy(aside, out, seen))
    return packed


def _on_opencl(build: OpenCLBuilder, work: ConvOperands, down: Taps, across: Taps) -> None:
    src, weights, residual, out, ending = work
    (groups, *_, channels, outputs), (_, _, height, width) = weights.shape, out.shape
    pixels, depth = out.size // out.shape[1], weights.size // groups // outputs
    is_large = build.is_large(out.size * depth // 16)
    is_pointwise = all(
        len(taps.offsets) == 1 and 0 <= taps.offsets[0] < side - (len(taps.outputs) - 1) * taps.stride
        for taps, side in zip((down, across), src.shape[2:])
    )
    is_wide = is_large and outputs % 4 == 0 and work.ends_in_fours
    defines = {
        "A_WIDE": is_large and channels % 4 == 0 and is_vec4_aligned(1, src),
        "POINTWISE": is_large and is_pointwise,
        **dict.fromkeys(("B_WIDE", "OUT_WIDE"), is_wide),
        "SMALL": fits_int32(src, weights, residual, out),
    }
    kernel, tile = build.grouped_kernel(
        "nn/conv_implicit_gemm.cl",
        "convolution",
        ((groups, pixels, outputs, depth), "".join(str(int(flag)) for flag in defines.values())),
        _microkernel_opencl.candidate_tiles(build, pixels, outputs, depth, groups, may_split=True),
        lambda tile: tile.defines() | defines | {"A_ALONG_K": 1, "B_ALONG_K": 0},
    )
    partial = build.temporary(Spec((tile.parts, pixels, groups * outputs), "float32")) if tile.parts > 1 else out
    places = Divisor.of(width), Divisor.of(height)
    build.launch(
        kernel,
        tile.grid(pixels, outputs, groups),
        tile.item_rows * tile.item_columns * (tile.part_depth(depth) + 16),
        *(*map(opencl_feature_map, (src, residual, out)), weights),
        *((taps.stride, _as_range(taps.offsets).start, _as_range(taps.offsets).step) for taps in (down, across)),
        *(Divisor.of(len(across.offsets)), Divisor.of(channels), *places, pixels, outputs, depth),
        *(Divisor.of(tile.parts), tile.part_depth(depth), partial, groups * outputs, ending),
        group=tile,
    )
    if tile.parts > 1:
        fours, defines = -(-out.shape[1] // 4), {"OUT_WIDE": is_wide, "SMALL": fits_int32(partial, residual, out)}
        build.launch(
            build.kernel("nn/split_k_reduce.cl", "gather_parts", defines),
            *((pixels * fours, 1, 1), 8 * tile.parts + 64),
            *(opencl_feature_map(residual), opencl_feature_map(out), partial, tile.parts, pixels, out.shape[1]),
            *(Divisor.of(fours), *places, ending),
        )


def _on_gles(build: GlesBuilder, work: ConvOperands, down: Taps, across: Taps) -> None:
    """Directly, if there are too few pixels or outputs to fill a tile of 4 by 4."""
    (groups, rows, columns, channels, outputs), pixels = work.weights.shape, work.out.size // work.out.shape[1]
    side = 1 if min(pixels, outputs) < 4 else 4
    axes = {
        name: (taps.stride, _as_range(taps.offsets).start, _as_range(taps.offsets).step, len(taps.offsets))
        for name, taps in (("down", down), ("across", across))
    }
    build.dispatch(
        "nn/conv_implicit_gemm.glsl" if side > 1 else "nn/conv_direct.glsl",
        {},
        (-(-outputs // side), -(-pixels // side), groups),
        rows * columns * (channels + 2),
        **work.shader_arguments(),
        **axes,
        channels=channels,
        outputs=outputs,
        pixels=pixels,
    )


def convolve(build: Any, work: ConvOperands, down: Sequence[Taps], across: Sequence[Taps]) -> None:
    """A transposed convolution is several, each filling a lattice."""
    for rows, columns in itertools.product(down, across):
        taps = work.weights.sliced(3, _as_range(rows.indices)).sliced(4, _as_range(columns.indices))
        phase = work.part(rows, columns)._replace(weights=pack_weights(build, taps))
        (_on_gles if build.hook == "on_gles" else _on_opencl)(build, phase, rows, columns)
