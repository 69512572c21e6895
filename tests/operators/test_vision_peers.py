"""The vision operators beside OpenCV and scikit-image, on real photos. docs/vision.md lists where they differ."""

import itertools

import cv2
import numpy as np
import pytest
import skimage.data
import skimage.feature
import skimage.transform
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import anylane as al

RGB = skimage.data.astronaut()[20:318, 90:424].copy()  # 298 by 334
GREY = skimage.data.camera()[50:351, 100:437].copy()  # 301 by 337
DEEP, REAL = GREY * np.uint16(251), RGB.astype(np.float32)
PHOTOS = pytest.mark.parametrize("photo", [GREY, RGB], ids=["grey", "RGB"])
BORDERS = {"constant": 0, "replicate": 1, "reflect": 2, "reflect101": 4}
RANDOM = np.random.default_rng(0).normal(0.05, 0.1, (11, 11)).astype(np.float32)


def assert_near(got, expected, distance):
    assert got.shape == expected.shape
    assert np.abs(got.astype(np.float64) - expected).max() <= distance


@PHOTOS
def test_warps(photo):
    turn, tilt = cv2.getRotationMatrix2D((150, 140), 25, 1.2), np.array([[1.1, 0.1, -9], [0.05, 1, 4], [3e-4, 8e-4, 1]])
    assert_near(al.warp_affine(photo, turn, (280, 400)), cv2.warpAffine(photo, turn, (400, 280)), 1)
    backwards = cv2.warpAffine(photo, turn, photo.shape[1::-1], flags=1 | cv2.WARP_INVERSE_MAP, borderMode=2)
    assert_near(al.warp_affine(photo, turn, inverse=True, border="reflect"), backwards, 1)
    assert_near(al.warp_perspective(photo, tilt, (280, 400)), cv2.warpPerspective(photo, tilt, (400, 280)), 1)


@PHOTOS
def test_flips_and_turns(photo):
    for direction, code in (("horizontal", 1), ("vertical", 0), ("both", -1)):
        assert_array_equal(al.flip(photo, direction), cv2.flip(photo, code))
    for degrees, code in ((90, cv2.ROTATE_90_COUNTERCLOCKWISE), (180, cv2.ROTATE_180), (-90, cv2.ROTATE_90_CLOCKWISE)):
        assert_array_equal(al.rotate(photo, degrees), cv2.rotate(photo, code))


@pytest.mark.parametrize("count", [4, 5, 8, 12, 14])
def test_lens_maps(count):
    camera, view = (
        np.array([[300.0, 0, 160], [0, 310, 150], [0, 0, 1]]),
        np.array([[250.0, 0, 170], [0, 250, 140], [0, 0, 1]]),
    )
    lens = np.array(
        [[-0.3, 0.1, 0.01, -0.02, 0.03, 0.05, -0.02, 0.01, 0.004, -0.003, 0.002, 0.005, 0.03, -0.05][:count]]
    )
    turn = cv2.Rodrigues(np.array([0.02, -0.05, 0.1]))[0]
    expected = cv2.initUndistortRectifyMap(camera, lens, turn, view, (334, 298), cv2.CV_32FC1)
    assert_allclose(al.undistort_maps(camera, lens, (298, 334), new_camera=view, rotation=turn), expected, 0, 2e-4)
    undistorted = al.remap(RGB, *al.undistort_maps(camera, lens, (298, 334)))
    assert_near(
        undistorted, cv2.remap(RGB, *cv2.initUndistortRectifyMap(camera, lens, None, camera, (334, 298), 5), 1), 1
    )


@pytest.mark.parametrize("pair", ["rgb gray", "bgr gray", "rgb bgr", "rgb bgra", "rgba gray", "bgra rgb", "gray rgba"])
def test_colours_that_are_not_yuv(pair):
    source, destination = pair.split()
    src = {"gray": GREY, "rgba": np.dstack([RGB, RGB[::-1, :, 0]])}.get(source.replace("bgr", "rgb"), RGB)
    code = getattr(cv2, f"COLOR_{source}2{destination}".upper())
    assert_array_equal(al.convert_color(src, source, destination), cv2.cvtColor(src, code))


def test_grey_from_floats():
    assert_near(al.convert_color(REAL, "bgr", "gray"), cv2.cvtColor(REAL, cv2.COLOR_BGR2GRAY), 1e-4)


@pytest.mark.parametrize("name", ["nv12", "nv21", "i420", "yuyv", "uyvy"])
def test_yuv_is_laid_out_as_in_opencv(name):
    yuv = al.convert_color(RGB, "rgb", name)
    assert_near(al.convert_color(yuv, name, "rgb"), cv2.cvtColor(yuv, getattr(cv2, f"COLOR_YUV2RGB_{name.upper()}")), 1)
    assert_array_equal(
        al.convert_color(yuv, name, "gray"), cv2.cvtColor(yuv, getattr(cv2, f"COLOR_YUV2GRAY_{name.upper()}"))
    )
    planes = [al.extract_channel(yuv, letter, color=name) for letter in "yuv"]
    assert_array_equal(al.combine_channels(planes, color=name), yuv)
    blocky = RGB[::2, ::2].repeat(2, 0).repeat(2, 1)  # so that it does not matter whose chroma is taken
    planar = al.convert_color(al.convert_color(blocky, "rgb", name), name, "i420")
    assert_near(planar, cv2.cvtColor(blocky, cv2.COLOR_RGB2YUV_I420), 1)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(("standard", "red", "blue"), [("bt601", 0.299, 0.114), ("bt709", 0.2126, 0.0722)])
def test_yuv_follows_the_standards(standard, red, blue, full):
    luma = np.array([red, 1 - red - blue, blue])
    matrix = np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
    matrix, offsets = (matrix, [0, 128, 128]) if full else (matrix * [[219], [224], [224]] / 255, [16, 128, 128])
    options, noise = (
        {"standard": standard, "full_range": full},
        np.random.default_rng(0).integers(0, 256, (447, 334), np.uint8),
    )

    real, yuv = (RGB @ matrix.T + offsets), al.convert_color(RGB, "rgb", "nv12", **options)
    assert_near(yuv[:298], real[..., 0], 0.52)
    assert_near(yuv[298:], real[..., 1:].reshape(149, 2, 167, 2, 2).mean((1, 3)).reshape(149, 334).clip(0, 255), 0.52)
    for frame in (yuv, noise):
        chroma = frame[298:].reshape(149, 167, 2).repeat(2, 0).repeat(2, 1)
        rgb = (np.dstack([frame[:298], chroma]) - np.array(offsets)) @ np.linalg.inv(matrix).T
        assert_near(al.convert_color(frame, "nv12", "rgb", **options), rgb.clip(0, 255), 0.58)


def test_channels():
    assert_array_equal([al.extract_channel(RGB, k) for k in range(3)], cv2.split(RGB))
    assert_array_equal(al.combine_channels(cv2.split(RGB)[::-1]), RGB[..., ::-1])


@PHOTOS
@pytest.mark.parametrize("border", BORDERS)
def test_linear_filters(photo, border):
    code = BORDERS[border]
    for size in (3, 5):
        assert_array_equal(
            al.gaussian_blur(photo, size, border=border), cv2.GaussianBlur(photo, (size, size), 0, borderType=code)
        )
    for height, width in ((3, 3), (7, 13), (4, 6), (41, 41)):
        expected = cv2.blur(photo, (width, height), borderType=code)
        assert_near(al.box_blur(photo, (height, width), border=border), expected, 1 - height % 2)
    for kernel in (RANDOM[:3, :3], RANDOM[:6, :5], RANDOM):
        assert_near(
            al.filter2d(photo, kernel, offset=9, border=border),
            cv2.filter2D(photo, -1, kernel, delta=9, borderType=code),
            1,
        )
    expected = cv2.sepFilter2D(photo, cv2.CV_32F, RANDOM[0], RANDOM[1, :4], borderType=code)
    assert_near(al.separable_filter(photo, RANDOM[1, :4], RANDOM[0], dtype="float32", border=border), expected, 1e-4)


@pytest.mark.parametrize(
    ("size", "sigma"), [(7, None), (9, None), (15, None), (31, 6), (31, 0.7), (61, 10), (None, 2.2)]
)
def test_gaussians_are_near_the_real_value(size, sigma):
    side = size or 15  # OpenCV's choice for uint8
    real = cv2.GaussianBlur(RGB.astype(np.float64), (side, side), sigma or 0)
    assert_near(al.gaussian_blur(RGB, size, sigma=sigma), real, 0.75)
    assert_near(al.gaussian_blur(RGB, size, sigma=sigma), cv2.GaussianBlur(RGB, (size or 0, size or 0), sigma or 0), 2)
    assert_near(al.gaussian_blur(REAL, side, sigma=sigma), real, 255 * 2e-6)


@PHOTOS
def test_ranks(photo):
    disc, lopsided = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 7)), np.tri(4, 5, dtype=np.uint8)
    for size in (3, 5, 7, 19):
        assert_array_equal(al.median_blur(photo, size, border="replicate"), cv2.medianBlur(photo, size))
    for mask in (np.ones((3, 3), np.uint8), np.ones((5, 5), np.uint8), np.ones((9, 21), np.uint8), disc):
        assert_array_equal(al.erode(photo, mask), cv2.erode(photo, mask))
        assert_array_equal(al.dilate(photo, mask), cv2.dilate(photo, mask))
    assert_array_equal(al.dilate(photo, lopsided, border="constant"), cv2.dilate(photo, lopsided))
    expected = ndimage.rank_filter(photo, 9, footprint=disc.reshape(7, 9, *[1] * (photo.ndim - 2)), mode="mirror")
    assert_array_equal(al.rank_filter(photo, disc, 9), expected)


def test_peaks():
    smooth = cv2.GaussianBlur(GREY.astype(np.float32), (0, 0), 2)
    expected = skimage.feature.peak_local_max(smooth, footprint=np.ones((5, 5)), exclude_border=False)
    assert set(map(tuple, np.argwhere(al.suppress_non_maxima(smooth, 5) > 0))) == set(map(tuple, expected))


@PHOTOS
@pytest.mark.parametrize(("size", "colour", "space"), [(5, 30, 3), (9, 75, 75), (3, 5, 1)])
def test_bilateral(photo, size, colour, space):
    assert_near(al.bilateral_filter(photo, size, colour, space), cv2.bilateralFilter(photo, size, colour, space), 1)


@pytest.mark.parametrize("photo", [GREY, RGB, REAL], ids=["grey", "RGB", "float32"])
def test_derivatives(photo):
    def both(function, **options):
        return [function(photo, cv2.CV_32F, 1 - k, k, **options) for k in range(2)]

    for size in (3, 5, 7):
        assert_array_equal(al.sobel(photo, size), both(cv2.Sobel, ksize=size))
    assert_array_equal(al.scharr(photo), both(cv2.Scharr))
    assert_array_equal(al.derivative(photo), both(cv2.Sobel, ksize=1))
    for size in (1, 3, 5, 7):
        assert_array_equal(al.laplacian(photo, size), cv2.Laplacian(photo, cv2.CV_32F, ksize=size))


def test_magnitude_and_phase():
    whole, (dx, dy) = al.sobel(GREY), (cv2.Sobel(GREY, cv2.CV_32F, 1 - k, k) for k in range(2))
    assert_allclose(al.magnitude(dx, dy), cv2.magnitude(dx, dy), 1e-6)
    assert_near(al.magnitude(*whole), np.hypot(dx, dy), 0.501)
    assert_near(al.phase(dx, dy, unit="degrees"), cv2.phase(dx, dy, angleInDegrees=True), 0.02)
    real = np.arctan2(dy + 0.0, dx + 0.0, dtype=np.float64) % (2 * np.pi)
    assert_near(al.phase(dx, dy), real, 3e-6)
    assert np.abs((al.phase(*whole, unit="bytes") - real * 128 / np.pi + 128) % 256 - 128).max() < 0.501


@pytest.mark.parametrize("norm", ["l1", "l2"])
@pytest.mark.parametrize(("size", "low", "high"), [(3, 50, 150), (3, 5.5, 300), (5, 500, 2000), (7, 9000, 30000)])
def test_canny(size, low, high, norm):
    expected = cv2.Canny(GREY, low, high, apertureSize=size, L2gradient=norm == "l2")
    assert expected.any()
    assert_array_equal(al.canny(GREY, low, high, size=size, norm=norm), expected)


def test_statistics():
    assert_array_equal(al.histogram(RGB), [cv2.calcHist([RGB], [c], None, [256], [0, 256]).ravel() for c in range(3)])
    assert_array_equal(al.histogram(GREY, 7, range=(20, 200)), cv2.calcHist([GREY], [0], None, [7], [20, 200]).ravel())
    assert_array_equal(al.histogram(DEEP, 64), cv2.calcHist([DEEP], [0], None, [64], [0, 65536]).ravel())
    assert_array_equal(al.equalize_histogram(GREY // 3), cv2.equalizeHist(GREY // 3))
    for photo in (GREY, RGB):
        assert_array_equal(al.integral(photo), cv2.integral(photo))
    for photo in (GREY, RGB, DEEP, REAL):
        assert_allclose(np.ravel(al.mean_deviation(photo)), np.ravel(cv2.meanStdDev(photo)), 3e-7)
    for photo in (GREY, DEEP, -REAL[..., 1], REAL[..., 1] - 50):
        assert [each.tolist() for each in al.min_max(photo)] == [
            np.array(each).tolist() for each in cv2.minMaxLoc(photo)
        ]


def test_accumulation():
    total = REAL[::-1].copy()
    assert_array_equal(al.accumulate(total, RGB), cv2.accumulate(RGB, total.copy()))
    assert_array_equal(al.accumulate_squared(total, RGB), cv2.accumulateSquare(RGB, total.copy()))
    assert_allclose(al.accumulate_weighted(total, RGB, 0.2), cv2.accumulateWeighted(RGB, total.copy(), 0.2), 1e-6)


@pytest.mark.parametrize("photo", [GREY, RGB, DEEP], ids=["grey", "RGB", "uint16"])
def test_pyramid_steps(photo):
    small = cv2.pyrDown(photo)
    assert_array_equal(al.pyramid_down(photo), small)
    assert_array_equal(al.pyramid_up(small), cv2.pyrUp(small))
    assert_array_equal(al.pyramid_up(small, photo.shape[:2]), cv2.pyrUp(small, dstsize=photo.shape[1::-1]))


@PHOTOS
def test_pyramids(photo):
    levels = [photo, cv2.pyrDown(photo), cv2.pyrDown(cv2.pyrDown(photo))]
    ups = [cv2.pyrUp(small, dstsize=large.shape[1::-1]) for large, small in itertools.pairwise(levels)]
    bands = [*(level.astype(np.int16) - up for level, up in zip(levels, ups)), levels[-1]]
    for got, expected in zip(
        al.gaussian_pyramid(photo, 3) + al.laplacian_pyramid(photo, 3), levels + bands, strict=True
    ):
        assert_array_equal(got, expected)
    assert_array_equal(al.reconstruct_pyramid(bands), photo)
    assert_near(al.reconstruct_pyramid(al.laplacian_pyramid(REAL, 4)), REAL, 1e-4)
    orb = al.gaussian_pyramid(photo, 5, scale="orb")
    assert 0 <= orb[4].shape[0] - photo.shape[0] / 2 < 4
    blurred = cv2.GaussianBlur(photo, (5, 5), 0)
    assert_array_equal(orb[1], skimage.transform.resize(blurred, orb[1].shape, 0, anti_aliasing=False))


@pytest.mark.parametrize(("threshold", "suppress"), [(10, True), (40, True), (25, False)])
def test_fast(threshold, suppress):
    expected = cv2.FastFeatureDetector_create(threshold, suppress).detect(GREY)
    points, scores, count = al.fast_corners(GREY, threshold, suppress=suppress)
    assert count > 100 and points[:count].tolist() == [list(corner.pt) for corner in expected]
    assert not suppress or scores[:count].tolist() == [corner.response for corner in expected]
    assert len(points) == count
    few, _, same = al.fast_corners(GREY, threshold, suppress=suppress, max_corners=50)
    assert same == count and few.tolist() == points[:50].tolist()


@pytest.mark.parametrize(("block", "size"), [(2, 3), (3, 3), (5, 5), (7, 7)])
def test_harris(block, size):
    inner, expected = np.s_[block:-block, block:-block], cv2.cornerHarris(GREY, block, size, 0.05)
    assert_near(al.harris_response(GREY, block, size=size, k=0.05)[inner], expected[inner], 1e-5 * expected.max())
    framed = np.pad(cv2.GaussianBlur(GREY, (5, 5), 0), 12, "edge")
    corners = cv2.goodFeaturesToTrack(
        framed, 90, 1e-3, 7.5, mask=None, blockSize=block, gradientSize=size, useHarrisDetector=True
    )
    points, _, count = al.harris_corners(framed, 90, quality=1e-3, min_distance=7.5, block=block, size=size)
    assert_array_equal(points[:count], corners.reshape(-1, 2))


@pytest.mark.parametrize("shift", [(0.3, -0.6), (5, 2), (-17.25, 11.5)])
def test_flow_recovers_a_shift(shift):
    before = cv2.GaussianBlur(GREY, (5, 5), 0)
    after = np.rint(ndimage.shift(before.astype(float), shift[::-1], mode="mirror")).clip(0, 255).astype(np.uint8)
    points = cv2.goodFeaturesToTrack(before[45:-45, 45:-45], 60, 0.01, 8).reshape(-1, 2) + 45
    moved, found, errors = al.optical_flow(before, after, points)
    assert found.all() and np.abs(moved - points - shift).max() < 0.1
    expected, _, their_errors = cv2.calcOpticalFlowPyrLK(before, after, points, None)
    assert_near(moved, expected, 0.02)
    assert_near(errors, their_errors.ravel(), 0.05)
    guessed = al.optical_flow(before, after, points, guesses=points + np.float32(shift).round(), levels=1)[0]
    assert_near(guessed, moved, 0.05)


@pytest.mark.parametrize("shift", [(-10, 5), (14, -9)])
def test_flow_is_right_up_to_the_edge(shift):
    photo, (dx, dy) = cv2.cvtColor(skimage.data.coffee(), cv2.COLOR_RGB2GRAY), shift
    before, after = photo[20:-20, 20:-20], photo[20 - dy : -20 - dy, 20 - dx : -20 - dx]
    points = cv2.goodFeaturesToTrack(before, 500, 0.01, 8).reshape(-1, 2)
    stays = ((points + shift >= 0) & (points + shift < before.shape[::-1])).all(1)

    def right_and_wrong(moved, found, _):
        is_right, found = np.hypot(*(moved - points - shift).T) <= 1, found.ravel() > 0
        return found & is_right, found & ~is_right

    right, wrong = right_and_wrong(*(tracks := al.optical_flow(before, after, points)))
    their_right, their_wrong = right_and_wrong(*cv2.calcOpticalFlowPyrLK(before, after, points, None))
    assert right[stays].sum() >= their_right[stays].sum()
    assert wrong[stays].sum() <= their_wrong[stays].sum() and wrong.sum() <= their_wrong.sum()
    kept = tracks[0][tracks[1]]
    assert (kept >= -0.5).all() and (kept + 0.5 <= before.shape[::-1]).all()


def test_flow_loses_what_it_cannot_follow():
    image = GREY.copy()
    image[:100, :100] = 7
    points = np.float32([[40, 40], [np.nan, np.nan], [-50, 9], [170, 120]])
    assert al.optical_flow(image, image, points)[1].tolist() == [False, False, False, True]


@pytest.mark.parametrize(("cell", "block", "bins"), [(8, 2, 9), (6, 3, 4), (11, 1, 12)])
def test_hog(cell, block, bins):
    for clip, norm in ((0.2, "L2-Hys"), (1, "L2")):
        expected = skimage.feature.hog(GREY, bins, (cell, cell), (block, block), norm, feature_vector=False)
        assert_near(al.hog(GREY, cell=cell, block=block, bins=bins, clip=clip), expected, 1e-4)


def test_the_detector_finds_the_window_that_it_was_made_from():
    features = skimage.feature.hog(GREY, 9, (8, 8), (2, 2), feature_vector=False)
    weights = (features[4:11, 9:14] - features.mean()).astype(np.float32)
    expected = ndimage.correlate(features, weights, origin=(-3, -2, 0, 0, 0))[:-6, :-4, 1, 1, 4] - 3
    points, scores, count = al.hog_detect(GREY, weights, bias=-3, threshold=0.5)
    assert_array_equal(points[:count], np.argwhere(expected > 0.5)[:, ::-1] * 8)
    assert_near(scores[:count], expected[expected > 0.5], 1e-3)
    assert points[np.nanargmax(scores)].tolist() == [72, 32]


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
