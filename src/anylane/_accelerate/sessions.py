"""The sessions of an accelerated program. Each runs on anylane, or else on the real ONNX Runtime."""

import enum
import functools
from collections.abc import Callable
from typing import Any

from .. import onnx
from .._base.errors import ValidationError
from ..onnx._errors import NoSuchFile, NotSupported

library: Any = None  # the `OnnxRuntime`, which sets this as it imports the module

_SESSION = "onnxruntime.InferenceSession"
_RUNS = ("run", "run_with_iobinding", "run_with_ort_values")


def _real(name: str) -> Any:
    return library.real("onnxruntime", name)


def _require_fallback(refusal: Exception) -> None:
    if problem := library.why_no_fallback():
        raise type(refusal)(f"{refusal} ({problem})") from None


def _to_real(value: Any) -> Any:
    """Returns an argument as the real library takes it."""
    if isinstance(value, _RealObject):
        return value.wrapped
    if isinstance(value, SessionOptions):
        return value._as_real()
    if isinstance(value, enum.Enum) and type(value).__module__.startswith("anylane."):
        return getattr(_real(type(value).__name__), value.name)
    if isinstance(value, onnx.OrtValue):
        return _real("OrtValue").ortvalue_from_numpy(value.numpy())
    if isinstance(value, onnx.RunOptions):
        options = _real("RunOptions")()
        options.terminate, options.logid = value.terminate, value.logid
        return options
    if type(value) is dict:
        return {key: _to_real(each) for key, each in value.items()}
    return type(value)(map(_to_real, value)) if type(value) in (list, tuple) else value


def _call_real(function: Callable[..., Any], *args: Any, **named: Any) -> Any:
    try:
        result = function(*_to_real(args), **_to_real(named))
    except Exception as error:
        if own := library.own_error(error):
            raise own from error
        raise
    return _RealObject(result) if type(result).__name__ == "IOBinding" else result


class _RealObject:
    """One of the real library's objects, whose methods take anylane's options and values."""

    def __init__(self, wrapped: Any) -> None:
        self.wrapped = wrapped

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.wrapped, name)
        return functools.partial(_call_real, value) if callable(value) else value


def _recorded(name: str) -> Callable[..., None]:
    def method(self: "SessionOptions", *args: Any) -> None:
        self._record(name, *args)

    return method


class SessionOptions(onnx.SessionOptions):
    """ONNX Runtime's options. A setting that anylane refuses sends the session to the real library."""

    __module__ = "onnxruntime"

    def __init__(self) -> None:
        self._calls: list[tuple[str, tuple[Any, ...]]] = []  # to be made again on the real library's options
        self._kept: list[Any] = []
        self._refusal, self._is_nested = "", False
        super().__init__()

    def _record(self, method: str, *args: Any) -> None:
        was_nested, self._is_nested = self._is_nested, True
        try:
            if not hasattr(onnx.SessionOptions, method):
                raise ValidationError(f"SessionOptions: {method} is not supported")
            getattr(onnx.SessionOptions, method)(self, *args)
        except ValidationError as refusal:
            _require_fallback(refusal)
            self._refusal = str(refusal)
            vars(self).update([args] if method == "__setattr__" else [])
        finally:
            self._is_nested = was_nested
        if not was_nested:
            self._calls.append((method, args))

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            vars(self)[name] = value
        else:
            self._record("__setattr__", name, value)

    add_initializer = _recorded("add_initializer")
    add_external_initializers = _recorded("add_external_initializers")
    add_free_dimension_override_by_name = _recorded("add_free_dimension_override_by_name")
    add_free_dimension_override_by_denotation = _recorded("add_free_dimension_override_by_denotation")
    add_session_config_entry = _recorded("add_session_config_entry")
    register_custom_ops_library = _recorded("register_custom_ops_library")

    def _as_real(self) -> Any:
        options = _real("SessionOptions")()
        for method, args in self._calls:
            self._kept.append(converted := _to_real(args))  # The real options only point at an initializer.
            getattr(options, method)(*converted)
        return options


class InferenceSession:
    """ONNX Runtime's session. It has the methods of whichever library runs its model."""

    __module__ = "onnxruntime"

    def __init__(self, path_or_bytes: Any, sess_options: Any = None, *args: Any, **named: Any) -> None:
        self._arguments, self._reason = ((path_or_bytes, sess_options, *args), named), ""
        try:
            if reason := getattr(sess_options, "_refusal", None):
                raise NotSupported(reason)
            self._session: Any = library.tally.serve(
                _SESSION, onnx.InferenceSession, path_or_bytes, sess_options, *args, **named
            )
        except NoSuchFile:
            raise
        except ValidationError as refusal:
            self._move_to_real(refusal)
        except TypeError as refusal:  # The real one takes more arguments.
            self._move_to_real(NotSupported(f"InferenceSession: {refusal}"))

    def _move_to_real(self, refusal: Exception) -> None:
        _require_fallback(refusal)
        (args, named), create = self._arguments, _real("InferenceSession")
        self._session = _RealObject(library.tally.forward(_SESSION, str(refusal), _call_real, create, *args, **named))
        self._reason = str(refusal)

    def _run(self, method: str, *args: Any, **named: Any) -> Any:
        name = f"{_SESSION}.{method}"
        if not self._reason:
            try:
                return library.tally.serve(name, getattr(self._session, method), *args, **named)
            except NotSupported as refusal:  # A model with open dimensions is planned at its first run.
                if method == "run_with_iobinding":
                    raise
                self._move_to_real(refusal)
        return library.tally.forward(name, self._reason, getattr(self._session, method), *args, **named)

    def run(self, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        return self._run("run", output_names, input_feed, run_options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_session" not in vars(self):
            raise AttributeError(f"'InferenceSession' object has no attribute {name!r}", name=name)
        if name == "run_async" and not self._reason:
            self._move_to_real(NotSupported("InferenceSession: run_async is not supported"))
        return functools.partial(self._run, name) if name in _RUNS else getattr(self._session, name)
