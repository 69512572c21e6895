"""The operator `partial_derivative`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import DTypeLike

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.gradients.partial_derivative import ThreeTapParams, three_tap_kernel
from ..common.example_data import border_options, image_shapes, random_image
from ..common.image import DTYPES_OR_FLOAT64, BorderMode, BorderValue, ImageShape, kernel_image
from ..common.neighborhood import run_line_buffer_kernel
from ..filters.linear import weighted_filter
from ..filters.stages import separable_stages
from ..filters.taps import TapFilterOperator
from .derivatives import Scharr, derivative_dtype

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

MAX_SIZE = 31
_NS_PER_ELEMENT = 0.1


def _sobel_weights(order: int, size: int) -> list[int]:
    """Returns `order` differences of neighbours, smoothed by as many sums of neighbours as make `size` weights."""
    weights = [1]
    for step in range(size - 1):
        sign = -1 if step < order else 1
        weights = [before + sign * own for before, own in zip([0, *weights], [*weights, 0])]
    return weights


def _axis_weights(dx: int, dy: int, size: int | str) -> tuple[list[int], list[int]]:
    """Checks that a size has room for the orders, and returns the vertical and the horizontal weights."""
    if isinstance(size, str):
        checks.choice("size", size, ("scharr",))
        if dx + dy != 1:
            raise BadArgument("dx and dy", "one first derivative, for Scharr's kernel", f"{dx} and {dy}")
        return list(Scharr.weights[dy]), list(Scharr.weights[dx])
    side, _ = checks.kernel_size("size", checks.integer("size", size, 1, MAX_SIZE), MAX_SIZE, odd=True)
    if max(dx, dy) >= max(side, 3):
        raise BadArgument("size", f"more than the order, {max(dx, dy)}", str(side))
    down, across = (_sobel_weights(order, max(side, 3) if order else side) for order in (dy, dx))
    return down, across


class PartialDerivative(TapFilterOperator):
    """Returns one derivative of any order, by Sobel's kernels: `dx` times to the right, and `dy` times downwards.

    size: odd, up to 31, and more than either order. 1 is three taps without smoothing, and "scharr" is Scharr's kernel.
    scale, offset: the derivative is multiplied by the one, and the other is added.
    dtype: the result's type. By default an unscaled uint8 image gives int16 or int32 if that holds every result, and
        anything else a float.
    border, border_value: as for `remap`.

    >>> partial_derivative(np.uint8([[0, 1, 4, 9, 16]]), 2, 0, 1, border="replicate")
    array([[ 1,  2,  2,  2, -7]], dtype=int16)
    """

    name = "partial_derivative"

    def __init__(
        self,
        src: Spec,
        dx: int,
        dy: int,
        size: int | Literal["scharr"] = 3,
        *,
        scale: float = 1.0,
        offset: float = 0.0,
        dtype: DTypeLike | None = None,
        border: BorderMode = "reflect101",
        border_value: BorderValue = 0,
    ) -> None:
        source = ImageShape.of("src", src, DTYPES_OR_FLOAT64)
        dx, dy = symbolic.pin((checks.integer("dx", dx, 0, MAX_SIZE - 1), checks.integer("dy", dy, 0, MAX_SIZE - 1)))
        if not dx + dy:
            raise BadArgument("dx and dy", "an order above 0 along at least one axis", "0 and 0")
        down, across = _axis_weights(dx, dy, size)
        self.set_neighborhood(src, source, (len(down), len(across)), border, border_value)
        scale, offset = checks.finite_number("scale", scale, -1e18, 1e18), checks.finite_number("offset", offset)
        is_plain = (scale, offset) == (1, 0)
        if dtype is None:
            gain = sum(map(abs, down)) * sum(map(abs, across)) if is_plain else math.inf
            dtype = derivative_dtype(self.dtype, gain)
        stages = separable_stages([float(weight) for weight in down], [weight * scale for weight in across])
        self.filter = weighted_filter(self.neighborhood, self.dtype, dtype, stages, offset)
        self.output = Spec(src.shape, self.filter.arithmetic.result)
        self.weights = tuple(down), tuple(across)
        is_common = is_plain and (self.dtype, self.output.dtype.name) == ("uint8", "int16")
        self.has_three_taps = is_common and len(down) == len(across) == 3

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        if not self.has_three_taps:
            super().on_cpu(build, out, src)
            return
        region = self.source_region(build, src)
        line_source = self.neighborhood.line_source(build, region, "uint8", extra_lines=2, wide=True)
        function = three_tap_kernel(build.variant.lanes, *self.weights)
        params = ThreeTapParams(kernel_image(build, out), build.scratch(line_source.pitch, "int16"))
        run_line_buffer_kernel(build, f"{self.name}_3", function, _NS_PER_ELEMENT, region.image, line_source, params)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        orders = ((1, 0, 3), (2, 1, 5), (0, 2, 1), (1, 0, 3))
        for arguments, shape, border in zip(orders, image_shapes(1, 3), border_options()):
            yield Example(random_image(rng, shape, "uint8"), *arguments, **border)
        yield Example(random_image(rng, (9, 35), "float32"), 4, 3, 9, scale=0.3, offset=2.0)
        yield ExtraExample(random_image(rng, (9, 35), "uint8"), 0, 1, "scharr")
        yield ExtraExample(random_image(rng, (9, 35), "uint8"), 1, 1, 7, dtype="float64")


partial_derivative = Operator(PartialDerivative)
