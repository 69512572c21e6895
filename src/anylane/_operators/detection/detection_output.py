"""Detectors' last layers, which decode boxes from priors and predicted deltas, and then suppress overlaps."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.composite import Term, lower_term
from ..common.example_data import random_tensor
from ..common.layout import ensure_layout, reshape_or_copy
from ..common.strided_copy import copy
from ..elementwise.math import ULP
from .greedy_nms import NmsParams
from .nms import CORNERS, Detections, random_boxes
from .prior_box import check_positives

BoxCoding = Literal["center_size", "corner"]
ClipStage = Literal["before", "after"]


def _decode_reference(priors: np.ndarray, deltas: np.ndarray, extent: float) -> np.ndarray:
    """Decodes boxes: the deltas shift a prior's centre by fractions of its size, and scale it by their exponentials."""
    sizes = priors[..., 2:] - priors[..., :2] + np.float32(extent)
    centers = (deltas[..., :2] + 0.5) * sizes + priors[..., :2]
    half_sizes = np.exp(deltas[..., 2:], dtype=float).astype(np.float32) * sizes * 0.5
    return np.concatenate([centers - half_sizes, centers + half_sizes], -1)


def _lower_decode(build: Builder, priors: Operand, deltas: Operand, extent: float) -> Operand:
    """Adds the work of `_decode_reference`, for priors, deltas and a result that are all (4, ...)."""
    low, high = (Term(priors.sliced(0, corner)) for corner in CORNERS)
    shift, log_scale = (Term(deltas.sliced(0, pair)) for pair in CORNERS)
    sizes = high - low + extent
    centers = (shift + 0.5) * sizes + low
    out = build.temporary(deltas.spec)
    for corner, fraction in zip(CORNERS, (-0.5, 0.5)):
        lower_term(build, centers + log_scale.apply("exp") * sizes * fraction, out.sliced(0, corner))
    return out


class DetectionOutput(Detections):
    """SSD's last layer, as OpenVINO's DetectionOutput, with the results of `box_nms_with_limit`.

    locations: `(N, P * 4)`, or with a box for each class `(N, P * classes * 4)`.
    scores: `(N, P * classes)`.
    priors: `(2, P * 4)` from `prior_box`, or `(1, P * 4)` if the variances are already in the locations.
    limit: the most boxes for one image. By default there is none, and a graph or `out=` has a capacity of 200.
    candidates: how many of each class's best take part in suppression. By default, all.
    background: a class to leave out, or None. "auto" is SSD's class 0, unless there is no other class.
    coding: "center_size", or "corner" if locations are simply added to the corners.
    clip: whether boxes are clipped to 0 and 1 "before" suppression, "after" it, or with None not at all.

    >>> priors = prior_box((1, 2), (100, 200), [50])
    >>> boxes, scores, labels, count = detection_output(np.zeros((1, 8), "f4"), np.float32([[0, 0, 0, 1]]), priors)
    >>> boxes.tolist(), labels.tolist()
    ([[[0.625, 0.25, 0.875, 0.75]]], [[1]])
    """

    name = "detection_output"
    default_capacity = 200

    def __init__(
        self,
        locations: Spec,
        scores: Spec,
        priors: Spec,
        limit: int | None = None,
        *,
        overlap: float = 0.45,
        threshold: float | None = 0.01,
        candidates: int | None = None,
        background: int | Literal["auto"] | None = "auto",
        coding: BoxCoding = "center_size",
        clip: ClipStage | None = None,
    ) -> None:
        for name, spec in (("locations", locations), ("scores", scores), ("priors", priors)):
            checks.tensor(name, spec, "of a matrix", None, None)
        if priors.shape[0] not in (1, 2) or priors.shape[1] % 4 or not priors.size:
            raise BadArgument("priors", "shape (2, P * 4) or (1, P * 4)", f"shape {priors.shape}")
        batch, count = scores.shape[0], priors.shape[1] // 4
        classes, remainder = divmod(scores.shape[1], count)
        if remainder or not classes:
            raise BadArgument("scores", f"shape (N, {count} * classes)", f"shape {scores.shape}")
        shapes = (batch, count * 4), (batch, count * classes * 4)
        if locations.shape not in shapes:
            raise BadArgument("locations", f"shape {shapes[0]} or {shapes[1]}", f"shape {locations.shape}")
        if isinstance(background, str):
            checks.choice("background", background, ("auto",))
            background = 0 if classes > 1 else None
        params = NmsParams.from_options(count, threshold, candidates, overlap, None)
        self.declare_lists((batch, classes, count), params, limit, background)
        self.is_corner_coded = checks.choice("coding", coding, get_args(BoxCoding)) == "corner"
        self.clip = None if clip is None else checks.choice("clip", clip, get_args(ClipStage))
        self.unflattened_shapes = (
            (batch, count, locations.shape[1] // (4 * count), 4),
            (batch, count, classes),
            (priors.shape[0], count, 4),
        )

    def reference(self, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
        locations, scores, priors = map(np.reshape, arrays, self.unflattened_shapes)
        deltas = locations.swapaxes(1, 2)
        if len(priors) == 2:
            deltas = deltas * priors[1]
        boxes = priors[0] + deltas if self.is_corner_coded else _decode_reference(priors[0], deltas, 0)
        if self.clip == "before":
            boxes = np.clip(boxes, 0, 1)
        boxes, *others = self.reference_lists(boxes, scores.swapaxes(1, 2))
        return np.clip(boxes, 0, 1) if self.clip else boxes, *others

    def tolerance(self, *arrays: np.ndarray) -> float:
        return 8 * ULP * max(np.abs(self.reference(*arrays)[0]).max(initial=0), 1)

    def _lower_boxes(self, build: Builder, locations: Operand, priors: Operand) -> Operand:
        """Returns the decoded boxes as (4, N, classes or 1, P), since rows of P suit vectors better than rows of 4."""
        planes = ensure_layout(build, priors.transposed()).with_axis(2).with_axis(2)
        deltas = ensure_layout(build, locations.permuted((3, 0, 2, 1)))
        if priors.shape[0] == 2:
            deltas = lower_term(build, Term(deltas) * planes.at(0, 1))
        if self.is_corner_coded:
            return lower_term(build, Term(deltas) + planes.at(0, 0))
        return _lower_decode(build, planes.at(0, 0), deltas, 0)

    def lower(self, build: Builder, out: tuple[Operand, ...], *arrays: Operand) -> None:
        locations, scores, priors = (
            reshape_or_copy(build, array, shape) for array, shape in zip(arrays, self.unflattened_shapes)
        )
        boxes = self._lower_boxes(build, locations, priors)
        if self.clip == "before":
            boxes = lower_term(build, Term(boxes).clipped(0, 1))
        kept_boxes = build.temporary(out[0].spec) if self.clip == "after" else out[0]
        self.lower_lists(build, (kept_boxes, *out[1:]), boxes.permuted((1, 2, 3, 0)), scores.transposed())
        if self.clip == "after":
            lower_term(build, Term(kept_boxes).clipped(0, 1), out[0])

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        variances = np.tile(np.array([0.1, 0.1, 0.2, 0.2], "float32"), (40, 1))
        priors = np.stack([random_boxes(rng, 40), variances]).reshape(2, -1)
        scores = rng.random((2, 120), np.float32) ** 3
        yield Example(random_tensor(rng, 2, 160) * 3, scores, priors, 70, candidates=25, clip="after")
        yield Example(random_tensor(rng, 1, 160), rng.random((1, 160), np.float32), priors, 30, threshold=0.3)
        locations = random_tensor(rng, 2, 480) / 9
        yield ExtraExample(locations, scores, priors[:1], 9, coding="corner", clip="before", background=None)


@symbolic.per_call
def _make_anchors(base_size: int, ratios: Sequence[float], scales: Sequence[float]) -> np.ndarray:
    """Returns the corners of the first cell's anchors, rounded as Faster R-CNN rounds them."""
    sizes = []
    for ratio in ratios:
        width = math.floor((base_size * base_size / ratio) ** 0.5 + 0.5)
        sizes.append((width, math.floor(width * ratio + 0.5)))
    half_sizes = (np.array(sizes)[:, None] * np.array(scales)[:, None] - 1).reshape(-1, 2) / 2
    return (base_size - 1) / 2 + np.hstack([-half_sizes, half_sizes])


@symbolic.per_call
def _shift_anchors(edges: np.ndarray, cells: int, stride: int) -> np.ndarray:
    """Returns the anchors' two `edges` along one axis, (A, 2), for each cell along it, as float32 (2, cells, A)."""
    return (edges.T[:, None] + np.arange(0, cells * stride, stride)[:, None]).astype(np.float32)


class Proposal(Detections):
    """Faster R-CNN's region proposals, as OpenVINO's Proposal for Caffe: `(boxes, scores, count)`, best first.

    scores: `(N, 2 * A, H, W)`. The second half says how likely each of a cell's A anchors is to be an object.
    deltas: `(N, 4 * A, H, W)`.
    image: `(3,)`, the image's height, its width, and the factor by which it was scaled.
    limit: the most boxes for one image. By default there is none, and a graph or `out=` has a capacity of 300.
    candidates: how many of the best take part in suppression. By default, all.
    base_size, ratios, scales: each ratio of height to width, at each scale, is an anchor.
    stride: pixels from cell to cell.
    min_size: boxes with a width or height under this times the image's factor are dropped.

    >>> scores, deltas = np.ones((1, 2, 1, 1), "f4"), np.zeros((1, 4, 1, 1), "f4")
    >>> proposal(scores, deltas, np.float32([99, 99, 1]), ratios=[1], scales=[1])[0].tolist()
    [[[0.0, 0.0, 16.0, 16.0]]]
    """

    name = "proposal"
    results = ("boxes", "scores", "count")
    default_capacity = 300

    def __init__(
        self,
        scores: Spec,
        deltas: Spec,
        image: Spec,
        limit: int | None = None,
        *,
        overlap: float = 0.7,
        candidates: int | None = None,
        base_size: int = 16,
        ratios: ArrayLike = (0.5, 1, 2),
        scales: ArrayLike = (8, 16, 32),
        stride: int = 16,
        min_size: float = 0,
    ) -> None:
        base_size = checks.integer("base_size", base_size, 1, 2**16)
        scales = check_positives("scales", scales)
        ratios = check_positives("ratios", ratios)
        self.anchors = _make_anchors(base_size, ratios, scales)
        self.anchor_count = anchors = len(ratios) * len(scales)
        checks.tensor("scores", scores, f"(N, {2 * anchors}, H, W)", None, 2 * anchors, None, None)
        batch, _, rows, columns = scores.shape
        deltas_shape = (batch, 4 * anchors, rows, columns)
        checks.tensor("deltas", deltas, lambda: str(deltas_shape), *deltas_shape)
        checks.tensor("image", image, "(3,)", 3)
        self.grid = rows, columns
        count = rows * columns * anchors
        self.scores_shape = (batch, 1, count)  # as suppression takes them, with one class
        params = NmsParams.from_options(count, None, candidates, overlap, None)
        self.declare_lists(self.scores_shape, params, limit, background=None, extent=1.0)
        self.stride = checks.integer("stride", stride, 1, 2**16)
        self.min_size = checks.finite_number("min_size", min_size, 0)

    def _priors(self) -> np.ndarray:
        """Returns every cell's anchors, as (H * W * A, 4)."""
        y, x = np.indices(self.grid) * self.stride
        priors: np.ndarray = np.stack([x, y, x, y], -1)[:, :, None] + self.anchors
        return priors.reshape(-1, 4).astype(np.float32)

    def reference(self, scores: np.ndarray, deltas: np.ndarray, image: np.ndarray) -> tuple[np.ndarray, ...]:
        boxes = _decode_reference(self._priors(), np.moveaxis(deltas, 1, -1).reshape(*self.scores_shape, 4), 1)
        boxes = np.minimum(np.maximum(boxes, 0), image[[1, 0, 1, 0]] - 1)
        is_large = (boxes[..., 2:] - boxes[..., :2] + 1 >= image[2] * np.float32(self.min_size)).all(-1)
        objectness = np.moveaxis(scores[:, self.anchor_count :], 1, -1).reshape(self.scores_shape)
        return self.reference_lists(boxes, np.where(is_large, objectness, np.nan))

    def tolerance(self, scores: np.ndarray, deltas: np.ndarray, image: np.ndarray) -> float:
        return 8 * ULP * np.abs(self.anchors).max() * np.exp(deltas.max(initial=0)) + 4 * ULP * image[:2].max()

    def _lower_priors(self, build: Builder) -> Operand:
        """Returns what `_priors` does, as (4, 1, 1, P). Each coordinate depends on only the row or only the column."""
        priors = build.temporary(Spec((2, 2, *self.grid, self.anchor_count), "float32"))
        for coordinate, cells in enumerate(self.grid[::-1]):
            table = build.table(_shift_anchors(self.anchors[:, coordinate::2], cells, self.stride))
            edges = table.reshaped((2, cells, self.anchor_count))
            copy(build, priors.at(1, coordinate), edges.with_axis(1 + coordinate))
        return priors.reshaped((4, 1, *self.scores_shape[1:]))

    def _lower_boxes(self, build: Builder, deltas: Operand, image: Operand) -> Operand:
        """Returns the decoded boxes, clipped to the image, as (4, N, 1, P)."""
        by_anchor = reshape_or_copy(build, deltas, (deltas.shape[0], self.anchor_count, 4, *self.grid))
        planes = ensure_layout(build, by_anchor.permuted((2, 0, 3, 4, 1))).reshaped((4, *self.scores_shape))
        decoded = _lower_decode(build, self._lower_priors(build), planes, 1)
        width_and_height = image.sliced(0, range(1, -1, -1)).with_axis(1).with_axis(1).with_axis(1)
        by_corner = (2, 2, *self.scores_shape)
        boxes = build.temporary(decoded.spec)
        clipped = Term(decoded.reshaped(by_corner)).clipped(0, Term(width_and_height) - 1)
        lower_term(build, clipped, boxes.reshaped(by_corner))
        return boxes

    def lower(self, build: Builder, out: tuple[Operand, ...], scores: Operand, deltas: Operand, image: Operand) -> None:
        boxes = self._lower_boxes(build, deltas, image)
        left, top, right, bottom = (Term(boxes.at(0, k)) for k in range(4))
        min_size = Term(image.at(0, 2)) * self.min_size
        is_large = (right - left + 1 >= min_size) & (bottom - top + 1 >= min_size)
        anchors = self.anchor_count
        objectness = ensure_layout(build, scores.sliced(1, range(anchors, 2 * anchors)).permuted((0, 2, 3, 1)))
        # Suppression never takes a NaN.
        candidates = lower_term(build, Term(objectness.reshaped(self.scores_shape)).where(is_large, np.nan))
        self.lower_lists(build, out, boxes.permuted((1, 2, 3, 0)), candidates)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        scores = rng.random((2, 12, 4, 5), np.float32)
        deltas = random_tensor(rng, 2, 24, 4, 5) / 2
        image = np.array([64, 80, 1.5], "float32")
        yield Example(scores, deltas, image, 70, scales=(1, 2), candidates=80, min_size=9)
        scores, deltas = rng.random((1, 2, 3, 9), np.float32), random_tensor(rng, 1, 4, 3, 9) / 2
        yield Example(scores, deltas, image, 20, ratios=(0.7,), scales=(1.3,), stride=8)


detection_output = Operator(DetectionOutput)
proposal = Operator(Proposal)
