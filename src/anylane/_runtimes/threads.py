"""How many threads CPU operators may use."""

import contextvars
import operator
import os

from .._base.errors import ValidationError
from .._hardware import cores

MAX_THREADS = 1024

_chosen: int | None = None
_default: int | None = None
# A session that has a count of its own sets this while it runs.
thread_override = contextvars.ContextVar("anylane threads", default=0)


def _check_count(source: str, count: object, number: int) -> int:
    if not 1 <= number <= MAX_THREADS:
        raise ValidationError(f"{source}: expected a whole number from 1 to {MAX_THREADS}, got {count!r}")
    return number


def set_num_threads(count: int | None) -> None:
    """Sets the most threads that one CPU operator may use, for the whole process. None restores the default.

    The default is ANYLANE_NUM_THREADS, or else the cores that affinity and any container quota allow.
    """
    global _chosen, _default
    if count is None:
        _chosen = _default = None
    else:
        number = operator.index(count) if hasattr(count, "__index__") and not isinstance(count, bool) else 0
        _chosen = _check_count("set_num_threads: count", count, number)


def get_num_threads() -> int:
    """Returns the most threads that one CPU operator may use. Small jobs use fewer."""
    global _default
    if count := thread_override.get() or _chosen:
        return count
    if _default is None:
        if text := os.environ.get("ANYLANE_NUM_THREADS", "").strip():
            _default = _check_count("ANYLANE_NUM_THREADS", text, int(text) if text.isdecimal() else 0)
        else:
            _default = min(cores.available(), MAX_THREADS)
    return _default


def _forget_default() -> None:
    global _default
    _default = None  # a forked worker often pins itself to one core


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_default)
