"""The data that the benchmarks share."""

import functools

import cv2
import numpy as np
import skimage.data

FULL_HD, UHD = (1080, 1920), (2160, 3840)
BARREL, PINCUSHION = -0.25, 0.15  # k1. Undoing the first stays inside the image; undoing the second leaves a border


@functools.cache
def photo(channels: int, dtype: str = "uint8", shape: tuple[int, int] = FULL_HD) -> np.ndarray:
    """scikit-image's astronaut (NASA, public domain), enlarged."""
    rgb = cv2.resize(skimage.data.astronaut(), shape[::-1], interpolation=cv2.INTER_CUBIC)
    image = rgb if channels == 3 else cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY if channels == 1 else cv2.COLOR_RGB2RGBA)
    return image.astype(dtype)


@functools.cache
def lens_maps(k1: float = BARREL, shape: tuple[int, int] = FULL_HD) -> tuple[np.ndarray, np.ndarray]:
    """For a lens with a 69 degree field of view."""
    height, width = shape
    camera = np.array([[0.73 * width, 0, width / 2], [0, 0.73 * width, height / 2], [0, 0, 1]])
    return cv2.initUndistortRectifyMap(
        camera, np.array([k1, 0.07, 1e-3, -1e-3]), None, camera, (width, height), cv2.CV_32FC1
    )


@functools.cache
def rotation_maps(degrees: float = 30) -> tuple[np.ndarray, np.ndarray]:
    y, x = np.indices(FULL_HD) - np.reshape(FULL_HD, (2, 1, 1)) / 2
    turned = (x + 1j * y) * np.exp(1j * np.radians(degrees))
    return (turned.real + FULL_HD[1] / 2).astype(np.float32), (turned.imag + FULL_HD[0] / 2).astype(np.float32)


def matrix(seed: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)
