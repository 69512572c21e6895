"""`im2col` and `col2im`. Convolution uses neither."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.elementwise import ALL_DTYPES
from ..common.example_data import random_tensor
from ..common.layout import LayoutAgnostic, ensure_layout, output_in_layout, reshape_or_copy
from ..common.strided_copy import copy
from ..tensors.gather import blend
from . import window as sliding


class Im2col(LayoutAgnostic):
    """Every window of `(N, C, ...)` as a column: `(N, C * taps, windows)`. The options are those of `conv`.

    >>> im2col(np.float32([[[1, 2, 3]]]), 2)[0].tolist()
    [[1.0, 2.0], [2.0, 3.0]]
    """

    supports_gles = True
    name = "im2col"

    def __init__(self, src: Spec, size: Any, *, stride: Any = 1, padding: Any = 0, dilation: Any = 1) -> None:
        checks.dtype("src", src, *ALL_DTYPES)
        lengths = sliding.spatial_sizes("src", src, 3)
        sizes = checks.integers("size", size, 1, sliding.MAX_TAPS, len(lengths))
        self.axes = sliding.window_axes(lengths, sizes, stride, padding, dilation)
        self.output = Spec(
            (src.shape[0], src.shape[1] * math.prod(sizes), math.prod(s.outputs for s in self.axes)), src.dtype
        )

    def reference(self, src: np.ndarray) -> np.ndarray:
        return np.stack([window for _, window in sliding.reference_windows(src, self.axes, 0)], 2).reshape(
            self.output.shape
        )

    def lower(self, build: Any, out: Operand, src: Operand) -> None:
        windows = sliding.lower_windows(build, src, self.axes, 0)
        copy(build, out.try_reshape(windows.shape) or out, windows)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 2, 3, 6, 21), (2, 3), stride=(2, 1), padding=(0, 1, 2, 1), dilation=(1, 2))


class Col2im(LayoutAgnostic):
    """The transpose of `im2col`: adds each column into its window of `(N, C, *shape)`, in float32.

    >>> col2im(np.float32([[[1, 2], [10, 20]]]), (3,), 2)
    array([[[ 1., 12., 20.]]], dtype=float32)
    """

    supports_gles = True
    name = "col2im"

    def __init__(
        self, src: Spec, shape: Any, size: Any, *, stride: Any = 1, padding: Any = 0, dilation: Any = 1
    ) -> None:
        checks.tensor("src", src, "(N, C * taps, windows)", None, None, None)
        lengths = checks.integers("shape", shape, 1, 2**24, 1, 2, 3)
        sizes = checks.integers("size", size, 1, 1024, len(lengths))
        self.axes, taps = sliding.window_axes(lengths, sizes, stride, padding, dilation), math.prod(sizes)
        windows = math.prod(s.outputs for s in self.axes)
        if src.shape[1] % taps or src.shape[2] != windows:
            raise BadArgument("src", f"shape (N, C * {taps}, {windows})", f"shape {src.shape}")
        if any(s.size * s.outputs >= 2**31 for s in self.axes):
            raise BadArgument("size", "fewer than 2**31 taps along an axis", checks.short_repr(size))
        self.output = Spec((src.shape[0], src.shape[1] // taps, *lengths), "float32")
        self.split = (*self.output.shape[:2], *sizes, *(s.outputs for s in self.axes))

    def reference(self, src: np.ndarray) -> np.ndarray:
        total = np.zeros((*self.output.shape[:2], *(s.reach for s in self.axes)))
        taps = np.moveaxis(src.reshape(self.split), (0, 1), (len(self.axes), len(self.axes) + 1))
        for tap in itertools.product(*(range(s.size) for s in self.axes)):
            total[sliding.tap_index(self.axes, tap)] += taps[tap]
        return total[sliding.interior_index(self.axes, self.output.shape[2:])]

    def tolerance(self, src: np.ndarray) -> Any:
        return sum(s.size for s in self.axes) * 2.0**-23 * self.reference(np.abs(src))

    def lower(self, build: Any, out: Operand, src: Operand) -> None:
        count = len(self.axes)
        paired = [0, 1, *(2 + axis + half * count for axis in range(count) for half in range(2))]
        values = ensure_layout(build, reshape_or_copy(build, src, self.split).permuted(paired))
        values = values.reshaped((*out.shape[:2], *(s.size * s.outputs for s in self.axes)))
        with output_in_layout(build, out) as result:
            for axis, s in enumerate(self.axes):
                taps = np.arange(s.size)[:, None]
                window, rest = np.divmod(np.arange(s.length) + s.before - taps * s.dilation, s.stride)
                reaches = (rest == 0) & (window >= 0) & (window < s.outputs)
                to = result if axis == count - 1 else None
                values = blend(build, values, 2 + axis, (taps * s.outputs + window) * reaches, reaches, to)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(
            random_tensor(rng, 2, 12, 76), (6, 21), (2, 3), stride=(2, 1), padding=(0, 1, 2, 1), dilation=(1, 2)
        )


im2col, col2im = Operator(Im2col), Operator(Col2im)
