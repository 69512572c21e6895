"""What `remap` and the warps share: all but where the coordinates come from."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration
from ..._core.row_tiling import RowTile, RowTiler
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import channel_class
from ...cpu_variants.geometry import sampler_shuffle
from ...cpu_variants.geometry.remap import SEGMENT
from ...cpu_variants.geometry.sampler import Sampler
from ...cpu_variants.geometry.sampler_border import BorderRule, Staging
from ...cpu_variants.geometry.sampler_coordinates import BLOCK, Locations, find_interior
from ...cpu_variants.geometry.sampler_interior import TAPS, is_fixed_point
from ..common.image import (
    DTYPES,
    BorderMode,
    BorderValue,
    ImageShape,
    Padding,
    as_nhwc,
    image_argument,
    pixel_defines,
    require_pixels,
)
from . import sampler_reference

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


Interpolation = Literal["nearest", "bilinear", "bicubic"]


def is_common_case(dtype: str, interpolation: str, channels: int) -> bool:
    """For examples: the common 8-bit kernels, and enough of the rest to meet every type, tap and count of channels."""
    turn = [*TAPS, "area"].index(interpolation) + min(channels, 5)
    if dtype == "uint8":
        return interpolation == "bilinear" or channels == 3
    return turn % 2 == 0 and dtype == DTYPES[1 + turn // 2 % 3]


class SamplingOperator(Declaration):
    """A subclass sets `source`, and calls `sample`."""

    strided = True
    source: ImageShape

    def declare_sampling(
        self, src: Spec, result: ImageShape, interpolation: str, border: BorderMode, border_value: BorderValue
    ) -> None:
        if isinstance(interpolation, str) and interpolation == "area":
            raise BadArgument("interpolation", "'nearest', 'bilinear' or 'bicubic'", "'area', which only resize has")
        self.interpolation = checks.choice("interpolation", interpolation, get_args(Interpolation))
        self.padding = Padding.of(border, border_value, src.dtype, result.channels)
        self.result, self.output = result, Spec(result.shape, src.dtype)
        require_pixels("src", self.source, self.output)
        self.border, self.whole_axes = sampler_reference.halo(self.interpolation), result.channel_axes

    def sample_reference(
        self, src: np.ndarray, coordinates: Callable[[int, slice], tuple[np.ndarray, ...]]
    ) -> np.ndarray:
        """The definition, given the x and y for some rows of an image."""
        out = np.empty(self.result[1:], src.dtype)
        band = max(1, 2**18 // out[0, 0].size)  # rows at a time, which bounds the temporaries
        for n, image in enumerate(src.reshape(self.source[1:])):
            for top in range(0, self.result.height, band):
                rows = slice(top, min(top + band, self.result.height))
                x, y = coordinates(n, rows)
                out[n, rows] = sampler_reference.sample(image, x, y, self.interpolation, self.padding)
        return out.reshape(self.output.shape)

    def row_tiler(self, arrays: Sequence[Spec | None]) -> RowTiler:
        """Any row may be read, so it can only start a chain."""
        return lambda rows: RowTile(self, [None] * len(arrays), rows)

    def uses_windows(self, build: CpuBuilder) -> bool:
        fixed_point = is_fixed_point(self.output.dtype.name, self.interpolation)
        return sampler_shuffle.is_applicable(build.variant, fixed_point, self.source.channels)

    def cpu_sampler(self, build: CpuBuilder, out: Operand, src: Operand) -> Sampler:
        source, result = as_nhwc(build, src, self.source.window(build.window)[0]), as_nhwc(build, out)
        pixel = self.padding.pixel
        if self.interpolation == "nearest":  # only moves elements, so one kernel serves each size
            bits = f"uint{8 * src.dtype.itemsize}"
            source, result, pixel = source.viewed_as(bits), result.viewed_as(bits), pixel.view(bits)
        dtype, vector, taps, channels = (
            source.dtype.name,
            2 * build.variant.lanes,
            TAPS[self.interpolation],
            self.source.channels,
        )
        fraction = "int16" if is_fixed_point(dtype, self.interpolation) else "float32"
        return Sampler(
            image_argument(source),
            image_argument(result),
            find_interior(self.interpolation, image_argument(source)),
            BorderRule(self.padding.code, build.table(np.tile(pixel, vector))),
            Locations(*(build.scratch(BLOCK, element) for element in ("int32", fraction, fraction, "int16"))),
            Staging(
                coordinates=build.scratch(2 * vector, "float32"),
                indices=build.scratch(2 * taps * vector, "int32"),
                patch=build.scratch((vector * taps * taps + 1) * channels, dtype),
                result=build.scratch(vector * channels, dtype),
            ),
        )

    def run_on_cpu(
        self, build: CpuBuilder, name: str, factory: Callable[..., Any], sampler: Sampler, *arguments: Any
    ) -> None:
        dst, lanes = sampler.dst, build.variant.lanes
        dtype, kind = dst.data.dtype.name, channel_class(dst.channels)
        function = factory(lanes, dtype, kind, self.interpolation, self.uses_windows(build))
        build.run(
            build.kernel(f"{name}_{self.interpolation}_{dtype}_c{kind or 'n'}", function, (1, 2 * lanes)),
            dst.data.shape[0] * dst.height * math.ceil(dst.width / SEGMENT),
            min(dst.width, SEGMENT) * (dst.channels + 1) * TAPS[self.interpolation] ** 2 / 8,
            *(sampler, *arguments),
        )

    def launch_on_opencl(
        self, build: OpenCLBuilder, name: str, out: Operand, src: Operand, aligned: bool, size: int, *arguments: Any
    ) -> None:
        """`aligned` and `size` describe the maps."""
        source = as_nhwc(build, src, self.source.window(build.window)[0])
        images, height, width, channels = as_nhwc(build, out).shape
        defines = sampling_defines(src.dtype, self.interpolation, channels)
        defines |= {"ALIGNED": aligned and width % 4 == 0, "SMALL": max(src.size, out.size, size) < 2**31}
        defines |= {"WARP": name == "warp", "WHOLE_WORDS": src.spec.nbytes % 4 == 0 or channels != 3}
        build.launch(
            build.kernel(
                "geometry/remap.cl",
                name,
                defines,
            ),
            (math.ceil(width / 4), height, images),
            16 * channels * TAPS[self.interpolation] ** 2,
            *(
                image_argument(source),
                out,
                height,
                width,
                self.padding.code,
                build.table(self.padding.pixel),
                *arguments,
            ),
        )


def sampling_defines(dtype: np.dtype, interpolation: str, channels: int) -> dict[str, str | int]:
    fixed_point = is_fixed_point(dtype.name, interpolation)
    return pixel_defines(dtype, channels) | {"FIXED_POINT": fixed_point, "TAPS": TAPS.get(interpolation, 0)}
