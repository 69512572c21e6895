"""Handlers for ONNX's object detection operators."""

from typing import Any

import anylane as al

from ..._core import checks
from ..._graphs.ir import Value
from ..._operators.detection.nms import growing_non_max_suppression
from .._importer import BoundedValue, ImportContext, optional_inputs
from .._nodes import Handlers

HANDLERS: Handlers = Handlers()


@HANDLERS.register("RoiAlign")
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
    coordinates = checks.choice("coordinate_transformation_mode", coordinates, ("half_pixel", "output_half_pixel"))
    options = {
        "scale": spatial_scale,
        "samples": max(sampling_ratio, 0),
        "mode": "mean" if mode == "avg" else mode,
        "aligned": coordinates == "half_pixel",
    }
    return ctx.op(al.roi_align, x, boxes, (output_height, output_width), images, **options)


@HANDLERS.register("NonMaxSuppression")
def _non_max_suppression(
    ctx: ImportContext, boxes: Value, scores: Value, *inputs: Value | None, center_point_box: int = 0
) -> Any:
    max_boxes, iou_threshold, score_threshold = optional_inputs(inputs, 3)
    limit = ctx.as_scalar(max_boxes, 0)
    options = {
        "overlap": ctx.as_scalar(iou_threshold, 0.0),
        "threshold": ctx.as_scalar(score_threshold),
        "centered": center_point_box,
    }
    return BoundedValue(*ctx.op(growing_non_max_suppression, boxes, scores, max(limit, 0), **options))
