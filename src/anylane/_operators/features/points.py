"""What detectors return: `(points, scores, count)`, with room for a fixed number of points."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants import listing as cpu
from ...cpu_variants.pixels import Image
from .. import checks
from ..checks import BadArgument
from ..declaration import Declaration
from ..elementwise.choosing import fill_with
from ..images import ImageShape, opencl_pixels

MAX_POINTS = 2**24  # and the longest side, since float32 counts no further


class Detector(Declaration):
    """A subclass calls `detect`."""

    strided = True

    def detect(self, src: Spec, argument: str, capacity: Any) -> None:
        self.source = source = ImageShape.of_grey("src", src)
        if max(source.height, source.width) > MAX_POINTS:
            raise BadArgument("src", "at most 2**24 pixels on a side", f"shape {src.shape}")
        self.capacity = checks.whole(argument, capacity, 1, MAX_POINTS)
        shapes = ((self.capacity, 2), (self.capacity,), ())
        self.output = tuple(
            Spec((*source.batch_shape, *shape), dtype) for shape, dtype in zip(shapes, ("float32", "float32", "int32"))
        )

    def _presented(self, results: Any) -> dict[str, np.ndarray]:
        """One image's lists are cut to their length."""
        points, scores, count = results
        found = slice(None) if count.ndim else slice(count)
        return {"points": points[found], "scores": scores[found], "count": count}

    def listed(self, found: Iterable[tuple[Any, ...]]) -> tuple[np.ndarray, ...]:
        """The results, from the x, y and score of each image's points."""
        entries = np.full((self.source.batch, self.capacity, 3), np.nan, np.float32)
        counts = np.zeros(self.source.batch, np.int32)
        for n, columns in enumerate(found):
            counts[n] = len(columns[0])
            entries[n, : counts[n]] = np.stack(columns, 1)[: self.capacity]
        return tuple(
            each.reshape(spec.shape) for each, spec in zip((entries[..., :2], entries[..., 2], counts), self.output)
        )

    def nothing(self, build: Any, outs: tuple[Operand, ...]) -> None:
        for out, value in zip(outs, (np.nan, np.nan, 0)):
            fill_with(build, build.dense(out, 3), value)

    def lists(self, build: Any, bands: int) -> cpu.Lists:
        entries = build.temporary(Spec((self.source.batch * bands, self.capacity, 3), "float32"))
        return cpu.Lists(entries, build.temporary(Spec((self.source.batch * bands,), "int32")), bands, self.capacity)

    def join(self, build: Any, lists: cpu.Lists, outs: tuple[Operand, ...]) -> None:
        kernel = build.kernel("join_lists", cpu.join_kernel(build.variant.lanes), (build.variant.lanes,))
        build.run(kernel, self.source.batch, self.capacity, lists, cpu.Points(*(build.dense(out, 3) for out in outs)))

    def launch_listing(
        self, build: Any, outs: tuple[Operand, ...], scores: Image, level: float, scale: int, less: float
    ) -> None:
        batch, defines = self.source.batch, opencl_pixels(scores.data.dtype)
        starts, rows = build.temporary(Spec((batch, scores.height), "int32")), (scores.height, 1, batch)
        for name, grid, operations, arguments in (
            ("count_rows", rows, 4 * scores.width, (level, starts)),
            ("place_rows", (1, 1, batch), 4 * scores.height, (starts, outs[2])),
            ("write_rows", rows, 4 * scores.width, (level, starts, scale, less, *outs, self.capacity)),
        ):
            build.launch(build.kernel(("image.cl", "listing.cl"), name, defines), grid, operations, scores, *arguments)
        self.launch_padding(build, outs, scores.data.dtype)

    def launch_padding(self, build: Any, outs: tuple[Operand, ...], dtype: Any = "float32") -> None:
        kernel = build.kernel(("image.cl", "listing.cl"), "pad_list", opencl_pixels(dtype))
        build.launch(kernel, (self.capacity, 1, self.source.batch), 5, *outs, self.capacity)
