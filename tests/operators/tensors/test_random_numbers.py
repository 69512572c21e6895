"""Random numbers have their distribution, and do not repeat along an axis or from seed to seed."""

import numpy as np
import pytest
from scipy import stats

import anylane as al


@pytest.mark.parametrize(("distribution", "expected"), [("uniform", stats.uniform), ("normal", stats.norm)])
def test_the_distribution(distribution, expected):
    first, second = (
        al.random_numbers((300, 300), seed=n, distribution=distribution, target="reference") for n in (1, 2)
    )
    assert stats.kstest(first.ravel(), expected.cdf).pvalue > 0.001
    for other in (second, first.T, np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.02
