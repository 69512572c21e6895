"""The compiler behind `@kernel`: from a Python function to vector code for the CPU, and to OpenCL C."""

from .._hardware.numpy_guard import require_usable_numpy

require_usable_numpy()
