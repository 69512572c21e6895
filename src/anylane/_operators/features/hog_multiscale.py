"""The declaration of `hog_detect_multiscale`.

The windows' scores of all the levels are stacked in one image, so that one compaction lists them. A table then gives
each row of that image its first box, and the step from one box to the next.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.declaration import Declaration, Example
from ..._core.lowering import lower_into
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image
from ..common.composite import Term, lower_term
from ..common.example_data import random_scene, random_tensor
from ..common.image import as_nhwc, kernel_image
from ..elementwise.select import fill_with
from ..geometry.resize import Resize
from ..regions.runs import one_image
from ..tensors.gather import lower_gather
from .hog import HogDetect
from .keypoints import Detector, shrunk

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_MAX_ROWS = 2**24  # of the stacked scores, whose coordinates are float32


class _LevelScores(Declaration):
    """Shrinks an image and scores its windows. It is a step of its own, so that its temporaries are freed."""

    name = "hog_level"
    strided = True

    def __init__(self, shrink: Resize | None, detect: HogDetect) -> None:
        self.shrink, self.detect = shrink, detect
        self.output = Spec((1, *detect.windows, 1), "float32")

    def reference(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.detect.reference_scores(
            self.shrink.reference(src).astype(np.uint8) if self.shrink else src, weights
        )

    def _image(self, build: Builder, src: Operand) -> Operand:
        if not self.shrink:
            return src
        image = build.temporary(self.shrink.output)
        lower_into(build, self.shrink, [image], [src])
        return image

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand, weights: Operand) -> None:
        self.detect.scores_on_cpu(build, kernel_image(build, out), self._image(build, src), weights)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand, weights: Operand) -> None:
        self.detect.scores_on_opencl(build, kernel_image(build, out), self._image(build, src), weights)


@symbolic.per_call
def _box_table(levels: Sequence[tuple[int, float, float]], window: tuple[int, int]) -> np.ndarray:
    """Returns float32 `(rows, 2, 4)`. A level is its rows, and a cell's height and width in the source's pixels."""
    rows = [
        [(0, row * height, window[1] * width, (row + window[0]) * height), (width, 0, width, 0)]
        for count, height, width in levels
        for row in range(count)
    ]
    return np.array(rows, np.float32)


class HogDetectMultiscale(Detector):
    """Runs `hog_detect` on ever smaller copies of an image. Returns `(boxes, scores, count)`, the smallest boxes first.

    A box is float32 `(left, top, right, bottom)` in the image. `nms_boxes` merges those that overlap.

    src: one uint8 image, with one channel.
    weights, bias, threshold, cell, clip: as for `hog_detect`.
    scale, levels: each of up to `levels` copies is `scale` times smaller than the one before, until no window fits.
    max_boxes: by default all are returned. With a limit the lists have that length, and `count` may be more.

    >>> pattern, image = np.zeros((8, 8), np.uint8), np.zeros((24, 32), np.uint8)
    >>> pattern[2:6, 2:6] = image[8:16, 12:20] = 200
    >>> hog_detect_multiscale(image, hog(pattern, cell=2), cell=2, scale=2, threshold=8.9)[0].tolist()
    [[8.0, 4.0, 24.0, 20.0]]
    """

    name = "hog_detect_multiscale"
    results = ("boxes", "scores", "count")
    limit_name, default_capacity, count_is_exact = "max_boxes", 10000, True

    def __init__(
        self,
        src: Spec,
        weights: Spec,
        *,
        bias: float = 0.0,
        threshold: float = 0.0,
        scale: float = 1.05,
        levels: int = 256,
        cell: int = 8,
        clip: float = 0.2,
        max_boxes: int | None = None,
    ) -> None:
        self.source = source = one_image("src", src, ("uint8",))
        factor = checks.finite_number("scale", scale, 1.01, 4)
        self.threshold = checks.float32("threshold", threshold)
        whole = Spec(source[1:], "uint8")
        self.pyramid: list[_LevelScores] = []
        for number in range(symbolic.pin(checks.integer("levels", levels, 1, 256))):
            size = shrunk(source.height, factor, number), shrunk(source.width, factor, number)
            detect = HogDetect(Spec((1, *size, 1), "uint8"), weights, bias=bias, cell=cell, clip=clip)
            if not all(detect.windows):
                break
            self.pyramid.append(_LevelScores(Resize(whole, size) if number else None, detect))
        self.first_rows = [0, *itertools.accumulate(level.detect.windows[0] for level in self.pyramid)]
        if self.first_rows[-1] > _MAX_ROWS:
            raise checks.BadArgument("scale", "at most 2**24 rows of windows in all", str(self.first_rows[-1]))
        self.set_limit(max_boxes, sum(level.output.size for level in self.pyramid))

    def outputs_for(self, capacity: int) -> tuple[Spec, ...]:
        return Spec((capacity, 4), "float32"), Spec((capacity,), "float32"), Spec((), "int32")

    def _boxes_by_row(self) -> np.ndarray:
        first = self.pyramid[0].detect
        cell, beyond = first.hog.cell, first.hog.block - 1
        levels = [
            (
                each.windows[0],
                cell * self.source.height / each.source.height,
                cell * self.source.width / each.source.width,
            )
            for each in (level.detect for level in self.pyramid)
        ]
        return _box_table(levels, (first.window[0] + beyond, first.window[1] + beyond))

    def reference(self, src: np.ndarray, weights: np.ndarray) -> tuple[Any, ...]:
        found = [np.zeros((0, 5), np.float32)]
        for level, first_row in zip(self.pyramid, self.first_rows):
            scores = level.reference(src.reshape(self.source[1:]), weights)[0]
            y, x = np.nonzero(scores > self.threshold)
            rows = self._boxes_by_row()[first_row + y]
            found.append(np.column_stack([rows[:, 0] + x[:, None].astype(np.float32) * rows[:, 1], scores[y, x]]))
        entries = np.vstack([*found, np.full((self.capacity, 5), np.nan)])[: self.capacity]
        return entries[:, :4], entries[:, 4], sum(map(len, found))

    def _lower(
        self,
        build: Builder,
        outs: tuple[Operand, ...],
        src: Operand,
        weights: Operand,
        compact: Callable[[tuple[Operand, ...], Image], None],
    ) -> None:
        if not self.pyramid:
            return self.fill_empty(build, outs)
        stacked = build.temporary(Spec((1, self.first_rows[-1], self.pyramid[0].detect.windows[1], 1), "float32"))
        fill_with(build, stacked, np.nan)
        for level, first_row in zip(self.pyramid, self.first_rows):
            rows, columns = level.detect.windows
            part = stacked.sliced(1, symbolic.span(first_row, first_row + rows)).sliced(2, symbolic.span(columns))
            lower_into(build, level, [part], [as_nhwc(build, src), weights])
        points = build.temporary(Spec((self.capacity, 2), "float32"))
        compact((points, *outs[1:]), kernel_image(build, stacked))
        x, y = Term(points.sliced(1, range(1))), Term(points.at(1, 1))
        table = build.table(self._boxes_by_row()).reshaped((self.first_rows[-1], 2, 4))
        by_entry = lower_gather(build, table, lower_term(build, y.where(y >= 0, 0).to("int64")), axis=0)
        lower_term(build, Term(by_entry.at(1, 0)) + x * Term(by_entry.at(1, 1)), build.dense(outs[0], 2))

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, ...], src: Operand, weights: Operand) -> None:
        def compact(lists: tuple[Operand, ...], scores: Image) -> None:
            self.run_compaction(build, lists, scores, self.threshold, 1)

        self._lower(build, outs, src, weights, compact)

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, ...], src: Operand, weights: Operand) -> None:
        def compact(lists: tuple[Operand, ...], scores: Image) -> None:
            self.launch_compaction(build, lists, scores, self.threshold, 1)

        self._lower(build, outs, src, weights, compact)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        weights = random_tensor(rng, 2, 3, 2, 2, 3)
        options = {"bias": -0.25 * float(weights.sum()), "cell": 2, "max_boxes": 60}
        yield Example(random_scene(rng, (13, 30)), weights, scale=1.5, **options)
        yield Example(random_scene(rng, (16, 40, 1)), weights, levels=2, **options)


hog_detect_multiscale = Operator(HogDetectMultiscale)
