"""Prefix sums within a vector."""

from collections.abc import Callable

import numpy as np

from .math import identity
from .ops import Pattern, Vector, concat, shuffle, splat


def make_prefix_sum(ELEMENTS: int, distance: int, dtype: str) -> Callable[[Vector], Vector]:
    """Returns a helper that adds to each lane all those that are a multiple of `distance` before it."""
    if distance >= ELEMENTS:
        return identity
    remaining_steps = make_prefix_sum(ELEMENTS, 2 * distance, dtype)
    TYPE = np.dtype(dtype).type
    EARLIER = Pattern(range(ELEMENTS - distance, 2 * ELEMENTS - distance))
    return lambda v: remaining_steps(v + shuffle(concat(splat(0, TYPE, ELEMENTS), v), EARLIER))
