"""Handlers for ONNX's object detection operators."""

from typing import Any

import anylane as al

from ..._core import checks
from ..._graphs.ir import Value
from ..._operators.detection.nms import growing_non_max_suppression
from .._importer import BoundedValue, Handlers, ImportContext

HANDLERS: Handlers = Handlers()
handles = HANDLERS


@handles("RoiAlign")
def _roi_align(
    ctx: ImportContext,
    x: Value,
    boxes: Value,
    images: Value,
    *,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    coordinate_transformation_mode: str | None = None,
) -> Any:
    coordinates = coordinate_transformation_mode or ("half_pixel" if ctx.opset >= 16 else "output_half_pixel")
    aligned = (
        checks.choice("coordinate_transformation_mode", coordinates, ("half_pixel", "output_half_pixel"))
        == "half_pixel"
    )
    options = {
        "scale": spatial_scale,
        "samples": max(sampling_ratio, 0),
        "mode": {"avg": "mean"}.get(mode, mode),
        "aligned": aligned,
    }
    return ctx.op(al.roi_align, x, boxes, (output_height, output_width), images, **options)


@handles("NonMaxSuppression")
def _non_max_suppression(
    ctx: ImportContext, boxes: Value, scores: Value, *given: Value | None, center_point_box: int = 0
) -> Any:
    limit, overlap, threshold = map(ctx.as_scalar, (*given, None, None, None), (0, 0.0, None))
    options = {"overlap": overlap, "threshold": threshold, "centered": center_point_box}
    return BoundedValue(*ctx.op(growing_non_max_suppression, boxes, scores, max(limit, 0), **options))
