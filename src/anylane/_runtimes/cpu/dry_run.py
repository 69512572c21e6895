"""Finds which kernels some work needs on every variant, without compiling or running any."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...cpu_variants.runtime import scheduler
from ...cpu_variants.runtime.abi import Parameter
from ...cpu_variants.variants import VARIANTS, baseline
from ..base import Builder, Program
from ..devices import RecordedLowering, new_builder
from ..operand import LazyConstant, Operand
from ..spec import Spec
from .builder import CpuBuilder, Kernel
from .loader import KernelRequest

_THREAD_COUNTS = (1, 2, 3, 4, 8, 16, 64)


class _EmptyProgram(Program):
    def run(self, arrays: list[Any], outs: list[Any] | None) -> list[Any]:
        raise AssertionError("a dry run runs nothing")


class _DryRunBuilder(CpuBuilder):
    """A builder that only records which kernels it is asked for."""

    def __init__(self, target: str, threads: int, absent: frozenset[str], found: dict[KernelRequest, None]) -> None:
        """It stands for a CPU with every optional feature but those that are `absent`."""
        super().__init__(target)
        self._count, self._found, self.used_thread_count = threads, found, False
        self._absent, self.used_features = absent, set[str]()

    def _is_usable(self, feature: str) -> bool:
        if feature not in self._absent:
            self.used_features.add(feature)
        return feature not in self._absent

    @property
    def threads(self) -> int:
        self.used_thread_count = True
        return self._count

    @threads.setter
    def threads(self, count: int) -> None:
        self._count = count

    def run(self, kernel: Kernel, items: int, nanoseconds: float, *arguments: Any) -> None:
        parameters = tuple(self._encode(argument, []) for argument in arguments)
        self._found[self._request(kernel, parameters)] = None
        self._scratch_used = 0

    def prepare(
        self, kernel: Kernel, items: int, nanoseconds: float, *arguments: Any, outputs: Sequence[Spec]
    ) -> list[Operand]:
        made = [Operand.of_constant(LazyConstant(s, functools.partial(np.zeros, s.shape, s.dtype))) for s in outputs]
        self.run(kernel, items, nanoseconds, *arguments, *made)
        return made

    def fill_tables(self, kernel: Kernel, *arguments: Any, outputs: Sequence[Spec]) -> list[Operand]:
        return self.prepare(kernel, 1, 0, *arguments, outputs=outputs)

    def _encode(self, argument: Any, words: list[int]) -> Parameter:
        """Returns an argument's type, without reading any weights."""
        return super()._encode(argument._replace(buffer=0) if isinstance(argument, Operand) else argument, words)

    def finish(self) -> Program:
        return _EmptyProgram()


def _dry_run(
    lowering: RecordedLowering, variant: str, threads: int, absent: frozenset[str], found: dict[KernelRequest, None]
) -> list[_DryRunBuilder]:
    """Records one lowering's kernels, and returns its builders."""
    made: list[_DryRunBuilder] = []

    def builder(target: str) -> Builder:
        if target not in VARIANTS:
            return new_builder(target)
        made.append(_DryRunBuilder(target, threads, absent, found))
        return made[-1]

    lowering(variant, builder)
    return made


def _find_for_any_features(
    lowering: RecordedLowering, variant: str, thread_counts: Sequence[int], found: dict[KernelRequest, None]
) -> None:
    """Starts with every optional feature, and takes away each one that was used, until none is left."""
    absences = [frozenset[str]()]
    for absent in absences:  # It grows meanwhile.
        for threads in thread_counts:
            builders = _dry_run(lowering, variant, threads, absent, found)
            used = sorted({feature for each in builders for feature in each.used_features})
            absences += [absent | {feature} for feature in used if absent | {feature} not in absences]
            if not any(each.used_thread_count for each in builders):
                break


def find_kernels(
    lowerings: Iterable[RecordedLowering],
    variants: Iterable[str] = VARIANTS,
    thread_counts: Sequence[int] = _THREAD_COUNTS,
) -> list[KernelRequest]:
    """Returns the kernels that these lowerings need, on each variant, with any optional features and threads."""
    found: dict[KernelRequest, None] = {}
    for lowering in lowerings:
        for variant in variants:
            _find_for_any_features(lowering, variant, thread_counts, found)
    return list(found)


def scheduler_kernels(variants: Iterable[str] = VARIANTS) -> list[KernelRequest]:
    """Returns the kernels that every program needs on these variants."""
    lowest = dict.fromkeys(baseline(VARIANTS[name].architecture).name for name in variants)
    parts = {"scheduler": scheduler.run, "worker": scheduler.work}
    return [KernelRequest(name, function, None, variant) for name, function in parts.items() for variant in lowest]
