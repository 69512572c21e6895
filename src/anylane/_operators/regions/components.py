"""`connected_components` and `region_statistics`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration, Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.regions import components as cpu
from ...cpu_variants.regions.runs import VECTOR
from ..common.image import kernel_image, pixel_grid
from ..common.launches import SMALL_GROUP, allowed_group, group_for, launch_groups
from ..common.variable_length import VariableLength
from ..elementwise.select import fill_with
from .runs import (
    MAX_LIST_LENGTH,
    check_connectivity,
    counts_to_starts,
    mask_kernel,
    max_cracks,
    neighbor_steps,
    one_image,
    random_mask,
    runs_on_cpu,
    runs_on_opencl,
)

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

LabelOrder = Literal["raster", "blocks"]

_NS_PER_PIXEL = 0.25  # in each kernel
_OPERATIONS_PER_PIXEL = 60
_OPERATIONS_PER_REGION = 1000


class ConnectedComponents(Declaration):
    """Numbers the connected regions of a mask from 1, and returns `(labels, count)`. The background is 0.

    `labels` is int32, and `count` leaves the background out. `region_statistics` measures the regions.

    src: one uint8 or bool image. Pixels that are not 0 are set.
    connectivity: 8 if diagonal neighbours are connected, or else 4.
    order: "raster" numbers regions by their first pixels, as SciPy does. "blocks" numbers them by their first blocks of
        2×2 pixels, as OpenCV does with a connectivity of 8.

    >>> labels, count = connected_components(np.uint8([[1, 0, 1], [1, 0, 0], [0, 1, 0]]))
    >>> labels.tolist(), int(count)
    ([[1, 0, 2], [1, 0, 0], [0, 1, 0]], 2)
    """

    name = "connected_components"
    results = ("labels", "count")
    strided = True

    def __init__(self, src: Spec, connectivity: int = 8, *, order: LabelOrder = "raster") -> None:
        self.source = one_image("src", src)
        self.connectivity = check_connectivity(connectivity)
        self.reach = int(self.connectivity == 8)
        self.rows_together = 2 if checks.choice("order", order, get_args(LabelOrder)) == "blocks" else 1
        if self.rows_together == 2 and self.connectivity == 4:
            raise BadArgument("order", "'raster', for a connectivity of 4", repr(order))
        self.output = Spec(src.shape, "int32"), Spec((), "int32")

    def reference(self, src: np.ndarray) -> tuple[np.ndarray, int]:
        labels = np.zeros(self.source[2:4], np.int32)
        unlabelled = {(y, x) for y, x in np.argwhere(src.reshape(labels.shape)).tolist()}
        steps, count = neighbor_steps(self.connectivity), 0
        for first in sorted(unlabelled, key=lambda pixel: (pixel[0] // self.rows_together, pixel[1])):
            frontier = {first} & unlabelled
            count += len(frontier)
            while frontier:
                unlabelled -= frontier
                labels[tuple(zip(*frontier))] = count
                frontier = {(y + dy, x + dx) for y, x in frontier for dy, dx in steps} & unlabelled
        return labels.reshape(src.shape), count

    @property
    def _per_run(self) -> Spec:
        return Spec((max_cracks(self.source.height, self.source.width) // 2,), "int32")

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, Operand], src: Operand) -> None:
        labels, count = outs
        if not src.size:
            return fill_with(build, count, 0)
        runs, parents = runs_on_cpu(build, src), build.temporary(self._per_run)
        kernel = build.kernel("label_runs", cpu.label_runs, (VECTOR,))
        build.run(kernel, 1, _NS_PER_PIXEL * src.size, runs, self.reach, self.rows_together, parents, count)
        kernel = build.kernel("paint_labels", cpu.paint_labels, (1, VECTOR))
        build.run(kernel, runs.height, _NS_PER_PIXEL * runs.width, runs, parents, kernel_image(build, labels))

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, Operand], src: Operand) -> None:
        labels, count = outs
        if not src.size:
            return fill_with(build, count, 0)
        runs, dst = runs_on_opencl(build, src), kernel_image(build, labels)
        forest = runs, build.temporary(self._per_run), build.temporary(self._per_run)
        groups = -(-runs.height // self.rows_together)
        firsts = build.temporary(Spec((groups + 1,), "int32"))

        operations = _OPERATIONS_PER_PIXEL * runs.width

        def launch(name: str, rows: int, *arguments: Any) -> None:
            kernel = mask_kernel(build, "components", name)
            group = allowed_group(build, kernel, SMALL_GROUP)
            # One run may touch all those of the row above.
            build.launch(kernel, (group, rows, 1), operations, *forest, *arguments, group=(group, 1))

        launch("plant_runs", runs.height)
        launch("join_runs", runs.height, self.reach)
        launch("count_roots", groups, self.rows_together, firsts)
        counts_to_starts(build, firsts, groups)
        kernel = mask_kernel(build, "components", "number_roots")
        build.launch(kernel, (groups, 1, 1), operations, *forest, self.rows_together, firsts, count)
        kernel = mask_kernel(build, "components", "paint_labels")
        build.launch(kernel, pixel_grid(dst), _OPERATIONS_PER_PIXEL, *forest, dst)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_mask(rng, (7, 67), 0.4))
        yield Example(random_mask(rng, (9, 64, 1)) > 0, 4)
        yield Example(random_mask(rng, (11, 17), 0.3), order="blocks")
        yield Example(random_mask(rng, (3, 129), 0.97))
        yield Example(random_mask(rng, (12, 1)), order="blocks")


class RegionStatistics(VariableLength):
    """Measures each label from 0 to the highest, and returns `(boxes, areas, centroids, count)`, indexed by label.

    A box is int32 `(left, top, width, height)`, an area counts pixels, and a centroid is float64 `(x, y)`. A label that
    has no pixel gets zeros, and NaN for its centroid.

    labels: one int32 image, as from `connected_components`. Negative labels are left out.
    max_labels: by default all are measured. With a limit the lists have that length, and `count` may be more.

    >>> boxes, areas, centroids, count = region_statistics(np.int32([[0, 1, 1], [0, 0, 1]]))
    >>> boxes[1].tolist(), areas.tolist(), centroids[1].round(2).tolist()
    ([1, 0, 2, 2], [3, 3], [1.67, 0.33])
    """

    name = "region_statistics"
    results = ("boxes", "areas", "centroids", "count")
    strided = True
    limit_name, default_capacity, count_is_exact, max_capacity = "max_labels", 1024, True, MAX_LIST_LENGTH

    def __init__(self, labels: Spec, max_labels: int | None = None) -> None:
        self.source = one_image("labels", labels, ("int32",))
        self.set_limit(max_labels, max_entries=2**31)

    def outputs_for(self, capacity: int) -> tuple[Spec, ...]:
        lists = Spec((capacity, 4), "int32"), Spec((capacity,), "int32"), Spec((capacity, 2), "float64")
        return *lists, Spec((), "int32")

    def reference(self, labels: np.ndarray) -> tuple[Any, ...]:
        image = labels.reshape(self.source[2:4])
        y, x = np.nonzero((image >= 0) & (image < self.capacity))
        points, owners = np.stack([x, y], 1), image[y, x]
        areas = np.bincount(owners, minlength=self.capacity)
        low, high, sums = (np.full((self.capacity, 2), start, np.int64) for start in (2**31, 0, 0))
        np.minimum.at(low, owners, points)
        np.maximum.at(high, owners, points + 1)
        np.add.at(sums, owners, points)
        boxes = np.hstack([low, high - low]) * (areas[:, None] > 0)
        return boxes, areas, sums / areas[:, None], min(int(image.max(initial=-1)) + 1, 2**31 - 1)

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, ...], labels: Operand) -> None:
        lists = cpu.RegionLists._make([*(build.dense(out, 2) for out in outs), self.capacity])
        image = kernel_image(build, labels)
        changes = build.temporary(Spec((image.height, -(-image.width // cpu.SCAN)), "uint32"))
        kernel = build.kernel("find_changes", cpu.find_changes, (1, cpu.SCAN))
        build.run(kernel, image.height, _NS_PER_PIXEL * image.width, image, changes)
        kernel = build.kernel("measure_regions", cpu.measure_regions, (1, cpu.SCAN))
        build.run(kernel, 1, _NS_PER_PIXEL * labels.size, image, changes, lists)

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, ...], labels: Operand) -> None:
        boxes, areas, centroids, count = outs
        regions = boxes, areas, build.temporary(boxes.spec), count, self.capacity

        def launch(name: str, items: int, operations: int, *arguments: Any) -> None:
            build.launch(mask_kernel(build, "components", name), (items, 1, 1), operations, *regions, *arguments)

        launch("clear_regions", self.capacity, _OPERATIONS_PER_PIXEL)
        if labels.size:
            image, kernel = kernel_image(build, labels), mask_kernel(build, "components", "measure_regions")
            grid = group_for(build, kernel, labels.size), image.height, 1
            launch_groups(build, kernel, grid, _OPERATIONS_PER_PIXEL * image.width, *regions, image)
        launch("finish_regions", self.capacity, _OPERATIONS_PER_REGION, centroids)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(rng.integers(-1, 9, (5, 23), np.int32).repeat(3, 1), 12)
        yield Example(rng.integers(0, 40, (4, 33, 1), np.int32), 30)
        yield Example(np.array([[2**31 - 1], [1], [-(2**31)]], np.int32), 2)


connected_components = Operator(ConnectedComponents)
region_statistics = Operator(RegionStatistics)
