"""The rows for the operators on regions, and a suite that holds them to linear time on the hardest masks."""

import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
from contest import Contest, distance
from inputs import photo

import anylane as al

_MEGAPIXELS = (1, 10, 100)
_METRICS = {
    "l2": (cv2.DIST_L2, cv2.DIST_MASK_PRECISE),
    "l1": (cv2.DIST_L1, 3),
    "chamfer3": (cv2.DIST_L2, 3),
    "chamfer5": (cv2.DIST_L2, 5),
}


def _mask() -> np.ndarray:
    return (photo(1) > 128).astype(np.uint8)


def _labels(connectivity: int, order: str) -> Contest:
    mask = _mask()

    def peer(out: Any) -> np.ndarray:
        return cv2.connectedComponents(mask, out[0], connectivity)[1]

    def error(ours: Any, theirs: np.ndarray) -> float:
        return distance(ours[0], theirs)

    return Contest(al.connected_components, (mask, connectivity), {"order": order}, peer, 0, error=error)


class _LabelsAndStatistics:
    """The two operators that do the work of OpenCV's one function."""

    validate = staticmethod(al.connected_components.validate)

    def __call__(self, mask: np.ndarray, out: Any, target: str) -> Any:
        labels, _ = al.connected_components(mask, order="blocks", out=out, target=target)
        return al.region_statistics(labels, target=target)


def _statistics() -> Contest:
    mask = _mask()

    def peer(out: Any) -> np.ndarray:
        return cv2.connectedComponentsWithStats(mask, out[0])[2]

    def error(ours: Any, theirs: np.ndarray) -> float:
        return distance(np.column_stack(ours[:2]), theirs)

    return Contest(_LabelsAndStatistics(), (mask,), {}, peer, 0, error=error)


def _contours(mode: str, retrieval: int) -> Contest:
    mask = _mask()

    def peer(out: Any) -> Any:
        return cv2.findContours(mask, retrieval, cv2.CHAIN_APPROX_SIMPLE)[0]

    def error(ours: Any, theirs: Any) -> float:
        return distance(ours[0], np.concatenate(theirs))

    options = {"max_points": len(al.find_contours(mask, mode)[0])}
    return Contest(al.find_contours, (mask, mode), options, peer, 0, error=error)


def _moments() -> Contest:
    def error(ours: np.ndarray, theirs: dict[str, float]) -> float:
        return max(abs(ours[p, q] / theirs[f"m{p}{q}"] - 1) for p in range(4) for q in range(4 - p))

    return Contest(al.moments, (photo(1),), {}, lambda out: cv2.moments(photo(1)), 1e-12, error=error)


def _flood(channels: int) -> Contest:
    src, seed, tolerance = photo(channels), (1400, 100), (2,) * channels
    rimmed = np.zeros(np.add(src.shape[:2], 2), np.uint8)

    def peer(out: Any) -> np.ndarray:
        rimmed.fill(0)
        cv2.floodFill(src, rimmed, seed, 0, tolerance, tolerance, 4 | 255 << 8 | cv2.FLOODFILL_MASK_ONLY)
        return rimmed[1:-1, 1:-1]

    return Contest(al.flood_fill, (src, seed, tolerance), {}, peer, 0)


def _distances(metric: str) -> Contest:
    mask = _mask()
    return Contest(
        al.distance_transform, (mask, metric), {}, partial(cv2.distanceTransform, mask, *_METRICS[metric]), 0.01
    )


ROWS: dict[str, Callable[[], Contest]] = {
    "connected_components 8": partial(_labels, 8, "blocks"),
    "connected_components 4": partial(_labels, 4, "raster"),
    "connected_components and region_statistics": _statistics,
    "find_contours tree": partial(_contours, "tree", cv2.RETR_TREE),
    "find_contours external": partial(_contours, "external", cv2.RETR_EXTERNAL),
    "moments": _moments,
    "flood_fill, grey": partial(_flood, 1),
    "flood_fill, RGB": partial(_flood, 3),
    **{f"distance_transform {metric}": partial(_distances, metric) for metric in _METRICS},
}


def _checkerboard(side: int) -> np.ndarray:
    parity = np.arange(side, dtype=np.uint8) & 1
    return parity[:, None] ^ parity ^ 1


def _spiral(side: int) -> np.ndarray:
    mask = np.zeros((side, side), np.uint8)
    for low in range(0, (side + 1) // 2, 2):
        high = side - 1 - low
        mask[low, max(low - 2, 0) : high + 1] = mask[low : high + 1, high] = 1
        mask[high, low : high + 1] = mask[low + 2 : high + 1, low] = 1
    return mask


_HARD_CALLS: dict[str, Callable[[np.ndarray], object]] = {
    "connected_components 8": al.connected_components,
    "connected_components 4 and region_statistics": lambda mask: al.region_statistics(
        al.connected_components(mask, 4)[0]
    ),
    "find_contours": al.find_contours,
    "flood_fill": lambda mask: al.flood_fill(mask, (0, 0), connectivity=8),
    "moments": al.moments,
    "distance_transform l2": al.distance_transform,
    "distance_transform chamfer5": lambda mask: al.distance_transform(mask, "chamfer5"),
}


def hard_masks(options: Any) -> Iterator[dict[str, Any]]:
    """Nanoseconds for each pixel, in a second call. The contours of the largest checkerboard need about 10 GB."""
    al.set_num_threads(options.threads)
    for pattern, make in (("checkerboard", _checkerboard), ("spiral", _spiral)):
        for name, call in _HARD_CALLS.items():
            row: dict[str, Any] = {"row": f"{name}, {pattern}"}
            if not re.search(options.filter, row["row"]):
                continue
            for megapixels in _MEGAPIXELS:
                mask = make(round(1000 * megapixels**0.5))
                try:
                    with al.use(options.targets[0]):
                        call(mask)
                        start = time.perf_counter()
                        call(mask)
                    row[f"{megapixels} MP"] = (time.perf_counter() - start) * 1e9 / mask.size
                except al.ResourceError:
                    row[f"{megapixels} MP"] = "no memory"
            yield row
