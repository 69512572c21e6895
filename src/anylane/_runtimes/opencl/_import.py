"""Imports pyopencl."""

import importlib
import os
import warnings
from typing import Any

from ..._base.interrupts import defer_interrupts


def _import_pyopencl() -> Any:
    """Imports pyopencl, with its cache turned off if it could not write that. It would raise otherwise."""
    try:
        import platformdirs

        folder = platformdirs.user_cache_dir("pytools")
        if os.path.isabs(folder):
            os.makedirs(folder, 0o700, exist_ok=True)  # it holds code
        writable = os.access(folder, os.W_OK)
    except (KeyError, OSError, RuntimeError):
        writable = False
    if not writable:
        os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    with warnings.catch_warnings(), defer_interrupts():
        warnings.simplefilter("ignore")
        importlib.import_module("pyopencl.tools")
        return importlib.import_module("pyopencl")


cl = _import_pyopencl()
