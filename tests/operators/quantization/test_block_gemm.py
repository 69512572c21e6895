import numpy as np
import pytest

import anylane as al
from anylane.onnx import InferenceSession
from support.networks import Net, peer


@pytest.mark.parametrize(("bits", "k", "has_zero_points"), [(4, 96, True), (4, 70, False), (8, 64, True)])
def test_it_agrees_with_onnx_runtime(bits, k, has_zero_points):
    rng, net, blocks = np.random.default_rng(0), Net(), -(-k // 32)
    x, weights = rng.standard_normal((3, k), np.float32), rng.integers(0, 256, (12, blocks, 4 * bits), np.uint8)
    arrays = [weights, rng.random(12 * blocks, np.float32)]
    if has_zero_points:
        arrays.append(rng.integers(0, 256, 12 * -(-blocks * bits // 8), np.uint8))
    y = net.MatMulNBits(net.input("x", x.shape), *arrays, K=k, N=12, bits=bits, block_size=32, domain="com.microsoft")
    session, (expected,) = InferenceSession(net.model(y), target="reference"), peer(net.model(y), {"x": x})
    np.testing.assert_allclose(session.run(None, {"x": x})[0], expected, atol=1e-5 * np.abs(expected).max())


def test_a_row_must_have_the_weights_blocks():
    weights, scales = al.Spec((4, 2, 16), "uint8"), al.Spec((4, 2), "float32")
    assert "rows of 2 blocks" in al.block_quantized_gemm.validate(al.Spec((65,), "float32"), weights, scales).reason
