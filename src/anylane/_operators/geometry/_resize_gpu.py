"""Lays out `resize`, and whatever else picks whole rows and columns, on OpenCL and OpenGL ES."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._runtimes.opencl.addressing import fits_int32
from ..._runtimes.operand import Operand
from ..common.image import Padding, image_argument
from .resize_coefficients import AxisTaps
from .sampler import sampling_defines

_SPANS = ((4, 4), (4, 8), (4, 2), (8, 4), (4, 1), (8, 2), (2, 4), (1, 4), (8, 8))  # elements, rows
_MOST_ENLARGED = 8  # times, for the form that makes all the rows between two in one work-item


def add_work(
    build: Any, out: Operand, src: Operand, axes: Sequence[AxisTaps], interpolation: str, padding: Padding
) -> None:
    """Operands are batched."""
    images, height, width, channels = out.shape
    defines, taps = sampling_defines(src.dtype, interpolation, channels), [axis.weights.shape[1] for axis in axes]
    rows, columns = (padding.fold(axis.taps(), size) for axis, size in zip(axes, src.shape[1:3]))
    down, across = (axis.fractions[:, None] if defines["FIXED_POINT"] else axis.weights for axis in axes)
    span, tall = 0, 0
    if build.hook == "on_opencl" and defines["TAPS"] and min(rows.min(), columns.min()) >= 0:
        wide = [each for each in _SPANS if width * channels % each[0] == 0 and math.prod([*each, *taps]) <= 256]
        problem = interpolation, src.dtype.name, src.shape, out.shape[1:3]
        span, tall = build.choose_vectorized("resize", problem, out.size, wide, (0, 0))
    if span:
        elements = (columns.T[..., None] * channels + np.arange(channels), across.T.repeat(channels, 1))
        first = axes[0].first
        gaps = np.arange(first[0], first[0] + min(first[-1] - first[0], height) + 2)
        enlarges = interpolation == "bilinear" and len(gaps) <= height <= _MOST_ENLARGED * len(gaps)
        if enlarges:
            rows = np.stack([padding.fold(gaps, src.shape[1]), np.searchsorted(first, gaps)], 1)
        count = len(rows) - enlarges
        defines |= {"CHANNELS": 0, "SPAN": span, "ROWS": tall, "ENLARGES": enlarges}
        build.launch(
            build.kernel(
                "geometry/resize_vectorized.cl",
                "resize_spans",
                defines | {"SMALL": fits_int32(src, out)},
            ),
            *(
                (width * channels // span, -(-count // tall), images),
                8 * span * tall * math.prod(taps) * height // count,
            ),
            *(image_argument(src), image_argument(out), build.table(rows, "int32"), build.table(down)),
            *(build.table(elements[0], "int32"), build.table(elements[1]), count),
        )
        return
    tables = {"rows": build.table(rows, "int32"), "row_weights": build.table(down), "row_taps": taps[0]}
    tables |= {"columns": build.table(columns, "int32"), "column_weights": build.table(across), "column_taps": taps[1]}
    tables["border_value"] = build.table(padding.pixel)
    if build.hook == "on_gles":
        form = {name: defines[name] for name in ("FLOATING", "FIXED_POINT")} | {"NEAREST": defines["TAPS"] == 1}
        steps = (taps[0] + 1) * (taps[1] + 1)
        build.dispatch_per_element("geometry/resize.glsl", form, out, steps, src=src, **tables)
        return
    build.launch(
        build.kernel("geometry/resize.cl", "resize", defines),
        *((width, height, images), 4 * channels * math.prod(taps)),
        *(image_argument(src), out, height, width, *tables.values()),
    )
