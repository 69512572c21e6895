"""The declaration of `nms_boxes`."""

from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.composite import Term, lower_term
from ..common.layout import LayoutAgnostic, ensure_layout
from ..common.strided_copy import copy
from ..common.variable_length import VariableLength
from ..elementwise.select import fill_with
from .greedy_nms import NmsParams, lower_nms
from .nms import CORNERS, random_boxes

BoxFormat = Literal["xyxy", "xywh", "cxcywh"]


class NmsBoxes(VariableLength, LayoutAgnostic):
    """Suppresses boxes that overlap a better one. Returns `(indices, count)` of those that are kept, the best first.

    boxes, scores: float32 `(P, 4)` and `(P,)`.
    overlap: a box is dropped if its intersection over union with a kept one is more than this.
    threshold: only scores above this take part, and NaN never.
    format: "xyxy" is left, top, right and bottom. "xywh" is left, top and the size. "cxcywh" is the centre and the
        size.
    candidates: how many of the best boxes take part. By default all do.
    limit: by default all that are kept are returned. With a limit the list has that length, and ends in -1s.

    >>> nms_boxes(np.float32([[0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6]]), np.float32([0.8, 0.9, 0.1]))[0].tolist()
    [1, 2]
    """

    name = "nms_boxes"
    results = ("indices", "count")
    default_capacity, counts_one_more = 1024, True

    def __init__(
        self,
        boxes: Spec,
        scores: Spec,
        overlap: float = 0.5,
        *,
        threshold: float | None = None,
        format: BoxFormat = "xyxy",
        candidates: int | None = None,
        limit: int | None = None,
    ) -> None:
        checks.tensor("boxes", boxes, "(P, 4)", None, 4)
        length = boxes.shape[0]
        checks.tensor("scores", scores, lambda: f"({length},)", length)
        self.format = checks.choice("format", format, get_args(BoxFormat))
        self.params = NmsParams.from_options(length, threshold, candidates, overlap, None)
        self.set_limit(limit, self.params.max_candidates)

    def outputs_for(self, capacity: int) -> tuple[Spec, ...]:
        return Spec((capacity,), "int64"), Spec((), "int32")

    @property
    def _max_count(self) -> int:
        return self.capacity + 1 if self.limit is None else self.capacity

    def reference(self, boxes: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, int]:
        a, b = boxes[:, :2], boxes[:, 2:]
        corners = {"xyxy": (a, b), "xywh": (a, a + b), "cxcywh": (a - b * 0.5, a + b * 0.5)}[self.format]
        kept = self.params.reference(np.hstack(corners), scores)
        return np.array([*kept, *[-1] * self.capacity][: self.capacity]), min(len(kept), self._max_count)

    def _corners(self, build: Builder, boxes: Operand) -> Operand:
        if self.format == "xyxy":
            return boxes
        planes = ensure_layout(build, boxes.transposed())  # Rows of P suit vectors better than rows of 2.
        a, b = (Term(planes.sliced(0, pair)) for pair in CORNERS)
        corners = build.temporary(planes.spec)
        for pair, term in zip(CORNERS, (a, a + b) if self.format == "xywh" else (a - b * 0.5, a + b * 0.5)):
            lower_term(build, term, corners.sliced(0, pair))
        return corners.transposed()

    def lower(self, build: Builder, out: tuple[Operand, Operand], boxes: Operand, scores: Operand) -> None:
        indices, count = out
        if not scores.size:
            fill_with(build, indices, -1)
            fill_with(build, count, 0)
            return
        corners, scores = (each.with_axis(0).with_axis(0) for each in (self._corners(build, boxes), scores))
        kept = lower_nms(build, self.params, corners, scores, (1, self._max_count), details=False)
        copy(build, indices, kept.indices.at(0, 0).sliced(0, symbolic.span(self.capacity)))
        lower_term(build, Term(kept.totals.reshaped(())).apply("minimum", self._max_count).to("int32"), count)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        scores = rng.integers(0, 30, 70).astype(np.float32)
        yield Example(random_boxes(rng, 70), scores, 0.3, threshold=3, limit=40)
        yield Example(random_boxes(rng, 70), scores, format="xywh", candidates=50, limit=5)
        yield ExtraExample(random_boxes(rng, 70), scores, format="cxcywh", limit=30)


nms_boxes = Operator(NmsBoxes)
