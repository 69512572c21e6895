"""ONNX's operators that make, shape, index and reduce tensors."""

import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

import anylane as al

from ..._core import checks
from ..._core.broadcasting import broadcast_shapes
from ..._core.checks import BadArgument
from ..._graphs.ir import Value
from ..._runtimes.operand import Constant
from .._importer import Handlers, ImportContext
from .._loader import check_fits_memory
from .elementwise import saturate_to

HANDLERS: Handlers = Handlers()
handles = HANDLERS
HANDLERS.update(
    Identity=lambda ctx, x: x,
    Shape=lambda ctx, x, *, start=0, end=None: ctx.constant(x.shape[start:end], "int64"),
    Size=lambda ctx, x: ctx.constant(x.spec.size, "int64"),
    Transpose=lambda ctx, x, *, perm=None: ctx.op(
        al.transpose, x, list(range(x.spec.ndim))[::-1] if perm is None else perm
    ),
    Gather=lambda ctx, x, indices, *, axis=0: ctx.op(al.gather, x, indices, axis),
    Concat=lambda ctx, *parts, axis: ctx.op(al.concatenate, list(parts), axis),
)


@handles("Constant")
def _constant(
    ctx: ImportContext,
    *,
    value: Constant | None = None,
    value_float: Any = None,
    value_floats: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
) -> Any:
    if value is not None:
        return ctx.graph.add_constant(value)
    given = zip((value_float, value_floats, value_int, value_ints), ("float32", "float32", "int64", "int64"))
    (pair,) = (pair for pair in given if pair[0] is not None)
    return ctx.constant(*pair)


@handles("ConstantOfShape")
def _constant_of_shape(ctx: ImportContext, shape: Value, *, value: Constant | None = None) -> Any:
    element = np.zeros(1, "float32") if value is None else value.array
    return ctx.op(al.fill, ctx.as_list(shape), element.dtype.name, element.item())


@handles("Range")
def _range(ctx: ImportContext, start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Any:
    first, last, step = map(ctx.as_scalar, (start, limit, delta))
    if not step or not math.isfinite(last - first):
        raise BadArgument("start, limit and delta", "a finite range, with a step", str((first, last, step)))
    count = max(math.ceil((last - first) / step) if start.dtype.kind == "f" else -((first - last) // step), 0)
    check_fits_memory("the result", al.Spec((2 * count,), "int64"))
    return ctx.constant(first + np.arange(count) * step, start.dtype)


@handles("Reshape")
def _reshape(ctx: ImportContext, x: Value, shape: Value, *, allowzero: int = 0) -> Any:
    sides = ctx.as_list(shape)
    if not allowzero and 0 in sides[x.spec.ndim :]:
        raise BadArgument("shape", f"no 0 beyond the {x.spec.ndim} axes of the input", str(sides))
    return ctx.reshape(x, [size if size or allowzero else x.shape[axis] for axis, size in enumerate(sides)])


@handles("Flatten")
def flatten(ctx: ImportContext, x: Value, *, axis: int = 1) -> Any:
    checks.integer("axis", axis, -x.spec.ndim, x.spec.ndim)
    return ctx.reshape(x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


@handles("Squeeze")
def _squeeze(ctx: ImportContext, x: Value, given: Value | None = None, *, axes: Any = None) -> Any:
    chosen = checks.axes(
        "axes", ctx.as_list(given, axes) or [n for n, size in enumerate(x.shape) if size == 1], x.spec.ndim
    )
    if any(x.shape[axis] != 1 for axis in chosen):
        raise BadArgument("axes", f"those on which {x.shape} is 1", str(chosen))
    return ctx.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in chosen])


@handles("Unsqueeze")
def _unsqueeze(ctx: ImportContext, x: Value, given: Value | None = None, *, axes: Any = None) -> Any:
    count = x.spec.ndim + len(axes := ctx.as_list(given, axes))
    chosen, sides = checks.axes("axes", axes, count), iter(x.shape)
    return ctx.reshape(x, [1 if axis in chosen else next(sides) for axis in range(count)])


@handles("Split")
def _split(
    ctx: ImportContext,
    x: Value,
    given: Value | None = None,
    *,
    axis: int = 0,
    split: Any = None,
    num_outputs: Any = None,
) -> Any:
    length, count = x.shape[checks.axis("axis", axis, x.spec.ndim)], ctx.output_count
    each = -(-length // count)
    sizes = ctx.as_list(given, split) or [each] * (count - 1) + [length - each * (count - 1)]
    if sum(sizes) != length or min(sizes) < 0 or len(sizes) != count or num_outputs not in (None, count):
        raise BadArgument("split", f"{count} sizes that add up to {length}", checks.short_repr(sizes))
    ends = [0, *itertools.accumulate(sizes)]
    return [ctx.op(al.strided_slice, x, [start], [stop], axes=[axis]) for start, stop in itertools.pairwise(ends)]


@handles("Slice")
def _slice(
    ctx: ImportContext, x: Value, *given: Value | None, starts: Any = None, ends: Any = None, axes: Any = None
) -> Any:
    starts, ends, axes, steps = map(ctx.as_list, (*given, None, None, None, None), (starts, ends, axes, None))
    axes, steps = axes or list(range(len(starts))), steps or [1] * len(starts)
    # Going backwards from before the start, ONNX takes the first element, and Python none.
    starts = [
        max(start, -x.shape[axis]) for start, axis in zip(starts, checks.axes("axes", axes, x.spec.ndim), strict=True)
    ]
    return ctx.op(al.strided_slice, x, starts, ends, steps, axes=axes)


@handles("GatherElements")
def _gather_elements(ctx: ImportContext, x: Value, indices: Value, *, axis: int = 0) -> Any:
    axis, count = checks.axis("axis", axis, x.spec.ndim), x.spec.ndim
    others = [each for each in range(count) if each != axis]
    part = ctx.op(al.strided_slice, x, [0] * len(others), [indices.shape[each] for each in others], axes=others)
    rows, places = (ctx.op(al.transpose, each, [*others, axis]) for each in (part, indices))
    picked = ctx.op(al.gather, rows, places, -1, batch_axes=count - 1)
    return ctx.op(al.transpose, picked, np.argsort([*others, axis]).tolist())


@handles("GatherND")
def _gather_nd(ctx: ImportContext, x: Value, indices: Value, *, batch_dims: int = 0) -> Any:
    first = checks.integer("batch_dims", batch_dims, 0, min(x.spec.ndim, indices.spec.ndim) - 1)
    last, flat = first + checks.integer("the last side of indices", indices.shape[-1], 1, x.spec.ndim - first), None
    for column, size in enumerate(x.shape[first:last]):
        own = ctx.op(
            al.gather, np.arange(size), ctx.op(al.gather, indices, np.array(column), -1)
        )  # which checks the range
        flat = own if flat is None else ctx.op(al.add, ctx.op(al.multiply, flat, size), own)
    rows = ctx.reshape(x, (*x.shape[:first], math.prod(x.shape[first:last]), *x.shape[last:]))
    return ctx.op(al.gather, rows, flat, first, batch_axes=first)


def spread(values: Sequence[Any], axes: Any, defaults: Sequence[Any]) -> list[Any]:
    """One for every axis, from one for each of `axes`."""
    chosen = checks.axes("axes", axes, len(defaults))
    if len(values) != len(chosen):
        raise BadArgument("its numbers", f"one for each of the axes {chosen}", checks.short_repr(values))
    given = dict(zip(chosen, values))
    return [given.get(axis, default) for axis, default in enumerate(defaults)]


@handles("Pad")
def _pad(
    ctx: ImportContext, x: Value, *given: Value | None, mode: str = "constant", pads: Any = None, value: float = 0
) -> Any:
    amounts, filler, axes = (*given, None, None, None)[:3]
    pads, borders = (
        ctx.as_list(amounts, pads),
        {"constant": "constant", "reflect": "reflect101", "edge": "replicate", "wrap": "wrap"},
    )
    halves = [
        spread(half, ctx.as_list(axes), [0] * x.spec.ndim) for half in (pads[: len(pads) // 2], pads[len(pads) // 2 :])
    ]
    border = borders[checks.choice("mode", mode, borders)]
    return ctx.op(al.pad_tensor, x, *halves, border=border, value=ctx.as_scalar(filler, value)) if any(pads) else x


@handles("Expand")
def _expand(ctx: ImportContext, x: Value, shape: Value) -> Any:
    both = broadcast_shapes(x.shape, tuple(sides := ctx.as_list(shape)))
    return x if both == x.shape else ctx.op(al.broadcast_to, x, sides if both is None else both)


@handles("Tile")
def _tile(ctx: ImportContext, x: Value, repeats: Value) -> Any:
    pairs = list(zip(checks.integers("repeats", ctx.as_list(repeats), 0, 2**36, x.spec.ndim), x.shape))
    spaced = ctx.reshape(x, [each for size in x.shape for each in (1, size)])
    return ctx.reshape(ctx.op(al.broadcast_to, spaced, list(itertools.chain(*pairs))), list(map(math.prod, pairs)))


def _blocks(x: Value, blocksize: int, mode: str) -> tuple[int, bool]:
    if x.spec.ndim != 4:
        raise BadArgument("input", "(N, C, H, W)", f"shape {x.shape}")
    return checks.integer("blocksize", blocksize, 1, 2**16), checks.choice("mode", mode, ("DCR", "CRD")) == "DCR"


@handles("DepthToSpace")
def _depth_to_space(ctx: ImportContext, x: Value, *, blocksize: int, mode: str = "DCR") -> Any:
    (b, blocks_first), (n, c, h, w) = _blocks(x, blocksize, mode), x.shape
    split = ctx.reshape(x, (n, b, b, c // b**2, h, w) if blocks_first else (n, c // b**2, b, b, h, w))
    moved = ctx.op(al.transpose, split, (0, 3, 4, 1, 5, 2) if blocks_first else (0, 1, 4, 2, 5, 3))
    return ctx.reshape(moved, (n, c // b**2, h * b, w * b))


@handles("SpaceToDepth")
def _space_to_depth(ctx: ImportContext, x: Value, *, blocksize: int, mode: str = "DCR") -> Any:
    (b, blocks_first), (n, c, h, w) = _blocks(x, blocksize, mode), x.shape
    moved = ctx.op(
        al.transpose,
        ctx.reshape(x, (n, c, h // b, b, w // b, b)),
        (0, 3, 5, 1, 2, 4) if blocks_first else (0, 1, 3, 5, 2, 4),
    )
    return ctx.reshape(moved, (n, c * b * b, h // b, w // b))


def _reduction(operation: str) -> Callable[..., Any]:
    def translate(
        ctx: ImportContext,
        x: Value,
        given: Value | None = None,
        *,
        axes: Any = None,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Any:
        chosen = ctx.as_list(given, axes) or ([] if noop_with_empty_axes else None)
        return saturate_to(ctx, ctx.op(al.reduce, x, operation, axes=chosen, keepdims=keepdims), x.dtype)

    return translate


def _arg_reduction(name: str) -> Callable[..., Any]:
    def translate(ctx: ImportContext, x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
        return ctx.op(getattr(al, name), x, axis, keepdims=keepdims, last=select_last_index)

    return translate


HANDLERS.update({f"Reduce{kind}": _reduction(kind.lower()) for kind in ("Sum", "Mean", "Max", "Min", "L1", "L2")})
HANDLERS.update(ReduceProd=_reduction("product"), ArgMax=_arg_reduction("argmax"), ArgMin=_arg_reduction("argmin"))


@handles("TopK")
def _top_k(
    ctx: ImportContext,
    x: Value,
    count: Value | None = None,
    *,
    k: Any = None,
    axis: int = -1,
    largest: int = 1,
    sorted: int = 1,
) -> Any:
    return ctx.op(al.top_k, x, ctx.as_scalar(count, k), axis=axis, largest=largest)


@handles("Resize")
def _resize(
    ctx: ImportContext,
    x: Value,
    *given: Value | None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: Any = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Any:
    if ctx.opset < 11:
        return _upsample(ctx, x, *given, mode=mode)
    roi, factors, sides = (*given, None, None, None)[:3]
    count, options = x.spec.ndim, dict[str, Any]()
    if sizes := ctx.as_list(sides):
        shape, scales = spread(sizes, axes, x.shape), None
        policies = {"stretch": None, "not_larger": min, "not_smaller": max}
        if extreme := policies[checks.choice("keep_aspect_ratio_policy", keep_aspect_ratio_policy, policies)]:
            ratio = extreme(Fraction(shape[axis], x.shape[axis]) for axis in checks.axes("axes", axes, count))
            exact = spread([ratio] * len(sizes), axes, [1] * count)
            shape = [math.floor(size * scale + Fraction(1, 2)) for size, scale in zip(x.shape, exact)]
            scales = [float(scale) for scale in exact]
    else:
        scales = spread(ctx.as_list(factors, []), axes, [1] * count)
        shape = _scale_shape(x, scales)
    if coordinate_transformation_mode == "tf_crop_and_resize":
        ends = ctx.as_list(roi, [])
        region = spread(ends[: len(ends) // 2], axes, [0] * count) + spread(ends[len(ends) // 2 :], axes, [1] * count)
        options |= {"region": region, "outside": extrapolation_value}
    options |= {"coordinates": coordinate_transformation_mode, "rounding": nearest_mode, "cubic_a": cubic_coeff_a}
    return ctx.op(
        al.interpolate,
        x,
        shape,
        scales=scales,
        mode=mode,
        exclude_outside=exclude_outside,
        antialias=antialias,
        **options,
    )


def _scale_shape(x: Value, scales: Sequence[float]) -> list[int]:
    """In float32, where 10 * 0.7 is 7."""
    with np.errstate(all="ignore"):
        return [int(np.float32(size) * np.float32(scale)) for size, scale in zip(x.shape, scales, strict=True)]


@handles("Upsample")
def _upsample(ctx: ImportContext, x: Value, factors: Any, *, mode: str = "nearest") -> Any:
    """And Resize in opset 10, which leaves rounding open: this is ONNX Runtime's."""
    scales = ctx.as_list(factors)
    options = {"mode": "linear" if mode == "bilinear" else mode, "coordinates": "asymmetric"}
    for rounding, part in (("ceil", [min(s, 1) for s in scales]), ("floor", [max(s, 1) for s in scales])):
        if set(part) != {1}:
            x = ctx.op(al.interpolate, x, _scale_shape(x, part), scales=part, rounding=rounding, **options)
    return x
