"""The operator in `tensors/transpose.py`, beside peers and at edge cases."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane._operators.common.example_data import random_tensor

pytestmark = pytest.mark.usefixtures("on_reference")


@pytest.mark.parametrize(("shape", "row_axis"), [((2, 3), 0), ((2, 3, 4), 0), ((2, 3, 4, 5), 1)])
def test_by_default_rows_and_columns_swap(shape, row_axis):
    src = random_tensor(np.random.default_rng(0), *shape)
    assert_array_equal(al.transpose(src), src.swapaxes(row_axis, row_axis + 1))


@pytest.mark.parametrize(("ndim", "axes"), [(2, (0, 0)), (2, (0, 2)), (2, (0,)), (2, 1), (1, None)])
def test_axes_must_be_a_permutation(ndim, axes):
    with pytest.raises(al.ValidationError, match=f"an order of the {ndim} axes"):
        al.transpose(np.zeros((2,) * ndim, np.uint8), axes)


@pytest.mark.parametrize(("shape", "dtype"), [((3001, 40), "float32"), ((90_001, 3), "uint8"), ((3, 200_001), "int16")])
def test_threads_share_a_few_long_rows(shape, dtype):
    src = np.random.default_rng(0).integers(0, 200, shape).astype(dtype)
    al.set_num_threads(4)
    for view in (src.T, src[::-1], src[:, ::-1], src[1:, 1:], np.broadcast_to(src[:1], shape)):
        assert np.array_equal(al.copy(view), view)
