import numpy as np
import pytest

import anylane as al


@pytest.mark.usefixtures("on_reference")
@pytest.mark.parametrize("count_padding", [False, True])
def test_it_is_the_nearest_to_the_real_mean(count_padding):
    src = np.random.default_rng(0).integers(0, 256, (1, 2, 9, 8), np.uint8)
    options = {"stride": 2, "padding": 1, "ceil_mode": True, "count_padding": count_padding}
    exact = al.average_pool(np.float32(src) - 60, 3, **options) * 0.9 + 80
    assert (
        np.abs(al.quantized_average_pool(src, 3, 0.9, src_zero_point=60, zero_point=80, **options) - exact).max()
        <= 0.5001
    )


def test_a_window_whose_sum_could_round_is_refused():
    assert "2**16 taps" in al.quantized_average_pool.validate(al.Spec((1, 1, 300, 300), "uint8"), 300).reason
