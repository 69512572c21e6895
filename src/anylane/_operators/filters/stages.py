"""The stages of a tap filter, and how long runs of equal taps are split into cheaper ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._base import symbolic

MIN_SPLIT_TAPS = 9  # A horizontal run of this many equal taps is faster as two stages.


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
