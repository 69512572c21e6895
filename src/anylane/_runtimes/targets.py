"""Target names: which are usable here, and which one is current."""

import contextlib
import functools
import os
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

from .._errors import TargetUnavailable, ValidationError
from .._hardware import cpu, opencl
from ..cpu_variants.variants import VARIANTS, baseline

_chosen: ContextVar[str | None] = ContextVar("anylane.target", default=None)


def targets() -> list[str]:
    """The targets that can run here: CPU variants, best first; "opencl" if there is a device; "reference".

    >>> targets()[-1]
    'reference'
    """
    return [*cpu.this_cpu().usable(), *(["opencl"] if opencl.listing().devices else []), "reference"]


def current_target() -> str:
    """The target that an operator would run on now, given arrays in host memory and no `target=`."""
    return resolve(requested())


@contextlib.contextmanager
def use(target: str) -> Iterator[str]:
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
    """The current target as it was asked for, or None if none was."""
    return _chosen.get() or os.environ.get("ANYLANE_TARGET") or None


def resolve(target: str | None) -> str:
    """The name of the target that will run, or `TargetUnavailable` with the reason."""
    if target is None:
        return _default()
    if not isinstance(target, str):
        raise ValidationError(f"target: expected a name such as 'cpu' or 'opencl', got {target!r}")
    if target == "reference":
        return target
    if target == "cpu":
        if usable := cpu.this_cpu().usable():
            return usable[0]
        raise TargetUnavailable(f"target 'cpu' is unavailable: {_why_no_variant()}")
    if target in VARIANTS:
        if reason := cpu.this_cpu().support(VARIANTS[target]).reason:
            raise TargetUnavailable(f"target {target!r} is unavailable: {reason}")
        return target
    if target == "auto":
        raise TargetUnavailable("target 'auto' is only for configure and Graph.compile, which can time the candidates")
    index = opencl_index(target)
    if index is None:
        known = ", ".join(["cpu", *VARIANTS, "opencl", "opencl:N", "reference"])
        raise TargetUnavailable(f"there is no target {target!r}: expected one of {known}")
    devices, problem = opencl.listing()
    if index >= len(devices):
        problem = problem or "the devices are " + ", ".join(f"opencl:{n} ({d.name})" for n, d in enumerate(devices))
        raise TargetUnavailable(f"target {target!r} is unavailable: {problem}")
    return target


def opencl_index(target: str) -> int | None:
    """Which device a name means, or None if it is not OpenCL's."""
    if target == "opencl":
        return 0
    family, _, number = target.partition(":")
    return int(number) if family == "opencl" and number.isdecimal() and len(number) < 10 else None


def _why_no_variant() -> str:
    this = cpu.this_cpu()
    if not any(variant.architecture == this.architecture for variant in VARIANTS.values()):
        return f"there is no variant for {this.architecture}"
    return str(this.support(baseline(this.architecture)).reason)


def _default() -> str:
    usable = cpu.this_cpu().usable()
    return usable[0] if usable else _last_resort()


@functools.cache
def _last_resort() -> str:
    message = f"anylane runs on its slow reference target, because {_why_no_variant()}. diagnose-cpu says more."
    warnings.warn(message, RuntimeWarning, stacklevel=2)
    return "reference"
