"""Prints an expression into kernels/common/expression.cl, and launches it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._base import symbolic
from ..._base.dtypes import opencl_type
from ..._base.errors import TargetUnavailable
from ..._core.broadcasting import outer_layout
from ..._runtimes.opencl.addressing import Divisor, fits_int32, is_aligned
from ..._runtimes.operand import Operand
from .expression import Expression, align_operands, is_float, kernel_argument, storage_dtype

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import OpenCLBuilder

_C_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "and": "&", "or": "|", "xor": "^"}
_C_OPERATORS |= {"less": "<", "less_equal": "<=", "equal": "==", "not_equal": "!=", "shift_right": ">>"}
_C_OPERATORS["shift_left"] = "<<"
_C_FORMS = {
    "minimum": "minimum_{T}({0}, {1})",
    "maximum": "maximum_{T}({0}, {1})",
    "distance": "abs_diff({0}, {1})",
    "quotient": "quotient({0}, {1})",
    "select": "({0} ? {1} : {2})",
    "abs": "abs_{T}({0})",
    "square": "square_{T}({0})",
    "sqrt": "exact_sqrt({0})",
    "exact_divide": "exact_divide({0}, {1})",
    "turns": "turns({0}, {1})",
    "round": "round_to_int({0})",
    "lookup": "{0}[{1}]",
    "cast": "{0}",
    "saturate": "convert_{T}_sat({0})",
    **{name: f"{name}({{0}})" for name in ("exp", "log", "erf", "tanh", "sin", "cos", "floor", "ceil", "rint")},
    **{name: f"{name}({{0}})" for name in ("sigmoid", "swish", "hard_swish", "gelu", "gelu_tanh", "softplus")},
    **{name: f"{name}({{0}})" for name in ("cut_to_long", "scrambled", "log1p", "expm1")},
    **{name: f"{name}({{0}})" for name in ("widen_half", "narrow_half", "widen_bfloat", "narrow_bfloat")},
    **{name: f"{name}({{0}}, {{1}})" for name in ("elu", "leaky_relu", "power", "whole_power", "whole_quotient")},
    **{name: f"{name}({{0}})" for name in ("tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh")},
    **{name: f"{name}({{0}}, {{1}})" for name in ("fmod", "atan2", "unsigned_quotient")},
}
_FLOAT64_FORMS = {
    "sqrt": "sqrt({0})",
    "power": "pow({0}, {1})",
    "exact_divide": "({0} / {1})",
    "sigmoid": "sigmoid_double({0})",
    "cut_to_long": "cut_double_to_long({0})",
}
_OPERATIONS_PER_NODE = 8
_MAX_NEAR_STRIDE = 4  # elements between neighbours, up to which a vector's loads share cache lines


def _is_dense_over_two(operand: Operand) -> bool:
    return operand.strides[-2] == operand.strides[-1] * operand.shape[-1]


def _fold_last_axes(operand: Operand) -> Operand:
    """Returns an operand with its last two axes as one. Unless it is dense over both, that only locates its rows."""
    shape = (*operand.shape[:-2], math.prod(operand.shape[-2:]))
    return operand._replace(shape=shape, strides=(*operand.strides[:-2], operand.strides[-1]))


class _Leaf(NamedTuple):
    load_macro: str
    operand: Operand
    period_stride: int = 0  # from one period to the next, for an operand that must be unfolded


def _choose_load(operand: Operand, vector_width: int, folds: bool) -> _Leaf:
    if folds and not _is_dense_over_two(operand):
        return _Leaf("FOLDED", _fold_last_axes(operand), operand.strides[-2])
    if folds:
        operand = _fold_last_axes(operand)
    if vector_width > 1 and is_aligned(operand, vector_width):
        return _Leaf("DENSE", operand)
    return _Leaf("REPEATED" if vector_width > 1 and not operand.strides[-1] else "STEPPED", operand)


def _is_scattered(operands: Iterable[Operand]) -> bool:
    return any(abs(operand.strides[-1]) > _MAX_NEAR_STRIDE for operand in operands)


def _print_expression(
    expression: Expression, leaves: Mapping[int, _Leaf], tables: Sequence[Any]
) -> tuple[dict[str, str | int], list[Any]]:
    """Returns the kernel's defines and arguments."""
    parameters: list[str] = []
    loads: list[str] = []
    arguments: list[Any] = []
    for number, (index, (load_macro, operand, stride)) in enumerate(leaves.items(), 1):
        kind = opencl_type(storage_dtype(operand.dtype))
        parameters.append(f"ARRAY({kind}, a{index})")
        loads.append(f"{load_macro}({kind}, a{index}, {number})")
        arguments += operand, stride, operand.strides[-1]

    def text(node: Expression) -> str:
        kind, name = opencl_type(node.dtype), f"p{len(parameters)}"
        if node.primitive == "array":
            return f"a{node.value}_values[i]"
        if node.primitive == "table":
            parameters.append(f"TABLE({kind}, {name})")
            arguments.append(tables[node.value])
            return f"({name} + {name}_offset)"
        if node.primitive == "number":
            parameters.append(f", {'float' if kind == 'float' else 'long'} {name}")
            arguments.append(kernel_argument(node))
            return f"as_double({name})" if kind == "double" else f"(({kind}){name})"
        form = _C_FORMS.get(node.primitive) or f"({{0}} {_C_OPERATORS[node.primitive]} {{1}})"
        if node.children[0].dtype == "float64":
            form = _FLOAT64_FORMS.get(node.primitive, form)
        if node.primitive in ("add", "subtract", "multiply", "shift_left") and not is_float(node.dtype):
            form = f"WRAPPING({{T}}, {{0}}, {_C_OPERATORS[node.primitive]}, {{1}})"
        return f"(({kind}){form.format(*map(text, node.children), T=kind)})"

    return {"FORMULA": text(expression), "PARAMETERS": " ".join(parameters), "LOADS": " ".join(loads)}, arguments


def require_float64(build: OpenCLBuilder, name: str) -> None:
    if not build.has_extension("cl_khr_fp64"):
        raise TargetUnavailable(
            f"target {build.target!r} is unavailable: {name} of float64 needs cl_khr_fp64, "
            f"which {build.device.name} lacks"
        )


def _choose_vector_width(
    build: OpenCLBuilder, expression: Expression, out: Operand, operands: Sequence[Operand]
) -> int:
    """Returns how many elements one work-item makes."""
    size = max([out.dtype.itemsize, *(each.dtype.itemsize for each in operands if each.strides[-1] == 1)])
    if size == 8:
        return 1
    wide, nodes = [(16 // size,), (32 // size,), (8 // size,)], sum(1 for _ in expression.nodes())
    problem = out.shape, nodes, *(f"{each.dtype.name}:{symbolic.hint(each.strides[-1])}" for each in (out, *operands))
    return build.choose_vectorized("elementwise", problem, 0 if _is_scattered(operands) else out.size, wide, (1,))[0]


def lower_on_opencl(
    build: OpenCLBuilder, name: str, expression: Expression, out: Operand, arrays: Sequence[Any]
) -> None:
    """Adds the launches of an expression: one for whole vectors, and one for the ends of the rows if there are any."""
    if has_double := any(node.dtype == "float64" for node in expression.nodes()):
        require_float64(build, name)
    out, *operands = align_operands(expression, out, arrays)
    inputs = dict(zip(expression.array_indices(), operands))
    if out.strides[-1] != 1:
        out, inputs = out.with_axis(len(out.shape)), {p: o.with_axis(len(o.shape)) for p, o in inputs.items()}
    vector_width = _choose_vector_width(build, expression, out, list(inputs.values()))
    period = out.shape[-1]
    folds = len(out.shape) > 1 and period % vector_width != 0 and out.is_dense(2)
    rows = _fold_last_axes(out) if folds else out
    row_length, row_count = rows.shape[-1], math.prod(rows.shape[:-1])
    if row_length < vector_width or not is_aligned(rows._replace(strides=(*rows.strides[:-1], 1)), vector_width):
        vector_width = 1

    def launch(first: int, vectors: int, length: int) -> None:
        leaves = {index: _choose_load(operand, length, folds) for index, operand in inputs.items()}
        defines, arguments = _print_expression(expression, leaves, arrays)
        defines |= {"RESULT": opencl_type(storage_dtype(out.dtype)), "SPAN": length, "AXES": len(rows.shape) - 1}
        defines["SMALL"] = fits_int32(out, *inputs.values())
        if has_double:
            defines["HAS_DOUBLE"] = True
        # Where an array is read across its rows, work-groups of several rows share its cache lines.
        is_tall = vectors > _MAX_NEAR_STRIDE and _is_scattered(inputs.values())
        grid = (vectors, row_count, 1) if is_tall else (vectors * row_count, 1, 1)
        layout = build.table(outer_layout([rows, *(leaf.operand for leaf in leaves.values())], 1), "int64")
        kernel = build.kernel("common/expression.cl", "elementwise", defines)
        operations = length * _OPERATIONS_PER_NODE * (1 + len(list(expression.nodes())))
        position = first, Divisor.of(vectors), grid[0], grid[1], Divisor.of(period)
        build.launch(kernel, grid, operations, rows, *position, layout, *arguments)

    whole_vectors, tail = divmod(row_length, vector_width)
    launch(0, whole_vectors, vector_width)
    if tail:
        launch(row_length - tail, tail, 1)
