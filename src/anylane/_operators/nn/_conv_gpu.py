"""Lowers convolution on OpenCL and GLES as an implicit GEMM: a matrix product whose A is never stored."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..._base import symbolic
from ..._runtimes.gpu.builder import DeviceBuilder
from ..._runtimes.opencl.addressing import Divisor, fits_int32, is_vec4_aligned
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.strided_copy import copy
from ..linalg._microkernel_opencl import candidate_tiles, flags_key
from .operands import ConvOperands, Taps, opencl_feature_map

if TYPE_CHECKING:
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_EPILOGUE_OPERATIONS = 16  # for each element
_GLES_TILE = 4  # a work item's pixels, and its output channels


def convolve_on_opencl(
    build: OpenCLBuilder, operands: ConvOperands, y_phases: Sequence[Taps], x_phases: Sequence[Taps]
) -> None:
    for phase, y, x in _pack_phases(build, operands, y_phases, x_phases):
        _convolve_phase_on_opencl(build, phase, y, x)


def convolve_on_gles(
    build: GlesBuilder, operands: ConvOperands, y_phases: Sequence[Taps], x_phases: Sequence[Taps]
) -> None:
    for phase, y, x in _pack_phases(build, operands, y_phases, x_phases):
        _convolve_phase_on_gles(build, phase, y, x)


def pack_weights(build: DeviceBuilder, weights: Operand) -> Operand:
    """Returns (groups, outputs, channels, rows, columns) as a dense (groups, rows, columns, channels, outputs)."""
    view = weights.permuted((0, 3, 4, 2, 1))
    if not view.size or (view.is_dense(5) and view.offset % 4 == 0):
        return view
    return build.prepare(view, "dense", view.spec, lambda build, out: copy(build, out, view))


def _pack_phases(
    build: DeviceBuilder, operands: ConvOperands, y_phases: Sequence[Taps], x_phases: Sequence[Taps]
) -> Iterator[tuple[ConvOperands, Taps, Taps]]:
    """Yields each phase's operands, with its own taps' weights packed, and its two axes."""
    for y, x in itertools.product(y_phases, x_phases):
        weights = operands.weights.sliced(3, _as_range(y.indices)).sliced(4, _as_range(x.indices))
        yield operands.phase(y, x)._replace(weights=pack_weights(build, weights)), y, x


def _as_range(numbers: Sequence[int]) -> range:
    """Returns evenly spaced numbers as a range."""
    if not numbers:
        return range(0)
    step = numbers[1] - numbers[0] if len(numbers) > 1 else 1
    return range(numbers[0], numbers[-1] + step, step)


def _axis_arguments(taps: Taps) -> tuple[int, int, int]:
    """Returns the stride, the first tap's offset and the dilation."""
    offsets = _as_range(taps.offsets)
    return taps.stride, offsets.start, offsets.step


def _is_pointwise(taps: Taps, length: int) -> bool:
    """Returns whether an axis has one tap, which never falls outside the source."""
    return len(taps.offsets) == 1 and 0 <= taps.offsets[0] < length - (symbolic.length(taps.outputs) - 1) * taps.stride


def _convolve_phase_on_opencl(build: OpenCLBuilder, operands: ConvOperands, y: Taps, x: Taps) -> None:
    src, weights, residual, out, epilogue = operands
    groups, _, _, channels, outputs = weights.shape
    pixels = out.size // out.shape[1]
    k = weights.size // groups // outputs
    is_large = build.is_large(out.size * k // 16)
    is_vec4 = is_large and outputs % 4 == 0 and operands.has_vec4_epilogue
    flags = {
        "A_WIDE": is_large and channels % 4 == 0 and is_vec4_aligned(1, src),
        "POINTWISE": is_large and _is_pointwise(y, src.shape[2]) and _is_pointwise(x, src.shape[3]),
        "B_WIDE": is_vec4,
        "OUT_WIDE": is_vec4,
        "SMALL": fits_int32(src, weights, residual, out),
    }
    kernel, tile = build.grouped_kernel(
        "nn/conv_implicit_gemm.cl",
        "convolution",
        ((groups, pixels, outputs, k), flags_key(flags)),
        candidate_tiles(build, pixels, outputs, k, groups, may_split_k=True),
        lambda tile: tile.defines() | flags | {"A_ALONG_K": 1, "B_ALONG_K": 0},
    )
    partial = out
    if tile.k_splits > 1:
        partial = build.temporary(Spec((tile.k_splits, pixels, groups * outputs), "float32"))
    maps = tuple(opencl_feature_map(each) for each in (src, residual, out))
    axes = _axis_arguments(y), _axis_arguments(x)
    divisors = tuple(Divisor.of(size) for size in (len(x.offsets), channels, out.shape[3], out.shape[2]))
    split_k = Divisor.of(tile.k_splits), tile.k_per_split(k), partial, groups * outputs
    grid = tile.grid(pixels, outputs, groups)
    operations = tile.mr * tile.nr * (tile.k_per_split(k) + _EPILOGUE_OPERATIONS)
    arguments = maps, weights, axes, divisors, pixels, outputs, k, split_k, epilogue
    build.launch(kernel, grid, operations, arguments, group=tile, packed=True)
    if tile.k_splits > 1:
        _reduce_split_k(build, operands, partial, is_vec4)


def _reduce_split_k(build: OpenCLBuilder, operands: ConvOperands, partial: Operand, is_vec4: bool) -> None:
    """Adds the kernel that sums the partial results and applies the epilogue."""
    residual, out = operands.residual, operands.out
    splits, pixels, channels = partial.shape
    vectors = math.ceil(channels / 4)
    defines = {"OUT_WIDE": is_vec4, "SMALL": fits_int32(partial, residual, out)}
    kernel = build.kernel("nn/split_k_reduce.cl", "gather_parts", defines)
    grid = pixels * vectors, 1, 1
    operations = 4 * (2 * splits + _EPILOGUE_OPERATIONS)  # Four channels each take a load and an add for each split.
    maps = opencl_feature_map(residual), opencl_feature_map(out)
    divisors = tuple(Divisor.of(size) for size in (vectors, out.shape[3], out.shape[2]))
    arguments = maps, partial, splits, pixels, channels, divisors, operands.epilogue
    build.launch(kernel, grid, operations, arguments, packed=True)


def _convolve_phase_on_gles(build: GlesBuilder, operands: ConvOperands, y: Taps, x: Taps) -> None:
    groups, rows, columns, channels, outputs = operands.weights.shape
    pixels = operands.out.size // operands.out.shape[1]
    if min(pixels, outputs) >= _GLES_TILE:
        file, tile = "nn/conv_implicit_gemm.glsl", _GLES_TILE
    else:
        file, tile = "nn/conv_direct.glsl", 1
    grid = math.ceil(outputs / tile), math.ceil(pixels / tile), groups
    steps = rows * columns * (channels + 2)
    build.dispatch(
        file,
        {},
        grid,
        steps,
        **operands.shader_arguments(),
        y_axis=(*_axis_arguments(y), len(y.offsets)),
        x_axis=(*_axis_arguments(x), len(x.offsets)),
        channels=channels,
        outputs=outputs,
        pixels=pixels,
    )
