"""Declare your own operators, with the mechanism that the built-in ones use. See docs/extensions.md."""

from ._operators.checks import BadArgument
from ._operators.declaration import Border, Declaration, Example
from ._operators.opencl_kernel import OpenCLKernel
from ._operators.registry import find, installed, operator
from ._runtimes.opencl.arguments import Image, Local, Sampler, Updated
from .cpu_variants import vector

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
