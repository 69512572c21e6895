"""The report of `anylane accelerate --report`.

Each process keeps its rows in a file of its own, which it maps into memory. They are then complete even if a worker is
killed. The first process prints them all as it exits.
"""

import atexit
import collections
import contextlib
import mmap
import os
import shutil
import struct
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

_TOTALS = struct.Struct("=qq")  # calls and nanoseconds
_ROW = struct.Struct("=qq96s400s")  # those, the name, and the reason for forwarding
_MAX_ROWS, _MAX_REASONS = 4096, 3  # for a process, and for a name
_OTHER_REASONS = "other reasons"


class _Rows:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._memory: mmap.mmap | None = None
        self._offsets: dict[tuple[str, str], int] = {}
        self._reasons, self._lock = collections.Counter[str](), threading.Lock()

    def _open(self) -> mmap.mmap:
        try:
            with open(tempfile.mkstemp(".rows", dir=self._folder)[0], "r+b") as file:
                file.truncate(_MAX_ROWS * _ROW.size)
                return mmap.mmap(file.fileno(), 0)
        except FileNotFoundError:  # This process has outlived the report.
            return mmap.mmap(-1, _MAX_ROWS * _ROW.size)

    def record(self, name: str, reason: str, nanoseconds: int) -> None:
        with self._lock:
            self._memory = memory = self._memory or self._open()
            if (name, reason) not in self._offsets and reason:
                self._reasons[name] += 1
                reason = reason if self._reasons[name] <= _MAX_REASONS else _OTHER_REASONS
            if (offset := self._offsets.get((name, reason))) is None:
                if len(self._offsets) == _MAX_ROWS:
                    return
                offset = self._offsets[name, reason] = len(self._offsets) * _ROW.size
                _ROW.pack_into(memory, offset, 0, 0, name.encode(), reason.encode(errors="replace"))
            calls, total = _TOTALS.unpack_from(memory, offset)
            _TOTALS.pack_into(memory, offset, calls + 1, total + nanoseconds)


def _text(field: bytes) -> str:
    return "".join(c if c.isprintable() else " " for c in field.rstrip(b"\0").decode(errors="ignore"))


def _lines(folder: str) -> Iterator[str]:
    calls, times = collections.Counter[tuple[str, str]](), collections.Counter[tuple[str, str]]()
    for path in Path(folder).glob("*.rows"):
        for count, nanoseconds, name, reason in _ROW.iter_unpack(path.read_bytes()):
            if count:
                calls[key := (_text(name), _text(reason))] += count
                times[key] += nanoseconds
    served = sum(count for (_, reason), count in calls.items() if not reason)
    yield f"anylane served {served} of {calls.total()} calls."
    width = max((len(name) for name, _ in calls), default=0)
    for title, is_forwarded in (("Served", False), ("Forwarded", True)):
        if rows := [key for key, _ in times.most_common() if bool(key[1]) == is_forwarded]:
            yield f"\n{title:<{width}} {'Calls':>9} {'ms':>10}" + ("  Reason" if is_forwarded else "")
            yield from (
                f"{key[0]:<{width}} {calls[key]:>9} {times[key] / 1e6:>10.1f}  {key[1]}".rstrip() for key in rows
            )


def _print_report(folder: str, process: int) -> None:
    if os.getpid() == process:
        with contextlib.suppress(OSError, ValueError, AttributeError):  # The program may have closed its streams.
            sys.stdout.flush()
        with contextlib.suppress(OSError, ValueError):
            print(*_lines(folder), sep="\n", file=sys.__stderr__)
        shutil.rmtree(folder, ignore_errors=True)


def start_recording(folder: str) -> Callable[[str, str, int], None]:
    with contextlib.suppress(FileExistsError):
        os.mkdir(os.path.join(folder, "first"))
        atexit.register(_print_report, folder, os.getpid())
    return _Rows(folder).record
