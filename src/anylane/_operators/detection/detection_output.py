"""Detectors' last layers, which move default boxes by what the network predicts, and then choose among them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.composite import Term, lower_term
from ..common.example_data import random_tensor
from ..common.layout import ensure_layout, reshape_or_copy
from ..elementwise.math import ULP
from .greedy_nms import NmsParams
from .nms import Detections, random_boxes
from .prior_box import check_positives

_HALVES = range(2), range(2, 4)


def _decode_reference(priors: np.ndarray, deltas: np.ndarray, extent: float) -> np.ndarray:
    """The deltas shift a box's middle by parts of its sides, and scale those by their exponentials."""
    sides = priors[..., 2:] - priors[..., :2] + np.float32(extent)
    middle, half = (
        (deltas[..., :2] + 0.5) * sides + priors[..., :2],
        np.exp(deltas[..., 2:], dtype=float).astype(np.float32) * sides * 0.5,
    )
    return np.concatenate([middle - half, middle + half], -1)


def _lower_decode(build: Any, priors: Operand, deltas: Operand, extent: float) -> Operand:
    """Both are (4, ...), and so is the result."""
    (low, high), (shift, growth) = ([Term(each.sliced(0, half)) for half in _HALVES] for each in (priors, deltas))
    sides, out = high - low + extent, build.temporary(deltas.spec)
    for half, sign in zip(_HALVES, (-0.5, 0.5)):
        lower_term(build, (shift + 0.5) * sides + low + growth.apply("exp") * sides * sign, out.sliced(0, half))
    return out


class DetectionOutput(Detections):
    """SSD's last layer, as OpenVINO's DetectionOutput, with the results of `box_nms_with_limit`.

    locations: `(N, P * 4)`, or with a box for each class `(N, P * classes * 4)`.
    scores: `(N, P * classes)`.
    priors: `(2, P * 4)` from `prior_box`, or `(1, P * 4)` if the variances are already in the locations.
    limit: the most boxes for one image. By default there is none, and a graph or `out=` has room for 200.
    candidates: how many of each class's best take part in suppression. By default, all.
    background: a class to leave out, or None. "auto" is SSD's class 0, unless there is no other class.
    coding: "center_size", or "corner" if locations are simply added to the corners.
    clip: whether boxes are cut to 0 and 1 "before" suppression, "after" it, or with None not at all.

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
        background: int | str | None = "auto",
        coding: str = "center_size",
        clip: str | None = None,
    ) -> None:
        for name, spec in (("locations", locations), ("scores", scores), ("priors", priors)):
            checks.tensor(name, spec, "of a matrix", None, None)
        if priors.shape[0] not in (1, 2) or priors.shape[1] % 4 or not priors.size:
            raise BadArgument("priors", "shape (2, P * 4) or (1, P * 4)", f"shape {priors.shape}")
        batch, count = scores.shape[0], priors.shape[1] // 4
        classes, rest = divmod(scores.shape[1], count)
        if rest or not classes:
            raise BadArgument("scores", f"shape (N, {count} * classes)", f"shape {scores.shape}")
        if locations.shape not in (shapes := [(batch, count * sets * 4) for sets in (1, classes)]):
            raise BadArgument("locations", f"shape {shapes[0]} or {shapes[1]}", f"shape {locations.shape}")
        if isinstance(background, str):
            checks.choice("background", background, ("auto",))
            background = 0 if classes > 1 else None
        params = NmsParams.from_options(count, threshold, candidates, overlap, None)
        self.set_lists((batch, classes, count), params, limit, background)
        self.by_corner = checks.choice("coding", coding, ("center_size", "corner")) == "corner"
        self.clip = clip if clip is None else checks.choice("clip", clip, ("before", "after"))
        self.shapes = (
            (batch, count, locations.shape[1] // (4 * count), 4),
            (batch, count, classes),
            (priors.shape[0], count, 4),
        )

    def reference(self, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
        locations, scores, priors = map(np.reshape, arrays, self.shapes)
        deltas = locations.swapaxes(1, 2) * (priors[1] if len(priors) == 2 else 1)
        boxes = priors[0] + deltas if self.by_corner else _decode_reference(priors[0], deltas, 0)
        boxes, *others = self.reference_lists(
            np.clip(boxes, 0, 1) if self.clip == "before" else boxes, scores.swapaxes(1, 2)
        )
        return np.clip(boxes, 0, 1) if self.clip else boxes, *others

    def tolerance(self, *arrays: np.ndarray) -> Any:
        return 8 * ULP * max(np.abs(self.reference(*arrays)[0]).max(initial=0), 1)

    def lower(self, build: Any, out: tuple[Operand, ...], *arrays: Operand) -> None:
        locations, scores, priors = (reshape_or_copy(build, *pair) for pair in zip(arrays, self.shapes))
        planes = (
            ensure_layout(build, priors.transposed()).with_axis(2).with_axis(2)
        )  # rows of P suit vectors better than rows of 4
        deltas = ensure_layout(build, locations.permuted((3, 0, 2, 1)))
        deltas = lower_term(build, Term(deltas) * planes.at(0, 1)) if priors.shape[0] == 2 else deltas
        boxes = (
            lower_term(build, Term(deltas) + planes.at(0, 0))
            if self.by_corner
            else _lower_decode(build, planes.at(0, 0), deltas, 0)
        )
        boxes = lower_term(build, Term(boxes).clipped(0, 1)) if self.clip == "before" else boxes
        found = build.temporary(out[0].spec) if self.clip == "after" else out[0]
        self.lower_lists(build, (found, *out[1:]), boxes.permuted((1, 2, 3, 0)), scores.transposed())
        if self.clip == "after":
            lower_term(build, Term(found).clipped(0, 1), out[0])

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        priors = np.stack([random_boxes(rng, 40), np.tile(np.array([0.1, 0.1, 0.2, 0.2], "float32"), (40, 1))]).reshape(
            2, -1
        )
        scores = rng.random((2, 120), np.float32) ** 3
        yield Example(random_tensor(rng, 2, 160) * 3, scores, priors, 70, candidates=25, clip="after")
        yield ExtraExample(
            random_tensor(rng, 2, 480) / 9, scores, priors[:1], 9, coding="corner", clip="before", background=None
        )


class Proposal(Detections):
    """Faster R-CNN's region proposals, as OpenVINO's Proposal for Caffe: `(boxes, scores, count)`, best first.

    scores: `(N, 2 * A, H, W)`. The second half says how likely each of a cell's A anchors is to be an object.
    deltas: `(N, 4 * A, H, W)`.
    image: `(3,)`, the image's height, its width, and the factor by which it was scaled.
    limit: the most boxes for one image. By default there is none, and a graph or `out=` has room for 300.
    candidates: how many of the best take part in suppression. By default, all.
    base_size, ratios, scales: each ratio of height to width, at each scale, is an anchor.
    stride: pixels from cell to cell.
    min_size: boxes with a side under this times the image's factor are dropped.

    >>> scores, deltas = np.ones((1, 2, 1, 1), "f4"), np.zeros((1, 4, 1, 1), "f4")
    >>> proposal(scores, deltas, np.float32([99, 99, 1]), ratios=[1], scales=[1])[0].tolist()
    [[[0.0, 0.0, 16.0, 16.0]]]
    """

    name, results = "proposal", ("boxes", "scores", "count")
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
        ratios: Any = (0.5, 1, 2),
        scales: Any = (8, 16, 32),
        stride: int = 16,
        min_size: float = 0,
    ) -> None:
        base, factors = checks.integer("base_size", base_size, 1, 2**16), check_positives("scales", scales)
        sides = [
            (width := math.floor((base * base / r) ** 0.5 + 0.5), math.floor(width * r + 0.5))
            for r in check_positives("ratios", ratios)
        ]
        halves = (np.array(sides)[:, None] * np.array(factors)[:, None] - 1).reshape(-1, 2) / 2
        self.anchors = (base - 1) / 2 + np.hstack([-halves, halves])
        checks.tensor("scores", scores, f"(N, {2 * len(halves)}, H, W)", None, 2 * len(halves), None, None)
        batch, _, rows, columns = scores.shape
        shape = (batch, 4 * len(halves), rows, columns)
        checks.tensor("deltas", deltas, str(shape), *shape)
        checks.tensor("image", image, "(3,)", 3)
        self.cells, count = (rows, columns, len(halves)), rows * columns * len(halves)
        params = NmsParams.from_options(count, None, candidates, overlap, None)
        self.set_lists((batch, 1, count), params, limit, None, extent=1.0)
        self.stride, self.min_size = (
            checks.integer("stride", stride, 1, 2**16),
            checks.finite_number("min_size", min_size, 0),
        )

    def _priors(self) -> np.ndarray:
        y, x = np.indices(self.cells[:2]) * self.stride
        priors: np.ndarray = np.stack([x, y, x, y], -1)[:, :, None] + self.anchors
        return priors.reshape(-1, 4).astype(np.float32)

    def reference(self, scores: np.ndarray, deltas: np.ndarray, image: np.ndarray) -> tuple[np.ndarray, ...]:
        listed = (len(scores), 1, math.prod(self.cells))
        boxes = _decode_reference(self._priors(), np.moveaxis(deltas, 1, -1).reshape(*listed, 4), 1)
        boxes = np.minimum(np.maximum(boxes, 0), image[[1, 0, 1, 0]] - 1)
        is_large = (boxes[..., 2:] - boxes[..., :2] + 1 >= image[2] * np.float32(self.min_size)).all(-1)
        return self.reference_lists(
            boxes, np.where(is_large, np.moveaxis(scores[:, self.cells[2] :], 1, -1).reshape(listed), np.nan)
        )

    def tolerance(self, scores: np.ndarray, deltas: np.ndarray, image: np.ndarray) -> Any:
        return 8 * ULP * np.abs(self.anchors).max() * np.exp(deltas.max(initial=0)) + 4 * ULP * image[:2].max()

    def lower(self, build: Any, out: tuple[Operand, ...], scores: Operand, deltas: Operand, image: Operand) -> None:
        (batch, _, rows, columns), anchors = scores.shape, self.cells[2]
        listed = (batch, 1, rows * columns * anchors)
        planes = ensure_layout(
            build, reshape_or_copy(build, deltas, (batch, anchors, 4, rows, columns)).permuted((2, 0, 3, 4, 1))
        )
        moved = _lower_decode(build, build.table(self._priors().T[:, None, None]), planes.reshaped((4, *listed)), 1)
        sides = image.sliced(0, range(1, -1, -1)).with_axis(1).with_axis(1).with_axis(1)
        boxes = lower_term(
            build,
            Term(moved.reshaped((2, 2, *listed))).clipped(0, Term(sides) - 1),
            build.temporary(moved.spec).reshaped((2, 2, *listed)),
        )
        wide, tall = (
            Term(boxes.at(0, 1).at(0, k)) - boxes.at(0, 0).at(0, k) + 1 >= Term(image.at(0, 2)) * self.min_size
            for k in range(2)
        )
        likely = ensure_layout(build, scores.sliced(1, range(anchors, 2 * anchors)).permuted((0, 2, 3, 1))).reshaped(
            listed
        )
        kept = lower_term(build, Term(likely).where(wide & tall, np.nan))
        self.lower_lists(build, out, boxes.reshaped((4, *listed)).permuted((1, 2, 3, 0)), kept)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        arrays = (
            rng.random((2, 12, 4, 5), np.float32),
            random_tensor(rng, 2, 24, 4, 5) / 2,
            np.array([64, 80, 1.5], "float32"),
        )
        yield Example(*arrays, 70, scales=(1, 2), candidates=80, min_size=9)


detection_output, proposal = Operator(DetectionOutput), Operator(Proposal)
