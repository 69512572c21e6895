"""Inputs that have broken similar libraries, with answers worked out by hand. Each runs on every target."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al

INTERPOLATIONS = ["nearest", "bilinear", "bicubic"]
HOSTILE = [np.nan, np.inf, -np.inf, 3e9, -3e9]


def along_a_row(values, dtype, xs, **options):
    x = np.array([xs], np.float32)
    return al.remap(np.array([values], dtype), x, np.zeros_like(x), **options)[0].tolist()


def identity(height, width):
    return np.indices((height, width), np.float32)[::-1]


def test_coordinates_beyond_int16(target):
    assert along_a_row(np.arange(40000), "float32", [39998.5]) == [39998.5]


@pytest.mark.parametrize("channels", [1, 3])
def test_an_image_wider_than_fixed_point_positions(target, channels):
    src = np.random.default_rng(0).integers(0, 256, (4, 70000, channels), np.uint8)
    x, y = identity(2, 69999)
    expected = (src[:2, :-1].astype(int) + src[:2, 1:] + 1) // 2
    assert_array_equal(al.remap(src, x + 0.5, y), expected)


def test_positions_are_not_snapped(target):
    assert along_a_row([0, 1000], "float32", [0.01]) == [10]
    assert along_a_row([0, 60000], "uint16", [0.001]) == [60]
    assert along_a_row([0, 255], "uint8", [0.01]) == [3]


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.compiles_much
def test_hostile_coordinates(target, dtype, interpolation):
    src, wild, tame = np.full((40, 40), 200, dtype), np.float32([HOSTILE * 20]), np.full((1, 100), 5.3, np.float32)
    for maps in ((wild, tame), (tame, wild), (wild, wild), (wild[:, :5], tame[:, :5])):
        assert (al.remap(src, *maps, interpolation=interpolation, border_value=9) == 9).all()
    # Under the other modes, NaN counts as far to the left.
    assert along_a_row([1, 2, 3], dtype, HOSTILE, interpolation=interpolation, border="replicate") == [1, 3, 1, 3, 1]


def test_out_may_be_the_input(target):
    row, (x, y) = np.array([[1, 2, 3, 4]], np.uint8), identity(1, 4)
    assert al.remap(row, x - 1, y, out=row).tolist() == [[0, 1, 2, 3]]


def test_out_may_overlap_any_input(target):
    rng = np.random.default_rng(0)
    canvas, (x, y) = rng.random((90, 90), np.float32), identity(60, 70)
    expected = al.remap(canvas, x + 0.5, y)
    assert_array_equal(al.remap(canvas, x + 0.5, y, out=canvas[80:20:-1, 10:80]), expected)
    expected = al.remap(canvas, x, y)
    assert_array_equal(al.remap(canvas, x, y, out=x), expected)
    expected = al.gemm(canvas, canvas, canvas)
    assert_array_equal(al.gemm(canvas, canvas, canvas, out=canvas), expected)


def test_samplings(target):
    tens, pair = np.arange(10, 80, 10, dtype=np.uint8)[None], np.array([[0, 12]], np.uint8)
    assert al.resize(tens, (1, 3), interpolation="nearest").tolist() == [[20, 40, 60]]
    assert al.resize(tens, (1, 3), interpolation="nearest", sampling="top_left").tolist() == [[10, 30, 50]]
    assert al.resize(pair, (1, 4)).tolist() == [[0, 3, 9, 12]]
    assert al.resize(pair, (1, 4), sampling="align_corners").tolist() == [[0, 4, 8, 12]]


@pytest.mark.parametrize("channels", [5, 129, 513])
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.compiles_much
def test_identity_with_many_channels(target, interpolation, channels):
    src = np.random.default_rng(0).integers(0, 256, (6, 41, channels), np.uint8)
    assert_array_equal(al.remap(src, *identity(6, 41), interpolation=interpolation), src)
    assert_array_equal(al.resize(src, (6, 41), interpolation=interpolation), src)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_a_nan_of_weight_zero_does_not_spread(target, interpolation):
    src = np.random.default_rng(0).choice(np.float32([1, 2, np.nan, np.inf]), (9, 70))
    assert_array_equal(al.remap(src, *identity(9, 70), interpolation=interpolation, border_value=np.nan), src)
    assert_array_equal(al.resize(src, (9, 70), interpolation=interpolation), src)


def _read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[::-1, ::-1],
        lambda a: np.tile(a, (2, 3))[::2, ::3],
        np.asfortranarray,
        lambda a: np.broadcast_to(a[:1], a.shape),
        lambda a: np.broadcast_to(a[:, :1], a.shape),
        _read_only,
        lambda a: a.astype(a.dtype.newbyteorder()),
    ],
    ids=["reversed", "stepped", "fortran", "broadcast row", "broadcast column", "read-only", "byte-swapped"],
)
def test_views_give_what_their_copies_give(target, view):
    views = [view(a) for a in np.random.default_rng(0).uniform(0, 40, (3, 41, 41)).astype(np.float32)]
    copies = [np.array(each, np.float32, order="C") for each in views]
    assert_array_equal(al.remap(*views), al.remap(*copies))
    assert_array_equal(al.resize(views[0], (17, 50)), al.resize(copies[0], (17, 50)))
    assert_array_equal(al.gemm(*views), al.gemm(*copies))


def test_rows_more_than_two_gigabytes_apart(target):
    memory = np.zeros(5 * 2**30 + 64, np.uint8)  # only the touched pages are real
    src = np.lib.stride_tricks.as_strided(memory, (6, 64), (2**30, 1))
    src[...] = np.random.default_rng(0).integers(0, 256, src.shape)
    x, y = identity(6, 64) + 0.25
    assert_array_equal(al.remap(src, x, y), al.remap(src.copy(), x, y))
    assert_array_equal(al.resize(src, (4, 40)), al.resize(src.copy(), (4, 40)))


def test_the_largest_area_factor_keeps_its_accuracy(target):
    src = np.full((1, 16384 * 2 - 1), 255, np.uint8)
    assert al.resize(src, (1, 2), interpolation="area").tolist() == [[255, 255]]


def test_empty_results(target):
    none, src = np.zeros((0, 5), np.float32), np.ones((3, 3, 2), np.uint8)
    assert al.remap(src, none, none).shape == (0, 5, 2)
    assert al.resize(src, (4, 0), interpolation="area").shape == (4, 0, 2)
    assert al.resize(np.zeros((0, 3, 3, 1), np.uint8), (4, 4)).shape == (0, 4, 4, 1)
    assert al.gemm(none, np.ones((5, 2), np.float32)).shape == (0, 2)
    assert al.gemm(none.T, none, np.float32(3), beta=2).tolist() == [[6] * 5] * 5


@pytest.mark.compiles_much
def test_the_largest_template_and_boxes_do_not_overflow(target):
    white = np.full((512, 512), 255, np.uint8)
    for method, src, score in (("ccorr", white, 255**2), ("sqdiff", ~white, 255**2), ("absdiff", ~white, 255)):
        assert al.match_template(src, white, method=method).tolist() == [[score * white.size]]
    assert (al.box_blur(white[:2, :40], 1023) == 255).all()
    for value in (-32768, 32767):
        assert (al.box_blur(np.full((2, 40), value, np.int16), (151, 217)) == value).all()
