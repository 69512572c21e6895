"""The operators in `linalg/gemm.py`, beside their peers and at their edge cases."""

import itertools

import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
from numpy.testing import assert_array_equal

import anylane as al
from anylane._operators.linalg import _gemm_cpu


@pytest.mark.parametrize(("trans_a", "trans_b"), list(itertools.product((False, True), repeat=2)))
@pytest.mark.usefixtures("on_reference")
def test_gemm_agrees_with_blas(trans_a, trans_b):
    rng = np.random.default_rng(3)
    a = rng.random((19, 13) if trans_a else (13, 19), np.float32)
    b = rng.random((4, 17, 19) if trans_b else (4, 19, 17), np.float32)
    c = rng.random((13, 17), np.float32)
    got = al.gemm(a, b, c, alpha=0.5, beta=-2, trans_a=trans_a, trans_b=trans_b)
    peer = [scipy.linalg.blas.dgemm(0.5, a, each, -2, c, trans_a, trans_b) for each in b]
    np.testing.assert_allclose(got, peer, rtol=1e-7)


def test_beta_zero_does_not_read_c(target):
    ones = np.ones((3, 3), np.float32)
    assert (al.gemm(ones, ones, ones * np.nan, beta=0) == 3).all()


@pytest.mark.parametrize("rows", [2, 19])
def test_gemm_gives_the_same_bits_in_several_steps(target, monkeypatch, rows):
    rng = np.random.default_rng(0)
    a, b, c = (rng.standard_normal(shape, np.float32) for shape in ((rows, 1501), (1501, 37), (rows, 37)))
    whole = al.gemm(a, b, c, alpha=0.3, beta=2)
    monkeypatch.setattr(_gemm_cpu, "_MAX_ITEM_NANOSECONDS", 999)
    assert_array_equal(al.gemm.configure(a, al.Spec(b.shape, "float32"), c, alpha=0.3, beta=2)(b), whole)
