"""The tables that ORB samples a corner's surroundings with."""

import functools
import random

import numpy as np

from ...cpu_variants.features.orb import DISC_WIDTH, RADIUS, TESTS

_SIDEWAYS_SPREAD = 2  # How far a test's points may be apart along the corner's direction,
_LENGTHS = (4, 14)  # and how far they are across it.
_MIN_SEPARATION = 5  # The sum of the differences of two tests' coordinates.


@functools.cache
def disc_weights() -> np.ndarray:
    """Returns int16 `(rows, 2, DISC_WIDTH)`: each pixel's x and y from the centre, or 0 outside the disc."""
    y, x = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : DISC_WIDTH - RADIUS]
    is_inside = x * x + y * y <= RADIUS * (RADIUS + 1)
    return np.stack([x * is_inside, y * is_inside], 1).astype(np.int16)


@functools.cache
def sampling_pattern() -> np.ndarray:
    """Returns float32 `(4, TESTS)`: x and y of each test's first point, and of its second. x is the corner's direction.

    A patch is brighter in that direction by definition, so a test along it would mostly have one outcome. These lie
    across it, and are drawn evenly over the disc, none close to another. Stored descriptors depend on all this.
    """
    generator = random.Random(0)  # Python promises that `random()` gives the same numbers in every version.

    def draw(low: int, high: int) -> int:
        return low + int(generator.random() * (high - low + 1))

    tests = np.zeros((0, 4), np.int64)
    while len(tests) < TESTS:
        x, y = draw(-RADIUS, RADIUS), draw(-RADIUS, RADIUS)
        test = x, y, x + draw(-_SIDEWAYS_SPREAD, _SIDEWAYS_SPREAD), y + draw(*_LENGTHS)
        is_inside = max(x * x + y * y, test[2] ** 2 + test[3] ** 2) <= RADIUS**2
        if is_inside and (np.abs(tests - test).sum(1) >= _MIN_SEPARATION).all():
            tests = np.vstack([tests, test])
    return np.ascontiguousarray(tests.T, np.float32)
