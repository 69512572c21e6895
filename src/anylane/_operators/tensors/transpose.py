"""Permuting the axes of a tensor."""

import operator
from collections.abc import Iterator, Sequence

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.elementwise import ALL_DTYPES, random_values
from ..common.layout import View

_SWAP_ROWS_AND_COLUMNS = {2: (1, 0), 3: (1, 0, 2), 4: (0, 2, 1, 3)}  # by an image's number of axes


def _parse_permutation(axes: Sequence[int] | None, ndim: int) -> tuple[int, ...] | None:
    """Returns the axes counted from the start, or None if they are not a permutation."""
    try:
        order = _SWAP_ROWS_AND_COLUMNS[ndim] if axes is None else axes
        permutation = tuple(range(ndim)[operator.index(axis)] for axis in order)
    except (TypeError, LookupError):
        return None
    return permutation if sorted(permutation) == list(range(ndim)) else None


class Transpose(View):
    """A copy with its axes in another order. Axis `i` of the result is axis `axes[i]` of `src`.

    By default an image's rows and columns swap, and its batch and channels stay where they are.

    >>> transpose(np.uint8([[1, 2, 3]])).shape, transpose(np.zeros((4, 5, 3), np.uint8), (2, 0, 1)).shape
    ((3, 1), (3, 4, 5))
    """

    supports_gles = True
    name = "transpose"
    whole_axes = ()

    def __init__(self, src: Spec, axes: Sequence[int] | None = None) -> None:
        checks.dtype("src", src, *ALL_DTYPES)
        permutation = _parse_permutation(axes, src.ndim)
        if permutation is None:
            raise BadArgument("axes", f"an order of the {src.ndim} axes of src", checks.short_repr(axes))
        self.axes = permutation
        self.output = Spec([src.shape[axis] for axis in self.axes], src.dtype)

    def reference(self, src: np.ndarray) -> np.ndarray:
        return src.transpose(self.axes)

    def view(self, src: Operand) -> Operand:
        return src.permuted(self.axes)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for dtype, shape in (("uint8", (65, 83)), ("int16", (35, 43)), ("float32", (17, 7)), ("uint8", (23, 34, 3))):
            yield Example(random_values(rng, dtype, shape))
        yield Example(random_values(rng, "float32", (2, 9, 7, 5)))
        yield Example(random_values(rng, "float32", (2, 9, 7, 3)), (0, -1, 1, 2))
        yield Example(random_values(rng, "float32", (2, 3, 4, 34)), (0, 1, 3, 2))
        for planes in (2, 3):
            yield ExtraExample(random_values(rng, "float32", (5, planes, 17)), (0, 2, 1))
        yield Example(random_values(rng, "uint8", (3, 4, 5, 70)), (3, 1, 0, 2))


transpose = Operator(Transpose)
