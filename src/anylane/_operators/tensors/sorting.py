"""`top_k`, and the selection that detectors use."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._runtimes.opencl.types import C_TYPES
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants import selecting as cpu
from .. import checks
from ..declaration import Example, Extra
from ..elementwise.base import COUNTABLE, noise
from ..elementwise.evaluation import copy
from ..filters.order import to_keys
from ..layouts import Flexible, arranged
from ..operator import Operator
from ..samples import with_specials
from ..steps import Term, evaluate
from .indexing import pick


def _key(value: float) -> int:
    return int(to_keys(np.array([value], np.float32) + np.float32(0))[0])  # -0 counts as 0


def best(build: Any, src: Operand, count: int, above: float | None = None, largest: bool = True) -> Operand:
    """Where the best `count` of each row are, in order, and then -1s. With `above`, only greater floats count."""
    src = arranged(build, src if src.dtype.name in ("float32", "int64") else evaluate(build, Term(src).to("int64")))
    out: Operand = build.temporary(Spec((*src.shape[:-1], count), "int64"))
    bounds = (-(2**63), 2**63 - 1) if above is None else (_key(above) + (above > -math.inf), _key(math.inf))
    rows, length, dtype = math.prod(src.shape[:-1]), src.shape[-1], src.dtype.name
    arguments, steps = (
        (src, out, length, cpu.Wanted(count, largest - 1, *bounds)),
        length + count * count.bit_length() * 8,
    )
    if out.size and build.hook == "on_cpu":
        lanes = build.variant.lanes
        kernel = build.kernel(f"best_{dtype}", cpu.best_kernel(dtype, lanes), (lanes,))
        build.run(kernel, rows, steps, *arguments, build.scratch(lanes + count, "int64"))
    elif out.size:
        kernel = build.kernel(("selecting.cl",), "best", {"T": C_TYPES[dtype], "FLOATING": dtype == "float32"})
        build.launch(kernel, (rows, 1, 1), 16 * steps, *arguments, rows, group=(1, 1))
    return out


class TopK(Flexible):
    """The `k` greatest along an axis, in order, and where they are: `(values, indices)`.

    Of equal elements the earlier comes first. NaN is greater than any number.

    >>> [each.tolist() for each in top_k(np.float32([3, 9, 1, 9]), 3)]
    [[9.0, 9.0, 3.0], [1, 3, 0]]
    """

    name, results = "top_k", ("values", "indices")

    def __init__(self, src: Spec, k: int, *, axis: int = -1, largest: bool = True) -> None:
        checks.dtype("src", src, *COUNTABLE)
        self.axis, self.largest = checks.axis("axis", axis, src.ndim), checks.flag("largest", largest)
        self.k = checks.whole("k", k, 0, src.shape[self.axis])
        shape = [self.k if each == self.axis else side for each, side in enumerate(src.shape)]
        self.output = Spec(shape, src.dtype), Spec(shape, "int64")

    def reference(self, src: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(np.flip(src, self.axis) if self.largest else src, self.axis, kind="stable")
        order = src.shape[self.axis] - 1 - np.flip(order, self.axis) if self.largest else order
        places = np.take(order, range(self.k), self.axis)
        return np.take_along_axis(src, places, self.axis), places

    def compute(self, build: Any, out: tuple[Operand, Operand], src: Operand) -> None:
        last = len(src.shape) - 1
        order = [*(axis for axis in range(last + 1) if axis != self.axis), self.axis]
        rows = arranged(build, src.permuted(order))
        places = best(build, rows, self.k, None, self.largest)
        pick(build, rows, places, last, last, out[0].permuted(order))
        copy(build, out[1].permuted(order), places)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(with_specials(rng, noise(rng, "float32", (3, 70))), 20)
        yield Example(noise(rng, "float32", (9, 2, 3)), 9, axis=0, largest=False)
        yield from (Example(noise(rng, "int64", (2, 33)), 1), Extra(noise(rng, "uint8", (50,)), 7, largest=False))


top_k = Operator(TopK)
