"""The declaration of `bilateral_filter`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.filters import bilateral as cpu
from ..common.example_data import border_options, image_shapes, random_image
from ..common.image import DTYPES, BorderMode, BorderValue, ImageShape, kernel_image, pixel_grid, round_to_dtype
from ..common.neighborhood import MAX_MASK_SIZE, StencilOperator, run_line_buffer_kernel

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_LOG2_E = 1.4426950408889634
_TAPS_PER_NS = 6
_OPERATIONS_PER_TAP = 20
_OPERATIONS_PER_TAP_CHANNEL = 8


def _exponent_scale(argument: str, sigma: float) -> float:
    """Returns the factor that turns a squared distance into the kernels' exponent for a Gaussian of this sigma."""
    sigma = checks.finite_number(argument, sigma, 1e-9, 1e12)
    return cpu.EXPONENT_UNIT * _LOG2_E / (2 * sigma * sigma)


@symbolic.per_call
def _float32_root(value: float) -> float:
    return float(np.float32(math.sqrt(value)))


def _weight(exponent: np.ndarray) -> np.ndarray:
    """Computes a weight by the same steps as the kernels. cpu_variants/filters/bilateral.py explains them."""
    bits = np.where(exponent > 0, exponent, 0).astype(np.int32)
    m = (bits & 0x7FFFFF | cpu.MANTISSA_EXPONENT).view(np.float32)
    return (bits & 0x7F800000).view(np.float32) * ((m + cpu.LINEAR) * m + cpu.CONSTANT)


class BilateralFilter(StencilOperator):
    """Blurs an image but keeps its edges: a neighbour's weight falls with its distance and with its difference.

    As in OpenCV, the neighbours lie in a disc, and the difference between two pixels is summed over their channels.

    src: up to 4 channels.
    size: the disc's diameter; odd, up to 255.
    sigma_color, sigma_space: the sigmas of the Gaussians over the difference, and over the distance in pixels.
    border, border_value: as for `remap`.

    >>> bilateral_filter(np.uint8([[10, 16, 10, 200, 200]]), 3, 20, 5)
    array([[ 12,  14,  11, 200, 200]], dtype=uint8)
    """

    name = "bilateral_filter"

    def __init__(
        self,
        src: Spec,
        size: int,
        sigma_color: float,
        sigma_space: float,
        *,
        border: BorderMode = "reflect101",
        border_value: BorderValue = 0,
    ) -> None:
        source = ImageShape.of("src", src)
        size = symbolic.pin(checks.integer("size", size, 1, MAX_MASK_SIZE))
        if not 1 <= source.channels <= 4:
            raise BadArgument("src", "1 to 4 channels", f"shape {src.shape}")
        self.set_neighborhood(
            src, source, checks.kernel_size("size", size, MAX_MASK_SIZE, odd=True), border, border_value
        )
        self.scale = _float32_root(_exponent_scale("sigma_color", sigma_color))
        space_scale = _exponent_scale("sigma_space", sigma_space)

        radius = size // 2
        squared_distances = ((np.indices((size, size)) - radius) ** 2).sum(0)
        is_neighbor = (squared_distances > 0) & (squared_distances <= radius**2)
        self.positions = np.concatenate([[(radius, radius)], np.argwhere(is_neighbor)])  # The centre comes first.
        center_exponent = (1 - cpu.MIN_EXPONENT) * cpu.EXPONENT_UNIT
        exponents = center_exponent - space_scale * squared_distances[tuple(self.positions.T)]
        self.exponents = exponents.astype(np.float32)

    def reference(self, src: np.ndarray) -> np.ndarray:
        values = self.padded(src).astype(np.float32) * np.float32(self.scale)
        center = self.tap(values, *self.positions[0])
        sums = np.zeros_like(center)
        total = np.full_like(center[..., :1], cpu.CENTER_WEIGHT)
        for position, exponent in zip(self.positions[1:], self.exponents[1:]):
            differences = self.tap(values, *position) - center
            distance = np.abs(differences).cumsum(-1)[..., -1:]
            weight = _weight(exponent - distance * distance)
            sums = sums + differences * weight
            total = total + weight
        return round_to_dtype(src + (sums / (total * np.float32(self.scale))).reshape(src.shape), src.dtype)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        region = self.source_region(build, src)
        lanes = build.variant.lanes
        channels = region.image.channels
        size = self.neighborhood.size[0]
        taps = len(self.positions)
        plane_lines = 4 * size // src.dtype.itemsize  # The float32 planes take as much cache as this many lines.
        line_source = self.neighborhood.line_source(build, region, self.dtype, plane_lines)
        # An odd number of cache lines keeps the planes out of each other's sets.
        plane_pitch = 16 * (math.ceil((line_source.strip_width + size + 4 * lanes) / 16) | 1)
        params = cpu.BilateralParams(
            dst=kernel_image(build, out),
            rows=build.table(self.positions[:, 0], "int32"),
            columns=build.table(self.positions[:, 1], "int64"),
            exponents=build.table(self.exponents),
            taps=taps,
            scale=self.scale,
            offsets=build.scratch(taps, "int64"),
            plane_pitch=plane_pitch,
            planes=build.scratch((size + 1) * channels * plane_pitch, "float32"),
        )
        name = f"bilateral_{self.dtype}_c{channels}"
        function = cpu.bilateral_kernel(lanes, self.dtype, channels)
        run_line_buffer_kernel(build, name, function, taps / _TAPS_PER_NS, region.image, line_source, params)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        dst = kernel_image(build, out)
        taps = len(self.positions)
        build.launch(
            self.opencl_kernel(build, "filters/bilateral.cl", "bilateral", {}),
            pixel_grid(dst),
            (_OPERATIONS_PER_TAP + _OPERATIONS_PER_TAP_CHANNEL * dst.channels) * taps,
            dst,
            self.neighborhood.opencl_arguments(build, self.source_region(build, src)),
            build.table(self.positions, "int32"),
            build.table(self.exponents),
            taps,
            self.scale,
            cpu.MANTISSA_EXPONENT,
            cpu.LINEAR,
            cpu.CONSTANT,
            cpu.CENTER_WEIGHT,
        )

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        borders = border_options()
        for size, shape in zip((5, 3, 9, 1, 5, 3), image_shapes(1, 3)):
            yield Example(random_image(rng, shape, "uint8"), size, rng.uniform(20, 150), 2.0, **next(borders))
        yield Example(random_image(rng, (2, 2100), "uint8"), 3, 80, 1, **next(borders))
        for dtype, channels in itertools.product(DTYPES, range(1, 5)):
            kind = Example if (dtype, channels) == ("float32", 2) else ExtraExample
            sigma = {"uint8": 90, "float32": 700}.get(dtype, 30000)
            yield kind(random_image(rng, (5, 35, channels), dtype), 5, sigma, 1.5, **next(borders))


bilateral_filter = Operator(BilateralFilter)
