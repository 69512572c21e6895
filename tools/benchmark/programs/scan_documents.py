"""A document scanner of the kind that imutils' users write."""

import sys
from pathlib import Path

import cv2
import imutils
from _harness import measure
from imutils import perspective


def scan(path: Path) -> list[float]:
    photo = cv2.imread(str(path))
    small = imutils.resize(photo, height=500)
    edges = imutils.auto_canny(cv2.GaussianBlur(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), (5, 5), 0))
    contours = imutils.grab_contours(
        cv2.findContours(cv2.dilate(edges, None), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    )
    outline = max(contours, key=cv2.contourArea)
    corners = cv2.approxPolyDP(outline, 0.02 * cv2.arcLength(outline, True), True).reshape(4, 2)
    page = cv2.cvtColor(perspective.four_point_transform(photo, corners * len(photo) / 500), cv2.COLOR_BGR2GRAY)
    clean = cv2.adaptiveThreshold(page, 255, cv2.ADAPTIVE_THRESH_GAUSSIAN_C, cv2.THRESH_BINARY, 21, 10)
    upright = imutils.rotate_bound(clean, 2)
    return [*(side / 1000 for side in upright.shape), cv2.mean(upright)[0] / 255]


cv2.setNumThreads(int(sys.argv[2]))
first, *photos = sorted(Path(sys.argv[1]).glob("desk*.jpg"))
measure(scan, first, photos)
