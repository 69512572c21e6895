"""Average pooling of quantised maps. `max_pool` takes them as they are."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.composite import Term, lower_term
from ..common.elementwise import check_scalar, random_values
from ..common.expression import number
from ..common.layout import channels_last
from ..nn import window
from ..nn.pool import Pool, count_taps
from ..nn.window import Padding, PerAxis, WindowAxis
from .quantize import BYTES, centered, centered_reference, round_and_shift, round_and_shift_reference

MAX_TAPS = 2**16  # Their sum is then exact in float32.


@symbolic.per_call
def _multipliers(axes: list[WindowAxis], counts_padding: bool, scale: float) -> np.ndarray:
    counts = functools.reduce(np.multiply.outer, [count_taps(axis, counts_padding) for axis in axes])
    return np.float32(scale) / counts.astype(np.float32)


class QuantizedAveragePool(Pool):
    """`saturate(rint(sum(src - src_zero_point) * (scale / count)) + zero_point)` for each window of uint8 or int8.

    scale: the source's scale over the result's. The other options are those of `average_pool`.

    >>> quantized_average_pool(np.uint8([[[2, 4, 6, 9]]]), 2, 2.0)
    array([[[ 6, 15]]], dtype=uint8)
    """

    name = "quantized_average_pool"
    kind = "mean"
    supports_gles = False

    def __init__(
        self,
        src: Spec,
        size: PerAxis,
        scale: float = 1.0,
        *,
        src_zero_point: int = 0,
        zero_point: int = 0,
        stride: PerAxis | None = None,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        count_padding: bool = False,
    ) -> None:
        checks.dtype("src", src, *BYTES)
        self.declare_window(src, size, stride, padding, dilation, ceil_mode)
        if math.prod(axis.size for axis in self.axes) > MAX_TAPS:
            raise BadArgument("size", "a window of at most 2**16 taps", checks.short_repr(size))
        self.src_zero_point = check_scalar("src_zero_point", src_zero_point, src.dtype.name)
        self.zero_point = check_scalar("zero_point", zero_point, src.dtype.name)
        counts_padding = checks.flag("count_padding", count_padding)
        self.multipliers = _multipliers(self.axes, counts_padding, checks.float32("scale", scale))
        self.factors = [symbolic.per_call(np.ones)(axis.outputs) for axis in self.axes]

    def reference(self, src: np.ndarray) -> np.ndarray:
        windows = window.reference_windows(centered_reference(src, self.src_zero_point), self.axes, 0)
        total = sum(values for _, values in windows)
        return round_and_shift_reference(total * self.multipliers, self.zero_point, src.dtype.name)

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        dtype, order = src.dtype.name, channels_last(len(src.shape))
        real, sums = (build.temporary(Spec(each.shape, "float32")).with_order(order) for each in (src, out))
        lower_term(build, Term(centered(Term(src).expression, number(self.src_zero_point, dtype))), real)
        self.lower_windows(build, sums, real)
        mean = Term(sums) * build.table(self.multipliers).reshaped(out.shape[2:])
        lower_term(build, Term(round_and_shift(mean.expression, number(self.zero_point, dtype), dtype)), out)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        src = random_values(rng, "uint8", (2, 19, 7, 9))
        yield Example(src, 3, 1.5, src_zero_point=30, zero_point=9, stride=2, padding=1, ceil_mode=True)
        yield Example(src, (7, 9), 0.7, src_zero_point=128, zero_point=128)
        yield ExtraExample(random_values(rng, "int8", (1, 3, 4, 3, 5)), 2, padding=1, count_padding=True)


quantized_average_pool = Operator(QuantizedAveragePool)
