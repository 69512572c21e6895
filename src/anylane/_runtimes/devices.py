"""From a target's name to its back end."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from .._errors import ValidationError
from . import foreign_arrays
from .contract import Builder
from .opencl.tensor import DeviceTensor
from .targets import opencl_index, resolve

# Lays something out again, given the CPU variant to use instead of this machine's, and what to make builders with.
Work = Callable[[str, Callable[[str], Builder]], object]

_notebooks: list[list[Work]] = []


@contextlib.contextmanager
def noting() -> Iterator[list[Work]]:
    """Collects the work that any thread lays out for the CPU, so that it can be compiled for other machines."""
    _notebooks.append(works := list[Work]())
    try:
        yield works
    finally:
        _notebooks.pop()


def note(work: Work) -> None:
    for works in _notebooks:
        works.append(work)


def new_builder(target: str) -> Builder:
    """`target` has been resolved. Each back end is imported only when it is used."""
    if target == "reference":
        from .reference import ReferenceBuilder

        return ReferenceBuilder(target)
    if opencl_index(target) is not None:
        from .opencl.builder import OpenCLBuilder

        return OpenCLBuilder(target)
    from .cpu.builder import CpuBuilder

    return CpuBuilder(target)


def to_device(array: Any, target: str = "opencl") -> DeviceTensor:
    """Copies an array to an OpenCL device. Operators given the result run there, and leave their results there."""
    if opencl_index(resolve(target)) is None:
        raise ValidationError(f"to_device: target: expected 'opencl' or 'opencl:N', got {target!r}")
    try:
        host = foreign_arrays.readable(array)
    except foreign_arrays.REFUSALS as error:
        raise ValidationError(f"to_device: array: expected an array, got {type(array).__name__} ({error})") from None
    if host.dtype.kind not in "biuf":
        raise ValidationError(f"to_device: array: expected numbers, got {host.dtype}")
    from .opencl.device import open_device

    return DeviceTensor._upload(open_device(target), target, host)
