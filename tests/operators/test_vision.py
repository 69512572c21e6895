"""What the vision operators promise beyond their references: orientation, limits, memory and exact arithmetic."""

import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_array_equal

import anylane as al
from anylane._core.lowering import lower
from anylane._runtimes.cpu.builder import CpuBuilder
from support.declared import as_tuple

GREY, RGB = np.zeros((8, 10), np.uint8), np.zeros((8, 10, 3), np.uint8)
POINTS, EYE = np.zeros((3, 2), np.float32), np.eye(3)


def test_an_impulse_gives_the_taps_turned_half_way_round(target):
    """CASES 23. The kernel is not mirrored, so its response is."""
    impulse, taps = np.zeros((21, 9), np.uint8), np.arange(1, 34).reshape(11, 3)
    impulse[10, 4] = 1
    for kernel, dtype in ((taps, "uint8"), (taps / 4, "float32")):
        assert_array_equal(al.filter2d(impulse.astype(dtype), kernel), np.pad(kernel[::-1, ::-1], ((5, 5), (3, 3))))
    response = al.separable_filter(impulse, taps[:, 0], [1, 2, 5], dtype="int16")
    assert_array_equal(response[5:16, 3:6], np.outer(taps[::-1, 0], [5, 2, 1]))


@pytest.mark.parametrize("border", ["constant", "replicate", "reflect", "reflect101", "wrap"])
def test_kernels_larger_than_the_image(border):
    src = np.random.default_rng(0).integers(0, 256, (3, 4), np.uint8)
    mode = {"replicate": "edge", "reflect": "symmetric", "reflect101": "reflect"}.get(border, border)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(src, 10, mode), (21, 21))
    assert_array_equal(al.box_blur(src, 21, border=border), np.rint(windows.mean((2, 3))))
    assert_array_equal(al.median_blur(src, 21, border=border), np.median(windows, (2, 3)))
    assert_array_equal(al.erode(src, 21, border=border), windows.min((2, 3)))
    assert_array_equal(al.filter2d(src, np.eye(21), dtype="int16", border=border), windows.trace(0, 2, 3))


@pytest.mark.parametrize("size", [3, 7, 31, 33, 101])
def test_a_flat_image_stays_flat(size):
    levels = np.arange(256, dtype=np.uint8).reshape(256, 1, 1, 1)
    for blurred in (
        al.gaussian_blur(levels, size),
        al.box_blur(levels, size),
        al.bilateral_filter(levels, min(size, 31), 9, 9),
    ):
        assert_array_equal(blurred, levels)


def test_quotients_and_roots_are_rounded_correctly(target):
    """A GPU's own are not."""
    rng = np.random.default_rng(0)
    dx, dy = (rng.normal(0, 1, 200_000) * 10 ** rng.uniform(-9, 9, 200_000) for _ in "xy")
    for operator in (al.magnitude, al.phase):
        assert_array_equal(*(operator(np.float32(dx), np.float32(dy), target=name) for name in (target, "reference")))


def whole_pipeline(photo, later):
    grey = al.convert_color(al.convert_color(photo, "rgb", "nv12"), "nv12", "gray")
    smooth = al.gaussian_blur(al.warp_affine(al.equalize_histogram(grey), [[0.9, 0.2, 3], [-0.2, 0.9, 40]]), 7)
    points, _, count = al.harris_corners(grey, 40, min_distance=9)
    results = [al.canny(smooth, 20, 90), al.median_blur(smooth, 5), al.bilateral_filter(photo, 5, 30, 2), count]
    results += [*al.optical_flow(grey, later, points), *al.mean_deviation(photo), al.hog(grey)]
    results += al.fast_corners(grey, max_corners=1000)
    return [*results, al.integral(grey), al.histogram(photo), al.reconstruct_pyramid(al.laplacian_pyramid(photo, 4))]


def test_a_photo_gives_the_same_bits_everywhere(target):
    photo = skimage.data.astronaut()[:220, 100:400]
    later, graph = np.roll(al.convert_color(photo, "rgb", "gray"), 3, 1), al.Graph()
    values = whole_pipeline(graph.input("photo", photo.shape, "uint8"), graph.input("later", later.shape, "uint8"))
    for index, value in enumerate(values):
        graph.output(str(index), value)
    with al.use("reference"):
        expected = whole_pipeline(photo, later)
    for got, wanted in zip(graph.compile()(photo, later).values(), expected, strict=True):
        assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        *((name, (5,)) for name in ("box_blur", "gaussian_blur", "median_blur", "erode", "sobel", "harris_response")),
        *(
            (name, ())
            for name in ("laplacian", "pyramid_down", "pyramid_up", "flip", "fast_corners", "suppress_non_maxima")
        ),
        *(
            ("filter2d", (np.eye(3) / 3,)),
            ("bilateral_filter", (5, 9, 9)),
            ("canny", (9, 99)),
            ("warp_affine", (EYE[:2],)),
        ),
    ],
)
def test_local_operators_keep_only_a_few_rows(name, args):
    operator, used = getattr(al, name), []
    al.set_num_threads(1)
    for height in (500, 5000):
        spec, build = al.Spec((height, 1920), "uint8"), CpuBuilder(al.current_target())
        lower(operator.schema.declare(operator.schema.bind((spec, *args), {})), build, [0], [spec], None)
        used.append(build.scratch_bytes + build.temporary_bytes)
    assert used[0] == used[1] < 80 * 1920


def test_a_window_of_several_results():
    src = skimage.data.camera()[:60, :90]
    plan = al.sobel.configure(al.Spec(src.shape, "uint8"))
    assert_array_equal(plan(src, window=np.s_[7:9, 50:]), [each[7:9, 50:] for each in as_tuple(plan(src))])


def test_a_list_of_arrays_in_a_plan_and_on_a_device(opencl):
    plan = al.combine_channels.configure([al.Spec(GREY.shape, "uint8"), GREY + 2, al.Spec(GREY.shape, "uint8")])
    assert list(plan.inputs) == ["channels[0]", "channels[2]"] and plan(GREY + 1, GREY + 3)[0, 0].tolist() == [1, 2, 3]
    resident = al.combine_channels([GREY, al.to_device(GREY + 1, "opencl")])
    assert isinstance(resident, al.DeviceTensor) and resident.numpy()[0, 0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: al.warp_affine(GREY, EYE), r"matrix: expected shape \(2, 3\), got shape \(3, 3\)"),
        (lambda: al.warp_affine(GREY, [[1, 2, 0], [2, 4, 0]]), "matrix: expected a matrix that can be inverted"),
        (lambda: al.warp_perspective(GREY, EYE * np.nan), "matrix: expected finite numbers"),
        (lambda: al.rotate(GREY, 45), "degrees: expected a multiple of 90"),
        (lambda: al.undistort_maps(EYE, [0] * 15, (2, 2)), "distortion: expected .* up to 14"),
        (
            lambda: al.convert_color(GREY, "rgb", "gray"),
            r"src: expected rgb, which is \(H, W, 3\), got shape \(8, 10\)",
        ),
        (lambda: al.convert_color(GREY, "nv12", "rgb"), r"src: expected nv12, which is \(H \* 3 / 2, W\)"),
        (lambda: al.convert_color(RGB[:7], "rgb", "i420"), "src: expected an even height and width, for i420"),
        (lambda: al.convert_color(RGB, "rgb", "cmyk"), "destination: expected 'rgb', "),
        (lambda: al.extract_channel(RGB, 3), "channel: expected a whole number from -3 to 2"),
        (lambda: al.combine_channels(RGB), "channels: expected a list of 1 to 1024 arrays, got ndarray"),
        (lambda: al.combine_channels([GREY, GREY[1:]]), r"channels\[1\]: expected uint8 of shape \(8, 10\)"),
        (lambda: al.gaussian_blur(GREY, 4), "size: expected an odd number from 1 to 1023"),
        (lambda: al.gaussian_blur(GREY, sigma=1000), "sigma: expected .* at most 1023"),
        (lambda: al.box_blur(GREY, 10**9), "size: expected a whole number from 1 to 1023"),
        (lambda: al.filter2d(GREY, np.ones((256, 1))), "kernel: expected a matrix of 1 to 255"),
        (lambda: al.filter2d(GREY, [[1e9]]), r"kernel: expected weights whose sums stay within 2\*\*30"),
        (lambda: al.erode(GREY, [[0]]), "footprint: expected a mask with something in it"),
        (lambda: al.rank_filter(GREY, 3, 9), "rank: expected a whole number from -9 to 8"),
        (lambda: al.sobel(GREY, 9), "size: expected one of 3, 5, 7"),
        (lambda: al.canny(RGB.astype("f4"), 1, 2), "src: expected uint8"),
        (lambda: al.canny(GREY, 100, 50), "high: expected a finite number from 100"),
        (lambda: al.integral(np.broadcast_to(GREY[0, 0], (3000, 3000))), "dtype: expected 'int64'"),
        (lambda: al.mean_deviation(GREY[:0]), "src: expected an image with at least one pixel"),
        (lambda: al.accumulate(GREY, GREY[1:]), r"src: expected the shape of total"),
        (lambda: al.pyramid_up(GREY, (17, 20)), r"shape: expected twice \(8, 10\), or one less"),
        (lambda: al.reconstruct_pyramid([GREY.astype("int16"), GREY]), r"pyramid\[0\]: expected twice the size"),
        (lambda: al.optical_flow(GREY, GREY[1:], POINTS), r"after: expected uint8 of shape \(8, 10\)"),
        (lambda: al.optical_flow(GREY, GREY, POINTS.T), r"points: expected shape \(n, 2\)"),
        (lambda: al.match_template(GREY[:3], GREY), "template: expected one that fits in src"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(al.ValidationError, match=message):
        call()
