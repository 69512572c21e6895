"""Hands a call to a child Python, where a kernel's crash costs nothing else."""

import contextlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from .._base.errors import TargetUnavailable

_SCRIPT = """
import pickle, sys
sys.path[:] = sys.argv[2:]
with open(sys.argv[1], "rb") as file:
    function, arguments = pickle.load(file)
function(*arguments)
"""


@contextlib.contextmanager
def child_job(function: Callable[..., object], *arguments: Any) -> Iterator[tuple[list[str], str]]:
    """Yields a command that makes this call, and the temporary folder that holds it."""
    import cloudpickle  # Unlike pickle, it carries a declaration that lives in a script or a notebook.

    with tempfile.TemporaryDirectory(prefix="anylane-") as folder:
        job = os.path.join(folder, "job")
        with open(job, "wb") as file:
            try:
                cloudpickle.dump((function, arguments), file)
            except (pickle.PicklingError, TypeError) as error:
                raise TargetUnavailable(f"the operator cannot be sent to a child process: {error}") from error
        yield [sys.executable, "-c", _SCRIPT, job, *map(str, sys.path)], folder
