"""The debugger, recordings, kernel checkers and reports behind `anylane.debug`."""

from .._hardware.numpy_guard import require_usable_numpy

require_usable_numpy()
