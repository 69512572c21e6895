"""The operator `image_to_tensor`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration, Example, ExtraExample
from ..._core.lowering import lower_into
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.color.per_pixel import PixelType
from ..color.per_pixel import MAX_CHANNELS, MapPixels
from ..color.transform import matrix_formula
from ..common.composite import lower_chain
from ..common.example_data import random_image
from ..common.image import BorderValue, ImageShape, as_nhwc, require_pixels
from .pad import Pad
from .resize import Resize, ResizeInterpolation

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

Fit = Literal["stretch", "letterbox", "crop"]
Alignment = Literal["center", "top_left"]
TensorLayout = Literal["nchw", "nhwc"]
PerChannel = float | Sequence[float] | np.ndarray


class _Placement(NamedTuple):
    """Where the resized image lies along one axis of the tensor."""

    size: int  # of the resized image
    first: int  # of its pixels that are kept
    kept: int
    before: int  # This and `after` count the padding.
    after: int


@symbolic.per_call
def _place(source: tuple[int, int], target: tuple[int, int], fit: str, align: str) -> tuple[_Placement, _Placement]:
    (height, width), sizes = source, target
    if fit != "stretch" and min(*source, *target):
        is_wider = width * target[0] > height * target[1]
        if is_wider == (fit == "letterbox"):
            sizes = max(round(height * target[1] / width), 1), target[1]
        else:
            sizes = target[0], max(round(width * target[0] / height), 1)

    def along(size: int, room: int) -> _Placement:
        margin, kept = abs(room - size) // 2 if align == "center" else 0, min(size, room)
        first, before = (margin, 0) if size > room else (0, margin)
        return _Placement(size, first, kept, before, room - kept - before)

    return along(sizes[0], target[0]), along(sizes[1], target[1])


@symbolic.per_call
def _normalizing_matrix(picks: tuple[int, ...], channels: int, scale: Any, mean: Any, deviation: Any) -> np.ndarray:
    """Returns the matrix that picks the channels and normalises them, with its offsets in a last column."""
    expected = f"a number, or {len(picks)} of them"
    scales, means, deviations = (
        np.broadcast_to(checks.coefficients(name, value, expected, ((), (len(picks),)).__contains__), len(picks))
        for name, value in (("scale", scale), ("mean", mean), ("deviation", deviation))
    )
    if np.abs(deviations).min() < 2.0**-64:
        raise BadArgument("deviation", "numbers that are not 0", checks.short_repr(deviation))
    return np.column_stack([np.eye(channels)[list(picks)] * (scales / deviations)[:, None], -means / deviations])


class ImageToTensor(Declaration):
    """Makes a network's input from an image: resized, reordered, and as `(pixel * scale - mean) / deviation`.

    The result is float32, and always has a batch axis.

    src: uint8, uint16 or float32, with 1 to 4 channels. It is resized in its own type.
    shape: the tensor's `(height, width)`; by default that of `src`.
    fit: "stretch" fills the shape. "letterbox" keeps the proportions and pads, and "crop" keeps them and cuts.
    align: "center" or "top_left", for those two.
    border_value: the padding, as a pixel of `src`.
    interpolation, antialias: as for `resize`.
    channels: the source's channel for each of the tensor's. `(2, 1, 0)` turns BGR into RGB.
    scale, mean, deviation: a number, or one for each of the tensor's channels. By default integers scale to 1.
    layout: "nchw" or "nhwc".

    >>> image_to_tensor(np.uint8([[[10, 20, 30]]]), (1, 3), fit="letterbox", channels=(2, 0), scale=1, mean=5)
    array([[[[-5., 25., -5.]],
    <BLANKLINE>
            [[-5.,  5., -5.]]]], dtype=float32)
    """

    name = "image_to_tensor"
    strided = True

    def __init__(
        self,
        src: Spec,
        shape: Sequence[int] | None = None,
        *,
        fit: Fit = "stretch",
        align: Alignment = "center",
        border_value: BorderValue = 0,
        interpolation: ResizeInterpolation = "bilinear",
        antialias: bool = False,
        channels: Sequence[int] | None = None,
        scale: PerChannel | None = None,
        mean: PerChannel = 0.0,
        deviation: PerChannel = 1.0,
        layout: TensorLayout = "nchw",
    ) -> None:
        self.source = source = ImageShape.of("src", src, ("uint8", "uint16", "float32"))._replace(ndim=4)
        if not 1 <= source.channels <= MAX_CHANNELS:
            raise BadArgument("src", f"1 to {MAX_CHANNELS} channels", f"shape {src.shape}")
        fitted = source if shape is None else source.resized("shape", *checks.image_size("shape", shape))
        require_pixels("src", source, Spec(fitted.shape, src.dtype))
        placing = checks.choice("fit", fit, get_args(Fit)), checks.choice("align", align, get_args(Alignment))
        self.rows, self.columns = rows, columns = _place(source[2:4], fitted[2:4], *placing)
        self.resize = Resize(
            Spec(source.shape, src.dtype), (rows.size, columns.size), interpolation=interpolation, antialias=antialias
        )
        self.kept = Spec((source.batch, rows.kept, columns.kept, source.channels), src.dtype)
        pad = Pad(self.kept, (rows.before, rows.after, columns.before, columns.after), border_value=border_value)

        picks = tuple(range(source.channels))
        if channels is not None:
            picks = symbolic.pin(checks.integers("channels", channels, 0, source.channels - 1, 1, 2, 3, 4))
        if scale is None:
            scale = 1.0 if src.dtype.kind == "f" else 1 / np.iinfo(src.dtype).max
        matrix = _normalizing_matrix(picks, source.channels, scale, mean, deviation)
        is_planar = checks.choice("layout", layout, get_args(TensorLayout)) == "nchw"
        formula = matrix_formula("scale", matrix, source.channels)
        normalize = MapPixels(fitted, formula, PixelType("float32", len(picks), is_planar))
        self.steps: list[Declaration] = [pad, normalize] if fit == "letterbox" else [normalize]
        self.is_resized = shape is not None
        self.output = normalize.output

    @property
    def _window(self) -> list[range]:
        """The part of the resized images that is kept."""
        rows, columns = (symbolic.span(each.first, each.first + each.kept) for each in (self.rows, self.columns))
        return [symbolic.span(self.source.batch), rows, columns, range(self.source.channels)]

    def reference(self, src: np.ndarray) -> np.ndarray:
        images = src.reshape(self.source.shape)
        if self.is_resized:
            images = self.resize.reference(images)[tuple(slice(each.start, each.stop) for each in self._window)]
        for step in self.steps:
            images = step.reference(images)
        return images

    def _lower(self, build: Builder, out: Operand, src: Operand) -> None:
        images = as_nhwc(build, src)
        if self.is_resized:
            resized = build.temporary(self.kept)
            lower_into(build, self.resize, [resized], [images], self._window)
            images = resized
        lower_chain(build, self.steps, out, images)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        self._lower(build, out, src)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        self._lower(build, out, src)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        imagenet: dict[str, Any] = {"mean": (0.485, 0.456, 0.406), "deviation": (0.229, 0.224, 0.225)}
        yield Example(random_image(rng, (9, 50, 3), "uint8"), (6, 36), channels=(2, 1, 0), **imagenet)
        yield Example(random_image(rng, (2, 5, 40, 3), "uint8"), (23, 23), fit="letterbox", border_value=114)
        yield Example(random_image(rng, (31, 9, 3), "uint8"), (5, 5), fit="crop", antialias=True, **imagenet)
        yield Example(random_image(rng, (3, 37, 3), "uint8"), scale=1, mean=127.5)
        yield ExtraExample(random_image(rng, (9, 7), "uint16"), (4, 40), fit="letterbox", channels=(0, 0, 0))
        yield ExtraExample(
            random_image(rng, (7, 9, 4), "float32"), (9, 40), fit="crop", align="top_left", layout="nhwc"
        )


image_to_tensor = Operator(ImageToTensor)
