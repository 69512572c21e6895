"""One declaration per operator, and what is derived from it: the direct call, `validate`, and plans."""

from .._hardware.numpy_guard import require_usable_numpy

require_usable_numpy()
