"""The adapters for OpenCV's dnn module: a network's input, and the suppression of its boxes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._adapter import adapter, al
from ._arguments import (
    FLOAT32,
    FLOAT64,
    SCALAR_CHANNELS,
    UINT8,
    Array,
    Scalar,
    Size,
    as_image,
    channels_of,
    flag,
    integer,
    pair,
    real,
    refuse,
    scalar,
)

__all__ = ["NMSBoxes", "blobFromImage", "blobFromImages"]

_CV_32F = 5


def _cropped(src: Array, height: int, width: int) -> Array:
    factor = float(max(np.float32(width) / np.float32(src.shape[1]), np.float32(height) / np.float32(src.shape[0])))
    scaled = al.resize(src, scale=factor)
    top, left = (len(scaled) - height) // 2, (scaled.shape[1] - width) // 2
    return scaled[top : top + height, left : left + width]


@adapter
def blobFromImages(
    images: Sequence[Array],
    scalefactor: float = 1.0,
    size: Size | None = None,
    mean: Scalar = 0,
    swapRB: bool = False,
    crop: bool = False,
    ddepth: int = _CV_32F,
    interpolation: int = 1,
) -> Array:
    """uint8 or float32, into float32, with linear interpolation."""
    if not isinstance(images, tuple | list) or not images:
        refuse("images", "a list of images", images)
    sources = [as_image("images", each, (UINT8, FLOAT32), SCALAR_CHANNELS) for each in images]
    integer("ddepth", ddepth, _CV_32F, _CV_32F)
    integer("interpolation", interpolation, 1, 1)
    count, (width, height) = channels_of(sources[0]), (0, 0) if size is None else pair("size", size)
    if count == 2 or any(channels_of(each) != count or each.dtype != sources[0].dtype for each in sources):
        refuse("images", "one type, with 1, 3 or 4 channels", sources[-1])
    if not width and not height:
        height, width = sources[0].shape[:2]
    if flag("crop", crop):
        sources = [each if each.shape[:2] == (height, width) else _cropped(each, height, width) for each in sources]
    scale = real("scalefactor", scalefactor)
    order = (2, 1, 0, 3)[:count] if flag("swapRB", swapRB) and count > 1 else None
    options = {"channels": order, "scale": scale, "mean": [scale * each for each in scalar("mean", mean)[:count]]}
    blob = np.empty((len(sources), count, integer("size", height, 1), integer("size", width, 1)), FLOAT32)
    for index, each in enumerate(sources):
        al.image_to_tensor(each, (height, width), **options, out=blob[index : index + 1])
    return blob


@adapter
def blobFromImage(
    image: Array,
    scalefactor: float = 1.0,
    size: Size | None = None,
    mean: Scalar = 0,
    swapRB: bool = False,
    crop: bool = False,
    ddepth: int = _CV_32F,
    interpolation: int = 1,
) -> Array:
    """As `blobFromImages`."""
    return blobFromImages([image], scalefactor, size, mean, swapRB, crop, ddepth, interpolation)


@adapter
def NMSBoxes(
    bboxes: Sequence[Sequence[float]] | Array,
    scores: Sequence[float] | Array,
    score_threshold: float,
    nms_threshold: float,
    eta: float = 1.0,
    top_k: int = 0,
) -> Any:
    """Boxes that have an area, and no `eta`."""
    is_plain = not isinstance(scores, np.ndarray) or scores.dtype in (FLOAT32, FLOAT64)
    if not is_plain or any(np.asarray(each).dtype.kind not in "iuf" for each in (bboxes, scores)):
        refuse("bboxes and scores", "numbers, and floats in an array of scores", scores)
    boxes, weights = np.asarray(bboxes, FLOAT32), np.asarray(scores, FLOAT32)
    candidates = max(integer("top_k", top_k), 0) or None
    threshold, overlap = real("score_threshold", score_threshold), real("nms_threshold", nms_threshold)
    if real("eta", eta) != 1 or not (threshold >= 0 and overlap >= 0):
        refuse("eta", "1, with thresholds that are not negative", eta)
    if boxes.shape[:1] == weights.shape == (0,):
        return ()
    if boxes.shape != (len(weights), 4) or ((boxes[:, 2:] <= 0).any(1) & (weights > threshold)).sum() > 1:
        refuse("bboxes", "boxes that have an area, as (x, y, width, height)", boxes)
    indices, count = al.nms_boxes(boxes, weights, overlap, threshold=threshold, format="xywh", candidates=candidates)
    return indices.astype(np.int32, copy=False) if count else ()
