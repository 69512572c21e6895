"""Explains an illegal instruction, from what `guest_startup.py` left in the run's folder."""

import contextlib
import marshal
import os
import signal
import struct
from pathlib import Path
from typing import NamedTuple

from .._diagnosis import scan
from .guest_startup import LONGEST_INSTRUCTION, RECORD, SIGINFO_FORMAT, SIGNAL_LOG

_TRACEBACK_SECONDS = 5.0


class Call(NamedTuple):
    file: str
    line: int
    function: str


class IllegalInstruction(NamedTuple):
    """What is not known is None or empty."""

    binary: str | None = None  # Code that was generated at run time has none.
    symbol: str | None = None
    instruction: str | None = None
    features: tuple[str, ...] = ()
    stack: tuple[Call, ...] = ()  # innermost last


def has_occurred(folder: Path) -> bool:
    return (folder / SIGNAL_LOG).stat().st_size > 0


def _inspect_stuck_process(pid: int, address: int) -> tuple[str | None, bytes]:
    """Returns the binary and the code at an address, and then aborts the process, which prints its threads' stacks."""
    import psutil

    binary, code = None, b""
    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        if process not in psutil.Process().children(recursive=True):
            return None, b""
        for mapping in process.memory_maps(grouped=False):
            start, end = (int(bound, 16) for bound in mapping.addr.split("-"))
            if start <= address < end and os.path.isfile(mapping.path):
                binary = mapping.path
        with contextlib.suppress(OSError), open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            code = os.pread(memory.fileno(), LONGEST_INSTRUCTION, address)
        process.send_signal(signal.SIGABRT)
        process.wait(_TRACEBACK_SECONDS)
    return binary, code


def explain_first(folder: Path) -> IllegalInstruction:
    """Call this before the program's processes are ended, since one that is stuck has to be read from outside."""
    _, pid, _, address = struct.unpack_from(SIGINFO_FORMAT, (folder / SIGNAL_LOG).read_bytes())
    if (record := folder / RECORD.format(pid=pid)).exists():
        binary, symbol, code, stack = marshal.loads(record.read_bytes())
    else:
        (binary, code), symbol, stack = _inspect_stuck_process(pid, address), None, []
    instruction, features = scan.decode_instruction(code, address) if code else (None, ())
    calls = tuple(Call(*call) for call in stack if not call[0].startswith("<frozen "))
    return IllegalInstruction(
        binary and os.fsdecode(binary), symbol and os.fsdecode(symbol), instruction, features, calls
    )
