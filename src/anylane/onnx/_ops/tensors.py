"""Handlers for ONNX's operators that make, shape, resize and reduce tensors."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

import anylane as al

from ..._base import symbolic
from ..._core import checks
from ..._core.broadcasting import broadcast_shapes
from ..._core.checks import BadArgument
from ..._graphs.ir import Value
from ..._runtimes.operand import BoundTable, Constant
from ..._runtimes.spec import MAX_ELEMENTS
from .._importer import ImportContext, optional_inputs
from .._loader import check_fits_memory
from .._nodes import Handler, Handlers, identity
from .elementwise import convert, saturate_to

_PAD_BORDERS = {"constant": "constant", "reflect": "reflect101", "edge": "replicate", "wrap": "wrap"}
_ASPECT_RATIO_POLICIES = {"stretch": None, "not_larger": min, "not_smaller": max}  # how to pick the common scale

HANDLERS: Handlers = Handlers()
HANDLERS.update(
    Identity=identity,
    Shape=lambda ctx, x, *, start=0, end=None: ctx.constant(x.shape[start:end], "int64"),
    Size=lambda ctx, x: ctx.constant(x.spec.size, "int64"),
    Transpose=lambda ctx, x, *, perm=None: ctx.op(
        al.transpose, x, list(range(x.spec.ndim))[::-1] if perm is None else perm
    ),
)


@HANDLERS.register("Concat")
def _concat(ctx: ImportContext, *parts: Value, axis: int) -> Any:
    # Exporters start a cache from an empty tensor. Joining to that need not copy the other part.
    joined = ctx.op(al.concatenate, list(parts), axis)
    filled = [each for each in parts if symbolic.is_symbolic(each.shape[axis]) or each.shape[axis]]
    return filled[0] if len(filled) == 1 else joined


@HANDLERS.register("Constant")
def _constant(
    ctx: ImportContext,
    *,
    value: Constant | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Any:
    if value is not None:
        return ctx.graph.add_constant(value)
    forms = [(value_float, "float32"), (value_floats, "float32"), (value_int, "int64"), (value_ints, "int64")]
    ((data, dtype),) = [(data, dtype) for data, dtype in forms if data is not None]  # ONNX requires exactly one.
    return ctx.constant(data, dtype)


@HANDLERS.register("ConstantOfShape")
def _constant_of_shape(ctx: ImportContext, shape: Value, *, value: Constant | None = None) -> Any:
    element = np.zeros(1, "float32") if value is None else value.array
    return ctx.op(al.fill, ctx.as_list(shape), element.dtype.name, element.item())


@HANDLERS.register("Range")
def _range(ctx: ImportContext, start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Any:
    first, last, step = map(ctx.as_scalar, (start, limit, delta))
    if not step or not symbolic.per_call(math.isfinite)(last - first):
        raise BadArgument("start, limit and delta", "a finite range, with a step", str((first, last, step)))
    # For integers, the ceiling is taken without rounding through a float.
    ceiling = math.ceil((last - first) / step) if start.dtype.kind == "f" else -((first - last) // step)
    count = symbolic.maximum(ceiling, 0)
    return arange(ctx, count, first, step, start.dtype)


def arange(ctx: ImportContext, count: int, first: float = 0, step: float = 1, dtype: Any = "int64") -> Value:
    """Returns evenly spaced numbers, as a constant that is computed for each shape."""
    check_fits_memory("the result", al.Spec((2 * count,), "int64"))  # NumPy makes two arrays on the way.
    values = _arithmetic_sequence(first, count, step, np.dtype(dtype))
    if symbolic.is_symbolic(values):
        return ctx.graph.add_constant(BoundTable(values, np.dtype(dtype), [count]))
    return ctx.constant(values)


@symbolic.per_call
def _arithmetic_sequence(first: float, count: int, step: float, dtype: np.dtype) -> np.ndarray:
    return np.asarray(first + np.arange(count) * step, dtype)


@HANDLERS.register("Reshape")
def _reshape(ctx: ImportContext, x: Value, shape: Value, *, allowzero: int = 0) -> Any:
    sizes = ctx.as_list(shape)
    if not allowzero and 0 in sizes[x.spec.ndim :]:
        raise BadArgument("shape", f"no 0 beyond the {x.spec.ndim} axes of the input", str(sizes))
    return ctx.reshape(x, [size if size or allowzero else x.shape[axis] for axis, size in enumerate(sizes)])


@HANDLERS.register("Flatten")
def flatten(ctx: ImportContext, x: Value, *, axis: int = 1) -> Any:
    checks.integer("axis", axis, -x.spec.ndim, x.spec.ndim)
    return ctx.reshape(x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


@HANDLERS.register("Squeeze")
def _squeeze(ctx: ImportContext, x: Value, axes_input: Value | None = None, *, axes: list[int] | None = None) -> Any:
    named = ctx.as_list(axes_input, axes) or [axis for axis, size in enumerate(x.shape) if size == 1]
    chosen = checks.axes("axes", named, x.spec.ndim)
    if any(x.shape[axis] != 1 for axis in chosen):
        raise BadArgument("axes", f"those on which {x.shape} is 1", str(chosen))
    return ctx.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in chosen])


@HANDLERS.register("Unsqueeze")
def _unsqueeze(ctx: ImportContext, x: Value, axes_input: Value | None = None, *, axes: list[int] | None = None) -> Any:
    new_axes = ctx.as_list(axes_input, axes)
    rank = x.spec.ndim + len(new_axes)
    chosen = checks.axes("axes", new_axes, rank)
    sizes = iter(x.shape)
    return ctx.reshape(x, [1 if axis in chosen else next(sizes) for axis in range(rank)])


@HANDLERS.register("Split")
def _split(
    ctx: ImportContext,
    x: Value,
    split_input: Value | None = None,
    *,
    axis: int = 0,
    split: list[int] | None = None,
    num_outputs: int | None = None,
) -> Any:
    length = x.shape[checks.axis("axis", axis, x.spec.ndim)]
    count = ctx.output_count
    even_size = -(-length // count)  # By default the parts are equal, but for a smaller last one.
    sizes = ctx.as_list(split_input, split) or [even_size] * (count - 1) + [length - even_size * (count - 1)]
    if (
        sum(sizes) != length
        or any(size < 0 for size in sizes)
        or len(sizes) != count
        or num_outputs not in (None, count)
    ):
        raise BadArgument("split", f"{count} sizes that add up to {length}", checks.short_repr(sizes))
    ends = [0, *itertools.accumulate(sizes)]
    return [ctx.op(al.strided_slice, x, [start], [stop], axes=[axis]) for start, stop in itertools.pairwise(ends)]


@HANDLERS.register("Slice")
def _slice(
    ctx: ImportContext,
    x: Value,
    *inputs: Value | None,
    starts: list[int] | None = None,
    ends: list[int] | None = None,
    axes: list[int] | None = None,
) -> Any:
    starts_input, ends_input, axes_input, steps_input = optional_inputs(inputs, 4)
    first = ctx.as_list(starts_input, starts)
    stops = ctx.as_list(ends_input, ends)
    chosen = ctx.as_list(axes_input, axes) or list(range(len(first)))
    steps = ctx.as_list(steps_input) or [1] * len(first)
    # Going backwards from before the start, ONNX takes the first element, and Python none.
    sizes = [x.shape[axis] for axis in checks.axes("axes", chosen, x.spec.ndim)]
    first = [-size if start < -size else start for start, size in zip(first, sizes, strict=True)]
    return ctx.op(al.strided_slice, x, first, stops, steps, axes=chosen)


def _per_axis(values: Sequence[Any], axes: Sequence[int] | None, defaults: Sequence[Any]) -> list[Any]:
    """Expands a value for each of `axes` into one for every axis, with `defaults` for the others."""
    chosen = checks.axes("axes", axes, len(defaults))
    if len(values) != len(chosen):
        raise BadArgument("its numbers", f"one for each of the axes {chosen}", checks.short_repr(values))
    given = dict(zip(chosen, values))
    return [given.get(axis, default) for axis, default in enumerate(defaults)]


@HANDLERS.register("Pad")
def _pad(
    ctx: ImportContext,
    x: Value,
    *inputs: Value | None,
    mode: str = "constant",
    pads: list[int] | None = None,
    value: float = 0,
) -> Any:
    pads_input, value_input, axes_input = optional_inputs(inputs, 3)
    amounts = ctx.as_list(pads_input, pads)
    half = len(amounts) // 2
    axes = ctx.as_list(axes_input)
    before = _per_axis(amounts[:half], axes, [0] * x.spec.ndim)
    after = _per_axis(amounts[half:], axes, [0] * x.spec.ndim)
    border = _PAD_BORDERS[checks.choice("mode", mode, _PAD_BORDERS)]
    if not any(amounts):
        return x
    return ctx.op(al.pad_tensor, x, before, after, border=border, value=ctx.as_scalar(value_input, value))


@HANDLERS.register("Expand")
def _expand(ctx: ImportContext, x: Value, shape: Value) -> Any:
    sizes = ctx.as_list(shape)
    common = broadcast_shapes(x.shape, tuple(sizes))
    if common == x.shape:
        return x
    # If the shapes do not broadcast, `broadcast_to` says why.
    return ctx.op(al.broadcast_to, x, sizes if common is None else common)


@HANDLERS.register("Tile")
def _tile(ctx: ImportContext, x: Value, repeats: Value) -> Any:
    # Each axis gets a new one before it, which is broadcast to the number of repeats and then merged with it.
    counts = checks.integers("repeats", ctx.as_list(repeats), 0, MAX_ELEMENTS, x.spec.ndim)
    unsqueezed = ctx.reshape(x, [each for size in x.shape for each in (1, size)])
    repeated = ctx.op(al.broadcast_to, unsqueezed, [each for pair in zip(counts, x.shape) for each in pair])
    return ctx.reshape(repeated, [count * size for count, size in zip(counts, x.shape)])


def _check_blocks(x: Value, blocksize: int, mode: str) -> tuple[int, bool]:
    """Returns the block size, and whether the position in a block varies more slowly than the channel."""
    if x.spec.ndim != 4:
        raise BadArgument("input", "(N, C, H, W)", f"shape {x.shape}")
    return checks.integer("blocksize", blocksize, 1, 2**16), checks.choice("mode", mode, ("DCR", "CRD")) == "DCR"


@HANDLERS.register("DepthToSpace")
def _depth_to_space(ctx: ImportContext, x: Value, *, blocksize: int, mode: str = "DCR") -> Any:
    b, blocks_first = _check_blocks(x, blocksize, mode)
    n, c, h, w = x.shape
    split = ctx.reshape(x, (n, b, b, c // b**2, h, w) if blocks_first else (n, c // b**2, b, b, h, w))
    moved = ctx.op(al.transpose, split, (0, 3, 4, 1, 5, 2) if blocks_first else (0, 1, 4, 2, 5, 3))
    return ctx.reshape(moved, (n, c // b**2, h * b, w * b))


@HANDLERS.register("SpaceToDepth")
def _space_to_depth(ctx: ImportContext, x: Value, *, blocksize: int, mode: str = "DCR") -> Any:
    b, blocks_first = _check_blocks(x, blocksize, mode)
    n, c, h, w = x.shape
    split = ctx.reshape(x, (n, c, h // b, b, w // b, b))
    moved = ctx.op(al.transpose, split, (0, 3, 5, 1, 2, 4) if blocks_first else (0, 1, 3, 5, 2, 4))
    return ctx.reshape(moved, (n, c * b * b, h // b, w // b))


def _reduction(reduce: Callable[..., Value]) -> Handler:
    def handle(
        ctx: ImportContext,
        x: Value,
        axes_input: Value | None = None,
        *,
        axes: list[int] | None = None,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Any:
        chosen = ctx.as_list(axes_input, axes) or ([] if noop_with_empty_axes else None)
        return reduce(ctx, x, axes=chosen, keepdims=keepdims)

    return handle


def reduce_in_own_type(operation: Any, ctx: ImportContext, x: Value, **options: Any) -> Value:
    """Adds one of `reduce`'s operations, whose result has the type of its source."""
    if x.dtype == "uint64" and operation in ("min", "max"):  # With the top bit flipped, they sort as signed integers.
        signed = convert(ctx, ctx.op(al.bitwise_xor, x, 2**63), "int64")
        return ctx.op(al.bitwise_xor, convert(ctx, ctx.op(al.reduce, signed, operation, **options), x.dtype), 2**63)
    wide = convert(ctx, x, "int64") if x.dtype == "uint32" else x
    return saturate_to(ctx, ctx.op(al.reduce, wide, operation, **options), x.dtype)


_sum = functools.partial(reduce_in_own_type, "sum")


def _as_float(ctx: ImportContext, x: Value) -> Value:
    return x if x.dtype.kind == "f" else convert(ctx, x, "float64")


def _sum_of_squares(ctx: ImportContext, x: Value, **options: Any) -> Value:
    return _sum(ctx, ctx.op(al.multiply, x, x), **options)


def _log_sum(ctx: ImportContext, x: Value, **options: Any) -> Value:
    return convert(ctx, ctx.op(al.log, _sum(ctx, _as_float(ctx, x), **options)), x.dtype)


def _log_sum_exp(ctx: ImportContext, x: Value, axes: list[int] | None, keepdims: int) -> Value:
    floats = _as_float(ctx, x)
    limits = np.finfo(floats.dtype)
    # Subtracting the maximum avoids overflow. It is kept finite, since an infinite one would give NaN.
    shift = ctx.op(al.clip, ctx.op(al.reduce, floats, "max", axes=axes, keepdims=True), limits.min, limits.max)
    logarithm = _log_sum(ctx, ctx.op(al.exp, ctx.op(al.subtract, floats, shift)), axes=axes, keepdims=keepdims)
    return convert(ctx, ctx.op(al.add, logarithm, ctx.reshape(shift, logarithm.shape)), x.dtype)


def _arg_reduction(name: str) -> Handler:
    def handle(ctx: ImportContext, x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
        if x.dtype in ("uint32", "uint64"):  # With the top bit flipped, they sort as signed integers.
            x = convert(ctx, ctx.op(al.bitwise_xor, convert(ctx, x, "uint64"), 2**63), "int64")
        return ctx.op(getattr(al, name), x, axis, keepdims=keepdims, last=select_last_index)

    return handle


def _cumulative(operation: Any) -> Handler:
    def handle(ctx: ImportContext, x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Any:
        return ctx.op(al.cumulative, x, operation, axis=ctx.as_scalar(axis), exclusive=exclusive, reverse=reverse)

    return handle


_OPERATIONS = {"Sum": "sum", "Mean": "mean", "Max": "max", "Min": "min", "L1": "l1", "L2": "l2", "Prod": "product"}
_REDUCTIONS = {kind: functools.partial(reduce_in_own_type, operation) for kind, operation in _OPERATIONS.items()}
HANDLERS.update({f"Reduce{kind}": _reduction(reduce) for kind, reduce in _REDUCTIONS.items()})
HANDLERS.update(
    ReduceSumSquare=_reduction(_sum_of_squares),
    ReduceLogSum=_reduction(_log_sum),
    ReduceLogSumExp=_reduction(_log_sum_exp),
    ArgMax=_arg_reduction("argmax"),
    ArgMin=_arg_reduction("argmin"),
    CumSum=_cumulative("sum"),
    CumProd=_cumulative("product"),
)


@HANDLERS.register("TopK")
def _top_k(
    ctx: ImportContext,
    x: Value,
    count: Value | None = None,
    *,
    k: int | None = None,
    axis: int = -1,
    largest: int = 1,
    sorted: int = 1,
) -> Any:
    return ctx.op(al.top_k, x, ctx.as_scalar(count, k), axis=axis, largest=largest)


@HANDLERS.register("Resize")
def _resize(
    ctx: ImportContext,
    x: Value,
    *inputs: Value | None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: list[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Any:
    if ctx.opset < 11:
        return _upsample(ctx, x, *inputs, mode=mode)
    roi, scales_input, sizes_input = optional_inputs(inputs, 3)
    rank = x.spec.ndim
    if sizes := ctx.as_list(sizes_input):
        shape, scales = _shape_for_sizes(x, sizes, axes, keep_aspect_ratio_policy)
    else:
        scales = _per_axis(ctx.as_list(scales_input, []), axes, [1] * rank)
        shape = _scale_shape(x, scales)
    options: dict[str, Any] = {
        "scales": scales,
        "mode": mode,
        "coordinates": coordinate_transformation_mode,
        "rounding": nearest_mode,
        "cubic_a": cubic_coeff_a,
        "exclude_outside": exclude_outside,
        "antialias": antialias,
    }
    if coordinate_transformation_mode == "tf_crop_and_resize":
        bounds = ctx.as_list(roi, [])
        half = len(bounds) // 2
        options["region"] = _per_axis(bounds[:half], axes, [0] * rank) + _per_axis(bounds[half:], axes, [1] * rank)
        options["outside"] = extrapolation_value
    return ctx.op(al.interpolate, x, shape, **options)


def _shape_for_sizes(
    x: Value, sizes: list[int], axes: list[int] | None, policy: str
) -> tuple[list[int], list[float] | None]:
    """Returns the shape of a Resize that is given sizes, and its scales if it keeps the aspect ratio."""
    shape = _per_axis(sizes, axes, x.shape)
    pick = _ASPECT_RATIO_POLICIES[checks.choice("keep_aspect_ratio_policy", policy, _ASPECT_RATIO_POLICIES)]
    if pick is None:
        return shape, None
    ratio = pick(Fraction(shape[axis], x.shape[axis]) for axis in checks.axes("axes", axes, x.spec.ndim))
    scales = _per_axis([ratio] * len(sizes), axes, [1] * x.spec.ndim)
    shape = [math.floor(size * scale + Fraction(1, 2)) for size, scale in zip(x.shape, scales)]
    return shape, [float(scale) for scale in scales]


def _scale_shape(x: Value, scales: Sequence[float]) -> list[int]:
    """Multiplies a shape by scales in float32, where 10 * 0.7 is 7, and rounds down."""
    return [_scale_size(size, scale) for size, scale in zip(x.shape, scales, strict=True)]


def _scale_size(size: int, scale: float) -> int:
    if not symbolic.is_symbolic(scale) and float(scale).is_integer() and abs(size * int(scale)) <= 2**24:
        return size * int(scale)  # That is exact, and as a product it stays comparable with other sizes.
    return _scale_in_float32(size, scale)


@symbolic.per_call
def _scale_in_float32(size: int, scale: float) -> int:
    with np.errstate(all="ignore"):
        return int(np.float32(size) * np.float32(scale))


@HANDLERS.register("Upsample")
def _upsample(
    ctx: ImportContext, x: Value, factors: Value | None = None, *, mode: str = "nearest", scales: Any = None
) -> Any:
    """Handles Upsample, and Resize in opset 10.

    They leave rounding open. As in ONNX Runtime, axes that shrink round up, and axes that grow round down.
    """
    scales = ctx.as_list(factors, scales)
    options = {"mode": "linear" if mode == "bilinear" else mode, "coordinates": "asymmetric"}
    shrinking = [min(scale, 1) for scale in scales]
    growing = [max(scale, 1) for scale in scales]
    for rounding, part in (("ceil", shrinking), ("floor", growing)):
        if set(part) != {1}:
            x = ctx.op(al.interpolate, x, _scale_shape(x, part), scales=part, rounding=rounding, **options)
    return x
