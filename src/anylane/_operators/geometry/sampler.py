"""The base of `remap` and the warps, which differ only in where their coordinates come from."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration
from ..._core.row_tiling import RowTile, RowTiler
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec, describe
from ...cpu_variants.common.image import channel_class
from ...cpu_variants.geometry import sampler_shuffle
from ...cpu_variants.geometry.lanczos import COEFFICIENTS
from ...cpu_variants.geometry.remap import SEGMENT
from ...cpu_variants.geometry.sampler import Sampler
from ...cpu_variants.geometry.sampler_border import BorderRule, Staging
from ...cpu_variants.geometry.sampler_coordinates import BLOCK, Locations, find_interior
from ...cpu_variants.geometry.sampler_interior import TAPS, is_fixed_point
from ..common._expression_opencl import require_float64
from ..common.elementwise import ALL_DTYPES
from ..common.image import (
    DTYPES,
    DTYPES_OR_FLOAT64,
    BorderMode,
    BorderValue,
    ImageShape,
    Padding,
    as_carrier,
    as_nhwc,
    image_argument,
    pixel_defines,
    require_pixels,
)
from . import sampler_reference

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]


_REFERENCE_BAND_ELEMENTS = 2**18  # The reference works in bands of rows, which bounds its temporaries.
_TAPS_PER_NS = 8  # on the CPU
_PIXELS_PER_WORK_ITEM = 4  # in kernels/geometry/remap.cl
_OPS_PER_TAP = 4
_LANCZOS_DEFINE = " ".join(
    f"PAIR({tap}, {', '.join(f'{each.hex()}f' for each in row)})" for tap, row in enumerate(COEFFICIENTS.tolist())
)


def sampled_dtypes(interpolation: object) -> Sequence[str]:
    """Returns the types of image that an interpolation takes. "nearest" only moves elements."""
    return ALL_DTYPES if isinstance(interpolation, str) and interpolation == "nearest" else DTYPES_OR_FLOAT64


def is_common_case(dtype: str, interpolation: str, channels: int) -> bool:
    """Returns whether an example belongs in quick test runs.

    Those have the common 8-bit kernels, and enough of the rest to meet every type, interpolation and channel count.
    """
    if dtype == "uint8" or interpolation == "lanczos":
        return dtype == "uint8" and (interpolation == "bilinear" or channels == 3)
    index = ["nearest", "bilinear", "bicubic", "area"].index(interpolation) + min(channels, 5)
    return index % 2 == 0 and dtype == DTYPES[1 + index // 2 % 3]


def sampling_defines(dtype: np.dtype, interpolation: str, channels: int) -> dict[str, str | int]:
    """Returns the defines that the GPU kernels for sampling and resizing share. TAPS is 0 if it is not fixed."""
    fixed_point = is_fixed_point(dtype.name, interpolation)
    return pixel_defines(dtype, channels) | {"FIXED_POINT": fixed_point, "TAPS": TAPS.get(interpolation, 0)}


def unprepared_runs(build: CpuBuilder) -> Any:
    """Returns the `runs` table which tells the CPU sampler that no locations were computed beforehand."""
    return build.table([-1], "int32")


class SamplingOperator(Declaration):
    """An operator that samples an image at a coordinate for each output pixel.

    A subclass's `__init__` sets `source`, and calls `declare_sampling`.
    """

    strided = True
    source: ImageShape

    def declare_sampling(
        self,
        src: Spec,
        result: ImageShape,
        interpolation: str,
        border: BorderMode,
        border_value: BorderValue,
        background: Spec | None,
    ) -> None:
        """Checks the options that all subclasses have, and sets the output."""
        if isinstance(interpolation, str) and interpolation == "area":
            raise BadArgument(
                "interpolation", "'nearest', 'bilinear', 'bicubic' or 'lanczos'", "'area', which only resize has"
            )
        self.interpolation = checks.choice("interpolation", interpolation, get_args(Interpolation))
        self.padding = Padding.of(border, border_value, src.dtype, result.channels)
        self.result = result
        self.output = Spec(result.shape, src.dtype)
        require_pixels("src", self.source, self.output)
        if background is not None and background != self.output:
            raise BadArgument("background", f"{describe(self.output)}, like the result", describe(background))
        if background is not None and self.padding.mode != "constant":
            raise BadArgument("border", "'constant', since there is a background", repr(border))
        self.border = sampler_reference.halo(self.interpolation)
        self.whole_axes = result.channel_axes

    def sample_reference(
        self,
        src: np.ndarray,
        background: np.ndarray | None,
        coordinates: Callable[[int, slice], tuple[np.ndarray, ...]],
    ) -> np.ndarray:
        """Computes the result in NumPy. `coordinates(n, rows)` gives the x and the y for some rows of image n."""
        out = np.empty(self.result[1:], src.dtype)
        band_height = max(1, _REFERENCE_BAND_ELEMENTS // out[0, 0].size)
        for n, image in enumerate(src.reshape(self.source[1:])):
            for top in range(0, self.result.height, band_height):
                rows = slice(top, min(top + band_height, self.result.height))
                x, y = coordinates(n, rows)
                padding = self.padding
                if background is not None:
                    padding = padding._replace(pixel=background.reshape(out.shape)[n, rows])
                out[n, rows] = sampler_reference.sample(image, x, y, self.interpolation, padding)
        return out.reshape(self.output.shape)

    def row_tiler(self, arrays: Sequence[Spec | None]) -> RowTiler:
        """Makes every tile read all of its arrays. Any row may be sampled, so the operator can only start a chain."""
        return lambda rows: RowTile(self, [None] * len(arrays), rows)

    def window_source(self, build: Builder, src: Operand) -> Operand:
        """Returns the source's images that the builder's window covers, as `(N, H, W, C)`."""
        images, _, _ = self.source.window(build.window)
        return as_nhwc(build, src, images)

    def _border_rule(self, build: Builder, background: Operand | None, pixels: int, dtype: str) -> BorderRule:
        """Returns the builder's window of the background, or else so many constant pixels, viewed as `dtype`."""
        if background is None:
            return BorderRule(self.padding.code, build.table(self.padding.repeated(pixels).view(dtype)))
        part = as_nhwc(build, background).cropped([*self.source.window(build.window), range(self.source.channels)])
        batch_stride, stride = part.strides[:2]
        return BorderRule(self.padding.code, part.viewed_as(dtype), batch_stride, stride, self.source.channels)

    def uses_windows(self, build: CpuBuilder) -> bool:
        """Returns whether the CPU kernel can replace gathers with byte shuffles. See `sampler_shuffle`."""
        fixed_point = is_fixed_point(self.output.dtype.name, self.interpolation)
        return sampler_shuffle.is_applicable(build.variant, fixed_point, self.source.channels)

    def cpu_sampler(
        self, build: CpuBuilder, out: Operand, src: Operand, background: Operand | None, may_fit_windows: int = 1
    ) -> Sampler:
        """Returns the images, tables and scratch that every sampling kernel on the CPU takes."""
        source = self.window_source(build, src)
        result = as_nhwc(build, out)
        vector = 2 * build.variant.lanes  # pixels
        if self.interpolation == "nearest":  # It only moves elements, so one kernel serves all types of a size.
            bits = f"uint{8 * src.dtype.itemsize}"
            source, result = source.viewed_as(bits), result.viewed_as(bits)
        dtype = source.dtype.name
        taps = TAPS[self.interpolation]
        channels = self.source.channels
        fraction_dtype = "int16" if is_fixed_point(dtype, self.interpolation) else "float32"
        image = image_argument(source)
        return Sampler(
            src=image,
            dst=image_argument(result),
            interior=symbolic.per_call(find_interior)(taps, image.height, image.width, channels, image.stride),
            border=self._border_rule(build, background, vector, dtype),
            scratch=Locations(
                offsets=build.scratch(BLOCK, "int32"),
                fx=build.scratch(BLOCK, fraction_dtype),
                fy=build.scratch(BLOCK, fraction_dtype),
                masks=build.scratch(BLOCK, "int16"),
            ),
            staging=Staging(
                coordinates=build.scratch(2 * vector, "float32"),
                indices=build.scratch(2 * taps * vector, "int32"),
                patch=build.scratch((vector * taps * taps + 1) * channels, dtype),
                result=build.scratch(vector * channels, dtype),
            ),
            may_fit_windows=may_fit_windows,
        )

    def run_on_cpu(
        self, build: CpuBuilder, name: str, factory: Callable[..., Any], sampler: Sampler, *arguments: Any
    ) -> None:
        """Adds a call of the kernel that `factory` makes. It takes the sampler, and then `arguments`."""
        dst = sampler.dst
        lanes = build.variant.lanes
        dtype = dst.data.dtype.name
        channels = channel_class(dst.channels)
        function = factory(lanes, dtype, channels, self.interpolation, self.uses_windows(build))
        kernel = build.kernel(f"{name}_{self.interpolation}_{dtype}_c{channels or 'n'}", function, (1, 2 * lanes))
        segments = dst.data.shape[0] * dst.height * math.ceil(dst.width / SEGMENT)
        # Locating a pixel costs about as much as one more channel.
        taps_per_segment = symbolic.minimum(dst.width, SEGMENT) * (dst.channels + 1) * TAPS[self.interpolation] ** 2
        build.run(kernel, segments, taps_per_segment / _TAPS_PER_NS, sampler, *arguments)

    def launch_on_opencl(
        self,
        build: OpenCLBuilder,
        name: str,
        out: Operand,
        src: Operand,
        background: Operand | None,
        *arguments: Any,
        maps_aligned: bool = True,
        map_size: int = 0,
    ) -> None:
        """Launches a kernel of kernels/geometry/remap.cl, whose own parameters get `arguments`."""
        if self.interpolation == "nearest":
            src, out = as_carrier(src), as_carrier(out)
        elif src.dtype == np.float64:
            require_float64(build, self.name)
        source = self.window_source(build, src)
        batch, height, width, channels = as_nhwc(build, out).shape
        defines = sampling_defines(src.dtype, self.interpolation, channels) | {
            "ALIGNED": maps_aligned and width % _PIXELS_PER_WORK_ITEM == 0,
            "SMALL": all(size < 2**31 for size in (src.size, self.output.size if background else out.size, map_size)),
            "WARP": name == "warp",
            "WHOLE_WORDS": channels != 3 or src.spec.nbytes % 4 == 0,
        }
        if self.interpolation == "lanczos":
            defines["LANCZOS"] = _LANCZOS_DEFINE
        kernel = build.kernel("geometry/remap.cl", name, defines)
        kernel.reads_squares = name == "warp"
        build.launch(
            kernel,
            (math.ceil(width / _PIXELS_PER_WORK_ITEM), height, batch),
            _OPS_PER_TAP * _PIXELS_PER_WORK_ITEM * channels * TAPS[self.interpolation] ** 2,
            image_argument(source),
            out,
            height,
            width,
            self._border_rule(build, background, 1, src.dtype.name),
            *arguments,
        )
