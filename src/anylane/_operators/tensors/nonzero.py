"""Lists the positions of the elements that are not zero."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ...cpu_variants.tensors import nonzero as cpu
from ..common.composite import Term, call_operator, lower_term
from ..common.elementwise import ALL_DTYPES, random_values
from ..common.strided_copy import copy
from ..common.variable_length import VariableLength
from ..elementwise.select import fill_with
from .cumulative import cumulative

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_CHUNK = 512
_MAX_SIZE = 2**31 - 1
_NANOSECONDS_PER_CHUNK = 300
_OPENCL_OPERATIONS_PER_AXIS = 64


def _scan_on_cpu(build: CpuBuilder, flags: Operand, counts: Operand, found: cpu.CoordinateList, writes: bool) -> None:
    lanes = 2 * build.variant.lanes
    kernel = build.kernel("nonzero", cpu.nonzero_kernel(lanes), (lanes,))
    chunks = math.ceil(flags.size / _CHUNK)
    build.run(kernel, chunks, _NANOSECONDS_PER_CHUNK, flags, flags.size, _CHUNK, counts, found, writes)


def _scan_on_opencl(
    build: OpenCLBuilder, flags: Operand, counts: Operand, found: cpu.CoordinateList, writes: bool
) -> None:
    kernel, turns = build.kernel("tensors/nonzero.cl", "nonzero", {}), _CHUNK * (1 + found.axes)
    grid, operations = (math.ceil(flags.size / _CHUNK), 1, 1), turns * _OPENCL_OPERATIONS_PER_AXIS
    build.launch(kernel, grid, operations, flags, flags.size, _CHUNK, counts, found, writes, loop_turns=turns)


_scan = PerBackend(cpu=_scan_on_cpu, opencl=_scan_on_opencl)


class Nonzero(VariableLength):
    """The indices of the elements that are not zero, in rows, as `numpy.argwhere` has them: `(indices, count)`.

    limit: how many rows to return, padded with -1. The count goes on beyond it. Without a limit the list is whole,
        except in a graph or with `out=`, where it has 1024 rows.

    >>> nonzero(np.uint8([[0, 7], [9, 0]]))[0].tolist()
    [[0, 1], [1, 0]]
    """

    name = "nonzero"
    results = ("indices", "count")
    default_capacity = 1024
    count_is_exact = True

    def __init__(self, src: Spec, *, limit: int | None = None) -> None:
        checks.dtype("src", src, *ALL_DTYPES)
        if src.size > _MAX_SIZE:
            raise BadArgument("src", "fewer than 2**31 elements", f"shape {src.shape}")
        self.axes = src.ndim
        self.set_limit(limit, src.size)

    def outputs_for(self, capacity: int) -> tuple[Spec, ...]:
        return Spec((capacity, self.axes), "int64"), Spec((), "int32")

    def reference(self, src: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found, indices = np.argwhere(src), np.full((self.capacity, self.axes), -1)
        indices[: len(found)] = found[: self.capacity]
        return indices, np.array(len(found))

    def _lower(self, build: Builder, out: tuple[Operand, Operand], src: Operand) -> None:
        indices, count = out
        fill_with(build, indices, -1)
        if not src.size:
            fill_with(build, count, 0)
            return
        flags = src.viewed_as("uint8") if src.dtype.itemsize == 1 else lower_term(build, Term(src).differs(0))
        chunks = math.ceil(src.size / _CHUNK)
        counts = build.temporary(Spec((chunks + 1,), "int32"))  # The exclusive sum of one more is the total.
        fill_with(build, counts.sliced(0, symbolic.span(chunks, chunks + 1)), 0)
        found = cpu.CoordinateList(indices, self.capacity, build.table([*src.shape, 0], "int64"), self.axes)
        _scan(build, flags, counts, found, False)
        starts = call_operator(build, cumulative, counts, exclusive=True)
        _scan(build, flags, starts, found, True)
        copy(build, count, starts.at(0, chunks))

    on_cpu = on_opencl = _lower

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(rng.random((3, 5, 70)) < 0.3, limit=400)
        yield Example(rng.random(1100) < 0.9, limit=600)
        yield ExtraExample(random_values(rng, "float32"), limit=393)


nonzero = Operator(Nonzero)
