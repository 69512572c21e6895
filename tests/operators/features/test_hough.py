import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import GREY

EDGES = {
    "photo": cv2.Canny(GREY[130:, 100:], 200, 400),
    "empty": np.zeros((9, 9), np.uint8),
    "full": np.ones((12, 40), np.uint8),
    "one pixel": np.ones((1, 1), np.uint8),
}
IMAGES = pytest.mark.parametrize("edges", EDGES.values(), ids=list(EDGES))
STEPS = pytest.mark.parametrize(("rho", "theta"), [(1, np.pi / 180), (2.5, 0.05)])


def rows(result, columns):
    return np.zeros((0, columns)) if result is None else result.reshape(-1, columns)


@IMAGES
@STEPS
@pytest.mark.parametrize("theta_range", [(0, np.pi), (0.5, 2)])
def test_lines_are_opencv_s(edges, rho, theta, theta_range, tracing_target):
    lines, votes, count = al.hough_lines(edges, 15, rho_step=rho, theta_step=theta, theta_range=theta_range)
    expected = cv2.HoughLinesWithAccumulator(edges, rho, theta, 15, min_theta=theta_range[0], max_theta=theta_range[1])
    assert_array_equal(np.column_stack([lines, votes]), rows(expected, 3))
    assert count == len(lines)


@IMAGES
@STEPS
@pytest.mark.parametrize(("min_length", "max_gap"), [(0, 0), (15, 3)])
def test_segments_are_opencv_s(edges, rho, theta, min_length, max_gap, tracing_target):
    segments, count = al.hough_segments(
        edges, 20, min_length=min_length, max_gap=max_gap, rho_step=rho, theta_step=theta
    )
    assert_array_equal(segments, rows(cv2.HoughLinesP(edges, rho, theta, 20, None, min_length, max_gap), 4))
    assert count == len(segments)
