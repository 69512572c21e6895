"""Draws arrays as thumbnails and histograms, for the HTML report."""

import base64
import io

import numpy as np

_MAX_SIZE = 192  # pixels, in height and in width
_BINS = 64
_MAGENTA = (255, 0, 255)


def _first_image(array: np.ndarray) -> np.ndarray:
    """Returns an array as (H, W, C). Of a batch, that is the first image."""
    array = np.atleast_2d(array[(0,) * max(array.ndim - 3, 0)])
    return array[..., None] if array.ndim == 2 else array


def _data_url(pixels: np.ndarray) -> str:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _step(image: np.ndarray) -> int:
    """Returns the smallest factor that shrinks an image to a thumbnail."""
    return -(-max(image.shape[:2]) // _MAX_SIZE)


def _max_pool(mask: np.ndarray, step: int) -> np.ndarray:
    """Shrinks an image to the largest value of each block, so that one wrong pixel still shows."""
    for axis in (0, 1):
        mask = np.maximum.reduceat(mask, np.arange(0, mask.shape[axis], step), axis)
    return mask


def thumbnail(array: np.ndarray) -> str:
    """Returns the URL of a picture of an array, with NaN and infinity in magenta.

    uint8 is shown as it is, and other types are stretched over their range.
    """
    plane = _first_image(array)
    step = _step(plane)
    channels = 3 if plane.shape[2] in (3, 4) else 1
    values = plane[::step, ::step, :channels].astype(np.float64)
    finite = np.isfinite(values)
    if array.dtype != np.uint8 and finite.any():
        low, high = values[finite].min(), values[finite].max()
        values = (values - low) * (255 / ((high - low) or 1))
    pixels = np.broadcast_to(np.where(finite, values, 0), (*values.shape[:2], 3)).astype(np.uint8)
    pixels[_max_pool(~np.isfinite(plane).all(2), step)] = _MAGENTA
    return _data_url(pixels)


def difference(a: np.ndarray, b: np.ndarray) -> str:
    """Returns the URL of a picture that is black where two arrays agree, and a brighter red the more they differ.

    A difference in any channel, or in any image of a batch, shows.
    """
    with np.errstate(all="ignore"):
        agree = (a == b) | (np.isnan(a) & np.isnan(b))
        gap = np.where(agree, 0, np.nan_to_num(np.abs(a.astype(np.float64) - b), nan=np.inf))
    batch_axes = tuple(range(max(gap.ndim - 3, 0)))
    plane = _first_image(gap.max(batch_axes)).max(2)
    plane = _max_pool(plane, _step(plane))
    largest = plane[np.isfinite(plane)].max(initial=0) or 1
    pixels = np.zeros((*plane.shape, 3), np.uint8)
    pixels[..., 0] = np.where(plane > 0, 128 + 127 * np.minimum(plane / largest, 1), 0)
    return _data_url(pixels)


def histogram(array: np.ndarray) -> tuple[list[float], str]:
    """Returns the heights of a histogram's bars, from 0 to 1, and a summary in words."""
    values = array[np.isfinite(array)].astype(np.float64)
    others = f", {array.size - values.size} not finite" if values.size < array.size else ""
    if not values.size:
        return [], f"no finite values{others}"
    low, high = values.min(), values.max()
    bins = ((values - low) * ((_BINS - 1) / ((high - low) or 1))).round().astype(int)
    counts = np.bincount(bins, minlength=_BINS)
    return (counts / counts.max()).tolist(), f"{low:.6g} to {high:.6g}, mean {values.mean():.6g}{others}"
