"""Shapes and strides of arrays that are walked together."""

import itertools
from collections.abc import Sequence

from .._runtimes.operand import Operand


def broadcast_shapes(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...] | None:
    """NumPy's rule, or None if the shapes do not go together."""
    pairs = list(itertools.zip_longest(a[::-1], b[::-1], fillvalue=1))[::-1]
    return tuple(y if x == 1 else x for x, y in pairs) if all(x == y or 1 in (x, y) for x, y in pairs) else None


def coalesce_axes(operands: Sequence[Operand], min_axes: int = 1) -> list[Operand]:
    """Operands of one shape, with neighbouring axes joined wherever all of them allow it, on at least `min_axes` axes."""
    axes: list[tuple[int, tuple[int, ...]]] = []
    for size, *strides in zip(operands[0].shape, *(operand.strides for operand in operands)):
        if size == 1:
            continue
        if axes and axes[-1][1] == tuple(size * stride for stride in strides):
            size *= axes.pop()[0]
        axes.append((size, tuple(strides)))
    axes = [(1, (1,) * len(operands))] * (min_axes - len(axes)) + axes
    shape = tuple(size for size, _ in axes)
    return [o._replace(shape=shape, strides=tuple(each[n] for _, each in axes)) for n, o in enumerate(operands)]


def outer_layout(operands: Sequence[Operand], inner: int) -> list[int]:
    """The lengths of all axes but the last `inner`, then each operand's strides along them. Never empty."""
    outer = len(operands[0].shape) - inner
    return [*operands[0].shape[:outer], *(stride for operand in operands for stride in operand.strides[:outer]), 0]
