"""The `sitecustomize` of each emulated Python. It keeps children emulated, and records an illegal instruction.

It runs before the user's program, so it imports little, and nothing of anylane.
"""

import _thread
import faulthandler
import marshal
import os
import sys
from types import FrameType

# These are paths in the run's folder.
LAUNCHER = "bin/python"
SIGNAL_LOG = "signals"  # For each SIGILL, the start of its siginfo_t, with the process's id in place of si_errno.
RECORD = "process-{pid}"

SIGINFO_FORMAT = "iiiP"  # si_signo, si_errno, si_code, si_addr
LONGEST_INSTRUCTION = 15  # bytes
_SIGILL, _SA_SIGINFO, _SA_NODEFER = 4, 4, 0x40000000
_READ_WRITE_EXECUTE, _PRIVATE_ANONYMOUS, _PAGE = 7, 0x22, 4096


def _trampoline(log_path: int, handler: int) -> bytes:
    """Returns machine code that appends to the signal log, and then calls a handler. Both are given by address.

    A handler in Python needs the GIL, whose holder may be waiting for the very thread that faulted. The log is
    written without it, so that the supervisor learns of the fault even then.
    """
    return bytes.fromhex(
        "4989f0"  # mov r8, rsi: the siginfo_t
        "b827000000 0f05"  # getpid()
        "41894004"  # mov [r8 + 4], eax
        f"48bf{log_path.to_bytes(8, 'little').hex()} be01040000 b802000000 0f05"  # open(log_path, O_WRONLY | O_APPEND)
        "89c7 4c89c6 ba18000000 b801000000 0f05"  # write(eax, r8, 24)
        "4883e4f0"  # and rsp, -16: qemu 7.2 leaves a handler's stack misaligned
        f"48b8{handler.to_bytes(8, 'little').hex()} ffd0 0f0b"  # call handler, which never returns
    )


def _stack(frame: FrameType | None) -> list[tuple[str, int, str]]:
    """Returns each call's file, line and function, innermost last."""
    calls = []
    while frame:
        calls.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return calls[::-1]


def _record_illegal_instructions(folder: str) -> None:
    import ctypes
    from ctypes import c_char_p, c_int, c_long, c_size_t, c_void_p

    class SignalInfo(ctypes.Structure):
        _fields_ = (("number", c_int), ("pid", c_int), ("code", c_int), ("address", c_size_t))

    class SignalAction(ctypes.Structure):
        _fields_ = (("handler", c_void_p), ("mask", c_long * 16), ("flags", c_int), ("restorer", c_void_p))

    class SymbolInfo(ctypes.Structure):
        _fields_ = (("file", c_char_p), ("base", c_void_p), ("symbol", c_char_p), ("address", c_void_p))

    libc, first_fault, main_thread = ctypes.PyDLL(None), _thread.allocate_lock(), _thread.get_ident()
    sigaction, dladdr, mmap = libc.sigaction, libc.dladdr, libc.mmap
    mmap.restype, mmap.argtypes = c_void_p, (c_void_p, c_size_t, c_int, c_int, c_int, c_long)

    @ctypes.CFUNCTYPE(None, c_int, ctypes.POINTER(SignalInfo))
    def handler(_: int, info: "ctypes._Pointer[SignalInfo]") -> None:
        first_fault.acquire()  # Other threads that fault wait here for the end.
        try:
            # A native thread has no Python frames, so it is put down to what the main thread is doing.
            stack = _stack(sys._getframe().f_back or sys._current_frames().get(main_thread))
            symbol, code = SymbolInfo(), b""
            if info[0].code > 0:  # Otherwise the signal was sent, and has no address.
                dladdr(c_void_p(info[0].address), ctypes.byref(symbol))
                code = ctypes.string_at(info[0].address, LONGEST_INSTRUCTION)
            path = os.path.join(folder, RECORD.format(pid=os.getpid()))
            binary = symbol.file and os.path.realpath(symbol.file)
            with open(f"{path}.part", "wb") as file:
                marshal.dump((binary, symbol.symbol, code, stack), file)
            os.rename(f"{path}.part", path)
        finally:
            sigaction(_SIGILL, ctypes.byref(SignalAction()), None)
            os.kill(os.getpid(), _SIGILL)

    log_path = ctypes.create_string_buffer(os.fsencode(os.path.join(folder, SIGNAL_LOG)))
    for needed_until_exit in (handler, log_path):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(needed_until_exit))
    code = _trampoline(ctypes.addressof(log_path), ctypes.cast(handler, c_void_p).value or 0)
    page = mmap(None, _PAGE, _READ_WRITE_EXECUTE, _PRIVATE_ANONYMOUS, -1, 0)
    ctypes.memmove(page, code, len(code))
    sigaction(_SIGILL, ctypes.byref(SignalAction(handler=page, flags=_SA_SIGINFO | _SA_NODEFER)), None)


def _leave_the_path(startup: str) -> None:
    sys.path[:] = [entry for entry in sys.path if entry != startup]
    if others := [entry for entry in os.environ.pop("PYTHONPATH").split(os.pathsep) if entry != startup]:
        os.environ["PYTHONPATH"] = os.pathsep.join(others)


def _import_the_real_sitecustomize() -> None:
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


def _start() -> None:
    startup = os.path.dirname(__file__)
    folder = os.path.dirname(startup)
    sys.executable = os.path.join(folder, LAUNCHER)
    _leave_the_path(startup)
    # This gives other crashes a traceback. It comes first, so that enabling it again, as pytest does, changes nothing.
    faulthandler.enable(2)
    try:
        _record_illegal_instructions(folder)
    finally:
        _import_the_real_sitecustomize()


if __name__ == "sitecustomize":
    _start()
