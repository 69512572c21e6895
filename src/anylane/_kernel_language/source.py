"""Finds the syntax trees of a kernel and its helpers, and the outer variables that they use."""

import ast
import builtins
import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from .values import Refusal

Definition = ast.FunctionDef | ast.Lambda

MISSING = object()


@functools.lru_cache(32)
def _definitions_in(text: str) -> dict[tuple[int, str], list[Definition]]:
    found: dict[tuple[int, str], list[Definition]] = {}
    with contextlib.suppress(SyntaxError):  # The file has been edited since it was imported.
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, Definition):
                line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
                found.setdefault((line, getattr(node, "name", "<lambda>")), []).append(node)
    return found


def outer_variable(function: FunctionType, name: str) -> Any:
    """Returns what a name that is not local stands for in a function, or `MISSING`."""
    if name in function.__code__.co_freevars and function.__closure__:
        with contextlib.suppress(ValueError):
            return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
        return MISSING
    return function.__globals__.get(name, getattr(builtins, name, MISSING))


def plain_function(thing: Any) -> FunctionType | None:
    """Returns the Python function behind a helper, which its author may have given to `numba.njit`."""
    function = getattr(thing, "py_func", thing)
    return function if isinstance(function, FunctionType) else None


class Sources:
    """The source of one kernel. Each file is read once, so that editing it later changes nothing."""

    def __init__(self, kernel: FunctionType) -> None:
        self._kernel = kernel
        self._texts: dict[str, str] = {}
        self._definitions: dict[FunctionType, tuple[str, Definition]] = {}  # each with its file

    def definition(self, function: FunctionType) -> Definition:
        if function not in self._definitions:
            code = function.__code__
            if code.co_filename not in self._texts:
                with contextlib.suppress(OSError):
                    self._texts[code.co_filename] = "".join(inspect.findsource(function)[0])
            found = _definitions_in(self._texts.get(code.co_filename, "")).get((code.co_firstlineno, code.co_name), [])
            if len(found) > 1:
                raise Refusal("two lambdas on one line cannot be told apart: give each its own line")
            if not found:
                raise Refusal(f"the source of {code.co_name} cannot be read: define it in a file or in a notebook")
            self._definitions[function] = code.co_filename, found[0]
        return self._definitions[function][1]

    def file(self, function: FunctionType) -> str:
        """Returns where a function was written. Unpickling may have replaced the name in its code."""
        return self._definitions[function][0]

    def __getstate__(self) -> dict[str, Any]:
        """Keeps the functions that the kernel may call, since the file may not exist where it is unpickled."""
        pending, seen = [self._kernel], set()
        while pending:
            if (function := pending.pop()) not in seen:
                seen.add(function)
                with contextlib.suppress(Refusal):
                    self.definition(function)
                    pending += _helpers_of(function)
        definitions = {function: found for function, found in self._definitions.items() if function in seen}
        return {"_kernel": self._kernel, "_texts": {}, "_definitions": definitions}


def _helpers_of(function: FunctionType) -> Iterator[FunctionType]:
    for name in (*function.__code__.co_names, *function.__code__.co_freevars):
        helper = plain_function(outer_variable(function, name))
        if helper and not helper.__module__.startswith("anylane."):
            yield helper


class Watched:
    """The outer variables that translations have read, so that a change to one is noticed."""

    def __init__(self) -> None:
        self._tests: dict[tuple[Any, str], Callable[[], bool]] = {}

    def read(self, owner: FunctionType | ModuleType, name: str) -> Any:
        def current() -> Any:
            return getattr(owner, name, MISSING) if isinstance(owner, ModuleType) else outer_variable(owner, name)

        value = current()
        if isinstance(value, np.ndarray):
            content = value.tobytes() if value.nbytes <= 2**23 else None  # A larger one is refused.
            self._tests[owner, name] = lambda: current() is value and value.tobytes() == content
        elif isinstance(value, list):
            items = repr(value)
            self._tests[owner, name] = lambda: current() is value and repr(value) == items
        elif not isinstance(value, ModuleType) and (plain_function(value) or not callable(value)):
            self._tests[owner, name] = lambda: current() is value
        return value

    def has_changed(self) -> bool:
        return not all(test() for test in tuple(self._tests.values()))
