"""The operator `auto_threshold`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..._core import checks
from ..._core.declaration import Declaration, Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.statistics import auto_threshold as cpu
from ..common.composite import Term, call_operator, lower_term
from ..common.example_data import image_shapes, random_scene
from ..common.expression import convert
from ..common.image import ImageShape, as_nhwc, pixel_defines, require_pixels
from ..common.launches import group_for
from ..elementwise.select import ThresholdMode, ThresholdRule
from .histogram import histogram

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

ThresholdMethod = Literal["otsu", "triangle"]

_NS_PER_BIN = 10
_OPERATIONS_PER_BIN = 200


class AutoThreshold(Declaration):
    """Returns `(result, level)`: what `threshold` gives at a level found from each image's histogram, and that level.

    src: uint8 or uint16, with one channel. The level is int32, of shape `()` or `(N,)`.
    method: "otsu" suits a histogram with two peaks, and "triangle" one with a peak and a tail.
    value, mode: as for `threshold`.

    >>> auto_threshold(np.uint8([[10, 20, 190, 200]]))
    (array([[  0,   0, 255, 255]], dtype=uint8), array(20, dtype=int32))
    """

    name = "auto_threshold"
    results = ("result", "level")
    strided = True

    def __init__(
        self, src: Spec, method: ThresholdMethod = "otsu", *, value: float | None = None, mode: ThresholdMode = "binary"
    ) -> None:
        self.source = ImageShape.of_gray("src", src, ("uint8", "uint16"))
        self.method = checks.choice("method", method, cpu.METHODS)
        self.rule = ThresholdRule.of(mode, value, src.dtype.name)
        self.bins = 256**src.dtype.itemsize
        self.output = src, Spec(self.source.batch_shape, "int32")
        require_pixels("src", self.source, self.output[1])

    def reference(self, src: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        images = src.reshape(self.source.batch, -1)
        histograms: list[Any] = [np.bincount(image, minlength=self.bins).tolist() for image in images]
        levels = np.array([[cpu.METHODS[self.method](counts, self.bins)] for counts in histograms], np.int32)
        result = self.rule.reference(images, images > levels, levels.clip(0, self.bins - 1).astype(src.dtype))
        return result.reshape(src.shape), levels.reshape(self.output[1].shape)

    def _lower_threshold(self, build: Builder, out: Operand, src: Operand, levels: Operand) -> None:
        """The triangle's level may lie just beyond the image's type. Below it, every pixel is above the level."""
        x, level = Term(as_nhwc(build, src)), Term(levels.reshaped((self.source.batch, 1, 1, 1)))
        clamped = Term(lower_term(build, Term(convert(level.expression, src.dtype.name))))
        is_above = (x > clamped) | Term(lower_term(build, level < 0))
        result = self.rule.expression(x.expression, is_above.expression, clamped.expression)
        lower_term(build, Term(result), as_nhwc(build, out))

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, Operand], src: Operand) -> None:
        counts, levels = call_operator(build, histogram, src, self.bins), build.dense(outs[1], 1)
        kernel = build.kernel(f"{self.method}_level_short", cpu.level_kernel(self.method), (1,))
        build.run(kernel, self.source.batch, self.bins * _NS_PER_BIN, counts, self.bins, levels)
        self._lower_threshold(build, outs[0], src, levels)

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, Operand], src: Operand) -> None:
        counts = call_operator(build, histogram, src, self.bins)
        kernel = build.kernel("statistics/auto_threshold.cl", f"{self.method}_level", pixel_defines("uint8"))
        group = group_for(build, kernel, src.size)
        grid, operations = (group, 1, self.source.batch), self.bins * _OPERATIONS_PER_BIN
        build.launch(kernel, grid, operations, counts, self.bins, outs[1], group=(group, 1), loop_turns=2 * self.bins)
        self._lower_threshold(build, outs[0], src, outs[1])

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for method, shape in zip(("otsu", "triangle") * 3, image_shapes(1)):
            yield Example(random_scene(rng, shape), method)
        yield Example(255 - random_scene(rng, (11, 17)), "triangle", mode="binary_inverted", value=1)
        yield ExtraExample(random_scene(rng, (9, 40)) * np.uint16(201), mode="truncate")


auto_threshold = Operator(AutoThreshold)
