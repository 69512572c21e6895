import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.masks import MASKS

COLOR = (10, 300, 29.6)


def blank():
    return np.zeros((40, 50, 3), np.uint8)


def random_polygons(low, high):
    rng = np.random.default_rng(0)
    return [rng.integers(low, high, (index % 5 + 2, 2)).astype(np.int32) for index in range(30)]


PLACES = pytest.mark.parametrize(
    "polygons", [random_polygons(5, 35), random_polygons(-30, 80)], ids=["inside", "clipped"]
)


@PLACES
@pytest.mark.parametrize("thickness", [1, 2, 5])
def test_outlines(polygons, thickness):
    for radius, polygon in enumerate(polygons):
        a, b = map(tuple, polygon[:2].tolist())
        closed = radius % 2 == 0
        for got, expected in (
            (al.draw_line(blank(), a, b, COLOR, thickness), cv2.line(blank(), a, b, COLOR, thickness)),
            (al.draw_rectangle(blank(), a, b, COLOR, thickness), cv2.rectangle(blank(), a, b, COLOR, thickness)),
            (al.draw_circle(blank(), a, radius, COLOR, thickness), cv2.circle(blank(), a, radius, COLOR, thickness)),
            (
                al.draw_polygons(blank(), polygon, COLOR, thickness, closed=closed),
                cv2.polylines(blank(), [polygon], closed, COLOR, thickness),
            ),
        ):
            assert_array_equal(got, expected)


@PLACES
def test_fills(polygons):
    for radius, polygon in enumerate(polygons):
        a, b = map(tuple, polygon[:2].tolist())
        pair, hull = [polygon, polygons[radius - 1]], cv2.convexHull(polygon)
        for got, expected in (
            (al.fill_polygons(blank(), pair, COLOR), cv2.fillPoly(blank(), pair, COLOR)),
            (al.fill_convex_polygon(blank(), hull, COLOR), cv2.fillConvexPoly(blank(), hull, COLOR)),
            (al.draw_rectangle(blank(), a, b, COLOR, filled=True), cv2.rectangle(blank(), a, b, COLOR, -1)),
            (al.draw_circle(blank(), a, radius, COLOR, filled=True), cv2.circle(blank(), a, radius, COLOR, -1)),
        ):
            assert_array_equal(got, expected)


@MASKS
def test_contours(mask):
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    assert_array_equal(al.fill_polygons(np.zeros(mask.shape, bool), contours, True), mask != 0)
    expected = cv2.drawContours(np.zeros_like(mask), contours, -1, 1, 2)
    assert_array_equal(al.draw_polygons(np.zeros_like(mask), contours, 1, 2), expected)


def test_a_view_is_drawn_into_and_nothing_around_it():
    whole, far = np.zeros((12, 12), np.float32), 2**22
    al.fill_polygons(whole[9:1:-1, 2:10:2], [[-far, -far], [far, -far], [0, far]], 0.5)
    al.draw_circle(whole[:1, :1], (far, 0), far, 2)
    assert whole.sum() == whole[2:10, 2:10:2].sum() + whole[0, 0] == 18


def test_an_image_that_cannot_be_written_is_refused():
    with pytest.raises(al.ValidationError, match="draw_line: image: expected an array that can be written"):
        al.draw_line(np.broadcast_to(np.uint8(0), (4, 4)), (0, 0), (1, 1), 1)
