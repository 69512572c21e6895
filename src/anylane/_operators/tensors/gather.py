"""`gather`, and weighted sums along an axis."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._base.dtypes import opencl_type
from ..._base.errors import ValidationError
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Constant, Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.tensors import gather as cpu
from ..common.composite import Term, lower_term
from ..common.elementwise import ALL_DTYPES, random_values
from ..common.layout import LayoutAgnostic, dominant_order, ensure_layout, output_in_layout


def check_indices(what: str, indices: np.ndarray, low: int, high: int) -> None:
    if indices.size and not low <= indices.min() <= indices.max() <= high:
        wrong = indices[(indices < low) | (indices > high)].flat[0]
        raise ValidationError(f"{what}: expected indices from {low} to {high}, got {wrong}")


def lower_index_check(build: Any, what: str, indices: Operand, low: int, high: int) -> Operand:
    """As dense int64. A kernel must still clamp them: a run that meets a wrong one raises only when it has ended."""
    if isinstance(indices.buffer, Constant) and indices == Operand.of_constant(indices.buffer):
        check_indices(what, indices.buffer.array, low, high)
        return indices if indices.dtype == np.int64 else build.table(indices.buffer.array, "int64")
    seen = build.checked_temporary(Spec(indices.shape, "int64"), lambda values: check_indices(what, values, low, high))
    return lower_term(build, Term(indices).to("int64"), seen)


def _along(build: Any, out: Operand, src: Operand, axis: int, count: int, kernel: Any, taps: int, *rest: Any) -> None:
    """Both are dense."""
    outer, picks = (
        math.prod(src.shape[:axis]),
        cpu.GatherShape(src.shape[axis], math.prod(src.shape[axis + 1 :]), count),
    )
    if out.size and build.hook == "on_opencl":
        build.launch(kernel, (count * picks.inner, outer, 1), 8 * taps + 32, src, out, outer, picks, *rest)
    elif out.size:
        nanoseconds = min(count, cpu.INDICES_PER_ITEM) * taps * (1 + picks.inner / 4)
        build.run(kernel, outer * math.ceil(count / cpu.INDICES_PER_ITEM), nanoseconds, src, out, picks, *rest)


def lower_gather(
    build: Any, src: Operand, indices: Operand, axis: int, batch_axes: int = 0, out: Operand | None = None
) -> Operand:
    """`gather` with int64 indices, which are clamped instead of checked."""
    shape = (*src.shape[:axis], *indices.shape[batch_axes:], *src.shape[axis + 1 :])
    order = dominant_order([src]) if len(indices.shape) == 1 and not batch_axes else None
    out = out or build.temporary(Spec(shape, src.dtype)).with_order(order or range(len(shape)))
    size, bits = src.dtype.itemsize, {1: "uint8", 2: "int16", 4: "int32", 8: "int64"}[src.dtype.itemsize]
    if build.hook == "on_opencl":
        kernel = build.kernel("tensors/gather.cl", "gather", {"T": opencl_type(bits), "BLEND": False})
    else:
        kernel = build.kernel(f"gather_{size}", cpu.gather_kernel(build.variant.lanes, size), (cpu.INDICES_PER_ITEM,))
    source = ensure_layout(build, src, None, order).permuted(order or range(len(src.shape))).viewed_as(bits)
    at, count = order.index(axis) if order else axis, math.prod(indices.shape[batch_axes:])
    with output_in_layout(build, out, None, order) as result:
        sharing = math.prod(source.shape[batch_axes:at])
        _along(build, result.viewed_as(bits), source, at, count, kernel, 1, ensure_layout(build, indices), sharing)
    return out


def lower_weighted_gather(
    build: Any, src: Operand, axis: int, indices: np.ndarray, weights: np.ndarray, out: Operand | None = None
) -> Operand:
    """Result j along `axis` is the sum over t of `weights[t, j] * src[indices[t, j]]`, in float32."""
    (taps, count), order = weights.shape, dominant_order([src]) or range(len(src.shape))
    out = out or build.temporary(Spec((*src.shape[:axis], count, *src.shape[axis + 1 :]), "float32")).with_order(order)
    tables = build.table(indices, "int32"), build.table(weights, "float32")
    source = ensure_layout(build, src, None, order).permuted(order)
    with output_in_layout(build, out, None, order) as result:
        at = order.index(axis)
        if build.hook == "on_gles":
            sizes = {"size": source.shape[at], "inner": math.prod(source.shape[at + 1 :]), "picks": count, "taps": taps}
            named = dict(zip(("indices", "weights"), tables), src=source)
            build.dispatch_per_element("tensors/interpolate.glsl", {}, result.permuted(order), taps, **named, **sizes)
        elif build.hook == "on_opencl":
            kernel = build.kernel("tensors/gather.cl", "blend", {"T": "float", "BLEND": True})
            _along(build, result, source, at, count, kernel, taps, *tables, taps)
        else:
            kernel = build.kernel("blend", cpu.weighted_gather_kernel(build.variant.lanes), (cpu.INDICES_PER_ITEM,))
            _along(build, result, source, at, count, kernel, taps, *tables, taps)
    return out


class Gather(LayoutAgnostic):
    """The elements at `indices` along an axis, as `numpy.take` gives them. Negative indices count from the end.

    indices: int32 or int64. One that is out of range raises `ValidationError`, when the run has ended.
    batch_axes: how many first axes `src` and `indices` share. Each position on those has indices of its own.

    >>> gather(np.uint8([10, 20, 30]), np.array([2, 0, -1]))
    array([30, 10, 30], dtype=uint8)
    """

    name = "gather"

    def __init__(self, src: Spec, indices: Spec, axis: int = 0, *, batch_axes: int = 0) -> None:
        checks.dtype("src", src, *ALL_DTYPES)
        checks.dtype("indices", indices, "int32", "int64")
        self.axis = at = checks.axis("axis", axis, src.ndim)
        self.shared = shared = checks.integer("batch_axes", batch_axes, 0, min(at, indices.ndim))
        if indices.shape[:shared] != src.shape[:shared]:
            raise BadArgument("indices", f"a shape that starts with {src.shape[:shared]}", str(indices.shape))
        if indices.size and not src.shape[at]:
            raise BadArgument("indices", f"none, since axis {at} of src is empty", f"shape {indices.shape}")
        self.bounds = -src.shape[at], src.shape[at] - 1
        self.output = Spec((*src.shape[:at], *indices.shape[shared:], *src.shape[at + 1 :]), src.dtype)

    def reference(self, src: np.ndarray, indices: np.ndarray) -> np.ndarray:
        check_indices("gather: indices", indices, *self.bounds)
        result = np.empty(self.output.shape, src.dtype)
        for position in np.ndindex(src.shape[: self.shared]):
            result[position] = np.take(src[position], indices[position], self.axis - self.shared)
        return result

    def preferred_order(self, src: Operand, indices: Operand) -> Sequence[int] | None:
        return dominant_order([src]) if len(indices.shape) == 1 and not self.shared else None

    def lower(self, build: Any, out: Operand, src: Operand, indices: Operand) -> None:
        lower_gather(
            build, src, lower_index_check(build, "gather: indices", indices, *self.bounds), self.axis, self.shared, out
        )

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "float32", (9, 37)), rng.integers(-9, 9, (2, 35)))
        yield Example(random_values(rng, "float32", (3, 2, 9)), rng.integers(-9, 9, 70), -1)
        yield Example(random_values(rng, "int64", (3, 2, 9)), rng.integers(0, 9, (3, 17)), 2, batch_axes=1)
        yield Example(random_values(rng, "float32", (4, 3)), np.array(-1), 1)
        yield from (
            ExtraExample(random_values(rng, dtype, (5, 7)), rng.integers(0, 7, 67, np.int32), 1)
            for dtype in ("bool", "uint16")
        )


gather = Operator(Gather)
