"""The stages of a tap filter, and how long runs of equal taps are split into cheaper ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

MIN_SPLIT_TAPS = 9  # A horizontal run of this many equal taps is faster as two stages.


class Stage(NamedTuple):
    """One pass of a filter: the row and column of each tap in the window, and its weight."""

    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, kernel: np.ndarray) -> Stage:
        """Lists a kernel's taps in raster order. Zero weights are left out, so that a NaN under one does not spread."""
        rows, columns = np.nonzero(kernel) if kernel.any() else np.zeros((2, 1), int)
        return cls(rows, columns, kernel[rows, columns])


def separable_stages(vertical: ArrayLike, horizontal: ArrayLike) -> list[Stage]:
    return [Stage.of(np.reshape(vertical, (-1, 1))), Stage.of(np.reshape(horizontal, (1, -1)))]


def _horizontal_stage(columns: Sequence[int]) -> Stage:
    return Stage(np.zeros(len(columns), int), np.array(columns), np.ones(len(columns)))


def split_min_max_stage(stage: Stage) -> list[Stage]:
    """Splits a long horizontal min or max into a stage over short runs and one over those, which may overlap."""
    count = len(stage.columns)
    if count < MIN_SPLIT_TAPS:
        return [stage]
    run = math.isqrt(count)
    return [_horizontal_stage(range(run)), _horizontal_stage([*range(0, count - run, run), count - run])]


def box_sum_stages(count: int) -> list[Stage]:
    """Returns stages that sum `count` adjacent columns: first short runs, and then those runs and the leftovers.

    The leftover taps have row 1, because they read the column sums, which lie one line after the sums of runs.
    """
    if count < MIN_SPLIT_TAPS:
        return [_horizontal_stage(range(count))]
    run = min(range(2, count), key=lambda run: run + count // run + count % run)
    second = _horizontal_stage([*range(0, count - run + 1, run), *range(count - count % run, count)])
    second.rows[count // run :] = 1
    return [_horizontal_stage(range(run)), second]
