"""The base class of detectors, which return `(points, scores, count)`."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ..._base import symbolic
from ..._core.checks import BadArgument
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common import compact as cpu
from ...cpu_variants.common.image import Image
from ..common.expression import storage_dtype
from ..common.image import ImageShape, kernel_image, pixel_defines
from ..common.launches import group_for, launch_groups, launch_one_group, launch_prefix_sum
from ..common.variable_length import VariableLength
from ..elementwise.select import fill_with

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import Kernel, OpenCLBuilder

_Detector = TypeVar("_Detector", bound="Detector")

MAX_SIZE = 2**24  # Coordinates are float32, which holds integers exactly up to this.
_COMPACTION_OPERATIONS = 8  # For each score.
_PADDING_OPERATIONS = 5


@symbolic.per_call
def shrunk(size: int, scale: float, times: int) -> int:
    """Returns a side of a pyramid's level. Repeated division avoids the maths library's `pow`."""
    exact = float(size)
    for _ in range(times):
        exact /= scale
    return round(exact)


def mask_image(build: Builder, mask: Operand | None) -> Image:
    """Returns an optional mask as kernels take it. One of no width allows every pixel."""
    return kernel_image(build, mask) if mask else Image(build.table([0], "uint8"), 0, 0, 0, 0, 1)


def launch_sort(build: OpenCLBuilder, batch: int, keys: Operand, counts: Operand, capacity: int) -> None:
    """Adds a kernel that sorts the first `counts` of each image's `capacity` int64 keys, in descending order."""
    kernel = build.kernel("features/select_corners.cl", "sort_peaks", pixel_defines("int16"))
    launch_one_group(build, kernel, batch, capacity, keys, counts, capacity)


def launch_listing(
    build: OpenCLBuilder,
    outs: tuple[Operand, ...],
    capacity: int,
    scores: Image,
    threshold: float,
    scale: int = 1,
    score_offset: float = 0.0,
) -> None:
    """Adds kernels that write the points, scores and count of the pixels whose score exceeds `threshold`.

    Their coordinates are multiplied by `scale`, and `score_offset` is subtracted from their scores.
    """
    batch = scores.data.shape[0]
    defines = pixel_defines(storage_dtype(scores.data.dtype))
    count_rows, write_rows = (build.kernel("common/compact.cl", name, defines) for name in ("count_rows", "write_rows"))
    starts = build.temporary(Spec((batch, scores.height), "int32"))

    def launch(kernel: Kernel, *arguments: Any) -> None:
        grid = group_for(build, kernel, scores.data.size), scores.height, batch
        launch_groups(build, kernel, grid, _COMPACTION_OPERATIONS * scores.width, scores, threshold, starts, *arguments)

    launch(count_rows)
    launch_prefix_sum(build, starts, scores.height, outs[2], batch)
    launch(write_rows, scale, score_offset, *outs, capacity)


class Detector(VariableLength):
    """An operator that lists points of a grey image. A subclass calls `set_source`, and then `set_limit`."""

    results = ("points", "scores", "count")
    strided = True
    pads_lists = True  # with NaN. An operator that uses this one as a step, and reads its count, needs none

    def set_source(self, src: Spec) -> None:
        self.source = source = ImageShape.of_gray("src", src)
        if symbolic.maximum(source.height, source.width) > MAX_SIZE:
            raise BadArgument("src", "at most 2**24 pixels on a side", f"shape {src.shape}")

    def as_step(self: _Detector, capacity: int) -> _Detector:
        """Returns a copy for another operator to use, with a capacity that holds all that it can find."""
        step = copy.copy(self)
        step.limit, step.capacity, step.output, step.pads_lists = capacity, capacity, self.outputs_for(capacity), False
        return step

    def outputs_for(self, capacity: int) -> tuple[Spec, ...]:
        batch = self.source.batch_shape
        return Spec((*batch, capacity, 2), "float32"), Spec((*batch, capacity), "float32"), Spec(batch, "int32")

    def pack_results(self, found: Iterable[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
        """Returns the operator's results, given the x, y and score arrays of each image's points."""
        entries = np.full((self.source.batch, self.capacity, 3), np.nan, np.float32)
        counts = np.zeros(self.source.batch, np.int32)
        for n, columns in enumerate(found):
            counts[n] = len(columns[0])
            entries[n, : counts[n]] = np.stack(columns, 1)[: self.capacity]
        return tuple(
            each.reshape(spec.shape) for each, spec in zip((entries[..., :2], entries[..., 2], counts), self.output)
        )

    def fill_empty(self, build: Builder, outs: tuple[Operand, ...]) -> None:
        """Adds kernels that write empty lists."""
        for out, value in zip(outs, (np.nan, np.nan, 0)):
            fill_with(build, build.dense(out, 3), value)

    def allocate_lists(self, build: CpuBuilder, bands: int, max_per_band: int) -> cpu.BandLists:
        """Allocates a list for each band of rows of each image."""
        count = self.source.batch * bands
        capacity = symbolic.minimum(self.capacity, max_per_band)
        entries = build.temporary(Spec((count, capacity, 3), "float32"))
        return cpu.BandLists(entries, build.temporary(Spec((count,), "int32")), bands, capacity)

    def join_lists(self, build: CpuBuilder, lists: cpu.BandLists, outs: tuple[Operand, ...]) -> None:
        """Adds a kernel that concatenates the bands' lists into the results."""
        kernel = build.kernel("join_lists", cpu.join_kernel(build.variant.lanes), (build.variant.lanes,))
        points, scores, counts = (build.dense(out, 3) for out in outs)
        result = cpu.PointList(points, scores, counts, self.capacity)
        build.run(kernel, self.source.batch, self.capacity, lists, result, self.capacity if self.pads_lists else 0)

    def run_compaction(
        self, build: CpuBuilder, outs: tuple[Operand, ...], scores: Image, threshold: float, scale: int
    ) -> None:
        """Adds kernels that list the pixels whose score exceeds `threshold`, with their coordinates times `scale`."""
        lanes, lists = build.variant.lanes, self.allocate_lists(build, 1, self.max_entries)
        kernel = build.kernel("select_points", cpu.select_kernel(lanes), (1, lanes))
        build.run(kernel, self.source.batch, scores.height * scores.width, scores, threshold, scale, lists)
        self.join_lists(build, lists, outs)

    def launch_compaction(
        self,
        build: OpenCLBuilder,
        outs: tuple[Operand, ...],
        scores: Image,
        threshold: float,
        scale: int,
        score_offset: float = 0.0,
    ) -> None:
        """Adds the kernels of `launch_listing`, and then pads the lists."""
        launch_listing(build, outs, self.capacity, scores, threshold, scale, score_offset)
        if self.pads_lists:
            self.launch_padding(build, outs, scores.data.dtype)

    def launch_padding(self, build: OpenCLBuilder, outs: tuple[Operand, ...], dtype: DTypeLike = "float32") -> None:
        """Adds a kernel that fills each list with NaN after its last point."""
        kernel = build.kernel("common/compact.cl", "pad_list", pixel_defines(dtype))
        build.launch(kernel, (self.capacity, 1, self.source.batch), _PADDING_OPERATIONS, *outs, self.capacity)
