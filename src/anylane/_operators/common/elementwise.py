"""What all element-wise declarations share."""

import functools
import numbers
from collections.abc import Collection, Iterator, Sequence
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from ..._base import symbolic
from ..._base.halves import is_half
from ..._core import checks
from ..._core.broadcasting import broadcast_shapes
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.row_tiling import RowTile, RowTiler, image_height, with_height
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ._expression_cpu import lower_on_cpu
from ._expression_gles import lower_on_gles
from ._expression_opencl import lower_on_opencl
from .example_data import random_image
from .expression import Expression, as_bits, compare, number, storage_dtype, with_half_storage
from .layout import RESULT, LayoutAgnostic, dominant_order, ensure_layout

INTEGERS = ("uint8", "int8", "uint16", "int16", "int32")
NUMERIC = (*INTEGERS, "float32")
NUMERIC_OR_BOOL = (*NUMERIC, "bool")
NUMERIC_OR_INT64 = (*NUMERIC, "int64")  # networks count and index in int64
FLOATS = ("float32", "float64")
ALL_INTEGERS = (*INTEGERS, "uint32", "int64", "uint64")
ALL_NUMBERS = (*ALL_INTEGERS, *FLOATS)
ALL_DTYPES = (*ALL_NUMBERS, "bool")
Overflow = Literal["saturate", "wrap"]
OVERFLOWS = get_args(Overflow)

# Its arrays have the output's shape and any strides, except that tables are dense.
_lower_kernel = PerBackend(cpu=lower_on_cpu, opencl=lower_on_opencl, gles=lower_on_gles)


def _lower_expression(
    build: Builder, name: str, expression: Expression, out: Operand, operands: Sequence[Operand | None]
) -> None:
    """Lowers an expression as one kernel, which takes float16 and bfloat16 arrays as their bits."""
    if any(each and is_half(each.dtype) for each in (out, *operands)):
        expression = with_half_storage(expression, out.dtype, [each.dtype if each else None for each in operands])
        out, operands = as_bits(out), [each and as_bits(each) for each in operands]
    _lower_kernel(build, name, expression, out, operands)


def _lower_compactly(
    build: Builder, name: str, expression: Expression, out: Operand, operands: Sequence[Operand | None]
) -> None:
    """Lowers an expression with its arrays numbered in order of use, so that equal formulas share a kernel."""
    used = list(dict.fromkeys(node.value for node in expression.nodes() if node.primitive == "array"))
    renumbered = expression.substituted([used.index(n) if n in used else None for n in range(len(operands))])
    _lower_expression(build, name, renumbered, out, [operands[n] for n in used])


@symbolic.per_call
def check_scalar(argument: str, value: Any, dtype: str) -> Any:
    """Returns a number as a scalar of `dtype`, which must hold it exactly. For a float it is rounded."""
    if dtype == "float32":
        return np.float32(checks.float32(argument, value))
    if dtype == "float64":
        if not isinstance(value, numbers.Real) or (isinstance(value, int) and value.bit_length() > 1023):
            raise BadArgument(argument, "a number that fits float64", checks.short_repr(value))
        return np.float64(float(value))
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    amount: Any = value if isinstance(value, numbers.Real | np.bool_) else np.nan
    if not low <= amount <= high or amount != int(amount):
        raise BadArgument(
            argument, f"a whole number from {low} to {high}, to go with {dtype}", checks.short_repr(value)
        )
    return np.dtype(dtype).type(amount)


def convert_reference(values: np.ndarray, dtype: Any, overflow: str = "saturate") -> np.ndarray:
    """Converts 64-bit integers or float32 values as `expression.convert` does."""
    if np.dtype(dtype).kind != "f":
        if values.dtype.kind == "f":
            rounded = np.rint(np.nan_to_num(values, nan=0)).astype(np.float64)
            values = np.clip(rounded, -(2**31), 2**31 - 1).astype(np.int64)
        if overflow == "saturate":
            values = np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


class Elementwise(LayoutAgnostic):
    """The base of element-wise operators.

    A subclass calls `operands`, sets `expression`, and defines `definition` over arrays and NumPy scalars.
    """

    allows_in_place = True
    whole_axes = ()
    is_fusable = True  # whether its expression reads just its own arrays, broadcast as in NumPy
    expression: Expression
    steps: Sequence[Expression] = ()  # nodes of the expression that each get their own kernel
    dtypes: ClassVar[Sequence[str]] = NUMERIC

    shape: tuple[int, ...] = ()
    scalar_operands: tuple[Any, ...] = ()  # for each of its arrays, the number that stands in for it, or None

    def operands(self, dtypes: Sequence[str], **given: Spec | float) -> list[Expression]:
        """Checks the next arguments, which share one type, and returns their leaves.

        Sets `dtype`, `shape` and `output`.
        """
        specs = {name: value for name, value in given.items() if isinstance(value, Spec)}
        if not specs:
            raise BadArgument(" or ".join(given), "an array", "only numbers")
        first = next(iter(specs))
        checks.dtype(first, specs[first], *dtypes)
        self.dtype, leaves = specs[first].dtype.name, []
        for name, value in given.items():
            if not isinstance(value, Spec):
                self.scalar_operands += (check_scalar(name, value, self.dtype),)
                leaves.append(number(self.scalar_operands[-1], storage_dtype(self.dtype)))
                continue
            checks.dtype(name, value, self.dtype)
            if (shape := broadcast_shapes(self.shape, value.shape)) is None:
                raise BadArgument(name, f"a shape that broadcasts with {self.shape}", str(value.shape))
            leaf = Expression("array", storage_dtype(self.dtype), value=len(self.scalar_operands))
            # True may be any byte but 0. Pillow stores 255.
            leaves.append(compare("not_equal", leaf, number(0, "uint8")) if self.dtype == "bool" else leaf)
            self.shape, self.scalar_operands = shape, (*self.scalar_operands, None)
        self.output = Spec(self.shape, self.dtype)
        return leaves

    def definition(self, *values: Any, **unused: Any) -> Any:
        raise NotImplementedError

    def reference(self, *arrays: Any) -> np.ndarray:
        values = [np.asarray(array if value is None else value) for array, value in zip(arrays, self.scalar_operands)]
        return np.broadcast_to(self.definition(*values, *arrays[len(values) :]), self.output.shape)

    @functools.cached_property
    def tables(self) -> set[int]:
        return {node.value for node in self.expression.nodes() if node.primitive == "table"}

    def preferred_order(self, *arrays: Operand | None) -> Sequence[int] | None:
        return dominant_order(array for array in arrays if array and array.shape == self.outputs[0].shape)

    def prepare_operands(self, build: Builder, arrays: Sequence[Any]) -> Sequence[Operand | None]:
        """Returns what the expression's leaves read. Unless `is_fusable`, that may differ from its own arrays."""
        return arrays

    def as_elementwise(self) -> "Elementwise | None":
        return self if self.is_fusable else None

    @property
    def is_one_expression(self) -> bool:
        """Whether its kernel is nothing but its expression."""
        return self.is_fusable and type(self).lower is Elementwise.lower

    def half_positions(self, build: Builder) -> Collection[int]:
        return [RESULT, *self.expression.array_indices()] if self.is_one_expression else ()

    def row_tiler(self, arrays: Sequence[Spec | None]) -> RowTiler | None:
        if not self.is_one_expression:
            return None
        ndim, inputs = self.output.ndim, [None if n in self.tables else each for n, each in enumerate(arrays)]
        if ndim == 4 and any(each and each.ndim == 3 and each.shape[0] > 1 for each in inputs):
            return None  # its rows are on another axis than the result's
        has_rows = [each and each.ndim == ndim and image_height(each) > 1 for each in inputs]

        def make_tile(rows: range) -> RowTile:
            part = Fused(self.name, self.expression, with_height(self.output, len(rows)))
            return RowTile(part, [rows if each else None for each in has_rows])

        return make_tile

    def _crop_operands(self, build: Builder, arrays: Sequence[Operand | None]) -> list[Operand | None]:
        def crop(index: int, operand: Operand) -> Operand:
            if index in self.tables:
                return ensure_layout(build, operand)
            return operand.broadcast(self.output.shape).cropped(build.window)

        return [operand and crop(index, operand) for index, operand in enumerate(arrays)]

    def lower(self, build: Builder, out: Operand, *arrays: Any, **unused: Any) -> None:
        operands = self._crop_operands(build, self.prepare_operands(build, arrays))
        if self.steps:
            _lower_compactly(build, self.name, self._lower_steps(build, out.shape, operands), out, operands)
        else:
            _lower_expression(build, self.name, self.expression, out, operands)

    def _lower_steps(self, build: Builder, shape: tuple[int, ...], operands: list[Operand | None]) -> Expression:
        """Computes the steps into temporaries, which join `operands`. Returns what is left of the expression."""
        step_ids = {id(step) for step in self.steps if step.children and step is not self.expression}
        rewritten: dict[int, Expression] = {}

        def rewrite(node: Expression) -> Expression:
            if id(node) not in rewritten:
                new = node._replace(children=tuple(map(rewrite, node.children)))
                if id(node) in step_ids:
                    temporary = build.temporary(Spec(shape, node.dtype))
                    _lower_compactly(build, self.name, new, temporary, operands)
                    new = Expression("array", node.dtype, value=len(operands))
                    operands.append(temporary)
                rewritten[id(node)] = new
            return rewritten[id(node)]

        return rewrite(self.expression)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for dtype in cls.dtypes:
            yield Example(*(random_values(rng, dtype) for _ in "ab"))


def random_values(rng: "np.random.Generator", dtype: str, shape: tuple[int, ...] = (3, 131)) -> np.ndarray:
    """Returns values over a type's whole range, with enough small ones that neighbours are often equal, or zero."""
    if dtype == "bool":
        return rng.random(shape) < 0.5
    is_small, small = rng.random(shape) < 0.3, rng.integers(0, 5, shape).astype(dtype)
    return np.where(is_small, small, random_image(rng, shape, dtype)).astype(dtype)


class Fused(Elementwise):
    """Several element-wise operators as one expression. Graphs make it, and it has no reference of its own."""

    supports_gles = True  # as its parts were

    def __init__(self, name: str, expression: Expression, output: Spec) -> None:
        self.name, self.expression, self.output = name, expression, output
