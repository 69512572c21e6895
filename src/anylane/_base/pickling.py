"""Pickling for objects that hold machine code."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import locks


class LazyPickle:
    """Pickles as a factory, not as machine code. It is rebuilt on first use, so a Dask scheduler never compiles."""

    _remake: Callable[[], Any]

    def __getstate__(self) -> dict[str, Any]:
        return {"_remake": self._remake}

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            state = vars(self)
            if name.startswith("_") and not name.startswith("__") and "_remake" in state:
                with locks.setup:
                    if len(state) == 1:
                        state.update(vars(self._remake()) | state)
                if name in state:
                    return state[name]
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


def pickle_as(instance: LazyPickle, factory: Callable[[], Any]) -> None:
    """Sets the function that stands for an instance in a pickle, and rebuilds it."""
    instance._remake = factory
