"""Finds an OpenCL kernel's accesses outside its buffers, on the real device, by the bytes that surround them.

That shows a write nearby, and a read whose value reaches the result.
"""

import subprocess
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.errors import ResourceError, TargetUnavailable
from .._core.declaration import Declaration
from .._core.lowering import input_positions, lower
from .._hardware import child
from .._runtimes.opencl._import import cl
from .._runtimes.opencl.builder import OpenCLBuilder
from .._runtimes.opencl.device import Device, open_device
from .child_job import child_job

_GUARD_BYTES = 1 << 20  # There are this many on each side of a buffer. Every device can start a sub-buffer there.
_FIRST_FILL, _SECOND_FILL = 0x4B, 0xC6  # As floats, these are large and differ in sign.
_STARTED, _VERDICT = "anylane: started", "anylane: verdict: "


class _GuardedDevice(Device):
    """A device on which each buffer is the middle of a larger one."""

    def __init__(self, real: Device, fill: int) -> None:
        super().__init__(real.info, real.queue)
        self._fill = fill
        self._surroundings: list[tuple[Any, int]] = []

    def _take(self, size: int) -> Any:
        content = np.full(size + 2 * _GUARD_BYTES, self._fill, np.uint8)
        content[_GUARD_BYTES:-_GUARD_BYTES] = 0
        whole = cl.Buffer(self.context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=content)
        self._surroundings.append((whole, size))
        return whole.get_sub_region(_GUARD_BYTES, size)

    def are_guards_intact(self) -> bool:
        for whole, size in self._surroundings:
            self.copy(content := np.empty(size + 2 * _GUARD_BYTES, np.uint8), whole, len(content))
            if (content[:_GUARD_BYTES] != self._fill).any() or (content[-_GUARD_BYTES:] != self._fill).any():
                return False
        return True


def _probe(declaration: Declaration, target: str, inputs: Sequence[Any]) -> str | None:
    arrays, results = [array for array in inputs if array is not None], []
    # Each fill comes twice, since a kernel with atomics may differ from run to run without any fault.
    for fill in (_FIRST_FILL, _SECOND_FILL) * 2:
        device = _GuardedDevice(open_device(target), fill)
        program = lower(declaration, OpenCLBuilder(target, device), input_positions(inputs), arrays, None)
        results.append([result.tobytes() for result in program.run(list(arrays), None)])
        if not device.are_guards_intact():
            return "a kernel writes outside an array"
        if len(results) == 2 and results[0] == results[1]:
            return None
    return "a kernel reads outside an array, and its result shows it" if results[:2] == results[2:] else None


def _probe_and_print(declaration: Declaration, target: str, inputs: Sequence[Any]) -> None:
    open_device(target)
    print(_STARTED, flush=True)
    try:
        verdict = _probe(declaration, target, inputs)
    except ResourceError as error:  # A GPU reports a wild access as a failure of the device.
        verdict = f"a kernel may reach outside an array: {error}"
    print(f"\n{_VERDICT}{verdict or ''}", flush=True)


def find_overrun(declaration: Declaration, target: str, inputs: Sequence[Any]) -> str | None:
    """Says whether an operator's OpenCL kernels reach outside a buffer. They run in a child, if one can start."""
    try:
        if child.can_start():
            # A user's own queue does not exist in a child.
            with child_job(_probe_and_print, declaration, target.partition("@")[0], list(inputs)) as (command, _):
                ended = subprocess.run(command, capture_output=True, errors="replace")
            if _VERDICT in ended.stdout:
                return ended.stdout.rpartition(_VERDICT)[2].partition("\n")[0] or None
            if _STARTED in ended.stdout and ended.returncode != 1:  # That is the status after a Python exception.
                return f"a kernel crashed with status {ended.returncode}, as it would far outside an array"
    except TargetUnavailable:
        pass
    return _probe(declaration, target, inputs)
