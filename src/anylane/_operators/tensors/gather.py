"""Gathering along an axis, either plainly or as weighted sums. Other operators use both as steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._base.dtypes import opencl_type
from ..._base.errors import ValidationError
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Constant, Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ...cpu_variants.tensors import gather as cpu
from ..common.composite import Term, lower_term
from ..common.elementwise import ALL_DTYPES, random_values
from ..common.layout import LayoutAgnostic, dominant_order, ensure_layout, output_in_layout

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


_INTEGER_OF_SIZE = {1: "uint8", 2: "int16", 4: "int32", 8: "int64"}  # A gather only moves bits.
_OPENCL_OPERATIONS_PER_TAP = 8
_OPENCL_OPERATIONS_PER_ELEMENT = 32


def check_indices(argument: str, indices: np.ndarray, low: int, high: int) -> None:
    if indices.size and not low <= indices.min() <= indices.max() <= high:
        first_wrong = indices[(indices < low) | (indices > high)].flat[0]
        raise ValidationError(f"{argument}: expected indices from {low} to {high}, got {first_wrong}")


def _index_check(argument: str, low: int, high: int) -> Callable[[np.ndarray], None]:
    return lambda indices: check_indices(argument, indices, low, high)


def lower_index_check(build: Builder, argument: str, indices: Operand, low: int, high: int) -> Operand:
    """Returns the indices as dense int64, and checks them: now if they are constant, and otherwise after each run.

    A kernel must still clamp them, since a run that meets a wrong one raises only when it has ended.
    """
    if isinstance(indices.buffer, Constant) and indices.constant and indices == Operand.of_constant(indices.buffer):
        symbolic.per_call(check_indices)(argument, indices.buffer.array, low, high)
        return indices if indices.dtype == np.int64 else build.table(indices.buffer.array, "int64")
    spec = Spec(indices.shape, "int64")
    checked = build.checked_temporary(spec, symbolic.per_call(_index_check)(argument, low, high))
    return lower_term(build, Term(indices).to("int64"), checked)


class _DenseGather(NamedTuple):
    """A gather along the middle axis of a dense (outer, length, inner) source, into a dense output."""

    src: Operand
    out: Operand
    outer: int
    shape: cpu.GatherShape

    @classmethod
    def along(cls, src: Operand, out: Operand, axis: int, index_count: int) -> _DenseGather:
        shape = cpu.GatherShape(src.shape[axis], math.prod(src.shape[axis + 1 :]), index_count)
        return cls(src, out, math.prod(src.shape[:axis]), shape)


def _run(
    build: CpuBuilder, name: str, function: Callable[..., None], work: _DenseGather, taps: int, *rest: Any
) -> None:
    kernel = build.kernel(name, function, (cpu.INDICES_PER_ITEM,))
    work_items = work.outer * math.ceil(work.shape.index_count / cpu.INDICES_PER_ITEM)
    ns_per_tap = 1 + work.shape.inner / 4
    ns_per_item = symbolic.minimum(work.shape.index_count, cpu.INDICES_PER_ITEM) * taps * ns_per_tap
    build.run(kernel, work_items, ns_per_item, work.src, work.out, work.shape, *rest)


def _launch(build: OpenCLBuilder, name: str, work: _DenseGather, taps: int, *rest: Any) -> None:
    defines: dict[str, str | int] = {"T": opencl_type(work.src.dtype.name), "BLEND": name == "blend"}
    grid = work.shape.index_count * work.shape.inner, work.outer, 1
    operations = _OPENCL_OPERATIONS_PER_TAP * taps + _OPENCL_OPERATIONS_PER_ELEMENT
    build.launch(build.kernel("tensors/gather.cl", name, defines), grid, operations, *work, *rest)


def _gather_on_cpu(build: CpuBuilder, work: _DenseGather, indices: Operand, outers_per_list: int) -> None:
    size = work.src.dtype.itemsize
    _run(build, f"gather_{size}", cpu.gather_kernel(build.variant.lanes, size), work, 1, indices, outers_per_list)


def _gather_on_opencl(build: OpenCLBuilder, work: _DenseGather, indices: Operand, outers_per_list: int) -> None:
    _launch(build, "gather", work, 1, indices, outers_per_list)


def _weighted_gather_on_cpu(build: CpuBuilder, work: _DenseGather, indices: Operand, weights: Operand) -> None:
    taps = weights.shape[0]
    _run(build, "blend", cpu.weighted_gather_kernel(build.variant.lanes), work, taps, indices, weights, taps)


def _weighted_gather_on_opencl(build: OpenCLBuilder, work: _DenseGather, indices: Operand, weights: Operand) -> None:
    taps = weights.shape[0]
    _launch(build, "blend", work, taps, indices, weights, taps)


def _weighted_gather_on_gles(build: GlesBuilder, work: _DenseGather, indices: Operand, weights: Operand) -> None:
    taps = weights.shape[0]
    arrays = {"indices": indices, "weights": weights, "src": work.src}
    sizes = {"size": work.shape.length, "inner": work.shape.inner, "index_count": work.shape.index_count, "taps": taps}
    build.dispatch_per_element("tensors/interpolate.glsl", {}, work.out, taps, **arrays, **sizes)


_gather = PerBackend(cpu=_gather_on_cpu, opencl=_gather_on_opencl)
_weighted_gather = PerBackend(
    cpu=_weighted_gather_on_cpu, opencl=_weighted_gather_on_opencl, gles=_weighted_gather_on_gles
)


def _gather_order(src: Operand, indices: Operand, batch_axes: int) -> Sequence[int] | None:
    """Returns the source's layout if the result has the same axes, and so can keep it."""
    return dominant_order([src]) if len(indices.shape) == 1 and not batch_axes else None


def lower_gather(
    build: Builder, src: Operand, indices: Operand, axis: int, batch_axes: int = 0, out: Operand | None = None
) -> Operand:
    """Adds a `gather` whose int64 indices are clamped instead of checked. Returns `out`, or a temporary."""
    shape = (*src.shape[:axis], *indices.shape[batch_axes:], *src.shape[axis + 1 :])
    order = _gather_order(src, indices, batch_axes)
    out = out or build.temporary(Spec(shape, src.dtype)).with_order(order or range(len(shape)))
    bits = _INTEGER_OF_SIZE[src.dtype.itemsize]
    dense_src = ensure_layout(build, src, None, order).viewed_as(bits)
    if order:
        dense_src, axis = dense_src.permuted(order), order.index(axis)
    with output_in_layout(build, out, None, order) as result:
        work = _DenseGather.along(dense_src, result.viewed_as(bits), axis, math.prod(indices.shape[batch_axes:]))
        if out.size:
            _gather(build, work, ensure_layout(build, indices), math.prod(dense_src.shape[batch_axes:axis]))
    return out


def lower_weighted_gather(
    build: Builder, src: Operand, axis: int, indices: np.ndarray, weights: np.ndarray, out: Operand | None = None
) -> Operand:
    """Adds `out[j] = sum(weights[t, j] * src[indices[t, j]] for each tap t)` along an axis, in float32.

    Returns `out`, or a temporary.
    """
    count = weights.shape[1]
    order = dominant_order([src]) or range(len(src.shape))
    out = out or build.temporary(Spec((*src.shape[:axis], count, *src.shape[axis + 1 :]), "float32")).with_order(order)
    dense_src = ensure_layout(build, src, None, order).permuted(order)
    with output_in_layout(build, out, None, order) as result:
        work = _DenseGather.along(dense_src, result.permuted(order), order.index(axis), count)
        if out.size:
            _weighted_gather(build, work, build.table(indices, "int32"), build.table(weights, "float32"))
    return out


class Gather(LayoutAgnostic):
    """The elements at `indices` along an axis, as `numpy.take` gives them. Negative indices count from the end.

    indices: int32 or int64. One that is out of range raises `ValidationError`, when the run has ended.
    batch_axes: how many leading axes `src` and `indices` share. Each position on those has indices of its own.

    >>> gather(np.uint8([10, 20, 30]), np.array([2, 0, -1]))
    array([30, 10, 30], dtype=uint8)
    """

    name = "gather"
    moves_elements = True

    def __init__(self, src: Spec, indices: Spec, axis: int = 0, *, batch_axes: int = 0) -> None:
        checks.dtype("src", src, *ALL_DTYPES)
        checks.dtype("indices", indices, "int32", "int64")
        self.axis = axis = checks.axis("axis", axis, src.ndim)
        self.batch_axes = batch_axes = checks.integer("batch_axes", batch_axes, 0, min(axis, indices.ndim))
        if indices.shape[:batch_axes] != src.shape[:batch_axes]:
            raise BadArgument("indices", f"a shape that starts with {src.shape[:batch_axes]}", str(indices.shape))
        if indices.size and not src.shape[axis]:
            raise BadArgument("indices", f"none, since axis {axis} of src is empty", f"shape {indices.shape}")
        self.bounds = -src.shape[axis], src.shape[axis] - 1
        self.output = Spec((*src.shape[:axis], *indices.shape[batch_axes:], *src.shape[axis + 1 :]), src.dtype)

    def reference(self, src: np.ndarray, indices: np.ndarray) -> np.ndarray:
        check_indices("gather: indices", indices, *self.bounds)
        result = np.empty(self.output.shape, src.dtype)
        for position in np.ndindex(src.shape[: self.batch_axes]):
            result[position] = np.take(src[position], indices[position], self.axis - self.batch_axes)
        return result

    def preferred_order(self, src: Operand, indices: Operand) -> Sequence[int] | None:
        return _gather_order(src, indices, self.batch_axes)

    def lower(self, build: Builder, out: Operand, src: Operand, indices: Operand) -> None:
        indices = lower_index_check(build, "gather: indices", indices, *self.bounds)
        lower_gather(build, src, indices, self.axis, self.batch_axes, out)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_values(rng, "float32", (9, 37)), rng.integers(-9, 9, (2, 35)))
        yield Example(random_values(rng, "float32", (3, 2, 9)), rng.integers(-9, 9, 70), -1)
        yield Example(random_values(rng, "int64", (3, 2, 9)), rng.integers(0, 9, (3, 17)), 2, batch_axes=1)
        yield Example(random_values(rng, "float32", (4, 3)), np.array(-1), 1)
        for dtype in ("bool", "uint16"):
            yield ExtraExample(random_values(rng, dtype, (5, 7)), rng.integers(0, 7, 67, np.int32), 1)


gather = Operator(Gather)
