"""The colour formats, and where each keeps its planes in an array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from ..._core.checks import BadArgument
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.color.convert import PLANES, Planes
from ...cpu_variants.common.image import Image
from ..common.image import DTYPES, ImageShape, as_nhwc

RgbFormat = Literal["rgb", "bgr", "rgba", "bgra"]
YuvFormat = Literal["nv12", "nv21", "i420", "yuyv", "uyvy"]
ColorSpace = Literal["hsv", "hls", "lab", "luv", "xyz", "ycrcb", "yuv"]
BayerFormat = Literal["bayer_rggb", "bayer_bggr", "bayer_grbg", "bayer_gbrg"]
ColorFormat = Literal[RgbFormat, "gray", YuvFormat, ColorSpace]
RGB_FORMATS = get_args(RgbFormat)
YUV_FORMATS = get_args(YuvFormat)
COLOR_SPACES = get_args(ColorSpace)
BAYER_FORMATS = get_args(BayerFormat)
FORMATS = (*RGB_FORMATS, "gray", *YUV_FORMATS)  # those that a `ColorImage` describes, each of which converts to any


PACKED_FORMATS = ("yuyv", "uyvy")  # 4:2:2 in one plane. Their names spell the order of the bytes.
_SEMIPLANAR_OFFSETS = {"nv12": (0, 1), "nv21": (1, 0)}  # of U and of V, in each pair


class ColorImage(NamedTuple):
    """The format and the size of a batch of images."""

    format: str
    size: ImageShape  # in pixels, whatever the array's shape

    @classmethod
    def of(cls, argument: str, spec: Spec, name: str) -> ColorImage:
        """Checks that an argument holds images in the format `name`, and returns their description."""
        array = ImageShape.of(argument, spec, ("uint8",) if name in YUV_FORMATS else DTYPES)
        image = cls(name, array._replace(height=array.height // 3 * 2) if PLANES[name].is_420 else array)
        if image.array[1:] != array[1:] or not image.has_valid_size:
            raise BadArgument(argument, f"{name}, which is {image._describe_layout()}", f"shape {spec.shape}")
        return image

    def _describe_layout(self) -> str:
        if self.is_420:
            return "(H * 3 / 2, W) with H and W even"
        if self.format == "gray":
            return "(H, W)"
        shape = f"(H, W, {self.array.channels})"
        return f"{shape} with W even" if self.format in YUV_FORMATS else shape

    def with_format(self, argument: str, name: str) -> ColorImage:
        """Returns the same images in another format, after checking that their size allows it."""
        image = self._replace(format=name)
        if not image.has_valid_size:
            dimensions = "height and width" if image.is_420 else "width"
            raise BadArgument(argument, f"an even {dimensions}, for {name}", f"{self.size.height} × {self.size.width}")
        image.array.resized(argument, image.array.height, self.size.width)  # This checks the limits on its size.
        return image

    @property
    def is_420(self) -> bool:
        """Whether two rows share their chroma."""
        return PLANES[self.format].is_420

    @property
    def chroma_size(self) -> ImageShape:
        """The size of the U and V planes of a YUV format."""
        height = self.size.height // 2 if self.is_420 else self.size.height
        return self.size._replace(height=height, width=self.size.width // 2)

    @property
    def has_valid_size(self) -> bool:
        """Whether every dimension along which chroma is subsampled is even."""
        return not (self.format in YUV_FORMATS and self.size.width % 2) and not (self.is_420 and self.size.height % 2)

    @property
    def array(self) -> ImageShape:
        """The shape of the array that holds the images."""
        channels = PLANES[self.format].pair_bytes[0] // 2
        height = self.size.height * 3 // 2 if self.is_420 else self.size.height
        image_ndim = 2 if channels == 1 else 3
        return self.size._replace(ndim=4 if self.size.ndim == 4 else image_ndim, height=height, channels=channels)

    def planes(self, build: Builder, operand: Operand) -> list[Operand]:
        """Returns views of Y, U and V, each `(N, h, w, 1)` with its own strides. Grey has only Y."""
        if self.format == "i420":  # Each row of its array holds two rows of chroma, so there can be no gaps.
            operand = build.dense(operand, min(len(operand.shape), 3))
        whole = as_nhwc(build, operand)
        batch_stride, row_stride = whole.strides[:2]
        height, width = self.size.height, self.size.width

        def view(offset: int, rows: int, columns: int, stride: int, step: int) -> Operand:
            shape = (whole.shape[0], rows, columns, 1)
            return whole._replace(shape=shape, strides=(batch_stride, stride, step, 1), offset=whole.offset + offset)

        if self.format in PACKED_FORMATS:
            chroma = [view(self.format.index(name), height, width // 2, row_stride, 4) for name in "uv"]
            return [view(self.format.index("y"), height, width, row_stride, 2), *chroma]
        luma = view(0, height, width, row_stride, 1)
        luma_bytes = height * row_stride
        if self.format == "gray":
            return [luma]
        if self.format == "i420":
            starts = (luma_bytes, luma_bytes + luma_bytes // 4)
            return [luma, *(view(start, height // 2, width // 2, width // 2, 1) for start in starts)]
        offsets = _SEMIPLANAR_OFFSETS[self.format]
        return [luma, *(view(luma_bytes + offset, height // 2, width // 2, row_stride, 2) for offset in offsets)]

    def views(self, array: np.ndarray) -> list[np.ndarray]:
        """Returns NumPy views of a dense array's planes, each `(N, h, w)`. They are the definition of `planes`."""
        batch, height, width = self.size[1:4]
        rows = array.reshape(batch, self.array.height, -1)
        if self.format in PACKED_FORMATS:
            return [rows[..., self.format.index(name) :: step] for name, step in zip("yuv", (2, 4, 4))]
        luma, chroma = rows[:, :height], rows[:, height:]
        if self.format == "gray":
            return [luma]
        if self.format == "i420":
            return [luma, *chroma.reshape(batch, 2, height // 2, width // 2).swapaxes(0, 1)]
        return [luma, *(chroma[..., offset::2] for offset in _SEMIPLANAR_OFFSETS[self.format])]


def kernel_planes(planes: Sequence[Operand], size: ImageShape) -> Planes:
    """Returns planes as the conversion kernels take them: those that are interleaved are one, from its first byte."""
    first, *chroma = planes
    is_interleaved = bool(chroma) and chroma[0].strides[2] > 1
    if is_interleaved and first.strides[2] > 1:  # packed
        first = min(planes, key=lambda plane: plane.offset)
        chroma = []
    elif is_interleaved:  # semi-planar
        chroma = [min(chroma, key=lambda plane: plane.offset)]
    three = (first, *chroma, first, first)[:3]
    return Planes(*(Image(plane, plane.strides[0], plane.strides[1], size.height, size.width, 1) for plane in three))
