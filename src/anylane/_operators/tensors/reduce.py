"""Reductions along any axes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from ..._base.dtypes import opencl_type
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.opencl.addressing import fits_int32
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.tensors import reduce as cpu
from ..common.composite import Term, index_table, lower_term
from ..common.elementwise import ALL_DTYPES, NUMERIC_OR_INT64, random_values
from ..common.example_data import random_tensor, with_special_values
from ..common.layout import LayoutAgnostic, dominant_order, ensure_layout
from ..common.strided_copy import copy
from ..elementwise.select import fill_with
from . import reduce_integers

_OPERATIONS = ("sum", "mean", "product", "min", "max", "l1", "l2")
_OPENCL_FORMULAS = {
    "sum": "({T})((U)a + (U)b)",
    "product": "({T})((U)a * (U)b)",
    "magnitude_product": "multiply_magnitudes(a, b)",
    "min": "a < b || a != a ? a : b",
    "max": "a > b || a != a ? a : b",
}
_GLSL_FUNCTIONS = {"sum": "do_add", "product": "do_multiply", "min": "do_minimum", "max": "do_maximum"}
_CHUNK_STEPS = 128  # in one chunk, for each lane


def _identity(operation: str, dtype: np.dtype) -> Any:
    if operation == "magnitude_product":
        return -1
    if operation not in ("min", "max"):
        return dtype.type(operation == "product").item()
    ends = (
        (-math.inf, math.inf)
        if dtype.kind == "f"
        else (0, 1)
        if dtype.kind == "b"
        else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return ends[operation == "min"]


def _round_on_opencl(
    build: Any, operation: str, src: Operand, dtype: np.dtype, length: int, inner: int
) -> tuple[Operand, int]:
    kind, floating, file = opencl_type(dtype.name), src.dtype.kind == "f", "tensors/reduce.cl"
    formula = _OPENCL_FORMULAS[operation].format(T=kind).replace("U", "float" if floating else "ulong")
    defines: dict[str, str | int] = {"T": kind, "NEUTRAL": "float" if floating else "long", "COMBINED": formula}
    defines["SOURCE"] = opencl_type(src.dtype.name)
    defines["SMALL"], group = fits_int32(src), None
    if inner == 1 and length >= 32 and build.is_large(src.size):
        span = 4 if length % 4 == 0 and src.offset % 4 == 0 else 1
        groups = [(side, 1) for side in (*((256, 32) if length > 1024 * span else (32, 256)), 64, 128, 1)]
        problem = defines["SOURCE"], (src.size // length, length)
        kernel, group = build.grouped_kernel(file, "reduce_rows", problem, groups, lambda _: defines | {"SPAN": span})
        chunk = group[0] * _CHUNK_STEPS // 4
    else:
        # Shorter chunks make more work-items, which a large device needs to hide its latency.
        few = (
            src.size < 2 * _CHUNK_STEPS * build.device.family.latency * build.device.info.compute_units
            and length > _CHUNK_STEPS
        )
        kernel, chunk = build.kernel(file, "reduce", defines), _CHUNK_STEPS // 4 if few else _CHUNK_STEPS
    chunks = math.ceil(length / chunk)
    out = build.temporary(Spec((src.size // length * chunks,), dtype))
    arguments = src, out, length, inner, chunk, _identity(operation, dtype), out.size
    build.launch(kernel, (out.size * (group[0] if group else 1), 1, 1), 4 * _CHUNK_STEPS, *arguments, group=group)
    return out, chunks


def _round(build: Any, operation: str, src: Operand, dtype: np.dtype, length: int, inner: int) -> tuple[Operand, int]:
    """Of a dense operand. Returns the results, and how long that leaves the axis."""
    if build.hook == "on_opencl":
        return _round_on_opencl(build, operation, src, dtype, length, inner)
    on_cpu = build.hook == "on_cpu"
    lanes = build.variant.lanes * (2 if dtype == np.int64 or inner == 1 else 4) if on_cpu else 1
    chunk = _CHUNK_STEPS * (lanes if inner == 1 else 1)
    chunks = math.ceil(length / chunk)
    out = build.temporary(Spec((src.size // length * chunks,), dtype))
    if on_cpu:
        kernel = build.kernel(
            f"reduce_{operation}_{src.dtype}", cpu.reduce_kernel(operation, dtype.name, lanes), (lanes,)
        )
        items = out.size // inner * math.ceil(inner / lanes)
        build.run(kernel, items, 10 + src.size / items / 4, src, out, length, inner, chunk, _identity(operation, dtype))
    else:
        file, combine = (
            "tensors/reduce.glsl",
            {"COMBINE": _GLSL_FUNCTIONS[operation]},
        )
        build.dispatch_per_element(file, combine, out, chunk, src=src, size=length, inner=inner, chunk=chunk)
    return out, chunks


def lower_reduction(build: Any, operation: str, src: Operand, axes: Sequence[int], dtype: Any = None) -> Operand:
    """Reduces an operand that is not empty. The axes stay, with a length of 1.

    `dtype` is the accumulator's: float32, int32 or int64, and by default the source's.
    """
    accumulator = np.dtype(dtype or src.dtype)
    order = dominant_order([src]) or range(len(src.shape))
    values, inner = ensure_layout(build, src, None, order), 1
    runs = itertools.groupby((axis for axis in reversed(order) if src.shape[axis] > 1), axes.__contains__)
    for is_reduced, run in runs:
        length = math.prod(src.shape[axis] for axis in run)
        while is_reduced and length > 1:
            values, length = _round(build, operation, values, accumulator, length, inner)
        inner *= length
    if values.dtype != accumulator:  # There was nothing to combine.
        return lower_term(build, Term(values).to(accumulator))
    return values.reshaped([1 if axis in axes else side for axis, side in enumerate(src.shape)]).with_order(order)


def lower_mean(build: Any, src: Operand, axes: Sequence[int]) -> Term:
    return Term(lower_reduction(build, "sum", src, axes)) / math.prod(src.shape[axis] for axis in axes)


def _widen_to_32_bits(build: Any, src: Operand) -> Operand:
    return src if src.dtype.itemsize >= 4 else lower_term(build, Term(src).to("int32"))


class _Reduction(LayoutAgnostic):
    def along(self, src: Spec, axes: tuple[int, ...], keepdims: Any, dtype: Any) -> None:
        self.axes, self.count = axes, math.prod(src.shape[axis] for axis in axes)
        self.kept = tuple(1 if axis in axes else side for axis, side in enumerate(src.shape))
        others = (side for axis, side in enumerate(src.shape) if axis not in axes)
        self.output = Spec(self.kept if checks.flag("keepdims", keepdims) else others, dtype)

    def preferred_order(self, src: Operand) -> Sequence[int] | None:
        return dominant_order([src]) if self.output.shape == self.kept else None

    def with_axes(self, out: Operand) -> Operand:
        return out.try_reshape(self.kept) or out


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

    def __init__(self, src: Spec, operation: str, *, axes: Any = None, keepdims: bool = False) -> None:
        self.operation = checks.choice("operation", operation, _OPERATIONS)
        checks.dtype("src", src, *(ALL_DTYPES if operation in ("min", "max") else NUMERIC_OR_INT64))
        self.is_exact = src.dtype.kind != "f" and operation not in ("min", "max")
        dtype = "int64" if self.is_exact and operation != "mean" else src.dtype
        self.along(src, checks.axes("axes", axes, src.ndim), keepdims, dtype)
        if self.is_exact and self.count > (most := reduce_integers.max_count(operation, src.dtype)):
            expected = f"at most {most} elements in each {operation} of {src.dtype}"
            raise BadArgument("src", expected, str(self.count))
        self.combination = operation if operation in cpu.COMBINE else "sum"
        self.supports_gles = src.dtype == np.float32 or (
            src.dtype == np.int64 and operation == "min"
        )  # as pooling needs

    def reference(self, src: np.ndarray) -> np.ndarray:
        if self.is_exact:
            exact = reduce_integers.compute_reference(self.operation, src, self.axes)
            return exact.astype(self.output.dtype).reshape(self.output.shape)
        wide: Any = src.astype(np.float64 if src.dtype.kind == "f" else np.int64)
        wide = np.abs(wide) if self.operation == "l1" else wide * wide if self.operation == "l2" else wide
        function: Any = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}[self.combination]
        total = function.reduce(wide, self.axes, wide.dtype, initial=_identity(self.combination, src.dtype))
        if self.operation == "mean":
            total = total / np.float64(self.count)
        elif self.operation == "l2":
            total = np.sqrt(total)
        return np.asarray(total).astype(src.dtype).reshape(self.output.shape)

    def tolerance(self, src: np.ndarray) -> Any:
        if src.dtype.kind != "f" or self.operation in ("min", "max"):
            return 0
        with np.errstate(all="ignore"):
            steps = self.count if self.operation == "product" else min(self.count, 4 * _CHUNK_STEPS)
            return (steps + 8) * 2.0**-24 * np.nan_to_num(self.reference(np.abs(src)), posinf=0)

    def lower(self, build: Any, out: Operand, src: Operand) -> None:
        out, floating = self.with_axes(out), src.dtype.kind == "f"
        if not self.count:
            fill_with(
                build, out, np.nan if floating and self.operation == "mean" else _identity(self.combination, src.dtype)
            )
            return
        if self.is_exact:
            reduce_integers.lower(
                build,
                self.operation,
                out,
                src,
                lambda how, values: lower_reduction(build, how, values, self.axes, "int64"),
            )
            return
        src = _widen_to_32_bits(build, src)
        if self.operation in ("l1", "l2"):
            src = lower_term(build, Term(src).apply("abs" if self.operation == "l1" else "square"))
        total = lower_reduction(build, self.combination, src, self.axes)
        result = Term(total)
        if self.operation == "mean":
            result = result / self.count
        elif self.operation == "l2":
            result = result.apply("sqrt")
        if result.to(out.dtype).expression.children:
            lower_term(build, result.to(out.dtype), out)
        else:
            copy(build, out, total)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 3, 5, 70), "sum", axes=(0, 2))
        yield Example(random_tensor(rng, 2, 300, 67), "mean", axes=1, keepdims=True)
        yield Example(with_special_values(rng, random_tensor(rng, 30, 5)), "max", axes=-1)
        yield from (Example(random_tensor(rng, 9000), "l2"), Example(random_tensor(rng, 3, 0), "sum", axes=1))
        for operation, dtype in itertools.product(_OPERATIONS, ("float32", "int64", "uint8")):
            values = random_values(rng, dtype, (4, 3, 37)) if dtype != "float32" else random_tensor(rng, 4, 3, 37)
            yield ExtraExample(values, operation, axes=int(rng.integers(3)))
        yield from (
            Example(random_values(rng, "uint8", (3, 70)), "sum", axes=1),
            Example(random_values(rng, "int32", (3, 19)), "l2", axes=0),
        )
        yield ExtraExample(random_values(rng, "bool", (40, 3)), "min", axes=1)


class _ArgExtremum(_Reduction):
    extreme: ClassVar[str]

    def __init__(self, src: Spec, axis: int = -1, *, keepdims: bool = False, last: bool = False) -> None:
        checks.dtype("src", src, *NUMERIC_OR_INT64)
        self.along(src, (checks.axis("axis", axis, src.ndim),), keepdims, "int64")
        self.last = checks.flag("last", last)
        if not 0 < self.count < 2**31:
            raise BadArgument("src", f"1 to 2**31 elements along axis {axis}", f"shape {src.shape}")

    def reference(self, src: np.ndarray) -> np.ndarray:
        found = getattr(np, self.name)(np.flip(src, self.axes) if self.last else src, *self.axes)
        return np.reshape(self.count - 1 - found if self.last else found, self.output.shape)

    def lower(self, build: Any, out: Operand, src: Operand) -> None:
        src = _widen_to_32_bits(build, src)
        is_extreme = Term(src).equals(lower_reduction(build, self.extreme, src, self.axes)) | Term(src).differs(src)
        places = Term(index_table(build, src.shape, self.axes[0])).where(is_extreme, -1 if self.last else self.count)
        found = lower_reduction(build, "max" if self.last else "min", lower_term(build, places), self.axes)
        lower_term(build, Term(found).to("int64"), self.with_axes(out))

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(with_special_values(rng, random_values(rng, "float32", (40, 37))))
        yield ExtraExample(random_values(rng, "uint8", (3, 9, 70)), 1, keepdims=True, last=True)


class Argmax(_ArgExtremum):
    """Where along an axis the greatest element, or a NaN, first is. With `last=True`, where it last is.

    >>> argmax(np.float32([[1, 5, 5], [7, 2, 3]]))
    array([1, 0])
    """

    name, extreme = "argmax", "max"


class Argmin(_ArgExtremum):
    """Where along an axis the least element, or a NaN, first is. With `last=True`, where it last is.

    >>> argmin(np.float32([3, 1, 1]), last=True)
    array(2)
    """

    name, extreme = "argmin", "min"


reduce, argmax, argmin = map(Operator, (Reduce, Argmax, Argmin))
