"""The builder into which operators are lowered for an OpenCL device."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._base import symbolic
from ..._storage import cache
from ..base import KernelInfo, flatten_arguments
from ..gpu.builder import DeviceBuilder
from ..gpu.device import Command
from ..gpu.tensor import DeviceTensor
from ..operand import Operand
from ..per_backend import PerBackend, R
from . import binaries, includes, tuning
from ._import import cl
from .device import Device
from .launch import BoundLaunch, Launch, Setter, SharedKernel, set_buffer, set_bytes, set_long, set_packed
from .local_memory import usable_local_bytes

Defines = Mapping[str, str | int]
Setting = TypeVar("Setting", bound=tuple[int, ...])

# What the tuner tries for a kernel that works with any group.
_GROUPS = ((128, 1), (256, 1), (32, 8), (64, 1), (32, 4), (16, 8), (64, 4), (8, 16), (32, 2), (8, 8), (16, 16), (32, 1))
_NARROW_GRID, _NARROW_GROUP = 16, 8  # A grid up to the first width gets work-groups of the second.
# On NVIDIA, the rate at which groups start is the limit for work-items of up to so many operations.
_SHORT_ITEM_OPERATIONS, _GROUP_FOR_SHORT_ITEMS = 64, 256
_SQUARE_GROUP_X = 8
_TENSOR_CORE_CAPABILITY, _TENSOR_CORE_GROUP = 80, 256
_MAX_FILL_BYTES = 2**30  # in one call, for drivers that count them in 32 bits


class Choice(NamedTuple):
    candidates: list[tuple[int, ...]]  # the most promising first
    taken: tuple[int, ...]


class Kernel:
    """A built kernel. Each launch has a kernel object of its own, so that its arguments stay bound."""

    def __init__(self, device: Device, program: Any, name: str, defines_digest: str = "") -> None:
        self.name, self.defines_digest, self.handle = name, defines_digest, cl.Kernel(program, name)
        info = cl.kernel_work_group_info
        self.group_limit = min(device.group_limit, self.handle.get_work_group_info(info.WORK_GROUP_SIZE, device.handle))
        self._fits = self.handle.get_work_group_info(info.LOCAL_MEM_SIZE, device.handle) <= device.local_bytes
        self.min_default_items = 1  # in a work-group
        self.reads_squares = False  # whether it may read across the rows, so that a tall group shares more cache lines
        self._program, self._entry, self._is_launched = program, name, False

    def handle_for_launch(self) -> Any:
        """Returns a kernel object that no other launch has."""
        was_launched, self._is_launched = self._is_launched, True
        return cl.Kernel(self._program, self._entry) if was_launched else self.handle

    def allows(self, group: Sequence[int]) -> bool:
        return bool(self._fits and math.prod(group) <= self.group_limit)


class OpenCLBuilder(DeviceBuilder):
    device: Device
    supports_tracing = True

    def __init__(self, target: str, device: Device) -> None:
        super().__init__(target, device)
        self.settings: tuning.Settings = tuning.read(tuning.path()).get(device.identity, {})
        self.has_tensor_cores = device.nvidia >= _TENSOR_CORE_CAPABILITY and self.allows((_TENSOR_CORE_GROUP, 1))
        self.choices: dict[str, Choice] = {}  # by configuration

    def select(self, functions: PerBackend[..., R]) -> Callable[..., R] | None:
        return functions.opencl

    def _preferences(
        self, name: str, problem: Sequence[Any], candidates: Sequence[Setting], grouped: bool
    ) -> list[Setting]:
        """Returns the candidates with the user's hint first, then the tuned one, then the others in order."""
        hint, tuned = self.work_group if grouped else None, None
        if self.settings:
            look_up = symbolic.per_call(functools.partial(_tuned_setting, self.settings))
            tuned = symbolic.pin(look_up(name, problem))
        return sorted(candidates, key=lambda each: (hint is not None and each[:2] != hint, each != tuned))

    def _record_choice(self, name: str, problem: Sequence[Any], candidates: Sequence[Setting], taken: Setting) -> None:
        self.choices[_configuration_id(name, symbolic.hint(problem))] = Choice(list(dict.fromkeys(candidates)), taken)

    def choose(
        self, name: str, problem: Sequence[Any], candidates: Sequence[Setting], grouped: bool = False
    ) -> Setting:
        """Returns one of several settings that all give a right result. The first is the default.

        `name` and `problem` make the id under which the tuning file stores the choice. If `grouped` is set, each
        setting starts with its work-group size.
        """
        candidates = symbolic.pin(candidates)
        taken = self._preferences(name, problem, candidates, grouped)[0]
        self._record_choice(name, problem, candidates, taken)
        return taken

    def is_large(self, elements: int) -> bool:
        """Whether work of this size takes a kernel's vectorised variant by default. That is slower to compile."""
        return elements >= self.device.family.wide_from

    def choose_vectorized(
        self, name: str, problem: Sequence[Any], elements: int, wide: Iterable[Setting], portable: Setting
    ) -> Setting:
        """Chooses among the settings of a vectorised variant, and the portable one that small work prefers.

        Without tuning, a trace looks no further than the default, so a generator leaves no guards for the others.
        """
        if self._is_traced and not self.settings:
            wide = itertools.islice(wide, 1 if self.is_large(elements) else 0)
        return self.choose(name, problem, [*wide, portable] if self.is_large(elements) else [portable, *wide])

    def kernel(self, file: str, name: str, defines: Defines) -> Kernel:
        """Builds a file in kernels/ with these defines, and returns one of its kernels."""
        defines = symbolic.pin(defines)
        with self.device.failures():
            program = binaries.program(self.device, file, tuple(defines.items()))
            return Kernel(self.device, program, name, cache.digest(repr(defines))[:8])

    def generated_kernel(self, file: str, source: str, entry: str, name: str, defines: Defines) -> Kernel:
        """Builds a file in kernels/ with generated code after it, and returns that code's kernel under a name."""
        with self.device.failures():
            program = binaries.program(self.device, file, tuple(defines.items()), source)
            kernel = Kernel(self.device, program, entry, cache.digest(source)[:8])
        kernel.name = name
        if self.device.nvidia:  # A work-item makes one element, so the rate at which groups start can be the limit.
            kernel.min_default_items = _GROUP_FOR_SHORT_ITEMS
        return kernel

    @property
    def usable_local_bytes(self) -> int:
        return usable_local_bytes(self.device)

    def has_extension(self, name: str) -> bool:
        return name in self.device.handle.extensions.split()

    def grouped_kernel(
        self,
        file: str,
        name: str,
        problem: Sequence[Any],
        candidates: Sequence[Setting],
        defines: Callable[[Setting], Defines],
        checks_local_memory: bool = True,
    ) -> tuple[Kernel, Setting]:
        """Chooses among settings that start with a work-group, and builds for it with GROUP_X and GROUP_Y.

        The last has a group of 1, which every device allows. A caller that has sized local memory itself turns that
        check off.
        """
        allowed = [each for each in symbolic.pin(candidates) if self.allows(each[:2])]
        for setting in self._preferences(name, problem, allowed, True):
            kernel = self.kernel(file, name, {"GROUP_X": setting[0], "GROUP_Y": setting[1], **defines(setting)})
            if kernel.allows(setting[:2]) if checks_local_memory else setting[0] * setting[1] <= kernel.group_limit:
                break
        self._record_choice(name, problem, allowed, setting)
        return kernel, setting

    def launch(
        self,
        kernel: Kernel,
        grid: Sequence[int],
        operations: int,
        *arguments: Any,
        group: Sequence[int] | None = None,
        loop_turns: int | None = None,
        packed: bool = False,
    ) -> None:
        """Adds a launch over three axes, of work-items that each take roughly `operations`.

        The grid is rounded up to whole groups, and may be split by global offsets. An int becomes a `long`, a float a
        `float`, an operand a pointer and a `long` offset in elements, and a NamedTuple its fields.
        `loop_turns` bounds the turns of all a work-item's loops, where `operations` is far more.
        With `packed`, the pointers come first, and all the numbers follow as kernels/common/packed.cl describes.
        """
        self.device.require_steps(self.target, kernel.name, operations if loop_turns is None else loop_turns)
        group = (*(symbolic.pin(group[:2]) if group else self._group(kernel, grid, operations)), 1)
        slots: list[tuple[int, int]] = []
        parameters, values = [], []  # that depend on the shape
        position, numbers = itertools.count(), list[Any]()

        def set_argument(setter: Setter, value: Any) -> None:
            if symbolic.is_symbolic(value):
                parameters.append((next(position), setter))
                values.append(value)
            else:
                setter(handle, next(position), value)

        with self.device.failures():
            handle = kernel.handle_for_launch()
            for argument in flatten_arguments(arguments):
                if isinstance(argument, Operand):
                    if isinstance(location := self.locate(argument), int):
                        slots.append((next(position), location))
                    else:
                        set_argument(set_buffer, location)
                    argument = argument.offset
                setter: Setter = set_long
                if isinstance(argument, float):  # It is rounded while it is bound, in the standard mode.
                    setter, argument = set_bytes, symbolic.per_call(np.float32)(argument)
                if packed:
                    numbers.append(argument)
                else:
                    set_argument(setter, argument)
            if packed:
                set_argument(set_packed, numbers)
        launch = slots, group, self.split_launch(grid, group, operations)
        if parameters:
            shared = SharedKernel(handle, parameters)
            self.commands.append(symbolic.per_call(BoundLaunch)(self.device.queue, shared, values, *launch))
        else:
            self.commands.append(symbolic.per_call(Launch)(self.device.queue, handle, *launch))
        self.kernels.append(KernelInfo(kernel.name, self.target, group[:2]))

    def run_source(
        self,
        source: str,
        name: str,
        global_size: Sequence[int],
        *arguments: Any,
        local_size: Sequence[int] | None = None,
        options: str = "",
    ) -> None:
        """Adds a launch of a user's kernel, exactly as it is. Arguments are checked against its signature."""
        self.run_inlined_source(
            includes.inline_headers(source, options), name, global_size, arguments, local_size, options
        )

    def run_inlined_source(
        self,
        source: str,
        name: str,
        global_size: Sequence[int],
        arguments: Sequence[Any],
        local_size: Sequence[int] | None,
        options: str,
    ) -> None:
        """Does what `run_source` does, for a source whose headers have been read already."""
        from .user_kernel import add_launch

        with self.device.failures():
            add_launch(self, source, name, options, tuple(global_size), local_size and tuple(local_size), arguments)

    def is_writable(self, operand: Operand) -> bool:
        return any(operand.buffer == each.buffer for each in self.writable)

    def copy_command(self, to: Any, source: Any) -> Command:
        """Returns a command that copies between two operands, or between an operand and an image."""
        ends = [self.locate(end) if isinstance(end, Operand) else end for end in (to, source)]
        operand = to if isinstance(to, Operand) else source
        whole = {"offset": 0, "origin": (0, 0), "region": operand.shape[1::-1]}
        extent = {"byte_count": operand.spec.nbytes} if type(to) is type(source) else whole

        def copy(queue: Any, tensors: list[DeviceTensor]) -> None:
            if operand.size:
                cl.enqueue_copy(
                    queue, *(tensors[end]._buffer if isinstance(end, int) else end for end in ends), **extent
                )

        return copy

    def clear(self, operand: Operand) -> None:
        """Adds a command that sets every byte of a dense operand to zero."""
        location, nbytes = self.locate(operand), operand.spec.nbytes

        def fill(queue: Any, tensors: list[DeviceTensor]) -> None:
            buffer = tensors[location]._buffer if isinstance(location, int) else location
            for start in range(0, nbytes, _MAX_FILL_BYTES):
                cl.enqueue_fill_buffer(queue, buffer, np.uint8(0), start, min(nbytes - start, _MAX_FILL_BYTES))

        self.commands.append(fill)

    def bind(self, kernel: Any, parameter: int, operand: Operand, slots: list[tuple[int, int]]) -> None:
        """Sets a kernel's buffer argument now, or notes in `slots` that each run must set it."""
        if isinstance(location := self.locate(operand), int):
            slots.append((parameter, location))
        else:
            kernel.set_arg(parameter, location)

    def _group(self, kernel: Kernel, grid: Sequence[int], operations: int) -> tuple[int, ...]:
        """Chooses a work-group size.

        The default has one of only three shapes, since some drivers compile again for each.
        """
        default_x, default_y = self.device.family.group
        if kernel.reads_squares and default_y > 1:
            default_x, default_y = _SQUARE_GROUP_X, default_x * default_y // _SQUARE_GROUP_X
        max_sizes, items = self.device.max_group_sizes, max(default_x * default_y, kernel.min_default_items)
        if self.device.nvidia and symbolic.hint(operations) <= _SHORT_ITEM_OPERATIONS and grid[1] >= default_y:
            items = max(items, _GROUP_FOR_SHORT_ITEMS)
        total = _floor_power_of_two(min(kernel.group_limit, items))
        if grid[0] <= _NARROW_GRID:
            wanted_x = _NARROW_GROUP
        else:
            wanted_x = total if grid[1] < default_y else default_x
        group_x = min(total, _floor_power_of_two(max_sizes[0]), wanted_x)
        default = group_x, min(total // group_x, _floor_power_of_two(max_sizes[1]))
        # A trace takes all of them without guards, since a tuned one was useful for its own grid.
        useful = [each for each in _GROUPS if symbolic.is_symbolic(grid) or _is_useful(each, grid)]
        others = (each for each in (*useful, self.work_group or default) if self.allows(each) and kernel.allows(each))
        return self.choose(f"{kernel.name} group", (kernel.defines_digest, grid), [default, *others], True)


def _is_useful(group: Sequence[int], grid: Sequence[int]) -> bool:
    return group[0] < 2 * max(grid[0], _NARROW_GROUP) and group[1] < 2 * grid[1]


def _tuned_setting(settings: tuning.Settings, name: str, problem: Sequence[Any]) -> tuple[int, ...]:
    return settings.get(_configuration_id(name, problem), ())


def _configuration_id(name: str, problem: Sequence[Any]) -> str:
    return " ".join([name, *("x".join(map(str, p)) if isinstance(p, tuple | list) else str(p) for p in problem)])


def _floor_power_of_two(limit: int) -> int:
    return 1 << (limit.bit_length() - 1)
