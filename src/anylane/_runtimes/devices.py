"""Maps a target's name to its back end."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from .._base.errors import ValidationError
from .._base.halves import holds_numbers
from . import interop
from .base import Builder
from .gpu.tensor import DeviceTensor, upload
from .targets import device_name, resolve

# Lowers something again. It is given the CPU variant to use instead of this machine's, and a factory of builders.
RecordedLowering = Callable[[str, Callable[[str], Builder]], object]

_recorders: list[list[RecordedLowering]] = []


@contextlib.contextmanager
def record_lowerings() -> Iterator[list[RecordedLowering]]:
    """Collects what any thread lowers for the CPU, so that it can be compiled for other machines."""
    _recorders.append(works := list[RecordedLowering]())
    try:
        yield works
    finally:
        _recorders.pop()


def is_recording() -> bool:
    return bool(_recorders)


def record_lowering(work: RecordedLowering) -> None:
    for works in _recorders:
        works.append(work)


def new_builder(target: str) -> Builder:
    """Returns a builder for a resolved target. Each back end is imported only when it is used."""
    if target == "reference":
        from .reference import ReferenceBuilder

        return ReferenceBuilder(target)
    if target == "gles":
        from .gles.builder import GlesBuilder

        return GlesBuilder(target, device_of(target))
    if device_name(target):
        from .opencl.builder import OpenCLBuilder

        return OpenCLBuilder(target, device_of(target))
    from .cpu.builder import CpuBuilder

    return CpuBuilder(target)


def device_of(target: str) -> Any:
    """Returns the device of a resolved target that is not the host."""
    if target == "gles":
        from .gles.device import open_context

        return open_context()
    from .opencl.device import open_device

    return open_device(target)


def to_device(array: Any, target: Any = "opencl") -> DeviceTensor:
    """Copies an array to a device. Operators given the result run there, and leave their results there."""
    if not device_name(name := resolve(target)):
        raise ValidationError(f"to_device: target: expected 'opencl', 'opencl:N', 'gles' or a queue, got {target!r}")
    try:
        host = interop.as_readable_array(array)
    except interop.CONVERSION_ERRORS as error:
        raise ValidationError(f"to_device: array: expected an array, got {type(array).__name__} ({error})") from None
    if not holds_numbers(host.dtype):
        raise ValidationError(f"to_device: array: expected numbers, got {host.dtype}")
    return upload(device_of(name), name, host)
