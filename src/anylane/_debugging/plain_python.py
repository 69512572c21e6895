"""Makes a CPU kernel run in Python as it does when compiled, where `math` takes vectors and never raises."""

import builtins
import math
from collections.abc import Callable
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..cpu_variants.simd import ops
from ..cpu_variants.simd.python_functions import FUNCTION_DEFINITIONS


def _to_integer(rounding: np.ufunc) -> Callable[[Any], Any]:
    def convert(x: Any) -> Any:
        whole = rounding(x).astype(np.int64)
        return whole if whole.ndim else int(whole)

    return convert


def _erf(x: Any) -> Any:
    return np.vectorize(math.erf, [np.result_type(x, 1.0)])(x)[()]


_STAND_INS: dict[Any, Callable[..., Any]] = {
    **{each: getattr(np, each.__name__, each) for each in (*FUNCTION_DEFINITIONS, math.sqrt)},
    pow: pow,
    math.pow: lambda x, y: np.power(x, y * 1.0),
    math.erf: _erf,
    math.floor: _to_integer(np.floor),
    math.ceil: _to_integer(np.ceil),
    math.trunc: _to_integer(np.trunc),
    round: _to_integer(np.rint),
}


def adapt(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a copy of a kernel in which it and its helpers see NumPy's functions in place of those of `math`."""
    copies: dict[FunctionType, FunctionType] = {}

    def replace(value: Any) -> Any:
        value = getattr(value, "py_func", value)  # Its author may have given a helper to numba.njit.
        if isinstance(value, BuiltinFunctionType):
            return _STAND_INS.get(value, value)
        if isinstance(value, FunctionType) and value.__module__ != ops.__name__:
            return copies.get(value) or copy(value)
        return value

    def replace_named(scope: dict[str, Any], names: set[str]) -> dict[str, Any]:
        replaced = {name: replace(scope[name]) for name in names & scope.keys()}
        for name, value in replaced.items():
            if isinstance(value, ModuleType):
                replaced[name] = ModuleType(value.__name__)
                vars(replaced[name]).update(vars(value) | replace_named(vars(value), names - {name}))
        return replaced

    def copy(function: FunctionType) -> FunctionType:
        code, scope = function.__code__, dict(function.__globals__)
        cells = tuple(CellType() for _ in code.co_freevars)
        copies[function] = FunctionType(code, scope, None, function.__defaults__, cells)
        scope.update(replace_named(vars(builtins) | scope, set(code.co_names)))
        outer = {name: cell.cell_contents for name, cell in zip(code.co_freevars, function.__closure__ or ())}
        replaced = replace_named(outer, {*code.co_names, *outer})
        for name, cell in zip(code.co_freevars, cells):
            cell.cell_contents = replaced[name]
        return copies[function]

    adapted: Callable[..., Any] = replace(kernel)
    return adapted
