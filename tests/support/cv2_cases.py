"""For each adapter, how to draw a call, and how far its result may be from OpenCV's.

tools/write_cv2_table.py puts those bounds in docs/cv2.md.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from anylane.cv2._imgproc.color import CONVERSIONS
from support.cv2_draws import DEPTHS


class Bound(NamedTuple):
    levels: int = 0  # for integers
    share: float = 0.0  # of the largest value in the result or the images, for floats and for integers beyond 8 bits
    absolute: float = 0.0  # for floats

    def __str__(self):
        parts = [f"{self.levels} level{'s' if self.levels > 1 else ''}"] if self.levels else []
        parts += [f"{self.share:.0e} of the range".replace("e-0", "e-")] if self.share else []
        parts += [f"{self.absolute:g}"] if self.absolute else []
        return ", or ".join(parts) or "Equal"


EQUAL, ROUNDED, SINGLE = Bound(), Bound(1, 1e-6), Bound(0, 1e-6)
FILTERED, INTERPOLATED = Bound(1, 1e-5), Bound(1, 1e-4)


class Case(NamedTuple):
    function: str
    draw: Callable  # It returns the positional arguments, of which a last dictionary holds the named ones.
    bound: Bound = EQUAL
    label: str = ""  # among a function's cases
    prepare: Callable | None = None  # It turns a result into what is compared, given the call's arguments too.


CASES = []


def case(functions, bound=EQUAL, label="", prepare=None):
    def add(draw):
        CASES.extend(Case(function, draw, bound, label, prepare) for function in functions.split())

    return add


def _with_mask(d, operands, **named):
    shape = max((np.shape(each) for each in operands), key=np.prod)
    return *operands, {"mask": d.of(None, d.mask(shape)) if len(shape) > 1 else None, **named}


def _two(d, dtypes=DEPTHS):
    return (src := d.image(dtypes)), d.like(src)


FLOATS, BYTES, GREY = ("float32", "float64"), ("uint8",), (0, 0, 1)

case("add subtract", ROUNDED)(lambda d: _with_mask(d, d.operands(), dtype=d.depth()))
case("multiply divide", ROUNDED)(lambda d: (*d.operands(), {"scale": d.of(1, 1, d.real(0.001, 3)), "dtype": d.depth()}))
case("absdiff", SINGLE)(lambda d: d.operands())
case("min max")(lambda d: d.operands())
case("bitwise_and bitwise_or bitwise_xor")(lambda d: _with_mask(d, d.operands(("uint8", *DEPTHS[:5]))))
case("bitwise_not")(lambda d: _with_mask(d, [d.image(DEPTHS[:5])]))
case("compare")(lambda d: (*d.of(d.operands(), _two(d), (d.grey(), d.of(99, 99.5, -3, 300))), d.whole(0, 5)))


@case("inRange")
def _(d):
    src, arrays = d.image(), (np.array([9, 0, 50]), np.array([200, 255, 300]))
    tuples = (
        tuple(d.rng.uniform(low, high, np.atleast_3d(src).shape[2]).tolist()) for low, high in ((-9, 9), (99, 300))
    )
    return src, *d.of((d.scalar(), d.scalar()), arrays, *[tuple(tuples)] * 3)


case("addWeighted", ROUNDED)(
    lambda d: ((a := d.image()), d.real(-1, 2), d.like(a), d.real(-1, 1), d.real(-9, 9), {"dtype": d.depth()})
)
case("scaleAdd", ROUNDED)(lambda d: ((a := d.image()), d.real(-1, 2), d.like(a)))
case("convertScaleAbs", Bound(1))(
    lambda d: (d.image(), {"alpha": d.of(1, d.real(-2, 2)), "beta": d.of(0, d.real(-50, 50))})
)
case("LUT")(
    lambda d: (d.image(BYTES), d.values(d.of(256, 256, (1, 256), (256, 1), (256, 1, 3), (1, 256, 3)), d.of(*DEPTHS)))
)
case("exp log sqrt", SINGLE)(lambda d: (d.image(FLOATS) * 9 + 0.01,))
case("pow", Bound(0, 1e-5))(lambda d: (d.image(FLOATS) * 9 + 0.01, d.of(2, -1, 0.5, 0, 1, d.real(-2, 3))))
case("magnitude", SINGLE)(lambda d: _two(d, ["float32"]))
case("phase cartToPolar", Bound(0, 2e-4))(
    lambda d: (*(each - 0.5 for each in _two(d, ["float32"])), {"angleInDegrees": d.flag()})
)

case("split transpose")(lambda d: (d.image(),))
case("merge")(
    lambda d: ([(a := d.image()), *(d.image([a.dtype], (0, 0, 0, 1, 2), a.shape[:2]) for _ in range(d.whole(0, 4)))],)
)
case("extractChannel")(lambda d: (d.image(), d.whole(0, 2)))
case("insertChannel")(
    lambda d: ((a := d.image(channels=GREY)), d.image([a.dtype], size=a.shape[:2]).copy(), d.whole(0, 1))
)
case("mixChannels")(
    lambda d: ([(a := d.image(channels=(3, 4)))], [d.like(a), d.like(a[..., 0])], [0, 2, 2, 0, 1, d.whole(1, 4)])
)
case("flip")(lambda d: (d.image(), d.whole(-2, 2)))
case("rotate")(lambda d: (d.image(), d.whole(0, 2)))
case("copyMakeBorder")(lambda d: (d.image(), *d.size(0, 9), *d.size(0, 50), d.border(), {"value": d.scalar()}))
case("copyTo")(lambda d: ((a := d.image()), d.maybe_mask(a)))
case("hconcat vconcat")(lambda d: (list(_two(d)),))

case("mean meanStdDev", Bound(0, 1e-5))(lambda d: _with_mask(d, [d.image()]))
case("sumElems", SINGLE)(lambda d: (d.image(),))
case("minMaxLoc")(lambda d: _with_mask(d, [d.image(channels=GREY)]))
case("countNonZero findNonZero")(lambda d: (d.blobs().astype(d.of(*DEPTHS)),))
case("norm", SINGLE)(lambda d: _with_mask(d, _two(d)[: d.whole(1, 2)], normType=d.of(1, 2, 4, 5)))
case("normalize", FILTERED)(
    lambda d: (
        (a := d.image()),
        None,
        d.of(0, 1, 255, 2000),
        d.of(0, 1, 255),
        d.of(1, 2, 4, 32, 32, 32),
        d.depth(),
        d.of(None, d.maybe_mask(a)),
    )
)
case("reduce", ROUNDED)(
    lambda d: (d.image(), d.whole(0, 1), d.whole(0, 3), {"dtype": d.of(-1, -1, cv2.CV_32S, cv2.CV_32F)})
)

case("transform", FILTERED)(
    lambda d: (
        d.image(channels=(0, 2, 3, 3, 3, 4)),
        d.values((d.whole(1, 4), d.of(2, 3, 3, 4, 4)), d.of(*FLOATS)) - 0.3,
    )
)
case("perspectiveTransform", SINGLE)(lambda d: (d.image(FLOATS, (2,)) * 30, d.perspective()))
case("invert", Bound(0, 1e-5))(lambda d: (d.perspective().astype(d.of(*FLOATS)),))
case("dft idft", Bound(0, 1e-5))(lambda d: (d.image(["float32"], (0, 2, 2)), {"flags": d.of(0, 1, 2, 3, 16, 16, 18)}))


@case("gemm", Bound(0, 1e-5))
def _(d):
    (m, n), k, flags = d.size(2), d.whole(2, 40), d.whole(0, 7)
    a, b, c = (
        d.values(shape[:: -1 if flags >> bit & 1 else 1], "float32")
        for bit, shape in enumerate([(m, k), (k, n), (m, n)])
    )
    return a, b, d.real(-2, 2), d.of(None, c), d.of(0, d.real(-2, 2)), {"flags": flags}


def _conversion(is_chosen):
    def draw(d):
        code, (source, _, dtypes, _) = d.of(*(item for item in CONVERSIONS.items() if is_chosen(item[1])))
        height, width = (2 * each for each in d.size(2, 15))
        if source in ("nv12", "nv21", "i420"):
            return d.image(BYTES, GREY, (height * 3 // 2, width)), code
        channels = (
            GREY if source == "gray" or "bayer" in source else (2,) if source in ("yuyv", "uyvy") else (3, 3, 3, 4)
        )
        src = d.image(sorted(dtypes, key=str), channels, (height, width))
        if src.dtype == np.float32 and source in ("hsv", "hls", "lab") and src.shape[2] == 3:
            src = cv2.cvtColor(src, getattr(cv2, f"COLOR_RGB2{source.upper()}"))
        return src, code

    return draw


_RGB = {"rgb", "bgr", "rgba", "bgra", "gray"}
case("cvtColor", Bound(0, 5e-5), "among RGB and grey")(_conversion(lambda c: set(c[:2]) <= _RGB))
case("cvtColor", Bound(2, 1e-2), "Lab and Luv")(_conversion(lambda c: set(c[:2]) & {"lab", "luv"}))
case("cvtColor", Bound(1, 1e-3), "the others")(
    _conversion(lambda c: not set(c[:2]) <= _RGB and not set(c[:2]) & {"lab", "luv"})
)


def _resize(*interpolations):
    def draw(d):
        size = d.of(
            {"dsize": d.size(1, 70)},
            {"dsize": d.size(1, 70)},
            {"dsize": d.of(None, (0, 0)), "fx": d.of(0.5, 2, d.real(0.2, 3)), "fy": d.of(0.5, d.real(0.2, 3))},
        )
        return d.image(), size | {"interpolation": d.of(*interpolations)}

    return draw


def _sampling(d, interpolations, name):
    return {name: d.of(*interpolations), "borderMode": d.whole(0, 4), "borderValue": d.of(0, d.scalar())}


def _maps(d):
    size = d.size(2)
    x, y = (np.float32(d.of(d.values(size, "float32") * 50, d.rng.integers(0, 100, size) / 2) - 5) for _ in range(2))
    return d.of((x, y), (x, y), (np.dstack([x, y]), None))


def _away_from_ties(result, src, matrix, size, named):
    """Blanks the pixels whose position is nearly between two. OpenCV's own loops round those in different ways."""
    square = np.vstack([matrix, [0, 0, 1]])[:3]
    backwards = square if named["flags"] & cv2.WARP_INVERSE_MAP else np.linalg.inv(square)
    y, x = np.indices(result.shape[:2])
    *positions, divisor = np.tensordot(backwards, [x, y, np.ones_like(x)], 1)
    distances = np.abs(np.array(positions) / divisor % 1 - 0.5)
    (result := result.copy())[(distances < 1e-3).any(0)] = 0
    return result


case("resize", EQUAL, "nearest")(_resize(0))
case("resize", INTERPOLATED, "the others")(_resize(1, 1, 2, 3, 3, 4))
case("resize", Bound(1, 1e-4), "`INTER_LINEAR_EXACT`")(_resize(5))


def _add_warps(label, codes, bound, image):
    flags = [*codes, *(each | cv2.WARP_INVERSE_MAP for each in codes)]
    case("remap", bound, label)(lambda d: (image(d), *_maps(d), _sampling(d, codes, "interpolation")))
    details = (f"{label}, unless a position is within 0.001 of a tie", _away_from_ties) if codes == [0] else (label,)
    case("warpAffine", bound, *details)(lambda d: (image(d), d.affine(), d.size(), _sampling(d, flags, "flags")))
    case("warpPerspective", bound, *details)(
        lambda d: (image(d), d.perspective(), d.size(), _sampling(d, flags, "flags"))
    )


_add_warps("nearest", [0], EQUAL, lambda d: d.image())
_add_warps(
    "linear and cubic", [1, 1, 2, 3], INTERPOLATED, lambda d: d.image(("uint8", "uint16", "float32"), (0, 1, 3, 3, 4))
)
_SNAPPED = "Lanczos, int16, float64, and 2 or over 4 channels, for which OpenCV snaps positions to 1/32 of a pixel"
_add_warps(_SNAPPED, [1, 2, 4, 4], Bound(12, 5e-2), lambda d: d.image())


@case("initUndistortRectifyMap", Bound(0, 1e-5))
def _(d):
    camera = np.array([[d.real(30, 60), 0, 20], [0, d.real(30, 60), 20], [0, 0, 1]])
    return camera, d.of(None, d.values(d.of(4, 5, (1, 8)), d.of(*FLOATS)) / 9), None, camera, d.size(), cv2.CV_32FC1


def _filter_options(d, width, height):
    return {"anchor": d.anchor(width, height), "borderType": d.border()}


def _scaled(d):
    return {"scale": d.of(1, 1, d.real(0.1, 2)), "delta": d.of(0, 0, d.real(0, 50)), "borderType": d.border()}


case("blur", FILTERED)(lambda d: (d.image(), (k := d.size(1, 9)), _filter_options(d, *k)))
case("boxFilter", FILTERED)(
    lambda d: (d.image(), d.depth(), (k := d.size(1, 7)), _filter_options(d, *k) | {"normalize": d.flag()})
)
case("GaussianBlur", Bound(2, 1e-4))(
    lambda d: (
        d.image(),
        d.of((0, 0), (3, 3), (5, 5), (7, 7), (1, 9), (15, 3)),
        d.of(0, d.real(0.3, 3)),
        {"sigmaY": d.of(0, 0, d.real(0.3, 3)), "borderType": d.border()},
    )
)
case("medianBlur")(lambda d: (d.image(), d.of(1, 3, 3, 5, 7, 9)))
case("bilateralFilter", Bound(1))(
    lambda d: (d.image(BYTES, (0, 3)), d.whole(-1, 7), d.real(5, 99), d.real(0.5, 3), {"borderType": d.border()})
)
case("filter2D", FILTERED)(
    lambda d: (
        d.image(),
        d.depth(),
        (k := d.values(d.size(1, 5), d.of(*FLOATS)) - 0.4),
        _filter_options(d, *k.shape[::-1]) | {"delta": d.of(0, d.real(0, 9))},
    )
)
case("sepFilter2D", FILTERED, "with a Gaussian kernel")(
    lambda d: (d.image(), -1, (kernel := cv2.getGaussianKernel(2 * d.whole(0, 16) + 1, 0, cv2.CV_32F)), kernel)
)
case("sepFilter2D", FILTERED)(
    lambda d: (
        d.image(),
        d.depth(),
        (x := d.values(d.whole(1, 7), "float32") - 0.3),
        (y := d.values((d.whole(1, 7), 1), "float32")),
        _filter_options(d, len(x), len(y)),
    )
)
case("Sobel", FILTERED)(
    lambda d: (
        d.image(),
        d.depth(),
        *d.of((1, 0), (0, 1), d.size(0, 2)),
        _scaled(d) | {"ksize": d.of(-1, 1, 3, 3, 5, 7)},
    )
)
case("Scharr", FILTERED)(lambda d: (d.image(), d.depth(), *d.of((1, 0), (0, 1)), _scaled(d)))
case("Laplacian", FILTERED)(lambda d: (d.image(), d.depth(), _scaled(d) | {"ksize": d.of(1, 1, 3, 5, 7)}))
case("Canny")(
    lambda d: (
        d.of(d.grey(), d.image(BYTES)),
        d.real(0, 200),
        d.whole(0, 400),
        {"apertureSize": d.of(3, 3, 5), "L2gradient": d.flag()},
    )
)
case("pyrDown", SINGLE)(lambda d: (d.image(), {"borderType": d.border()}))
case("pyrUp", SINGLE)(
    lambda d: ((a := d.image()), {"dstsize": d.of(None, (2 * a.shape[1] - d.whole(0, 1), 2 * len(a) - d.whole(0, 1)))})
)


def _morphology(d):
    kernel = d.footprint()
    options = _filter_options(d, *(kernel.shape[::-1] if kernel is not None else (3, 3))) | {
        "iterations": d.of(1, 1, 0, 2, 3)
    }
    return kernel, d.of({}, options, options | {"borderType": 0, "borderValue": d.scalar()})


case("erode dilate")(lambda d: (d.image(), *_morphology(d)))
case("morphologyEx")(lambda d: (d.image(), d.whole(0, 6), *_morphology(d)))
case("getStructuringElement")(lambda d: (d.whole(0, 3), (k := d.size(1, 12)), d.anchor(*k)))

case("threshold")(
    lambda d: (
        d.of(d.image(), d.grey()),
        d.of(d.real(0, 1), d.real(-9, 270), 127),
        d.of(255, d.real(-9, 300)),
        d.whole(0, 4) | d.of(0, 0, 0, 8, 16),
    )
)
case("adaptiveThreshold")(
    lambda d: (
        d.grey(),
        d.of(255, d.real(0, 300)),
        d.whole(0, 1),
        d.whole(0, 1),
        d.of(3, 5, 11, 25),
        d.of(2, d.real(-5, 5)),
    )
)
case("equalizeHist")(lambda d: (d.of(d.grey(), d.blobs()),))
case("integral")(lambda d: (d.image(BYTES), {"sdepth": d.of(-1, cv2.CV_32S, cv2.CV_64F)}))
case("accumulate accumulateSquare", SINGLE)(lambda d: ((a := d.image()), d.values(a.shape, "float32"), d.maybe_mask(a)))
case("accumulateWeighted", SINGLE)(
    lambda d: ((a := d.image()), d.values(a.shape, "float32"), d.real(0, 1), d.maybe_mask(a))
)
case("matchTemplate", Bound(0, 1e-4))(
    lambda d: ((a := d.image(BYTES, (0, 3), d.size(12))), a[2 : d.whole(5, 11), 1 : d.whole(5, 11)], d.whole(0, 5))
)
case(
    "createCLAHE",
    Bound(1),
    prepare=lambda clahe, *_: clahe.apply(np.random.default_rng(0).integers(60, 130, (45, 67), np.uint8)),
)(lambda d: ({"clipLimit": d.of(0, 2, 40, d.real(0.5, 9)), "tileGridSize": d.size(1, 8)},))


@case("calcHist")
def _(d):
    src = d.image(BYTES, (0, 0, 3, 3, 4))
    channels = [d.whole(0, 2) * (src.ndim - 2) for _ in range(d.of(1, 1, 2, 3))]
    bounds = [each for _ in channels for each in d.of((0, 256), (0, 180), (d.whole(0, 99), d.whole(100, 300)))]
    return (
        [src],
        channels,
        d.maybe_mask(src),
        [d.of(256, 16, d.whole(1, 40)) if len(channels) < 3 else 8 for _ in channels],
        bounds,
    )


case("findContours")(lambda d: (d.blobs(), d.whole(0, 3), d.whole(1, 2), {"offset": d.of((0, 0), d.point())}))
case("connectedComponents connectedComponentsWithStats", Bound(0, 0, 1e-9))(
    lambda d: (d.blobs(), {"connectivity": d.of(4, 8)})
)
case("distanceTransform", Bound(0, 1e-4))(lambda d: (d.blobs(), d.of(1, 2, 2, 3), d.of(0, 3, 5)))


@case("floodFill")
def _(d):
    src = d.of(d.grey(), np.dstack([grey := d.grey(), grey // 2, 255 - grey]))
    mask = d.of(None, np.uint8(d.rng.random((src.shape[0] + 2, src.shape[1] + 2)) < 0.05))
    flags = d.of(4, 8) | d.of(0, 200 << 8) | d.of(0, cv2.FLOODFILL_FIXED_RANGE) | d.of(0, cv2.FLOODFILL_MASK_ONLY)
    return src, mask, d.size(0, 29), d.scalar(), d.of(0, 3, (5, 4, 6.5)), d.of(0, (4, 4, 4), (9, 9, 9)), flags


case("cornerMinEigenVal", Bound(0, 0, 1e-5))(lambda d: (d.grey(), d.of(2, 3, 5), {"ksize": d.of(3, 5)}))
case("goodFeaturesToTrack")(
    lambda d: (
        (a := d.image(BYTES, GREY)),
        d.of(0, 5, 50),
        d.real(0.01, 0.5),
        d.real(2, 9),
        {"mask": d.maybe_mask(a), "blockSize": d.of(3, 5)},
    )
)
case("HoughLines", SINGLE)(lambda d: (d.edges(), d.of(1, 2), np.pi / d.of(180, 45), d.whole(8, 40)))
case("HoughLinesP")(
    lambda d: (
        d.edges(),
        1,
        np.pi / d.of(180, 45),
        d.whole(5, 30),
        {"minLineLength": d.real(0, 12), "maxLineGap": d.real(0, 4)},
    )
)

case("line")(lambda d: (d.canvas(), d.point(), d.point(), d.scalar(), d.whole(1, 5)))
case("rectangle")(
    lambda d: (d.canvas(), *d.of((d.point(), d.point()), [(*d.point(), *d.size())]), d.scalar(), d.whole(-1, 4))
)
case("circle")(lambda d: (d.canvas(), d.point(), d.whole(0, 25), d.scalar(), d.whole(-1, 4)))
case("polylines")(
    lambda d: (d.canvas(), [d.points(["int32"]) for _ in range(d.whole(1, 2))], d.flag(), d.scalar(), d.whole(0, 3))
)
case("fillPoly")(
    lambda d: (
        d.canvas(),
        d.of([d.points(["int32"]), d.contour()], d.contour().reshape(1, -1, 2)),
        d.scalar(),
        {"offset": d.of((0, 0), d.size(-5, 5))},
    )
)
case("fillConvexPoly")(lambda d: (d.canvas(), cv2.convexHull(d.points(["int32"])), d.scalar()))
case("drawContours")(
    lambda d: (d.canvas(), cv2.findContours(d.blobs(), 1, 2)[0], d.of(-1, -1, 0), d.scalar(), d.whole(-1, 3))
)

case("moments", SINGLE)(lambda d: (d.of(d.contour(), d.points(), d.image(channels=GREY), d.blobs()), d.flag()))
case("HuMoments", SINGLE)(lambda d: (cv2.moments(d.contour()),))
case("contourArea arcLength", SINGLE)(lambda d: (d.of(d.contour(), d.points()), d.flag()))
case("boundingRect")(lambda d: (d.of(d.points(), d.blobs()),))


@case("minAreaRect", Bound(0, 0, 1e-3))
def _(d):
    """Around an ellipse, no two rectangles have the same area."""
    angles = d.rng.uniform(0, 2 * np.pi, 40)
    points = np.stack([300 * np.cos(angles), 90 * np.sin(angles)], 1)
    return (cv2.transform(points[None], d.affine())[0].astype(d.of("int32", "float32")),)


case("minEnclosingCircle", Bound(0, 0, 1e-2))(lambda d: (d.points(),))
case("boxPoints", Bound(0, 0, 1e-4))(
    lambda d: (((d.real(0, 99), d.whole(0, 99)), d.size(), d.of(0, -90, d.real(-90, 90))),)
)
case("convexHull")(lambda d: (d.points(), {"clockwise": d.flag(), "returnPoints": d.flag()}))
case("approxPolyDP")(lambda d: (d.of(d.contour(), d.points()), d.real(0, 9), d.flag()))
case("pointPolygonTest", Bound(0, 0, 1e-4))(
    lambda d: (d.of(d.contour(), d.points()), d.of(d.point(), (d.real(0, 50), d.real(0, 50))), d.flag())
)
case("getRotationMatrix2D", Bound(0, 1e-9))(
    lambda d: ((d.real(0, 999), d.whole(0, 99)), d.of(90, d.real(-400, 400)), d.real(0.1, 3))
)
case("getAffineTransform", Bound(0, 1e-5))(lambda d: (d.quadrilateral()[:3], d.quadrilateral()[:3]))
case("getPerspectiveTransform", Bound(0, 1e-5))(lambda d: (d.quadrilateral(), d.quadrilateral()))
case("invertAffineTransform", SINGLE)(lambda d: (d.affine(),))


def _blob_options(d):
    return d.of(1.0, 1 / 255), d.of(None, d.size()), d.of(0, d.scalar()), d.flag(), d.flag()


def _in_levels(blob, _, scale=1, *others):
    return blob / np.float32(scale or 1)


_BLOB = Bound(0, 0, 1.001)
case("dnn.blobFromImage", _BLOB, "before scaling", _in_levels)(
    lambda d: (d.image(BYTES, (0, 3, 3, 4)), *_blob_options(d))
)
case("dnn.blobFromImages", _BLOB, "before scaling", _in_levels)(
    lambda d: ([d.image(BYTES, (3,)) for _ in range(2)], *_blob_options(d))
)


@case("dnn.NMSBoxes")
def _(d):
    boxes = d.values((count := d.whole(0, 30), 4), "float64") * 40 + 1
    boxes, scores = d.of(boxes, boxes.tolist(), boxes.astype(int).tolist()), d.values(count, "float32")
    return boxes, d.of(scores, scores.tolist()), d.real(0, 1), d.real(0.1, 0.8), {"top_k": d.of(0, 0, 5)}


case("imdecode", EQUAL, "in colour, or unchanged")(lambda d: (d.encoded(), d.of(-1, -1, 1, 1, 129, 256)))
case("imdecode", Bound(1), "as grey")(lambda d: (d.encoded(), 0))
case("imencode", prepare=lambda result, *_: (result[0], result[1].ndim, cv2.imdecode(result[1], cv2.IMREAD_UNCHANGED)))(
    lambda d: (
        d.of(".jpg", ".JPEG", ".png", ".png", ".bmp", ".webp", ".tif"),
        d.image(("uint8",) * 5 + ("uint16",), (0, 1, 3, 3, 4)),
        d.of(
            [],
            [],
            [cv2.IMWRITE_JPEG_QUALITY, d.whole(1, 100)],
            (cv2.IMWRITE_PNG_COMPRESSION, 6),
            [cv2.IMWRITE_WEBP_QUALITY, 60],
        ),
    )
)
