"""Data for the examples of integer layers."""

from typing import Any

import numpy as np

from ..common.example_data import random_image
from .quantize import BYTES


def random_layer(
    rng: "np.random.Generator", src: tuple[int, ...], weights: tuple[int, ...], outputs: int, k: int
) -> tuple[list[Any], str]:
    """Returns a layer's arrays and its result's type, with a random choice of each of their forms."""
    src_dtype, weight_dtype = rng.choice(BYTES, 2).tolist()
    dtype = str(rng.choice(["int32", "float32", *BYTES, *BYTES]))

    def zero_point(own: str, *shapes: tuple[int, ...]) -> Any:
        forms = [0, int(random_image(rng, (), own)), *(random_image(rng, shape, own) for shape in shapes)]
        return forms[rng.integers(len(forms))]

    factors = random_image(rng, src, src_dtype), random_image(rng, weights, weight_dtype)
    if weight_dtype == "int8":  # Most weights are small, as in a network, and some steps of K have large ones.
        factors = factors[0], np.where(rng.random(weights) < 0.9, factors[1] >> 2, factors[1])
    bias_dtype = "float32" if dtype == "float32" and rng.random() < 0.5 else "int32"
    bias = rng.integers(-9000, 9000, outputs).astype(bias_dtype) if rng.random() < 0.7 else None
    scales = (rng.uniform(0.002, 0.01, outputs) / (k + 1) ** 0.5).astype(np.float32)
    scale = 1.0 if dtype == "int32" else [scales, 2.0**-9][rng.integers(2)]
    zero_points = zero_point(src_dtype, (1,)), zero_point(weight_dtype, (outputs,))
    return [*factors, bias, scale, *zero_points, zero_point(dtype, (1,)) if dtype in BYTES else 0], dtype
