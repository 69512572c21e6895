"""Vision and neural-network operators that run fast, and give the same pixels, on any CPU and on OpenCL.

>>> import anylane as al, numpy as np
>>> al.resize(np.array([[0, 12]], np.uint8), (1, 4))
array([[ 0,  3,  9, 12]], dtype=uint8)
"""

import importlib as _importlib
import os as _os
import typing as _typing

from ._errors import CompileError, Error, ResourceError, TargetUnavailable, ValidationError

if _typing.TYPE_CHECKING:
    from ._operators.geometry.remap import remap
    from ._operators.geometry.resize import resize
    from ._operators.linear.gemm import gemm
    from ._operators.plan import Plan
    from ._runtimes.devices import to_device
    from ._runtimes.opencl.tensor import DeviceTensor
    from ._runtimes.spec import Spec
    from ._runtimes.targets import current_target, targets, use
    from ._runtimes.threads import get_num_threads, set_num_threads

__version__ = "0.1.0"

__all__ = [
    "CompileError",
    "DeviceTensor",
    "Error",
    "Plan",
    "ResourceError",
    "Spec",
    "TargetUnavailable",
    "ValidationError",
    "current_target",
    "gemm",
    "get_num_threads",
    "remap",
    "resize",
    "set_num_threads",
    "targets",
    "to_device",
    "use",
]

# Names load on first use, so that importing anylane cannot die inside NumPy on an old CPU.
_HOMES = {
    "remap": "_operators.geometry.remap",
    "resize": "_operators.geometry.resize",
    "gemm": "_operators.linear.gemm",
    "Plan": "_operators.plan",
    "to_device": "_runtimes.devices",
    "DeviceTensor": "_runtimes.opencl.tensor",
    "Spec": "_runtimes.spec",
    **dict.fromkeys(("current_target", "targets", "use"), "_runtimes.targets"),
    **dict.fromkeys(("get_num_threads", "set_num_threads"), "_runtimes.threads"),
}

if not _os.path.isdir(_os.path.join(__path__[0], "cpu_variants")):
    # In a checkout, kernels/ and cpu_variants/ stand beside src/. The wheel moves them inside the package.
    __path__.append(_os.path.dirname(_os.path.dirname(__path__[0])))

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'anylane' has no attribute {name!r}")
        globals()[name] = value = getattr(_importlib.import_module(f".{_HOMES[name]}", __name__), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
