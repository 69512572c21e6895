"""Walks the tuples, lists and records that hold symbolic values."""

from collections.abc import Callable, Sequence
from typing import Any

Parts = tuple[Callable[..., Any], Sequence[Any]]  # a function, and the arguments from which it rebuilds the value


def make_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def make_list(*items: Any) -> list[Any]:
    return list(items)


def _make_dict(*items: tuple[Any, Any]) -> dict[Any, Any]:
    return dict(items)


def decompose(value: Any) -> Parts | None:
    """Returns a container's parts, or None for anything else. A class takes part by defining `__symbolic_parts__`."""
    kind = type(value)
    if kind is tuple:
        return make_tuple, value
    if kind is list:
        return make_list, value
    if kind is dict:
        return _make_dict, list(value.items())
    if issubclass(kind, tuple):
        return kind, value
    parts: Parts | None = value.__symbolic_parts__() if hasattr(kind, "__symbolic_parts__") else None
    return parts


def contains(value: Any, kind: type) -> bool:
    """Whether a value is of exactly this type, or is a container with such a value at any depth."""
    own = type(value)
    if own is kind:
        return True
    if own is int or own is str or own is float or not (parts := decompose(value)):
        return False
    return any(contains(part, kind) for part in parts[1] if type(part) is not int)


def substitute(value: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    """Returns a value with everything of exactly this type replaced. A container that has none is not copied."""
    if type(value) is kind:
        return replace(value)
    if not (parts := decompose(value)):
        return value
    rebuild, old = parts
    new = [part if type(part) is int else substitute(part, kind, replace) for part in old]
    return value if all(a is b for a, b in zip(old, new)) else rebuild(*new)
