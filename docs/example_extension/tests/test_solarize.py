"""Run these with `pytest --anylane-targets all`, and on older CPUs with `anylane matrix -m pytest`."""

import numpy as np
import pytest
from anylane_solarize import solarize

import anylane as al
from anylane.testing import check


@pytest.fixture(autouse=True)
def _not_on_gles():
    if al.current_target() == "gles":
        pytest.skip("solarize has no OpenGL ES kernel")


def test_only_pixels_above_the_level_are_inverted():
    assert solarize(np.uint8([[0, 100, 101, 255]]), level=100).tolist() == [[0, 100, 154, 0]]


@pytest.mark.parametrize("width", [1, 63, 64, 65])  # around the end of a vector
def test_the_kernel_equals_the_reference(width):
    image = np.random.default_rng(0).integers(0, 256, (5, width), np.uint8)
    check(solarize, image, level=100, targets=[al.current_target()])
