"""Greedy non-maximum suppression, as a step of the detection operators: its parameters, reference and lowering."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ...cpu_variants.detection import nms as cpu
from ..elementwise.select import fill_with
from ..tensors.top_k import key_bounds, opencl_defines

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_Step = Literal["suppress", "sum_kept", "collect"]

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
_OPENCL_BLOCK = 8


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
    images, classes, length = scores.shape
    lists, capacity = shape
    rows = images * classes
    block = _block_size(build)

    def allocate(dtype: str, *sizes: int, value: float | None = None) -> Operand:
        operand: Operand = build.temporary(Spec(sizes, dtype))
        if value is not None:
            fill_with(build, operand, value)
        return operand

    boxes = boxes.broadcast((*scores.shape, 4))
    src = cpu.Inputs._make((scores, *scores.strides, boxes, *boxes.strides, classes, length))
    thresholds = cpu.Thresholds(
        *key_bounds(params.score_threshold),
        params.max_candidates,
        symbolic.minimum(params.max_kept, capacity),
        params.background,
        params.iou_threshold,
        params.extent,
    )
    batch = symbolic.minimum(
        symbolic.maximum(_BATCH_ENTRIES // rows, length // _MAX_SCANS, 1), _MAX_BATCH, params.max_candidates
    )
    heap_cost = _UNITS_PER_HEAP_LEVEL * batch.bit_length()
    batches = cpu.Batches(allocate("int64", rows, batch), allocate("int64", rows, batch), batch, heap_cost)
    # Each row may leave one block partly empty, so a pool that runs out holds more than its list does.
    blocks = math.ceil(capacity / block) + rows // lists
    # The rows' states and the pools' counters share one array, so that one fill clears both.
    states = allocate("int64", rows * cpu.STATE_WORDS + lists, value=0)
    pools = cpu.Pools(
        allocate("float32", lists * blocks, 4, block),
        allocate("int64", lists * blocks, block),
        allocate("int64", lists * blocks),
        states.sliced(0, symbolic.span(rows * cpu.STATE_WORDS, states.size)),
        blocks,
        rows // lists,
    )
    worst_case = _worst_case_units(length, params.max_candidates, thresholds.max_kept, batch, heap_cost)

    def suppress(budget: int, units: int) -> None:
        _add_step(build, "suppress", rows, units, src, thresholds, batches, pools, states, budget)

    if worst_case > _SLICE_UNITS:
        budgets, worst_case = _time_slices(worst_case)
        build.for_each(symbolic.length(budgets), lambda index: suppress(budgets[index], budgets[index]))
    suppress(UNLIMITED, worst_case)

    kept = KeptBoxes(
        allocate("int64", *shape, value=-1),
        allocate("int64", lists),
        allocate("float32", *shape, value=math.nan) if details else scores,
        allocate("float32", *shape, 4, value=0) if details else boxes,
    )
    out = cpu.Outputs(kept.indices, kept.scores, kept.boxes, capacity, int(details))
    _add_step(build, "sum_kept", lists, _UNITS_PER_SUMMED_ROW * pools.rows, states, pools.rows, kept.totals)
    _add_step(build, "collect", rows, _UNITS_PER_COLLECTED_BOX * thresholds.max_kept, src, pools, states, out)
    return kept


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


def _add_step_on_cpu(build: CpuBuilder, step: _Step, items: int, units: int, *arguments: Any) -> None:
    lanes = build.variant.lanes
    functions = {"suppress": cpu.suppress_kernel(lanes), "sum_kept": cpu.sum_kept, "collect": cpu.collect_kernel(lanes)}
    scratch = [build.scratch(lanes, "int64")] if step == "suppress" else []
    kernel = build.kernel(step, functions[step], (lanes,))
    build.run(kernel, items, units * _NANOSECONDS_PER_UNIT, *arguments, *scratch)


def _add_step_on_opencl(build: OpenCLBuilder, step: _Step, items: int, units: int, *arguments: Any) -> None:
    defines = opencl_defines("float32") | {
        "BLOCK": _OPENCL_BLOCK,
        "STATE_WORDS": cpu.STATE_WORDS,
        "FIRST_BATCH": cpu.FIRST_BATCH,
        "SEGMENT": cpu.SEGMENT,
        "CANDIDATE_COST": cpu.CANDIDATE_COST,
    }
    kernel = build.kernel("detection/nms.cl", step, defines)
    operations, turns = units * _OPENCL_OPERATIONS_PER_UNIT, units * _LOOP_TURNS_PER_UNIT
    build.launch(kernel, (items, 1, 1), operations, *arguments, items, group=(1, 1), loop_turns=turns)


def _block_size_on_cpu(build: CpuBuilder) -> int:
    return build.variant.lanes


_add_step = PerBackend(cpu=_add_step_on_cpu, opencl=_add_step_on_opencl)
_block_size = PerBackend(cpu=_block_size_on_cpu, opencl=lambda build: _OPENCL_BLOCK)
