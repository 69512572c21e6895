"""The disk cache: one checksummed file per entry, written atomically, shared by any number of processes.

An entry is `_HEADER`, the SHA-256 of its name and content, then the content. With the name under the checksum, a file
that was swapped for another fails like one that was cut short. Anything that fails is a miss.
"""

import contextlib
import hashlib
import os
import warnings

_HEADER = b"anylane cache 1\n"
_warned = False


def digest(*parts: str | bytes) -> str:
    """A name for content that depends on exactly these parts."""
    state = hashlib.sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        state.update(b"%d:%b" % (len(data), data))
    return state.hexdigest()[:32]


def file_name(text: str) -> str:
    """As much of a user's text as is safe in an entry's name."""
    return "".join(c if c.isascii() and c.isalnum() else "_" for c in text[:60])


def directory() -> str | None:
    """Where entries live. There is no fallback to a shared temporary folder, because entries are code."""
    if chosen := os.environ.get("ANYLANE_CACHE_DIR"):
        return os.path.abspath(os.path.expanduser(chosen))
    import platformdirs

    try:
        path = platformdirs.user_cache_dir("anylane", appauthor=False)
    except (KeyError, OSError, RuntimeError):
        return None
    return path if os.path.isabs(path) else None


def _prefix(name: str, content: bytes) -> bytes:
    return _HEADER + hashlib.sha256(name.encode() + b"\0" + content).digest()


def read(name: str) -> bytes | None:
    folder = directory()
    if folder is None:
        return None
    try:
        with open(os.path.join(folder, name), "rb") as file:
            prefix, content = file.read(len(_HEADER) + 32), file.read()
    except OSError:
        return None
    return content if prefix == _prefix(name, content) else None


def write(name: str, content: bytes) -> None:
    """Stores an entry if it can. If not, it warns, once in a process."""
    folder = directory()
    if folder is None:
        _warn("there is no home folder")
        return
    path = os.path.join(folder, name)
    partial = f"{path}.{os.urandom(8).hex()}.tmp"
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(partial, "xb") as file:
            file.write(_prefix(name, content) + content)
        os.replace(partial, path)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.remove(partial)
        if read(name) is None:  # on Windows, replacing fails while another process reads the same entry
            _warn(f"{folder}: {error.strerror}")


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
