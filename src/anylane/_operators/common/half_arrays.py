"""Lets an operator that computes in float32 take and make arrays of float16 and bfloat16."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base.halves import HALVES, as_dtype, is_half
from ..._core.declaration import Declaration
from ..._core.lowering import lower_into
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from .elementwise import Elementwise, Fused
from .expression import as_bits, with_half_storage
from .layout import RESULT, LayoutAgnostic
from .strided_copy import copy

if TYPE_CHECKING:
    from ..._core.schema import Schema


def _float32_like(build: Builder, operand: Operand) -> Operand:
    return build.allocate(Spec(operand.shape, "float32")).with_order(operand.order)


def lower_with_halves(
    build: Builder, declaration: LayoutAgnostic, outs: Sequence[Operand], arrays: Sequence[Operand | None]
) -> None:
    """Lowers an operator that was declared for float32. Halves that its kernels cannot take are converted."""
    native = declaration.half_positions(build)
    widened = {
        position: _float32_like(build, array)
        for position, array in enumerate(arrays)
        if array and is_half(array.dtype) and position not in native
    }
    for position, wide in widened.items():
        copy(build, wide, arrays[position] or wide)
    results = [_float32_like(build, out) if is_half(out.dtype) and RESULT not in native else out for out in outs]
    lower_into(build, declaration, results, [widened.get(position, array) for position, array in enumerate(arrays)])
    for out, result in zip(outs, results):
        if result is not out:
            copy(build, out, result)
            build.free(result)
    for wide in widened.values():
        build.free(wide)


class WithHalves(LayoutAgnostic):
    """A use of an operator with some arrays of halves. `inner` is declared with float32 in their place."""

    stand_in: np.dtype = np.dtype(np.float32)

    def __init__(self, inner: LayoutAgnostic, dtypes: Sequence[np.dtype | None], result: np.dtype) -> None:
        """`dtypes` are those of its arrays. `result` replaces the stand-in among the results."""
        self.inner, self.dtypes = inner, dtypes
        self.name, self.results, self.supports_gles = inner.name, inner.results, inner.supports_gles
        outputs = tuple(Spec(spec.shape, result) if spec.dtype == self.stand_in else spec for spec in inner.outputs)
        self.output = outputs if isinstance(inner.output, tuple) else outputs[0]

    @staticmethod
    def _widened(arrays: Sequence[np.ndarray | None]) -> list[np.ndarray | None]:
        return [each.astype(np.float32) if each is not None and is_half(each.dtype) else each for each in arrays]

    def reference(self, *arrays: np.ndarray | None) -> Any:
        made = self.inner.reference(*self._widened(arrays))
        pairs = zip(made if isinstance(self.output, tuple) else [made], self.inner.outputs, self.outputs)
        results = tuple(np.asarray(array, wide.dtype).astype(spec.dtype) for array, wide, spec in pairs)
        return results if isinstance(self.output, tuple) else results[0]

    def tolerance(self, *arrays: np.ndarray | None) -> Any:
        """Two float32 results that differ at all may round to neighbouring halves."""
        allowed, half = self.inner.tolerance(*self._widened(arrays)), HALVES.get(self.outputs[0].dtype.name)
        if half is None or not np.any(allowed):
            return allowed
        with np.errstate(all="ignore"):
            made = self.inner.reference(*self._widened(arrays))
        size = np.nan_to_num(np.abs(made[0] if isinstance(self.output, tuple) else made), posinf=0)
        return allowed + 2 * (half.rounding_error * (size + allowed) + half.tiny_error)

    def preferred_order(self, *arrays: Operand | None) -> Sequence[int] | None:
        return self.inner.preferred_order(*arrays)

    def as_elementwise(self) -> Declaration | None:
        inner = self.inner
        if not isinstance(inner, Elementwise) or not inner.is_one_expression or inner.tables:
            return None
        return Fused(self.name, with_half_storage(inner.expression, self.output.dtype, self.dtypes), self.output)

    def lower(self, build: Builder, out: Any, *arrays: Operand | None) -> None:
        lower_with_halves(build, self.inner, out if isinstance(self.output, tuple) else [out], arrays)


class MovingHalves(WithHalves):
    """Likewise for an operator that only moves elements, and is declared with uint16."""

    stand_in = np.dtype(np.uint16)

    def reference(self, *arrays: np.ndarray | None) -> Any:
        bits = (each.view(np.uint16) if each is not None and is_half(each.dtype) else each for each in arrays)
        return np.asarray(self.inner.reference(*bits), np.uint16).view(self.output.dtype)

    def tolerance(self, *arrays: np.ndarray | None) -> Any:
        return 0.0

    def view(self, *arrays: Operand | None) -> Operand | None:
        return self.inner.view(*arrays)

    def lower(self, build: Builder, out: Any, *arrays: Operand | None) -> None:
        lower_into(build, self.inner, [as_bits(out)], [each and as_bits(each) for each in arrays])


def declare_with_halves(kind: type[LayoutAgnostic], schema: Schema, arguments: Mapping[str, Any]) -> Declaration:
    """Declares a call. Float results get the type that `dtype` names, or else that of the first array of floats."""
    dtypes = [spec and spec.dtype for spec in schema.inputs(dict(arguments))]
    floats = [dtype for dtype in dtypes if dtype is not None and (dtype.kind == "f" or is_half(dtype))]
    halves = {dtype for dtype in floats if is_half(dtype)}
    moves = kind.moves_elements and len(halves) == 1 and dtypes[0] in halves and np.dtype("uint16") not in dtypes
    wrapper = MovingHalves if moves else WithHalves

    def replaced(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(replaced, value))
        return Spec(value.shape, wrapper.stand_in) if isinstance(value, Spec) and is_half(value.dtype) else value

    inner_arguments = {name: replaced(value) if schema.roles[name] else value for name, value in arguments.items()}
    result = floats[0] if floats and is_half(floats[0]) and arguments.get("dtype") is None else wrapper.stand_in
    if schema.names_half(arguments):
        result, inner_arguments["dtype"] = as_dtype(arguments["dtype"]), "float32"
    has_half_factors = "precision" in schema.roles and dtypes[0] in halves and dtypes[0] == dtypes[1]
    if has_half_factors and inner_arguments.get("precision", "float32") in ("float32", *HALVES):
        inner_arguments["precision"] = floats[0].name  # They have nothing more to lose.
    return wrapper(kind(**inner_arguments), dtypes, result)
