"""What image operators share: shapes, element types and borders."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np

from ..._base.dtypes import opencl_type
from ..._core import checks
from ..._core.checks import BadArgument
from ..._runtimes.base import Builder
from ..._runtimes.opencl.addressing import is_aligned
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image, channel_class

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

DTYPES = ("uint8", "uint16", "int16", "float32")
BORDERS = ("constant", "replicate", "reflect", "reflect101", "wrap")  # kernels know a mode by its position here
BorderMode = Literal["constant", "replicate", "reflect", "reflect101", "wrap", "undefined"]
BorderValue = float | Sequence[float] | np.ndarray
MAX_SIDE = 2**28  # for a row, counted in elements
MAX_CHANNELS = 2**20
_MIN_BAND_PIXELS = 2**15  # pixels
MAX_COUNTED_PIXELS = 2**30  # pixels, for operators that count or number them


class ImageShape(NamedTuple):
    """`(H, W)`, `(H, W, C)` or `(N, H, W, C)`, with the missing axes as 1."""

    ndim: int
    batch: int
    height: int
    width: int
    channels: int

    @classmethod
    def of(cls, argument: str, spec: Spec, dtypes: Sequence[str] = DTYPES) -> ImageShape:
        if not 2 <= spec.ndim <= 4:
            raise BadArgument(argument, "shape (H, W), (H, W, C) or (N, H, W, C)", str(spec.shape))
        checks.dtype(argument, spec, *dtypes)
        batch, height, width, channels = spec.shape if spec.ndim == 4 else (1, *spec.shape, 1)[:4]
        if channels > MAX_CHANNELS:
            raise BadArgument(argument, "at most 2**20 channels", str(channels))
        return cls(spec.ndim, batch, 0, 0, channels).resized(argument, height, width)

    @classmethod
    def of_gray(cls, argument: str, spec: Spec, dtypes: Sequence[str] = ("uint8",)) -> ImageShape:
        """One channel, and few enough pixels to count in an int32."""
        shape = cls.of(argument, spec, dtypes)
        if shape.channels != 1:
            raise BadArgument(argument, "one channel (see convert_color and extract_channel)", f"shape {spec.shape}")
        return shape.counted(argument)

    def counted(self, argument: str) -> ImageShape:
        if self.height * self.width > MAX_COUNTED_PIXELS:
            raise BadArgument(argument, "at most 2**30 pixels in an image", f"{self.height} × {self.width}")
        return self

    def resized(self, argument: str, height: int, width: int) -> ImageShape:
        if max(height, width, width * self.channels) > MAX_SIDE:
            raise BadArgument(
                argument, "at most 2**28 rows, of 2**28 elements", f"{height} × {width} × {self.channels}"
            )
        return self._replace(height=height, width=width)

    @property
    def shape(self) -> tuple[int, ...]:
        return self[1:] if self.ndim == 4 else self[2 : 2 + self.ndim]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """What a result for each image starts with."""
        return (self.batch,) if self.ndim == 4 else ()

    @property
    def per_channel(self) -> tuple[int, ...]:
        """The shape of a result with one value for each channel of each image."""
        return (*self.batch_shape, self.channels) if self.ndim > 2 else ()

    @property
    def channel_axes(self) -> tuple[int, ...]:
        return (self.ndim - 1,) if self.ndim > 2 else ()

    def window(self, window: Any) -> tuple[range, range, range]:
        """The images, rows and columns of a window."""
        images, rows, columns = window[:3] if self.ndim == 4 else (range(1), *window[:2])
        return images, rows, columns


def require_pixels(argument: str, source: ImageShape, output: Spec) -> None:
    if output.size and not (source.height and source.width):
        raise BadArgument(argument, "an image with at least one pixel", f"shape {source.shape}")


def as_nhwc(build: Builder, operand: Operand, images: range | None = None) -> Operand:
    """As `(N, H, W, C)` with dense rows, and if asked only some of the images."""
    ndim = len(operand.shape)
    operand = build.dense(operand, min(ndim - 1, 2))
    operand = operand.with_axis(2) if ndim == 2 else operand
    operand = operand.with_axis(0) if ndim < 4 else operand
    return operand if images is None else operand.cropped([images, *map(range, operand.shape[1:])])


def image_argument(operand: Operand) -> Image:
    """A batched operand, as kernels take it."""
    return Image(operand, *operand.strides[:2], *operand.shape[1:])


def kernel_image(build: Builder, operand: Operand) -> Image:
    return image_argument(as_nhwc(build, operand))


def has_aligned_rows(batch: Operand, span: int) -> bool:
    """Whether each row of a batched operand, from its first element, can move as aligned runs of `span`."""
    return is_aligned(batch._replace(shape=(*batch.shape[:2], span), strides=(*batch.strides[:2], 1)), span)


def element_grid(image: Image) -> tuple[int, int, int]:
    """An OpenCL grid with a work-item for each element."""
    return image.width * image.channels, image.height, image.data.shape[0]


def pixel_grid(image: Image) -> tuple[int, int, int]:
    return image.width, image.height, image.data.shape[0]


def band_count(build: CpuBuilder, source: ImageShape, pixels_each: int = 1) -> int:
    """Into how many bands of rows to cut each image so that every thread has work."""
    wanted = -(-2 * build.threads // source.batch) if build.threads > 1 else 1
    return int(max(min(wanted, source.height, source.height * source.width // max(pixels_each, _MIN_BAND_PIXELS)), 1))


class Padding(NamedTuple):
    """What lies beyond an image's edge."""

    mode: str
    pixel: np.ndarray  # one value per channel, in the image's type

    @classmethod
    def of(cls, border: Any, border_value: Any, dtype: np.dtype, channels: int) -> Padding:
        mode = checks.choice("border", border, get_args(BorderMode))
        per_channel = isinstance(border_value, list | tuple) or getattr(border_value, "ndim", 0) == 1
        values = (
            border_value
            if per_channel
            else [border_value[()] if isinstance(border_value, np.ndarray) else border_value]
        )
        if (per_channel and len(values) != channels) or not all(isinstance(value, numbers.Real) for value in values):
            raise BadArgument("border_value", f"a number, or {channels} of them", checks.short_repr(border_value))
        if dtype.kind == "f":
            values = [checks.float32("border_value", value) for value in values]
        else:
            limits = np.iinfo(dtype)
            if not all(limits.min <= value <= limits.max and value == int(value) for value in values):
                expected = f"whole numbers from {limits.min} to {limits.max}, for a {dtype.name} image"
                raise BadArgument("border_value", expected, checks.short_repr(border_value))
        return cls("constant" if mode == "undefined" else mode, np.broadcast_to(np.array(values, dtype), channels))

    @property
    def code(self) -> int:
        return BORDERS.index(self.mode)

    def fold(self, indices: np.ndarray, size: int) -> np.ndarray:
        """The indices that stand in for these, and -1 for the constant."""
        if self.mode == "constant":
            return np.where((indices >= 0) & (indices < size), indices, -1)
        if self.mode == "replicate" or size == 1:
            return np.clip(indices, 0, size - 1)
        if self.mode == "wrap":
            return indices % size
        period = 2 * size if self.mode == "reflect" else 2 * size - 2
        phase = indices % period
        return np.where(phase < size, phase, period - phase - (self.mode == "reflect"))


def pixel_defines(dtype: Any, channels: int = 0) -> dict[str, str | int]:
    """What kernels/common/image.cl asks for."""
    name = np.dtype(dtype).name
    return {"PIXEL": opencl_type(name), "FLOATING": name == "float32", "CHANNELS": channel_class(channels)}


def multiply_q15(values: np.ndarray, weight: Any) -> np.ndarray:
    """`values * weight / 32768`, rounded half up. The integers are wide enough for the product."""
    return (values * weight + 16384) >> 15


def round_to_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """From float32 to an image's type: to nearest, ties to even, saturating."""
    if dtype.kind == "f":
        return values
    return np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
