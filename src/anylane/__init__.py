"""Vision and neural-network operators that run fast, and give the same pixels, on any CPU and on OpenCL.

>>> import anylane as al, numpy as np
>>> al.resize(np.array([[0, 12]], np.uint8), (1, 4))
array([[ 0,  3,  9, 12]], dtype=uint8)

PYTEST_DONT_REWRITE keeps pytest from warning, on account of its plugin, where anylane was imported first.
"""

import os as _os
import time as _time

import lazy_loader as _lazy_loader

__version__ = "0.1.0"
_IMPORTED = _time.time()

if not _os.path.isdir(_os.path.join(__path__[0], "cpu_variants")):
    # In a checkout, kernels/ and cpu_variants/ stand beside src/. The wheel moves them inside the package.
    __path__.append(_os.path.dirname(_os.path.dirname(__path__[0])))

from ._base.interrupts import defer_interrupts as _defer_interrupts
from ._hardware.numpy_guard import require_usable_numpy as _require_usable_numpy

# A limit may be set before any operator is used, so the controller is registered now.
from ._runtimes import threadpoolctl_controller as _threadpoolctl_controller  # noqa: F401

# The names in __init__.pyi load on first use, so that importing anylane cannot die inside NumPy on an old CPU.
_load, _, _names = _lazy_loader.attach_stub(__name__, __file__)
_SUBMODULES = ("cv2", "debug", "extend", "onnx", "testing")
_NEED_NUMPY = ("DeviceTensor", "Spec", "to_device")  # The packages of the other such names check for themselves.

__all__ = [name for name in _names if name not in _SUBMODULES]


def __getattr__(name: str) -> object:
    if name not in _names:
        from ._base.suggestions import did_you_mean

        hint = "" if name.startswith("_") else did_you_mean(name, __all__)
        raise AttributeError(f"module 'anylane' has no attribute {name!r}" + (hint and f": {hint}"))
    with _defer_interrupts():
        if name in _NEED_NUMPY:
            _require_usable_numpy()
        globals()[name] = value = _load(name)
    return value


def __dir__() -> list[str]:
    return [*_names, "__version__"]
