import numpy as np
import pytest
import skimage.feature
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import GREY


def skimage_bits(radius):
    """scikit-image's eight points go anticlockwise from the right. At these radii, half of them fall on pixels."""
    codes = skimage.feature.local_binary_pattern(GREY, 8, radius).astype(np.uint8)
    return np.unpackbits(codes[None], 0, bitorder="little")


def test_plain_and_uniform_codes_from_scikit_image_s_bits():
    sides, corners = skimage_bits(1), skimage_bits(2**0.5)
    bits = np.stack([(corners if k % 2 else sides)[k] for k in (3, 2, 1, 0, 7, 6, 5, 4)])
    plain, uniform = (al.local_binary_pattern(GREY, method, border="constant") for method in ("plain", "uniform"))
    assert_array_equal(plain, np.packbits(bits, 0, bitorder="little")[0])
    assert_array_equal(uniform, np.where((bits != np.roll(bits, 1, 0)).sum(0) > 2, 9, bits.sum(0)))


@pytest.mark.parametrize(("corner", "code"), [(6, 255), (7, 1)])
def test_modified_codes_compare_with_the_mean(corner, code):
    image = np.zeros((5, 5), np.uint8)
    image[0, 0], image[1:4, 1:4] = corner, 200
    assert al.local_binary_pattern(image, "modified")[2, 2] == code
