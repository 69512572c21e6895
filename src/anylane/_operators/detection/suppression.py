"""Non-maximum suppression of boxes: the step itself, and the operators that are little else."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants import selecting as cpu
from .. import checks
from ..checks import BadArgument
from ..declaration import Example, Extra
from ..elementwise.choosing import fill_with
from ..elementwise.evaluation import copy
from ..layouts import Flexible, arranged
from ..operator import Operator
from ..steps import Term, counting, evaluate
from ..tensors.indexing import pick
from ..tensors.reducing import reduced
from ..tensors.sorting import best

MOST_BOXES = 2**24


def random_boxes(rng: "np.random.Generator", *shape: int, side: float = 1) -> np.ndarray:
    corners = rng.uniform(0, 0.6, (*shape, 2))
    return (side * np.concatenate([corners, corners + rng.uniform(0.1, 0.4, (*shape, 2))], -1)).astype(np.float32)


class Greedy(NamedTuple):
    """Of the best `candidates` above `threshold`, up to `limit` that overlap no better one by more than `overlap`."""

    threshold: float
    candidates: int
    overlap: float
    limit: int
    extent: float = 0.0  # 1 if coordinates count whole pixels

    @classmethod
    def checked(
        cls, count: int, threshold: Any, candidates: Any, overlap: Any, limit: Any, extent: float = 0.0
    ) -> "Greedy":
        most = count if candidates is None else min(checks.whole("candidates", candidates, 0, 2**63), count)
        above = -math.inf if threshold is None else checks.float32("threshold", threshold)
        return cls(
            above,
            most,
            checks.real("overlap", overlap, 0, 1),
            min(checks.whole("limit", limit, 0, 2**63), most),
            extent,
        )

    def reference(self, boxes: np.ndarray, scores: np.ndarray) -> list[int]:
        order = np.argsort(-scores, kind="stable")
        order = order[
            (scores[order] > np.float32(self.threshold))
            | (scores[order] == self.threshold) & (self.threshold == -math.inf)
        ]
        sides = boxes[:, 2:] - boxes[:, :2] + np.float32(self.extent)
        areas, chosen = sides[:, 0] * sides[:, 1], list[int]()
        for index in order[: self.candidates].tolist():
            others, box = boxes[chosen], boxes[index]
            shared = np.minimum(others[:, 2:], box[2:]) - np.maximum(others[:, :2], box[:2]) + np.float32(self.extent)
            both = np.maximum(shared, 0).prod(1)
            if (
                len(chosen) < self.limit
                and not (both / (areas[chosen] + areas[index] - both) > np.float32(self.overlap)).any()
            ):
                chosen.append(index)
        return chosen

    def add(self, build: Any, boxes: Operand, scores: Operand) -> Operand:
        """From (N, classes or 1, P, 4) and (N, classes, P) to the chosen places, (N, classes, limit), ending in -1s."""
        out: Operand = build.temporary(Spec((*scores.shape[:2], self.limit), "int64"))
        rows, sharing = math.prod(scores.shape[:2]), scores.shape[1] // boxes.shape[1]
        places, steps = best(build, scores, self.candidates, self.threshold), self.candidates * (self.limit + 16)
        problem = cpu.Suppression(
            arranged(build, boxes),
            scores.shape[2],
            sharing,
            places,
            self.candidates,
            self.limit,
            self.overlap,
            self.extent,
        )
        if build.hook == "on_cpu":
            lanes = build.variant.lanes
            kernel = build.kernel("suppress", cpu.suppress_kernel(lanes), (lanes,))
            build.run(kernel, rows, steps / 4, out, problem, build.scratch(4 * (self.limit + lanes), "float32"))
        else:
            kernel = build.kernel(("exact.cl", "selecting.cl"), "suppress", {})
            build.launch(kernel, (rows, 1, 1), 32 * steps, out, problem, rows, group=(1, 1))
        return out


def count_listed(build: Any, places: Operand, out: Operand) -> None:
    """How many of each row are not -1."""
    flags = evaluate(build, (Term(places) >= 0).to("int32"))
    copy(build, out, reduced(build, "sum", flags, [len(places.shape) - 1]).reshaped(out.shape))


class NonMaxSuppression(Flexible):
    """ONNX's NonMaxSuppression: for each image and class, the best boxes that overlap no better one.

    It gives `(rows, count)`. The first `count` rows are `[image, class, box]`, and the others -1.

    boxes: `(N, P, 4)`, each two opposite corners, or with `centered=True` the middle and the sides.
    scores: `(N, classes, P)`. Only those above `threshold` take part, and NaN never.
    limit: the most boxes for one class of one image.
    overlap: a box is dropped if its intersection over union with a chosen one is more than this.

    >>> boxes = np.float32([[[0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6]]])
    >>> rows, count = non_max_suppression(boxes, np.float32([[[0.8, 0.9, 0.1]]]), 10)
    >>> rows[:count].tolist()
    [[0, 0, 1], [0, 0, 2]]
    """

    name, results = "non_max_suppression", ("rows", "count")

    def __init__(
        self,
        boxes: Spec,
        scores: Spec,
        limit: int,
        *,
        overlap: float = 0.5,
        threshold: float | None = None,
        centered: bool = False,
    ) -> None:
        checks.tensor("boxes", boxes, "(N, P, 4)", None, None, 4)
        batch, count, _ = boxes.shape
        checks.tensor("scores", scores, f"({batch}, classes, {count})", batch, None, count)
        self.greedy, self.centered = (
            Greedy.checked(count, threshold, None, overlap, limit),
            checks.flag("centered", centered),
        )
        self.output = Spec((batch * scores.shape[1] * self.greedy.limit, 3), "int64"), Spec((), "int32")

    def reference(self, boxes: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, Any]:
        a, b = boxes[..., :2], boxes[..., 2:]
        corners = np.concatenate(
            [a - b * 0.5, a + b * 0.5] if self.centered else [np.minimum(a, b), np.maximum(a, b)], -1
        )
        rows = [
            (n, c, i) for n, c in np.ndindex(scores.shape[:2]) for i in self.greedy.reference(corners[n], scores[n, c])
        ]
        return np.reshape(rows + [(-1, -1, -1)] * (self.output[0].shape[0] - len(rows)), (-1, 3)), len(rows)

    def _presented(self, results: Any) -> dict[str, np.ndarray]:
        return {"rows": results[0][: results[1]]}

    def compute(self, build: Any, out: tuple[Operand, Operand], boxes: Operand, scores: Operand) -> None:
        (rows, count), corners = out, build.temporary(boxes.spec)
        if not rows.size:
            fill_with(build, count, 0)
            return
        a, b = (Term(boxes.sliced(2, half)) for half in (range(2), range(2, 4)))
        ends = (a - b * 0.5, a + b * 0.5) if self.centered else (a.then("minimum", b), a.then("maximum", b))
        for half, end in zip((range(2), range(2, 4)), ends):
            evaluate(build, end, corners.sliced(2, half))
        chosen = self.greedy.add(build, corners.with_axis(1), scores).reshaped((rows.shape[0],))
        order = best(build, evaluate(build, (Term(chosen) >= 0).to("float32")), chosen.size, 0.0)
        group = Term(order).then("whole_quotient", self.greedy.limit)
        image = group.then("whole_quotient", scores.shape[1])
        for column, term in enumerate((image, group - image * scores.shape[1], Term(pick(build, chosen, order, 0)))):
            evaluate(build, term.where(Term(order) >= 0, -1), rows.at(1, column))
        count_listed(build, order, count)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        scores = rng.integers(0, 30, (2, 3, 70)).astype(np.float32)
        yield Example(random_boxes(rng, 2, 70)[..., [2, 1, 0, 3]], scores, 40, threshold=3)
        yield Extra(random_boxes(rng, 2, 70), scores, 5, overlap=0.7, centered=True)


class Detections(Flexible):
    """Its results are the best `limit` boxes of each image, whatever their class, and then zeros."""

    results: tuple[str, ...] = ("boxes", "scores", "labels", "count")
    greedy: Greedy

    def expect(self, scores: tuple[int, int, int], limit: int, background: Any) -> None:
        """`scores` is (N, classes, P)."""
        if not 0 < scores[1] * scores[2] <= 2**30:
            raise BadArgument("scores", "1 to 2**30 for each image", str(scores[1] * scores[2]))
        self.limit = checks.whole("limit", limit, 1, MOST_BOXES)
        self.background = -1 if background is None else checks.whole("background", background, 0, scores[1] - 1)
        listed = (scores[0], self.limit)
        specs = Spec((*listed, 4), "float32"), Spec(listed, "float32"), Spec(listed, "int64"), Spec(listed[:1], "int32")
        self.output = tuple(spec for spec, name in zip(specs, Detections.results) if name in self.results)

    def _presented(self, results: Any) -> dict[str, np.ndarray]:
        listed = super()._presented(results)
        return {
            name: each if name == "count" else each[:, : listed["count"].max(initial=0)]
            for name, each in listed.items()
        }

    def chosen(self, boxes: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        """The reference, from (N, classes or 1, P, 4) and (N, classes, P)."""
        batch, boxes = len(scores), np.broadcast_to(boxes, (*scores.shape, 4))
        out = (
            np.zeros((batch, self.limit, 4)),
            np.zeros((batch, self.limit)),
            np.full((batch, self.limit), -1),
            np.zeros(batch),
        )
        for n in range(batch):
            classes = (c for c in range(scores.shape[1]) if c != self.background)
            found = [(c, i) for c in classes for i in self.greedy.reference(boxes[n, c], scores[n, c])]
            found = sorted(found, key=lambda pair: -scores[n][pair])[: self.limit]
            for row, (c, i) in enumerate(found):
                out[0][n, row], out[1][n, row], out[2][n, row] = boxes[n, c, i], scores[n, c, i], c
            out[3][n] = len(found)
        return tuple(each for each, name in zip(out, Detections.results) if name in self.results)

    def choose(self, build: Any, out: tuple[Operand, ...], boxes: Operand, scores: Operand) -> None:
        (batch, _, count), outs = scores.shape, dict(zip(self.results, out))
        scores, boxes = arranged(build, scores), arranged(build, boxes)
        chosen = self.greedy.add(build, boxes, scores)
        counts = (Term(chosen) >= 0) & Term(counting(build, chosen.shape, 1, "int64")).differs(self.background)
        flat = (batch, chosen.size // batch)
        kept = arranged(build, evaluate(build, Term(pick(build, scores, chosen, 2, 2)).where(counts, np.nan))).reshaped(
            flat
        )
        order = best(build, kept, self.limit, -math.inf)
        listed, labels = Term(order) >= 0, Term(order).then("whole_quotient", self.greedy.limit)
        places = evaluate(
            build, labels * (count * (boxes.shape[1] > 1)) + pick(build, chosen.reshaped(flat), order, 1, 1)
        )
        found = pick(build, boxes.reshaped((batch, boxes.shape[1] * count, 4)), places, 1, 1)
        evaluate(build, Term(found).where(Term(order.with_axis(2)) >= 0, 0), outs["boxes"])
        evaluate(build, Term(pick(build, kept, order, 1, 1)).where(listed, 0), outs["scores"])
        if "labels" in outs:
            evaluate(build, labels.where(listed, -1), outs["labels"])
        count_listed(build, order, outs["count"])


class BoxNmsWithLimit(Detections):
    """Suppresses boxes class by class, and keeps the best `limit` of each image: `(boxes, scores, labels, count)`.

    The first `count` of each image are real, best first. After them come zeros, with the label -1.

    boxes: `(N, P, 4)`, or with a box for each class `(N, P, classes, 4)`, as left, top, right and bottom.
    scores: `(N, P, classes)`. `threshold` and `overlap` are as for `non_max_suppression`.
    background: a class to leave out, or None.
    whole_pixels: whether a side is `right - left + 1`, as in Detectron.

    >>> boxes, scores = np.float32([[[0, 0, 9, 9], [0, 0, 9, 8]]]), np.float32([[[0.1, 0.9], [0.3, 0.7]]])
    >>> found, best, labels, count = box_nms_with_limit(boxes, scores, 2)
    >>> found[0, : count[0]].tolist(), labels.tolist()
    ([[0.0, 0.0, 9.0, 9.0]], [[1, -1]])
    """

    name = "box_nms_with_limit"

    def __init__(
        self,
        boxes: Spec,
        scores: Spec,
        limit: int = 100,
        *,
        overlap: float = 0.3,
        threshold: float | None = 0.05,
        background: int | None = 0,
        whole_pixels: bool = True,
    ) -> None:
        checks.tensor("scores", scores, "(N, P, classes)", None, None, None)
        batch, count, classes = scores.shape
        sides = (*scores.shape[: 3 if boxes.ndim == 4 else 2], 4)
        checks.tensor("boxes", boxes, f"({batch}, {count}, 4) or ({batch}, {count}, {classes}, 4)", *sides)
        self.expect((batch, classes, count), limit, background)
        self.greedy = Greedy.checked(
            count, threshold, None, overlap, limit, float(checks.flag("whole_pixels", whole_pixels))
        )

    def reference(self, boxes: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        return self.chosen(boxes[:, None] if boxes.ndim == 3 else boxes.swapaxes(1, 2), scores.swapaxes(1, 2))

    def compute(self, build: Any, out: tuple[Operand, ...], boxes: Operand, scores: Operand) -> None:
        self.choose(
            build,
            out,
            boxes.with_axis(1) if len(boxes.shape) == 3 else boxes.permuted((0, 2, 1, 3)),
            scores.transposed(),
        )

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        scores = rng.random((2, 40, 4), np.float32) ** 3
        yield Example(random_boxes(rng, 2, 40, 4, side=99), scores, 70)
        yield Extra(random_boxes(rng, 2, 40), scores, 9, background=None, whole_pixels=False)


non_max_suppression, box_nms_with_limit = Operator(NonMaxSuppression), Operator(BoxNmsWithLimit)
