"""The declaration of `distance_transform`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.declaration import Declaration, Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image
from ...cpu_variants.regions import distance as cpu
from ...cpu_variants.regions.runs import VECTOR
from ..common.image import ImageShape, kernel_image, pixel_grid
from ..common.launches import SMALL_GROUP, allowed_group
from .runs import MASK_DTYPES, check_sides, mask_kernel, random_mask

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

Metric = Literal["l2", "l1", "chessboard", "chamfer3", "chamfer5"]

# The lengths of a straight step, a diagonal one, and a knight's move if that is a step of its own.
_STEPS = {"l1": (1, 2), "chessboard": (1, 1), "chamfer3": (0.955, 1.3693), "chamfer5": (1, 1.4, 2.1969)}
_STRAIGHT, _DIAGONAL, _KNIGHT = ((1, 0), (0, 1)), ((1, 1), (-1, 1)), ((1, 2), (-1, 2), (2, 1), (-2, 1))
_ROW_GROUP = 128
_STRIP_STEP = 4 * VECTOR  # columns
_MAX_FRACTION_BITS = 16
_SWEEP_NS_PER_PIXEL = 0.6
_ENVELOPE_NS_PER_PIXEL = 4
_OPERATIONS_PER_PIXEL = 40


@symbolic.per_call
def _chamfer(metric: str, longest_path: int) -> cpu.Chamfer:
    """Returns a metric's steps, with as many fraction bits as keep every distance below `FAR`."""
    one = 1 << min(_MAX_FRACTION_BITS, (cpu.FAR - 1).bit_length() - longest_path.bit_length())
    straight, diagonal, *knight = (round(length * one) for length in _STEPS[metric])
    return cpu.Chamfer(straight, diagonal, knight[0] if knight else straight + diagonal, 1 / one)


def _sweep_on_opencl(build: OpenCLBuilder, steps: Image, direction: tuple[int, int], cost: int) -> None:
    """Adds a kernel that shortens distances by steps of `(x, y)`, and by their opposites."""
    vertical, horizontal = (steps.height, steps.stride), (steps.width, 1)
    along, across = (vertical, horizontal) if direction[1] else (horizontal, vertical)
    slope, pace = direction if direction[1] else direction[::-1]
    count = -(-along[0] // pace)
    kernel = mask_kernel(build, "distance", "sweep_lines")
    grid = across[0] + abs(slope) * (count - 1), pace, steps.data.shape[0]
    arguments = steps.data, steps.batch_stride, along, across, pace, slope, cost
    # There are few lines, so small groups spread them over more compute units.
    group = allowed_group(build, kernel, SMALL_GROUP), 1
    build.launch(kernel, grid, _OPERATIONS_PER_PIXEL * count, *arguments, group=group)


class DistanceTransform(Declaration):
    """Returns each pixel's distance to the nearest one that is 0, as float32. It is infinite if there is none.

    src: uint8 or bool, with one channel.
    metric: "l2" is the exact Euclidean distance, "l1" the city-block one, and "chessboard" the larger of the two
        offsets. "chamfer3" and "chamfer5" are OpenCV's quicker estimates of "l2", within 5% and 2% of it.

    >>> distance_transform(np.uint8([[0, 1, 1], [1, 1, 1]])).round(2)
    array([[0.  , 1.  , 2.  ],
           [1.  , 1.41, 2.24]], dtype=float32)
    """

    name = "distance_transform"
    strided = True

    def __init__(self, src: Spec, metric: Metric = "l2") -> None:
        self.source = source = check_sides("src", ImageShape.of_gray("src", src, MASK_DTYPES))
        name = checks.choice("metric", metric, get_args(Metric))
        self.chamfer = None if name == "l2" else _chamfer(name, source.height + source.width)
        self.output = Spec(src.shape, "float32")

    def _cost(self, dx: int, dy: np.ndarray) -> np.ndarray:
        """Returns the square of an offset's Euclidean length, or its chamfer length in fixed point."""
        if self.chamfer is None:
            return dx * dx + dy * dy
        straight, diagonal, knight, _ = self.chamfer
        longer, shorter = np.maximum(dx, dy), np.minimum(dx, dy)
        knights = np.minimum(shorter, longer - shorter)
        return knights * knight + (shorter - knights) * diagonal + (longer - shorter - knights) * straight

    def reference(self, src: np.ndarray) -> np.ndarray:
        is_zero = src.reshape(self.source[1:4]) == 0
        rows = np.arange(self.source.height, dtype=np.int64)[:, None]
        zero_above = np.maximum.accumulate(np.where(is_zero, rows, -cpu.FAR), 1)
        zero_below = np.minimum.accumulate(np.where(is_zero, rows, cpu.FAR)[:, ::-1], 1)[:, ::-1]
        vertical = np.minimum(rows - zero_above, zero_below - rows)
        best = self._cost(0, vertical)
        for dx in range(1, self.source.width):
            if self._cost(dx, np.array(0)) >= best.max():
                break
            costs = self._cost(dx, vertical)
            best[..., dx:] = np.minimum(best[..., dx:], costs[..., :-dx])
            best[..., :-dx] = np.minimum(best[..., :-dx], costs[..., dx:])
        rounded = best.astype(np.float32)
        distances = np.sqrt(rounded) if self.chamfer is None else rounded * np.float32(self.chamfer.unit)
        return np.where(is_zero.any((1, 2), keepdims=True), distances, np.inf).reshape(src.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        _, batch, height, width, _ = self.source
        mask, dst = kernel_image(build, src), kernel_image(build, out)
        ns_per_image = _SWEEP_NS_PER_PIXEL * height * width
        if self.chamfer is not None:
            pitch = cpu.MARGIN + (width // VECTOR + 2) * VECTOR
            lines = cpu.Lines(build.scratch(3 * pitch, "int32"), pitch, build.scratch(width + 1, "int32"))
            kernel = build.kernel("chamfer_distances", cpu.chamfer_distances, (1, VECTOR))
            return build.run(kernel, batch, ns_per_image, mask, self.chamfer, lines, dst)
        strip = -(-width // (build.threads * _STRIP_STEP)) * _STRIP_STEP
        strips, kernel = -(-width // strip), build.kernel("column_distances", cpu.column_distances, (1, VECTOR))
        build.run(kernel, batch * strips, ns_per_image / strips, mask, strip, dst)
        scratch = build.scratch(width + 1, "int32"), build.scratch(width, "int64"), build.scratch(width, "int64")
        kernel = build.kernel("euclidean_rows", cpu.euclidean_rows, (1, VECTOR))
        build.run(kernel, batch * height, _ENVELOPE_NS_PER_PIXEL * width, mask, *scratch, dst)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        _, batch, height, width, _ = self.source
        mask, dst = kernel_image(build, src), kernel_image(build, out)
        steps = kernel_image(build, build.temporary(Spec(src.shape, "int32")))

        def launch_on_pixels(name: str, *arguments: Any) -> None:
            build.launch(mask_kernel(build, "distance", name), pixel_grid(dst), _OPERATIONS_PER_PIXEL, *arguments)

        launch_on_pixels("seed_distances", mask, steps)
        if self.chamfer is None:
            _sweep_on_opencl(build, steps, (0, 1), 1)
            columns = kernel_image(build, build.temporary(Spec(src.shape, "int32")))
            kernel = mask_kernel(build, "distance", "euclidean_rows")
            group = allowed_group(build, kernel, _ROW_GROUP)
            # In each round, one work-item may search the whole row.
            operations = _OPERATIONS_PER_PIXEL * width
            build.launch(kernel, (group, height, batch), operations, steps, columns, dst, group=(group, 1))
            return
        straight, diagonal, knight, unit = self.chamfer
        sweeps: list[tuple[Sequence[tuple[int, int]], int]] = [(_STRAIGHT, straight)]
        if diagonal < 2 * straight:
            sweeps.append((_DIAGONAL, diagonal))
        if knight < straight + diagonal:
            sweeps.append((_KNIGHT, knight))
        for directions, cost in sweeps:
            for direction in directions:
                _sweep_on_opencl(build, steps, direction, cost)
        launch_on_pixels("scale_distances", steps, unit, dst)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_mask(rng, (9, 67), 0.97))
        yield Example(random_mask(rng, (2, 11, 17, 1), 0.97) > 0, "chamfer5")
        yield Example(random_mask(rng, (5, 64), 0.9), "chamfer3")
        yield Example(random_mask(rng, (12, 1), 0.8), "l1")
        yield Example(random_mask(rng, (6, 31), 0.9), "chessboard")
        yield from (Example(np.ones((2, 3), np.uint8), metric) for metric in ("l2", "l1"))


distance_transform = Operator(DistanceTransform)
