"""The rows for the detection operators, at the sizes of SSD, Faster R-CNN and YOLO, beside OpenVINO."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from contest import Contest, distance
from inputs import matrix
from models import import_openvino, openvino_settings

import anylane as al


def _peer(name: str, *args: Any, **options: Any) -> Callable[[Any], Any]:
    """One operator, with a parameter for each float array."""
    openvino = import_openvino()
    ops = openvino.opset13
    arrays = {n: arg for n, arg in enumerate(args) if isinstance(arg, np.ndarray) and arg.dtype == np.float32}
    inputs = {n: ops.parameter(array.shape, np.float32) for n, array in arrays.items()}
    node = getattr(ops, name)(*(inputs.get(n, arg) for n, arg in enumerate(args)), **options)
    model = openvino.Model([ops.result(each) for each in node.outputs()], list(inputs.values()))
    request = openvino.Core().compile_model(model, "CPU", openvino_settings()).create_infer_request()
    return lambda out: request.infer(list(arrays.values()), share_inputs=True, share_outputs=True)


def _first(ours: Any, theirs: Any) -> float:
    return distance(ours[0] if isinstance(ours, tuple) else ours, theirs[0])


def _scores(ours: Any, theirs: np.ndarray) -> float:
    return distance(ours[1][0], -np.sort(-theirs))


def _boxes(*shape: int, side: float) -> np.ndarray:
    corners = np.abs(matrix(1, *shape, 2)) * 0.7
    return np.concatenate([corners, corners + np.abs(matrix(2, *shape, 2)) / 4 + 0.04], -1) * np.float32(side)


def _detection_output() -> Contest:
    priors = al.prior_box((38, 38), (300, 300), [30], max_sizes=[60], aspect_ratios=[2], variance=[0.1, 0.1, 0.2, 0.2])
    arrays = matrix(0, 1, 38 * 38 * 12), al.softmax(matrix(1, 38 * 38 * 3, 21) * 8).reshape(1, -1)
    priors = priors[:, : arrays[0].size]
    theirs = {"keep_top_k": [200], "nms_threshold": 0.45, "top_k": 400, "confidence_threshold": 0.1, "normalized": True}
    peer = _peer(
        "detection_output", *arrays, priors[None], theirs | {"code_type": "caffe.PriorBoxParameter.CENTER_SIZE"}
    )
    options = {"threshold": 0.1, "candidates": 400}
    args = (*arrays, np.ascontiguousarray(priors), 200)
    return Contest(al.detection_output, args, options, peer, 1e-5, error=lambda a, b: _scores(a, b[0][0, 0, :, 2]))


def _box_nms() -> Contest:
    boxes, scores = _boxes(1, 1000, side=600), al.softmax(matrix(0, 1, 1000, 21) * 8)
    theirs = {"iou_threshold": 0.3, "score_threshold": 0.05, "keep_top_k": 100, "background_class": 0}
    peer = _peer("multiclass_nms", boxes, scores.transpose(0, 2, 1).copy(), **theirs, normalized=False)
    args, options = (boxes, scores, 100), {"background": 0, "whole_pixels": True}
    return Contest(al.box_nms_with_limit, args, options, peer, 1e-5, error=lambda a, b: _scores(a, b[0][:, 1]))


def _non_max_suppression() -> Contest:
    boxes, scores = _boxes(1, 5000, side=600), np.abs(matrix(0, 1, 1, 5000))
    peer = _peer("non_max_suppression", boxes, scores, np.int64([200]), np.float32(0.5), np.float32(0.1))
    options = {"overlap": 0.5, "threshold": 0.1}
    return Contest(al.non_max_suppression, (boxes, scores, 200), options, peer, 0, error=_first)


def _proposal() -> Contest:
    arrays = np.abs(matrix(0, 1, 18, 38, 50)), matrix(1, 1, 36, 38, 50) / 4, np.float32([600, 800, 1])
    counts = {"base_size": 16, "pre_nms_topn": 6000, "post_nms_topn": 300, "feat_stride": 16, "min_size": 16}
    theirs = {name: np.uint32(value) for name, value in counts.items()}
    peer = _peer(
        "proposal", *arrays, theirs | {"nms_thresh": 0.7, "ratio": [0.5, 1.0, 2.0], "scale": [8.0, 16.0, 32.0]}
    )
    options = {"candidates": 6000, "scales": (8, 16, 32), "min_size": 16}
    return Contest(al.proposal, (*arrays, 300), options, peer, 1e-3, error=lambda a, b: _scores(a, b[1]))


def _pooling(name: str) -> Contest:
    src, boxes = matrix(0, 1, 256, 38, 50), _boxes(300, side=590)
    rows = np.column_stack([np.zeros(300, np.float32), boxes])
    if name == "roi_pool":
        size, peer = 4, _peer("roi_pooling", src, rows, [4, 4], 1 / 16, "max")
    else:
        size, peer = 4, _peer("psroi_pooling", src, rows, 16, 4, 1 / 16, 1, 1, "average")
    args = src, boxes, size, np.zeros(300, np.int64)
    return Contest(getattr(al, name), args, {"scale": 1 / 16}, peer, 1e-5, error=_first)


def _region_yolo() -> Contest:
    src = matrix(0, 1, 255, 52, 52) * 4
    peer = _peer("region_yolo", src, 4, 80, 3, False, [0, 1, 2], 1, 3)
    return Contest(al.region_yolo, (src, 80), {"softmax": False}, peer, 1e-5, error=_first)


def _reorg_yolo() -> Contest:
    src = matrix(0, 1, 64, 52, 52)
    return Contest(al.reorg_yolo, (src, 2), {}, _peer("reorg_yolo", src, [2]), 0, error=_first)


def _ctc() -> Contest:
    scores, lengths = matrix(0, 8, 200, 100), np.full(8, 200, np.int32)
    peer = _peer("ctc_greedy_decoder_seq_len", scores, lengths, merge_repeated=True)
    return Contest(al.ctc_greedy_decode, (scores, lengths), {"merge": True}, peer, 0, error=_first)


ROWS: dict[str, Callable[[], Contest]] = {
    "detection_output, 4332 boxes of 21 classes": _detection_output,
    "box_nms_with_limit, 1000 boxes of 21 classes": _box_nms,
    "non_max_suppression, 5000 boxes": _non_max_suppression,
    "proposal, 17100 anchors": _proposal,
    **{f"{name}, 300 boxes": partial(_pooling, name) for name in ("roi_pool", "ps_roi_pool")},
    "region_yolo, 52²": _region_yolo,
    "reorg_yolo, 52²": _reorg_yolo,
    "ctc_greedy_decode, 8 lines of 200": _ctc,
}
