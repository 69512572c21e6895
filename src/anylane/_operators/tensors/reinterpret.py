"""Reading the bits of an array as another type."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from ..._core import checks
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.elementwise import ALL_NUMBERS, random_values
from ..common.layout import View


class Reinterpret(View):
    """The same bits as another type of the same size, as NumPy's `view` gives them.

    >>> reinterpret(np.float32([1]), "uint32")
    array([1065353216], dtype=uint32)
    """

    name = "reinterpret"

    def __init__(self, src: Spec, dtype: DTypeLike) -> None:
        checks.dtype("src", src, *ALL_NUMBERS)
        alike = [name for name in ALL_NUMBERS if np.dtype(name).itemsize == src.dtype.itemsize]
        self.output = Spec(src.shape, checks.element_type("dtype", dtype, alike))

    def reference(self, src: np.ndarray) -> np.ndarray:
        return src.view(self.output.dtype)

    def view(self, src: Operand) -> Operand:
        return src.viewed_as(self.output.dtype)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "int32"), "float32")


reinterpret = Operator(Reinterpret)
