import cv2
import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_array_equal

import anylane as al
from support.masks import MASKS, checkerboard


@MASKS
@pytest.mark.parametrize("connectivity", [4, 8])
def test_raster_order_is_scipy_s(mask, connectivity, tracing_target):
    expected, count = scipy.ndimage.label(mask, np.ones((3, 3)) if connectivity == 8 else None)
    labels, found = al.connected_components(mask, connectivity)
    assert_array_equal(labels, expected)
    assert found == count


@MASKS
@pytest.mark.parametrize(("connectivity", "order"), [(4, "raster"), (8, "blocks")])
def test_labels_and_statistics_are_opencv_s(mask, connectivity, order, tracing_target):
    count, expected, table, centres = cv2.connectedComponentsWithStats(mask, connectivity=connectivity)
    labels, found = al.connected_components(mask, connectivity, order=order)
    boxes, areas, centroids, measured = al.region_statistics(labels)
    assert_array_equal(labels, expected)
    assert found + 1 == measured == count
    assert_array_equal(np.column_stack([boxes, areas]), table * (table[:, 4:] > 0))
    assert_array_equal(centroids, centres)


def test_sums_of_coordinates_pass_32_bits(tracing_target):
    labels = np.zeros((3, 200_000), np.int32)
    labels[1, 7] = 1
    centroids = al.region_statistics(labels)[2]
    assert centroids[0, 0] == (3 * sum(range(200_000)) - 7) / (labels.size - 1)


def test_lists_grow_to_hold_every_label():
    labels, count = al.connected_components(checkerboard(100, 100), 4)
    assert count == 5000
    assert al.region_statistics(labels)[1].tolist() == [5000] + [1] * 5000


def test_an_absurd_label_is_refused():
    with pytest.raises(al.ValidationError, match="a list holds at most"):
        al.region_statistics(np.int32([[2**31 - 1]]))
