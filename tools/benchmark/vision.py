"""The rows for the vision operators, each beside the quickest way that we found to do the same in OpenCV."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
from contest import IN_PLACE, Contest, distance
from inputs import FULL_HD, photo

import anylane as al

SIZE = FULL_HD[::-1]
TURN = cv2.getRotationMatrix2D((960, 540), 10, 1.1)
TILT = np.array([[1.1, 0.08, -90], [0.02, 1.15, -70], [2e-5, 6e-5, 1]])
CAMERA, LENS = np.array([[1400.0, 0, 960], [0, 1400, 540], [0, 0, 1]]), np.array([-0.25, 0.07, 1e-3, -1e-3])
DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
IMAGES = {"grey": (1,), "RGB": (3,), "RGBA": (4,), "float32": (1, "float32")}

ROWS: dict[str, Callable[[], Contest]] = {}


def row(
    label: str, images: str, args: Any, peer: Any, tolerance: float = 0, error: Any = distance, **options: Any
) -> None:
    """The label's first word is the operator. `peer` takes the image and `out`, as does `args` if it is a function."""

    def make(kind: str) -> Contest:
        src = photo(*IMAGES[kind])
        given = args(src) if callable(args) else (src, *args)
        side = partial(peer, *given) if callable(args) else partial(peer, src)
        return Contest(getattr(al, label.split()[0]), given, options, side, tolerance, error=error)

    ROWS.update({f"{label}, {kind}": partial(make, kind) for kind in images.split()})


def weights(*shape: int) -> np.ndarray:
    values = np.random.default_rng(0).random(shape, np.float32)
    return values / values.sum()


def _call(function: Any, *args: Any, **options: Any) -> Callable[..., Any]:
    """For the usual order: the image, some arguments, and `dst`."""
    return lambda src, out: function(src, *args, dst=out, **options)


def _inside(ours: np.ndarray, theirs: np.ndarray) -> float:
    return distance(ours[2:-2, 2:-2], theirs[2:-2, 2:-2])


row("warp_affine", "grey RGB", (TURN,), _call(cv2.warpAffine, TURN, SIZE), 1)
row("warp_perspective", "grey RGB", (TILT,), _call(cv2.warpPerspective, TILT, SIZE), 1)
row("flip", "grey RGB", (), _call(cv2.flip, 1))
row("flip vertical", "RGB", ("vertical",), _call(cv2.flip, 0))
row("rotate 90°", "grey RGB", (90,), _call(cv2.rotate, cv2.ROTATE_90_COUNTERCLOCKWISE))
row(
    "undistort_maps",
    "float32",
    lambda src: (CAMERA, LENS, FULL_HD),
    lambda camera, lens, shape, out: cv2.initUndistortRectifyMap(camera, lens, None, camera, SIZE, cv2.CV_32FC1, *out),
    1e-3,
)


def _from_yuv(name: str) -> None:
    code = getattr(cv2, f"COLOR_YUV2RGB_{name.upper()}")
    row(
        f"convert_color from {name}",
        "RGB",
        lambda src: (al.convert_color(src, "rgb", name, target="reference"), name, "rgb"),
        lambda yuv, source, destination, out: cv2.cvtColor(yuv, code, out),
        1,
    )


def _luma(ours: np.ndarray, theirs: np.ndarray) -> float:
    """OpenCV takes the chroma of one pixel in four, where we take their mean."""
    return distance(ours[: FULL_HD[0]], theirs[: FULL_HD[0]])


row("convert_color to gray", "RGB", ("rgb", "gray"), _call(cv2.cvtColor, cv2.COLOR_RGB2GRAY))
row("convert_color to bgr", "RGB", ("rgb", "bgr"), _call(cv2.cvtColor, cv2.COLOR_RGB2BGR))
row("convert_color to rgba", "RGB", ("rgb", "rgba"), _call(cv2.cvtColor, cv2.COLOR_RGB2RGBA))
row("convert_color to rgb", "grey", ("gray", "rgb"), _call(cv2.cvtColor, cv2.COLOR_GRAY2RGB))
row("convert_color to i420", "RGB", ("rgb", "i420"), _call(cv2.cvtColor, cv2.COLOR_RGB2YUV_I420), 1, _luma)
row("convert_color to yuyv", "RGB", ("rgb", "yuyv"), _call(cv2.cvtColor, cv2.COLOR_RGB2YUV_YUYV), 1)
for _name in ("nv12", "i420", "yuyv"):
    _from_yuv(_name)
row("extract_channel", "RGB", (1,), _call(cv2.extractChannel, 1))
row("combine_channels", "RGB", lambda src: (list(cv2.split(src)),), cv2.merge)

for _size, _images in ((3, "grey RGB"), (5, "grey float32"), (15, "grey"), (51, "grey")):
    row(f"box_blur {_size}", _images, (_size,), _call(cv2.blur, (_size, _size)), 1)
for _size, _images in ((3, "grey"), (5, "grey RGB float32"), (7, "grey"), (21, "RGB")):
    row(f"gaussian_blur {_size}", _images, (_size,), _call(cv2.GaussianBlur, (_size, _size), 0), (_size > 5) * 2)
for _size, _images in ((3, "grey RGB float32"), (7, "grey"), (15, "grey")):
    row(f"filter2d {_size}", _images, (weights(_size, _size),), _call(cv2.filter2D, -1, weights(_size, _size)), 1)
row("separable_filter 7", "grey float32", (weights(7),) * 2, _call(cv2.sepFilter2D, -1, weights(7), weights(7)), 1)
for _size, _images in ((3, "grey RGB float32"), (5, "grey"), (7, "grey"), (31, "grey")):
    row(f"median_blur {_size}", _images, (_size,), _call(cv2.medianBlur, _size), border="replicate")
for _size, _images in ((3, "grey RGB float32"), (15, "grey")):
    row(f"erode {_size}", _images, (_size,), _call(cv2.erode, np.ones((_size, _size), np.uint8)))
row("dilate 5", "grey", (5,), _call(cv2.dilate, np.ones((5, 5), np.uint8)))
row("dilate disc of 7", "grey", (DISC,), _call(cv2.dilate, DISC))
for _size, _images in ((5, "grey RGB"), (9, "grey RGB")):
    row(f"bilateral_filter {_size}", _images, (_size, 30, 3), _call(cv2.bilateralFilter, _size, 30, 3), 1)


def _both(function: Any, depth: int, **options: Any) -> Callable[..., Any]:
    """Two calls, which take less time than `spatialGradient`."""
    return lambda src, out: [
        function(src, depth, 1 - k, k, dst=out[k].view("f4" if depth == cv2.CV_32F else "i2"), **options)
        for k in range(2)
    ]


def _derivatives(src: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return cv2.Sobel(src, cv2.CV_32F, 1, 0), cv2.Sobel(src, cv2.CV_32F, 0, 1)


def _around(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(np.abs((ours - theirs + np.pi) % (2 * np.pi) - np.pi).max())


row("sobel 3", "grey RGB", (3,), _both(cv2.Sobel, cv2.CV_16S))
row("sobel 3", "float32", (3,), _both(cv2.Sobel, cv2.CV_32F))
row("sobel 5", "grey", (5,), _both(cv2.Sobel, cv2.CV_16S, ksize=5))
row("sobel 7", "grey", (7,), _both(cv2.Sobel, cv2.CV_32F, ksize=7))
row("scharr", "grey", (), _both(cv2.Scharr, cv2.CV_16S))
row("derivative", "grey", (), _both(cv2.Sobel, cv2.CV_16S, ksize=1))
row("laplacian 1", "grey", (1,), _call(cv2.Laplacian, cv2.CV_16S))
row("laplacian 5", "grey", (5,), _call(cv2.Laplacian, cv2.CV_16S, ksize=5))
row("magnitude", "float32", _derivatives, cv2.magnitude, 1e-3)
row("phase", "float32", _derivatives, cv2.phase, 1e-3, _around)
row("canny", "grey", (50, 150), lambda src, out: cv2.Canny(src, 50, 150, out))
row("canny l2", "grey", (20, 100), lambda src, out: cv2.Canny(src, 20, 100, out, L2gradient=True), norm="l2")

row("histogram", "grey", (), lambda src, out: cv2.calcHist([src], [0], None, [256], [0, 256]))
row("equalize_histogram", "grey", (), cv2.equalizeHist)
row("integral", "grey RGB", (), cv2.integral)
row("mean_deviation", "grey RGB float32", (), lambda src, out: cv2.meanStdDev(src), 1e-3)
row("min_max without 0 or 255", "grey", lambda src: (src // 2 + 9,), lambda src, out: cv2.minMaxLoc(src))
row("min_max", "grey float32", (), lambda src, out: cv2.minMaxLoc(src))


def _accumulation(name: str, function: Any, *more: float) -> None:
    row(
        name, "grey", lambda src: (IN_PLACE, src, *more), lambda total, src, *rest: function(src, rest[-1], *more), 1e-3
    )


_accumulation("accumulate", cv2.accumulate)
_accumulation("accumulate_weighted", cv2.accumulateWeighted, 0.1)
_accumulation("accumulate_squared", cv2.accumulateSquare)


def _gaussian_pyramid(src: np.ndarray, out: tuple[np.ndarray, ...]) -> Any:
    out[0][...] = src
    for larger, smaller in itertools.pairwise(out):
        cv2.pyrDown(larger, smaller)
    return out


_LEVELS = [np.empty((FULL_HD[0] >> level, FULL_HD[1] >> level), np.uint8) for level in range(4)]
_SMOOTH = [np.empty_like(level) for level in _LEVELS]


def _laplacian_pyramid(src: np.ndarray, out: tuple[np.ndarray, ...]) -> Any:
    for band, smooth, smaller in zip(out[:-1], _SMOOTH, [*_LEVELS[1:-1], out[-1]]):
        cv2.subtract(src, cv2.pyrUp(cv2.pyrDown(src, smaller), smooth), band, dtype=cv2.CV_16S)
        src = smaller
    return out


def _reconstruct(pyramid: tuple[np.ndarray, ...], out: np.ndarray) -> np.ndarray:
    image = pyramid[-1]
    for level in (2, 1, 0):
        image = cv2.add(
            pyramid[level], cv2.pyrUp(image, _SMOOTH[level]), _LEVELS[level] if level else out, dtype=cv2.CV_8U
        )
    return image


row("pyramid_down", "grey RGB", (), cv2.pyrDown)
row("pyramid_up", "grey RGB", (), cv2.pyrUp)
row("gaussian_pyramid", "grey", (4,), _gaussian_pyramid)
row("laplacian_pyramid", "grey", (4,), _laplacian_pyramid)
row("reconstruct_pyramid", "grey", lambda src: (al.laplacian_pyramid(src, 4),), _reconstruct)


_FAST = cv2.FastFeatureDetector_create(10)


def _share_missed(ours: tuple[np.ndarray, ...], theirs: Any) -> float:
    found = {tuple(point) for point in ours[0][: ours[2]].tolist()}
    wanted = {
        tuple(point)
        for point in (
            theirs.reshape(-1, 2) if isinstance(theirs, np.ndarray) else cv2.KeyPoint_convert(theirs)
        ).tolist()
    }
    return len(found ^ wanted) / len(wanted)


def _frames(src: np.ndarray) -> tuple[np.ndarray, ...]:
    moved = cv2.warpAffine(src, cv2.getRotationMatrix2D((900, 500), 0.5, 1.005), SIZE, borderMode=cv2.BORDER_REFLECT)
    return src, moved, cv2.goodFeaturesToTrack(src, 1000, 0.001, 10).reshape(-1, 2)


def _typical_gap(ours: tuple[np.ndarray, ...], theirs: Any) -> float:
    return float(np.percentile(np.abs(ours[0] - theirs[0]), 95))


row(
    "fast_corners",
    "grey",
    (10,),
    lambda src, out: _FAST.detect(src),
    0,
    _share_missed,
)
row("harris_response", "grey", (), _call(cv2.cornerHarris, 3, 3, 0.04), 1e-7, _inside)
row(
    "harris_corners",
    "grey",
    (500,),
    lambda src, out: cv2.goodFeaturesToTrack(src, 500, 1e-3, 10, useHarrisDetector=True),
    0.05,
    _share_missed,
    quality=1e-3,
    min_distance=10,
)
row(
    "optical_flow of 1000 points",
    "grey",
    _frames,
    lambda a, b, points, out: cv2.calcOpticalFlowPyrLK(a, b, points, out[0]),
    0.02,
    _typical_gap,
)


def _matching(method: str, side: int, images: str) -> None:
    def typical(ours: np.ndarray, theirs: np.ndarray) -> float:
        """OpenCV's normed scores are noise where the image is nearly flat."""
        return float(np.percentile(np.abs(ours - theirs), 75) / np.abs(theirs).max())

    row(
        f"match_template {method} {side}",
        images,
        lambda src: (src, src[200 : 200 + side, 800 : 800 + side].copy()),
        lambda src, template, out: cv2.matchTemplate(src, template, getattr(cv2, f"TM_{method.upper()}"), out),
        1e-3,
        typical,
        method=method,
    )


_matching("ccoeff_normed", 32, "grey RGB")
_matching("sqdiff", 8, "grey")
_matching("ccorr", 128, "grey")
