"""The operators `flip` and `rotate`, which are copies through a reversed or transposed view."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration, Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common import channel_shuffle, strided_copy
from ..common.elementwise import ALL_DTYPES, random_values
from ..common.example_data import image_shapes
from ..common.image import ImageShape, as_carrier, as_nhwc

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

FlipDirection = Literal["horizontal", "vertical", "both"]

_Y_AXIS, _X_AXIS = 1, 2  # of (N, H, W, C)
_FLIPPED_AXES = {"horizontal": (_X_AXIS,), "vertical": (_Y_AXIS,), "both": (_Y_AXIS, _X_AXIS)}
_REVERSED_BY_QUARTER_TURNS = ((), (_X_AXIS,), (_Y_AXIS, _X_AXIS), (_Y_AXIS,))
_MAX_MIRRORED_PIXEL_BYTES = 16  # Up to this size, a byte shuffle mirrors rows faster than a strided copy.


class _FlipAndTranspose(Declaration):
    strided = True

    def _declare(self, src: Spec, reversed_axes: tuple[int, ...], transposed: bool) -> None:
        """Declares a copy that reverses some axes of `(N, H, W, C)`, and then, if `transposed`, swaps H and W."""
        self.source = source = ImageShape.of("src", src, ALL_DTYPES)
        self.reversed_axes = reversed_axes
        self.transposed = transposed
        self.whole_axes = source.channel_axes
        shape = source.resized("src", source.width, source.height).shape if transposed else src.shape
        self.output = Spec(shape, src.dtype)

    def reference(self, src: np.ndarray) -> np.ndarray:
        images = np.flip(src.reshape(self.source[1:]), self.reversed_axes)
        return (images.swapaxes(1, 2) if self.transposed else images).reshape(self.output.shape)

    def _source_view(self, build: Builder, src: Operand) -> Operand:
        """Returns the view of the source whose elements are those of the builder's window of the result."""
        source = as_carrier(as_nhwc(build, src))
        for axis in self.reversed_axes:
            source = source.reversed(axis)
        source = source.permuted((0, 2, 1, 3)) if self.transposed else source
        return source.cropped([*self.source.window(build.window), range(self.source.channels)])

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        source = self._source_view(build, src)
        channels = self.source.channels
        mirrors_rows = not self.transposed and _X_AXIS in self.reversed_axes
        if mirrors_rows and channels * src.dtype.itemsize <= _MAX_MIRRORED_PIXEL_BYTES:
            dst = as_carrier(as_nhwc(build, out))
            channel_shuffle.on_cpu(build, "mirror", dst, [source.reversed(_X_AXIS)], range(channels), mirrored=True)
        else:
            strided_copy.copy(build, as_carrier(as_nhwc(build, build.dense(out, len(out.shape)))), source)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        strided_copy.copy(build, as_carrier(as_nhwc(build, out)), self._source_view(build, src))


class Flip(_FlipAndTranspose):
    """Mirrors an image.

    direction: "horizontal" swaps left and right, "vertical" swaps top and bottom, and "both" does both.

    >>> flip(np.uint8([[1, 2], [3, 4]]))
    array([[2, 1],
           [4, 3]], dtype=uint8)
    """

    name = "flip"

    def __init__(self, src: Spec, direction: FlipDirection = "horizontal") -> None:
        axes = _FLIPPED_AXES[checks.choice("direction", direction, get_args(FlipDirection))]
        self._declare(src, axes, transposed=False)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for direction, shape in zip(("horizontal", "both", "horizontal", "vertical") * 2, image_shapes(1, 3, 3)):
            yield Example(random_values(rng, "uint8", shape), direction)
        yield Example(random_values(rng, "float32", (3, 9, 5)))
        for dtype, channels in (("uint8", 2), ("float32", 1), ("int16", 3), ("float32", 3), ("int32", 4), ("bool", 7)):
            yield ExtraExample(random_values(rng, dtype, (3, 70, channels)))
        yield from (ExtraExample(random_values(rng, dtype, (3, 70))) for dtype in ("int64", "float64"))


class Rotate(_FlipAndTranspose):
    """Turns an image anticlockwise by right angles. For other angles there is `warp_affine`.

    degrees: a multiple of 90, which may be negative.

    >>> rotate(np.uint8([[1, 2], [3, 4]]), 90)
    array([[2, 4],
           [1, 3]], dtype=uint8)
    """

    name = "rotate"

    def __init__(self, src: Spec, degrees: int) -> None:
        angle: Any = degrees
        if not isinstance(angle, numbers.Real) or isinstance(degrees, bool) or not abs(degrees) < 2**31 or degrees % 90:
            raise BadArgument("degrees", "a multiple of 90 (for others, use warp_affine)", checks.short_repr(degrees))
        turns = symbolic.pin(symbolic.to_int(degrees) // 90 % 4)
        self._declare(src, _REVERSED_BY_QUARTER_TURNS[turns], transposed=turns % 2 == 1)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for shape in ((67, 83), (2, 35, 70, 3), (1, 1), (1, 40)):
            yield from (Example(random_values(rng, "uint8", shape), degrees) for degrees in (90, 180, -90))
        yield from (Example(random_values(rng, "float32", (18, 21)), degrees) for degrees in (0, 90, 270))


flip = Operator(Flip)
rotate = Operator(Rotate)
