"""What the machine could do at best, to be timed in the same turns as the work that is held against it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import anylane as al
from anylane.extend import Declaration, operator, vector

_CHAINS, _TURNS = 12, 100_000


@functools.cache
def _chains(LANES: int) -> Callable[..., None]:
    def multiply_and_add(begin: int, end: int, src: vector.Pointer, out: vector.Pointer) -> None:
        for item in range(begin, end):
            factor = vector.load(src, 0, LANES)
            sums = vector.registers(factor, _CHAINS)
            for chain in range(_CHAINS):
                sums[chain] = vector.load(src, chain, LANES)
            for _ in range(_TURNS):
                for chain in range(_CHAINS):
                    sums[chain] = vector.muladd(sums[chain], factor, factor)
            for chain in range(_CHAINS):
                vector.store(out, (item * _CHAINS + chain) * 16, sums[chain])

    return multiply_and_add


@operator
class _Peak(Declaration):
    def __init__(self, src: al.Spec, items: int) -> None:
        self.output = al.Spec((items, _CHAINS, 16), "float32")

    def on_cpu(self, build: Any, out: Any, src: Any) -> None:
        kernel = build.kernel("peak", _chains(build.variant.lanes), (build.variant.lanes,))
        build.run(kernel, out.shape[0], 2 * _TURNS, src, out)


def arithmetic(operations: float, target: str) -> tuple[Callable[[], object], float]:
    """Multiply-adds on registers alone, and how many such calls would do that many floating-point operations."""
    items = 4 * al.get_num_threads()
    plan = _Peak.configure(np.full(32, 0.5, np.float32), items, target=target)
    return plan, operations / (2 * items * _TURNS * _CHAINS * plan.kernels[0].tile[0])


def memory(moved: int, target: str) -> tuple[Callable[[], object], float]:
    """A copy that reads and writes that many bytes in all, and so meets the same level of cache."""
    source, out = np.ones((2, moved // 2 + 1), np.uint8)
    return functools.partial(al.copy, source, out=out, target=target), 1
