"""Non-maximum suppression of boxes as operators, and the base of the detectors that end in it."""

import math
from collections.abc import Iterator

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.composite import Term, lower_term
from ..common.layout import LayoutAgnostic, ensure_layout
from ..common.variable_length import VariableLength, trim_lists
from ..elementwise.select import fill_with
from ..tensors.gather import lower_gather
from ..tensors.top_k import lower_top_k
from .greedy_nms import NmsParams, lower_nms

CORNERS = range(2), range(2, 4)  # among a box's four coordinates


def random_boxes(rng: "np.random.Generator", *shape: int, size: float = 1) -> np.ndarray:
    corners = rng.uniform(0, 0.6, (*shape, 2))
    return (size * np.concatenate([corners, corners + rng.uniform(0.1, 0.4, (*shape, 2))], -1)).astype(np.float32)


class _BoxLists(VariableLength, LayoutAgnostic):
    """An operator that lists boxes. It looks for one beyond its capacity, so a full list is known to be complete."""

    params: NmsParams
    counts_one_more = True


class NonMaxSuppression(_BoxLists):
    """ONNX's NonMaxSuppression: for each image and class, the best boxes that overlap no better one.

    It gives `(rows, count)`. The first `count` rows are `[image, class, box]`, and any others are -1.

    boxes: `(N, P, 4)`, each two opposite corners, or with `centered=True` the centre and the size.
    scores: `(N, classes, P)`. Only those above `threshold` take part, and NaN never.
    limit: the most boxes for one class of one image. By default there is none, and a graph or `out=` has a capacity
        of 1024 rows, or of every box if that is fewer.
    overlap: a box is dropped if its intersection over union with a chosen one is more than this.

    >>> boxes = np.float32([[[0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6]]])
    >>> rows, count = non_max_suppression(boxes, np.float32([[[0.8, 0.9, 0.1]]]))
    >>> rows.tolist()
    [[0, 0, 1], [0, 0, 2]]
    """

    name = "non_max_suppression"
    results = ("rows", "count")
    default_capacity = 1024

    def __init__(
        self,
        boxes: Spec,
        scores: Spec,
        limit: int | None = None,
        *,
        overlap: float = 0.5,
        threshold: float | None = None,
        centered: bool = False,
    ) -> None:
        checks.tensor("boxes", boxes, "(N, P, 4)", None, None, 4)
        batch, count, _ = boxes.shape
        checks.tensor("scores", scores, lambda: f"({batch}, classes, {count})", batch, None, count)
        self.params = NmsParams.from_options(count, threshold, None, overlap, limit)
        self.centered = checks.flag("centered", centered)
        self.max_entries = batch * scores.shape[1] * self.params.max_kept
        self.set_capacity(is_fixed=limit is not None)

    def set_capacity(self, is_fixed: bool) -> None:
        """Sets `output`. A fixed capacity holds the limit of every class, and any other grows as it is needed."""
        self.capacity = self.max_entries if is_fixed else symbolic.minimum(self.default_capacity, self.max_entries)
        self.limit = self.capacity if is_fixed else None
        self.output = self.outputs_for(self.capacity)

    def outputs_for(self, capacity: int) -> tuple[Spec, ...]:
        return Spec((capacity, 3), "int64"), Spec((), "int32")

    def reference(self, boxes: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, int]:
        a, b = boxes[..., :2], boxes[..., 2:]
        low, high = (a - b * 0.5, a + b * 0.5) if self.centered else (np.minimum(a, b), np.maximum(a, b))
        corners = np.concatenate([low, high], -1)
        found: list[tuple[int, int, int]] = []
        for image, label in np.ndindex(scores.shape[:2]):
            found += [(image, label, box) for box in self.params.reference(corners[image], scores[image, label])]
        rows = np.full((self.capacity, 3), -1)
        rows[: len(found)] = np.reshape(found[: self.capacity], (-1, 3))
        return rows, min(len(found), self.capacity + 1)

    def named_results(self, results: tuple[np.ndarray, ...]) -> dict[str, np.ndarray]:
        return {"rows": results[0][: results[1]]}

    def lower(self, build: Builder, out: tuple[Operand, Operand], boxes: Operand, scores: Operand) -> None:
        rows, count = out
        if not rows.size:
            fill_with(build, count, 0)
            return
        planes = ensure_layout(build, boxes.permuted((2, 0, 1)))  # Rows of P suit vectors better than rows of 2.
        a, b = (Term(planes.sliced(0, pair)) for pair in CORNERS)
        low, high = (a - b * 0.5, a + b * 0.5) if self.centered else (a.apply("minimum", b), a.apply("maximum", b))
        corners = build.temporary(planes.spec)
        lower_term(build, low, corners.sliced(0, CORNERS[0]))
        lower_term(build, high, corners.sliced(0, CORNERS[1]))

        _, classes, length = scores.shape
        wanted = self.capacity + 1
        by_class = corners.permuted((1, 2, 0)).with_axis(1)
        kept = lower_nms(build, self.params, by_class, scores, (1, wanted), details=False)
        # An index into the flattened scores is unravelled into its image, class and box.
        index = Term(kept.indices.at(0, 0).sliced(0, symbolic.span(self.capacity)))
        row = index.apply("whole_quotient", length)
        image = row.apply("whole_quotient", classes)
        for column, term in enumerate((image, row - image * classes, index - row * length)):
            lower_term(build, term.where(index >= 0, -1), rows.at(1, column))
        lower_term(build, Term(kept.totals.reshaped(())).apply("minimum", wanted).to("int32"), count)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        scores = rng.integers(0, 30, (2, 3, 70)).astype(np.float32)
        yield Example(random_boxes(rng, 2, 70)[..., [2, 1, 0, 3]], scores, 40, threshold=3)
        yield ExtraExample(random_boxes(rng, 2, 70), scores, 5, overlap=0.7, centered=True)


class GrowingNonMaxSuppression(NonMaxSuppression):
    """The form that an ONNX session runs, whose capacity follows the kept boxes even if each class has a limit.

    An overflow does not raise. The session sees a count beyond the capacity, and runs again with a larger one.
    """

    checks_count = False

    def set_capacity(self, is_fixed: bool) -> None:
        super().set_capacity(is_fixed=False)


class Detections(_BoxLists):
    """An operator that lists the boxes of each image in order of score, whatever their class, and then zeros."""

    results: tuple[str, ...] = ("boxes", "scores", "labels", "count")

    def declare_lists(
        self,
        scores: tuple[int, int, int],
        params: NmsParams,
        limit: int | None,
        background: int | None,
        extent: float = 0.0,
    ) -> None:
        """Checks the options that shape the results, and sets `output`. `scores` is (N, classes, P)."""
        self.batch, classes, length = scores
        if not 0 < classes * length <= 2**30:
            raise BadArgument("scores", "1 to 2**30 for each image", str(classes * length))
        skipped = -1 if background is None else checks.integer("background", background, 0, classes - 1)
        self.params = params._replace(background=skipped, extent=extent)
        self.set_limit(limit, classes * params.max_kept)

    def outputs_for(self, capacity: int) -> tuple[Spec, ...]:
        specs = {
            "boxes": Spec((self.batch, capacity, 4), "float32"),
            "scores": Spec((self.batch, capacity), "float32"),
            "labels": Spec((self.batch, capacity), "int64"),
            "count": Spec((self.batch,), "int32"),
        }
        return tuple(specs[name] for name in self.results)

    def named_results(self, results: tuple[np.ndarray, ...]) -> dict[str, np.ndarray]:
        return dict(zip(self.results, trim_lists(results)))

    def reference_lists(self, boxes: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        """Computes the results from boxes `(N, classes or 1, P, 4)` and scores `(N, classes, P)`."""
        boxes = np.broadcast_to(boxes, (*scores.shape, 4))
        shape = (self.batch, self.capacity)
        out: dict[str, np.ndarray] = {
            "boxes": np.zeros((*shape, 4)),
            "scores": np.zeros(shape),
            "labels": np.full(shape, -1),
            "count": np.zeros(self.batch, int),
        }
        labels = [label for label in range(scores.shape[1]) if label != self.params.background]
        for n in range(self.batch):
            found = [
                (label, box) for label in labels for box in self.params.reference(boxes[n, label], scores[n, label])
            ]
            best_first = sorted(found, key=lambda pair: -scores[n][pair])
            for rank, (label, box) in enumerate(best_first[: self.capacity]):
                out["boxes"][n, rank] = boxes[n, label, box]
                out["scores"][n, rank] = scores[n, label, box]
                out["labels"][n, rank] = label
            out["count"][n] = min(len(found), self._max_count)
        return tuple(out[name] for name in self.results)

    @property
    def _max_count(self) -> int:
        return self.capacity + 1 if self.may_overflow else self.capacity

    def lower_lists(self, build: Builder, out: tuple[Operand, ...], boxes: Operand, scores: Operand) -> None:
        """Adds the steps that do the work of `reference_lists`."""
        outs = dict(zip(self.results, out))
        wanted = self._max_count
        max_kept = symbolic.minimum(self.params.max_kept, wanted)
        # The best under a limit are known only when every class has given its own.
        length = wanted if self.may_overflow else scores.shape[1] * max_kept + 1
        params = self.params._replace(max_kept=max_kept)
        kept = lower_nms(build, params, boxes, scores, (self.batch, length), details=True)
        order, _ = lower_top_k(build, kept.scores, self.capacity, above=-math.inf)
        is_real = Term(order) >= 0
        # A list with a -1 in `order` is shorter than `length`, so that index takes a box of zeros from its end.
        lower_gather(build, kept.boxes, order, axis=1, batch_axes=1, out=outs["boxes"])
        lower_term(
            build, Term(lower_gather(build, kept.scores, order, axis=1, batch_axes=1)).where(is_real, 0), outs["scores"]
        )
        if "labels" in outs:
            labels = Term(lower_gather(build, kept.indices, order, axis=1, batch_axes=1)).apply(
                "whole_quotient", scores.shape[2]
            )
            lower_term(build, labels.where(is_real, -1), outs["labels"])
        lower_term(build, Term(kept.totals).apply("minimum", wanted).to("int32"), outs["count"])


class BoxNmsWithLimit(Detections):
    """Suppresses boxes class by class, and lists those of each image: `(boxes, scores, labels, count)`.

    The first `count` of each image are real, best first. After them come zeros, with the label -1.

    boxes: `(N, P, 4)`, or with a box for each class `(N, P, classes, 4)`, as left, top, right and bottom.
    scores: `(N, P, classes)`. `threshold` and `overlap` are as for `non_max_suppression`.
    limit: the most boxes for one image. By default there is none, and a graph or `out=` has a capacity of 100.
    background: a class to leave out, if there is one.
    whole_pixels: whether a width is `right - left + 1`, as in Detectron.

    >>> boxes, scores = np.float32([[[0, 0, 9, 9], [0, 0, 9, 8]]]), np.float32([[[0, 0.9], [0, 0.7]]])
    >>> found, best, labels, count = box_nms_with_limit(boxes, scores)
    >>> found.tolist(), labels.tolist()
    ([[[0.0, 0.0, 9.0, 9.0]]], [[1]])
    """

    name = "box_nms_with_limit"
    default_capacity = 100

    def __init__(
        self,
        boxes: Spec,
        scores: Spec,
        limit: int | None = None,
        *,
        overlap: float = 0.3,
        threshold: float | None = 0.05,
        background: int | None = None,
        whole_pixels: bool = False,
    ) -> None:
        checks.tensor("scores", scores, "(N, P, classes)", None, None, None)
        batch, count, classes = scores.shape
        boxes_shape = (batch, count, classes, 4) if boxes.ndim == 4 else (batch, count, 4)
        checks.tensor(
            "boxes", boxes, lambda: f"({batch}, {count}, 4) or ({batch}, {count}, {classes}, 4)", *boxes_shape
        )
        params = NmsParams.from_options(count, threshold, None, overlap, None)
        extent = 1.0 if checks.flag("whole_pixels", whole_pixels) else 0.0
        self.declare_lists((batch, classes, count), params, limit, background, extent)

    def reference(self, boxes: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        by_class = boxes[:, None] if boxes.ndim == 3 else boxes.swapaxes(1, 2)
        return self.reference_lists(by_class, scores.swapaxes(1, 2))

    def lower(self, build: Builder, out: tuple[Operand, ...], boxes: Operand, scores: Operand) -> None:
        by_class = boxes.with_axis(1) if len(boxes.shape) == 3 else boxes.permuted((0, 2, 1, 3))
        self.lower_lists(build, out, by_class, scores.transposed())

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        scores = rng.random((2, 40, 4), np.float32) ** 3
        yield Example(random_boxes(rng, 2, 40, 4, size=99), scores, 70, background=0, whole_pixels=True)
        yield ExtraExample(random_boxes(rng, 2, 40), scores, 9)


non_max_suppression = Operator(NonMaxSuppression)
box_nms_with_limit = Operator(BoxNmsWithLimit)
growing_non_max_suppression = Operator(GrowingNonMaxSuppression)
