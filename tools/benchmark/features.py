"""The rows for corners, descriptors, lines and textures. LBP and HOG, which OpenCV lacks, are beside scikit-image."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
import skimage.feature
from contest import Contest, distance
from inputs import matrix, photo

import anylane as al


def _share_missed(ours: Any, theirs: Any) -> float:
    found, wanted = ({tuple(point) for point in np.reshape(each, (-1, 2)).tolist()} for each in (ours, theirs))
    return len(wanted - found) / len(wanted)


def _first_result(error: Callable[[Any, Any], float]) -> Callable[[Any, Any], float]:
    return lambda ours, theirs: error(ours[0], theirs)


def _response() -> Contest:
    def error(ours: np.ndarray, theirs: np.ndarray) -> float:
        return distance(ours[2:-2, 2:-2], theirs[2:-2, 2:-2])

    return Contest(
        al.shi_tomasi_response, (photo(1),), {}, partial(cv2.cornerMinEigenVal, photo(1), 3), 1e-6, error=error
    )


def _corners(mask: np.ndarray | None) -> Contest:
    def peer(out: Any) -> np.ndarray:
        return cv2.goodFeaturesToTrack(photo(1), 500, 0.01, 10, mask=mask)

    arguments = photo(1), 500, mask
    return Contest(
        al.shi_tomasi_corners, arguments, {"min_distance": 10}, peer, 0.05, error=_first_result(_share_missed)
    )


def _orb(limit: int) -> Contest:
    detector = cv2.ORB_create(limit)

    def error(ours: Any, theirs: Any) -> float:
        return _share_missed(ours[0], [each.pt for each in theirs[0] if each.octave == 0])

    return Contest(
        al.orb, (photo(1), limit), {}, lambda out: detector.detectAndCompute(photo(1), None), 0.02, error=error
    )


def _matches(norm: int, length: int) -> Contest:
    sets = [matrix(seed, 1000, length) for seed in (1, 2)]
    if norm == cv2.NORM_HAMMING:
        sets = [(128 * each + 128).astype(np.uint8) for each in sets]
    result_type = cv2.CV_32S if norm == cv2.NORM_HAMMING else cv2.CV_32F

    def peer(out: Any) -> np.ndarray:
        """This is `BFMatcher`'s work, without making its objects."""
        return cv2.batchDistance(*sets, result_type, normType=norm, K=2)[0]

    return Contest(
        al.match_descriptors, (*sets, 2), {}, peer, 1e-4, error=lambda ours, theirs: distance(ours[1], theirs)
    )


def _lines() -> Contest:
    edges = cv2.Canny(photo(1), 50, 150)
    options = {"max_lines": len(al.hough_lines(edges, 150)[0])}

    def peer(out: Any) -> np.ndarray:
        return cv2.HoughLines(edges, 1, np.pi / 180, 150)

    return Contest(al.hough_lines, (edges, 150), options, peer, 0, error=_first_result(distance))


def _segments() -> Contest:
    edges, options = cv2.Canny(photo(1), 50, 150), {"min_length": 50, "max_gap": 5}
    options["max_segments"] = len(al.hough_segments(edges, 80, **options)[0])

    def peer(out: Any) -> np.ndarray:
        return cv2.HoughLinesP(edges, 1, np.pi / 180, 80, None, 50, 5)

    return Contest(al.hough_segments, (edges, 80), options, peer, 0, error=_first_result(distance))


def _boxes() -> Contest:
    boxes, scores = (
        np.rint(np.abs(matrix(1, 3000, 4)) * np.float32([1800, 1000, 200, 200]) + 1),
        np.abs(matrix(2, 3000)),
    )
    options = {"format": "xywh", "limit": len(al.nms_boxes(boxes, scores, 0.451, format="xywh")[0])}

    def peer(out: Any) -> np.ndarray:
        return cv2.dnn.NMSBoxes(boxes, scores, 0, 0.451)

    return Contest(al.nms_boxes, (boxes, scores, 0.451), options, peer, 0, error=_first_result(distance))


def _patterns() -> Contest:
    def peer(out: Any) -> np.ndarray:
        return skimage.feature.local_binary_pattern(photo(1), 8, 1)

    def error(ours: np.ndarray, theirs: np.ndarray) -> float:
        """Both have a bit for the neighbour on the right."""
        return distance(ours >> 3 & 1, theirs % 2)

    return Contest(al.local_binary_pattern, (photo(1),), {"border": "constant"}, peer, 0, error=error)


def _pyramid_of_windows() -> Contest:
    src, levels = photo(1), 4
    weights = al.hog(src[200:328, 800:864])

    def peer(out: Any) -> float:
        """Returns the best score of any window."""
        best = 0.0
        for level in range(levels):
            image = cv2.resize(src, np.rint(np.divide(src.shape[::-1], 1.5**level)).astype(int))
            features = skimage.feature.hog(image, cells_per_block=(2, 2), feature_vector=False)
            windows = np.lib.stride_tricks.sliding_window_view(features, weights.shape[:2], (0, 1))
            best = max(best, np.einsum("yxabcij,ijabc->yx", windows, weights).max())
        return best

    options = {"scale": 1.5, "levels": levels, "threshold": 85}
    return Contest(
        al.hog_detect_multiscale,
        (src, weights),
        options,
        peer,
        0.01,
        error=lambda ours, best: abs(np.nanmax(ours[1]) - best),
    )


ROWS: dict[str, Callable[[], Contest]] = {
    "shi_tomasi_response": _response,
    "shi_tomasi_corners": partial(_corners, None),
    "shi_tomasi_corners with a mask": lambda: _corners((photo(1) > 60).astype(np.uint8)),
    "orb 500": partial(_orb, 500),
    "orb 5000": partial(_orb, 5000),
    "match_descriptors Hamming, 1000×1000×32": partial(_matches, cv2.NORM_HAMMING, 32),
    "match_descriptors L2, 1000×1000×128": partial(_matches, cv2.NORM_L2, 128),
    "hough_lines": _lines,
    "hough_segments": _segments,
    "nms_boxes of 3000": _boxes,
}
BESIDE_SCIKIT_IMAGE: dict[str, Callable[[], Contest]] = {
    "local_binary_pattern": _patterns,
    "hog_detect_multiscale": _pyramid_of_windows,
}
