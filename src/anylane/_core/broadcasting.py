"""Shapes and strides of arrays that are walked together."""

import itertools
from collections.abc import Sequence

from .._runtimes.operand import Operand


def broadcast_shapes(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...] | None:
    """Returns the shape that two broadcast to by NumPy's rule, or None if they do not."""
    pairs = list(itertools.zip_longest(a[::-1], b[::-1], fillvalue=1))[::-1]
    return tuple(y if x == 1 else x for x, y in pairs) if all(1 in (x, y) or x == y for x, y in pairs) else None


def coalesce_axes(operands: Sequence[Operand], min_axes: int = 1) -> list[Operand]:
    """Joins neighbouring axes wherever the strides of all the operands allow it. They share one shape."""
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
    """Returns the sizes of all axes but the last `inner`, and then each operand's strides along those.

    A final 0 keeps the table from being empty.
    """
    outer = len(operands[0].shape) - inner
    return [*operands[0].shape[:outer], *(stride for operand in operands for stride in operand.strides[:outer]), 0]
