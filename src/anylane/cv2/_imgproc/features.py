"""Corners and lines."""

import math
from typing import Any

from .._adapter import adapter, al
from .._arguments import BYTES, Array, as_image, deliver, flag, integer, into, mask_for, real, refuse

_MIN_CORNER_DISTANCE = 2  # At less, OpenCV keeps both of two neighbours that tie.


@adapter
def cornerMinEigenVal(
    src: Array, blockSize: int, dst: Array | None = None, ksize: int = 3, borderType: int = 4
) -> Array:
    """uint8, with the default border."""
    integer("borderType", borderType, 4, 4)
    return into(
        dst,
        al.shi_tomasi_response,
        as_image("src", src, BYTES, 1),
        integer("blockSize", blockSize),
        size=integer("ksize", ksize),
    )


@adapter
def goodFeaturesToTrack(
    image: Array,
    maxCorners: int,
    qualityLevel: float,
    minDistance: float,
    corners: Array | None = None,
    mask: Array | None = None,
    blockSize: int = 3,
    useHarrisDetector: bool = False,
    k: float = 0.04,
) -> Array | None:
    """uint8 without Harris, and a distance of at least 2. Corners whose scores tie may come in another order."""
    src, quality, distance = (
        as_image("image", image, BYTES, 1),
        real("qualityLevel", qualityLevel),
        real("minDistance", minDistance),
    )
    real("k", k)
    if flag("useHarrisDetector", useHarrisDetector) or not distance >= _MIN_CORNER_DISTANCE or not quality > 0:
        refuse("minDistance", "at least 2, with a positive quality and without Harris", minDistance)
    options = {"quality": quality, "min_distance": distance, "block": integer("blockSize", blockSize)}
    points, _, count = al.shi_tomasi_corners(
        src, integer("maxCorners", maxCorners, 0) or None, mask_for(src, mask), **options
    )
    return deliver(corners, points[:count, None]) if count else None


def _hough_arguments(image: Any, rho: Any, theta: Any, threshold: Any) -> dict[str, Any]:
    steps = {"rho_step": real("rho", rho), "theta_step": real("theta", theta)}
    return {"src": as_image("image", image, BYTES, 1), "threshold": integer("threshold", threshold), **steps}


@adapter
def HoughLines(
    image: Array,
    rho: float,
    theta: float,
    threshold: int,
    lines: None = None,
    srn: float = 0.0,
    stn: float = 0.0,
    min_theta: float = 0.0,
    max_theta: float = math.pi,
    use_edgeval: bool = False,
) -> Array:
    """The standard transform."""
    if lines is not None or real("srn", srn) or real("stn", stn) or flag("use_edgeval", use_edgeval):
        refuse("lines, srn, stn and use_edgeval", "their defaults", (srn, stn, use_edgeval))
    angles = real("min_theta", min_theta), real("max_theta", max_theta)
    return al.hough_lines(**_hough_arguments(image, rho, theta, threshold), theta_range=angles)[0][:, None]


@adapter
def HoughLinesP(
    image: Array,
    rho: float,
    theta: float,
    threshold: int,
    lines: Array | None = None,
    minLineLength: float = 0.0,
    maxLineGap: float = 0.0,
) -> Array:
    """Any mask."""
    lengths = {
        "min_length": round(real("minLineLength", minLineLength)),
        "max_gap": round(real("maxLineGap", maxLineGap)),
    }
    segments, _ = al.hough_segments(**_hough_arguments(image, rho, theta, threshold), **lengths)
    return deliver(lines, segments)
