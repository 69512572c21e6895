"""What is compared with a peer. To add a row, add a line to `ROWS`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import detection
import features
import layers
import numpy as np
import pixels
import regions
import vision
from contest import Contest
from inputs import BARREL, PINCUSHION, lens_maps, matrix, photo, rotation_maps
from models import import_openvino

import anylane as al


def remap(
    channels: int, maps: Callable[[], Any], interpolation: str = "bilinear", dtype: str = "uint8", plan: bool = False
) -> Contest:
    x, y = maps()
    src = photo(channels, dtype, x.shape)
    flag = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}[interpolation]
    tolerance = 0 if interpolation == "nearest" else 1
    options = {"interpolation": interpolation}
    return Contest(al.remap, (src, x, y), options, lambda out: cv2.remap(src, x, y, flag, out), tolerance, plan)


def resize(channels: int, shape: tuple[int, int], interpolation: str = "bilinear", dtype: str = "uint8") -> Contest:
    src = photo(channels, dtype)
    flags = {
        "nearest": cv2.INTER_NEAREST,
        "bilinear": cv2.INTER_LINEAR,
        "bicubic": cv2.INTER_CUBIC,
        "area": cv2.INTER_AREA,
    }
    options = {"interpolation": interpolation, "sampling": "top_left" if interpolation == "nearest" else "center"}
    peer = partial(cv2.resize, src, shape[::-1], interpolation=flags[interpolation])
    return Contest(al.resize, (src, shape), options, peer, 0 if interpolation == "nearest" else 1)


def gemm(m: int, n: int, k: int, trans_a: bool = False, trans_b: bool = False, plan: bool = False) -> Contest:
    a, b = matrix(1, *((k, m) if trans_a else (m, k))), matrix(2, *((n, k) if trans_b else (k, n)))
    peer = partial(np.matmul, a.T if trans_a else a, b.T if trans_b else b)
    return Contest(al.gemm, (a, b), {"trans_a": trans_a, "trans_b": trans_b}, peer, k * 2e-7, plan)


def beside(name: str, peer: Any, *args: Any, **options: Any) -> Contest:
    """For a peer that takes the same arguments, and then its output."""
    return Contest(getattr(al, name), args, options, partial(peer, *args), 0)


def pair(name: str, peer: Any = None) -> Contest:
    return beside(name, peer or getattr(cv2, name), photo(3), photo(3)[::-1].copy())


barrel, pincushion = partial(lens_maps, BARREL), partial(lens_maps, PINCUSHION)
GREY_AND_RGB = (("grey", 1), ("RGB", 3))
SIZES = {"720p": (720, 1280), "540p": (540, 960), "224²": (224, 224), "4K": (2160, 3840)}
GEMM_SHAPES = {
    "square": [(256, 256, 256), (1024, 1024, 1024), (2048, 2048, 2048)],
    "tall": [(12544, 64, 576), (8192, 256, 64), (64, 3136, 576)],
    "odd": [(97, 101, 103), (509, 1021, 251), (1999, 67, 1001)],
}

# (group, row): how to set it up. A group's ratios are also summed up as a geometric mean.
ROWS: dict[tuple[str, str], Callable[[], Any]] = {
    **{
        ("remap plan" if plan else "remap", f"{name}, {lens}"): partial(remap, channels, maps, plan=plan)
        for plan in (False, True)
        for lens, maps in (("barrel", barrel), ("pincushion", pincushion))
        for name, channels in GREY_AND_RGB
    },
    **{("other remap", f"{name}, 4K"): partial(remap, n, partial(barrel, SIZES["4K"])) for name, n in GREY_AND_RGB},
    ("other remap", "RGBA"): partial(remap, 4, barrel),
    ("other remap", "grey, turned 30°"): partial(remap, 1, rotation_maps),
    ("other remap", "RGB, turned 30°"): partial(remap, 3, rotation_maps),
    ("other remap", "RGB, nearest"): partial(remap, 3, barrel, "nearest"),
    ("other remap", "grey, bicubic"): partial(remap, 1, barrel, "bicubic"),
    ("other remap", "RGB, bicubic"): partial(remap, 3, barrel, "bicubic"),
    ("other remap", "grey uint16"): partial(remap, 1, barrel, dtype="uint16"),
    ("other remap", "RGB float32"): partial(remap, 3, barrel, dtype="float32"),
    **{
        ("resize", f"{name} to {size}"): partial(resize, channels, shape)
        for size, shape in SIZES.items()
        for name, channels in GREY_AND_RGB
    },
    ("other resize", "RGB to 720p, nearest"): partial(resize, 3, SIZES["720p"], "nearest"),
    ("other resize", "RGB to 720p, bicubic"): partial(resize, 3, SIZES["720p"], "bicubic"),
    ("other resize", "RGB to 224², area"): partial(resize, 3, SIZES["224²"], "area"),
    ("other resize", "grey float32 to 720p"): partial(resize, 1, SIZES["720p"], dtype="float32"),
    ("other resize", "RGB float32 to 4K"): partial(resize, 3, SIZES["4K"], dtype="float32"),
    **{
        ("gemm", f"{kind} {m}×{n}×{k}"): partial(gemm, m, n, k)
        for kind, shapes in GEMM_SHAPES.items()
        for m, n, k in shapes
    },
    **{
        ("element-wise", f"{name} RGB"): partial(pair, name)
        for name in ("add", "subtract", "absdiff", "bitwise_and", "bitwise_or", "bitwise_xor")
    },
    ("element-wise", "bitwise_not RGB"): lambda: beside("bitwise_not", cv2.bitwise_not, photo(3)),
    ("element-wise", "add_weighted RGB"): lambda: pair(
        "add_weighted", lambda a, b, out: cv2.addWeighted(a, 0.5, b, 0.5, 0, out)
    ),
    ("element-wise", "threshold RGB"): lambda: beside(
        "threshold", lambda src, level, out: cv2.threshold(src, level, 255, cv2.THRESH_BINARY, out)[1], photo(3), 100
    ),
    ("element-wise", "convert_depth float32 to uint8"): lambda: beside(
        "convert_depth", lambda src, _, out: cv2.convertScaleAbs(src, out), photo(1, "float32"), "uint8"
    ),
    ("element-wise", "pad RGB"): lambda: beside(
        "pad", lambda src, n, out: cv2.copyMakeBorder(src, n, n, n, n, cv2.BORDER_CONSTANT, out), photo(3), 8
    ),
    ("element-wise", "multiply RGB"): lambda: beside("multiply", cv2.multiply, photo(3), photo(3) // 64),
    ("element-wise", "divide RGB"): lambda: beside("divide", cv2.divide, photo(3), photo(3) // 64),
    ("element-wise", "lookup RGB"): lambda: beside("lookup", cv2.LUT, photo(3), np.arange(256, dtype="u1") ^ 85),
    ("element-wise", "transpose grey"): lambda: beside("transpose", cv2.transpose, photo(1)),
    ("element-wise", "transpose RGB"): lambda: beside("transpose", cv2.transpose, photo(3)),
    ("other gemm", "1024³, A transposed"): partial(gemm, 1024, 1024, 1024, trans_a=True),
    ("other gemm", "1024³, B transposed"): partial(gemm, 1024, 1024, 1024, trans_b=True),
    ("other gemm", "32×1024×1024, B constant"): partial(gemm, 32, 1024, 1024, plan=True),
    ("other gemm", "1×1024×1024"): partial(gemm, 1, 1024, 1024),
    **{("vision", name): make for name, make in vision.ROWS.items()},
    **{("pixels", name): make for name, make in pixels.ROWS.items()},
    **{("regions", name): make for name, make in regions.ROWS.items()},
    **{("antialiased", name): make for name, make in pixels.ANTIALIASED_ROWS.items()},
    **{("features", name): make for name, make in features.ROWS.items()},
    **{("textures", name): make for name, make in features.BESIDE_SCIKIT_IMAGE.items()},
    **{("layers", name): make for name, make in layers.ROWS.items()},
    **{("detection", name): make for name, make in detection.ROWS.items() if import_openvino()},
}
