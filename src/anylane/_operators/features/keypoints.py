"""The base class of detectors, which return `(points, scores, count)`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from ..._base import symbolic
from ..._core.checks import BadArgument
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common import compact as cpu
from ...cpu_variants.common.image import Image
from ..common.image import ImageShape, pixel_defines
from ..common.variable_length import VariableLength
from ..elementwise.select import fill_with

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

MAX_SIZE = 2**24  # Coordinates are float32, which holds integers exactly up to this.
_COMPACTION_OPERATIONS = 4  # For each score or row that a work-item visits.
_PADDING_OPERATIONS = 5


class Detector(VariableLength):
    """An operator that lists points of a grey image. A subclass calls `set_source`, and then `set_limit`."""

    results = ("points", "scores", "count")
    strided = True

    def set_source(self, src: Spec) -> None:
        self.source = source = ImageShape.of_gray("src", src)
        if symbolic.maximum(source.height, source.width) > MAX_SIZE:
            raise BadArgument("src", "at most 2**24 pixels on a side", f"shape {src.shape}")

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
        build.run(kernel, self.source.batch, self.capacity, lists, cpu.PointList(points, scores, counts, self.capacity))

    def launch_compaction(
        self,
        build: OpenCLBuilder,
        outs: tuple[Operand, ...],
        scores: Image,
        threshold: float,
        scale: int,
        score_offset: float = 0.0,
    ) -> None:
        """Adds kernels that list the pixels whose score exceeds `threshold`.

        Their coordinates are multiplied by `scale`, and `score_offset` is subtracted from their scores.
        """
        batch = self.source.batch
        defines = pixel_defines(scores.data.dtype)
        count_rows, place_rows, write_rows = (
            build.kernel("common/compact.cl", name, defines) for name in ("count_rows", "place_rows", "write_rows")
        )
        starts = build.temporary(Spec((batch, scores.height), "int32"))
        rows = (scores.height, 1, batch)
        operations = _COMPACTION_OPERATIONS * scores.width
        build.launch(count_rows, rows, operations, scores, threshold, starts)
        build.launch(place_rows, (1, 1, batch), _COMPACTION_OPERATIONS * scores.height, scores, starts, outs[2])
        build.launch(write_rows, rows, operations, scores, threshold, starts, scale, score_offset, *outs, self.capacity)
        self.launch_padding(build, outs, scores.data.dtype)

    def launch_padding(self, build: OpenCLBuilder, outs: tuple[Operand, ...], dtype: DTypeLike = "float32") -> None:
        """Adds a kernel that fills each list with NaN after its last point."""
        kernel = build.kernel("common/compact.cl", "pad_list", pixel_defines(dtype))
        build.launch(kernel, (self.capacity, 1, self.source.batch), _PADDING_OPERATIONS, *outs, self.capacity)
