"""The operator in `tensors/top_k.py`, beside its peer and at its edge cases."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane._operators.tensors import top_k


@pytest.mark.parametrize("k", [1, 1024, 1025, 3000, 5000])
def test_top_k_across_segments_and_merges(target, monkeypatch, k):
    monkeypatch.setattr(top_k, "_SEGMENT_HEAP_LEVELS", 3001)
    src = np.random.default_rng(k).integers(-300, 300, (2, 5000)).astype(np.float32)
    order = np.argsort(-src, kind="stable")[:, :k]
    values, indices = al.top_k.configure(al.Spec(src.shape, "float32"), k)(src)
    assert_array_equal(values, np.take_along_axis(src, order, 1), strict=True)
    assert_array_equal(indices, order, strict=True)
