"""The builder into which operators are lowered for OpenGL ES."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from ..base import KernelInfo
from ..gpu.builder import DeviceBuilder
from ..gpu.tensor import DeviceTensor
from ..operand import Operand
from ..per_backend import PerBackend, R
from . import preamble
from .device import Buffer, Device

Defines = Mapping[str, str | int]


@dataclass(frozen=True)
class Dispatch:
    program: int
    block: Buffer  # of uniforms
    buffers: list[Buffer | int]  # a number is a position among the run's arrays
    sub_launches: list[tuple[tuple[int, ...], list[int]]]  # the first work-item, and how many groups

    def __call__(self, gl: Any, tensors: list[DeviceTensor]) -> None:
        gl.glUseProgram(self.program)
        gl.glBindBufferBase(gl.GL_UNIFORM_BUFFER, 0, self.block.int_ptr)
        for binding, location in enumerate(self.buffers):
            buffer = tensors[location]._buffer if isinstance(location, int) else location
            gl.glBindBufferBase(gl.GL_SHADER_STORAGE_BUFFER, binding, buffer.int_ptr)
        for first, groups in self.sub_launches:
            gl.glUniform3i(0, *first)
            gl.glDispatchCompute(*groups)
            gl.glMemoryBarrier(gl.GL_SHADER_STORAGE_BARRIER_BIT | gl.GL_BUFFER_UPDATE_BARRIER_BIT)
            # Or the driver could join the pieces again. And NVIDIA's moves buffers without waiting for unflushed work.
            gl.glFlush()


class GlesBuilder(DeviceBuilder):
    max_groups = (65535, 65535, 65535)
    device: Device

    def select(self, functions: PerBackend[..., R]) -> Callable[..., R] | None:
        return functions.gles

    def dispatch(
        self,
        file: str,
        defines: Defines,
        grid: Sequence[int],
        steps: int,
        group: tuple[int, int] = (8, 8),
        /,
        **arguments: Any,
    ) -> None:
        """Adds a shader over three axes, whose loops each turn at most `steps` times in all.

        The grid is rounded up to whole groups. `preamble` says what the arguments become.
        """
        name = PurePosixPath(file).stem
        self.device.require_steps(self.target, name, steps)
        source, values = preamble.shader(file, defines, group, arguments)
        self.device.copy(block := self.device.allocate(len(values)), np.frombuffer(values, np.uint8), len(values))
        buffers = [self.locate(each) for each in arguments.values() if isinstance(each, Operand)]
        group_sizes = (*group, 1)
        sub_launches = [
            (first, [count // group_size for count, group_size in zip(size, group_sizes)])
            for first, size in self.split_launch(grid, group_sizes, 8 * steps + 8)
        ]
        self.commands.append(Dispatch(self.device.program(name, source), block, buffers, sub_launches))
        self.kernels.append(KernelInfo(name, self.target, group))

    def dispatch_per_element(self, file: str, defines: Defines, out: Operand, steps: int, /, **arguments: Any) -> None:
        """Adds a shader that defines `result_at`, and ends by including common/per_element.glsl."""
        each = max(4 // out.dtype.itemsize, 1)
        is_dense = out.is_dense(len(out.shape)) and out.offset % each == 0
        grid, flags = (-(-out.size // each), 1, 1), {"count": out.size, "is_dense": is_dense}
        self.dispatch(
            file,
            defines,
            grid,
            each * (steps + 2),
            (64, 1),
            dst=out,
            **flags,
            **arguments,
        )
