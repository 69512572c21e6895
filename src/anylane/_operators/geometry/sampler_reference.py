"""The definition of sampling an image between its pixels, in NumPy. Compiled targets give exactly these bits."""

import functools
from collections.abc import Sequence

import numpy as np

from ..._core.declaration import Border
from ...cpu_variants.common.image import real_type
from ...cpu_variants.geometry.lanczos import lanczos_weights
from ...cpu_variants.geometry.sampler_border import FAR
from ...cpu_variants.geometry.sampler_interior import TAPS, is_fixed_point
from ..common.image import Padding, multiply_q15, round_to_dtype


def halo(interpolation: str) -> Border:
    """Returns how many pixels an interpolation reads around the one that a coordinate falls in."""
    before, after = (TAPS[interpolation] - 1) // 2, TAPS[interpolation] // 2
    return Border(before, after, before, after)


def cubic_weights(t: np.ndarray) -> list[np.ndarray]:
    """Returns the weights of Keys' kernel with a = -0.75, as in OpenCV and PyTorch, for the taps at -1, 0, 1 and 2."""
    s = 1 - t
    return [t * s * s * -0.75, (t * 1.25 - 2.25) * t * t + 1, (s * 1.25 - 2.25) * s * s + 1, s * t * t * -0.75]


def fixed_bilinear(taps: Sequence[Sequence[np.ndarray]], fx: np.ndarray, fy: np.ndarray) -> np.ndarray:
    """Interpolates uint8 `taps[row][column]` in fixed point, with fractions that count 1/32768."""

    def lerp(a: np.ndarray, b: np.ndarray, fraction: np.ndarray) -> np.ndarray:
        return a + multiply_q15(b - a, fraction)

    top, bottom = (lerp(left.astype(np.int32) * 64, right.astype(np.int32) * 64, fx) for left, right in taps)
    return ((lerp(top, bottom, fy) + 32) >> 6).astype(np.uint8)


def _split(x: np.ndarray, interpolation: str, fixed_point: bool) -> tuple[np.ndarray, np.ndarray]:
    """Splits coordinates into the index of the first tap, and the fraction."""
    x = np.clip(np.where(np.isnan(x), np.float32(-FAR), x), -FAR, FAR)
    if fixed_point:
        position = (x * 32768).astype(np.int64)
        return position >> 15, position & 32767
    whole = np.rint(x) if interpolation == "nearest" else np.floor(x)
    whole = np.where(x - whole == 1, whole + 1, whole)  # A fraction that rounds to 1 counts as the next pixel.
    return whole.astype(np.int64) - halo(interpolation).left, np.maximum(x - whole, np.float32(0))


def _blend(taps: Sequence[np.ndarray], t: np.ndarray, is_float: bool) -> np.ndarray:
    """Interpolates between 2, 4 or 8 taps. A fraction of 0 gives a float tap itself, even beside a NaN."""
    t = t.astype(taps[0].dtype)
    if len(taps) == 2:
        return np.where(t == 0, taps[0], taps[0] + (taps[1] - taps[0]) * t)
    weights = cubic_weights(t) if len(taps) == 4 else lanczos_weights(t)
    total = functools.reduce(np.add, map(np.multiply, taps, weights))
    return np.where((t == 0) & is_float, taps[len(taps) // 2 - 1], total)


def sample(image: np.ndarray, x: np.ndarray, y: np.ndarray, interpolation: str, padding: Padding) -> np.ndarray:
    """Samples an `(H, W, C)` image at float32 coordinates. The result has their shape, and then C."""
    height, width = image.shape[:2]
    count = TAPS[interpolation]
    fixed_point = is_fixed_point(image.dtype.name, interpolation)
    column, tx = _split(x, interpolation, fixed_point)
    row, ty = _split(y, interpolation, fixed_point)
    columns = [padding.fold(column + k, width) for k in range(count)]
    rows = [padding.fold(row + k, height) for k in range(count)]
    taps = [[np.where((np.minimum(r, c) < 0)[..., None], padding.pixel, image[r, c]) for c in columns] for r in rows]
    tx, ty = tx[..., None], ty[..., None]

    if interpolation == "nearest":
        return taps[0][0]
    if fixed_point:
        return fixed_bilinear(taps, tx, ty)
    real, is_float = real_type(image.dtype.name), image.dtype.kind == "f"
    blended_rows = [_blend([tap.astype(real) for tap in line], tx, is_float) for line in taps]
    result = round_to_dtype(_blend(blended_rows, ty, is_float), image.dtype)
    # A pixel with no tap in the image is the constant itself, even an infinite one.
    outside = (np.max(columns, axis=0) < 0) | (np.max(rows, axis=0) < 0)
    return np.where(outside[..., None], padding.pixel, result)
