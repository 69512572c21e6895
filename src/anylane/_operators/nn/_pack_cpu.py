"""Packs a layer's weights in the order that a CPU kernel reads them. Constant weights are packed once."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._runtimes.operand import Constant, Operand, ReleasableConstant
from ..._runtimes.spec import Spec, aligned_empty
from ...cpu_variants.linalg.microkernel import Microkernel
from ...cpu_variants.linalg.pack import PanelWidths, Weights, first_channel, panel_width
from ..linalg.blocking import round_up

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder


class _PackItem(NamedTuple):
    """One register of output channels, which is a work item of the packing kernel."""

    src_offset: int
    remaining_outputs: int
    dst_offset: int
    panel_width: int


def strided_weights(build: CpuBuilder, weights: Operand, taps: Sequence[int]) -> Weights:
    """Returns unpacked weights as a kernel's argument. `taps` are their offsets."""
    _, output_stride, channel_stride, *_ = weights.strides
    return Weights(weights, output_stride, channel_stride, weights.shape[2], build.table(taps, "int64"), len(taps))


def pack_weights(
    build: CpuBuilder,
    microkernel: Microkernel,
    weights: Operand,
    taps: Sequence[int],
    transform: np.ndarray | None = None,
    single_panel: bool = False,
) -> Operand:
    """Returns weights of (groups, outputs, channels, ...) in panels, or in a single one that holds all the outputs.

    `taps` are the offsets of the taps to pack. Winograd's `transform` replaces them with a sum for each of its rows.
    """
    groups, outputs, channels = weights.shape[:3]
    lanes = microkernel.lanes
    positions = 0 if transform is None else len(transform)
    k = channels * (positions or len(taps))
    if not k:
        return build.table([0], microkernel.input_dtype)

    padded_outputs = round_up(outputs, lanes)
    items = _pack_items(groups, outputs, k, weights.strides[:2], microkernel.panel_widths, lanes, single_panel)
    item_count = symbolic.length(items)
    kernel = build.kernel("pack_weights", microkernel.packer.pack_weights_kernel(lanes), (lanes,))
    ns_per_item = k * lanes
    arguments = (
        strided_weights(build, weights, taps),
        build.table(items, "int64"),
        build.table(0 if transform is None else transform, "float32"),
        positions,
    )
    spec = Spec((groups * padded_outputs * k,), microkernel.input_dtype)
    if not weights.constant:
        packed = build.temporary(spec)
        build.run(kernel, item_count, ns_per_item, *arguments, packed)
        return packed
    (packed,) = build.prepare(kernel, item_count, ns_per_item, *arguments, outputs=[spec])
    if transform is None:  # Winograd's transform rounds, so it cannot be undone.
        _release_original(*symbolic.pin((weights, packed, taps, items, lanes)))
    return packed


@symbolic.per_call
def _pack_items(
    groups: int, outputs: int, k: int, strides: Sequence[int], widths: PanelWidths, lanes: int, single_panel: bool
) -> list[_PackItem]:
    padded_outputs = round_up(outputs, lanes)
    if single_panel:
        registers = [(n, n, padded_outputs) for n in range(0, outputs, lanes)]
    else:
        registers = list(_panel_registers(outputs, k, widths))
    return [
        _PackItem(group * strides[0] + first * strides[1], outputs - first, group * padded_outputs * k + offset, width)
        for group, (first, offset, width) in itertools.product(range(groups), registers)
    ]


def _panel_registers(outputs: int, k: int, widths: PanelWidths) -> Iterator[tuple[int, int, int]]:
    """Yields each register's first output channel, its offset among the panels, and its panel's width."""
    n = 0
    while n < outputs:
        width = panel_width(outputs - n, *widths)
        for column in range(0, width, widths.register):
            yield first_channel(n, column, width, outputs, widths.register), n * k + column, width
        n += width


def _release_original(
    weights: Operand, packed: Operand, taps: Sequence[int], items: Sequence[_PackItem], lanes: int
) -> None:
    """Lets constant weights drop their array, if it can be rebuilt from the packed form."""
    original = weights.buffer
    # A dry run for a bundle packs nothing, and gives a subclass of Constant as a placeholder.
    if not isinstance(original, ReleasableConstant) or type(packed.buffer) is not Constant:
        return
    is_broadcast = any(size > 1 and not stride for size, stride in zip(weights.shape, weights.strides))
    if not is_broadcast and math.prod(weights.shape[:3]) * len(taps) == weights.size == original.spec.size:
        original.release(packed.buffer, functools.partial(_unpack, weights._replace(buffer=0), taps, items, lanes))


def _unpack(
    weights: Operand, taps: Sequence[int], items: Sequence[_PackItem], lanes: int, panels: np.ndarray
) -> np.ndarray:
    """Rebuilds the flat array that `weights` views, for a model that is pickled or planned for another target."""
    result = aligned_empty(math.prod(weights.shape[:3]) * len(taps), weights.dtype)
    k_offsets = np.add.outer(taps, np.arange(weights.shape[2]) * weights.strides[2]).reshape(-1, 1) + weights.offset
    k = np.arange(len(k_offsets))[:, None]
    for item in items:
        lane = np.arange(min(item.remaining_outputs, lanes))
        values = panels[k * item.panel_width + (item.dst_offset + lane)]
        result[k_offsets + (item.src_offset + lane * weights.strides[1])] = values
    return result
