"""OpenCV's switch for its own use of OpenCL, which concerns only `UMat`. anylane's is `anylane.use`."""

from ._adapter import adapter
from ._arguments import flag as _as_flag

__all__ = ["setUseOpenCL"]


@adapter
def setUseOpenCL(flag: bool) -> None:
    """Changes nothing here, since the adapters take no `UMat`."""
    _as_flag("flag", flag)
