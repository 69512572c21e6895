"""How each colour format lies in an array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from ..._core.checks import BadArgument
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.color import convert as cpu
from ...cpu_variants.color.convert import PLANES
from ...cpu_variants.common.image import Image
from ..common.image import DTYPES, ImageShape, as_nhwc

RgbFormat = Literal["rgb", "bgr", "rgba", "bgra"]
YuvFormat = Literal["nv12", "nv21", "i420", "yuyv", "uyvy"]
ColorFormat = Literal[RgbFormat, "gray", YuvFormat]
RGB_FORMATS = get_args(RgbFormat)
YUV_FORMATS = get_args(YuvFormat)
FORMATS = get_args(ColorFormat)


class ColorImage(NamedTuple):
    """A batch of images in one format."""

    format: str
    size: ImageShape  # in pixels, whatever the array's shape

    @classmethod
    def of(cls, argument: str, spec: Spec, name: str) -> ColorImage:
        size = ImageShape.of(argument, spec, ("uint8",) if name in YUV_FORMATS else DTYPES)
        image = cls(name, size._replace(height=size.height // 3 * 2) if PLANES[name][1] else size)
        if image.array[1:] != size[1:] or not image.fits:
            layout = (
                "(H * 3 / 2, W)" if image.is_420 else "(H, W)" if name == "gray" else f"(H, W, {image.array.channels})"
            )
            even = " with H and W even" if image.is_420 else " with W even" * (name in YUV_FORMATS)
            raise BadArgument(argument, f"{name}, which is {layout}{even}", f"shape {spec.shape}")
        return image

    def converted(self, argument: str, name: str) -> ColorImage:
        image = self._replace(format=name)
        if not image.fits:
            sides = "height and width" if image.is_420 else "width"
            raise BadArgument(argument, f"an even {sides}, for {name}", f"{self.size.height} × {self.size.width}")
        image.array.resized(argument, image.array.height, self.size.width)
        return image

    @property
    def is_420(self) -> bool:
        """Whether two rows share their chroma."""
        return PLANES[self.format][1]

    @property
    def fits(self) -> bool:
        return not (self.format in YUV_FORMATS and self.size.width % 2) and not (self.is_420 and self.size.height % 2)

    @property
    def array(self) -> ImageShape:
        channels, height = PLANES[self.format][0][0] // 2, self.size.height * (3 if self.is_420 else 2) // 2
        return self.size._replace(
            ndim=4 if self.size.ndim == 4 else 2 if channels == 1 else 3, height=height, channels=channels
        )

    def planes(self, build: Builder, operand: Operand) -> list[Operand]:
        """Y, U and V, each as a batch with one channel and its own strides. Grey has only Y."""
        whole = as_nhwc(build, build.dense(operand, min(len(operand.shape), 3)) if self.format == "i420" else operand)
        (batch, _, _, _), (_, stride, _, _), (height, width) = whole.shape, whole.strides, self.size[2:4]

        def view(offset: int, rows: int, columns: int, stride: int, step: int) -> Operand:
            strides = (whole.strides[0], stride, step, 1)
            return whole._replace(shape=(batch, rows, columns, 1), strides=strides, offset=whole.offset + offset)

        if self.format in ("yuyv", "uyvy"):
            chroma = [view(self.format.index(name), height, width // 2, stride, 4) for name in "uv"]
            return [view(self.format.index("y"), height, width, stride, 2), *chroma]
        luma, start = view(0, height, width, stride, 1), height * stride
        if self.format == "i420":
            return [luma, *(view(start + k * start // 4, height // 2, width // 2, width // 2, 1) for k in range(2))]
        order = {"nv12": (0, 1), "nv21": (1, 0), "gray": ()}[self.format]
        return [luma, *(view(start + k, height // 2, width // 2, stride, 2) for k in order)]

    def views(self, array: np.ndarray) -> list[np.ndarray]:
        """The definition of `planes`, for a dense array, as `(N, h, w)`."""
        batch, height, width = self.size[1:4]
        rows = array.reshape(batch, self.array.height, -1)
        if self.format in ("yuyv", "uyvy"):
            return [rows[..., self.format.index(name) :: step] for name, step in zip("yuv", (2, 4, 4))]
        luma, chroma = rows[:, :height], rows[:, height:]
        if self.format == "i420":
            return [luma, *chroma.reshape(batch, 2, height // 2, width // 2).swapaxes(0, 1)]
        return [luma, *(chroma[..., k::2] for k in {"nv12": (0, 1), "nv21": (1, 0), "gray": ()}[self.format])]


def kernel_planes(planes: Sequence[Operand], size: ImageShape) -> cpu.Planes:
    """The kernels want the first byte of whatever is interleaved."""
    first, *chroma = planes
    if chroma and chroma[0].strides[2] > 1:
        packed = first.strides[2] > 1
        first = min(planes, key=lambda plane: plane.offset) if packed else first
        chroma = [] if packed else [min(chroma, key=lambda plane: plane.offset)]
    images = (
        Image(plane, plane.strides[0], plane.strides[1], size.height, size.width, 1)
        for plane in (first, *chroma, first, first)[:3]
    )
    return cpu.Planes(*images)
