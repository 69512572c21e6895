"""The operator in `nn/dropout.py`, at its edge cases."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al

pytestmark = pytest.mark.usefixtures("on_reference")

ONES = np.ones((100, 100), np.float32)


def test_dropout_drops_its_ratio_and_scales_the_rest():
    values, kept = al.dropout(ONES, 0.75, seed=3)
    assert abs(kept.mean() - 0.25) < 0.02
    assert_array_equal(values, 4 * kept)


def test_seeds_give_independent_masks():
    first, second = (al.dropout(ONES, seed=seed)[1] for seed in (1, 2**32 + 1))
    assert abs((first == second).mean() - 0.5) < 0.02


def test_a_ratio_of_zero_keeps_all_and_one_is_refused():
    assert al.dropout(ONES, 0)[1].all()
    with pytest.raises(al.ValidationError, match="less than 1"):
        al.dropout(ONES, 1)
