"""Einsum, as diagonals, sums and matrix products, which are taken from left to right."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import anylane as al

from ..._core.checks import BadArgument, short_repr
from ..._graphs.ir import Value
from .._importer import ImportContext
from .tensors import arange, reduce_in_own_type

_SUBSCRIPTS = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Factor(NamedTuple):
    """A tensor with a label for each axis. The axes of an ellipsis are labelled with their distance from its end."""

    value: Value
    labels: list[str]

    def sizes(self, labels: Sequence[str]) -> list[int]:
        return [self.value.shape[self.labels.index(label)] for label in labels]

    def ordered(self, ctx: ImportContext, labels: Sequence[str]) -> Any:
        order = [self.labels.index(label) for label in labels]
        return self.value if order == sorted(order) else ctx.op(al.transpose, self.value, order)


def _ellipsis_labels(count: int) -> list[str]:
    return [str(distance) for distance in range(count, 0, -1)]


def _parse(equation: str, inputs: Sequence[Value]) -> tuple[list[_Factor], list[str]]:
    """Returns the labelled inputs, and the labels of the result."""
    wrong = BadArgument("equation", f"one for inputs of {[x.spec.ndim for x in inputs]} axes", short_repr(equation))
    left, arrow, right = equation.replace(" ", "").partition("->")
    *terms, result = matches = [_SUBSCRIPTS.fullmatch(each) for each in (*left.split(","), right)]
    if len(terms) != len(inputs) or not all(matches):
        raise wrong
    factors, widest = [], 0
    for term, x in zip(filter(None, terms), inputs):
        unnamed = x.spec.ndim - len(term[1] + term[3])
        if unnamed < 0 or (unnamed and not term[2]):
            raise wrong
        factors.append(_Factor(x, [*term[1], *_ellipsis_labels(unnamed), *term[3]]))
        widest = max(widest, unnamed)
    counts = Counter(label for factor in factors for label in factor.labels)
    if not arrow or result is None:
        return factors, [*_ellipsis_labels(widest), *sorted(x for x in counts if counts[x] == 1 and x.isalpha())]
    labels = [*result[1], *_ellipsis_labels(widest if result[2] else 0), *result[3]]
    if len(set(labels)) < len(labels) or any(label not in counts for label in labels):
        raise wrong
    return factors, labels


def _take_diagonals(ctx: ImportContext, factor: _Factor) -> _Factor:
    """Returns a factor in which no label repeats."""
    value, labels = factor
    while repeated := [label for label, count in Counter(labels).items() if count > 1]:
        first = labels.index(repeated[0])
        second = labels.index(repeated[0], first + 1)
        others = [axis for axis in range(len(labels)) if axis not in (first, second)]
        size = value.shape[first]
        if value.shape[second] != size:
            raise BadArgument("inputs", f"one size for the axes {repeated[0]!r}", f"shape {value.shape}")
        squares = ctx.op(al.transpose, value, [*others, first, second])
        flat = ctx.reshape(squares, (*squares.shape[:-2], size * size))
        value = ctx.op(al.gather, flat, arange(ctx, size, step=size + 1), -1)
        labels = [*(labels[axis] for axis in others), repeated[0]]
    return _Factor(value, labels)


def _sum_others(ctx: ImportContext, factor: _Factor, kept: Collection[str]) -> _Factor:
    axes = [axis for axis, label in enumerate(factor.labels) if label not in kept]
    if not axes:
        return factor
    labels = [label for label in factor.labels if label in kept]
    return _Factor(reduce_in_own_type("sum", ctx, factor.value, axes=axes), labels)


def _contract(ctx: ImportContext, a: _Factor, b: _Factor, kept: Collection[str]) -> _Factor:
    a = _sum_others(ctx, a, {*kept, *b.labels})
    b = _sum_others(ctx, b, {*kept, *a.labels})
    shared = [label for label in a.labels if label in b.labels]
    batch, summed = [x for x in shared if x in kept], [x for x in shared if x not in kept]
    rows, columns = ([label for label in each.labels if label not in shared] for each in (a, b))
    depths = [theirs if own == 1 else own for own, theirs in zip(a.sizes(summed), b.sizes(summed))]

    def as_matrices(factor: _Factor, free: list[str]) -> Any:
        ordered = factor.ordered(ctx, [*batch, *free, *summed])
        shape = (*factor.sizes([*batch, *free]), *depths)
        ordered = ordered if ordered.shape == shape else ctx.op(al.broadcast_to, ordered, shape)
        return ctx.reshape(ordered, (*factor.sizes(batch), math.prod(factor.sizes(free)), math.prod(depths)))

    left, right = as_matrices(a, rows), as_matrices(b, columns)
    product = ctx.op(al.matmul, left, ctx.op(al.transpose, right, [*range(len(batch)), -1, -2]))
    shape = (*product.shape[:-2], *a.sizes(rows), *b.sizes(columns))
    return _Factor(ctx.reshape(product, shape), [*batch, *rows, *columns])


def einsum(ctx: ImportContext, *inputs: Value, equation: str) -> Any:
    factors, labels = _parse(equation, inputs)
    result, *others = (_take_diagonals(ctx, each) for each in factors)
    while others:
        factor = others.pop(0)
        result = _contract(ctx, result, factor, {*labels, *(label for each in others for label in each.labels)})
    return _sum_others(ctx, result, labels).ordered(ctx, labels)
