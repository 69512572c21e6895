"""`magnitude` and `phase`: the element-wise conversion of gradients to polar coordinates."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np

from ..._core import checks
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.spec import Spec
from ...cpu_variants.common.expression import ARCTANGENT
from ..common.elementwise import Elementwise, convert_reference, random_values
from ..common.expression import apply, cast, convert, number

Norm = Literal["l2", "l1"]
AngleUnit = Literal["radians", "degrees", "bytes"]

_DTYPES = ("int16", "int32", "float32")
_FULL_TURN = {"radians": 2 * math.pi, "degrees": 360.0, "bytes": 256.0}


class Magnitude(Elementwise):
    """Returns the length of each vector `(dx, dy)`, computed in float32. Integer results are rounded, and saturate.

    dx, dy: int16, int32 or float32.
    norm: "l2" for `sqrt(dx² + dy²)`, or "l1" for `|dx| + |dy|`.

    >>> magnitude(np.int16([3, -32768]), np.int16([4, 9]))
    array([    5, 32767], dtype=int16)
    """

    name = "magnitude"

    def __init__(self, dx: Spec, dy: Spec, *, norm: Norm = "l2") -> None:
        self.norm = checks.choice("norm", norm, get_args(Norm))
        x, y = (cast(leaf, "float32") for leaf in self.operands(_DTYPES, dx=dx, dy=dy))
        if norm == "l1":
            length = apply("add", apply("abs", x), apply("abs", y))
        else:
            length = apply("sqrt", apply("add", apply("square", x), apply("square", y)))
        self.expression = convert(length, self.dtype)

    def definition(self, dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
        x = dx.astype(np.float32)
        y = dy.astype(np.float32)
        return convert_reference(
            np.asarray(np.abs(x) + np.abs(y) if self.norm == "l1" else np.sqrt(x * x + y * y)), self.dtype
        )

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for dtype, norm in (("int16", "l2"), ("float32", "l2"), ("int32", "l1")):
            yield Example(random_values(rng, dtype), random_values(rng, dtype), norm=norm)


class Phase(Elementwise):
    """Returns the angle of each vector `(dx, dy)`: 0 along x, and a quarter turn along y. `(0, 0)` gives 0.

    dx, dy: int16, int32 or float32.
    unit: "radians" or "degrees", in float32; or "bytes", 256 to a turn in uint8, as in OpenVX.

    >>> phase(np.int16([5, 0, -5]), np.int16([5, 2, 0]), unit="bytes")
    array([ 32,  64, 128], dtype=uint8)
    """

    name = "phase"

    def __init__(self, dx: Spec, dy: Spec, *, unit: AngleUnit = "radians") -> None:
        self.unit = checks.choice("unit", unit, get_args(AngleUnit))
        x, y = (cast(leaf, "float32") for leaf in self.operands(_DTYPES, dx=dx, dy=dy))
        self.output = Spec(self.shape, "uint8" if unit == "bytes" else "float32")
        angle = apply("multiply", apply("turns", x, y), number(np.float32(_FULL_TURN[unit]), "float32"))
        self.expression = convert(angle, self.output.dtype.name, "wrap")

    def definition(self, dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
        """Follows the kernels: a polynomial arctangent in the first octant, which is then mirrored into place."""
        x = dx.astype(np.float32)
        y = dy.astype(np.float32)
        steep = np.abs(y) > np.abs(x)
        larger = np.abs(np.where(steep, y, x))
        t = np.abs(np.where(steep, x, y)) / np.maximum(larger, np.finfo(np.float32).tiny)
        a, b, c = (t * t * np.float32(high) + np.float32(low) for high, low in zip(ARCTANGENT[::2], ARCTANGENT[1::2]))
        fourth = (t * t) * (t * t)
        turns = ((a * fourth + b) * fourth + c) * t
        for mirrored, about in ((steep, 0.25), (x < 0, 0.5), (y < 0, 1.0)):
            turns = np.where(mirrored, about - turns, turns)
        return convert_reference(np.asarray(turns) * np.float32(_FULL_TURN[self.unit]), self.output.dtype, "wrap")

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for dtype, unit in (("int16", "bytes"), ("float32", "radians"), ("float32", "degrees")):
            yield Example(random_values(rng, dtype), random_values(rng, dtype), unit=unit)


magnitude = Operator(Magnitude)
phase = Operator(Phase)
