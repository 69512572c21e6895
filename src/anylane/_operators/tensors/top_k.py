"""Top-k selection, as an operator and as a step of the detection operators."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ...cpu_variants.tensors import top_k as cpu
from ..common.composite import Term, lower_term
from ..common.elementwise import ALL_NUMBERS, random_values
from ..common.example_data import with_special_values
from ..common.layout import LayoutAgnostic, ensure_layout
from ..common.strided_copy import copy
from ._top_k_opencl import select_on_opencl
from .gather import lower_gather

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

_NANOSECONDS_PER_HEAP_LEVEL = 3
_NANOSECONDS_PER_MERGED_ENTRY = 6
_SEGMENT_HEAP_LEVELS = 2**22  # the most that one step may pass through, for one row


def _key_of(value: float) -> int:
    """Returns what `sort_keys.to_keys` does for one float32, but far sooner. -0 counts as 0."""
    bits: int = struct.unpack("i", struct.pack("f", math.nan if math.isnan(value) else value + 0.0))[0]
    return bits ^ 0x7FFFFFFF if bits < 0 else bits


@symbolic.per_call
def key_bounds(threshold: float) -> tuple[int, int]:
    """Returns the least and the greatest key of the floats above a threshold. For -inf, that is all but NaN."""
    return _key_of(threshold) + (threshold > -math.inf), _key_of(math.inf)


def _to_int64_in_order(src: Operand) -> Term:
    """Returns int64 keys that sort as the elements do. NaN is the greatest, and -0 counts as 0."""
    if src.dtype.name == "float64":
        values, bits = Term(src), Term(src.viewed_as("int64"))
        return (-(2**63) - bits).where(bits < 0, bits).where(values.equals(values), 2**63 - 1)
    return Term(src).to("int64") + -(2**63) if src.dtype.name == "uint64" else Term(src).to("int64")


def lower_top_k(
    build: Builder, src: Operand, k: int, above: float | None = None, largest: bool = True
) -> tuple[Operand, Operand]:
    """Adds the selection of each row's best `k`. Returns their indices, in order and then -1s, and their count.

    With `above`, only greater floats take part. `k` is at least 1, and `src` is not empty.
    """
    if src.dtype.name not in ("float32", "int64"):
        src = lower_term(build, _to_int64_in_order(src))
    src = ensure_layout(build, src)
    floor, ceiling = (-(2**63), 2**63 - 1) if above is None else key_bounds(above)
    params = cpu.TopKParams(k, flip=0 if largest else -1, floor=floor, ceiling=ceiling, after=-1)
    counts = build.temporary(Spec(src.shape[:-1], "int64"))
    return _select(build, src, params, counts), counts


def _select_on_cpu(build: CpuBuilder, src: Operand, params: cpu.TopKParams, counts: Operand) -> Operand:
    rows, length, k, lanes = math.prod(src.shape[:-1]), src.shape[-1], params.k, build.variant.lanes

    def allocate_entries() -> cpu.Entries:
        spec = Spec((*src.shape[:-1], k), "int64")
        return cpu.Entries(build.temporary(spec), build.temporary(spec))

    entries = allocate_entries()
    segment = _SEGMENT_HEAP_LEVELS // k.bit_length()

    def scan_segment(index: int) -> None:
        start = index * segment
        stop = symbolic.minimum(start + segment, length)
        nanoseconds = (stop - start) * k.bit_length() * _NANOSECONDS_PER_HEAP_LEVEL
        kernel = build.kernel(f"select_best_{src.dtype.name}", cpu.select_kernel(src.dtype.name, lanes), (lanes,))
        scratch = build.scratch(lanes, "int64")
        build.run(kernel, rows, nanoseconds, src, length, start, stop, params, entries, counts, scratch)

    if length <= segment:  # One step binds sooner than a loop of one.
        scan_segment(0)
    else:
        build.for_each(math.ceil(length / segment), scan_segment)

    runs = rows * math.ceil(k / cpu.RUN)
    width = symbolic.minimum(k, cpu.RUN)
    nanoseconds = 2 * width * width.bit_length() * _NANOSECONDS_PER_HEAP_LEVEL
    build.run(build.kernel("sort_runs", cpu.sort_runs_kernel(lanes), (cpu.RUN,)), runs, nanoseconds, entries, counts, k)
    merged = allocate_entries() if width < k else entries
    while width < k:
        nanoseconds = cpu.RUN * _NANOSECONDS_PER_MERGED_ENTRY
        kernel = build.kernel("merge_runs", cpu.merge_runs_kernel(lanes), (cpu.RUN,))
        build.run(kernel, runs, nanoseconds, entries, merged, counts, k, width)
        entries, merged = merged, entries
        width *= 2
    return entries.indices


_select = PerBackend(cpu=_select_on_cpu, opencl=select_on_opencl)


class TopK(LayoutAgnostic):
    """The `k` greatest along an axis, in order, and their indices: `(values, indices)`.

    Of equal elements the earlier comes first. NaN is greater than any number.

    >>> [each.tolist() for each in top_k(np.float32([3, 9, 1, 9]), 3)]
    [[9.0, 9.0, 3.0], [1, 3, 0]]
    """

    name = "top_k"
    results = ("values", "indices")

    def __init__(self, src: Spec, k: int, *, axis: int = -1, largest: bool = True) -> None:
        checks.dtype("src", src, *ALL_NUMBERS)
        self.axis = checks.axis("axis", axis, src.ndim)
        self.largest = checks.flag("largest", largest)
        self.k = checks.integer("k", k, 0, src.shape[self.axis])
        shape = [self.k if each == self.axis else size for each, size in enumerate(src.shape)]
        self.output = Spec(shape, src.dtype), Spec(shape, "int64")

    def reference(self, src: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.largest:  # Sorting the reversed source, and reversing that, keeps equal elements in their order.
            reversed_order = np.argsort(np.flip(src, self.axis), self.axis, kind="stable")
            order = src.shape[self.axis] - 1 - np.flip(reversed_order, self.axis)
        else:
            order = np.argsort(src, self.axis, kind="stable")
        indices = np.take(order, range(self.k), self.axis)
        return np.take_along_axis(src, indices, self.axis), indices

    def lower(self, build: Builder, out: tuple[Operand, Operand], src: Operand) -> None:
        last = len(src.shape) - 1
        order = [*(axis for axis in range(last + 1) if axis != self.axis), self.axis]
        rows = ensure_layout(build, src.permuted(order))
        indices, _ = lower_top_k(build, rows, self.k, largest=self.largest)
        lower_gather(build, rows, indices, axis=last, batch_axes=last, out=out[0].permuted(order))
        copy(build, out[1].permuted(order), indices)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(with_special_values(rng, random_values(rng, "float32", (3, 70))), 20)
        yield Example(random_values(rng, "float32", (9, 2, 3)), 9, axis=0, largest=False)
        yield Example(random_values(rng, "int64", (2, 33)), 1)
        yield ExtraExample(random_values(rng, "uint8", (50,)), 7, largest=False)
        yield ExtraExample(random_values(rng, "uint64", (50,)), 7)
        yield ExtraExample(with_special_values(rng, random_values(rng, "float64", (50,))), 50)
        yield Example(rng.integers(0, 99, cpu.RUN + 40), cpu.RUN + 9)


top_k = Operator(TopK)
