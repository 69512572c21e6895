"""The operators in `nn/im2col.py`, beside their peers and at their edge cases."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane._operators.common.example_data import random_tensor

pytestmark = pytest.mark.usefixtures("on_reference")


def test_im2col_agrees_with_numpy():
    src = random_tensor(np.random.default_rng(0), 2, 3, 6, 7)
    windows = sliding_window_view(src, (2, 3), (2, 3))[:, :, ::2]
    assert_array_equal(al.im2col(src, (2, 3), stride=(2, 1)), windows.transpose(0, 1, 4, 5, 2, 3).reshape(2, 18, 15))


def test_col2im_is_the_adjoint_of_im2col():
    rng = np.random.default_rng(1)
    options = {"stride": (2, 1), "padding": 1, "dilation": (1, 2)}
    x = random_tensor(rng, 1, 2, 6, 7)
    columns = al.im2col(x, 3, **options)
    y = random_tensor(rng, *columns.shape)
    assert_allclose(np.vdot(columns, y), np.vdot(x, al.col2im(y, (6, 7), 3, **options)), atol=1e-4)
