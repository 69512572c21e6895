"""Joins two overlapping photos that were taken from one place: panorama.py FIRST SECOND OUT"""

import sys

import numpy as np
from PIL import Image, ImageOps

import anylane as al


def describe(photo: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    points, _, _, _, descriptors, count = al.orb(al.convert_color(photo, "rgb", "gray"), 2000)
    return points[:count], descriptors[:count]


def align(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Returns the homography that takes one photo's pixels to the other's."""
    (points, queries), (others, candidates) = describe(moving), describe(fixed)
    nearest, distances = al.match_descriptors(queries, candidates, 2)
    is_clear = distances[:, 0] < 0.75 * distances[:, 1]
    return al.fit_transform(points[is_clear], others[nearest[is_clear, 0]])[0]


def corners(photo: np.ndarray) -> np.ndarray:
    return np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (photo.shape[1] - 1, photo.shape[0] - 1)


def stitch(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    placed = [(first, np.eye(3)), (second, align(second, first))]
    left, top, width, height = al.bounding_box(np.vstack([al.transform_points(corners(p), m) for p, m in placed]))
    total, weights = np.zeros((height, width, 3), np.float32), np.full((height, width, 1), 1e-6, np.float32)
    for photo, matrix in placed:
        onto_canvas = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ matrix
        # A photo fades towards its edges, which hides the seam.
        fade = al.distance_transform(np.pad(np.ones(np.subtract(photo.shape[:2], 2), bool), 1))
        weight = al.warp_perspective(fade, onto_canvas, (height, width))[..., None]
        total += weight * al.warp_perspective(photo, onto_canvas, (height, width))
        weights += weight
    return al.convert_depth(total / weights, "uint8")


def main(first: str, second: str, output: str) -> None:
    photos = (np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB")) for path in (first, second))
    Image.fromarray(stitch(*photos)).save(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
