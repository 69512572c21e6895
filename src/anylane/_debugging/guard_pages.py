"""Finds a compiled CPU kernel's accesses outside its arrays, by running it among guard pages in a forked child."""

import contextlib
import ctypes
import faulthandler
import mmap
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.errors import ResourceError
from .._core.declaration import Declaration
from .._core.lowering import input_positions, lower
from .._runtimes.base import Program
from .._runtimes.cpu.builder import CpuBuilder
from .._runtimes.operand import Constant, Operand, Temporary

_GUARD_BYTES = 16 << 20  # There are this many on each side of an array, so that a stray row lands in them too.
_PROT_NONE = 0


def _guarded_copy(data: np.ndarray, at_end: bool) -> np.ndarray:
    """Returns a copy of some bytes between two guards. It touches the one after it, or else the one before."""
    size = -(-len(data) // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * _GUARD_BYTES, access=mmap.ACCESS_COPY), np.uint8)
    for guard in (0, _GUARD_BYTES + size):
        address = ctypes.c_void_p(memory.ctypes.data + guard)
        if ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(_GUARD_BYTES), _PROT_NONE):
            raise ResourceError("the system refused to make a guard page")
    start = _GUARD_BYTES + (size - len(data) if at_end else 0)
    memory[start : start + len(data)] = data
    return memory[start : start + len(data)]


class _GuardedBuilder(CpuBuilder):
    """A builder for one thread, whose kernels get a guarded copy of each array, table, temporary and scratch."""

    def __init__(self, target: str, arrays: Sequence[np.ndarray], at_end: bool) -> None:
        super().__init__(target)
        self.threads, self.reuses_memory = 1, False
        self._arrays, self._at_end = arrays, at_end
        self._addresses: dict[object, int] = {}  # by buffer

    def scratch(self, count: int, dtype: Any) -> Any:
        return Operand.of_constant(Constant(np.zeros(count, dtype)))

    def finish(self) -> Program:
        self.run_checks.clear()  # They would read the workspace, which no kernel has written.
        return super().finish()

    def _locate(self, buffer: int | Constant | Temporary) -> tuple[int, int]:
        if buffer not in self._addresses:
            if isinstance(buffer, Temporary):
                data = np.zeros(buffer.size, np.uint8)
            else:
                data = buffer.array if isinstance(buffer, Constant) else self._arrays[buffer]
            self.owned.append(copy := _guarded_copy(data.reshape(-1).view(np.uint8), self._at_end))
            self._addresses[buffer] = copy.ctypes.data
        return 0, self._addresses[buffer]


def _is_fatal(work: Callable[[], object]) -> bool:
    """Whether a forked child dies of doing some work. A pipe tells, since a program may ignore SIGCHLD."""
    assert sys.platform != "win32"
    import resource

    reading, writing = os.pipe()
    with open(reading, "rb", 0) as answer:
        with open(writing, "wb", 0) as reply, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # The child needs none of the other threads.
            child = os.fork()
            if not child:
                try:
                    faulthandler.disable()
                    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                    work()
                finally:
                    reply.write(b"alive")
                    os._exit(0)
        try:
            return not answer.read(1)
        except BaseException:  # After Ctrl-C, the child must not run on.
            os.kill(child, signal.SIGKILL)
            raise
        finally:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(child, 0)


def _faults(declaration: Declaration, target: str, inputs: Sequence[Any], at_end: bool) -> bool:
    arrays = [np.array(each, each.dtype.newbyteorder("="), order="C") for each in inputs if each is not None]
    outs = [np.zeros(spec.shape, spec.dtype) for spec in declaration.outputs]
    build = _GuardedBuilder(target, [*arrays, *outs], at_end)
    program = lower(declaration, build, input_positions(inputs), arrays, outs)
    return _is_fatal(lambda: program.run(arrays, outs))


def find_overrun(declaration: Declaration, target: str, inputs: Sequence[Any]) -> str | None:
    """Says whether an operator's CPU kernels reach outside an array. It needs `os.fork`."""
    if any(_faults(declaration, target, inputs, at_end) for at_end in (True, False)):
        return "a kernel reads or writes outside an array"
    return None
