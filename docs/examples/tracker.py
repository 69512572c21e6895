"""Follows a green object through an animation, and draws its path on the last frame: tracker.py ANIMATION OUT"""

import sys

import numpy as np
from PIL import Image, ImageSequence

import anylane as al

GREEN = (40, 90, 50), (85, 255, 255)  # The lowest and the highest hue, saturation and value. Hues go up to 180.
DISC = al.structuring_element("ellipse", 5)


def locate(frame: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns the centroid and the box of the largest green region, if there is one."""
    mask = al.morphology(al.in_range(al.convert_color(frame, "rgb", "hsv"), *GREEN), "open", DISC)
    labels, count = al.connected_components(mask)
    if not count:
        return None
    boxes, areas, centroids, _ = al.region_statistics(labels)
    largest = 1 + areas[1:].argmax()  # Label 0 is the background.
    return centroids[largest], boxes[largest]


def main(animation: str, output: str) -> None:
    path = []
    for image in ImageSequence.Iterator(Image.open(animation)):
        frame = np.array(image.convert("RGB"))
        if found := locate(frame):
            center, (left, top, width, height) = found
            path.append(center)
            al.draw_rectangle(frame, (left, top), (left + width - 1, top + height - 1), (255, 255, 255), 2)
            print(f"{center[0]:.1f} {center[1]:.1f}")
    Image.fromarray(al.draw_polygons(frame, path, (255, 255, 0), 2, closed=False)).save(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
