"""Chooses and lays out Winograd's convolution on OpenCL: a transform, matrix products, and a transform back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..._runtimes.opencl.addressing import Divisor, fits_int32
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.nn.conv_winograd import WEIGHT_TRANSFORMS
from ..common.strided_copy import copy
from ..linalg._gemm_gpu import multiply
from .operands import ConvOperands, opencl_feature_map, winograd_tiles

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import OpenCLBuilder

_FEWEST_TILES, _FEWEST_CHANNELS = 128, 64  # with fewer, the two more launches and the larger weights cost more
_MOST_BYTES = 1 << 30  # of either transformed array


def choose_tile_size(build: OpenCLBuilder, work: ConvOperands) -> int:
    """Of a tile: 1 is direct convolution."""
    (outputs, channels), (batch, _, height, width) = work.weights.shape[1:3], work.out.shape
    sides = [s for s in (4, 2) if 4 * (s + 2) ** 2 * winograd_tiles(work, s)[2] * max(outputs, channels) <= _MOST_BYTES]
    pays = winograd_tiles(work, 4)[2] >= _FEWEST_TILES and min(outputs, channels) >= _FEWEST_CHANNELS
    ordered = [*sides, 1] if pays and work.weights.constant else [1, *sides]
    problem = (batch, channels, height, width), outputs, "constant" if work.weights.constant else "variable"
    return build.choose("winograd", problem, [(side,) for side in ordered])[0]


def _transformed(build: OpenCLBuilder, weights: Operand, side: int) -> Operand:
    """As (positions, channels, outputs)."""
    taps, transform = weights.at(0, 0).permuted((2, 3, 1, 0)), np.array(WEIGHT_TRANSFORMS[side])
    positions, pairs = (side + 2) ** 2, taps.size // 9

    def fill(aside: Any, out: Operand) -> None:
        copy(aside, dense := aside.temporary(taps.spec), taps)
        mixing, rows = aside.table(np.kron(transform, transform), "float32"), out.reshaped((positions, pairs))
        multiply(aside, mixing, dense.reshaped((9, pairs)).transposed(), rows, rows)

    return build.prepare(taps, ("winograd", side), Spec((positions, *taps.shape[2:]), "float32"), fill)


def convolve(build: OpenCLBuilder, work: ConvOperands, side: int, top: int, left: int) -> None:
    (outputs, channels), (rows, columns, tiles) = work.weights.shape[1:3], winograd_tiles(work, side)
    positions, weights = (side + 2) ** 2, _transformed(build, work.weights, side)
    before, after = (build.temporary(Spec((positions, tiles, count), "float32")) for count in (channels, outputs))

    def launch(name: str, count: int, first: tuple[Any, ...], *last: Any) -> None:
        defines = {
            "SIDE": side,
            "BACK": bool(last),
            "OUT_WIDE": 0,
            "SMALL": fits_int32(work.src, work.weights, work.residual, work.out),
        }
        kernel = build.kernel("nn/conv_winograd.cl", name, defines)
        divisors = map(Divisor.of, (count, columns, rows))
        build.launch(kernel, (tiles * count, 1, 1), 16 * positions, *first, tiles, *divisors, *last)

    launch("winograd_forward", channels, (opencl_feature_map(work.src), before, top, left))
    multiply(build, before, weights.transposed(), after, after)
    direct = opencl_feature_map(work.src), opencl_feature_map(work.weights.at(0, 0)), channels, top, left
    launch(
        "winograd_back",
        outputs,
        (opencl_feature_map(work.residual), opencl_feature_map(work.out), after),
        work.ending,
        *direct,
    )
