"""The conversion of `convert_color` from a Bayer mosaic to RGB."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._core.checks import BadArgument
from ..._core.declaration import Declaration
from ..._runtimes.opencl.addressing import fits_int32
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.color import bayer as cpu
from ..common.image import ImageShape, has_aligned_rows, kernel_image, pixel_defines

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_NS_PER_PIXEL = 0.25
_OPERATIONS_PER_PIXEL = 40
_SPAN = 4  # pixels in each of the two rows of an OpenCL work-item


class Demosaic(Declaration):
    """Fills in the two colours that each pixel of a mosaic lacks, with the mean of its nearest neighbours of each."""

    name = "demosaic"
    strided = True

    def __init__(self, src: Spec, bayer_format: str, rgb_format: str) -> None:
        self.source = source = ImageShape.of("src", src, ("uint8", "uint16"))
        if source.channels != 1 or (src.size and (source.height < 3 or source.width < 3)):
            raise BadArgument("src", "a mosaic, which is (H, W) and at least 3 × 3", f"shape {src.shape}")
        # This is where the colour that comes first in the result lies in each 2 by 2 block.
        self.first_y, self.first_x = divmod(bayer_format.removeprefix("bayer_").index(rgb_format[0]), 2)
        self.result = source._replace(ndim=max(source.ndim, 3), channels=len(rgb_format))
        self.output = Spec(self.result.resized("src", source.height, source.width).shape, src.dtype)

    def reference(self, src: np.ndarray) -> np.ndarray:
        _, batch, height, width, _ = self.source
        mosaic = src.reshape(batch, height, width).astype(np.int64)

        def mean(*offsets: tuple[int, int]) -> np.ndarray:
            neighbors = [mosaic[:, 1 + y : height - 1 + y, 1 + x : width - 1 + x] for y, x in offsets]
            total: np.ndarray = np.sum(neighbors, 0)
            return (total + len(offsets) // 2) // len(offsets)

        across, down = ((0, -1), (0, 1)), ((-1, 0), (1, 0))
        odd_y = (np.arange(1, height - 1)[:, None] + self.first_y) % 2 == 1
        is_green = odd_y != (np.arange(1, width - 1) + self.first_x) % 2
        # Each row has green, and one other colour that is its own.
        own = np.where(is_green, mean(*across), mean((0, 0)))
        green = np.where(is_green, mean((0, 0)), mean(*across, *down))
        other = np.where(is_green, mean(*down), mean((-1, -1), (-1, 1), (1, -1), (1, 1)))
        opaque = np.full_like(own, np.iinfo(src.dtype).max)
        planes = [np.where(odd_y, other, own), green, np.where(odd_y, own, other), opaque][: self.result.channels]
        inner = np.stack(planes, 3).astype(src.dtype)
        return np.pad(inner, ((0, 0), (1, 1), (1, 1), (0, 0)), "edge").reshape(self.output.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        self.run_on_cpu(build, out, src, cpu.LumaWeights())

    def run_on_cpu(self, build: CpuBuilder, out: Operand, src: Operand, luma: cpu.LumaWeights) -> None:
        """Adds the kernel. For uint8, `out` may have one channel, which then takes the grey with these weights."""
        dst = kernel_image(build, out)
        lanes, dtype, channels = build.variant.lanes, src.dtype.name, dst.channels
        vector = 4 * lanes // src.dtype.itemsize
        build.run(
            build.kernel(f"demosaic_{dtype}_c{channels}", cpu.demosaic_kernel(lanes, dtype, channels), (1, vector)),
            self.source.batch * self.source.height,
            self.source.width * _NS_PER_PIXEL,
            kernel_image(build, src),
            dst,
            self.first_x,
            self.first_y,
            luma,
            build.scratch(cpu.SCRATCH_VECTORS * vector, dtype),
        )

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        image, dst = kernel_image(build, src), kernel_image(build, out)
        defines = pixel_defines(src.dtype, dst.channels) | {"SPAN": _SPAN, "SMALL": fits_int32(src, out)}
        defines["ALIGNED"] = build.is_large(out.size) and has_aligned_rows(dst.data, _SPAN * dst.channels)
        kernel = build.kernel("color/bayer.cl", "demosaic", defines)
        grid = -(-dst.width // _SPAN), -(-dst.height // 2), self.source.batch
        build.launch(kernel, grid, 2 * _SPAN * _OPERATIONS_PER_PIXEL, image, dst, self.first_x, self.first_y)
