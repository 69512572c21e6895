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
