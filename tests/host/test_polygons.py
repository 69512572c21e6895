import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from support.shapes import CONTOURS, POLYGONS


def test_measures():
    for polygon in POLYGONS:
        assert al.polygon_area(polygon, signed=True) == pytest.approx(cv2.contourArea(polygon, True), rel=1e-12)
        assert al.polygon_area(polygon) >= 0
        assert al.bounding_box(polygon) == cv2.boundingRect(polygon)
        for closed in (False, True):
            assert al.arc_length(polygon, closed=closed) == pytest.approx(cv2.arcLength(polygon, closed), rel=1e-6)
        for point in (polygon[0, 0].tolist(), polygon.mean((0, 1)).round().tolist(), (15.5, 12)):
            expected = cv2.pointPolygonTest(polygon, point, True)
            assert al.distance_to_polygon(polygon, point) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("reverse", [False, True])
def test_hulls(reverse):
    for polygon in POLYGONS:
        expected = cv2.convexHull(polygon, clockwise=reverse)
        hull = al.convex_hull(polygon, reverse=reverse)
        assert_array_equal(polygon[al.convex_hull(polygon, reverse=reverse, return_indices=True)], hull)
        if len(np.unique(polygon, axis=0)) < len(polygon):  # The start depends on which of two equal points is taken.
            hull = np.roll(hull, -hull.tolist().index(expected[0].tolist()), 0)
        assert_array_equal(hull, expected, strict=True)


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("tolerance", [0, 1, 4.5])
def test_simplification(closed, tolerance):
    for polygon in POLYGONS:
        expected = cv2.approxPolyDP(polygon, tolerance, closed)
        assert_array_equal(al.simplify_polygon(polygon, tolerance, closed=closed), expected, strict=True)


def test_rectangles_and_circles():
    for polygon in POLYGONS:
        rectangle, expected = al.minimum_rectangle(polygon), cv2.minAreaRect(polygon)
        assert np.prod(rectangle[1]) == pytest.approx(np.prod(expected[1]), rel=1e-5, abs=1e-6)
        corners = al.rectangle_corners(rectangle)
        assert min(al.distance_to_polygon(corners, point) for point in al.convex_hull(polygon)) > -1e-3
        assert_allclose(al.rectangle_corners(expected), cv2.boxPoints(expected), atol=1e-3)
        assert_allclose(np.hstack(al.minimum_circle(polygon)), np.hstack(cv2.minEnclosingCircle(polygon)), atol=0.01)


def test_rectangles_of_contours_have_opencv_s_angle():
    for contour in CONTOURS:
        assert_allclose(np.hstack(al.minimum_rectangle(contour)), np.hstack(cv2.minAreaRect(contour)), atol=1e-3)


def test_moments():
    orders = [(p, q) for p in range(4) for q in range(4 - p)]
    for contour in CONTOURS:
        raw, expected = al.polygon_moments(contour), cv2.moments(contour)
        kinds = {"m": raw, "mu": al.central_moments(raw), "nu": al.central_moments(raw, normalize=True)}
        got = {f"{kind}{p}{q}": values[p, q] for kind, values in kinds.items() for p, q in orders}
        assert {name: got[name] for name in expected} == pytest.approx(expected, rel=1e-6, abs=1e-4)
        assert_allclose(al.hu_moments(raw), cv2.HuMoments(expected).ravel(), rtol=1e-6, atol=1e-7)


def test_no_points():
    none = np.zeros((0, 1, 2), np.int32)
    assert (al.polygon_area(none), al.arc_length(none), al.bounding_box([])) == (0, 0, (0, 0, 0, 0))
    assert al.convex_hull(none).shape == al.simplify_polygon(none, 1).shape == none.shape
    assert not al.polygon_moments(none).any()
    with pytest.raises(al.ValidationError, match="minimum_rectangle: points: expected at least 1 point, got 0"):
        al.minimum_rectangle(none)
