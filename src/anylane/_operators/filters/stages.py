"""The stages of a tap filter, and how long runs of equal taps are split into cheaper ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._base import symbolic

MIN_SPLIT_TAPS = 9  # A horizontal run of this many equal taps is faster as two stages.
_TAPS_PER_STAGE = 2  # A stage's store and its loop cost about this many taps.


class Stage(NamedTuple):
    """One pass of a filter: the row and column of each tap in the window, and its weight.

    They are lists, since weights may be new in each call, and NumPy takes longer over so few numbers.
    """

    rows: list[int]
    columns: list[int]
    weights: list[float]

    @classmethod
    @symbolic.per_call
    def of(cls, kernel: np.ndarray) -> Stage:
        """Lists a kernel's taps in raster order."""
        taps, weights = _nonzero_taps(kernel.ravel().tolist())
        width = kernel.shape[1]
        return cls([tap // width for tap in taps], [tap % width for tap in taps], weights)

    @property
    def tap_count(self) -> int:
        return symbolic.length(self.rows)


def _nonzero_taps(weights: Sequence[float]) -> tuple[list[int], list[float]]:
    """Returns the positions and values of the weights, without zeros, so that a NaN under one does not spread."""
    taps = [tap for tap, weight in enumerate(weights) if weight] or [0]
    return taps, [weights[tap] for tap in taps]


@symbolic.per_call
def _vertical_stage(weights: Sequence[float]) -> Stage:
    rows, kept = _nonzero_taps(weights)
    return Stage(rows, [0] * len(rows), kept)


def separable_stages(vertical: Sequence[float], horizontal: Sequence[float]) -> list[Stage]:
    columns, rows, weights = _vertical_stage(horizontal)
    return [_vertical_stage(vertical), Stage(rows, columns, weights)]


def _horizontal_stage(columns: Sequence[int]) -> Stage:
    return Stage([0] * len(columns), list(columns), [1] * len(columns))


def split_min_max_stage(stage: Stage) -> list[Stage]:
    """Splits a long horizontal min or max into a stage over short runs and one over those, which may overlap."""
    count = len(stage.columns)
    if count < MIN_SPLIT_TAPS:
        return [stage]
    run = math.isqrt(count)
    return [_horizontal_stage(range(run)), _horizontal_stage([*range(0, count - run, run), count - run])]


def split_footprint(stage: Stage) -> list[Stage]:
    """Splits a min or max under a mask, if that is quicker: equal columns of the mask share one vertical stage.

    The last stage has a tap for each column. Its row counts back from the last vertical stage's line to its own.
    """
    rows_of_column: dict[int, list[int]] = {}
    for row, column in zip(stage.rows, stage.columns):
        rows_of_column.setdefault(column, []).append(row)
    kinds = list({tuple(rows): rows for rows in rows_of_column.values()}.values())
    lines = [kinds.index(rows) + 1 - len(kinds) for rows in rows_of_column.values()]
    stages = [Stage(rows, [0] * len(rows), [1] * len(rows)) for rows in kinds]
    stages.append(Stage(lines, list(rows_of_column), [1] * len(lines)))
    is_quicker = sum(each.tap_count + _TAPS_PER_STAGE for each in stages) < stage.tap_count + _TAPS_PER_STAGE
    return stages if is_quicker else [stage]


def box_sum_stages(count: int) -> list[Stage]:
    """Returns stages that sum `count` adjacent columns: first short runs, and then those runs and the leftovers.

    The leftover taps have row 1, because they read the column sums, which lie one line after the sums of runs.
    """
    if count < MIN_SPLIT_TAPS:
        return [_horizontal_stage(range(count))]
    run = min(range(2, count), key=lambda run: run + count // run + count % run)
    second = _horizontal_stage([*range(0, count - run + 1, run), *range(count - count % run, count)])
    second.rows[count // run :] = [1] * (count % run)
    return [_horizontal_stage(range(run)), second]
