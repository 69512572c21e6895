"""The disk cache: one checksummed file per entry, written atomically, shared by any number of processes.

An entry is `_HEADER`, the SHA-256 of its name and content, then the content. With the name under the checksum, a file
that was swapped for another fails like one that was cut short. Anything that fails is a miss. When the folder outgrows
its limit, the entries that have gone longest unused are removed.

Entries are machine code, so only their user can read or write them, and one that anybody else could have written is a
miss. The folder may hold other files too: only those that start with the header are ever counted or removed.
"""

import contextlib
import hashlib
import os
import re
import stat
import time
import warnings
from collections.abc import Iterable
from typing import NamedTuple

_HEADER = b"anylane cache 1\n"
KINDS = ("cpu", "opencl", "auto", "hardware", "syntax")  # its folders
DEFAULT_LIMIT = 512  # megabytes

_OUR_FILE = re.compile(r"(\w*-)?[0-9a-f]{32}(\.[0-9a-f]{16}\.tmp)?")
_NO_LINKS_OR_WAITING = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
_HOUR = 3600
_warned = False
_bytes_until_trim = 0.0  # bytes that this process may write before it looks at the folder's size again


class Entry(NamedTuple):
    used: float
    path: str
    size: int
    group: str  # as in "cpu/avx2"


def digest(*parts: str | bytes) -> str:
    """Returns a name that depends on exactly these parts."""
    state = hashlib.sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        state.update(b"%d:%b" % (len(data), data))
    return state.hexdigest()[:32]


def file_name(text: str) -> str:
    """Returns as much of a user's text as is safe in an entry's name."""
    return "".join(c if c.isascii() and c.isalnum() else "_" for c in text[:60])


def directory() -> str | None:
    """Returns the cache's folder, or None. A shared temporary folder is no fallback, because entries are code."""
    if chosen := os.environ.get("ANYLANE_CACHE_DIR"):
        return os.path.abspath(os.path.expanduser(chosen))
    import platformdirs

    try:
        path = platformdirs.user_cache_dir("anylane", appauthor=False)
    except (KeyError, OSError, RuntimeError):
        return None
    return path if os.path.isabs(path) else None


def limit() -> int:
    """Returns the cache's size limit in bytes."""
    text = os.environ.get("ANYLANE_CACHE_LIMIT", "").strip()
    if text and not (text.isdecimal() and len(text) < 13):
        message = f"ANYLANE_CACHE_LIMIT: expected a whole number of megabytes, got {text!r}; using {DEFAULT_LIMIT}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        text = ""
    return int(text or DEFAULT_LIMIT) * 10**6


def checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + b"\0" + content).digest()


def _prefix(name: str, content: bytes) -> bytes:
    return _HEADER + checksum(name, content)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags | _NO_LINKS_OR_WAITING, 0o600)


def _is_trusted(status: os.stat_result) -> bool:
    """Whether it is a plain file that only this user or root can have written. Windows' user folders are private."""
    if not hasattr(os, "geteuid"):
        return True
    others_may_write = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return stat.S_ISREG(status.st_mode) and status.st_uid in (os.geteuid(), 0) and not others_may_write


def _make_private_folder(path: str) -> None:
    """Makes a folder and its parents. `os.makedirs` would give the mode only to the last."""
    if not os.path.isdir(path) and (parent := os.path.dirname(path)) != path:
        _make_private_folder(parent)
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)


def _is_entry(path: str) -> bool:
    with open(path, "rb", opener=_open_private) as file:
        start = file.read(len(_HEADER))
    return start == _HEADER or (path.endswith(".tmp") and not start)  # a writer may have been killed at once


def read(name: str) -> bytes | None:
    folder = directory()
    if folder is None:
        return None
    try:
        with open(os.path.join(folder, name), "rb", opener=_open_private) as file:
            if not _is_trusted(status := os.fstat(file.fileno())):
                return None
            prefix, content = file.read(len(_HEADER) + 32), file.read()
    except OSError:
        return None
    if status.st_mtime < time.time() - _HOUR:
        with contextlib.suppress(OSError):
            os.utime(file.name)
    return content if prefix == _prefix(name, content) else None


def write(name: str, content: bytes, warn: bool = True) -> None:
    """Stores an entry if it can. If not, and `warn` is set, it warns, once in a process."""
    global _bytes_until_trim
    folder = directory()
    if folder is None:
        if warn:
            _warn("there is no home folder")
        return
    path = os.path.join(folder, name)
    partial = f"{path}.{os.urandom(8).hex()}.tmp"
    try:
        _make_private_folder(os.path.dirname(path))
        with open(partial, "xb", opener=_open_private) as file:
            file.write(_prefix(name, content) + content)
        os.replace(partial, path)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.remove(partial)
        if warn and read(name) is None:  # on Windows, replacing fails while another process reads the same entry
            _warn(f"{folder}: {error.strerror}")
    _bytes_until_trim -= len(content) + len(_HEADER) + 32
    if _bytes_until_trim < 0:
        _bytes_until_trim = _trim(limit())


def entries() -> list[Entry]:
    """Returns the cache's entries, the least recently used first."""
    folder, found = directory(), []
    for kind in KINDS if folder else ():
        for parent, _, names in os.walk(os.path.join(str(folder), kind)):
            group = os.path.relpath(parent, folder).replace(os.sep, "/")
            for name in filter(_OUR_FILE.fullmatch, names):
                with contextlib.suppress(OSError):  # another process may be replacing it
                    status = os.lstat(path := os.path.join(parent, name))
                    if stat.S_ISREG(status.st_mode) and _is_entry(path):
                        found.append(Entry(status.st_mtime, path, status.st_size, group))
    return sorted(found)


def remove(unwanted: Iterable[Entry]) -> list[OSError]:
    failures = []
    for entry in unwanted:
        try:
            os.remove(entry.path)
        except FileNotFoundError:
            continue
        except OSError as error:
            failures.append(error)
    return failures


def _trim(max_bytes: int) -> float:
    """Evicts entries until an eighth of the limit is free, and returns that size.

    Files that a killed writer left go too.
    """
    headroom, kept, unwanted = max_bytes / 8, 0, []
    for entry in reversed(entries()):
        is_partial = entry.path.endswith(".tmp")
        kept += 0 if is_partial else entry.size
        if entry.used < time.time() - _HOUR if is_partial else kept > max_bytes - headroom:
            unwanted.append(entry)
    remove(unwanted)
    return headroom


def _warn(reason: str) -> None:
    global _warned
    if not _warned:
        _warned = True
        warnings.warn(
            f"anylane cannot write its cache ({reason}), so each process compiles its kernels again. "
            "Set ANYLANE_CACHE_DIR to a writable folder.",
            RuntimeWarning,
            stacklevel=2,
        )
