"""The declaration of `grid_sample`."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.tensors import grid_sample as cpu
from ..common.example_data import random_tensor, with_special_values
from ..common.layout import LayoutAgnostic, ensure_layout, output_in_layout

_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
_BORDERS = {"zeros": cpu.ZEROS, "border": cpu.BORDER, "reflection": cpu.REFLECTION}


class GridSample(LayoutAgnostic):
    """Samples a tensor where a grid says, as ONNX's and PyTorch's do. For images, `remap` is quicker.

    src: `(N, C, ...)` with one to three spatial axes.
    grid: `(N, ..., axes)`. A point's coordinates run from -1 to 1, and the last axis's comes first.
        NaN counts as far below.
    mode: "nearest", "linear" or "cubic".
    border: "zeros", "border" or "reflection".
    align_corners: whether -1 and 1 are the middles of the end elements, and not their outer edges.

    >>> grid_sample(np.float32([[[10, 20]]]), np.float32([[[0], [1]]]))
    array([[[15., 10.]]], dtype=float32)
    """

    name = "grid_sample"

    def __init__(
        self, src: Spec, grid: Spec, *, mode: str = "linear", border: str = "zeros", align_corners: bool = False
    ) -> None:
        checks.dtype("src", src, "float32")
        if not 3 <= src.ndim <= 5 or not all(0 < side <= 2**22 for side in src.shape[2:]):
            raise BadArgument("src", "(N, C) and 1 to 3 spatial axes of 1 to 2**22", f"shape {src.shape}")
        axes = src.ndim - 2
        checks.tensor("grid", grid, f"({src.shape[0]}, {'..., ' * axes}{axes})", src.shape[0], *[None] * axes, axes)
        self.taps, self.edge = (
            _TAPS[checks.choice("mode", mode, _TAPS)],
            _BORDERS[checks.choice("border", border, _BORDERS)],
        )
        self.aligned = int(checks.flag("align_corners", align_corners))
        self.output = Spec((*src.shape[:2], *grid.shape[1:-1]), "float32")

    def _taps(self, coordinate: np.ndarray, side: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        x = ((coordinate + 1) * np.float32(side - self.aligned) + np.float32(self.aligned - 1)) / 2
        x = np.where(x > -cpu.MAX_COORDINATE, np.minimum(x, cpu.MAX_COORDINATE), -cpu.MAX_COORDINATE).astype(np.float64)
        for tap in range(self.taps):
            index = (np.rint(x) if self.taps == 1 else np.floor(x) - self.taps // 4 + tap).astype(np.int64)
            d = np.abs(x - index)
            cubic = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
            weight = {1: np.ones_like(d), 2: 1 - d, 4: cubic}[self.taps]
            if self.edge == cpu.ZEROS:
                weight = weight * (index >= 0) * (index < side)
            elif self.edge == cpu.REFLECTION:
                period = max(2 * (side - self.aligned), 1)
                index = np.where(index % period < side, index % period, period + self.aligned - 1 - index % period)
            yield np.clip(index, 0, side - 1), weight

    def reference(self, src: np.ndarray, grid: np.ndarray) -> np.ndarray:
        axes = [list(self._taps(grid[..., -1 - axis], side)) for axis, side in enumerate(src.shape[2:])]
        images, total = np.indices(grid.shape[:-1])[0], np.zeros((*grid.shape[:-1], src.shape[1]))
        for taps in itertools.product(*axes):
            indices, weights = zip(*taps)
            weight = np.prod(weights, 0)[..., None]
            total += np.where(weight == 0, 0, np.moveaxis(src, 1, -1)[(images, *indices)] * weight)
        return np.moveaxis(total, -1, 1)

    def tolerance(self, src: np.ndarray, grid: np.ndarray) -> Any:
        return (self.taps - 1) ** 2 * src.ndim * 2.0**-21 * np.abs(src).max(initial=0)

    def lower(self, build: Any, out: Operand, src: Operand, grid: Operand) -> None:
        (batch, channels, *sides), axes = out.shape, len(src.shape) - 2
        layout = build.table(list(zip(src.shape, src.strides))[:1:-1], "int64")
        record = cpu.GridParams(
            math.prod(sides), channels, src.strides[0], src.strides[1], axes, layout, self.taps, self.edge, self.aligned
        )
        with output_in_layout(build, out) as result:
            arguments, steps = (src, ensure_layout(build, grid), result, record), (channels + 4) * self.taps**axes
            if build.hook == "on_cpu":
                lanes = build.variant.lanes
                kernel = build.kernel("grid_sample", cpu.grid_sample_kernel(lanes), (lanes,))
                build.run(kernel, batch * math.ceil(record.points / lanes), lanes * steps, *arguments)
            else:
                kernel = build.kernel("tensors/grid_sample.cl", "grid_sample", {})
                build.launch(
                    kernel, (record.points, 1, batch), 8 * steps, *arguments, group=(min(kernel.group_limit, 32), 1)
                )

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        shapes = itertools.cycle(
            [((2, 3, 5, 7), (4, 9)), ((1, 2, 6), (33,)), ((1, 2, 3, 1, 4), (2, 3, 3)), ((1, 1, 4, 4), (1, 3))]
        )
        for mode, border, aligned in itertools.product(_TAPS, _BORDERS, (False, True)):
            shape, points = next(shapes)
            grid = with_special_values(
                rng, random_tensor(rng, shape[0], *points, len(points)) * rng.choice([1.2, 4]).astype("f4")
            )
            yield Example(random_tensor(rng, *shape), grid, mode=mode, border=border, align_corners=aligned)


grid_sample = Operator(GridSample)
