"""`accelerate`, and the object that it returns."""

import sys

from .._base.errors import ValidationError
from . import children
from .finder import StandInFinder
from .library import Library
from .onnx_runtime import OnnxRuntime
from .opencv import OpenCV
from .tally import Tally


class Switch:
    """What `accelerate` has done in this process. Its counters are by names such as "cv2.resize".

    served: the calls that ran on anylane.
    forwarded: those that went to a real library. A class of that library counts each time that it is looked up.
    """

    __module__ = "anylane"

    def __init__(self, tally: Tally) -> None:
        self._tally, self.served, self.forwarded = tally, tally.served, tally.forwarded

    @property
    def fallback(self) -> bool:
        """Whether what anylane lacks goes to the real library."""
        return self._tally.allows_fallback


_switch: Switch | None = None


def accelerate(*, fallback: bool = True) -> Switch:
    """From now on, `import cv2` and `import onnxruntime` give anylane's adapters, in child processes too.

    fallback: whether a call, an argument or a model that anylane cannot serve goes to the real library, which is
        imported only then. Without it, or if that library is not installed, such a call raises an error that names it.

    A second call changes only `fallback`, and returns the same object.
    """
    global _switch
    if not isinstance(fallback, bool):
        raise ValidationError(f"accelerate: fallback: expected True or False, got {fallback!r}")
    libraries: list[Library] = []
    if _switch is None:
        _switch = Switch(tally := Tally(children.report_folder()))
        libraries = [OpenCV(tally), OnnxRuntime(tally)]
        sys.meta_path.insert(0, StandInFinder(libraries))
    _switch._tally.allows_fallback = fallback
    children.pass_on(fallback)
    for library in libraries:
        library.replace_if_imported()
    return _switch
