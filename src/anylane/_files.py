"""Writing users' files."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from typing import IO, Any


@contextlib.contextmanager
def replacing(path: Any) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` whole, or not at all. It follows a link, and keeps permissions."""
    final = os.path.realpath(path)
    partial = os.path.join(os.path.dirname(final), f".anylane-{os.urandom(8).hex()}.tmp")
    try:
        with open(partial, "x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if os.path.exists(final):
            shutil.copymode(final, partial)
        os.replace(partial, final)
    finally:
        with contextlib.suppress(OSError):
            os.remove(partial)
