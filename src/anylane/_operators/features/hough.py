"""`hough_lines` and `hough_segments`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.features import hough as cpu
from ...cpu_variants.regions.runs import VECTOR
from ..common.image import kernel_image, pixel_defines, pixel_grid
from ..common.launches import launch_one_group
from ..common.variable_length import VariableLength
from ..elementwise.select import fill_with
from ..regions.runs import one_image, random_mask
from .keypoints import launch_listing, launch_sort

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import Kernel, OpenCLBuilder

_F = np.float32
_DEGREE = math.pi / 180
_MAX_CELLS = 2**28
_NS_PER_PIXEL = 0.1
_NS_PER_VOTE = 1
_PIXELS_PER_EDGE = 30  # typically
_SLICES = 256  # of the points, among which OpenCL shares each angle's votes
_OPERATIONS_PER_VOTE = 20


@symbolic.per_call
def _angle_count(step: float, first: float, last: float) -> int:
    """Returns how many angles fit a range. One that is half a turn from the first would repeat it, and is left out."""
    count = math.floor((last - first) / step) + 1
    return count - (count > 1 and abs(math.pi - (count - 1) * step) < step / 2)


def _directions(thetas: np.ndarray, distance_step: float) -> np.ndarray:
    """Returns float32 cosines and sines over the step, and then zeros. Rounding hides the maths library's last bits."""
    exact = [[round(function(theta), 14) for theta in thetas.tolist()] for function in (math.cos, math.sin)]
    return np.pad((np.array(exact) * float(1 / _F(distance_step))).astype(_F), ((0, 0), (0, VECTOR)))


@symbolic.per_call
def _line_tables(count: int, step: float, first: float, distance_step: float) -> tuple[np.ndarray, ...]:
    """Returns the cosines, the sines and the angles. Votes use angles that are summed in float32, as in OpenCV."""
    cosines, sines = _directions(np.cumsum(np.array([first, *[step] * (count - 1)], _F)), distance_step)
    return cosines, sines, _F(first) + np.arange(count, dtype=_F) * _F(step)


@symbolic.per_call
def _segment_tables(count: int, step: float, distance_step: float) -> tuple[np.ndarray, ...]:
    """Returns the cosines, the sines, and each angle's step along its lines."""
    cosines, sines = _directions(np.arange(count) * float(_F(step)), distance_step)
    along = np.stack([-sines[:count], cosines[:count]], 1)
    steps = np.rint(along * _F(1 << cpu.FRACTION_BITS) / np.abs(along).max(1, keepdims=True))
    return cosines, sines, steps.astype(np.int32)


@symbolic.per_call
def _distance_count(height: int, width: int, step: float) -> int:
    return max(round(float(_F(2 * (height + width) + 1) / _F(step))), 1)


def _opencl_kernel(build: OpenCLBuilder, name: str) -> Kernel:
    return build.kernel("features/hough.cl", name, pixel_defines("uint8"))


class _HoughTransform(VariableLength):
    """What lines and segments share. A subclass calls `set_accumulator`, and sets `cosines` and `sines`."""

    strided = True
    default_capacity, count_is_exact = 1024, True
    padding: tuple[float, ...]  # of each result, for an empty image
    cosines: np.ndarray
    sines: np.ndarray

    def set_accumulator(self, src: Spec, rho_step: float, theta_step: float, first: float, last: float) -> None:
        self.source = source = one_image("src", src)
        self.rho_step = checks.finite_number("rho_step", rho_step, 0.01, 2**20)
        self.theta_step = checks.finite_number("theta_step", theta_step, 1e-4, math.pi)
        self.angles = _angle_count(checks.float32("theta_step", self.theta_step), first, last)
        self.distances = _distance_count(source.height, source.width, self.rho_step)
        self.center = (self.distances - 1) // 2 + 1
        self.cells = Spec((self.angles + 2, self.distances + 2), "int32")
        if self.cells.size > _MAX_CELLS:
            raise BadArgument("rho_step", "steps that make at most 2**28 cells", f"{self.angles} × {self.distances}")

    def columns(self, x: Any, y: Any) -> np.ndarray:
        """Returns the column in which a point votes at each angle, along a new last axis."""
        x, y = (np.asarray(each, _F)[..., None] for each in (x, y))
        distances = x * self.cosines[: self.angles] + y * self.sines[: self.angles]
        return np.clip(np.rint(distances).astype(np.int64) + self.center, 0, self.distances + 1)

    def fill_empty(self, build: Builder, outs: tuple[Operand, ...]) -> None:
        for out, value in zip(outs, self.padding):
            fill_with(build, build.dense(out, 2), value)

    def accumulator(self, build: Builder) -> cpu.Accumulator:
        tables = build.table(self.cosines), build.table(self.sines)
        return cpu.Accumulator(build.temporary(self.cells), self.angles, self.distances, self.center, *tables)

    def points_on_cpu(self, build: CpuBuilder, src: Operand) -> cpu.EdgePoints:
        x, y = (build.temporary(Spec((src.size + VECTOR,), "float32")) for _ in range(2))
        points = cpu.EdgePoints(x, y, build.temporary(Spec((1,), "int32")))
        build.run(
            build.kernel("list_points", cpu.list_points), 1, _NS_PER_PIXEL * src.size, kernel_image(build, src), points
        )
        return points

    def points_on_opencl(self, build: OpenCLBuilder, src: Operand) -> tuple[Operand, Operand]:
        """Adds the kernels that list the edge pixels, and returns those and their count."""
        specs = Spec((src.size, 2), "float32"), Spec((src.size,), "float32"), Spec((1,), "int32")
        points, _, count = outs = tuple(map(build.temporary, specs))
        launch_listing(build, outs, src.size, kernel_image(build, src), threshold=0.0)
        return points, count


class HoughLines(_HoughTransform):
    """Finds straight lines by the Hough transform. Returns `(lines, votes, count)`, with the most votes first.

    A line is float32 `(rho, theta)`, and holds the points where `x * cos(theta) + y * sin(theta)` is `rho`.

    src: one uint8 or bool image, in which edges are not 0, as from `canny`.
    threshold: a line has more votes than this, and is a peak among its four neighbours in the accumulator.
    rho_step, theta_step: the accumulator's resolution, in pixels and radians.
    theta_range: the first and the last angle, from 0 to pi.
    max_lines: by default all are returned. With a limit the lists have that length, and `count` may be more.

    >>> image = np.zeros((60, 9), np.uint8)
    >>> image[:, 5] = 255
    >>> lines, votes, count = hough_lines(image, 59)
    >>> lines.tolist(), votes.tolist()
    ([[5.0, 0.0]], [60])
    """

    name = "hough_lines"
    results = ("lines", "votes", "count")
    limit_name, padding = "max_lines", (np.nan, 0, 0)

    def __init__(
        self,
        src: Spec,
        threshold: int,
        *,
        rho_step: float = 1.0,
        theta_step: float = _DEGREE,
        theta_range: Sequence[float] = (0.0, math.pi),
        max_lines: int | None = None,
    ) -> None:
        if not isinstance(theta_range, list | tuple) or len(theta_range) != 2:
            raise BadArgument("theta_range", "two angles", checks.short_repr(theta_range))
        first = checks.finite_number("theta_range", theta_range[0], 0, math.pi)
        last = checks.finite_number("theta_range", theta_range[1], first, float(_F(math.pi)))
        self.set_accumulator(src, rho_step, theta_step, first, last)
        self.threshold = checks.integer("threshold", threshold, 0, 2**31 - 1)
        self.cosines, self.sines, self.thetas = _line_tables(self.angles, self.theta_step, first, self.rho_step)
        self.set_limit(max_lines, self.angles * ((self.distances + 1) // 2))  # No two peaks are neighbours.

    def outputs_for(self, capacity: int) -> tuple[Spec, ...]:
        return Spec((capacity, 2), "float32"), Spec((capacity,), "int32"), Spec((), "int32")

    def reference(self, src: np.ndarray) -> tuple[Any, ...]:
        votes = np.zeros(self.cells.shape, np.int64)
        y, x = np.nonzero(src.reshape(self.source[2:4]))
        np.add.at(votes, (np.arange(self.angles) + 1, self.columns(x, y)), 1)
        inner = votes[1:-1, 1:-1]
        before, after = np.maximum(votes[1:-1, :-2], votes[:-2, 1:-1]), np.maximum(votes[1:-1, 2:], votes[2:, 1:-1])
        rows, columns = np.nonzero((inner > self.threshold) & (inner > before) & (inner >= after))
        best = np.argsort(-inner[rows, columns], kind="stable")[: self.capacity]
        lines, counts = np.full((self.capacity, 2), np.nan), np.zeros(self.capacity)
        lines[: len(best), 0] = (columns[best] + 1 - self.center).astype(_F) * _F(self.rho_step)
        lines[: len(best), 1], counts[: len(best)] = self.thetas[rows[best]], inner[rows, columns][best]
        return lines, counts, len(rows)

    def _line_list(self, build: Builder, outs: tuple[Operand, ...]) -> cpu.LineList:
        arrays = (build.dense(out, 2) for out in outs)
        return cpu.LineList._make([*arrays, self.capacity, self.rho_step, build.table(self.thetas)])

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, ...], src: Operand) -> None:
        points, accumulator = self.points_on_cpu(build, src), self.accumulator(build)
        ns_per_angle = _NS_PER_VOTE * src.size / _PIXELS_PER_EDGE
        columns = build.scratch(cpu.BATCH, "int32")
        build.run(build.kernel("hough_vote", cpu.vote), self.angles + 2, ns_per_angle, points, accumulator, columns)
        heap = build.temporary(Spec((self.max_entries,), "int64"))
        kernel = build.kernel("hough_lines", cpu.list_lines)
        build.run(
            kernel, 1, _NS_PER_PIXEL * self.cells.size, accumulator, self.threshold, heap, self._line_list(build, outs)
        )

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, ...], src: Operand) -> None:
        if not src.size:
            return self.fill_empty(build, outs)
        points, accumulator, total = self.points_on_opencl(build, src), self.accumulator(build), outs[-1]
        keys = build.temporary(Spec((self.max_entries,), "int64"))
        for counters in (accumulator.votes, total):
            fill_with(build, counters, 0)
        vote, find, write = (_opencl_kernel(build, name) for name in ("vote", "find_line_peaks", "list_lines"))
        operations = _OPERATIONS_PER_VOTE * (src.size // _SLICES + 1)
        build.launch(vote, (_SLICES, self.angles, 1), operations, *points, accumulator, _SLICES)
        build.launch(
            find, (self.distances, self.angles, 1), _OPERATIONS_PER_VOTE, accumulator, self.threshold, keys, total
        )
        launch_sort(build, 1, keys, total, self.max_entries)
        build.launch(
            write, (self.capacity, 1, 1), _OPERATIONS_PER_VOTE, accumulator, keys, self._line_list(build, outs)
        )

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_mask(rng, (9, 67), 0.5), 12, theta_step=0.3, max_lines=20)
        yield Example(random_mask(rng, (12, 5, 1), 0.2) > 0, 2, rho_step=1.7, theta_range=(1, 1.5), max_lines=40)


class HoughSegments(_HoughTransform):
    """Finds line segments by the progressive probabilistic Hough transform. Returns `(segments, count)`.

    A segment is int32 `(x1, y1, x2, y2)`. Pixels vote in a seeded order, so an image always gives the same list.

    src, rho_step, theta_step: as for `hough_lines`.
    threshold: the votes at which a line is followed through the image.
    min_length: the shortest segment, along the longer axis.
    max_gap: the most pixels in a row that a segment may lack.
    max_segments: by default all are returned. With a limit the list has that length, and `count` may be more.

    >>> image = np.zeros((9, 120), np.uint8)
    >>> image[4, 10:110] = 255
    >>> hough_segments(image, 50, min_length=20)[0].tolist()
    [[10, 4, 109, 4]]
    """

    name = "hough_segments"
    results = ("segments", "count")
    limit_name, padding = "max_segments", (-1, 0)

    def __init__(
        self,
        src: Spec,
        threshold: int,
        *,
        min_length: int = 0,
        max_gap: int = 0,
        rho_step: float = 1.0,
        theta_step: float = _DEGREE,
        max_segments: int | None = None,
    ) -> None:
        self.set_accumulator(src, rho_step, theta_step, 0.0, math.pi)
        self.threshold = checks.integer("threshold", threshold, 1, 2**31 - 1)
        self.min_length = checks.integer("min_length", min_length, 0, 2**31 - 1)
        self.max_gap = checks.integer("max_gap", max_gap, 0, 2**31 - 1)
        self.cosines, self.sines, self.steps = _segment_tables(self.angles, self.theta_step, self.rho_step)
        self.set_limit(max_segments, src.size)

    def outputs_for(self, capacity: int) -> tuple[Spec, ...]:
        return Spec((capacity, 4), "int32"), Spec((), "int32")

    def _walk(self, remaining: set[tuple[int, int]], start: tuple[int, int], step: np.ndarray) -> list[tuple[int, int]]:
        """Returns the pixels after `start` along a line, up to the last edge that comes before too long a gap."""
        counts = np.arange(1, max(self.source[2:4]))[:, None]
        offsets = (counts * step + (1 << cpu.FRACTION_BITS - 1)) >> cpu.FRACTION_BITS
        pixels, length = [(x, y) for x, y in (offsets + start).tolist()], 0
        for index, pixel in enumerate(pixels):
            if index - length <= self.max_gap and pixel in remaining:
                length = index + 1
        return pixels[:length]

    def reference(self, src: np.ndarray) -> tuple[np.ndarray, int]:
        unseen = [(x, y) for y, x in np.argwhere(src.reshape(self.source[2:4])).tolist()]
        remaining, found = set(unseen), []
        votes, rows = np.zeros(self.cells.shape, np.int64), np.arange(self.angles) + 1
        value = carry = cpu.SEED
        while unseen:
            carry, value = divmod(value * cpu.MULTIPLIER + carry, 2**32)
            pick = value % len(unseen)
            point, unseen[pick] = unseen[pick], unseen[-1]
            unseen.pop()
            if point not in remaining:
                continue
            cells = rows, self.columns(*point)
            votes[cells] += 1
            if votes[cells].max() < self.threshold:
                continue
            step = self.steps[votes[cells].argmax()]
            line = [*self._walk(remaining, point, step)[::-1], point, *self._walk(remaining, point, -step)]
            if len(line) > self.min_length:
                found.append((*line[0], *line[-1]))
                for pixel in remaining.intersection(line):
                    votes[rows, self.columns(*pixel)] -= 1
            remaining.difference_update(line)
        return np.array([*found, *[(-1,) * 4] * self.capacity][: self.capacity]), len(found)

    def _search(self, build: Builder, outs: tuple[Operand, ...]) -> cpu.SegmentSearch:
        size = self.source[2:4]
        options = self.threshold, self.min_length, self.max_gap, build.table(self.steps)
        results = *(build.dense(out, 2) for out in outs), self.capacity
        return cpu.SegmentSearch._make([*options, build.temporary(Spec(size, "uint8")), *size, *results])

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, ...], src: Operand) -> None:
        arguments = self.points_on_cpu(build, src), self.accumulator(build), self._search(build, outs)
        nanoseconds = _NS_PER_VOTE * self.angles * src.size / _PIXELS_PER_EDGE
        cells = build.scratch(self.angles + VECTOR, "int32")
        build.run(build.kernel("hough_segments", cpu.find_segments), 1, nanoseconds, *arguments, cells)

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, ...], src: Operand) -> None:
        self.fill_empty(build, outs)
        if not src.size:
            return
        points, accumulator, search = (
            self.points_on_opencl(build, src),
            self.accumulator(build),
            self._search(build, outs),
        )
        fill_with(build, accumulator.votes, 0)
        image = kernel_image(build, src)
        build.launch(
            _opencl_kernel(build, "mark_edges"), pixel_grid(image), _OPERATIONS_PER_VOTE, image, search.remaining
        )
        taken = build.temporary(Spec((symbolic.maximum(image.height, image.width),), "int32"))
        kernel = _opencl_kernel(build, "find_segments")
        launch_one_group(build, kernel, 1, self.angles * src.size, *points, accumulator, search, taken)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_mask(rng, (5, 67), 0.2), 4, min_length=4, max_gap=3, theta_step=0.18, max_segments=12)
        yield Example(random_mask(rng, (12, 5, 1), 0.4) > 0, 2, rho_step=1.7, theta_step=0.5, max_segments=3)


hough_lines = Operator(HoughLines)
hough_segments = Operator(HoughSegments)
