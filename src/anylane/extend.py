"""Declare your own operators, with the mechanism that the built-in ones use. See docs/extensions.md."""

from ._core.checks import BadArgument
from ._core.declaration import Border, Declaration, Example
from ._core.opencl_kernel import OpenCLKernel
from ._core.registry import find, installed, operator
from ._runtimes.opencl.arguments import Image, Local, Sampler, Updated
from .cpu_variants.simd import ops as vector

__all__ = [
    "BadArgument",
    "Border",
    "Declaration",
    "Example",
    "Image",
    "Local",
    "OpenCLKernel",
    "Sampler",
    "Updated",
    "find",
    "installed",
    "operator",
    "vector",
]
