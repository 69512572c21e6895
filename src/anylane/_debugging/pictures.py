"""Arrays as small pictures and histograms."""

import base64
import io

import numpy as np

_MAX_SIZE = 192
_BINS = 64


def _first_image(array: np.ndarray) -> np.ndarray:
    """(H, W, C): of a batch, the first image."""
    array = np.atleast_2d(array[(0,) * max(array.ndim - 3, 0)])
    return array[..., None] if array.ndim == 2 else array


def _data_url(pixels: np.ndarray) -> str:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _steps(plane: np.ndarray) -> tuple[int, int]:
    return -(-plane.shape[0] // _MAX_SIZE), -(-plane.shape[1] // _MAX_SIZE)


def _max_pool(mask: np.ndarray, step: int) -> np.ndarray:
    """The largest of each block, so that one wrong pixel still shows."""
    for axis in (0, 1):
        mask = np.maximum.reduceat(mask, np.arange(0, mask.shape[axis], step), axis)
    return mask


def thumbnail(array: np.ndarray) -> str:
    """uint8 as it is, and other types stretched over their range. NaN and infinity are magenta."""
    plane = _first_image(array)
    step = max(_steps(plane))
    values = plane[::step, ::step, : 3 if plane.shape[2] in (3, 4) else 1].astype(np.float64)
    finite = np.isfinite(values)
    if array.dtype != np.uint8 and finite.any():
        low, high = values[finite].min(), values[finite].max()
        values = (values - low) * (255 / ((high - low) or 1))
    pixels = np.broadcast_to(np.where(finite, values, 0), (*values.shape[:2], 3)).astype(np.uint8)
    pixels[_max_pool(~np.isfinite(plane).all(2), step)] = (255, 0, 255)
    return _data_url(pixels)


def difference(a: np.ndarray, b: np.ndarray) -> str:
    """Black where they agree, and brighter red the more they differ, in any image of a batch."""
    with np.errstate(all="ignore"):
        gap = np.where((a == b) | (a != a) & (b != b), 0, np.nan_to_num(np.abs(a.astype(np.float64) - b), nan=np.inf))
    plane = _first_image(gap.max(tuple(range(max(gap.ndim - 3, 0))))).max(2)
    plane = _max_pool(plane, max(_steps(plane)))
    largest = plane[np.isfinite(plane)].max(initial=0) or 1
    pixels = np.zeros((*plane.shape, 3), np.uint8)
    pixels[..., 0] = np.where(plane > 0, 128 + 127 * np.minimum(plane / largest, 1), 0)
    return _data_url(pixels)


def histogram(array: np.ndarray) -> tuple[list[float], str]:
    """The bars' heights from 0 to 1, and a summary."""
    values = array[np.isfinite(array)].astype(np.float64)
    others = f", {array.size - values.size} not finite" * (values.size < array.size)
    if not values.size:
        return [], f"no finite values{others}"
    low, high = values.min(), values.max()
    counts = np.bincount(((values - low) * ((_BINS - 1) / ((high - low) or 1))).round().astype(int), minlength=_BINS)
    return (counts / counts.max()).tolist(), f"{low:.6g} to {high:.6g}, mean {values.mean():.6g}{others}"
