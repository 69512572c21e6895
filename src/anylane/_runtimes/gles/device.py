"""The OpenGL ES device. A context belongs to one thread, so it gets one of its own, which any other may call on."""

import collections
import ctypes
import itertools
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

import numpy as np

from ..._base import locks
from ..._base.errors import CompileError, ResourceError, TargetUnavailable
from ..._hardware import egl, gles
from ..gpu import device as gpu
from ..gpu.tensor import DeviceTensor

_IDLE_BYTES = 256 << 20  # that the pool may hold


_Result = TypeVar("_Result")


class Buffer:
    """A shader storage buffer. It returns to the pool when it is dropped, which may happen on any thread."""

    def __init__(self, name: int, size: int) -> None:
        self.int_ptr, self.size = name, size


class Device(gpu.Device):
    group_limit, max_group_sizes, operations_at_once = 128, (128, 128, 64), 2**28  # the least that the standard allows

    def __init__(self, info: gles.DeviceInfo) -> None:
        super().__init__()
        self.info, self.name, self._owner = info, info.name, os.getpid()
        self._in_use: dict[weakref.ref[Buffer], tuple[int, int]] = {}  # each one's size and name
        self._dropped: collections.deque[weakref.ref[Buffer]] = collections.deque()
        self._idle: dict[int, list[int]] = collections.defaultdict(list)
        self._idle_bytes = 0
        self._programs: dict[str, int] = {}
        self._jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="anylane-gles", daemon=True).start()
        self._run_on_gl_thread(self._open)

    def _open(self) -> None:
        try:
            display = next(itertools.islice(egl.displays(), self.info.display, None), None)
            self._context = context = egl.Context(display)
        except egl.Unusable as why:
            raise TargetUnavailable(f"target 'gles' is unavailable: {why}") from None
        self.gl = context.gl
        self._largest_buffer = min(context.limit(self.gl.GL_MAX_SHADER_STORAGE_BLOCK_SIZE), 2**31 - 2**20)
        self._staging = self._new_name()  # for results, since a driver moves a buffer that is mapped to host memory

    def _new_name(self) -> int:
        self.gl.glGenBuffers(1, names := (ctypes.c_uint * 1)())
        return names[0]

    def _serve(self) -> None:
        while True:
            self._run_job(*self._jobs.get())

    def _run_job(self, future: Future[Any], job: Callable[[], Any]) -> None:
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)

    def _run_on_gl_thread(self, job: Callable[[], _Result]) -> _Result:
        if os.getpid() != self._owner:
            raise TargetUnavailable(
                "target 'gles' is unavailable: this process was forked after it was used, and a driver does not "
                "survive that. Start processes with 'spawn', or use the cpu target in them"
            )
        self._jobs.put((future := Future[_Result](), job))
        try:
            return future.result()
        except egl.gl_error() as error:
            why = (
                "it has no memory left"
                if getattr(error, "err", 0) == self.gl.GL_OUT_OF_MEMORY
                else " ".join(str(error).split())
            )
            raise ResourceError(f"the OpenGL ES device {self.name} failed: {why[:300]}") from None

    def allocate(self, size: int) -> Buffer:
        if size > self._largest_buffer:
            raise ResourceError(f"{self.name} takes at most {self._largest_buffer} bytes in one array, not {size}")
        return self._run_on_gl_thread(lambda: self._allocate(max(size + -size % 16, 16)))  # shaders see whole words

    def _allocate(self, size: int) -> Buffer:
        gl = self.gl
        while self._dropped:
            bytes_held, name = self._in_use.pop(self._dropped.popleft())
            self._idle[bytes_held].append(name)
            self._idle_bytes += bytes_held
        if self._idle.get(size):
            self._idle_bytes -= size
            return self._track(self._idle[size].pop(), size)
        if self._idle_bytes > _IDLE_BYTES:
            self._delete([name for names in self._idle.values() for name in names])
            self._idle.clear()
            self._idle_bytes = 0
        name = self._new_name()
        try:
            gl.glBindBuffer(gl.GL_COPY_WRITE_BUFFER, name)
            gl.glBufferData(gl.GL_COPY_WRITE_BUFFER, size, None, gl.GL_DYNAMIC_COPY)
        except egl.gl_error():
            self._delete([name])
            raise
        return self._track(name, size)

    def _track(self, name: int, size: int) -> Buffer:
        """Wraps a buffer's name, and notes when it is dropped. A Python callback there could swallow Ctrl-C."""
        buffer = Buffer(name, size)
        self._in_use[weakref.ref(buffer, self._dropped.append)] = size, name
        return buffer

    def _delete(self, names: list[int]) -> None:
        self.gl.glDeleteBuffers(len(names), (ctypes.c_uint * len(names))(*names))

    def copy(self, to: Any, source: Any, size: int) -> None:
        if size:
            self._run_on_gl_thread(lambda: self._copy(to, source, size))

    def _copy(self, to: Any, source: Any, size: int) -> None:
        gl, read, write = self.gl, self.gl.GL_COPY_READ_BUFFER, self.gl.GL_COPY_WRITE_BUFFER
        gl.glFinish()  # NVIDIA's copies overtake shaders that still use the buffer
        gl.glBindBuffer(write, to.int_ptr if isinstance(to, Buffer) else self._staging)
        if isinstance(source, np.ndarray):
            gl.glBufferSubData(write, 0, size, ctypes.c_void_p(source.ctypes.data))
            return
        if not isinstance(to, Buffer):
            gl.glBufferData(write, size, None, gl.GL_STREAM_READ)
        gl.glBindBuffer(read, source.int_ptr)
        gl.glCopyBufferSubData(read, write, 0, 0, size)
        if not isinstance(to, Buffer):
            if not (address := gl.glMapBufferRange(write, 0, size, gl.GL_MAP_READ_BIT)):
                raise ResourceError(f"the OpenGL ES device {self.name} could not hand back {size} bytes")
            ctypes.memmove(to.ctypes.data, address, size)
            if not gl.glUnmapBuffer(write):
                raise ResourceError(f"the OpenGL ES device {self.name} lost a result")

    def program(self, name: str, source: str) -> int:
        """Returns a linked shader. None is cached on disk, since drivers do that themselves."""
        if source not in self._programs:
            self._programs[source] = self._run_on_gl_thread(lambda: self._link(name, source))
        return self._programs[source]

    def _link(self, name: str, source: str) -> int:
        gl, log = self.gl, ctypes.create_string_buffer(4096)
        text = (ctypes.c_char_p * 1)(source.encode())
        program = int(
            gl.glCreateShaderProgramv(
                gl.GL_COMPUTE_SHADER, 1, ctypes.cast(text, ctypes.POINTER(ctypes.POINTER(ctypes.c_char)))
            )
        )
        gl.glGetProgramiv(program, gl.GL_LINK_STATUS, status := (ctypes.c_int * 1)())
        if not status[0]:
            # PyOpenGL's own wrapper of this call takes other arguments in some of its releases.
            getattr(gl.glGetProgramInfoLog, "baseFunction", gl.glGetProgramInfoLog)(program, len(log), None, log)
            gl.glDeleteProgram(program)
            raise CompileError(f"{name} did not build for {self.name}: {log.value.decode(errors='replace')}")
        return program

    def execute(self, commands: Sequence[gpu.Command], tensors: list[DeviceTensor]) -> None:
        self._run_on_gl_thread(lambda: [command(self.gl, tensors) for command in commands])

    def measure(self, commands: Sequence[gpu.Command], tensors: list[DeviceTensor]) -> list[float]:
        def seconds(command: gpu.Command) -> float:
            self.gl.glFinish()
            start = time.perf_counter()
            command(self.gl, tensors)
            self.gl.glFinish()
            return time.perf_counter() - start

        return self._run_on_gl_thread(lambda: list(map(seconds, commands)))

    def finish(self) -> None:
        self._run_on_gl_thread(lambda: self.gl.glFinish())


_device: Device | None = None


def open_context() -> Device:
    """Returns the device, opening it on first use. The target has been resolved."""
    global _device
    with locks.setup:
        if _device is None and (info := gles.listing().device):
            _device = Device(info)
    assert _device
    return _device
