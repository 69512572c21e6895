"""What makes a function an adapter: OpenCV's error, its reading of None, and its count of threads."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import anylane

from .._base.errors import ValidationError
from .._runtimes.threads import thread_override

_P = ParamSpec("_P")
_R = TypeVar("_R")

al: Any = anylane  # Its operators load on first use.
_threads = 0  # which leaves the count to `anylane.set_num_threads`


class error(Exception):
    """A call was refused, because its arguments are wrong or because anylane cannot give OpenCV's result for them."""

    __module__ = "anylane.cv2"
    __slots__ = ()  # With Exception's own layout, it can become the base of the real library's error.
    code = file = func = line = None

    @property
    def msg(self) -> str:
        return str(self)

    err = msg


class Refused(error, ValidationError):
    """The error that adapters raise. Nothing has been written by then."""


def limit_threads(count: int) -> None:
    """Sets the threads of all adapters. As in OpenCV, that leaves other libraries' work alone, such as ONNX models."""
    global _threads
    _threads = count


def with_thread_limit(function: Callable[..., _R], *args: Any, **named: Any) -> _R:
    token = thread_override.set(_threads)
    try:
        return function(*args, **named)
    finally:
        thread_override.reset(token)


def _with_defaults_for_none(function: Callable[..., Any], args: Any, named: Any) -> dict[str, Any] | None:
    """OpenCV takes None for any optional argument. Returns the call without those, or None if it has none."""
    signature = inspect.signature(function)
    try:
        given = signature.bind(*args, **named).arguments
    except TypeError:
        return None
    defaults = {name: each.default for name, each in signature.parameters.items() if each.default is not each.empty}
    kept = {name: value for name, value in given.items() if value is not None or defaults.get(name) is None}
    return kept if len(kept) < len(given) else None


def adapter(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Decorates a function with OpenCV's signature. The first line of its docstring says which arguments it serves."""
    name = function.__qualname__

    @functools.wraps(function)
    def call(*args: _P.args, **named: _P.kwargs) -> _R:
        try:
            return with_thread_limit(function, *args, **named) if _threads else function(*args, **named)
        except (TypeError, ValueError, OverflowError) as cause:
            if (without_none := _with_defaults_for_none(function, args, named)) is None:
                raise Refused(f"cv2.{name}: {cause}") from None
        retry: Any = call
        return retry(**without_none)

    call.__module__ = "anylane.cv2.dnn" if function.__module__.endswith(".dnn") else "anylane.cv2"
    return call
