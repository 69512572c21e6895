"""Stands in for `cv2`."""

import functools
import importlib
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from .library import Library
from .tally import Tally

_SETTINGS = ("cv2.setNumThreads", "cv2.ocl.setUseOpenCL")  # which the real library must get too

# OpenCV 4 gives these results other shapes or conventions, and its vectors come back as columns.
_OTHER_IN_VERSION_4 = {"calcHist", "divide", "findNonZero", "HoughLines", "HoughLinesP", "minAreaRect", "CV_MAKETYPE"}
_VECTOR_MODULES = ("arithmetic", "statistics")
_OTHER_CONSTANTS_IN_VERSION_4 = re.compile(r"CV_\w+C[2-4]")
_UNSTABLE_CONSTANTS = re.compile(r"SOLVEPNP_.*|CALIB_.*|COLOR_COLORCVT_MAX")  # which change even in a minor release
_VERSION_4_REASON = "OpenCV 4 is installed, and its result differs from OpenCV 5's"


def _adapters(module: str = "cv2") -> ModuleType:
    return importlib.import_module(f"anylane.{module}")


class OpenCV(Library):
    name = "cv2"
    submodules = ("dnn", "ocl", "typing")

    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._attributes: dict[str, dict[str, Any]] = {}
        self._settings: dict[str, tuple[Any, Any]] = {}

    def unavailable(self, message: str) -> Exception:
        error: Exception = _adapters("cv2._adapter").Refused(message)
        return error

    @functools.cached_property
    def _version(self) -> str:
        """The release of OpenCV that the program sees: the one that it can fall back to, if there is one."""
        spec = None if self.why_no_fallback() else self.real_spec()
        if spec is None:
            return _adapters().__version__
        stated = Path(os.path.dirname(spec.origin or ""), "version.py")
        found = stated.is_file() and re.search(r'opencv_version = "(\d+\.\d+\.\d+)', stated.read_text("utf-8"))
        return found[1] if found else "4.0.0"  # Linux distributions' builds have no such file.

    @property
    def _is_version_4(self) -> bool:
        return int(self._version.partition(".")[0]) < 5

    def attributes(self, module: str) -> dict[str, Any]:
        if module not in self._attributes:
            self._attributes[module] = self._make_attributes(module)
        return self._attributes[module]

    def _make_attributes(self, module: str) -> dict[str, Any]:
        source = _adapters(module)
        if module == "cv2.typing":
            return {name: value for name, value in vars(source).items() if name[0].isupper()}
        attributes = {name: getattr(source, name) for name in source.__all__ if name not in self.submodules}
        for name, value in attributes.items():
            if hasattr(value, "__wrapped__"):
                attributes[name] = self._served(module, name, value)
        if module == "cv2":
            attributes |= self._clahe_attributes() | {"__version__": self._version}
            if self._version != _adapters().__version__:
                attributes = {k: v for k, v in attributes.items() if not _UNSTABLE_CONSTANTS.fullmatch(k)}
            if self._is_version_4:
                return {k: v for k, v in attributes.items() if not _OTHER_CONSTANTS_IN_VERSION_4.fullmatch(k)}
        return attributes

    def _forward(self, path: str, reason: str, find: Callable[[], Any], args: Any, named: Any) -> Any:
        if problem := self.why_no_fallback():
            raise self.unavailable(f"{reason} ({problem})")
        return self.tally.forward(path, reason.removeprefix(f"{path}: "), find(), *args, **named)

    def _served(self, module: str, name: str, adapter: Any) -> Callable[..., Any]:
        """Returns a function that calls an adapter, or the real function if the adapter refuses the call."""
        path, find = f"{module}.{name}", functools.partial(self.real, module, name)
        call = self._counted(path, adapter, lambda *_: find())
        if path in _SETTINGS:
            call = self._remembered(path, call)
        elif self._is_version_4:
            call = self._as_in_version_4(path, adapter, call, find)
        functools.update_wrapper(call, adapter)
        call.__module__ = module  # It is pickled by that name.
        return call

    def _counted(self, path: str, adapter: Any, find: Callable[..., Any]) -> Callable[..., Any]:
        served, record, error, clock = self.tally.served, self.tally.record, _adapters().error, time.perf_counter_ns

        def call(*args: Any, **named: Any) -> Any:
            start = clock() if record else 0
            try:
                result = adapter(*args, **named)
            except error as refusal:
                reason = str(refusal)
            else:
                served[path] += 1
                if record:
                    record(path, "", clock() - start)
                return result
            return self._forward(path, reason, functools.partial(find, *args[:1]), args, named)

        return call

    def _remembered(self, path: str, call: Callable[..., Any]) -> Callable[..., Any]:
        def set_both(*args: Any, **named: Any) -> None:
            call(*args, **named)
            self._settings[path] = args, named
            if self.is_loaded:
                self._apply_settings()

        return set_both

    def _apply_settings(self) -> None:
        for path, (args, named) in self._settings.items():
            self.real(*path.rsplit(".", 1))(*args, **named)

    def _as_in_version_4(self, path: str, adapter: Any, call: Callable[..., Any], find: Any) -> Callable[..., Any]:
        always = adapter.__name__ in _OTHER_IN_VERSION_4
        if not always and not adapter.__wrapped__.__module__.endswith(_VECTOR_MODULES):
            return call

        def choose(*args: Any, **named: Any) -> Any:
            images = [each.ndim for each in (*args[:2], *named.values()) if hasattr(each, "ndim")]
            if always or max(images, default=0) == 1:
                return self._forward(path, _VERSION_4_REASON, find, args, named)
            return call(*args, **named)

        return choose

    def _clahe_attributes(self) -> dict[str, Any]:
        own: Any = _adapters().CLAHE

        def find_real(clahe: Any) -> Callable[..., Any]:
            real = self.real("cv2", "createCLAHE")(clahe.getClipLimit(), clahe.getTilesGridSize())
            return lambda _, *args, **named: real.apply(*args, **named)

        def create(*args: Any, **named: Any) -> Any:
            made = _adapters().createCLAHE(*args, **named)
            return counted(made.getClipLimit(), made.getTilesGridSize())

        members = {"apply": self._counted("cv2.CLAHE.apply", own.apply, find_real), "__module__": "cv2"}
        counted = type("CLAHE", (own,), members)
        creator = functools.wraps(_adapters().createCLAHE)(create)
        return {"CLAHE": counted, "createCLAHE": self._served("cv2", "createCLAHE", creator)}

    def adopt(self) -> None:
        # An except clause looks only at an error's real bases.
        self.real("cv2", "error").__bases__ = (_adapters().error,)
        self._apply_settings()

    def missing_attribute(self, module: str, name: str) -> Any:
        """A program may name a function without the real library, and without a fallback a class too."""
        from . import opencv_names

        if module == "cv2" and not self._is_version_4:
            if name in opencv_names.FUNCTIONS:
                return vars(sys.modules[module]).setdefault(name, self.forwarder(module, name))
            if name in opencv_names.CLASSES and self.why_no_fallback():
                return self._placeholder(name)
        return super().missing_attribute(module, name)

    @functools.cache  # noqa: B019  (There is one library, for the life of the process.)
    def _placeholder(self, name: str) -> type:
        """Returns a class for annotations and isinstance, which has no instances."""

        def refuse(*args: Any, **named: Any) -> None:
            raise self.unavailable(f"anylane does not serve cv2.{name}, and {self.why_no_fallback()}")

        return type(name, (), {"__new__": refuse, "create": staticmethod(refuse), "__module__": "cv2"})

    def known_names(self, module: str) -> list[str]:
        from . import opencv_names

        return opencv_names.FUNCTIONS + opencv_names.CLASSES if module == "cv2" and not self._is_version_4 else []
