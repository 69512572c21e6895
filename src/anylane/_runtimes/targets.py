"""Target names: which are usable here, and which one is current."""

import contextlib
import functools
import os
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from .._base.errors import TargetUnavailable, ValidationError
from .._hardware import cpu, gles, opencl
from ..cpu_variants.variants import VARIANTS, baseline
from .opencl import queues

_chosen: ContextVar[str | None] = ContextVar("anylane.target", default=None)


def targets() -> list[str]:
    """Returns the usable targets: CPU variants, best first; "opencl" and "gles" if they have a device; "reference".

    >>> targets()[-1]
    'reference'
    """
    devices = {"opencl": opencl.listing().devices, "gles": gles.listing().device}
    return [*cpu.this_cpu().usable(), *(name for name, found in devices.items() if found), "reference"]


def current_target() -> str:
    """Returns the target that an operator would run on now, given arrays in host memory and no `target=`."""
    return resolve(requested())


@contextlib.contextmanager
def use(target: Any) -> Iterator[str]:
    """Makes `target` current for this thread or task, inside a `with` block.

    >>> with use("reference"):
    ...     current_target()
    'reference'
    """
    name = resolve(target)
    token = _chosen.set(name)
    try:
        yield name
    finally:
        _chosen.reset(token)


def requested() -> str | None:
    """Returns the current target as it was asked for, or None if none was."""
    chosen = _chosen.get()
    return (os.environ.get("ANYLANE_TARGET") if chosen is None else chosen) or None


@contextlib.contextmanager
def as_requested(target: str | None) -> Iterator[None]:
    """Makes `requested` give what it gave at an earlier time, for work that was put off."""
    token = _chosen.set(target or "")
    try:
        yield
    finally:
        _chosen.reset(token)


def resolve(target: Any) -> str:
    """Returns the name of the target that will run, or raises `TargetUnavailable` with the reason."""
    if target is None:
        return _default_target()
    if not isinstance(target, str):
        if queues.is_queue(target):
            return queues.name_of(target)
        raise ValidationError(f"target: expected a name such as 'cpu' or 'opencl', got {target!r}")
    if target == "reference" or queues.find_queue(target) is not None:
        return target
    if target == "gles":
        if problem := gles.listing().problem:
            raise TargetUnavailable(f"target 'gles' is unavailable: {problem}")
        return target
    if target == "cpu":
        if usable := cpu.this_cpu().usable():
            return usable[0]
        raise TargetUnavailable(f"target 'cpu' is unavailable: {_explain_no_variant()}")
    if target in VARIANTS:
        if reason := cpu.this_cpu().support(VARIANTS[target]).reason:
            raise TargetUnavailable(f"target {target!r} is unavailable: {reason}")
        return target
    if target == "auto":
        raise TargetUnavailable("target 'auto' is only for configure and Graph.compile, which can time the candidates")
    index = _opencl_index(target)
    if index is None:
        known = ", ".join(["cpu", *VARIANTS, "opencl", "opencl:N", "gles", "reference"])
        raise TargetUnavailable(f"there is no target {target!r}: expected one of {known}")
    devices, problem = opencl.listing()
    if index >= len(devices):
        problem = problem or "the devices are " + ", ".join(f"opencl:{n} ({d.name})" for n, d in enumerate(devices))
        raise TargetUnavailable(f"target {target!r} is unavailable: {problem}")
    return target


def device_name(target: str) -> str | None:
    """Returns the canonical name of a resolved target's device, or None if it runs on the host."""
    if (index := _opencl_index(target)) is not None:
        return f"opencl:{index}"
    return target if target == "gles" or target.startswith("opencl") else None


def _opencl_index(target: str) -> int | None:
    if target == "opencl":
        return 0
    family, _, number = target.partition(":")
    return int(number) if family == "opencl" and number.isdecimal() and len(number) < 10 else None


def _explain_no_variant() -> str:
    this = cpu.this_cpu()
    if not any(variant.architecture == this.architecture for variant in VARIANTS.values()):
        return f"there is no variant for {this.architecture}"
    return str(this.support(baseline(this.architecture)).reason)


def _default_target() -> str:
    usable = cpu.this_cpu().usable()
    return usable[0] if usable else _fall_back_to_reference()


@functools.cache
def _fall_back_to_reference() -> str:
    message = f"anylane runs on its slow reference target, because {_explain_no_variant()}. diagnose-cpu says more."
    warnings.warn(message, RuntimeWarning, stacklevel=2)
    return "reference"
