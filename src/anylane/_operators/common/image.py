"""The shapes, element types and borders that image operators share."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import DTypeLike

from ..._base import symbolic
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
DTYPES_OR_FLOAT64 = (*DTYPES, "float64")
BORDERS = ("constant", "replicate", "reflect", "reflect101", "wrap")  # Kernels know a mode by its index here.
BorderMode = Literal["constant", "replicate", "reflect", "reflect101", "wrap", "undefined"]
BorderValue = float | Sequence[float] | np.ndarray
MAX_SIDE = 2**28  # for the height, and for the elements in a row
MAX_CHANNELS = 2**20
_MIN_BAND_PIXELS = 2**15  # A smaller band is not worth a thread.
_BANDS_PER_THREAD = 2
MAX_COUNTED_PIXELS = 2**30  # for operators that count or number the pixels in an int32


class ImageShape(NamedTuple):
    """The dimensions of an `(H, W)`, `(H, W, C)` or `(N, H, W, C)` array, with the missing ones as 1."""

    ndim: int
    batch: int
    height: int
    width: int
    channels: int

    @classmethod
    def of(cls, argument: str, spec: Spec, dtypes: Sequence[str] = DTYPES) -> ImageShape:
        """Checks that an argument is an image, or a batch of them, and returns its dimensions."""
        if not 2 <= spec.ndim <= 4:
            raise BadArgument(argument, "shape (H, W), (H, W, C) or (N, H, W, C)", str(spec.shape))
        checks.dtype(argument, spec, *dtypes)
        batch, height, width, channels = spec.shape if spec.ndim == 4 else (1, *spec.shape, 1)[:4]
        if channels > MAX_CHANNELS:
            raise BadArgument(argument, "at most 2**20 channels", str(channels))
        return cls(spec.ndim, batch, 0, 0, symbolic.pin(channels)).resized(argument, height, width)

    @classmethod
    def of_gray(cls, argument: str, spec: Spec, dtypes: Sequence[str] = ("uint8",)) -> ImageShape:
        """Checks that an argument is an image with one channel, and few enough pixels to count in an int32."""
        shape = cls.of(argument, spec, dtypes)
        if shape.channels != 1:
            raise BadArgument(argument, "one channel (see convert_color and extract_channel)", f"shape {spec.shape}")
        return shape.counted(argument)

    def counted(self, argument: str) -> ImageShape:
        """Checks that an image's pixels can be counted in an int32, and returns this shape."""
        if self.height * self.width > MAX_COUNTED_PIXELS:
            raise BadArgument(argument, "at most 2**30 pixels in an image", f"{self.height} × {self.width}")
        return self

    def resized(self, argument: str, height: int, width: int) -> ImageShape:
        """Returns this shape with another height and width, which `argument` is blamed for if they are too large."""
        if height > MAX_SIDE or width * (self.channels or 1) > MAX_SIDE:
            raise BadArgument(
                argument, "at most 2**28 rows, of 2**28 elements", f"{height} × {width} × {self.channels}"
            )
        return self._replace(height=height, width=width)

    @property
    def shape(self) -> tuple[int, ...]:
        """The array's own shape, without the missing axes."""
        return self[1:] if self.ndim == 4 else self[2 : 2 + self.ndim]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes of a result that has an entry for each image."""
        return (self.batch,) if self.ndim == 4 else ()

    @property
    def per_channel(self) -> tuple[int, ...]:
        """The shape of a result with one value for each channel of each image."""
        return (*self.batch_shape, self.channels) if self.ndim > 2 else ()

    @property
    def channel_axes(self) -> tuple[int, ...]:
        return (self.ndim - 1,) if self.ndim > 2 else ()

    def window(self, window: Sequence[range]) -> tuple[range, range, range]:
        """Returns the images, rows and columns that a builder's window covers."""
        images, rows, columns = window[:3] if self.ndim == 4 else (range(1), *window[:2])
        return images, rows, columns


def require_pixels(argument: str, source: ImageShape, output: Spec) -> None:
    if output.size and not (source.height and source.width):
        raise BadArgument(argument, "an image with at least one pixel", f"shape {source.shape}")


def as_nhwc(build: Builder, operand: Operand, images: range | None = None) -> Operand:
    """Returns an operand as `(N, H, W, C)` with dense rows, cropped to `images` if those are given."""
    ndim = len(operand.shape)
    operand = build.dense(operand, min(ndim - 1, 2))
    operand = operand.with_axis(2) if ndim == 2 else operand
    operand = operand.with_axis(0) if ndim < 4 else operand
    # The number of channels decides the code.
    operand = operand._replace(shape=(*operand.shape[:3], symbolic.pin(operand.shape[3])))
    return operand if images is None else operand.cropped([images, *map(symbolic.span, operand.shape[1:])])


def image_argument(operand: Operand) -> Image:
    """Returns an `(N, H, W, C)` operand as the record that kernels take."""
    return Image(operand, *operand.strides[:2], *operand.shape[1:])


def kernel_image(build: Builder, operand: Operand) -> Image:
    """Returns an image operand of any rank as the record that kernels take."""
    return image_argument(as_nhwc(build, operand))


def has_aligned_rows(batch: Operand, span: int) -> bool:
    """Returns whether every row of an `(N, H, W, C)` operand can be loaded as aligned vectors of `span` elements."""
    return is_aligned(batch._replace(shape=(*batch.shape[:2], span), strides=(*batch.strides[:2], 1)), span)


def element_grid(image: Image, rows: int = 1) -> tuple[int, int, int]:
    """Returns an OpenCL grid with a work-item for each element, or for so many that lie one below another."""
    return image.width * image.channels, -(-image.height // rows), image.data.shape[0]


def pixel_grid(image: Image) -> tuple[int, int, int]:
    """Returns an OpenCL grid with a work-item for each pixel."""
    return image.width, image.height, image.data.shape[0]


def band_count(build: CpuBuilder, source: ImageShape, pixels_each: int = 1) -> int:
    """Returns the number of bands of rows to split each image into, so that every thread has work.

    A band has at least `pixels_each` pixels.
    """
    for_threads = -(-_BANDS_PER_THREAD * build.threads // source.batch) if build.threads > 1 else 1
    for_size = source.height * source.width // symbolic.maximum(pixels_each, _MIN_BAND_PIXELS)
    return symbolic.maximum(symbolic.minimum(for_threads, source.height, for_size), 1)


def _check_float64(argument: str, value: Any) -> float:
    if isinstance(value, int) and value.bit_length() > 1023:
        raise BadArgument(argument, "a number that fits float64", checks.short_repr(value))
    return float(value)


class Padding(NamedTuple):
    """The rule for the pixels beyond an image's edge."""

    mode: str
    pixel: np.ndarray  # one value per channel, in the image's type, or for bool in uint8

    @classmethod
    @symbolic.per_call
    def of(cls, border: Any, border_value: Any, dtype: np.dtype, channels: int) -> Padding:
        """Checks an operator's `border` and `border_value` options for an image of this type."""
        mode = checks.choice("border", border, get_args(BorderMode))
        per_channel = isinstance(border_value, list | tuple) or getattr(border_value, "ndim", 0) == 1
        if per_channel:
            values = border_value
        else:
            values = [border_value[()] if isinstance(border_value, np.ndarray) else border_value]
        if (per_channel and len(values) != channels) or not all(isinstance(value, numbers.Real) for value in values):
            raise BadArgument("border_value", f"a number, or {channels} of them", checks.short_repr(border_value))
        if dtype.kind == "f":
            check = checks.float32 if dtype.itemsize == 4 else _check_float64
            values = [check("border_value", value) for value in values]
        else:
            low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            if not all(low <= value <= high and value == int(value) for value in values):
                expected = f"whole numbers from {low} to {high}, for a {dtype.name} image"
                raise BadArgument("border_value", expected, checks.short_repr(border_value))
        dtype = np.dtype("uint8") if dtype.kind == "b" else dtype
        return cls("constant" if mode == "undefined" else mode, np.broadcast_to(np.array(values, dtype), channels))

    @property
    def code(self) -> int:
        """The number by which kernels know the mode."""
        return BORDERS.index(self.mode)

    @symbolic.per_call
    def repeated(self, count: int) -> np.ndarray:
        """Returns the elements of `count` constant pixels."""
        return np.frombuffer(self.pixel.tobytes() * count, self.pixel.dtype)

    def as_carrier(self, dtype: np.dtype) -> Padding:
        """Returns the rule for an image of this type that is viewed as its `carrier_dtype`."""
        return self if dtype.name in DTYPES else self._replace(pixel=self.repeated(1).view(carrier_dtype(dtype)))

    def row_table(self, build: Builder, width: int) -> Any:
        """Returns a table with a row of the constant, or with only one pixel for a mode that never reads it."""
        return build.table(self.repeated(width if self.mode == "constant" else 1))

    def fold(self, indices: np.ndarray, size: int) -> np.ndarray:
        """Maps indices along an axis of this size to the ones inside it that stand in, or to -1 for the constant."""
        if self.mode == "constant":
            return np.where((indices >= 0) & (indices < size), indices, -1)
        if self.mode == "replicate" or size == 1:
            return np.clip(indices, 0, size - 1)
        if self.mode == "wrap":
            return indices % size
        repeats_edge = self.mode == "reflect"
        period = 2 * size if repeats_edge else 2 * size - 2
        phase = indices % period
        mirrored = period - 1 - phase if repeats_edge else period - phase
        return np.where(phase < size, phase, mirrored)


def pixel_defines(dtype: DTypeLike, channels: int = 0) -> dict[str, str | int]:
    """Returns the defines that kernels/common/image.cl needs."""
    name = np.dtype(dtype).name
    is_float = np.dtype(dtype).kind == "f"
    defines: dict[str, str | int] = {
        "PIXEL": opencl_type(name),
        "FLOATING": is_float,
        "CHANNELS": channel_class(channels),
    }
    return defines | {"HAS_DOUBLE": True} if name == "float64" else defines


def carrier_dtype(dtype: np.dtype) -> str:
    """Returns a type of the same size that every device has, for a kernel that only moves elements."""
    return dtype.name if dtype.name in DTYPES else {1: "uint8", 4: "int32", 8: "int64"}[dtype.itemsize]


def as_carrier(operand: Operand) -> Operand:
    return operand.viewed_as(carrier_dtype(operand.dtype))


def multiply_q15(values: np.ndarray, weight: int | np.ndarray) -> np.ndarray:
    """Returns `values * weight / 32768`, rounded half up. The integers must be wide enough for the product."""
    return (values * weight + 16384) >> 15


def round_to_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Converts floats to an image's type. It rounds to nearest with ties to even, and saturates."""
    if dtype.kind == "f":
        return values
    return np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
