"""Launches of OpenCL kernels whose work is serial, in whole or in part."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import Kernel, OpenCLBuilder


def launch_serial(build: OpenCLBuilder, kernel: Kernel, operations: int, *arguments: Any) -> None:
    """Adds a launch of exactly one work-item."""
    build.launch(kernel, (1, 1, 1), operations, *arguments, group=(1, 1))


def launch_one_group(build: OpenCLBuilder, kernel: Kernel, batch: int, operations: int, *arguments: Any) -> None:
    """Adds a launch with one work-group for each image, along axis 2, so that a barrier covers all its work."""
    group = next(size for size in (256, 64, 8, 1) if build.allows((size, 1)) and kernel.allows((size, 1)))
    build.launch(kernel, (group, 1, batch), operations, *arguments, group=(group, 1))
