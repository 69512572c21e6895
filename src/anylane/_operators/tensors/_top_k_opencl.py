"""Lowers top-k selection to OpenCL, as a merge sort that keeps only the best k of each run."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from ..._base import symbolic
from ..._base.dtypes import opencl_type
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.tensors.top_k import TopKParams
from ..common.launches import MAX_GROUP, SMALL_GROUP, allowed_group, launch_groups

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import OpenCLBuilder

_TILE = 1024
_SORT_OPERATIONS = 200 * _TILE
_BISECTION_OPERATIONS = 500


class _Runs(NamedTuple):
    """The arguments that `RUNS` declares in kernels/tensors/top_k.cl."""

    keys: Operand
    indices: Operand
    runs: int  # in each row
    capacity: int


def select_on_opencl(build: OpenCLBuilder, src: Operand, params: TopKParams, counts: Operand) -> Operand:
    """Adds the selection from dense rows, and returns the indices."""
    *outer, length = src.shape
    rows, k = math.prod(outer), params.k
    defines: dict[str, str | int] = {"T": opencl_type(src.dtype.name), "FLOATING": src.dtype.kind == "f", "TILE": _TILE}
    sort_tiles, merge_runs, count_entries = (
        build.kernel("tensors/top_k.cl", name, defines) for name in ("sort_tiles", "merge_runs", "count_entries")
    )

    def allocate(runs: int, capacity: int) -> _Runs:
        spec = Spec((*outer, runs * capacity), "int64")
        is_result = runs == 1 and capacity == k
        return _Runs(build.allocate(spec), (build.temporary if is_result else build.allocate)(spec), runs, capacity)

    entries = allocate(math.ceil(length / _TILE), symbolic.minimum(k, _TILE))
    group = allowed_group(build, sort_tiles, MAX_GROUP if length > MAX_GROUP else SMALL_GROUP)
    bounds = params.flip, params.floor, params.ceiling
    launch_groups(build, sort_tiles, (group, rows * entries.runs, 1), _SORT_OPERATIONS, src, length, bounds, entries)
    while entries.runs > 1 or entries.capacity < k:
        merged = allocate((entries.runs + 1) // 2, symbolic.minimum(k, 2 * entries.capacity))
        items = rows * 2 * merged.runs * entries.capacity
        build.launch(merge_runs, (items, 1, 1), _BISECTION_OPERATIONS, entries, merged, items)
        build.free(entries.keys)
        build.free(entries.indices)
        entries = merged
    build.launch(count_entries, (rows, 1, 1), _BISECTION_OPERATIONS, entries, counts, rows)
    build.free(entries.keys)
    return entries.indices.reshaped((*outer, k))
