"""The declaration of `convert_color`."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..._core import checks
from ..._core.declaration import Declaration, Example, ExtraExample
from ..._core.operator import Operator
from ..._core.row_tiling import RowTile, RowTiler, stencil_row_tiler
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.color import convert as cpu
from ..common import channel_shuffle
from ..common.example_data import random_image
from ..common.image import ImageShape, as_nhwc, kernel_image, multiply_q15, round_to_dtype
from ._convert_cpu import convert_on_cpu
from ._convert_opencl import convert_on_opencl
from .formats import FORMATS, RGB_FORMATS, YUV_FORMATS, ColorFormat, ColorImage
from .weights import LUMA_WEIGHTS, ColorStandard, to_rgb_weights, to_yuv_weights

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


class ConvertColor(Declaration):
    """An image in another colour format.

    src: "rgb" and "bgr" are `(H, W, 3)`; "rgba" and "bgra" `(H, W, 4)`; "gray" `(H, W)`. As in OpenCV, "nv12",
        "nv21" and "i420" are `(H * 3 / 2, W)`, and "yuyv" and "uyvy" `(H, W, 2)`. The YUV formats are uint8. A batch
        has four axes.
    source, destination: the formats. Alpha is dropped, or made opaque. Between YUV and grey, luma is only copied.
    standard: "bt601" or "bt709". It also weighs the channels for grey.
    full_range: whether YUV uses 0 to 255, as JPEG does, instead of video's 16 to 235.

    >>> convert_color(np.uint8([[[255, 0, 0], [9, 9, 9]]]), "rgb", "gray")
    array([[76,  9]], dtype=uint8)
    """

    name = "convert_color"
    strided = True
    _rows: np.ndarray | None = None  # of the source, if on the CPU it converts only some

    def __init__(
        self,
        src: Spec,
        source: ColorFormat,
        destination: ColorFormat,
        *,
        standard: ColorStandard = "bt601",
        full_range: bool = False,
    ) -> None:
        src_format = checks.choice("source", source, FORMATS)
        dst_format = checks.choice("destination", destination, FORMATS)
        self.names = src_format, dst_format
        self.weights = LUMA_WEIGHTS[checks.choice("standard", standard, LUMA_WEIGHTS)]
        full = checks.flag("full_range", full_range) or dst_format == "gray"
        self.how = to_yuv_weights(self.weights, full, src_format.startswith("b")), to_rgb_weights(self.weights, full)
        self.source = ColorImage.of("src", src, src_format)
        if dst_format in YUV_FORMATS:
            checks.dtype("src", src, "uint8")
        self.result = self.source.converted("src", dst_format)
        self.output = Spec(self.result.array.shape, src.dtype)
        self.channels: list[int] = []  # of the source, if they only move
        if src_format == dst_format == "gray" or (dst_format in RGB_FORMATS and src_format not in YUV_FORMATS):
            self.channels = [
                0 if src_format == "gray" and c != "a" else src_format.find(c)
                for c in dst_format[: self.result.array.channels]
            ]
            self.channels[3:] = (
                [channel_shuffle.OPAQUE] * (len(self.channels) - 3) if src_format == "gray" else self.channels[3:]
            )
        self.is_float_gray = not self.channels and src.dtype != np.uint8
        self.floats = [float(np.float32(weight)) for weight in self.weights[:: -1 if src_format.startswith("b") else 1]]

    def _yuv(self, src: np.ndarray) -> list[np.ndarray]:
        """Y, U and V, with the chroma already as the result has it, or in every row for RGB."""
        batch, height, width = self.source.size[1:4]
        rows = 1 + self.result.is_420
        if self.source.format in RGB_FORMATS:
            rgb, m = src.reshape(batch, height, width, -1)[..., :3].astype(np.int64), self.how[0]
            planes, shift = [(rgb @ m[:3] + m.black) >> cpu.LUMA_BITS], cpu.LUMA_BITS + rows
            if self.result.format != "gray":
                sums = rgb.reshape(batch, height // rows, rows, width // 2, 2, 3).sum((2, 4))
                planes += [(sums @ weights + (257 << shift - 1)) >> shift for weights in (m[4:7], m[7:])]
            return [plane.clip(0, 255) for plane in planes]
        luma, *chroma = (plane.astype(np.int64) for plane in self.source.views(src))
        chroma = [plane.repeat(1 + self.source.is_420, 1) for plane in chroma] or [
            np.full((batch, height, width // 2), 128)
        ] * 2
        return [luma, *((plane[:, ::rows] + plane[:, rows - 1 :: rows] + 1) >> 1 for plane in chroma)]

    def reference(self, src: np.ndarray) -> np.ndarray:
        images, out = src.reshape(self.source.array[1:]), np.empty(self.result.array[1:], src.dtype)
        if self.channels:
            opaque = 1 if src.dtype.kind == "f" else np.iinfo(src.dtype).max
            out[...] = np.where(
                np.array(self.channels) == channel_shuffle.OPAQUE, src.dtype.type(opaque), images[..., self.channels]
            )
        elif self.is_float_gray:
            a, b, c = (images[..., k].astype(np.float32) * np.float32(self.floats[k]) for k in range(3))
            out[..., 0] = round_to_dtype(a + b + c, src.dtype)
        elif self.result.format in RGB_FORMATS:
            m, (y, *chroma) = self.how[1], self._yuv(src)
            u, v = ((plane.repeat(2, 2) - 128) * 256 for plane in chroma)
            green = multiply_q15(u, m.green_u) + multiply_q15(v, m.green_v)
            for name, shift in (("r", multiply_q15(v, m.red_v)), ("g", green), ("b", multiply_q15(u, m.blue_u))):
                total = (y * m.luma >> 8) + m.bias + shift
                out[..., self.result.format.index(name)] = (total >> cpu.RGB_BITS).clip(0, 255)
            out[..., 3:] = 255
        else:
            for view, plane in zip(self.result.views(out), self._yuv(src)):
                view[...] = plane
        return out.reshape(self.output.shape)

    def _sides(self, build: Builder, out: Operand, src: Operand) -> Iterator[list[Operand]]:
        for image, operand in ((self.source, src), (self.result, out)):
            yield [as_nhwc(build, operand)] if image.format in RGB_FORMATS else image.planes(build, operand)

    @property
    def can_select_rows(self) -> bool:
        return not (self.channels or self.is_float_gray or self.result.is_420)

    def select_rows(self, rows: np.ndarray) -> ConvertColor:
        """One that makes only these rows of this one's result, from all of the source."""
        part = copy.copy(self)
        part._rows = rows if self._rows is None else self._rows[rows]
        part.result = self.result._replace(size=self.result.size._replace(height=len(rows)))
        part.output = Spec(part.result.array.shape, self.output.dtype)
        return part

    def row_tiler(self, arrays: Sequence[Spec | None]) -> RowTiler | None:
        if self.can_select_rows and (self.source.is_420 or self._rows is not None):
            return lambda rows: RowTile(self.select_rows(np.array(rows)), [None])
        return None if self.result.is_420 or self.source.is_420 else stencil_row_tiler(self, arrays)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        if self.channels:
            channel_shuffle.on_cpu(build, "remix", as_nhwc(build, out), [as_nhwc(build, src)], self.channels)
        elif self.is_float_gray:
            image, dst, lanes = kernel_image(build, src), kernel_image(build, out), build.variant.lanes
            function = cpu.float_gray_kernel(lanes, src.dtype.name, image.channels)
            kernel = build.kernel(f"gray_{src.dtype.name}_c{image.channels}", function, (1, 2 * lanes))
            build.run(kernel, self.source.size.batch * dst.height, dst.width, image, dst, *self.floats)
        else:
            planes, results = self._sides(build, out, src)
            convert_on_cpu(build, self.names, self.result.size, planes, results, *self.how, rows=self._rows)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        if self.channels:
            channel_shuffle.on_opencl(build, as_nhwc(build, out), [as_nhwc(build, src)], self.channels)
        elif self.is_float_gray:
            channel_shuffle.launch(
                build, "deep_gray", {"TO_GRAY": 1}, as_nhwc(build, out), [as_nhwc(build, src)], *self.floats
            )
        else:
            convert_on_opencl(build, self.names, self.source.size, *self._sides(build, out, src), *self.how)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        usual = (
            "rgb gray, bgra nv21, bgr yuyv, nv12 rgb, i420 bgra, uyvy i420, nv21 uyvy, gray nv12, rgb bgra, gray rgb"
        )
        sizes = itertools.cycle(((1, 2, 2), (2, 6, 130), (1, 4, 64), (1, 10, 14), (1, 2, 66)))
        for pair in itertools.product(FORMATS, repeat=2):
            kind = Example if " ".join(pair) in usual.split(", ") else ExtraExample
            for batch, height, width in itertools.islice(sizes, 4 if kind is Example else 2):
                height -= not any(cpu.PLANES[name][1] for name in pair)
                width -= not set(pair) & set(YUV_FORMATS)
                shape = ColorImage(pair[0], ImageShape(4 if batch > 1 else 2, batch, height, width, 1)).array.shape
                options = {"standard": str(rng.choice(list(LUMA_WEIGHTS))), "full_range": bool(rng.random() < 0.5)}
                yield kind(random_image(rng, shape, "uint8"), *pair, **options)
        for kind, dtype in ((Example, "float32"), (ExtraExample, "uint16"), (ExtraExample, "int16")):
            yield from (kind(random_image(rng, (3, 37, 3), dtype), "bgr", name) for name in ("gray", "rgba"))


convert_color = Operator(ConvertColor)
