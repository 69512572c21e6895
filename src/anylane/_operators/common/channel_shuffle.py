"""Lowers channel shuffles, which reorder, extract and interleave the channels of `(N, H, W, C)` operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..._runtimes.opencl.addressing import fits_int32
from ..._runtimes.operand import Operand
from ...cpu_variants.common.channel_shuffle import ChannelShuffle, Sources, shuffle_kernel
from .image import as_carrier, has_aligned_rows, image_argument, pixel_defines

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

OPAQUE = -1  # In a list of channels, this stands for an opaque alpha.
_MAX_SOURCES = 4  # The kernels always take this many.
_NS_PER_ROW = 10
_BYTES_PER_NS = 30  # read and written
_OPS_PER_PIXEL = 20


def _opaque(dtype: np.dtype) -> np.ndarray:
    return np.array([1 if dtype.kind in "fb" else np.iinfo(dtype).max], dtype)


def _fill_sources(sources: Sequence[Operand]) -> list[Operand]:
    """Repeats the sources until there is one for each of the kernels' parameters."""
    return [sources[index % len(sources)] for index in range(_MAX_SOURCES)]


def on_cpu(
    build: CpuBuilder,
    name: str,
    out: Operand,
    sources: Sequence[Operand],
    channels: Sequence[int],
    mirrored: bool = False,
) -> None:
    """Fills `out` with `channels`, which are numbered through all the sources. `mirrored` also reverses each row."""
    itemsize = out.dtype.itemsize
    opaque_bytes = _opaque(out.dtype).tobytes()
    picks = tuple(
        ~opaque_bytes[byte] if channel == OPAQUE else channel * itemsize + byte
        for channel in channels
        for byte in range(itemsize)
    )
    src_pixel_bytes = sources[0].shape[-1] * itemsize
    lanes = build.variant.lanes
    function = shuffle_kernel(lanes, ChannelShuffle(len(sources), src_pixel_bytes, picks, mirrored))
    kernel = build.kernel(f"{name}_{src_pixel_bytes}_to_{len(picks)}", function, (1, 4 * lanes))
    dst = image_argument(out.as_bytes())
    images = Sources(*(image_argument(each.as_bytes()) for each in _fill_sources(sources)))
    ns_per_row = _NS_PER_ROW + dst.width * (src_pixel_bytes + len(picks)) / _BYTES_PER_NS
    build.run(kernel, out.shape[0] * dst.height, ns_per_row, images, dst)


def launch(
    build: OpenCLBuilder,
    name: str,
    defines: dict[str, str | int],
    out: Operand,
    sources: Sequence[Operand],
    *scalars: float,
) -> None:
    """Launches a kernel of kernels/common/channel_shuffle.cl, with the best span that the alignment allows."""
    batch, height, width, _ = out.shape
    src_channels = sources[0].shape[3]
    itemsize = out.dtype.itemsize
    bytes_per_channel = (8, 16, 4) if itemsize < 4 else (16, 8)  # in a span, with the default first
    candidates = [
        (span,)
        for span in (count // itemsize for count in bytes_per_channel)
        if width % span == 0 and all(has_aligned_rows(each, span * each.shape[3]) for each in (out, *sources))
    ]
    problem = out.dtype.name, out.shape, src_channels
    (span,) = build.choose_vectorized(name, problem, out.size, candidates, (1,))
    defines = pixel_defines(out.dtype, src_channels) | defines | {"SPAN": span, "SMALL": fits_int32(out, *sources)}
    kernel = build.kernel("common/channel_shuffle.cl", name, defines)
    images = [image_argument(each) for each in (out, *sources)]
    build.launch(kernel, (width // span, height, batch), _OPS_PER_PIXEL * span, *images, *scalars)


def on_opencl(build: OpenCLBuilder, out: Operand, sources: Sequence[Operand], channels: Sequence[int]) -> None:
    """Fills `out` with `channels`, from at most four sources of at most four channels each."""
    out, sources = as_carrier(out), [as_carrier(each) for each in sources]
    src_channels = sources[0].shape[-1]
    picks = [
        f"OPAQUE({to})" if channel == OPAQUE else f"PICK({to}, {channel // src_channels}, {channel % src_channels})"
        for to, channel in enumerate(channels)
    ]
    defines: dict[str, str | int] = {
        "PICKS(PICK)": " ".join(picks),
        "TO_CHANNELS": len(channels),
        "SOURCES": len(sources),
    }
    launch(build, "remix", defines, out, _fill_sources(sources), float(_opaque(out.dtype)[0]))
