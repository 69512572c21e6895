"""Turns a photo of a page on a darker desk into a flat, black and white scan: scanner.py PHOTO OUT"""

import sys

import numpy as np
from PIL import Image, ImageOps

import anylane as al


def find_page(gray: np.ndarray) -> np.ndarray:
    """Returns the corners of the largest bright region, clockwise from the top left."""
    bright, _ = al.auto_threshold(al.gaussian_blur(gray, 5))
    points, offsets, _, _ = al.find_contours(al.morphology(bright, "open", 5), "external")
    outline = al.convex_hull(max(np.split(points, offsets[1:-1]), key=al.polygon_area))
    corners = al.simplify_polygon(outline, 0.02 * al.arc_length(outline))
    if len(corners) != 4:
        sys.exit("There is no page with four corners in this photo.")
    return np.roll(corners, -corners.sum(1).argmin(), axis=0)


def scan(gray: np.ndarray) -> np.ndarray:
    corners = find_page(gray)
    top, right, bottom, left = np.hypot(*(np.roll(corners, -1, axis=0) - corners).T)
    height, width = round(max(left, right)), round(max(top, bottom))
    upright = [(0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)]
    page = al.warp_perspective(gray, al.perspective_matrix(corners, upright), (height, width))
    return al.adaptive_threshold(page, 31, 20)


def main(photo: str, output: str) -> None:
    gray = np.asarray(ImageOps.exif_transpose(Image.open(photo)).convert("L"))
    Image.fromarray(scan(gray)).save(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
