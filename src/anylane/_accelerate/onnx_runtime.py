"""Stands in for `onnxruntime`."""

import functools
import importlib
from typing import Any

from .library import Library

_EXCEPTIONS = "onnxruntime.capi.onnxruntime_pybind11_state"
_CLASSES = "onnxruntime.capi.onnxruntime_inference_collection"


class OnnxRuntime(Library):
    name = "onnxruntime"
    submodules = ("capi", "capi.onnxruntime_pybind11_state", "capi.onnxruntime_inference_collection")

    def unavailable(self, message: str) -> Exception:
        error: Exception = self.attributes(_EXCEPTIONS)["NotImplemented"](message)
        return error

    @functools.cached_property
    def _public(self) -> dict[str, Any]:
        # By name, so that PyInstaller freezes these only for a program that imports anylane.onnx.
        onnx = importlib.import_module("anylane.onnx")
        sessions: Any = importlib.import_module(".sessions", __package__)
        sessions.library = self
        own = {name: getattr(onnx, name) for name in onnx.__all__ if name not in ("backend", "capi")}
        forwarding = {"InferenceSession": sessions.InferenceSession, "SessionOptions": sessions.SessionOptions}
        return own | forwarding | {"__version__": onnx.__version__}

    def attributes(self, module: str) -> dict[str, Any]:
        classes = {name: value for name, value in self._public.items() if isinstance(value, type)}
        if module == _EXCEPTIONS:
            own = importlib.import_module("anylane.onnx.capi.onnxruntime_pybind11_state")
            return classes | {name: getattr(own, name) for name in own.__all__}
        return {self.name: self._public, _CLASSES: classes}.get(module, {})

    def own_error(self, error: Exception) -> Exception | None:
        """Returns anylane's exception of the same name as one of the real library's, which is what programs catch."""
        kind = self.attributes(_EXCEPTIONS).get(type(error).__name__)
        return kind(*error.args) if kind and type(error).__module__ == _EXCEPTIONS else None
