"""The operator framework: declarations, and the calls and plans that are derived from them."""

from .._hardware.numpy_guard import require_usable_numpy

require_usable_numpy()
