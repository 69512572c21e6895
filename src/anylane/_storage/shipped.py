"""The kernels that a release wheel holds: a bundle for each system and variant, opened when it is first needed."""

import functools
import json
import os
import warnings

from . import bundles

FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "precompiled")
SYNTAX_FILE = "syntax.json"

_opened: dict[str, bundles.Bundle | None] = {}


def file_name(system: str, variant: str) -> str:
    return f"{system}-{variant}.bundle"


def has(system: str, variant: str) -> bool:
    return os.path.isfile(os.path.join(FOLDER, file_name(system, variant)))


@functools.cache
def syntax() -> dict[str, str]:
    """Returns the cache's entries for the kernels' sources, with which a first call finds its keys without parsing."""
    try:
        with open(os.path.join(FOLDER, SYNTAX_FILE), "rb") as file:
            return dict(json.load(file))
    except (OSError, ValueError):
        return {}


def _warn(problem: str) -> None:
    warnings.warn(f"{problem}. It is compiled afresh; install anylane again", RuntimeWarning, stacklevel=2)


def _open(system: str, variant: str) -> bundles.Bundle | None:
    path = os.path.join(FOLDER, file_name(system, variant))
    if path not in _opened:
        try:
            _opened[path] = bundles.Bundle(path) if has(system, variant) else None
        except bundles.Unreadable as problem:
            _opened[path] = None
            _warn(f"anylane cannot take a kernel from {path}: {problem}")
    return _opened[path]


def find(key: str, system: str, variant: str) -> bytes | None:
    """Returns the object file of a cache key, if it was shipped.

    Each bundle also has the scheduler, which is the baseline variant's, so those that are open come first.
    """
    holders = (each for each in list(_opened.values()) if each and key in each.entries_by_key)
    bundle = next(holders, None) or _open(system, variant)
    if not bundle or key not in bundle.entries_by_key:
        return None
    code = bundle.code(entry := bundle.entries_by_key[key])
    if code is None:
        _warn(f"in {bundle.label}, {entry} is damaged")
    return code
