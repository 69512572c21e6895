"""The step that the integer matrix product and convolution share."""

from ..._runtimes.per_backend import PerBackend
from ._layer_cpu import multiply_on_cpu
from ._layer_opencl import multiply_on_opencl

# It takes a `Product`, its result as (groups, pixels, outputs), the `Parameters`, and how far a group moves in those.
multiply_integers = PerBackend(cpu=multiply_on_cpu, opencl=multiply_on_opencl)
