import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.masks import MASKS
from support.photos import GREY, REAL, RGB


def by_opencv(image, seed, below, above, mask, relative_to, connectivity):
    flags = connectivity | 255 << 8 | cv2.FLOODFILL_MASK_ONLY | cv2.FLOODFILL_FIXED_RANGE * (relative_to == "seed")
    padded = np.pad(mask, 1)
    cv2.floodFill(image.copy(), padded, seed, 0, (below,) * 3, (above,) * 3, flags)
    return (padded[1:-1, 1:-1] == 255) * np.uint8(255)


@pytest.mark.parametrize("photo", [GREY, RGB, REAL], ids=["grey", "RGB", "float32"])
@pytest.mark.parametrize(
    ("relative_to", "below", "above"), [("neighbor", 3, 3), ("neighbor", 2, 5.5), ("seed", 30, 20)]
)
@pytest.mark.parametrize("connectivity", [4, 8])
def test_photos_as_opencv(photo, relative_to, below, above, connectivity, tracing_target):
    mask = np.zeros(photo.shape[:2], np.uint8)
    mask[20, 5:] = mask[40:90, 310] = 1
    for seed in ((320, 60), (0, 0), (150, 200)):
        got = al.flood_fill(photo, seed, below, above, mask, relative_to=relative_to, connectivity=connectivity)
        assert got.any()
        assert_array_equal(got, by_opencv(photo, seed, below, above, mask, relative_to, connectivity))


@MASKS
def test_masks_as_opencv(mask, tracing_target):
    expected = by_opencv(mask, (0, 0), 0, 0, np.zeros_like(mask), "neighbor", 8)
    assert_array_equal(al.flood_fill(mask, (0, 0), connectivity=8), expected)


def test_a_masked_seed_fills_nothing(tracing_target):
    assert not al.flood_fill(GREY, (5, 5), 255, mask=GREY >= 0).any()


def test_a_seed_outside_the_image_is_refused():
    with pytest.raises(al.ValidationError, match=r"seed: expected \(x, y\) in an image of 301 × 337"):
        al.flood_fill(GREY, (5, 301))
