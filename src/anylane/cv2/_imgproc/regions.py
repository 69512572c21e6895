"""Contours, connected components, distances and floods."""

import itertools
from typing import Any

import numpy as np

from .._adapter import adapter, al
from .._arguments import (
    BYTES,
    FLOAT32,
    INT32,
    UINT8,
    Array,
    Point,
    Scalar,
    as_image,
    channels_of,
    choice,
    deliver,
    integer,
    pair,
    pixel,
    refuse,
    require_writable,
    scalar,
    writable,
)

_MASKS = frozenset([UINT8, np.dtype(bool)])
_RETRIEVAL_MODES = {0: "external", 1: "list", 2: "two_level", 3: "tree"}
_LABEL_ORDERS = {4: "raster", 8: "blocks"}
_CV_32S, _CV_32F = 4, 5
_L1, _L2, _CHESSBOARD = 1, 2, 3
_FIXED_RANGE, _MASK_ONLY = 1 << 16, 1 << 17
_NO_BACKGROUND = (-1, 2**31 - 1, 0, 0, 0)  # OpenCV's statistics of a background without pixels


@adapter
def findContours(
    image: Array, mode: int, method: int, contours: None = None, hierarchy: None = None, offset: Point = (0, 0)
) -> tuple[tuple[Array, ...], Array | None]:
    """Masks, with `CHAIN_APPROX_NONE` or `CHAIN_APPROX_SIMPLE`."""
    src, shift = as_image("image", image, BYTES, 1), pair("offset", offset)
    if contours is not None or hierarchy is not None:
        refuse("contours and hierarchy", "None", contours)
    every_pixel = integer("method", method, 1, 2) == 1
    points, offsets, links, _ = al.find_contours(src, choice("mode", mode, _RETRIEVAL_MODES), every_pixel=every_pixel)
    if not len(links):
        return (), None
    points, bounds = (al.add(points[:, None], shift) if any(shift) else points[:, None]), offsets.tolist()
    return tuple([points[start:stop] for start, stop in itertools.pairwise(bounds)]), links[None]


def _labels(image: Any, connectivity: Any, ltype: Any) -> tuple[int, Array]:
    integer("ltype", ltype, _CV_32S, _CV_32S)
    order = choice("connectivity", connectivity, _LABEL_ORDERS)
    labels, count = al.connected_components(as_image("image", image, BYTES, 1), int(connectivity), order=order)
    return int(count) + 1, labels


@adapter
def connectedComponents(
    image: Array, labels: Array | None = None, connectivity: int = 8, ltype: int = _CV_32S
) -> tuple[int, Array]:
    """int32 labels."""
    count, found = _labels(image, connectivity, ltype)
    return count, deliver(labels, found)


@adapter
def connectedComponentsWithStats(
    image: Array,
    labels: Array | None = None,
    stats: Array | None = None,
    centroids: Array | None = None,
    connectivity: int = 8,
    ltype: int = _CV_32S,
) -> tuple[int, Array, Array, Array]:
    """int32 labels."""
    require_writable(labels=labels, stats=stats, centroids=centroids)
    count, found = _labels(image, connectivity, ltype)
    boxes, areas, centers, _ = al.region_statistics(found)
    table = np.column_stack([boxes, areas]).astype(INT32, copy=False)
    if not areas[0]:
        table[0] = _NO_BACKGROUND
    return count, deliver(labels, found), deliver(stats, table), deliver(centroids, centers)


@adapter
def distanceTransform(
    src: Array, distanceType: int, maskSize: int, dst: Array | None = None, dstType: int = _CV_32F
) -> Array:
    """The L1, L2 and chessboard distances, as float32."""
    src, metric = (
        as_image("src", src, BYTES, 1),
        choice("distanceType", distanceType, {_L1: "l1", _L2: "l2", _CHESSBOARD: "chessboard"}),
    )
    euclidean = choice("maskSize", maskSize, {0: "l2", 3: "chamfer3", 5: "chamfer5"})
    integer("dstType", dstType, _CV_32F, _CV_32F)
    metric = euclidean if metric == "l2" else metric
    distances = al.distance_transform(src, metric)
    if np.isinf(distances[0, 0]):  # No pixel is 0, and OpenCV's distances stay at what they start from.
        largest = np.finfo(FLOAT32).max
        distances.fill(np.sqrt(largest) if metric == "l2" else largest)
    return deliver(dst, distances)


@adapter
def floodFill(
    image: Array,
    mask: Array | None,
    seedPoint: Point,
    newVal: Scalar,
    loDiff: Scalar = 0,
    upDiff: Scalar = 0,
    flags: int = 4,
) -> tuple[int, Array, Array, tuple[int, ...]]:
    """uint8."""
    src, flags = as_image("image", writable("image", image), BYTES, 3), integer("flags", flags, 0)
    height, width = src.shape[:2]
    rimmed = np.zeros((height + 2, width + 2), UINT8) if mask is None else mask
    visited = writable("mask", rimmed)
    if visited.shape != (height + 2, width + 2) or visited.dtype != UINT8 or channels_of(src) == 2:
        refuse("mask", "uint8, two pixels larger than an image of one or three channels", visited)
    (x, y), color, inner = pair("seedPoint", seedPoint), pixel("newVal", newVal, src), visited[1:-1, 1:-1]
    below, above = (
        np.floor(scalar(name, each)[: channels_of(src)]).tolist()
        for name, each in (("loDiff", loDiff), ("upDiff", upDiff))
    )
    options = {"relative_to": "seed" if flags & _FIXED_RANGE else "neighbor", "connectivity": flags & 255 or 4}
    region = al.flood_fill(src, (x, y), below, above, inner, **options)
    # Where only the seed's colour is replaced, OpenCV takes a short cut that marks nothing in a mask of its own.
    is_marked = mask is not None or flags & _MASK_ONLY or any(below + above) or np.all(src[y, x] == color)
    if not flags & _MASK_ONLY:
        al.select(region[..., None] if src.ndim == 3 else region, color, src, out=src)
    visited[[0, -1]] = visited[:, [0, -1]] = 1
    if is_marked:
        al.select(region, flags >> 8 & 255 or 1, inner, out=inner)
    return int(al.count_nonzero(region)), image, rimmed, box_of_mask(region)


def box_of_mask(mask: Array) -> tuple[int, ...]:
    """Returns `(left, top, width, height)` of the pixels that are not 0, or zeros."""
    columns, rows = (np.flatnonzero(al.reduce(mask, "max", axes=axis)).tolist() for axis in (0, 1))
    return (columns[0], rows[0], columns[-1] + 1 - columns[0], rows[-1] + 1 - rows[0]) if rows else (0, 0, 0, 0)
