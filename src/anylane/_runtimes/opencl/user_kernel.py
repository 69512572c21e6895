"""Launches a user's OpenCL kernel as it was written, with its arguments checked against its signature."""

import math
import numbers
import re
import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base.errors import CompileError, TargetUnavailable, ValidationError
from ..base import KernelInfo
from ..gpu.builder import SubLaunch
from ..operand import Operand
from . import binaries, includes
from ._import import cl
from .arguments import Image, Local
from .builder import Kernel
from .image_arguments import make_image, make_sampler, require_images
from .launch import Launch
from .signature import Parameter, UserSource

if TYPE_CHECKING:
    from .builder import OpenCLBuilder

_STRUCT_ADVICE = "Give the dtype OpenCL's padding, with align=True or pyopencl.tools.match_dtype_to_c_struct"


def _has_loop(source: str) -> bool:
    return any(re.search(r"\b(for|while|goto)\b", line) for _, line in includes.logical_lines(source))


def add_launch(
    build: "OpenCLBuilder",
    source: str,
    name: str,
    options: str,
    global_size: tuple[int, ...],
    local_size: Sequence[int] | None,
    arguments: Sequence[Any],
) -> None:
    """Builds a source whose headers are already inlined, and adds a launch of one of its kernels."""
    if build.device.cuts_loops_short and _has_loop(source):
        raise TargetUnavailable(
            f"target {build.target!r} is unavailable: {build.device.name} silently ends long loops, and the source of "
            f"{name} has a loop. Use PoCL for OpenCL on a CPU"
        )
    if includes.has_computed_include(source):
        source += f"\n\n// {uuid.uuid4()}\n"  # no cache may match, since that header could have changed
    try:
        program = binaries.user_program(build.device, source, options)
    except CompileError:
        if re.search(r"\b(image2d_t|sampler_t)\b", source):
            require_images(build)  # the likelier cause
        raise
    if name not in (names := program.kernel_names.split(";")):
        raise ValidationError(f"{name}: the source has no such kernel, only {', '.join(names) or 'none'}")
    kernel, user_source = Kernel(build.device, program, name), UserSource(build.device, source, options)
    parameters = [Parameter(user_source, kernel, position) for position in range(kernel.handle.num_args)]
    if len(arguments) != len(parameters):
        signature = ", ".join(f"{parameter.type} {parameter.name}" for parameter in parameters)
        raise ValidationError(f"{name}: expected {len(parameters)} arguments ({signature}), got {len(arguments)}")
    group = _checked_group(
        build, kernel, global_size, local_size, sum(a.size for a in arguments if isinstance(a, Local))
    )

    slots: list[tuple[int, int]] = []
    afterwards = []
    for index, (parameter, argument) in enumerate(zip(parameters, arguments)):
        if parameter.is_local:
            if not isinstance(argument, Local) or argument.size < 1:
                raise parameter.refusal("Local(bytes)", argument)
            value = cl.LocalMemory(argument.size)
        elif parameter.is_pointer:
            build.bind(kernel.handle, index, _buffer(build, parameter, argument, math.prod(global_size)), slots)
            continue
        elif parameter.base_type == "image2d_t":
            require_images(build)
            value = make_image(build, parameter, argument)
            operand = argument.array if isinstance(argument, Image) else argument
            # A result goes in as well as out, so pixels that the kernel leaves alone stay as they were.
            build.commands.append(build.copy_command(value, operand))
            if parameter.is_written_image:
                afterwards.append(build.copy_command(operand, value))
        elif parameter.base_type == "sampler_t":
            require_images(build)
            value = make_sampler(build, parameter, argument)
        elif re.fullmatch(r"image\dd\w*_t", parameter.base_type):
            raise ValidationError(f"{parameter.label} is an {parameter.base_type}. Use an image2d_t or a buffer")
        else:
            value = _by_value(parameter, argument)
        kernel.handle.set_arg(index, value)
        build.owned.append(value)
    sub_launches: list[SubLaunch] = [((), global_size)] if all(global_size) else []
    launch = Launch(build.device.queue, kernel.handle, slots, group, sub_launches)
    build.commands += [launch, *afterwards]
    build.kernels.append(KernelInfo(name, build.target, group or ()))


def _by_value(parameter: Parameter, value: Any) -> bytes:
    dtype, lanes, nbytes = parameter.element()
    if isinstance(value, np.ndarray) and not value.ndim:  # as pyopencl's make_float4 gives
        value = value[()]
    if dtype is None or isinstance(value, bytes | np.void):
        if not isinstance(value, np.generic | bytes):
            raise parameter.refusal("a NumPy scalar of this type's layout, or its bytes", value)
        data = value.tobytes() if isinstance(value, np.generic) else value
        if nbytes is not None and len(data) != nbytes:
            raise parameter.refusal(f"{nbytes} bytes", data, _STRUCT_ADVICE if dtype is None else "")
        return data
    values = list(value) if isinstance(value, tuple | list) and not isinstance(value, Operand) else [value]
    if dtype.kind == "f":
        fits = all(isinstance(each, numbers.Real) for each in values)
    else:
        fits = all(
            isinstance(v, numbers.Integral) and np.iinfo(dtype).min <= int(v) <= np.iinfo(dtype).max for v in values
        )
    if not fits or len(values) != lanes:
        raise parameter.refusal(f"{'a number' if lanes == 1 else f'{lanes} numbers'} that {dtype.name} holds", value)
    return np.array([*values, 0] if lanes == 3 else values, dtype).tobytes()


def _check_elements(parameter: Parameter, operand: Operand, work_items: int) -> None:
    """Refuses an array whose memory is not laid out as the elements that the parameter points to."""
    (dtype, lanes, nbytes), shape = parameter.element(), operand.shape
    if dtype is not None and dtype != (np.uint8 if operand.dtype == bool else operand.dtype):
        raise parameter.refusal(f"an array of {dtype.name}", operand)
    if dtype is None and nbytes:
        # Trailing axes make one struct. A flat array may hold any whole number of them.
        sizes = [math.prod(shape[axis:]) * operand.dtype.itemsize for axis in range(1, len(shape) + 1)]
        if operand.spec.nbytes % nbytes or (len(shape) > 1 and nbytes not in sizes):
            got = f"Here the last axis, or each struct, has {math.prod(shape[-1:]) * operand.dtype.itemsize} bytes"
            raise parameter.refusal(f"elements of {nbytes} bytes", operand, f"{got}. {_STRUCT_ADVICE}")
    elif lanes == 3 and shape[-1:] != (4,):
        scalar = parameter.base_type.removesuffix("3")
        advice = f"Pad the last axis to 4, or declare the parameter {scalar}* and use vload3 and vstore3"
        raise parameter.refusal(f"a last axis of 4, since OpenCL pads a {scalar}3 to four elements", operand, advice)
    elif lanes != 3 and len(shape) > 1 and shape[-1] % lanes and work_items * lanes > operand.size:
        advice = "Pad the last axis, or pass a flat array if vectors are meant to span rows"
        raise parameter.refusal(f"a last axis that is a multiple of {lanes}", operand, advice)


def _buffer(build: "OpenCLBuilder", parameter: Parameter, operand: Any, work_items: int) -> Operand:
    if isinstance(operand, bytes):
        operand = build.table(np.frombuffer(operand, np.uint8))
    if not isinstance(operand, Operand):
        raise parameter.refusal("an array", operand)
    _check_elements(parameter, operand, work_items)
    is_result = build.is_writable(operand)
    if parameter.is_const and is_result:
        raise parameter.refusal("an array to read", operand)
    if parameter.is_const or is_result:
        return operand
    # Nothing stops the kernel from writing here, and other nodes may read this array.
    copy = build.temporary(operand.spec)
    build.commands.append(build.copy_command(copy, operand))
    return copy


def _checked_group(
    build: "OpenCLBuilder", kernel: Kernel, size: tuple[int, ...], group: Sequence[int] | None, local_bytes: int
) -> tuple[int, ...] | None:
    device = build.device
    required = tuple(
        kernel.handle.get_work_group_info(cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, device.handle)
    )
    if any(required) and group is not None and (*group, 1, 1)[:3] != required:
        raise ValidationError(f"{kernel.name}: local_size: expected {required}, which the kernel requires, got {group}")
    group = required[: len(size)] if any(required) else group
    if group is not None and (
        len(group) != len(size) or any(side < 1 or whole % side for whole, side in zip(size, group))
    ):
        raise ValidationError(f"{kernel.name}: local_size: expected sides that divide {size}, got {group}")
    unavailable = f"target {build.target!r} is unavailable: {device.info.name} allows {kernel.name}"
    if group is not None and not (build.allows(group) and kernel.allows(group)):
        raise TargetUnavailable(f"{unavailable} work-groups of {kernel.group_limit}, not {math.prod(group)} {group}")
    if local_bytes > device.handle.local_mem_size:
        raise TargetUnavailable(
            f"{unavailable} {device.handle.local_mem_size} bytes of local memory, not {local_bytes}"
        )
    return None if group is None else tuple(group)
