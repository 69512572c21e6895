"""Greedy non-maximum suppression, as a step of the detection operators: its parameters, reference and lowering."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ...cpu_variants.detection import nms as cpu
from ..common.launches import MAX_GROUP, allowed_group, launch_groups
from ..elementwise.select import fill_with
from ..tensors.top_k import key_bounds, lower_top_k

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

UNLIMITED = 2**63 - 1

# Work is counted in comparisons of two boxes.
_NANOSECONDS_PER_UNIT = 0.5
_OPENCL_OPERATIONS_PER_UNIT = 16
_LOOP_TURNS_PER_UNIT = 2
_UNITS_PER_HEAP_LEVEL = 4
_UNITS_PER_SUMMED_ROW = 4
_UNITS_PER_COLLECTED_BOX = 8
_SLICE_UNITS = 2**25  # for one row in one step
_EQUAL_SLICES = 1024  # later ones lengthen with the work already done, so that a program stays short

_BATCH_ENTRIES = 2**17  # that all rows share, unless they would need more than `_MAX_SCANS`
_MAX_SCANS = 128
_MAX_BATCH = 2**16
_OPENCL_STATE_WORDS = 3
_OPENCL_BATCH_COST = 8  # for each lane. It covers the rounds of a batch in which each box overlaps the last.


class KeptBoxes(NamedTuple):
    """Lists of boxes, by row and then by falling score. A list whose `totals` exceeds its length is incomplete."""

    indices: Operand  # (lists, length): positions among the scores of the list's rows, and then -1s
    totals: Operand  # (lists,)
    scores: Operand  # (lists, length), and then NaN
    boxes: Operand  # (lists, length, 4), and then zeros


class NmsParams(NamedTuple):
    """The rule for one class.

    Its best `max_candidates` boxes above `score_threshold` are taken in order. Each is kept unless it overlaps a kept
    one by more than `iou_threshold`, until there are `max_kept`.
    """

    score_threshold: float
    max_candidates: int
    iou_threshold: float
    max_kept: int
    extent: float = 0.0  # 1 if coordinates count whole pixels
    background: int = -1  # a class to leave out

    @classmethod
    def from_options(
        cls, length: int, threshold: float | None, candidates: int | None, overlap: float, limit: int | None
    ) -> NmsParams:
        """Checks an operator's options, for classes of `length` boxes."""
        max_candidates = (
            length
            if candidates is None
            else symbolic.minimum(checks.integer("candidates", candidates, 1, 2**63), length)
        )
        return cls(
            -math.inf if threshold is None else checks.float32("threshold", threshold),
            max_candidates,
            checks.finite_number("overlap", overlap, 0, 1),
            max_candidates
            if limit is None
            else symbolic.minimum(checks.integer("limit", limit, 0, 2**63), max_candidates),
        )

    def reference(self, boxes: np.ndarray, scores: np.ndarray) -> list[int]:
        """Returns the indices of the boxes that one class of one image keeps."""
        passes = ~np.isnan(scores) if self.score_threshold == -math.inf else scores > np.float32(self.score_threshold)
        order = np.flatnonzero(passes)
        order = order[np.argsort(-scores[order], kind="stable")][: self.max_candidates]
        boxes = boxes[order]
        extent = np.float32(self.extent)
        areas = (boxes[:, 2:] - boxes[:, :2] + extent).prod(1)
        is_alive = np.ones(len(order), bool)
        kept: list[int] = []
        for rank, box in enumerate(boxes):
            if is_alive[rank] and len(kept) < self.max_kept:
                kept.append(int(order[rank]))
                overlap_sizes = np.minimum(boxes[rank:, 2:], box[2:]) - np.maximum(boxes[rank:, :2], box[:2]) + extent
                intersections = np.maximum(overlap_sizes, 0).prod(1)
                is_alive[rank:] &= ~(
                    intersections / (areas[rank] + areas[rank:] - intersections) > np.float32(self.iou_threshold)
                )
        return kept


def lower_nms(
    build: Builder, params: NmsParams, boxes: Operand, scores: Operand, shape: tuple[int, int], *, details: bool
) -> KeptBoxes:
    """Adds the suppression of boxes `(N, classes or 1, P, 4)` with scores `(N, classes, P)`, which may be strided.

    `shape` is the number and the length of the lists: one for each image, or one for all. Without `details`, their
    scores and boxes are not written.
    """
    lists, capacity = shape
    boxes = boxes.broadcast((*scores.shape, 4))
    src = cpu.Inputs._make((scores, *scores.strides, boxes, *boxes.strides, *scores.shape[1:]))
    kept = KeptBoxes(
        _allocate(build, "int64", *shape, value=-1),
        _allocate(build, "int64", lists),
        _allocate(build, "float32", *shape, value=math.nan) if details else scores,
        _allocate(build, "float32", *shape, 4, value=0) if details else boxes,
    )
    out = cpu.Outputs(kept.indices, kept.scores, kept.boxes, capacity, int(details))
    _suppress(
        build, params._replace(max_kept=symbolic.minimum(params.max_kept, capacity)), scores, src, out, kept.totals
    )
    return kept


def _allocate(build: Builder, dtype: str, *sizes: int, value: float | None = None) -> Operand:
    operand = build.temporary(Spec(sizes, dtype))
    if value is not None:
        fill_with(build, operand, value)
    return operand


def _in_time_slices(build: Builder, worst_case: int, add_step: Callable[[int, int], None]) -> None:
    """Calls `add_step(budget, units)` for each step. One is short enough for Ctrl-C and for a GPU's watchdog."""
    if worst_case > _SLICE_UNITS:
        budgets, worst_case = _time_slices(worst_case)
        build.for_each(symbolic.length(budgets), lambda index: add_step(budgets[index], budgets[index]))
    add_step(UNLIMITED, worst_case)


@symbolic.per_call
def _worst_case_units(length: int, max_candidates: int, max_kept: int, batch: int, heap_cost: int) -> int:
    """Returns the most that the kernel can charge for one row, whose batches double until they have `batch` entries."""
    scans = seen = 0
    while seen < max_candidates and (size := max(seen, cpu.FIRST_BATCH)) < batch:
        scans += 1
        seen += size
    scans += math.ceil(max(max_candidates - seen, 0) / batch)
    comparisons = max_candidates * (max_kept + cpu.CANDIDATE_COST)
    return (scans * length + max_candidates) * heap_cost + comparisons


@symbolic.per_call
def _time_slices(units: int) -> tuple[list[int], int]:
    """Returns the budget of each step but the last, and the work that is left for that one, which has no budget."""
    budgets = []
    spent = 0
    while units - spent > (budget := max(_SLICE_UNITS, spent // _EQUAL_SLICES)):
        budgets.append(budget)
        spent += budget
    return budgets, units - spent


def _suppress_on_cpu(
    build: CpuBuilder, params: NmsParams, scores: Operand, src: cpu.Inputs, out: cpu.Outputs, totals: Operand
) -> None:
    images, classes, length = scores.shape
    rows, lists, lanes = images * classes, totals.size, build.variant.lanes
    thresholds = cpu.Thresholds(
        *key_bounds(params.score_threshold),
        params.max_candidates,
        params.max_kept,
        params.background,
        params.iou_threshold,
        params.extent,
    )
    batch = symbolic.minimum(
        symbolic.maximum(_BATCH_ENTRIES // rows, length // _MAX_SCANS, 1), _MAX_BATCH, params.max_candidates
    )
    heap_cost = _UNITS_PER_HEAP_LEVEL * batch.bit_length()
    heaps, indices = (_allocate(build, "int64", rows, batch) for _ in range(2))
    batches = cpu.Batches(heaps, indices, batch, heap_cost)
    # Each row may leave one block partly empty, so a pool that runs out holds more than its list does.
    blocks = math.ceil(out.capacity / lanes) + rows // lists
    # The rows' states and the pools' counters share one array, so that one fill clears both.
    states = _allocate(build, "int64", rows * cpu.STATE_WORDS + lists, value=0)
    pools = cpu.Pools(
        _allocate(build, "float32", lists * blocks, 4, lanes),
        _allocate(build, "int64", lists * blocks, lanes),
        _allocate(build, "int64", lists * blocks),
        states.sliced(0, symbolic.span(rows * cpu.STATE_WORDS, states.size)),
        blocks,
        rows // lists,
    )

    def run(name: str, function: Callable[..., None], items: int, units: int, *arguments: Any) -> None:
        build.run(build.kernel(name, function, (lanes,)), items, units * _NANOSECONDS_PER_UNIT, *arguments)

    def suppress(budget: int, units: int) -> None:
        arguments = src, thresholds, batches, pools, states, budget, build.scratch(lanes, "int64")
        run("suppress", cpu.suppress_kernel(lanes), rows, units, *arguments)

    _in_time_slices(
        build, _worst_case_units(length, params.max_candidates, params.max_kept, batch, heap_cost), suppress
    )
    run("sum_kept", cpu.sum_kept, lists, _UNITS_PER_SUMMED_ROW * pools.rows, states, pools.rows, totals)
    run("collect", cpu.collect_kernel(lanes), rows, _UNITS_PER_COLLECTED_BOX * params.max_kept, src, pools, states, out)


def _suppress_on_opencl(
    build: OpenCLBuilder, params: NmsParams, scores: Operand, src: cpu.Inputs, out: cpu.Outputs, totals: Operand
) -> None:
    rows, lists = math.prod(scores.shape[:2]), totals.size
    order, counts = lower_top_k(build, scores, params.max_candidates, above=params.score_threshold)
    states = _allocate(build, "int64", rows, _OPENCL_STATE_WORDS, value=0)
    suppress, sum_kept, collect = (
        build.kernel("detection/nms.cl", name, {"BATCH_COST": _OPENCL_BATCH_COST})
        for name in ("suppress", "sum_kept", "collect")
    )
    group = min(allowed_group(build, kernel, MAX_GROUP) for kernel in (suppress, collect))
    grid, shared = (group, rows, 1), (src, order, params.max_candidates, states)
    rule = counts, params.max_kept, params.background, params.iou_threshold, params.extent
    batch_units = params.max_kept + _OPENCL_BATCH_COST * group

    def add_step(budget: int, units: int) -> None:
        operations, turns = units * _OPENCL_OPERATIONS_PER_UNIT, units * _LOOP_TURNS_PER_UNIT
        build.launch(suppress, grid, operations, shared, rule, budget, group=(group, 1), loop_turns=turns)

    _in_time_slices(build, math.ceil(params.max_candidates / group) * batch_units, add_step)
    build.launch(sum_kept, (lists, 1, 1), _UNITS_PER_SUMMED_ROW * rows // lists, states, rows // lists, totals, lists)
    launch_groups(build, collect, grid, _OPENCL_OPERATIONS_PER_UNIT * params.max_kept, shared, rows // lists, out)


_suppress = PerBackend(cpu=_suppress_on_cpu, opencl=_suppress_on_opencl)
