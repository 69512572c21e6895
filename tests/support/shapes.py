"""Lists of points on which host functions are compared with OpenCV."""

import cv2
import numpy as np

from .photos import GREY

_rng = np.random.default_rng(0)

CONTOURS = cv2.findContours((cv2.blur(GREY, (3, 3)) > 120).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
SCATTERED = [_rng.integers(0, 30, (count % 11 + 1, 1, 2)).astype(np.int32) for count in range(60)]
FRACTIONAL = [_rng.uniform(-50, 50, (count, 1, 2)).astype(np.float32) for count in range(1, 30, 3)]
POLYGONS = [*CONTOURS, *SCATTERED, *FRACTIONAL]
