"""The rows for colour, tone, masks and resampling, each beside OpenCV or Pillow."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import cv2
import numpy as np
from contest import Contest, distance
from inputs import lens_maps, photo
from PIL import Image

import anylane as al

IMAGES: dict[str, Callable[[], np.ndarray]] = {
    "grey": lambda: photo(1),
    "RGB": lambda: photo(3),
    "float32": lambda: photo(3) / np.float32(255),
}

ROWS: dict[str, Callable[[], Contest]] = {}


def row(
    label: str, images: str, args: Any, peer: Any, tolerance: float = 0, error: Any = distance, **options: Any
) -> None:
    """The label's first word is the operator. `args` follow the image, or are a function that gives all of them.

    `peer` takes the first of those, and `out`.
    """

    def make(kind: str) -> Contest:
        given = args(IMAGES[kind]()) if callable(args) else (IMAGES[kind](), *args)
        return Contest(getattr(al, label.split()[0]), given, options, partial(peer, given[0]), tolerance, error=error)

    ROWS.update({f"{label}, {kind}": partial(make, kind) for kind in images.split()})


def _call(function: Any, *args: Any, **options: Any) -> Callable[..., Any]:
    """For the usual order: the image, some arguments, and `dst`."""
    return lambda src, out: function(src, *args, dst=out, **options)


def _color_space(space: str, tolerance_back: float) -> None:
    forward, backward = getattr(cv2, f"COLOR_RGB2{space}"), getattr(cv2, f"COLOR_{space}2RGB")
    row(f"convert_color to {space}", "RGB float32", ("rgb", space.lower()), _call(cv2.cvtColor, forward), 1)
    row(
        f"convert_color from {space}",
        "RGB float32",
        lambda src: (cv2.cvtColor(src, forward), space.lower(), "rgb"),
        _call(cv2.cvtColor, backward),
        tolerance_back,
    )


@cache
def _map_of_pairs() -> np.ndarray:
    return np.dstack(lens_maps())


def _auto_threshold(flag: int, src: np.ndarray, out: Any) -> Any:
    return cv2.threshold(src, 0, 255, flag, out[0])[::-1]


for _space in ("HSV", "HLS", "Lab", "Luv", "XYZ", "YCrCb", "YUV"):
    _color_space(_space, {"Lab": 2, "Luv": 9}.get(_space, 1))
row("convert_color Bayer to RGB", "grey", ("bayer_rggb", "rgb"), _call(cv2.cvtColor, cv2.COLOR_BayerRGGB2RGB))
row("convert_color Bayer to grey", "grey", ("bayer_rggb", "gray"), _call(cv2.cvtColor, cv2.COLOR_BayerRGGB2GRAY), 1)

SEPIA = np.array([[0.39, 0.77, 0.19, 0], [0.35, 0.69, 0.17, 0], [0.27, 0.53, 0.13, 5]])
TABLES = np.random.default_rng(0).integers(0, 256, (256, 3), np.uint8)
row("transform_channels", "RGB float32", (SEPIA,), _call(cv2.transform, SEPIA), 1)
row("lookup for each channel", "RGB", (TABLES,), _call(cv2.LUT, TABLES[None]))
row("in_range", "RGB", ((90, 0, 60), (230, 140, 255)), _call(cv2.inRange, (90, 0, 60), (230, 140, 255)))
row("in_range", "grey", (30, 150), _call(cv2.inRange, 30, 150))
row("auto_threshold Otsu", "grey", (), partial(_auto_threshold, cv2.THRESH_OTSU))
row("auto_threshold triangle", "grey", ("triangle",), partial(_auto_threshold, cv2.THRESH_TRIANGLE))

SQUARE, DISC = np.ones((5, 5), np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
for _operation, _code in (("open", cv2.MORPH_OPEN), ("gradient", cv2.MORPH_GRADIENT), ("top_hat", cv2.MORPH_TOPHAT)):
    for _name, _mask in (("5×5", SQUARE), ("disc of 7", DISC)):
        _peer = _call(cv2.morphologyEx, _code, _mask)
        row(f"morphology {_operation}, {_name}", "grey", (_operation, _mask), _peer, border="ignore")
row("dilate twice, disc of 7", "grey", (DISC,), _call(cv2.dilate, DISC, iterations=2), iterations=2, border="ignore")


def _by_pillow(name: str, shape: tuple[int, int], kind: str) -> Contest:
    src = IMAGES[kind]()
    resize = partial(Image.fromarray(src).resize, shape[::-1], getattr(Image, name.upper()))
    options = {"interpolation": name, "antialias": True}
    return Contest(
        al.resize, (src, shape), options, lambda out: resize(), 1, error=lambda a, b: distance(a, np.asarray(b))
    )


# These are a group of their own, since their peer is Pillow.
ANTIALIASED_ROWS = {
    f"{name} to {size}, {kind}": partial(_by_pillow, name, shape, kind)
    for name in ("bilinear", "bicubic", "lanczos")
    for size, shape in (("720p", (720, 1280)), ("224²", (224, 224)))
    for kind in ("grey", "RGB")
}

TURN, SIZE = cv2.getRotationMatrix2D((960, 540), 10, 1.1), (1920, 1080)
for _name, _flag, _shape in (
    ("lanczos", cv2.INTER_LANCZOS4, (720, 1280)),
    ("nearest", cv2.INTER_NEAREST, (720, 1280)),
    ("area", cv2.INTER_AREA, (1200, 1280)),
):
    _peer = _call(cv2.resize, _shape[::-1], interpolation=_flag)
    row(f"resize {_name} to {_shape}", "grey RGB", (_shape,), _peer, 1, interpolation=_name, sampling="opencv")
# OpenCV snaps its positions to 1/32 of a pixel here.
_peer = _call(cv2.warpAffine, TURN, SIZE, flags=cv2.INTER_LANCZOS4)
row("warp_affine lanczos", "grey RGB", (TURN,), _peer, 8, interpolation="lanczos")
row(
    "remap by one map of pairs",
    "grey RGB",
    lambda src: (src, _map_of_pairs()),
    lambda src, out: cv2.remap(src, _map_of_pairs(), None, cv2.INTER_LINEAR, out),
    1,
)
for _side in (224, 640):
    row(
        f"image_to_tensor {_side}²",
        "RGB",
        ((_side, _side),),
        lambda src, out, side=_side: cv2.dnn.blobFromImage(src, 1 / 255, (side, side), swapRB=True),
        0.004,
        channels=(2, 1, 0),
    )


def _with_mask(label: str, images: str, args: Any, peer: Any, tolerance: float = 0, **options: Any) -> None:
    """Adds a row whose operator gets `mask=`, and whose peer takes the image, the mask and `out`."""

    def make(kind: str) -> Contest:
        src, mask = IMAGES[kind](), np.uint8(photo(1) > 100)
        given = args(src) if callable(args) else (src, *args)
        operator = getattr(al, label.split()[0])
        return Contest(operator, given, options | {"mask": mask}, partial(peer, src, mask), tolerance)

    ROWS.update({f"{label} with a mask, {kind}": partial(make, kind) for kind in images.split()})


@cache
def _upside_down(channels: int) -> np.ndarray:
    return photo(channels)[::-1].copy()


def _relative(ours: np.ndarray, theirs: float) -> float:
    return abs(float(ours) / theirs - 1)


def _share_that_differs(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(np.mean(ours != theirs))


row("add -30", "RGB", (-30,), _call(cv2.add, (-30,) * 4))
row("add for each channel", "RGB", ((10, -20, 30),), _call(cv2.add, (10, -20, 30, 0)))
row("multiply 1.2", "RGB", (1.2,), _call(cv2.multiply, (1.2,) * 4), 1)
row(
    "subtract to int16",
    "RGB",
    lambda src: (src, _upside_down(3)),
    lambda src, out: cv2.subtract(src, _upside_down(3), out, dtype=cv2.CV_16S),
    dtype="int16",
)
# OpenCV is given no `dst`, since it would leave what is there, where ours writes zeros.
_with_mask(
    "bitwise_and", "grey RGB", lambda src: (src, src), lambda src, mask, out: cv2.bitwise_and(src, src, mask=mask)
)
row("canny", "RGB", (50, 150), lambda src, out: cv2.Canny(src, 50, 150, out))
row(
    "gaussian_blur of float64",
    "grey",
    lambda src: (src.astype(np.float64), 7),
    _call(cv2.GaussianBlur, (7, 7), 1.5),
    1e-9,
    sigma=1.5,
)

for _name, _flag in (("mean", cv2.ADAPTIVE_THRESH_MEAN_C), ("gaussian", cv2.ADAPTIVE_THRESH_GAUSSIAN_C)):
    _peer = _call(cv2.adaptiveThreshold, 255, _flag, cv2.THRESH_BINARY, 11, 2)
    row(f"adaptive_threshold {_name}", "grey", (11, 2), _peer, 1e-5, _share_that_differs, method=_name)
row("clahe", "grey", (2.0,), cv2.createCLAHE(2.0).apply, 1)
row("normalize", "grey RGB", (), lambda src, out: cv2.normalize(src, out, 0, 200, cv2.NORM_MINMAX), 1, high=200)
for _name, _flag in (("l1", cv2.NORM_L1), ("l2", cv2.NORM_L2), ("max", cv2.NORM_INF)):
    row(
        f"norm {_name}",
        "RGB float32",
        (),
        lambda src, out, flag=_flag: cv2.norm(src, flag),
        1e-5,
        _relative,
        kind=_name,
    )
row(
    "norm of a difference",
    "RGB",
    lambda src: (src, _upside_down(3)),
    lambda src, out: cv2.norm(src, _upside_down(3)),
    1e-6,
    _relative,
)
row("count_nonzero", "grey", (), lambda src, out: cv2.countNonZero(src))
_with_mask("mean_deviation", "grey RGB", (), lambda src, mask, out: cv2.meanStdDev(src, mask=mask), 1e-4)
_with_mask("min_max", "grey", (), lambda src, mask, out: cv2.minMaxLoc(src, mask))
_with_mask("histogram", "grey", (), lambda src, mask, out: cv2.calcHist([src], [0], mask, [256], [0, 256]))
row(
    "joint_histogram 30×32",
    "RGB",
    ((30, 32),),
    lambda src, out: cv2.calcHist([src], [0, 1], None, [30, 32], [0, 256] * 2),
    channels=(0, 1),
)
row("joint_histogram 8³", "RGB", (8,), lambda src, out: cv2.calcHist([src], [0, 1, 2], None, [8] * 3, [0, 256] * 3))
row("partial_derivative dx", "grey", (1, 0), _call(cv2.Sobel, cv2.CV_16S, 1, 0))
row("partial_derivative dxx", "grey", (2, 0), _call(cv2.Sobel, cv2.CV_16S, 2, 0))
row("partial_derivative to float64", "grey", (1, 0), _call(cv2.Sobel, cv2.CV_64F, 1, 0), dtype="float64")
