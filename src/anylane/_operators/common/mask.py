"""Masks, which say for each pixel of an image whether it counts. Any byte but 0 is true."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image
from . import channel_shuffle
from .composite import Term, lower_term
from .image import ImageShape, as_nhwc, image_argument

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

MASK_DTYPES = ("bool", "uint8")
MAX_SPREAD_CHANNELS = 4


def check_mask(mask: Spec | None, source: ImageShape) -> None:
    """Requires a mask of one channel at an image's size. A batch may share one, or have one for each image."""
    if mask is None:
        return
    checks.dtype("mask", mask, *MASK_DTYPES)
    size = source.height, source.width
    if mask.shape != size and mask.shape != (*source.batch_shape, *size, 1):
        raise BadArgument("mask", f"shape {size} or {(*source.batch_shape, *size, 1)}", str(mask.shape))


def mask_reference(mask: np.ndarray | None, source: ImageShape) -> np.ndarray:
    """Returns a mask as `(N, H, W)` bools. None counts every pixel."""
    if mask is None:
        return np.ones(source[1:4], bool)
    return np.broadcast_to((mask if mask.ndim == 2 else mask[..., 0]) != 0, source[1:4])


def mask_planes(build: Builder, mask: Operand, source: ImageShape) -> Operand:
    """Returns a mask as `(N, H, W, 1)` bytes with dense rows. One that a batch shares has a batch stride of 0."""
    planes = as_nhwc(build, mask).viewed_as("uint8")
    return planes if len(mask.shape) == 4 else planes._replace(shape=(*source[1:4], 1))


def mask_image(build: Builder, mask: Operand | None, source: ImageShape) -> Image:
    """Returns a mask as the record that kernels take. A width of 0 stands for none."""
    if mask is None:
        return Image(build.table([0], "uint8"), batch_stride=0, stride=0, height=0, width=0, channels=1)
    return image_argument(mask_planes(build, mask, source))


def _repeat_in_place(build: Builder, planes: Operand, channels: int) -> Operand:
    return planes.broadcast((*planes.shape[:3], channels))


def _repeat_in_memory(build: CpuBuilder, planes: Operand, channels: int) -> Operand:
    if not 1 < channels <= MAX_SPREAD_CHANNELS or not planes.size:
        return _repeat_in_place(build, planes, channels)
    spread = build.temporary(Spec((*planes.shape[:3], channels), "uint8"))
    channel_shuffle.on_cpu(build, "remix", spread, [planes], [0] * channels)
    return spread


# This gives `(N, H, W, 1)` bytes for each of so many channels. The CPU's vectors need them in memory.
spread_mask = PerBackend(cpu=_repeat_in_memory, opencl=_repeat_in_place)


def zero_outside(build: Builder, src: Operand, mask: Operand | None, source: ImageShape) -> Operand:
    """Returns the images as `(N, H, W, C)`, with zeros where there is a mask and it is false."""
    images = as_nhwc(build, src)
    if mask is None:
        return images
    spread = spread_mask(build, mask_planes(build, mask, source), source.channels)
    return lower_term(build, Term(images).where(Term(spread), 0), build.temporary(images.spec))


def random_mask(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Returns a uint8 mask for an image of this shape, as an example."""
    size = (*shape[:3], 1) if len(shape) == 4 else shape[:2]
    return rng.choice(np.array([0, 0, 1, 128, 255], np.uint8), size)
