"""Launches of OpenCL kernels whose work-items work together in groups, or whose work is serial."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import Kernel, OpenCLBuilder
    from ..._runtimes.operand import Operand

MAX_GROUP = 256  # as in kernels/common/group_reduce.cl
SMALL_GROUP = 32
_MAX_PLAIN_GROUP = 1024  # for a kernel that keeps nothing in local memory for each lane
_GROUP_OPERATIONS = 200  # for the reductions and scans of one work-item
_PREFIX_SUM_OPERATIONS = 8  # for each count


def allowed_group(build: OpenCLBuilder, kernel: Kernel, wanted: int) -> int:
    """Returns the widest work-group that a kernel can have, halving from `wanted`."""
    while wanted > 1 and not (build.allows((wanted, 1)) and kernel.allows((wanted, 1))):
        wanted //= 2
    return wanted


def group_for(build: OpenCLBuilder, kernel: Kernel, elements: int) -> int:
    """Returns the width of work-group for an operator that has so many elements in all."""
    return allowed_group(build, kernel, MAX_GROUP if build.is_large(elements) else SMALL_GROUP)


def launch_groups(
    build: OpenCLBuilder, kernel: Kernel, grid: tuple[int, int, int], operations: int, *arguments: Any
) -> None:
    """Adds a launch in which all of axis 0 is one work-group, whose work-items share `operations` evenly."""
    build.launch(kernel, grid, operations // grid[0] + _GROUP_OPERATIONS, *arguments, group=(grid[0], 1))


def launch_serial(build: OpenCLBuilder, kernel: Kernel, operations: int, *arguments: Any) -> None:
    """Adds a launch of exactly one work-item."""
    build.launch(kernel, (1, 1, 1), operations, *arguments, group=(1, 1))


def launch_one_group(build: OpenCLBuilder, kernel: Kernel, batch: int, operations: int, *arguments: Any) -> None:
    """Adds a launch with one work-group for each image, along axis 2. One work-item may have all the `operations`."""
    group = allowed_group(build, kernel, _MAX_PLAIN_GROUP if build.is_large(operations) else SMALL_GROUP)
    build.launch(kernel, (group, 1, batch), operations, *arguments, group=(group, 1))


def launch_prefix_sum(build: OpenCLBuilder, counts: Operand, length: int, totals: Operand, batch: int = 1) -> None:
    """Adds a kernel that replaces each image's `length` counts with the sums before them, and writes its total."""
    kernel = build.kernel("common/prefix_sum.cl", "prefix_sum", {})
    grid = allowed_group(build, kernel, MAX_GROUP), 1, batch
    launch_groups(build, kernel, grid, _PREFIX_SUM_OPERATIONS * length, counts, length, totals)
