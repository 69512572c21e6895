"""Chooses the form of one of Python's functions or operators that suits the types of its operands."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..runtime.abi import INT, Kind
from ..simd.python_functions import POWER, Definition, float_to_integer_power, integer_to_integer_power
from .emitter import is_float


class Overload(NamedTuple):
    helper: Callable[..., Any]
    operands: tuple[Kind, ...]  # Each operand is converted to this, and then to its parameter.
    parameters: tuple[Kind, ...]

    def result(self, returned: Kind) -> Kind:
        """Returns the type of the result, given that of the helper. A float has the width of the operands."""
        return self.operands[0] if is_float(returned.dtype) else returned


def _common_kind(kinds: Sequence[Kind]) -> Kind:
    """Returns the type of the vectors among some operands, or else of the widest float, or else float64."""
    vectors = {kind for kind in kinds if kind.lanes}
    if len(vectors) > 1 or any(kind.pointer for kind in kinds):
        raise TypeError(f"cannot combine {' with '.join(map(str, kinds))}")
    floats = [kind.dtype for kind in kinds if is_float(kind.dtype)]
    return vectors.pop() if vectors else Kind(max(floats, default="float64"))


def choose_overload(definition: Definition, kinds: Sequence[Kind]) -> Overload:
    """Raises `TypeError` if no form takes such operands."""
    count = definition.float64.__code__.co_argcount
    if len(kinds) != count:
        raise TypeError(f"in a kernel it takes {count} argument{'s' if count > 1 else ''}, got {len(kinds)}")
    common, has_floats = _common_kind(kinds), any(is_float(kind.dtype) for kind in kinds)
    wide = common._replace(dtype="float64")
    if common.dtype in ("bool", "float16"):
        raise TypeError(f"expected float32 or float64, got {common}")
    if definition is POWER and not kinds[1].lanes and not is_float(kinds[1].dtype):
        if has_floats:
            return Overload(float_to_integer_power, (common, INT), (wide, INT))
        integers = (common if common.lanes else INT, INT)
        return Overload(integer_to_integer_power, integers, integers)
    operands = (common,) * count
    if not is_float(common.dtype):
        if has_floats or not definition.integer_vectors:
            raise TypeError(f"expected a vector of floats, got {common}: use cast")
        return Overload(definition.integer_vectors, operands, operands)
    if common.lanes and common.dtype == "float32" and definition.float32_vectors:
        return Overload(definition.float32_vectors, operands, operands)
    return Overload(definition.float64, operands, (wide,) * count)
