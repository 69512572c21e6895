"""Names a kernel's object file after everything that decides its content, without importing numba.

That is its source and its helpers', the constants that they see, its parameter types, the variant, the compiler's own
source and the OS. Paths, file times, the CPU's model and the versions of Python and numba play no part.
"""

import dis
import functools
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from ... import _IMPORTED
from ..._storage import cache
from ...cpu_variants.runtime import abi
from ...cpu_variants.variants import Variant


class Fingerprint(NamedTuple):
    key: str
    sources: dict[str, str]  # the digest of each module that went into it


def fingerprint(
    function: Any, parameters: Sequence[abi.Parameter] | None, variant: Variant, system: str
) -> Fingerprint:
    """`system` is as in `sys.platform`."""
    kinds = "C" if parameters is None else repr([_spell(parameter) for parameter in parameters])
    seen: dict[Any, int] = {}
    key = cache.digest(system, repr(variant), _compiler(), kinds, *_ingredients(function, seen))
    sources = {each.__module__: digest for each in seen if (digest := _source(each.__code__.co_filename))}
    own = {f"the record of {variant.name}": cache.digest(repr(variant)), "anylane's compiler": _compiler()}
    return Fingerprint(key, own | sources)


def _spell(parameter: abi.Parameter) -> object:
    if isinstance(parameter, abi.Record):
        return dict(zip(parameter.cls._fields, map(_spell, parameter.fields)))  # type: ignore[attr-defined]
    return tuple(parameter)


def _attributes(code: CodeType, name: str) -> set[tuple[str, ...]]:
    """What the code takes from the module of that name: `("sqrt",)` for `np.sqrt`, and () if it is used by itself."""
    chains: list[list[str]] = []
    following = False
    for instruction in dis.get_instructions(code):
        if following and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chains[-1].append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            following = instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and instruction.argval == name
            chains += [[]] * following
    return set(map(tuple, chains))


def _ingredients(value: Any, seen: dict[Any, int]) -> Iterator[str]:
    value = getattr(value, "py_func", value)
    if isinstance(value, ModuleType):
        yield value.__name__
        return
    if not isinstance(value, FunctionType):
        yield f"{value.__name__}{getattr(value, '_fields', '')}" if isinstance(value, type) else repr(value)
        return
    if value in seen:
        yield f"function {seen[value]}"
        return
    seen[value] = len(seen)
    code = value.__code__
    yield f"{_source(code.co_filename) or _bytecode(code)}:{code.co_firstlineno}:{code.co_name}"
    if value.__module__ in _VERB_MODULES:
        return
    reached = dict(zip(code.co_freevars, (cell.cell_contents for cell in value.__closure__ or ())))
    reached |= {name: value.__globals__[name] for name in code.co_names if name in value.__globals__}
    for name in sorted(reached):
        yield name
        for chain in sorted(_attributes(code, name)) if isinstance(reached[name], ModuleType) else [()]:
            yield from chain
            yield from _ingredients(functools.reduce(_taken, chain, reached[name]), seen)


def _taken(owner: Any, name: str) -> Any:
    return getattr(owner, name, None) if isinstance(owner, ModuleType) else owner


_VERB_MODULES = {"anylane.cpu_variants.simd.ops", "anylane.cpu_variants.runtime.atomics"}


def _source(path: str) -> str | None:
    try:
        status = os.stat(path)
        if _IMPORTED < status.st_mtime <= time.time():  # the running code may be older than this file
            return None
        return _digest_file(path, status.st_mtime_ns, status.st_size)
    except OSError:
        return None


@functools.cache
def _digest_file(path: str, modified: int, size: int) -> str:
    with open(path, "rb") as file:
        return cache.digest(file.read().replace(b"\r\n", b"\n"))


def _bytecode(code: CodeType) -> str:
    """For a function with no source file, as in a frozen application, or whose file has just been edited."""
    constants = [_bytecode(item) if isinstance(item, CodeType) else repr(item) for item in code.co_consts]
    return cache.digest(code.co_code, repr(code.co_names), *constants)


@functools.cache
def _compiler() -> str:
    from ... import __version__

    files = [Path(abi.__file__), *sorted((Path(abi.__file__).parents[1] / "compiler").rglob("*.py"))]
    return cache.digest(*(_source(str(file)) or __version__ for file in files))
