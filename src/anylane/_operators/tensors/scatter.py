"""Scattering along an axis, which is the inverse of gathering."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np

from ..._base import symbolic
from ..._base.dtypes import opencl_type
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import MAX_ELEMENTS, Spec, describe
from ...cpu_variants.tensors import scatter as cpu
from ...cpu_variants.tensors.gather import GatherShape
from ..common._expression_opencl import require_float64
from ..common.composite import Term, lower_term
from ..common.elementwise import ALL_DTYPES, ALL_NUMBERS, random_values
from ..common.layout import LayoutAgnostic, ensure_layout, output_in_layout
from ..common.strided_copy import copy
from ..elementwise.select import fill_with
from .cumulative import as_unsigned
from .gather import check_indices, lower_index_check

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

Operation = Literal["replace", "sum", "product", "min", "max"]

_OPENCL_FORMULAS = {
    "replace": "b",
    "sum": "a + b",
    "product": "1u * a * b",  # A narrow type would otherwise be promoted to a signed one, and overflow.
    "min": "a < b || a != a ? a : b",
    "max": "a > b || a != a ? a : b",
}
_UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}
_OPENCL_OPERATIONS_PER_UPDATE = 128


class _DenseScatter(NamedTuple):
    updates: Operand
    out: Operand
    shape: GatherShape
    indices: Operand
    outers_per_list: int


def _scatter_on_cpu(build: CpuBuilder, operation: str, work: _DenseScatter) -> None:
    dtype, (length, inner, index_count) = work.out.dtype, work.shape
    lanes = 4 * build.variant.lanes // dtype.itemsize
    kernel = build.kernel(f"scatter_{operation}_{dtype}", cpu.scatter_kernel(operation, lanes), (lanes,))
    build.run(kernel, work.out.size // (length * inner), index_count * (2 + inner / 4), *work)


def _scatter_on_opencl(build: OpenCLBuilder, operation: str, work: _DenseScatter) -> None:
    if work.out.dtype == np.float64:
        require_float64(build, "scatter")
    defines = {"T": opencl_type(work.out.dtype.name), "COMBINED": _OPENCL_FORMULAS[operation]}
    kernel = build.kernel("tensors/scatter.cl", "scatter", defines)
    lines, count = work.out.size // work.shape.length, work.shape.index_count
    build.launch(kernel, (lines, 1, 1), count * _OPENCL_OPERATIONS_PER_UPDATE, *work, lines, loop_turns=count)


_scatter = PerBackend(cpu=_scatter_on_cpu, opencl=_scatter_on_opencl)


class Scatter(LayoutAgnostic):
    """A copy of `src` with `updates` put at `indices` along an axis. It undoes a `gather` with the same arguments.

    updates: shaped like the result of that gather.
    operation: how an update is combined with the element that is there. Updates are applied in order, so with "replace"
        the last one wins, and floats are identical on every target. Integers wrap.
    length: of the axis in the result, if `src` is to be extended with zeros first, as a cache that grows is.

    >>> scatter(np.uint8([1, 2, 3]), np.array([0, -1, 0]), np.uint8([10, 20, 30]), operation="sum")
    array([41,  2, 23], dtype=uint8)
    """

    name = "scatter"

    def __init__(
        self,
        src: Spec,
        indices: Spec,
        updates: Spec,
        axis: int = 0,
        *,
        batch_axes: int = 0,
        operation: Operation = "replace",
        length: int | None = None,
    ) -> None:
        self.operation = checks.choice("operation", operation, get_args(Operation))
        checks.dtype("src", src, *(ALL_DTYPES if self.operation == "replace" else ALL_NUMBERS))
        checks.dtype("indices", indices, "int32", "int64")
        self.axis = axis = checks.axis("axis", axis, src.ndim)
        self.batch_axes = batch_axes = checks.integer("batch_axes", batch_axes, 0, min(axis, indices.ndim))
        if indices.shape[:batch_axes] != src.shape[:batch_axes]:
            raise BadArgument("indices", f"a shape that starts with {src.shape[:batch_axes]}", str(indices.shape))
        before, own_length, after = src.shape[:axis], src.shape[axis], src.shape[axis + 1 :]
        length = own_length if length is None else checks.integer("length", length, own_length, MAX_ELEMENTS)
        if indices.size and not length:
            raise BadArgument("indices", f"none, since axis {axis} of src is empty", f"shape {indices.shape}")
        if updates != (expected := Spec((*before, *indices.shape[batch_axes:], *after), src.dtype)):
            raise BadArgument("updates", describe(expected), describe(updates))
        self.bounds = -length, length - 1
        self.output = Spec((*before, length, *after), src.dtype)

    def reference(self, src: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
        check_indices("scatter: indices", indices, *self.bounds)
        result = np.zeros(self.output.shape, src.dtype)
        result[tuple(map(slice, src.shape))] = src
        for position in np.ndindex(src.shape[: self.batch_axes]):
            places: Any = (*[slice(None)] * (self.axis - self.batch_axes), indices[position])
            if self.operation == "replace":
                result[position][places] = updates[position]
            else:
                _UFUNCS[self.operation].at(result[position], places, updates[position])
        return result

    def lower(self, build: Builder, out: Operand, src: Operand, indices: Operand, updates: Operand) -> None:
        axis, shape = self.axis, out.shape
        indices = ensure_layout(build, lower_index_check(build, "scatter: indices", indices, *self.bounds))
        if src.dtype == bool:  # True may be any byte but 0.
            src, updates = (lower_term(build, Term(each).differs(0)).viewed_as(bool) for each in (src, updates))
        with output_in_layout(build, out) as result:
            copy(build, result.sliced(axis, symbolic.span(src.shape[axis])), src)
            if src.shape[axis] != shape[axis]:
                fill_with(build, result.sliced(axis, symbolic.span(src.shape[axis], shape[axis])), 0)
            if not updates.size:
                return
            new, changed = (self._in_kernel_type(each) for each in (ensure_layout(build, updates), result))
            sizes = GatherShape(shape[axis], math.prod(shape[axis + 1 :]), math.prod(indices.shape[self.batch_axes :]))
            outers_per_list = math.prod(shape[self.batch_axes : axis])
            _scatter(build, self.operation, _DenseScatter(new, changed, sizes, indices, outers_per_list))

    def _in_kernel_type(self, operand: Operand) -> Operand:
        """Returns a view in a type that gives the same bits, so that several types share a kernel."""
        if self.operation == "replace":
            return operand.viewed_as(f"uint{8 * operand.dtype.itemsize}")
        return operand if self.operation in ("min", "max") else as_unsigned(operand)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        def values(*shape: int, dtype: str = "float32") -> np.ndarray:
            return random_values(rng, dtype, shape)

        yield Example(values(9, 37), rng.integers(-9, 9, (2, 7)), values(2, 7, 37))
        yield Example(values(3, 2, 9), rng.integers(0, 11, (3, 5)), values(3, 2, 5), 2, batch_axes=1, length=11)
        for operation, dtype in (("sum", "float32"), ("product", "uint16"), ("min", "int64"), ("replace", "bool")):
            arrays = values(4, 70, dtype=dtype), rng.integers(0, 4, 9, np.int32), values(9, 70, dtype=dtype)
            yield ExtraExample(*arrays, operation=operation)


scatter = Operator(Scatter)
