"""Weights in the order that a CPU kernel reads them. Constant ones are packed once."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..._runtimes.operand import Constant, Operand, ReleasableConstant
from ..._runtimes.spec import Spec, aligned_empty
from ...cpu_variants.linalg import pack

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def _registers(outputs: int, depth: int, widths: tuple[int, int, int]) -> Iterator[tuple[int, int, int]]:
    """Each one's first channel, where it goes, and its panel's width."""
    j = 0
    while j < outputs:
        width = pack.panel_width(outputs - j, *widths)
        for c in range(0, width, widths[-1]):
            yield pack.first_channel(j, c, width, outputs, widths[-1]), j * depth + c, width
        j += width


def _unpack(
    weights: Operand,
    taps: Sequence[int],
    places: Sequence[tuple[int, int, int, int]],
    lanes: int,
    panel_data: np.ndarray,
) -> np.ndarray:
    """Rebuilds the flat array that `weights` views, for a model that is pickled or planned for another target."""
    result = aligned_empty(math.prod(weights.shape[:3]) * len(taps), "float32")
    rows = np.add.outer(taps, np.arange(weights.shape[2]) * weights.strides[2]).reshape(-1, 1) + weights.offset
    row_numbers = np.arange(len(rows))[:, None]
    for source, count, to, pitch in places:
        lane = np.arange(min(count, lanes))
        result[rows + (source + lane * weights.strides[1])] = panel_data[row_numbers * pitch + (to + lane)]
    return result


def _reads_every_element(weights: Operand, taps: Sequence[int], size: int) -> bool:
    is_broadcast = any(side > 1 and not stride for side, stride in zip(weights.shape, weights.strides))
    return not is_broadcast and math.prod(weights.shape[:3]) * len(taps) == weights.size == size


def pack_weights(
    build: CpuBuilder, weights: Operand, taps: Sequence[int], mixing: np.ndarray | None = None, whole: bool = False
) -> Operand:
    """From (groups, outputs, channels, ...) to panels, or if `whole` to one panel that is as wide as need be."""
    (groups, outputs, channels), lanes = weights.shape[:3], build.variant.lanes
    depth, padded = channels * len(taps if mixing is None else mixing), round_up(outputs, lanes)
    if not depth:
        return build.table([0], "float32")
    registers = _registers(outputs, depth, pack.widths(lanes, build.variant.gemm.vectors))
    rows = ((j, j, padded) for j in range(0, outputs, lanes)) if whole else registers
    places = []
    for group, (first, to, pitch) in itertools.product(range(groups), rows):
        source = group * weights.strides[0] + first * weights.strides[1]
        places.append((source, outputs - first, group * padded * depth + to, pitch))
    spec = Spec((groups * padded * depth,), "float32")
    call = (
        build.kernel("pack_weights", pack.pack_kernel(lanes), (lanes,)),
        *(len(places), depth * lanes),
        pack.Weights(weights, weights.strides[1], weights.strides[2], channels, build.table(taps, "int64"), len(taps)),
        *(build.table(places, "int64"), build.table(0 if mixing is None else mixing, "float32")),
        0 if mixing is None else len(mixing),
    )
    if not weights.constant:
        build.run(*call, result := build.temporary(spec))
        return result
    (result,), original = build.prepare(*call, outputs=[spec]), weights.buffer
    # Winograd's transform rounds, so it cannot be undone. A dry run for a bundle gives a lazy placeholder.
    if (
        isinstance(original, ReleasableConstant)
        and mixing is None
        and type(result.buffer) is Constant
        and _reads_every_element(weights, taps, original.spec.size)
    ):
        original.release(result.buffer, functools.partial(_unpack, weights._replace(buffer=0), taps, places, lanes))
    return result
