"""The operators in `detection/ctc.py`, beside their peers and at their edge cases."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane._operators.common.example_data import random_tensor


@pytest.mark.parametrize("merge", [False, True])
def test_ctc_greedy_decode(openvino, rng, merge):
    scores, lengths = random_tensor(rng, 3, 40, 4), np.int32([40, 1, 23])
    for got, expected in zip(
        al.ctc_greedy_decode(scores, lengths, merge=merge),
        openvino("ctc_greedy_decoder_seq_len", scores, lengths, merge_repeated=merge),
        strict=True,
    ):
        assert_array_equal(got, expected)
