"""`extract_channel` and `combine_channels`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration, Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec, describe
from ..common import channel_shuffle, strided_copy
from ..common.example_data import image_shapes, random_image
from ..common.image import DTYPES, ImageShape, as_nhwc
from ._convert_cpu import convert_on_cpu
from ._convert_opencl import convert_on_opencl
from .formats import RGB_FORMATS, YUV_FORMATS, ColorImage, RgbFormat, YuvFormat

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


ChannelLetter = Literal["r", "g", "b", "a", "y", "u", "v"]


class ExtractChannel(Declaration):
    """One channel, as `(H, W)`, or for a batch `(N, H, W, 1)`.

    channel: its number; or, with `color`, its letter.
    color: a format of `convert_color`. The "u" and "v" of a YUV format come at their own, smaller size.

    >>> extract_channel(np.uint8([[[1, 2, 3], [4, 5, 6]]]), "r", color="bgr")
    array([[3, 6]], dtype=uint8)
    """

    name = "extract_channel"
    strided = True

    def __init__(
        self, src: Spec, channel: int | ChannelLetter, *, color: Literal[RgbFormat, YuvFormat] | None = None
    ) -> None:
        self.source = size = ImageShape.of("src", src)
        self.image, letters = None, ""
        if color is not None:
            image = ColorImage.of("src", src, checks.choice("color", color, (*RGB_FORMATS, *YUV_FORMATS)))
            self.image, letters, size = (image, "yuv", image.size) if color in YUV_FORMATS else (None, color, size)
        if letters and isinstance(channel, str):
            channel = letters.index(checks.choice("channel", channel, list(letters)))
        count = len(letters) or size.channels
        self.channel = checks.integer("channel", channel, -count, count - 1) % count
        if self.image and self.channel:
            size = size._replace(height=size.height >> self.image.is_420, width=size.width // 2)
        self.output = Spec(size._replace(ndim=4 if size.ndim == 4 else 2, channels=1).shape, src.dtype)

    def reference(self, src: np.ndarray) -> np.ndarray:
        planes = self.image.views(src) if self.image else np.moveaxis(src.reshape(self.source[1:]), 3, 0)
        return np.reshape(planes[self.channel], self.output.shape)

    def _source(self, build: Builder, src: Operand) -> tuple[Operand, int]:
        """As a batch of pixels, and which of their channels it is."""
        if not self.image:
            return as_nhwc(build, src), self.channel
        planes = self.image.planes(build, src)
        plane, step = planes[self.channel], planes[self.channel].strides[2]
        channel = plane.offset - min(each.offset for each in planes[self.image.is_420 :]) if step > 1 else 0
        return plane._replace(shape=(*plane.shape[:3], step), offset=plane.offset - channel), channel

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        source, channel = self._source(build, src)
        if source.shape[3] <= 4:
            channel_shuffle.on_cpu(build, "extract", as_nhwc(build, out), [source], [channel])
        else:
            plane = source.cropped([*map(range, source.shape[:3]), range(channel, channel + 1)])
            strided_copy.copy(build, as_nhwc(build, build.dense(out, len(out.shape))), plane)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        source, channel = self._source(build, src)
        if source.shape[3] <= 4:
            channel_shuffle.on_opencl(build, as_nhwc(build, out), [source], [channel])
        else:
            strided_copy.copy(build, as_nhwc(build, out), source.sliced(3, range(channel, channel + 1)))

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for _, shape in zip(range(6), image_shapes(3, 3, 7)):
            yield Example(random_image(rng, shape, "uint8"), 1)
        yield Example(random_image(rng, (3, 35, 2), "float32"), -1)
        for color in YUV_FORMATS:
            for letter in "yuv":
                kind = Example if (color, letter) in (("nv21", "u"), ("i420", "v"), ("uyvy", "y")) else ExtraExample
                yield kind(random_image(rng, (2, 9, 140, 2 if "y" in color else 1), "uint8"), letter, color=color)


class CombineChannels(Declaration):
    """Interleaves images of one channel each.

    channels: a list of 2 to 4 images of one shape and type.
    color: a YUV format of `convert_color`, to be made from Y, U and V at the sizes that `extract_channel` gives.

    >>> combine_channels([np.uint8([[1, 2]]), np.uint8([[3, 4]])])
    array([[[1, 3],
            [2, 4]]], dtype=uint8)
    """

    name = "combine_channels"
    strided = True

    def __init__(self, channels: list[Spec], *, color: YuvFormat | None = None) -> None:
        first = channels[0]
        self.size = size = ImageShape.of("channels[0]", first, DTYPES if color is None else ("uint8",))
        self.image = (
            None
            if color is None
            else ColorImage("gray", size).converted("channels[0]", checks.choice("color", color, YUV_FORMATS))
        )
        if len(channels) not in ((3,) if self.image else (2, 3, 4)):
            raise BadArgument("channels", "Y, U and V" if self.image else "2 to 4 images", f"{len(channels)}")
        if size.channels != 1:
            raise BadArgument("channels[0]", "one channel", f"shape {first.shape}")
        other = size._replace(height=size.height >> self.image.is_420, width=size.width // 2) if self.image else size
        for index, spec in enumerate(channels[1:], 1):
            if spec != (expected := Spec(other.shape, first.dtype)):
                raise BadArgument(f"channels[{index}]", describe(expected), describe(spec))
        result = self.image.array if self.image else size._replace(ndim=max(size.ndim, 3), channels=len(channels))
        self.output = Spec(result.resized("channels", result.height, result.width).shape, first.dtype)

    def reference(self, *channels: np.ndarray) -> np.ndarray:
        if not self.image:
            return np.stack(channels, -1).reshape(self.output.shape)
        out = np.empty(self.output.shape, np.uint8)
        for view, plane in zip(self.image.views(out), channels):
            view[...] = plane.reshape(view.shape)
        return out

    def _packing(self, build: Builder, out: Operand, sources: list[Operand]) -> tuple[Any, ...]:
        assert self.image
        return (
            ("i420" if self.image.is_420 else "i422", self.image.format),
            self.size,
            sources,
            self.image.planes(build, out),
        )

    def on_cpu(self, build: CpuBuilder, out: Operand, *channels: Operand) -> None:
        sources = [as_nhwc(build, each) for each in channels]
        if self.image:
            convert_on_cpu(
                build,
                *self._packing(build, out, [each._replace(strides=(*each.strides[:2], 1, 1)) for each in sources]),
            )
        else:
            channel_shuffle.on_cpu(build, f"combine_{len(sources)}", as_nhwc(build, out), sources, range(len(sources)))

    def on_opencl(self, build: OpenCLBuilder, out: Operand, *channels: Operand) -> None:
        sources = [as_nhwc(build, each) for each in channels]
        if self.image:
            convert_on_opencl(build, *self._packing(build, out, sources))
        else:
            channel_shuffle.on_opencl(build, as_nhwc(build, out), sources, range(len(sources)))

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for _, shape in zip(range(4), image_shapes(1)):
            yield Example([random_image(rng, shape, "uint8") for _ in range(3)])
        for kind, dtype, count in ((Example, "float32", 2), (ExtraExample, "uint8", 4), (ExtraExample, "int16", 3)):
            yield kind([random_image(rng, (3, 70), dtype) for _ in range(count)])
        for color in YUV_FORMATS:
            sizes = [(4, 70), *[(4 if "y" in color else 2, 35)] * 2]
            yield (Example if color == "yuyv" else ExtraExample)(
                [random_image(rng, size, "uint8") for size in sizes], color=color
            )


extract_channel, combine_channels = Operator(ExtractChannel), Operator(CombineChannels)
