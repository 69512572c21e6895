"""The operators in `features/match_template.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import GREY, PHOTOS, assert_near


@PHOTOS
@pytest.mark.parametrize("method", ["sqdiff", "ccorr", "ccoeff", "sqdiff_normed", "ccorr_normed", "ccoeff_normed"])
def test_template_matching(photo, method):
    photo = np.maximum(photo, 20) + np.indices(photo.shape).sum(0).astype(np.uint8) % 2 * (photo < 250)  # nowhere flat
    template = photo[90:131, 120:187]
    scores, expected = (
        al.match_template(photo, template, method=method),
        cv2.matchTemplate(photo, template, getattr(cv2, f"TM_{method.upper()}")),
    )
    assert_near(scores, expected, 3e-3 if "normed" in method else 1e-6 * (template.astype(float) ** 2).sum())
    if method.startswith("sqdiff") or method.endswith("normed"):
        assert scores[90, 120] == (0 if method.startswith("sqdiff") else 1)


def test_correlations_stay_exact_at_the_largest_template():
    rng = np.random.default_rng(0)
    src, template = (255 - (rng.random(shape) < 0.01).astype(np.uint8) for shape in ((514, 515), (512, 512)))
    for method in ("sqdiff", "ccoeff"):
        assert_array_equal(
            *(al.match_template(src, template, method=method, target=name) for name in ("cpu", "reference"))
        )


def test_absolute_differences():
    template, windows = GREY[90:99, 120:131], np.lib.stride_tricks.sliding_window_view(GREY[:120, :150], (9, 11))
    expected = [[cv2.norm(window, template, cv2.NORM_L1) for window in row] for row in windows]
    assert_array_equal(al.match_template(GREY[:120, :150], template, method="absdiff"), expected)
