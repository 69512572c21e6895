"""Lays out the moving of channels between images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._runtimes.opencl.addressing import fits_int32
from ..._runtimes.operand import Operand
from ...cpu_variants.common.channel_shuffle import ChannelShuffle, Sources, shuffle_kernel
from .image import has_aligned_rows, image_argument, pixel_defines

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

OPAQUE = -1  # in place of a channel


def _opaque(dtype: np.dtype) -> np.ndarray:
    return np.array([1 if dtype.kind == "f" else np.iinfo(dtype).max], dtype)


def on_cpu(
    build: CpuBuilder,
    name: str,
    out: Operand,
    sources: Sequence[Operand],
    channels: Sequence[int],
    mirrored: bool = False,
) -> None:
    """Operands are batched, and `channels` count through all the sources."""
    size, constant = out.dtype.itemsize, _opaque(out.dtype).tobytes()
    picks = tuple(~constant[byte] if c == OPAQUE else c * size + byte for c in channels for byte in range(size))
    channel_shuffle = ChannelShuffle(len(sources), sources[0].shape[-1] * size, picks, mirrored)
    dst, images = image_argument(out.as_bytes()), [image_argument(each.as_bytes()) for each in sources]
    kernel = build.kernel(
        f"{name}_{channel_shuffle.size}_to_{len(picks)}",
        shuffle_kernel(build.variant.lanes, channel_shuffle),
        (1, 4 * build.variant.lanes),
    )
    build.run(
        kernel,
        out.shape[0] * dst.height,
        10 + dst.width * (channel_shuffle.size + len(picks)) / 30,
        Sources(*(images * 4)[:4]),
        dst,
    )


def launch(
    build: OpenCLBuilder, name: str, defines: dict[str, Any], out: Operand, images: Sequence[Operand], *more: Any
) -> None:
    """One of the kernels of kernels/common/channel_shuffle.cl. Operands are batched."""
    (batch, height, width, _), size = out.shape, out.dtype.itemsize
    spans = (count // size for count in ((8, 16, 4) if size < 4 else (16, 8)))
    wide = [
        (span,)
        for span in spans
        if width % span == 0 and all(has_aligned_rows(each, span * each.shape[3]) for each in (out, *images))
    ]
    problem = out.dtype.name, out.shape, images[0].shape[3]
    (span,) = build.choose_vectorized(name, problem, out.size, wide, (1,))
    defines = pixel_defines(out.dtype, images[0].shape[3]) | defines | {"SPAN": span, "SMALL": fits_int32(out, *images)}
    kernel, grid = (
        build.kernel("common/channel_shuffle.cl", name, defines),
        (width // span, height, batch),
    )
    build.launch(kernel, grid, 20 * span, *map(image_argument, (out, *images)), *more)


def on_opencl(build: OpenCLBuilder, out: Operand, sources: Sequence[Operand], channels: Sequence[int]) -> None:
    """At most four sources, of at most four channels."""
    each = sources[0].shape[-1]
    picks = (
        f"OPAQUE({to})" if c == OPAQUE else f"PICK({to}, {c // each}, {c % each})" for to, c in enumerate(channels)
    )
    defines = {"PICKS(PICK)": " ".join(picks), "TO_CHANNELS": len(channels), "SOURCES": len(sources)}
    launch(build, "remix", defines, out, [*sources, *sources, *sources, *sources][:4], float(_opaque(out.dtype)[0]))
