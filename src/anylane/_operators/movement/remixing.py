"""Lays out the moving of channels between images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._runtimes.operand import Operand
from ...cpu_variants.remixing import Remix, Sources, remix_kernel
from ..images import image_argument, opencl_pixels, pixels

OPAQUE = -1  # in place of a channel


def _opaque(dtype: np.dtype) -> np.ndarray:
    return np.array([1 if dtype.kind == "f" else np.iinfo(dtype).max], dtype)


def on_cpu(
    build: Any, name: str, out: Operand, sources: Sequence[Operand], channels: Sequence[int], mirrored: bool = False
) -> None:
    """Operands are batched, and `channels` count through all the sources."""
    size, constant = out.dtype.itemsize, _opaque(out.dtype).tobytes()
    picks = tuple(~constant[byte] if c == OPAQUE else c * size + byte for c in channels for byte in range(size))
    remix = Remix(len(sources), sources[0].shape[-1] * size, picks, mirrored)
    dst, images = image_argument(out.as_bytes()), [image_argument(each.as_bytes()) for each in sources]
    kernel = build.kernel(
        f"{name}_{remix.size}_to_{len(picks)}", remix_kernel(build.variant.lanes, remix), (1, 4 * build.variant.lanes)
    )
    build.run(
        kernel,
        out.shape[0] * dst.height,
        10 + dst.width * (remix.size + len(picks)) / 30,
        Sources(*(images * 4)[:4]),
        dst,
    )


def plane(operand: Operand, channel: int = 0) -> tuple[Any, ...]:
    """One channel of a batched operand, as `PLANE` in kernels/colour.cl takes it."""
    return operand._replace(offset=operand.offset + channel * operand.strides[3]), *operand.strides[:3]


def opencl_kernel(build: Any, name: str, dtype: Any) -> Any:
    return build.kernel(("image.cl", "colour.cl"), name, opencl_pixels(dtype))


def on_opencl(build: Any, out: Operand, sources: Sequence[Operand], channels: Sequence[int]) -> None:
    """At most four channels, of which only the last may be `OPAQUE`."""
    each, dst = sources[0].shape[-1], image_argument(out)
    planes = [plane(sources[c // each], c % each) for c in channels if c != OPAQUE]
    arguments = (dst, *(planes * 4)[:4], len(planes), float(_opaque(out.dtype)[0]))
    build.launch(opencl_kernel(build, "remix", out.dtype), pixels(dst), 20, *arguments)
