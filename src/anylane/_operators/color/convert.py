"""The operator `convert_color`."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration, Example, ExtraExample
from ..._core.operator import Operator
from ..._core.row_tiling import RowTile, RowTiler, stencil_row_tiler
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.color import convert as cpu
from ...cpu_variants.color.bayer import LumaWeights
from ...cpu_variants.color.per_pixel import PixelType
from ..common import channel_shuffle
from ..common.composite import lower_chain
from ..common.example_data import random_image
from ..common.image import ImageShape, as_nhwc, kernel_image, multiply_q15, round_to_dtype
from . import spaces
from ._convert_cpu import convert_on_cpu
from ._convert_opencl import convert_on_opencl
from .bayer import Demosaic
from .formats import (
    BAYER_FORMATS,
    COLOR_SPACES,
    FORMATS,
    RGB_FORMATS,
    YUV_FORMATS,
    BayerFormat,
    ColorFormat,
    ColorImage,
)
from .per_pixel import MapPixels
from .weights import LUMA_WEIGHTS, ColorStandard, Weights, to_rgb_weights, to_yuv_weights

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


_FLOAT_GRAY_NS_PER_PIXEL = 1


def _shuffled_channels(src_format: str, dst_format: str) -> list[int]:
    """Returns the source channel for each of the result's, or [] if the conversion does more than move channels."""
    if src_format == dst_format == "gray":
        return [0]
    if dst_format not in RGB_FORMATS or src_format in YUV_FORMATS:
        return []
    sources = dict.fromkeys("rgb", 0) if src_format == "gray" else {name: i for i, name in enumerate(src_format)}
    return [sources.get(name, channel_shuffle.OPAQUE) for name in dst_format]


@symbolic.per_call
def _as_array(rows: range) -> np.ndarray:
    return np.arange(rows.start, rows.stop)


def _destinations(src_format: str) -> Sequence[str]:
    """Returns the formats that a format converts to."""
    if src_format in RGB_FORMATS:
        return get_args(ColorFormat)
    if src_format in BAYER_FORMATS:
        return (*RGB_FORMATS, "gray")
    return RGB_FORMATS if src_format in COLOR_SPACES else FORMATS


def _check_hue_range(hue_range: float | None, src: Spec) -> float:
    if src.dtype == np.uint8:
        return 180 if hue_range is None else checks.integer("hue_range", hue_range, 1, 256)
    return 360 if hue_range is None else checks.finite_number("hue_range", hue_range, 1e-6, 1e6)


def _space_conversion(src: Spec, src_format: str, dst_format: str, luma: Sequence[float], turn: float) -> Declaration:
    """Returns the conversion between an RGB format and one of `COLOR_SPACES`, in either direction."""
    to_rgb = dst_format in RGB_FORMATS
    space, rgb_format = (src_format, dst_format) if to_rgb else (dst_format, src_format)
    is_linear = space not in spaces.NONLINEAR_SPACES
    source = ImageShape.of("src", src, spaces.LINEAR_DTYPES if is_linear else spaces.NONLINEAR_DTYPES)
    channels, result_channels = (3, len(rgb_format)) if to_rgb else (len(rgb_format), 3)
    if source.channels != channels:
        raise BadArgument("src", f"{src_format}, which is (H, W, {channels})", f"shape {src.shape}")
    if is_linear:
        formula = spaces.linear_formula(space, rgb_format, to_rgb, src.dtype.name, luma)
    else:
        formula = spaces.nonlinear_formula(space, rgb_format, to_rgb, src.dtype.name, turn)
    return MapPixels(source, formula, PixelType(src.dtype.name, result_channels))


class ConvertColor(Declaration):
    """Converts an image to another colour format.

    src: "rgb" and "bgr" are `(H, W, 3)`; "rgba" and "bgra" `(H, W, 4)`; "gray" `(H, W)`. As in OpenCV, "nv12",
        "nv21" and "i420" are `(H * 3 / 2, W)`, and "yuyv" and "uyvy" `(H, W, 2)`. Those five are uint8. A batch has
        four axes.
    source, destination: the formats. Alpha is dropped, or made opaque. Between subsampled YUV and grey, luma is only
        copied. "hsv", "hls", "lab", "luv", "xyz", "ycrcb" and "yuv" are `(H, W, 3)` in OpenCV's units, and convert to
        and from the RGB formats. A mosaic such as "bayer_rggb", which is named after its top left 2 by 2 pixels,
        converts to those and to grey.
    standard: "bt601" or "bt709". It weighs the channels for luma and for grey.
    full_range: whether subsampled YUV uses 0 to 255, as JPEG does, instead of video's 16 to 235.
    hue_range: the hue of a whole turn. By default it is 180 for uint8, which allows up to 256, and 360 for float32.

    >>> convert_color(np.uint8([[[255, 0, 0], [9, 9, 9]]]), "rgb", "gray")
    array([[76,  9]], dtype=uint8)
    >>> convert_color(np.uint8([[[0, 200, 0]]]), "rgb", "hsv")
    array([[[ 60, 255, 200]]], dtype=uint8)
    """

    name = "convert_color"
    strided = True
    _rows: np.ndarray | None = None  # the source rows to convert, if not all. Only the CPU supports this.
    steps: list[Declaration]  # that do the work, for a colour space or a mosaic

    def __init__(
        self,
        src: Spec,
        source: Literal[ColorFormat, BayerFormat],
        destination: ColorFormat,
        *,
        standard: ColorStandard = "bt601",
        full_range: bool = False,
        hue_range: float | None = None,
    ) -> None:
        src_format = checks.choice("source", source, (*get_args(ColorFormat), *BAYER_FORMATS))
        dst_format = checks.choice("destination", destination, _destinations(src_format))
        self.formats = src_format, dst_format
        luma_weights = LUMA_WEIGHTS[checks.choice("standard", standard, LUMA_WEIGHTS)]
        is_full_range = checks.flag("full_range", full_range) or dst_format == "gray"
        turn = _check_hue_range(hue_range, src)
        if src_format in BAYER_FORMATS:
            self.steps = [Demosaic(src, src_format, "rgb" if dst_format == "gray" else dst_format)]
            if dst_format == "gray":
                to_gray = ConvertColor(self.steps[0].output, "rgb", "gray", standard=standard)
                self.steps.append(to_gray)
                self.weights: Weights = to_gray.weights
        elif src_format in COLOR_SPACES or dst_format in COLOR_SPACES:
            self.steps = [_space_conversion(src, src_format, dst_format, luma_weights, turn)]
        else:
            self.steps = []
            self._declare_own_conversion(src, luma_weights, is_full_range)
        if self.steps:
            self.output = self.steps[-1].output

    def _declare_own_conversion(self, src: Spec, luma_weights: Sequence[float], is_full_range: bool) -> None:
        """Declares a conversion among RGB, grey and subsampled YUV."""
        src_format, dst_format = self.formats
        self.source = ColorImage.of("src", src, src_format)
        if dst_format in YUV_FORMATS:
            checks.dtype("src", src, "uint8")
        self.result = self.source.with_format("src", dst_format)
        self.output = Spec(self.result.array.shape, src.dtype)

        # A conversion is a channel shuffle, a weighted sum in float32 from RGB to grey, or else 8-bit fixed point.
        self.channels = _shuffled_channels(src_format, dst_format)
        self.is_float_gray = not self.channels and src.dtype != np.uint8
        blue_first = src_format.startswith("b")
        in_channel_order = luma_weights[::-1] if blue_first else luma_weights
        self.gray_weights = [float(np.float32(weight)) for weight in in_channel_order]
        self.weights = Weights(
            to_yuv_weights(luma_weights, is_full_range, blue_first), to_rgb_weights(luma_weights, is_full_range)
        )

    def reference(self, src: np.ndarray) -> np.ndarray:
        if self.steps:
            return functools.reduce(lambda image, step: step.reference(image), self.steps, src)
        images = src.reshape(self.source.array[1:])
        out = np.empty(self.result.array[1:], src.dtype)
        if self.channels:
            opaque = src.dtype.type(1 if src.dtype.kind == "f" else np.iinfo(src.dtype).max)
            out[...] = np.where(np.array(self.channels) == channel_shuffle.OPAQUE, opaque, images[..., self.channels])
        elif self.is_float_gray:
            a, b, c = (images[..., k].astype(np.float32) * np.float32(self.gray_weights[k]) for k in range(3))
            out[..., 0] = round_to_dtype(a + b + c, src.dtype)
        elif self.result.format in RGB_FORMATS:
            self._write_rgb(out, *self._read_yuv(src))
        else:
            planes = self._rgb_to_yuv(images) if self.source.format in RGB_FORMATS else self._read_yuv(src)
            for view, plane in zip(self.result.views(out), planes):
                view[...] = plane
        return out.reshape(self.output.shape)

    @property
    def _rows_per_chroma(self) -> int:
        return 2 if self.result.is_420 else 1

    def _rgb_to_yuv(self, images: np.ndarray) -> list[np.ndarray]:
        """Returns Y and, unless the result is grey, U and V from the mean of the pixels that share them."""
        batch, height, width = self.source.size[1:4]
        rgb = images[..., :3].astype(np.int64)
        weights = self.weights.to_yuv
        planes = [(rgb @ (weights.y0, weights.y1, weights.y2) + weights.black) >> cpu.LUMA_BITS]
        if self.result.format != "gray":
            rows = self._rows_per_chroma
            sums = rgb.reshape(batch, height // rows, rows, width // 2, 2, 3).sum((2, 4))
            shift = cpu.LUMA_BITS + rows  # This also divides by the 2 or 4 pixels in a sum.
            bias = 257 << (shift - 1)  # 128.5, which centres and rounds
            for row in ((weights.u0, weights.u1, weights.u2), (weights.v0, weights.v1, weights.v2)):
                planes.append((sums @ row + bias) >> shift)
        return [plane.clip(0, 255) for plane in planes]

    def _read_yuv(self, src: np.ndarray) -> list[np.ndarray]:
        """Returns Y, U and V of a YUV or grey source, with chroma in every row unless the result is 4:2:0."""
        batch, height, width = self.source.size[1:4]
        luma, *chroma = (plane.astype(np.int64) for plane in self.source.views(src))
        if not chroma:
            chroma = [np.full((batch, height, width // 2), 128)] * 2
        elif self.source.is_420:
            chroma = [plane.repeat(2, 1) for plane in chroma]
        if self.result.is_420:
            chroma = [(plane[:, ::2] + plane[:, 1::2] + 1) >> 1 for plane in chroma]
        return [luma, *chroma]

    def _write_rgb(self, out: np.ndarray, luma: np.ndarray, *chroma: np.ndarray) -> None:
        weights = self.weights.to_rgb
        u, v = ((plane.repeat(2, 2) - 128) * 256 for plane in chroma)
        chroma_terms = {
            "r": multiply_q15(v, weights.red_v),
            "g": multiply_q15(u, weights.green_u) + multiply_q15(v, weights.green_v),
            "b": multiply_q15(u, weights.blue_u),
        }
        for name, chroma_term in chroma_terms.items():
            total = (luma * weights.luma >> 8) + weights.bias + chroma_term
            out[..., self.result.format.index(name)] = (total >> cpu.RGB_BITS).clip(0, 255)
        out[..., 3:] = 255

    @property
    def can_select_rows(self) -> bool:
        """Whether `select_rows` applies. It needs the fixed-point kernel, and result rows that stand alone."""
        return not (self.steps or self.channels or self.is_float_gray or self.result.is_420)

    def select_rows(self, rows: np.ndarray) -> ConvertColor:
        """Returns a conversion that makes only these rows of this one's result, from all of the source."""
        part = copy.copy(self)
        part._rows = rows if self._rows is None else self._rows[rows]
        part.result = self.result._replace(size=self.result.size._replace(height=symbolic.length(rows)))
        part.output = Spec(part.result.array.shape, self.output.dtype)
        return part

    def row_tiler(self, arrays: Sequence[Spec | None]) -> RowTiler | None:
        if self.steps:
            return None if self.formats[0] in BAYER_FORMATS else stencil_row_tiler(self, arrays)
        if self.can_select_rows and (self.source.is_420 or self._rows is not None):
            return lambda rows: RowTile(self.select_rows(_as_array(rows)), [None])
        return None if self.result.is_420 or self.source.is_420 else stencil_row_tiler(self, arrays)

    def _planes(self, build: Builder, src: Operand, out: Operand) -> tuple[list[Operand], list[Operand]]:
        """Returns the planes of the source and of the result. An RGB image is its own one plane."""

        def planes_of(image: ColorImage, operand: Operand) -> list[Operand]:
            return [as_nhwc(build, operand)] if image.format in RGB_FORMATS else image.planes(build, operand)

        return planes_of(self.source, src), planes_of(self.result, out)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        if self.steps and isinstance(self.steps[0], Demosaic) and self.formats[1] == "gray" and src.dtype == np.uint8:
            self.steps[0].run_on_cpu(build, out, src, LumaWeights(self.weights.to_yuv.y0, self.weights.to_yuv.y2))
        elif self.steps:
            lower_chain(build, self.steps, out, src)
        elif self.channels:
            channel_shuffle.on_cpu(build, "remix", as_nhwc(build, out), [as_nhwc(build, src)], self.channels)
        elif self.is_float_gray:
            image, dst = kernel_image(build, src), kernel_image(build, out)
            lanes = build.variant.lanes
            function = cpu.float_gray_kernel(lanes, src.dtype.name, image.channels)
            kernel = build.kernel(f"gray_{src.dtype.name}_c{image.channels}", function, (1, 2 * lanes))
            ns_per_row = _FLOAT_GRAY_NS_PER_PIXEL * dst.width
            build.run(kernel, self.source.size.batch * dst.height, ns_per_row, image, dst, *self.gray_weights)
        else:
            src_planes, dst_planes = self._planes(build, src, out)
            convert_on_cpu(build, self.formats, self.result.size, src_planes, dst_planes, self.weights, self._rows)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        if self.steps:
            lower_chain(build, self.steps, out, src)
        elif self.channels:
            channel_shuffle.on_opencl(build, as_nhwc(build, out), [as_nhwc(build, src)], self.channels)
        elif self.is_float_gray:
            dst, sources = as_nhwc(build, out), [as_nhwc(build, src)]
            channel_shuffle.launch(build, "deep_gray", {"TO_GRAY": 1}, dst, sources, *self.gray_weights)
        else:
            src_planes, dst_planes = self._planes(build, src, out)
            convert_on_opencl(build, self.formats, self.source.size, src_planes, dst_planes, self.weights)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        common_pairs = [
            ("rgb", "gray"),
            ("bgra", "nv21"),
            ("bgr", "yuyv"),
            ("nv12", "rgb"),
            ("i420", "bgra"),
            ("uyvy", "i420"),
            ("nv21", "uyvy"),
            ("gray", "nv12"),
            ("rgb", "bgra"),
            ("gray", "rgb"),
        ]
        sizes = itertools.cycle(((1, 2, 2), (2, 6, 130), (1, 4, 64), (1, 10, 14), (1, 2, 66)))
        for pair in itertools.product(FORMATS, repeat=2):
            kind = Example if pair in common_pairs else ExtraExample
            for batch, height, width in itertools.islice(sizes, 4 if kind is Example else 2):
                # Each dimension is odd if the formats allow it.
                if not any(cpu.PLANES[name].is_420 for name in pair):
                    height -= 1
                if not any(name in YUV_FORMATS for name in pair):
                    width -= 1
                shape = ColorImage(pair[0], ImageShape(4 if batch > 1 else 2, batch, height, width, 1)).array.shape
                options = {"standard": str(rng.choice(list(LUMA_WEIGHTS))), "full_range": bool(rng.random() < 0.5)}
                yield kind(random_image(rng, shape, "uint8"), *pair, **options)
        for kind, dtype in ((Example, "float32"), (ExtraExample, "uint16"), (ExtraExample, "int16")):
            yield from (kind(random_image(rng, (3, 37, 3), dtype), "bgr", name) for name in ("gray", "rgba"))
        yield from _space_examples(rng)
        yield from _bayer_examples(rng)


def _space_examples(rng: np.random.Generator) -> Iterator[Example]:
    # Between them, these reach every helper of the formulas.
    common = [("uint8", "bgr", "hsv"), ("uint8", "hsv", "rgba"), ("uint8", "rgb", "lab"), ("uint8", "lab", "bgr")]
    common += [("float32", "rgb", "hls"), ("uint8", "bgra", "luv"), ("uint8", "bgr", "ycrcb"), ("uint8", "yuv", "rgb")]
    for dtype, space, rgb_format in itertools.product(("uint8", "float32"), COLOR_SPACES, RGB_FORMATS):
        for pair in ((rgb_format, space), (space, rgb_format)):
            if (dtype, *pair) not in common and rgb_format != "rgb":
                continue
            shape = (5, 37, len(pair[0]) if pair[0] == rgb_format else 3)
            src = random_image(rng, shape, "uint8")
            src[0] = src[0, :, :1]  # Grey has no hue.
            if dtype == "float32":
                src = src / np.float32(255 if pair[0] == rgb_format or space not in ("lab", "luv") else 3)
            yield (Example if (dtype, *pair) in common else ExtraExample)(src, *pair)
    yield Example(random_image(rng, (2, 3, 5, 3), "uint8"), "rgb", "hsv", hue_range=256)
    yield ExtraExample(random_image(rng, (3, 37, 4), "uint16"), "bgra", "xyz")


def _bayer_examples(rng: np.random.Generator) -> Iterator[Example]:
    for name, shape in zip(BAYER_FORMATS, ((3, 3), (6, 131), (2, 5, 66, 1), (4, 18))):
        yield from (Example(random_image(rng, shape, "uint8"), name, to) for to in ("bgr", "gray"))
        yield ExtraExample(random_image(rng, shape, "uint16"), name, "rgba")


convert_color = Operator(ConvertColor)
