"""Sampling a tensor at the points of a grid."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.tensors import grid_sample as cpu
from ..common.example_data import random_tensor, with_special_values
from ..common.layout import LayoutAgnostic, ensure_layout, output_in_layout

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

SampleMode = Literal["nearest", "linear", "cubic"]
GridBorder = Literal["zeros", "border", "reflection"]

_OPENCL_OPERATIONS_PER_STEP = 8
_OPENCL_GROUP = 32
_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
_BORDERS = {"zeros": cpu.ZEROS, "border": cpu.BORDER, "reflection": cpu.REFLECTION}


def _steps_per_point(params: cpu.GridParams) -> int:
    setup_channels = 4  # Working out a tap costs about as much as gathering this many channels.
    return (params.channels + setup_channels) * params.taps**params.axes


class GridSample(LayoutAgnostic):
    """Samples a tensor at the points of a grid, as ONNX's and PyTorch's do. For images, `remap` is quicker.

    src: `(N, C, ...)` with one to three spatial axes.
    grid: `(N, ..., axes)`. A point's coordinates run from -1 to 1, and the last axis's comes first.
        NaN counts as far below -1.
    mode: "nearest", "linear" or "cubic".
    border: "zeros", "border" or "reflection".
    align_corners: whether -1 and 1 are the centres of the end elements, and not their outer edges.

    >>> grid_sample(np.float32([[[10, 20]]]), np.float32([[[0], [1]]]))
    array([[[15., 10.]]], dtype=float32)
    """

    name = "grid_sample"

    def __init__(
        self,
        src: Spec,
        grid: Spec,
        *,
        mode: SampleMode = "linear",
        border: GridBorder = "zeros",
        align_corners: bool = False,
    ) -> None:
        checks.dtype("src", src, "float32")
        if not 3 <= src.ndim <= 5 or not all(0 < size <= 2**22 for size in src.shape[2:]):
            raise BadArgument("src", "(N, C) and 1 to 3 spatial axes of 1 to 2**22", f"shape {src.shape}")
        axes = src.ndim - 2
        batch = src.shape[0]
        checks.tensor("grid", grid, lambda: f"({batch}, {'..., ' * axes}{axes})", batch, *[None] * axes, axes)
        self.taps = _TAPS[checks.choice("mode", mode, _TAPS)]
        self.border_mode = _BORDERS[checks.choice("border", border, _BORDERS)]
        self.align_corners = int(checks.flag("align_corners", align_corners))
        self.output = Spec((*src.shape[:2], *grid.shape[1:-1]), "float32")

    def _weights(self, d: np.ndarray) -> np.ndarray:
        """Returns the weights of taps at the distances `d`."""
        if self.taps == 1:
            return np.ones_like(d)
        if self.taps == 2:
            return 1 - d
        return np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))

    def _axis_taps(self, coordinates: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields the indices and the weights of each tap along one axis."""
        x = ((coordinates + 1) * np.float32(size - self.align_corners) + np.float32(self.align_corners - 1)) / 2
        x = np.where(x > -cpu.MAX_COORDINATE, np.minimum(x, cpu.MAX_COORDINATE), -cpu.MAX_COORDINATE).astype(np.float64)
        first = np.rint(x) if self.taps == 1 else np.floor(x) - self.taps // 4
        for tap in range(self.taps):
            indices = first.astype(np.int64) + tap
            weights = self._weights(np.abs(x - indices))
            if self.border_mode == cpu.ZEROS:
                weights = np.where((indices >= 0) & (indices < size), weights, 0)
            elif self.border_mode == cpu.REFLECTION:
                period = max(2 * (size - self.align_corners), 1)
                indices = indices % period
                indices = np.where(indices < size, indices, period + self.align_corners - 1 - indices)
            yield np.clip(indices, 0, size - 1), weights

    def reference(self, src: np.ndarray, grid: np.ndarray) -> np.ndarray:
        axes = [list(self._axis_taps(grid[..., -1 - axis], size)) for axis, size in enumerate(src.shape[2:])]
        images = np.indices(grid.shape[:-1])[0]
        total = np.zeros((*grid.shape[:-1], src.shape[1]))
        for taps in itertools.product(*axes):
            indices, weights = zip(*taps)
            weight = np.prod(weights, 0)[..., None]
            total += np.where(weight == 0, 0, np.moveaxis(src, 1, -1)[(images, *indices)] * weight)
        return np.moveaxis(total, -1, 1)

    def tolerance(self, src: np.ndarray, grid: np.ndarray) -> float:
        return (self.taps - 1) ** 2 * src.ndim * 2.0**-21 * np.abs(src).max(initial=0)

    def _params(self, build: Builder, src: Operand) -> cpu.GridParams:
        spatial_axes = list(zip(src.shape[2:], src.strides[2:]))
        return cpu.GridParams(
            points=math.prod(self.output.shape[2:]),
            channels=src.shape[1],
            batch_stride=src.strides[0],
            channel_stride=src.strides[1],
            axes=len(spatial_axes),
            layout=build.table(spatial_axes[::-1], "int64"),
            taps=self.taps,
            border=self.border_mode,
            align_corners=self.align_corners,
        )

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand, grid: Operand) -> None:
        lanes = build.variant.lanes
        params = self._params(build, src)
        kernel = build.kernel("grid_sample", cpu.grid_sample_kernel(lanes), (lanes,))
        work_items = out.shape[0] * math.ceil(params.points / lanes)
        with output_in_layout(build, out) as result:
            build.run(
                kernel, work_items, lanes * _steps_per_point(params), src, ensure_layout(build, grid), result, params
            )

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand, grid: Operand) -> None:
        params = self._params(build, src)
        kernel = build.kernel("tensors/grid_sample.cl", "grid_sample", {})
        work_items = params.points, 1, out.shape[0]
        operations = _OPENCL_OPERATIONS_PER_STEP * _steps_per_point(params)
        group = min(kernel.group_limit, _OPENCL_GROUP), 1
        with output_in_layout(build, out) as result:
            build.launch(kernel, work_items, operations, src, ensure_layout(build, grid), result, params, group=group)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes = [((2, 3, 5, 7), (4, 9)), ((1, 2, 6), (33,)), ((1, 2, 3, 1, 4), (2, 3, 3)), ((1, 1, 4, 4), (1, 3))]
        options = itertools.product(_TAPS, _BORDERS, (False, True))
        for (mode, border, align_corners), (shape, points) in zip(options, itertools.cycle(shapes)):
            grid = random_tensor(rng, shape[0], *points, len(points)) * rng.choice([1.2, 4]).astype("f4")
            grid = with_special_values(rng, grid)
            yield Example(random_tensor(rng, *shape), grid, mode=mode, border=border, align_corners=align_corners)


grid_sample = Operator(GridSample)
