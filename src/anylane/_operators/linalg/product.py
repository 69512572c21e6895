"""A matrix product or a convolution, in the form that the kernels for 8-bit and 16-bit factors share."""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ...cpu_variants.linalg.packed_product import ProductAxis
from ..common.layout import ensure_layout, reshape_or_copy
from ..common.strided_copy import copy

_MIN_GROUP_OUTPUTS = 8


def fills_tiles(groups: int, outputs: int) -> bool:
    """Whether a matrix unit is worth using. With many narrow groups, nearly all of each tile would be spare."""
    return bool(groups == 1 or outputs >= _MIN_GROUP_OUTPUTS)


class Product(NamedTuple):
    """One matrix product for each group. A row of A is the window of an output pixel, and a column of B its weights."""

    src: Operand  # (groups, images, height, width, channels)
    weights: Operand  # (groups, outputs, rows, columns, channels)
    y: ProductAxis
    x: ProductAxis

    @classmethod
    def of_matrices(cls, build: Builder, a: Operand, b: Operand) -> "Product":
        """Takes A as (..., M, K) and B as (..., N, K), with one batch. If B is shared, its batch joins A's rows."""
        *batch, m, k = a.shape
        groups = math.prod(batch)
        if all(size == 1 or not stride for size, stride in zip(batch, b.strides)):
            groups, m, b = 1, groups * m, b._replace(shape=b.shape[-2:], strides=b.strides[-2:])
        a, b = reshape_or_copy(build, a, (groups, m, k)), reshape_or_copy(build, b, (groups, b.shape[-2], k))
        return cls(a.with_axis(1).with_axis(1), b.with_axis(2).with_axis(2), ProductAxis(), ProductAxis(m, m))

    @property
    def groups(self) -> int:
        return self.weights.shape[0]

    @property
    def pixels(self) -> int:
        return self.src.shape[1] * self.y.outputs * self.x.outputs

    @property
    def outputs(self) -> int:
        return self.weights.shape[1]

    @property
    def k(self) -> int:
        return math.prod(self.weights.shape[2:])

    def with_dense_channels(self, build: Builder) -> "Product":
        return self._replace(src=ensure_layout(build, self.src, 1))

    def as_matrices(self, operand: Operand, groups_are_channels: bool) -> Operand | None:
        """Returns a view as (groups, pixels, outputs), if there is one, of an array whose channels are last."""
        if not groups_are_channels:
            view = operand.try_reshape((self.groups, self.pixels, self.outputs))
        else:
            view = operand.try_reshape((self.pixels, self.groups, self.outputs))
        if view is None or not operand.is_dense(1):
            return None
        return view.permuted((1, 0, 2)) if groups_are_channels else view

    def input_matrices(self, build: Builder, operand: Operand, groups_are_channels: bool) -> Operand:
        """Returns an array that is shaped like the result, or a copy, as `as_matrices` does."""
        view = self.as_matrices(operand, groups_are_channels)
        view = view or self.as_matrices(ensure_layout(build, operand), groups_are_channels)
        assert view
        return view

    @contextlib.contextmanager
    def output_matrices(self, build: Builder, out: Operand, groups_are_channels: bool) -> Iterator[Operand]:
        """Yields the result as `as_matrices` does, or else a temporary that is copied to it afterwards."""
        if view := self.as_matrices(out, groups_are_channels):
            yield view
            return
        dense = build.temporary(out.spec)
        yield self.input_matrices(build, dense, groups_are_channels)
        copy(build, out, dense)
