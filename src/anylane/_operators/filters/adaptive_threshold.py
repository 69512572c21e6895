"""The operator `adaptive_threshold`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from ..._core import checks
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.composite import Term, lower_term
from ..common.example_data import image_shapes, random_image
from ..common.image import BorderMode, BorderValue, ImageShape, as_nhwc, image_argument
from ..common.neighborhood import MAX_SEPARABLE_SIZE, StencilOperator
from ..elementwise.select import ThresholdRule
from .gaussian_weights import gaussian_weights
from .linear import weighted_filter
from .stages import separable_stages
from .taps import TapFilter

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

AdaptiveMethod = Literal["mean", "gaussian"]
BinaryMode = Literal["binary", "binary_inverted"]


class AdaptiveThreshold(StencilOperator):
    """Compares each pixel with the rounded mean of its neighbours, minus `offset`. That suits uneven light.

    src: uint8.
    size: one odd number or `(height, width)`, up to 1023.
    offset: from -256 to 256.
    method: "mean" weighs the neighbours alike, and "gaussian" as `gaussian_blur` does.
    value, mode: as for `threshold`.
    border, border_value: as for `remap`.

    >>> adaptive_threshold(np.uint8([[60, 20, 70, 120, 170, 130, 230]]), (1, 3), 10)
    array([[255,   0, 255, 255, 255,   0, 255]], dtype=uint8)
    """

    name = "adaptive_threshold"

    def __init__(
        self,
        src: Spec,
        size: int | tuple[int, int],
        offset: float = 0.0,
        *,
        method: AdaptiveMethod = "mean",
        value: float | None = None,
        mode: BinaryMode = "binary",
        border: BorderMode = "replicate",
        border_value: BorderValue = 0,
    ) -> None:
        source = ImageShape.of("src", src, ("uint8",))
        window = checks.kernel_size("size", size, MAX_SEPARABLE_SIZE, odd=True)
        self.set_neighborhood(src, source, window, border, border_value)
        self.margin = math.floor(-checks.finite_number("offset", offset, -256, 256))
        self.rule = ThresholdRule.of(checks.choice("mode", mode, get_args(BinaryMode)), value, "uint8")
        if checks.choice("method", method, get_args(AdaptiveMethod)) == "mean":
            self.filter = TapFilter.box(self.neighborhood, "uint8")
        else:  # A mean that is one level out would flip a pixel, so this sums in float32 and not in fixed point.
            stages = separable_stages(*(gaussian_weights(side, None) for side in window))
            self.filter = weighted_filter(self.neighborhood, "uint8", None, stages)

    def reference(self, src: np.ndarray) -> np.ndarray:
        means = self.filter.reference(src.reshape(self.source[1:])).reshape(src.shape)
        return self.rule.reference(src, src.astype(np.int16) - means > self.margin, None)

    def _lower_comparison(self, build: Builder, out: Operand, src: Operand, means: Operand) -> None:
        x = Term(as_nhwc(build, src).cropped([*self.source.window(build.window), range(self.source.channels)]))
        is_above = x.to("int16") - Term(means).to("int16") > self.margin
        lower_term(
            build, Term(self.rule.expression(x.expression, is_above.expression, x.expression)), as_nhwc(build, out)
        )

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        means = as_nhwc(build, build.temporary(out.spec))
        self.filter.on_cpu(build, self.name, image_argument(means), self.source_region(build, src))
        self._lower_comparison(build, out, src, means)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        means = as_nhwc(build, build.temporary(out.spec))
        self.filter.on_opencl(build, image_argument(means), self.source_region(build, src))
        self._lower_comparison(build, out, src, means)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for method, size, shape in zip(("mean", "gaussian") * 2, (11, 11, (1, 7), 3), image_shapes(1, 1, 3)):
            yield Example(random_image(rng, shape, "uint8"), size, rng.uniform(-9, 9), method=method)
        yield Example(random_image(rng, (9, 35), "uint8"), 7, 2, value=1, mode="binary_inverted")


adaptive_threshold = Operator(AdaptiveThreshold)
