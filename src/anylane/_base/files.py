"""Reading users' text, and writing their files."""

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import IO, Any


def read_text(path: Any, max_bytes: int) -> str:
    """Reads a text file in whichever encoding it was saved. Raises `ValueError` if it is too large, or is not text."""
    import chardet

    with open(path, "rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise ValueError(f"it is over {max_bytes >> 20} MiB")
    return data.decode(chardet.detect(data, max_bytes=max_bytes)["encoding"] or "utf-8")


@contextlib.contextmanager
def replacing(path: Any, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Opens a file that takes the place of `path` whole, or not at all. A symbolic link is followed.

    An existing file's owner and permissions carry over. A new one gets `mode`, less the umask. At no time can more
    people read the new content than can read the finished file.
    """
    final = os.path.realpath(path)
    partial = os.path.join(os.path.dirname(final), f".anylane-{os.urandom(8).hex()}.tmp")
    existing = os.stat(final) if os.path.exists(final) else None
    try:
        with open(partial, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600 if existing else mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if existing:
            _copy_access(existing, partial)
        os.replace(partial, final)
    finally:
        with contextlib.suppress(OSError):
            os.remove(partial)


def _copy_access(original: os.stat_result, path: str) -> None:
    mode = stat.S_IMODE(original.st_mode) & 0o777
    if hasattr(os, "chown"):
        with contextlib.suppress(OSError):  # only root may give a file away
            os.chown(path, original.st_uid, -1)
        with contextlib.suppress(OSError):
            os.chown(path, -1, original.st_gid)
        if os.stat(path).st_gid != original.st_gid:  # the group's rights were meant for other people
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    os.chmod(path, mode)
