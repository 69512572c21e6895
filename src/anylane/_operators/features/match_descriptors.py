"""The declaration of `match_descriptors`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration, Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec, describe
from ...cpu_variants.features import match_descriptors as cpu
from ..common.example_data import random_image, random_tensor
from ..common.image import pixel_defines
from ..common.launches import group_for
from ..common.layout import ensure_layout
from ..common.strided_copy import copy
from ..elementwise.select import fill_with

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_MAX_LENGTH = 4096  # A Hamming distance then fits 16 bits.
_MAX_DESCRIPTORS = 2**24
_MAX_NEIGHBORS = 1024
_NS_PER_ELEMENT = 0.05
_OPERATIONS_PER_ELEMENT, _QUERIES_PER_GROUP = 6, 4  # on OpenCL


class MatchDescriptors(Declaration):
    """Finds the `k` nearest candidates to each query, by brute force. Returns `(indices, distances)`, each `(Q, k)`.

    The nearest come first, and of equal ones the earlier. Indices are int32, and distances float32. Where there are too
    few candidates at a finite distance, the index is -1 and the distance infinite.

    queries, candidates: `(Q, D)` and `(T, D)`, with `D` up to 4096. uint8 is strings of bits, as from `orb`, and gets
        the Hamming distance. float32 gets the Euclidean distance.
    k: up to 1024.

    >>> indices, distances = match_descriptors(np.uint8([[0b0111]]), np.uint8([[0b1000], [0b0011], [0b0001]]), 2)
    >>> indices.tolist(), distances.tolist()
    ([[1, 2]], [[1.0, 2.0]])
    """

    name = "match_descriptors"
    results = ("indices", "distances")

    def __init__(self, queries: Spec, candidates: Spec, k: int = 1) -> None:
        checks.dtype("queries", queries, "uint8", "float32")
        if queries.ndim != 2 or not 0 < queries.shape[1] <= _MAX_LENGTH:
            raise BadArgument("queries", f"shape (Q, D), with D from 1 to {_MAX_LENGTH}", f"shape {queries.shape}")
        if candidates.dtype != queries.dtype or candidates.ndim != 2 or candidates.shape[1] != queries.shape[1]:
            raise BadArgument(
                "candidates", f"{queries.dtype.name} of shape (T, {queries.shape[1]})", describe(candidates)
            )
        if candidates.shape[0] > _MAX_DESCRIPTORS:
            raise BadArgument("candidates", "at most 2**24", str(candidates.shape[0]))
        self.k = checks.integer("k", k, 1, _MAX_NEIGHBORS)
        self.is_hamming = queries.dtype == np.uint8
        self.output = Spec((queries.shape[0], self.k), "int32"), Spec((queries.shape[0], self.k), "float32")

    def reference(self, queries: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        totals = np.zeros((len(queries), len(candidates)), np.float32)
        for a, b in zip(queries.T[:, :, None], candidates.T):
            totals += np.unpackbits((a ^ b)[None], 0).sum(0, np.uint8) if self.is_hamming else (b - a) * (b - a)
        totals = np.pad(np.where(totals < np.inf, totals, np.inf), ((0, 0), (0, self.k)), constant_values=np.inf)
        indices = np.argsort(totals, 1, kind="stable")[:, : self.k]
        nearest = np.take_along_axis(totals, indices, 1)
        return np.where(nearest < np.inf, indices, -1), nearest if self.is_hamming else np.sqrt(nearest)

    def _fill_empty(self, build: Builder, outs: tuple[Operand, Operand]) -> None:
        for out, value in zip(outs, (-1, np.inf)):
            fill_with(build, out, value)

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, Operand], queries: Operand, candidates: Operand) -> None:
        count, length = candidates.shape
        if not count:
            return self._fill_empty(build, outs)
        transposed = build.temporary(Spec((candidates.size + cpu.MAX_BLOCK,), candidates.dtype)).reshaped(
            (length, count)
        )
        copy(build, transposed, candidates.transposed())
        name = "match_hamming" if self.is_hamming else "match_euclidean"
        kernel = build.kernel(name, cpu.match_kernel(build.variant.lanes, self.is_hamming))
        arguments = cpu.Descriptors(queries, transposed, count, length), cpu.Neighbors(*outs, self.k)
        scratch = build.scratch(cpu.MAX_BLOCK, "float32")
        build.run(kernel, queries.shape[0], _NS_PER_ELEMENT * candidates.size, *arguments, scratch)

    def on_opencl(
        self, build: OpenCLBuilder, outs: tuple[Operand, Operand], queries: Operand, candidates: Operand
    ) -> None:
        count, length = candidates.shape
        if not count:
            return self._fill_empty(build, outs)
        defines = pixel_defines(queries.dtype) | {"QUERIES": _QUERIES_PER_GROUP}
        kernel = build.kernel("features/match_descriptors.cl", self.name, defines)
        transposed = ensure_layout(build, candidates.transposed())
        arguments = cpu.Descriptors(queries, transposed, count, length), cpu.Neighbors(*outs, self.k), queries.shape[0]
        group = group_for(build, kernel, candidates.size)
        grid = group, -(-queries.shape[0] // _QUERIES_PER_GROUP), 1
        operations = _OPERATIONS_PER_ELEMENT * count * (_QUERIES_PER_GROUP * length // group + self.k)
        build.launch(kernel, grid, operations, *arguments, group=(group, 1))

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_image(rng, (5, 33), "uint8"), random_image(rng, (70, 33), "uint8"), 2)
        yield Example(random_tensor(rng, 9, 3).round(1), random_tensor(rng, 65, 3).round(1), 4)
        yield Example(random_tensor(rng, 2, 1), np.array([[np.nan], [0.5], [np.inf]], np.float32), 2)


match_descriptors = Operator(MatchDescriptors)
