"""The operators `extract_channel` and `combine_channels`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration, Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec, describe
from ..common import channel_shuffle, strided_copy
from ..common.elementwise import ALL_DTYPES
from ..common.example_data import image_shapes, random_image
from ..common.image import ImageShape, as_nhwc
from ._convert_cpu import convert_on_cpu
from ._convert_opencl import convert_on_opencl
from .formats import PACKED_FORMATS, RGB_FORMATS, YUV_FORMATS, ColorImage, RgbFormat, YuvFormat

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


ChannelLetter = Literal["r", "g", "b", "a", "y", "u", "v"]

_MAX_SHUFFLED_CHANNELS = 4  # From a source with more, a strided copy extracts one.


class ExtractChannel(Declaration):
    """Returns one channel of an image, as `(H, W)`, or for a batch `(N, H, W, 1)`.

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
        self.source = size = ImageShape.of("src", src, ALL_DTYPES)
        self.yuv: ColorImage | None = None
        letters = ""
        if color is not None:
            image = ColorImage.of("src", src, checks.choice("color", color, (*RGB_FORMATS, *YUV_FORMATS)))
            self.yuv = image if image.format in YUV_FORMATS else None
            letters = "yuv" if self.yuv else image.format
        if letters and isinstance(channel, str):
            channel = letters.index(checks.choice("channel", channel, list(letters)))
        count = len(letters) or size.channels
        self.channel = symbolic.pin(checks.integer("channel", channel, -count, count - 1)) % count
        if self.yuv:
            size = self.yuv.size if self.channel == 0 else self.yuv.chroma_size
        self.output = Spec(size._replace(ndim=4 if size.ndim == 4 else 2, channels=1).shape, src.dtype)

    def reference(self, src: np.ndarray) -> np.ndarray:
        planes = self.yuv.views(src) if self.yuv else np.moveaxis(src.reshape(self.source[1:]), 3, 0)
        return np.reshape(planes[self.channel], self.output.shape)

    def _interleaved_source(self, build: Builder, src: Operand) -> tuple[Operand, int]:
        """Returns an `(N, H, W, C)` view with dense rows that holds the channel, and the channel's index in it."""
        if not self.yuv:
            return as_nhwc(build, src), self.channel
        planes = self.yuv.planes(build, src)
        plane = planes[self.channel]
        step = plane.strides[2]
        channel = 0
        if step > 1:
            interleaved = planes[1:] if self.yuv.is_420 else planes
            channel = symbolic.pin(plane.offset - min(each.offset for each in interleaved))
        return plane._replace(shape=(*plane.shape[:3], step), offset=plane.offset - channel), channel

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        source, channel = self._interleaved_source(build, src)
        if source.shape[3] <= _MAX_SHUFFLED_CHANNELS:
            channel_shuffle.on_cpu(build, "extract", as_nhwc(build, out), [source], [channel])
        else:
            plane = source.sliced(3, range(channel, channel + 1))
            strided_copy.copy(build, as_nhwc(build, build.dense(out, len(out.shape))), plane)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        source, channel = self._interleaved_source(build, src)
        if source.shape[3] <= _MAX_SHUFFLED_CHANNELS:
            channel_shuffle.on_opencl(build, as_nhwc(build, out), [source], [channel])
        else:
            strided_copy.copy(build, as_nhwc(build, out), source.sliced(3, range(channel, channel + 1)))

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for _, shape in zip(range(6), image_shapes(3, 3, 7)):
            yield Example(random_image(rng, shape, "uint8"), 1)
        yield Example(random_image(rng, (3, 35, 2), "float32"), -1)
        yield ExtraExample(random_image(rng, (3, 35, 4), "float64"), 2)
        for color in YUV_FORMATS:
            for letter in "yuv":
                kind = Example if (color, letter) in (("nv21", "u"), ("i420", "v"), ("uyvy", "y")) else ExtraExample
                yield kind(
                    random_image(rng, (2, 9, 140, 2 if color in PACKED_FORMATS else 1), "uint8"), letter, color=color
                )


def _from_planar(yuv: ColorImage) -> tuple[str, str]:
    """Returns the formats of the conversion that packs three separate planes into this YUV format."""
    return "i420" if yuv.is_420 else "i422", yuv.format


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
        self.size = size = ImageShape.of("channels[0]", first, ALL_DTYPES if color is None else ("uint8",))
        self.yuv: ColorImage | None = None
        if color is not None:
            self.yuv = ColorImage("gray", size).with_format("channels[0]", checks.choice("color", color, YUV_FORMATS))
        if len(channels) not in ((3,) if self.yuv else (2, 3, 4)):
            raise BadArgument("channels", "Y, U and V" if self.yuv else "2 to 4 images", f"{len(channels)}")
        if size.channels != 1:
            raise BadArgument("channels[0]", "one channel", f"shape {first.shape}")
        expected = Spec((self.yuv.chroma_size if self.yuv else size).shape, first.dtype)
        for index, spec in enumerate(channels[1:], 1):
            if spec != expected:
                raise BadArgument(f"channels[{index}]", describe(expected), describe(spec))
        result = self.yuv.array if self.yuv else size._replace(ndim=max(size.ndim, 3), channels=len(channels))
        self.output = Spec(result.resized("channels", result.height, result.width).shape, first.dtype)

    def reference(self, *channels: np.ndarray) -> np.ndarray:
        if not self.yuv:
            return np.stack(channels, -1).reshape(self.output.shape)
        out = np.empty(self.output.shape, np.uint8)
        for view, plane in zip(self.yuv.views(out), channels):
            view[...] = plane.reshape(view.shape)
        return out

    def on_cpu(self, build: CpuBuilder, out: Operand, *channels: Operand) -> None:
        sources = [as_nhwc(build, each) for each in channels]
        if self.yuv:
            # An axis of size 1 may have any stride, which must not make a plane look interleaved.
            planes = [each._replace(strides=(*each.strides[:2], 1, 1)) for each in sources]
            convert_on_cpu(build, _from_planar(self.yuv), self.size, planes, self.yuv.planes(build, out))
        else:
            channel_shuffle.on_cpu(build, f"combine_{len(sources)}", as_nhwc(build, out), sources, range(len(sources)))

    def on_opencl(self, build: OpenCLBuilder, out: Operand, *channels: Operand) -> None:
        sources = [as_nhwc(build, each) for each in channels]
        if self.yuv:
            convert_on_opencl(build, _from_planar(self.yuv), self.size, sources, self.yuv.planes(build, out))
        else:
            channel_shuffle.on_opencl(build, as_nhwc(build, out), sources, range(len(sources)))

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for _, shape in zip(range(4), image_shapes(1)):
            yield Example([random_image(rng, shape, "uint8") for _ in range(3)])
        for kind, dtype, count in ((Example, "float32", 2), (ExtraExample, "uint8", 4), (ExtraExample, "int64", 3)):
            yield kind([random_image(rng, (3, 70), dtype) for _ in range(count)])
        for color in YUV_FORMATS:
            chroma_shape = (4 if color in PACKED_FORMATS else 2, 35)
            planes = [random_image(rng, shape, "uint8") for shape in ((4, 70), chroma_shape, chroma_shape)]
            kind = Example if color == "yuyv" else ExtraExample
            yield kind(planes, color=color)


extract_channel = Operator(ExtractChannel)
combine_channels = Operator(CombineChannels)
