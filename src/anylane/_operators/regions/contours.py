"""The declaration of `find_contours`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.regions import contours as cpu
from ..common.launches import launch_serial
from ..common.variable_length import VariableLength, copy_part
from ..elementwise.select import fill_with
from .runs import MAX_LIST_LENGTH, mask_kernel, max_cracks, one_image, random_mask, runs_on_cpu, runs_on_opencl

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

Mode = Literal["external", "list", "two_level", "tree"]  # Kernels know a mode by its index here.

_DIRECTIONS = ((1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1))  # (dx, dy), anticlockwise
_RIGHT, _LEFT = 0, 4
_NS_PER_PIXEL = 0.4
_OPERATIONS_PER_CRACK = 20


class _Border(NamedTuple):
    points: np.ndarray
    is_hole: bool
    parent: int  # its index among the borders, or -1


def _follow_border(marks: np.ndarray, x: int, y: int, outside: int, mark: int) -> np.ndarray:
    """Returns the pixels of the border through `(x, y)`, whose neighbour in the direction `outside` is not set.

    They are marked as Suzuki and Abe describe: with `mark`, or with minus that where the border has a 0 to its right.
    """

    def first_set(start: int, turn: int) -> list[int]:
        """Returns the directions that are searched, up to that of the first neighbour that is set."""
        around = [(start + turn * step) % 8 for step in range(1, 9)]
        is_set = [marks[y + _DIRECTIONS[each][1], x + _DIRECTIONS[each][0]] != 0 for each in around]
        return around[: is_set.index(True) + 1] if any(is_set) else []

    if not (searched := first_set(outside, -1)):
        marks[y, x] = -mark
        return np.array([[x, y]])
    behind = searched[-1]
    points: list[tuple[int, int]] = []
    start = x, y, behind
    while not points or (x, y, behind) != start:
        *empty, ahead = first_set(behind, 1)
        if _RIGHT in empty or marks[y, x] == 1:
            marks[y, x] = -mark if _RIGHT in empty else mark
        points.append((x, y))
        x, y, behind = x + _DIRECTIONS[ahead][0], y + _DIRECTIONS[ahead][1], (ahead + 4) % 8
    return np.array(points)


def _find_borders(mask: np.ndarray) -> list[_Border]:
    """Returns all the borders, in raster order of their first pixels. Border i is marked with i + 2."""
    marks = np.pad(mask != 0, 1).astype(np.int64)
    borders: list[_Border] = []
    for y, row in enumerate(marks):
        last = -1  # the border that was crossed last
        for x in np.flatnonzero(row).tolist():
            is_outer = row[x] == 1 and not row[x - 1]
            if is_outer or (row[x] > 0 and not row[x + 1]):
                last = row[x] - 2 if row[x] > 1 else last
                parent = last if last < 0 or borders[last].is_hole == is_outer else borders[last].parent
                points = _follow_border(marks, x, y, _LEFT if is_outer else _RIGHT, len(borders) + 2)
                borders.append(_Border(points - 1, not is_outer, parent))
            last = last if row[x] == 1 else abs(row[x]) - 2
    return borders


def _corners(points: np.ndarray) -> np.ndarray:
    """Returns the points at which a closed chain changes direction."""
    turns = (np.roll(points, 1, 0) + np.roll(points, -1, 0) != 2 * points).any(1)
    return points[turns] if len(points) > 1 else points


class FindContours(VariableLength):
    """Traces the borders of a mask's regions and of their holes. Returns `(points, offsets, hierarchy, counts)`.

    Contour `i` is `points[offsets[i]:offsets[i + 1]]`, as int32 `(x, y)`. Its row of `hierarchy` has the indices of its
    next sibling, its previous sibling, its first child and its parent, or -1. `counts` has the numbers of contours and
    of points. Diagonal neighbours are connected. Everything is in OpenCV's order.

    src: one uint8 or bool image. Pixels that are not 0 are set.
    mode: "tree" nests every border in the one around it. "two_level" nests only holes, and "list" nothing. "external"
        gives only the outermost borders.
    every_pixel: whether to list all of a border's pixels, and not only those at which it turns.
    max_points: by default the lists are as long as they need to be. With a limit they have space for that many points,
        and for the contours that those could make. A result that does not fit raises.

    >>> points, offsets, hierarchy, counts = find_contours(np.uint8([[1, 1, 1, 0, 0], [1, 1, 1, 0, 1]]))
    >>> [contour.tolist() for contour in np.split(points, offsets[1:-1])]
    [[[4, 1]], [[0, 0], [0, 1], [2, 1], [2, 0]]]
    """

    name = "find_contours"
    results = ("points", "offsets", "hierarchy", "counts")
    strided = True
    limit_name, default_capacity, count_is_exact, max_capacity = "max_points", 2**14, True, MAX_LIST_LENGTH

    def __init__(
        self, src: Spec, mode: Mode = "tree", *, every_pixel: bool = False, max_points: int | None = None
    ) -> None:
        self.source = one_image("src", src)
        self.mode = get_args(Mode).index(checks.choice("mode", mode, get_args(Mode)))
        self.every_pixel = checks.flag("every_pixel", every_pixel)
        self.set_limit(max_points, 4 * src.size)  # A border passes a pixel at most once on each side.

    @property
    def checks_count(self) -> bool:
        """A part of a hierarchy is of no use, so even a limit drops nothing."""
        return self.capacity < self.max_entries

    def _max_contours(self, capacity: int) -> int:
        """A contour has at least one point, and two cracks."""
        return symbolic.minimum(capacity, max_cracks(self.source.height, self.source.width) // 2 + 1)

    def outputs_for(self, capacity: int) -> tuple[Spec, ...]:
        contours = self._max_contours(capacity)
        return tuple(Spec(shape, "int32") for shape in ((capacity, 2), (contours + 1,), (contours, 4), (2,)))

    @staticmethod
    def trim(results: Sequence[Any]) -> list[Any]:
        *lists, counts = results
        contours, points = np.asarray(counts).tolist()
        lengths = points, contours + 1, contours
        return [*(copy_part(each, slice(length)) for each, length in zip(lists, lengths)), counts]

    def named_results(self, results: Any) -> dict[str, np.ndarray]:
        return dict(zip(self.results, self.trim(results)))

    def _ordered(self, borders: Sequence[_Border]) -> tuple[list[int], list[list[int]]]:
        """Returns the indices of the borders that the mode lists, depth first, and their rows of the hierarchy."""
        children: dict[int, list[int]] = {index: [] for index in range(-1, len(borders))}
        for index, border in reversed(list(enumerate(borders))):
            if self.mode != cpu.EXTERNAL or border.parent < 0:
                is_nested = self.mode == cpu.TREE or (self.mode == cpu.TWO_LEVEL and border.is_hole)
                children[border.parent if is_nested else -1].append(index)
        order, pending, relatives = [], children[-1][::-1], {}
        while pending:
            order.append(pending.pop())
            pending += children[order[-1]][::-1]
        for parent, siblings in children.items():
            for previous, index, following in zip([-1, *siblings], siblings, [*siblings[1:], -1]):
                relatives[index] = following, previous, next(iter(children[index]), -1), parent
        places = {index: place for place, index in enumerate(order)} | {-1: -1}
        return order, [[places[each] for each in relatives[index]] for index in order]

    def reference(self, src: np.ndarray) -> tuple[np.ndarray, ...]:
        borders = _find_borders(src.reshape(self.source[2:4]))
        order, rows = self._ordered(borders)
        contours = [borders[index].points if self.every_pixel else _corners(borders[index].points) for index in order]
        starts = np.cumsum([0, *map(len, contours)])
        points, offsets, hierarchy = (
            np.full(spec.shape, fill) for spec, fill in zip(self.output, (-1, starts[-1], -1))
        )
        if contours and starts[-1] <= self.capacity:
            points[: starts[-1]], offsets[: len(starts)], hierarchy[: len(rows)] = np.vstack(contours), starts, rows
        return points, offsets, hierarchy, np.array([len(contours), starts[-1]])

    def _fill_empty(self, build: Builder, outs: tuple[Operand, ...]) -> None:
        for out, value in zip(outs, (-1, 0, -1, 0)):
            fill_with(build, build.dense(out, 2), value)

    def _arguments(self, build: Builder, outs: tuple[Operand, ...]) -> tuple[cpu.Borders, cpu.ContourLists]:
        cracks = max_cracks(self.source.height, self.source.width)
        contours = self._max_contours(self.capacity)
        shapes = (cracks,), (cracks,), (self.capacity + contours + 1, 2), (contours, cpu.RECORD_SIZE)
        temporaries = [build.temporary(Spec(shape, "int32")) for shape in shapes]
        borders = cpu.Borders._make([self.mode, int(self.every_pixel), *temporaries, self.capacity, contours])
        return borders, cpu.ContourLists._make([*(build.dense(out, 2) for out in outs), int(not self.is_trimmed)])

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, ...], src: Operand) -> None:
        if not src.size:
            return self._fill_empty(build, outs)
        runs = runs_on_cpu(build, src)
        kernel = build.kernel("find_contours", cpu.contours_kernel(build.variant.lanes))
        build.run(kernel, 1, _NS_PER_PIXEL * src.size, runs, *self._arguments(build, outs))

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, ...], src: Operand) -> None:
        if not src.size:
            return self._fill_empty(build, outs)
        runs = runs_on_opencl(build, src)
        borders, lists = self._arguments(build, outs)
        link, trace, gather = (
            mask_kernel(build, "contours", name) for name in ("link_cracks", "trace_borders", "gather_points")
        )
        build.launch(link, (runs.height + 1, 1, 1), _OPERATIONS_PER_CRACK * runs.width, runs, borders)
        launch_serial(build, trace, _OPERATIONS_PER_CRACK * src.size, runs, borders, lists)
        # All the work-items together copy each point once, but a single one may have them all.
        grid = (self.capacity, 1, 1)
        build.launch(gather, grid, _OPERATIONS_PER_CRACK, borders, lists, loop_turns=2 * self.capacity)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        rings = np.pad(np.pad(np.pad(random_mask(rng, (4, 9)), 1), 1, constant_values=1), 1)
        yield Example(np.hstack([rings, random_mask(rng, (10, 52))]), max_points=800)
        yield Example(np.hstack([rings, rings])[..., None] > 0, "two_level", every_pixel=True, max_points=400)
        yield Example(np.vstack([rings, rings]), "external", max_points=8)
        yield Example(random_mask(rng, (5, 64), 0.8), "list", max_points=400)
        yield Example(np.ones((1, 1), np.uint8), max_points=1)


find_contours = Operator(FindContours)
