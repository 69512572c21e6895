import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane.onnx import InferenceSession
from support.networks import Net

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("features", ["", "ssse3,avxvnni,avx512vnni,amx-int8,dotprod,i8mm", "amx-int8,i8mm"])
def test_extreme_values_do_not_saturate(target, features, monkeypatch):
    monkeypatch.setenv("ANYLANE_DISABLE_FEATURES", features)
    for a, b, total in ((np.uint8(255), np.int8(127), 2_072_640), (np.uint8(255), np.int8(-128), -2_088_960)):
        plan = al.quantized_gemm.configure(al.Spec((9, 64), "uint8"), np.full((64, 40), b))
        assert (plan(np.full((9, 64), a)) == total).all()


def test_it_is_the_product_of_the_centred_integers():
    a, b, zeros = (RNG.integers(0, 256, shape, np.uint8) for shape in ((2, 5, 300), (300, 17), 17))
    assert_array_equal(
        al.quantized_gemm(a, b, a_zero_point=9, b_zero_point=zeros), (a.astype(int) - 9) @ (b.astype(int) - zeros)
    )


def test_sums_beyond_int32_wrap():
    a, b = np.full((1, 70_000), 255, np.uint8), np.full((70_000, 1), 127, np.int8)
    assert al.quantized_gemm(a, b).item() == 70_000 * 255 * 127 - 2**32


def test_a_scale_needs_a_result_that_can_hold_it():
    a = al.Spec((2, 2), "uint8")
    assert "to go with a scale" in al.quantized_gemm.validate(a, a, scale=0.5).reason
    assert "bias: expected int32" in al.quantized_gemm.validate(a, a, al.Spec((2,), "float32"), dtype="int8").reason


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_weights_that_packing_replaced_come_back_for_a_pickle(dtype):
    net, a, b = Net(), RNG.integers(0, 256, (3, 130), np.uint8), RNG.integers(0, 256, (130, 150), np.uint8).view(dtype)
    session = InferenceSession(net.model(net.MatMulInteger(net.input("a", a.shape, "uint8"), b)))
    assert_array_equal(pickle.loads(pickle.dumps(session)).run(None, {"a": a})[0], a.astype(int) @ b)
