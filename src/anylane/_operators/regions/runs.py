"""What the operators on regions share: checks of masks, run-length encoding, and masks for examples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base import symbolic
from ..._base.errors import TargetUnavailable
from ..._core import checks
from ..._core.checks import BadArgument
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.regions import runs as cpu
from ..common.image import ImageShape, kernel_image, pixel_defines
from ..common.launches import group_for, launch_groups, launch_prefix_sum

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import Kernel, OpenCLBuilder

MASK_DTYPES = ("uint8", "bool")
MAX_SIDE = 2**20
MAX_LIST_LENGTH = 2**29
OPERATIONS_PER_PIXEL = 8  # on OpenCL
_NS_PER_PIXEL = 0.1


def check_sides(argument: str, shape: ImageShape) -> ImageShape:
    if symbolic.maximum(shape.height, shape.width) > MAX_SIDE:
        raise BadArgument(argument, "at most 2**20 pixels on a side", f"shape {shape.shape}")
    return shape


def one_image(argument: str, spec: Spec, dtypes: Sequence[str] = MASK_DTYPES) -> ImageShape:
    """Checks that an argument is a single image with one channel."""
    shape = ImageShape.of_gray(argument, spec, dtypes)
    if shape.ndim == 4:
        raise BadArgument(argument, "one image, not a batch", f"shape {spec.shape}")
    return check_sides(argument, shape)


def check_mask(mask: Spec | None, source: ImageShape) -> None:
    """Checks that an optional `mask` has one element for each pixel of an image."""
    if mask is not None and ImageShape.of_gray("mask", mask, MASK_DTYPES)[1:4] != source[1:4]:
        raise BadArgument("mask", f"the image's size, {source.height} × {source.width}", f"shape {mask.shape}")


def check_connectivity(connectivity: Any) -> int:
    if not isinstance(connectivity, int | np.integer) or connectivity not in (4, 8):
        raise BadArgument("connectivity", "4 or 8", checks.short_repr(connectivity))
    return int(connectivity)


def neighbor_steps(connectivity: int) -> list[tuple[int, int]]:
    """Returns `(dy, dx)` for each neighbour of a pixel."""
    steps = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]
    return [step for step in steps if connectivity == 8 or not all(step)]


def mask_kernel(build: OpenCLBuilder, file: str, name: str) -> Kernel:
    """Returns a kernel of a file in kernels/regions/ whose pixels are bytes."""
    return build.kernel(f"regions/{file}.cl", name, pixel_defines("uint8"))


def require_doubles(build: OpenCLBuilder, operator: str) -> None:
    if not build.has_extension("cl_khr_fp64"):
        raise TargetUnavailable(f"target {build.target!r} is unavailable: {operator} needs a device that has float64")


def max_cracks(height: int, width: int) -> int:
    return height * (width + 1)


def _allocate_runs(build: Builder, height: int, width: int) -> cpu.Runs:
    cracks = build.temporary(Spec((max_cracks(height, width) + 1,), "int32"))
    return cpu.Runs(cracks, build.temporary(Spec((height + 1,), "int32")), height, width)


def runs_on_cpu(build: CpuBuilder, src: Operand) -> cpu.Runs:
    """Adds the kernel that encodes a mask, which is not empty."""
    mask = kernel_image(build, src)
    runs = _allocate_runs(build, mask.height, mask.width)
    kernel = build.kernel("find_runs", cpu.find_runs, (1, cpu.WORD))
    build.run(kernel, 1, _NS_PER_PIXEL * src.size, mask, runs)
    return runs


def runs_on_opencl(build: OpenCLBuilder, src: Operand) -> cpu.Runs:
    """Adds the kernels that encode a mask, which is not empty."""
    mask = kernel_image(build, src)
    runs = _allocate_runs(build, mask.height, mask.width)

    def launch(name: str) -> None:
        kernel = mask_kernel(build, "runs", name)
        grid = group_for(build, kernel, src.size), mask.height, 1
        launch_groups(build, kernel, grid, OPERATIONS_PER_PIXEL * mask.width, mask, runs)

    launch("count_cracks")
    counts_to_starts(build, runs.row_starts, mask.height)
    launch("list_cracks")
    return runs


def counts_to_starts(build: OpenCLBuilder, counts: Operand, length: int) -> None:
    """Adds a kernel that replaces `length` counts with their exclusive prefix sum, followed by their total."""
    launch_prefix_sum(build, counts, length, counts._replace(offset=counts.offset + length))


def random_mask(rng: np.random.Generator, shape: tuple[int, ...], density: float = 0.55) -> np.ndarray:
    """Returns uint8 noise, in which set pixels have any value but 0."""
    return (rng.integers(1, 256, shape) * (rng.random(shape) < density)).astype(np.uint8)
