"""Graphs of operators: building, optimising and running them."""

from .._hardware.numpy_guard import require_usable_numpy

require_usable_numpy()
