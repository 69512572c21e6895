"""Data for the examples of operators."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._runtimes.spec import Spec
from .image import BORDERS, ImageShape


def image_shapes(*channels: int) -> Iterator[tuple[int, ...]]:
    """Yields shapes without end: sizes on both sides of the vector widths, single pixels and lines, and batches."""
    sizes = ((7, 67), (1, 1), (5, 129), (19, 3), (1, 260), (4, 32), (11, 17), (3, 257), (12, 1), (6, 63), (2, 2))
    for index, (size, count) in enumerate(zip(itertools.cycle(sizes), itertools.cycle(channels))):
        yield (2, *size, count) if index % 5 == 3 else size if count == 1 else (*size, count)


def random_scene(rng: "np.random.Generator", shape: tuple[int, ...]) -> np.ndarray:
    """Returns a grey uint8 image of overlapping rectangles under faint noise, which has edges and corners to find."""
    images = np.zeros(ImageShape.of("shape", Spec(shape, "uint8"))[1:4], np.int64)
    for image in images:
        for _ in range(image.size // 60 + 1):
            (y, x), (height, width) = rng.integers(-3, image.shape), rng.integers(3, 14, 2)
            image[max(y, 0) : y + height, max(x, 0) : x + width] = rng.integers(0, 250)
    return (images + rng.integers(0, 6, images.shape)).astype(np.uint8).reshape(shape)


def random_image(rng: "np.random.Generator", shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """Returns noise over a type's whole range, a fifth of it at the two extremes."""
    if dtype in ("float32", "float64"):
        return rng.uniform(-1000, 1000, shape).astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if dtype == "int64":
        return rng.integers(low, high, shape) >> rng.integers(0, 64, shape)
    if dtype == "uint64":
        return rng.integers(0, high, shape, np.uint64) >> rng.choice(np.array([0, 0, 1, 32, 60], np.uint64), shape)
    margin = (high - low) // 8
    return np.clip(rng.integers(low - margin, high + margin, shape), low, high).astype(dtype)


def random_tensor(rng: "np.random.Generator", *shape: int) -> np.ndarray:
    return rng.uniform(-1, 1, shape).astype(np.float32)


def with_special_values(rng: "np.random.Generator", image: np.ndarray) -> np.ndarray:
    """Returns a float image with some NaNs, infinities and zeros of both signs put in."""
    if image.dtype.kind != "f":
        return image
    specials = rng.choice(np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], "float32"), image.shape)
    return np.where(rng.random(image.shape) < 0.1, specials, image)


def border_options() -> Iterator[dict[str, Any]]:
    """Yields each border mode's options in turn, without end."""
    while True:
        yield from ({"border": border, "border_value": 201} for border in BORDERS[::-1])
