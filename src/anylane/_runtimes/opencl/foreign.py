"""Launches a user's OpenCL kernel as it was written, with its arguments checked against its signature."""

import math
import numbers
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._errors import TargetUnavailable, ValidationError
from ..contract import KernelInfo
from ..operand import Operand
from ..spec import describe
from . import binaries
from .arguments import Image, Local, Sampler
from .builder import Kernel
from .launch import Launch
from .library import cl
from .types import C_TYPES

if TYPE_CHECKING:
    from .builder import OpenCLBuilder

_TYPES = {name: dtype for dtype, name in C_TYPES.items()} | {"half": "float16", "double": "float64"}
_ORDERS = {1: "R", 2: "RG", 4: "RGBA"}
_CHANNEL_TYPES = {
    "uint8": ("UNSIGNED_INT8", "UNORM_INT8"),
    "int8": ("SIGNED_INT8", "SNORM_INT8"),
    "uint16": ("UNSIGNED_INT16", "UNORM_INT16"),
    "int16": ("SIGNED_INT16", "SNORM_INT16"),
    "uint32": ("UNSIGNED_INT32",) * 2,
    "int32": ("SIGNED_INT32",) * 2,
    "float32": ("FLOAT",) * 2,
}


class _Parameter(NamedTuple):
    label: str
    name: str
    type: str
    local: bool
    constant: bool
    written: bool  # of an image

    @property
    def element(self) -> tuple[np.dtype | None, int]:
        """The scalar type, or None for a struct or a typedef, and how many make a vector."""
        match = re.fullmatch(r"([a-z]+)(\d*)\*?", self.type.replace("unsigned ", "u").replace(" ", ""))
        return (np.dtype(_TYPES[match[1]]), int(match[2] or 1)) if match and match[1] in _TYPES else (None, 1)

    def refusal(self, expected: str, got: Any) -> ValidationError:
        got = got.array if isinstance(got, Image) else got
        shown = describe(got.spec) if isinstance(got, Operand) else repr(got)
        return ValidationError(f"{self.label} ({self.type} {self.name}): expected {expected}, got {shown}")


def _parameters(kernel: Kernel) -> list[_Parameter]:
    keys, spaces = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
    parameters = []
    for index in range(kernel.handle.num_args):
        wanted = (keys.NAME, keys.TYPE_NAME, keys.ADDRESS_QUALIFIER, keys.TYPE_QUALIFIER, keys.ACCESS_QUALIFIER)
        name, kind, space, qualifier, access = (kernel.handle.get_arg_info(index, key) for key in wanted)
        constant = space == spaces.CONSTANT or bool(qualifier & cl.kernel_arg_type_qualifier.CONST)
        written = access in (cl.kernel_arg_access_qualifier.WRITE_ONLY, cl.kernel_arg_access_qualifier.READ_WRITE)
        label = f"{kernel.name}: argument {index + 1}"
        parameters.append(_Parameter(label, name, kind.rstrip("\0"), space == spaces.LOCAL, constant, written))
    return parameters


def _scalar(parameter: _Parameter, value: Any) -> bytes:
    dtype, lanes = parameter.element
    if dtype is None:
        if not isinstance(value, np.generic | bytes):
            raise parameter.refusal("a NumPy scalar, or bytes, since this type's layout is not known", value)
        return bytes(value) if isinstance(value, bytes) else value.tobytes()
    values = list(value) if isinstance(value, tuple | list) and not isinstance(value, Operand) else [value]
    if dtype.kind == "f":
        fits = all(isinstance(each, numbers.Real) for each in values)
    else:
        fits = all(
            isinstance(v, numbers.Integral) and np.iinfo(dtype).min <= int(v) <= np.iinfo(dtype).max for v in values
        )
    if not fits or len(values) != lanes:
        raise parameter.refusal(f"{'a number' if lanes == 1 else f'{lanes} numbers'} that {dtype.name} holds", value)
    return np.array(values + [0] * (lanes == 3), dtype).tobytes()


def _require_images(build: "OpenCLBuilder") -> None:
    if not build.device.handle.image_support:
        raise TargetUnavailable(f"target {build.target!r} is unavailable: {build.device.info.name} has no images")


def _sampler(build: "OpenCLBuilder", parameter: _Parameter, value: Any) -> Any:
    modes = ("none", "clamp_to_edge", "clamp", "repeat", "mirrored_repeat")
    if not isinstance(value, Sampler) or value.addressing not in modes or value.filter not in ("nearest", "linear"):
        raise parameter.refusal(f"a Sampler, with addressing from {modes} and a nearest or linear filter", value)
    addressing, filtering = (
        getattr(cl.addressing_mode, value.addressing.upper()),
        getattr(cl.filter_mode, value.filter.upper()),
    )
    return cl.Sampler(build.device.context, bool(value.normalized_coordinates), addressing, filtering)


def _image(build: "OpenCLBuilder", parameter: _Parameter, operand: Any, normalized: bool) -> Any:
    channels = (*operand.shape, 1)[2] if isinstance(operand, Operand) and len(operand.shape) in (2, 3) else 0
    if channels not in _ORDERS or operand.dtype.name not in _CHANNEL_TYPES or not operand.size:
        raise parameter.refusal(f"an image of 1, 2 or 4 channels, of {', '.join(_CHANNEL_TYPES)}", operand)
    device, (height, width) = build.device, operand.shape[:2]
    order, kind = _ORDERS[channels], _CHANNEL_TYPES[operand.dtype.name][normalized]
    wanted = cl.ImageFormat(getattr(cl.channel_order, order), getattr(cl.channel_type, kind))
    flags, unavailable = cl.mem_flags.READ_WRITE, f"target {build.target!r} is unavailable: {device.info.name}"
    if wanted not in cl.get_supported_image_formats(device.context, flags, cl.mem_object_type.IMAGE2D):
        raise TargetUnavailable(f"{unavailable} has no images of format {order}, {kind}, for {parameter.label}")
    if width > device.handle.image2d_max_width or height > device.handle.image2d_max_height:
        raise TargetUnavailable(f"{unavailable} has no images as large as {width}x{height}, for {parameter.label}")
    create = getattr(cl, "create_image", cl.Image)
    return create(device.context, flags, wanted, shape=(width, height))


def add_launch(
    build: "OpenCLBuilder",
    source: str,
    name: str,
    options: str,
    global_size: tuple[int, ...],
    local_size: Sequence[int] | None,
    arguments: Sequence[Any],
) -> None:
    if re.search(r"\b(image2d_t|sampler_t)\b", source):
        _require_images(build)
    program = binaries.foreign_program(build.device, source, options)
    if name not in (names := program.kernel_names.split(";")):
        raise ValidationError(f"{name}: the source has no such kernel, only {', '.join(names) or 'none'}")
    kernel = Kernel(build.device, program, name)
    parameters = _parameters(kernel)
    if len(arguments) != len(parameters):
        signature = ", ".join(f"{parameter.type} {parameter.name}" for parameter in parameters)
        raise ValidationError(f"{name}: expected {len(parameters)} arguments ({signature}), got {len(arguments)}")
    group = _checked_group(
        build, kernel, global_size, local_size, sum(a.size for a in arguments if isinstance(a, Local))
    )

    slots: list[tuple[int, int]] = []
    afterwards = []
    for index, (parameter, argument) in enumerate(zip(parameters, arguments)):
        operand = argument.array if isinstance(argument, Image) else argument
        is_result = isinstance(operand, Operand) and build.is_writable(operand)
        if parameter.type == "image2d_t":
            guess = re.search(rf"(read|write)_imagef\s*\(\s*{re.escape(parameter.name)}\b", source) is not None
            value = _image(build, parameter, operand, argument.normalized if isinstance(argument, Image) else guess)
            if is_result != parameter.written:
                raise parameter.refusal("a Spec, for a result" if parameter.written else "an array to read", operand)
            # A result goes in as well as out, so pixels that the kernel leaves alone stay as they were.
            build.commands.append(build.copier(value, operand))
            afterwards += [build.copier(operand, value)] * is_result
        elif parameter.type == "sampler_t":
            value = _sampler(build, parameter, argument)
        elif parameter.local:
            if not isinstance(argument, Local) or argument.size < 1:
                raise parameter.refusal("Local(bytes)", argument)
            value = cl.LocalMemory(argument.size)
        elif parameter.type.endswith("*"):
            build.bind(kernel.handle, index, _buffer(build, parameter, argument, is_result), slots)
            continue
        else:
            value = _scalar(parameter, argument)
        kernel.handle.set_arg(index, value)
        build.owned.append(value)
    launch = Launch(build.device.queue, kernel.handle, slots, group, [(None, global_size)] * all(global_size))
    build.commands += [launch, *afterwards]
    build.kernels.append(KernelInfo(name, build.target, group or ()))


def _buffer(build: "OpenCLBuilder", parameter: _Parameter, operand: Any, is_result: bool) -> Operand:
    dtype = parameter.element[0]
    if not isinstance(operand, Operand) or (
        dtype is not None and dtype != (np.uint8 if operand.dtype == bool else operand.dtype)
    ):
        raise parameter.refusal(f"an array{'' if dtype is None else f' of {dtype.name}'}", operand)
    if parameter.constant and is_result:
        raise parameter.refusal("an array to read", operand)
    if parameter.constant or is_result:
        return operand
    # Nothing stops the kernel from writing here, and other nodes may read this array.
    copy = build.temporary(operand.spec)
    build.commands.append(build.copier(copy, operand))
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
