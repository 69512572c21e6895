"""The elementary functions that are too rare to have an operator each."""

from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np

from ..._core import checks
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.spec import Spec
from ..common.elementwise import FLOATS
from ..common.expression import apply
from .math import Approximate, assorted_floats

Function = Literal[
    "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "arcsinh", "arccosh", "arctanh", "log1p", "expm1"
]


class Elementary(Approximate):
    """A trigonometric or hyperbolic function or its inverse, `log1p` or `expm1`, by NumPy's name for it.

    Angles are in radians. Beyond a million, a CPU's "tan" loses accuracy.

    >>> elementary(np.float32([0, 1]), "arctan").round(3)
    array([0.   , 0.785], dtype=float32)
    """

    name, ulps = "elementary", 6

    def __init__(self, src: Spec, function: Function) -> None:
        function_name = checks.choice("function", function, get_args(Function))
        self.exact = getattr(np, function_name)
        self.expression = apply(function_name.replace("arc", "a"), *self.operands(FLOATS, src=src))

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(assorted_floats(rng), "arctan")
        for function in get_args(Function):
            values = assorted_floats(rng)
            values = values[~(np.abs(values) > 1e6)] if function == "tan" else values
            yield from (ExtraExample(values.astype(dtype), function) for dtype in FLOATS)


elementary = Operator(Elementary)
