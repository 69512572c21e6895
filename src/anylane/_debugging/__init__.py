"""What `anylane.debug` is made of."""

from .._hardware.numpy_guard import require_usable_numpy

require_usable_numpy()
