"""Host functions: geometry on lists of points, small matrices, and drawing.

They are plain Python and NumPy, and no graph nodes. None uses BLAS or LAPACK, whose last bits depend on the CPU.
"""

from .._hardware.numpy_guard import require_usable_numpy

require_usable_numpy()
