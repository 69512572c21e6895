"""Reductions along any axes."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import DTypeLike

from ..._base import symbolic
from ..._base.dtypes import opencl_type
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.opencl.addressing import fits_int32
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ..._runtimes.targets import device_name
from ...cpu_variants.tensors import reduce as cpu
from ..common._expression_opencl import require_float64
from ..common.composite import Term, index_table, lower_term
from ..common.elementwise import NUMERIC_OR_INT64, random_values
from ..common.example_data import random_tensor, with_special_values
from ..common.layout import LayoutAgnostic, dominant_order, ensure_layout
from ..common.strided_copy import copy
from ..elementwise.select import fill_with
from . import reduce_integers

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

Operation = Literal["sum", "mean", "product", "min", "max", "l1", "l2"]

_OPENCL_FORMULAS = {
    "sum": "({T})(({U})a + ({U})b)",
    "product": "({T})(({U})a * ({U})b)",
    "magnitude_product": "multiply_magnitudes(a, b)",
    "min": "a < b || a != a ? a : b",
    "max": "a > b || a != a ? a : b",
}
_GLSL_FUNCTIONS = {"sum": "do_add", "product": "do_multiply", "min": "do_minimum", "max": "do_maximum"}
_UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}
_DTYPES = (*NUMERIC_OR_INT64, "float64")
_CHUNK_STEPS = 128  # in one chunk, for each lane
_SPARE_ROUNDS = 3  # which reduce up to 2**21 elements
_NANOSECONDS_PER_ITEM = 10
_ELEMENTS_PER_NANOSECOND = 4


def _identity(operation: str, dtype: np.dtype) -> float:
    """Returns the value that an operation's accumulator starts from."""
    if operation == "magnitude_product":
        return -1  # Magnitudes are stored negated.
    if operation in ("sum", "product"):
        return dtype.type(1 if operation == "product" else 0).item()
    if dtype.kind == "f":
        low, high = -math.inf, math.inf
    elif dtype.kind == "b":
        low, high = 0, 1
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return high if operation == "min" else low


class _Round(NamedTuple):
    """One pass over a dense (outer, length, inner) array, in which each chunk of the middle axis gives a result."""

    operation: str
    src: Operand
    accumulator: np.dtype
    length: int
    inner: int

    def allocate_results(self, build: Builder, chunk: int) -> Operand:
        chunks = math.ceil(self.length / chunk)
        return build.temporary(Spec((self.src.size // self.length * chunks,), self.accumulator))


def _round_on_cpu(build: CpuBuilder, work: _Round) -> Operand:
    operation, src, accumulator, length, inner = work
    registers = 2 if accumulator.itemsize == 8 or inner == 1 else 4
    lanes = registers * build.variant.lanes
    chunk = _CHUNK_STEPS * lanes if inner == 1 else _CHUNK_STEPS
    out = work.allocate_results(build, chunk)
    function = cpu.reduce_kernel(operation, accumulator.name, lanes)
    kernel = build.kernel(f"reduce_{operation}_{src.dtype}", function, (lanes,))
    work_items = out.size // inner * math.ceil(inner / lanes)
    ns_per_item = _NANOSECONDS_PER_ITEM + src.size / work_items / _ELEMENTS_PER_NANOSECOND
    build.run(kernel, work_items, ns_per_item, src, out, length, inner, chunk, _identity(operation, accumulator))
    return out


def _round_on_opencl(build: OpenCLBuilder, work: _Round) -> Operand:
    operation, src, accumulator, length, inner = work
    file = "tensors/reduce.cl"
    is_float = src.dtype.kind == "f"
    result_type = opencl_type(accumulator.name)
    if accumulator == np.float64:
        require_float64(build, "reduce")
    defines: dict[str, str | int] = {
        "T": result_type,
        "NEUTRAL": "float" if is_float else "long",
        "COMBINED": _OPENCL_FORMULAS[operation].format(T=result_type, U=result_type if is_float else "ulong"),
        "SOURCE": opencl_type(src.dtype.name),
        "SMALL": fits_int32(src),
    }
    if inner == 1 and length >= 32 and build.is_large(src.size):  # A work-group shares each chunk.
        span = 4 if length % 4 == 0 and src.offset % 4 == 0 else 1
        group_sizes = (256, 32, 64, 128, 1) if length > 1024 * span else (32, 256, 64, 128, 1)
        groups = [(size, 1) for size in group_sizes]
        problem = defines["SOURCE"], (src.size // length, length)
        kernel, group = build.grouped_kernel(file, "reduce_rows", problem, groups, lambda _: defines | {"SPAN": span})
        items_per_chunk = group[0]
        chunk = items_per_chunk * _CHUNK_STEPS // 4
    else:
        # Shorter chunks make more work items, which a large device needs to hide its latency.
        saturating_size = 2 * _CHUNK_STEPS * build.device.family.latency * build.device.info.compute_units
        chunk = _CHUNK_STEPS // 4 if src.size < saturating_size and length > _CHUNK_STEPS else _CHUNK_STEPS
        kernel, group = build.kernel(file, "reduce", defines), None
        items_per_chunk = 1
    out = work.allocate_results(build, chunk)
    arguments = src, out, length, inner, chunk, _identity(operation, accumulator), out.size
    build.launch(kernel, (out.size * items_per_chunk, 1, 1), 4 * _CHUNK_STEPS, *arguments, group=group)
    return out


def _round_on_gles(build: GlesBuilder, work: _Round) -> Operand:
    out = work.allocate_results(build, _CHUNK_STEPS)
    defines = {"COMBINE": _GLSL_FUNCTIONS[work.operation]}
    sizes = {"size": work.length, "inner": work.inner, "chunk": _CHUNK_STEPS}
    build.dispatch_per_element("tensors/reduce.glsl", defines, out, _CHUNK_STEPS, src=work.src, **sizes)
    return out


_lower_round = PerBackend(cpu=_round_on_cpu, opencl=_round_on_opencl, gles=_round_on_gles)


def lower_reduction(
    build: Builder, operation: str, src: Operand, axes: Sequence[int], dtype: DTypeLike | None = None
) -> Operand:
    """Adds the reduction of an operand that is not empty. The result keeps the reduced axes, with a length of 1.

    `dtype` is the accumulator's: a float, int32 or int64, and by default the source's.
    """
    accumulator = np.dtype(dtype or src.dtype)
    order = dominant_order([src]) or range(len(src.shape))
    values = ensure_layout(build, src, None, order)
    innermost_first = [axis for axis in reversed(order) if src.shape[axis] > 1]
    inner = 1
    # Axes that are adjacent in memory, and all reduced or all kept, count as one.
    for is_reduced, adjacent in itertools.groupby(innermost_first, lambda axis: axis in axes):
        length = math.prod(src.shape[axis] for axis in adjacent)
        # A round with nothing to combine changes no bit. On the CPU it costs a graph less than a guard does.
        avoids_guard = build.is_graph and symbolic.is_symbolic(length) and not device_name(build.target)
        spare_rounds = _SPARE_ROUNDS if avoids_guard else 0
        while is_reduced and (spare_rounds > 0 or length > 1):
            spare_rounds -= 1
            lines = values.size // length
            values = _lower_round(build, _Round(operation, values, accumulator, length, inner))
            length = values.size // lines
        inner *= length
    if values.dtype != accumulator:  # There was nothing to combine.
        return lower_term(build, Term(values).to(accumulator))
    return values.reshaped([1 if axis in axes else size for axis, size in enumerate(src.shape)]).with_order(order)


def lower_mean(build: Builder, src: Operand, axes: Sequence[int]) -> Term:
    """Adds a sum along some axes, and returns the term that divides it by their size."""
    return Term(lower_reduction(build, "sum", src, axes)) / math.prod(src.shape[axis] for axis in axes)


def _widen_to_32_bits(build: Builder, src: Operand) -> Operand:
    return src if src.dtype.itemsize >= 4 else lower_term(build, Term(src).to("int32"))


class _Reduction(LayoutAgnostic):
    def declare_axes(self, src: Spec, axes: tuple[int, ...], keepdims: bool, dtype: DTypeLike) -> None:
        self.axes = axes
        self.count = math.prod(src.shape[axis] for axis in axes)  # of the elements in one result
        self.keepdims_shape = tuple(1 if axis in axes else size for axis, size in enumerate(src.shape))
        squeezed_shape = tuple(size for axis, size in enumerate(src.shape) if axis not in axes)
        self.output = Spec(self.keepdims_shape if checks.flag("keepdims", keepdims) else squeezed_shape, dtype)

    def preferred_order(self, src: Operand) -> Sequence[int] | None:
        return dominant_order([src]) if self.output.shape == self.keepdims_shape else None

    def with_reduced_axes(self, out: Operand) -> Operand:
        return out.try_reshape(self.keepdims_shape) or out


class Reduce(_Reduction):
    """Combines the elements along some axes, by default all of them.

    operation: "sum", "mean", "product", "min", "max", "l1" (the sum of magnitudes) or "l2" (the root of the sum of
        squares). NaN wins a minimum or a maximum. Booleans take only "min" and "max".

    Integer results are exact. A sum, a product or a norm is int64, and saturates if even that cannot hold it. A mean,
    a minimum or a maximum keeps the source's type. A mean or a root is cut towards zero.

    >>> reduce(np.uint8([200, 100]), "sum")
    array(300)
    >>> reduce(np.float32([[3, 4], [5, 12]]), "l2", axes=1)
    array([ 5., 13.], dtype=float32)
    """

    name = "reduce"

    def __init__(
        self, src: Spec, operation: Operation, *, axes: int | Sequence[int] | None = None, keepdims: bool = False
    ) -> None:
        self.operation = checks.choice("operation", operation, get_args(Operation))
        checks.dtype("src", src, *_DTYPES, *(["bool"] if operation in ("min", "max") else []))
        self.is_exact = src.dtype.kind != "f" and operation not in ("min", "max")
        dtype = "int64" if self.is_exact and operation != "mean" else src.dtype
        self.declare_axes(src, checks.axes("axes", axes, src.ndim), keepdims, dtype)
        max_count = reduce_integers.max_count(operation, src.dtype)
        if self.is_exact and self.count > max_count:
            expected = f"at most {max_count} elements in each {operation} of {src.dtype}"
            raise BadArgument("src", expected, str(self.count))
        self.combination = operation if operation in cpu.COMBINE else "sum"
        finds_pooling_indices = src.dtype == np.int64 and operation == "min"
        self.supports_gles = src.dtype == np.float32 or finds_pooling_indices

    def reference(self, src: np.ndarray) -> np.ndarray:
        if self.is_exact:
            exact = reduce_integers.compute_reference(self.operation, src, self.axes)
            return exact.astype(self.output.dtype).reshape(self.output.shape)
        values: np.ndarray = src.astype(np.float64 if src.dtype.kind == "f" else np.int64)
        if self.operation == "l1":
            values = np.abs(values)
        elif self.operation == "l2":
            values = values * values
        identity = _identity(self.combination, src.dtype)
        total = _UFUNCS[self.combination].reduce(values, self.axes, values.dtype, initial=identity)
        if self.operation == "mean":
            total = total / np.float64(self.count)
        elif self.operation == "l2":
            total = np.sqrt(total)
        return np.asarray(total).astype(src.dtype).reshape(self.output.shape)

    def tolerance(self, src: np.ndarray) -> np.ndarray | float:
        if src.dtype.kind != "f" or self.operation in ("min", "max"):
            return 0
        with np.errstate(all="ignore"):
            roundings = self.count if self.operation == "product" else min(self.count, 4 * _CHUNK_STEPS)
            return (roundings + 8) * np.finfo(src.dtype).eps / 2 * np.nan_to_num(self.reference(np.abs(src)), posinf=0)

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        out = self.with_reduced_axes(out)
        if not self.count:
            is_float_mean = src.dtype.kind == "f" and self.operation == "mean"
            fill_with(build, out, np.nan if is_float_mean else _identity(self.combination, src.dtype))
        elif self.is_exact:
            reduce_in_int64 = functools.partial(lower_reduction, build, axes=self.axes, dtype="int64")
            reduce_integers.lower(build, self.operation, out, src, reduce_in_int64)
        else:
            self._lower_directly(build, out, _widen_to_32_bits(build, src))

    def _lower_directly(self, build: Builder, out: Operand, src: Operand) -> None:
        """Adds a reduction of floats, or a minimum or a maximum, none of which can overflow."""
        if self.operation in ("l1", "l2"):
            src = lower_term(build, Term(src).apply("abs" if self.operation == "l1" else "square"))
        total = lower_reduction(build, self.combination, src, self.axes)
        result = Term(total)
        if self.operation == "mean":
            result = result / self.count
        elif self.operation == "l2":
            result = result.apply("sqrt")
        result = result.to(out.dtype)
        if result.expression.children:
            lower_term(build, result, out)
        else:
            copy(build, out, total)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_tensor(rng, 3, 5, 70), "sum", axes=(0, 2))
        yield Example(random_tensor(rng, 2, 300, 67), "mean", axes=1, keepdims=True)
        yield Example(with_special_values(rng, random_tensor(rng, 30, 5)), "max", axes=-1)
        yield Example(random_tensor(rng, 9000), "l2")
        yield Example(random_tensor(rng, 3, 0), "sum", axes=1)
        for operation, dtype in itertools.product(get_args(Operation), ("float32", "int64", "uint8")):
            values = random_values(rng, dtype, (4, 3, 37)) if dtype != "float32" else random_tensor(rng, 4, 3, 37)
            yield ExtraExample(values, operation, axes=int(rng.integers(3)))
        yield Example(random_values(rng, "uint8", (3, 70)), "sum", axes=1)
        yield Example(random_values(rng, "int32", (3, 19)), "l2", axes=0)
        yield ExtraExample(random_values(rng, "float64", (5, 70)), "mean", axes=1)
        yield ExtraExample(random_values(rng, "bool", (40, 3)), "min", axes=1)


class _ArgExtremum(_Reduction):
    extreme: ClassVar[str]

    def __init__(self, src: Spec, axis: int = -1, *, keepdims: bool = False, last: bool = False) -> None:
        checks.dtype("src", src, *_DTYPES)
        self.declare_axes(src, (checks.axis("axis", axis, src.ndim),), keepdims, "int64")
        self.last = checks.flag("last", last)
        if not 0 < self.count < 2**31:
            raise BadArgument("src", f"1 to 2**31 elements along axis {axis}", f"shape {src.shape}")

    def reference(self, src: np.ndarray) -> np.ndarray:
        found = getattr(np, self.name)(np.flip(src, self.axes) if self.last else src, *self.axes)
        return np.reshape(self.count - 1 - found if self.last else found, self.output.shape)

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        src = _widen_to_32_bits(build, src)
        is_extreme = Term(src).equals(lower_reduction(build, self.extreme, src, self.axes)) | Term(src).differs(src)
        candidates = Term(index_table(build, src.shape, self.axes[0])).where(
            is_extreme, -1 if self.last else self.count
        )
        found = lower_reduction(build, "max" if self.last else "min", lower_term(build, candidates), self.axes)
        lower_term(build, Term(found).to("int64"), self.with_reduced_axes(out))

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(with_special_values(rng, random_values(rng, "float32", (40, 37))))
        yield ExtraExample(random_values(rng, "uint8", (3, 9, 70)), 1, keepdims=True, last=True)


class Argmax(_ArgExtremum):
    """The index along an axis of the first greatest element or NaN, or with `last=True` of the last.

    >>> argmax(np.float32([[1, 5, 5], [7, 2, 3]]))
    array([1, 0])
    """

    name = "argmax"
    extreme = "max"


class Argmin(_ArgExtremum):
    """The index along an axis of the first least element or NaN, or with `last=True` of the last.

    >>> argmin(np.float32([3, 1, 1]), last=True)
    array(2)
    """

    name = "argmin"
    extreme = "min"


reduce = Operator(Reduce)
argmax = Operator(Argmax)
argmin = Operator(Argmin)
