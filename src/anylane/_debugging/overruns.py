"""Chooses how to look for an operator's accesses outside its arrays, so that they cannot end this process."""

import contextlib
import os
import subprocess
from collections.abc import Sequence
from typing import Any

from .._base.errors import ResourceError, TargetUnavailable
from .._core.declaration import Declaration
from ..cpu_variants.variants import VARIANTS
from . import oclgrind

# Python and Oclgrind both interpret a kernel, so they get only small work.
_MAX_INTERPRETED_ELEMENTS = 1 << 17
_MAX_OCLGRIND_SECONDS = 30


def find_overrun(declaration: Declaration, target: str, inputs: Sequence[Any]) -> str | None:
    """Describes an access outside an array, with its line if the arrays are small. Returns None if it finds none."""
    elements = sum(each.size for each in (*inputs, *declaration.outputs) if each is not None)
    is_small = elements <= _MAX_INTERPRETED_ELEMENTS
    if target in VARIANTS:
        return _find_on_cpu(declaration, target, inputs, is_small)
    if target.startswith("opencl") and _launches_users_source(declaration, target, inputs):
        return _find_on_opencl(declaration, target, inputs, is_small)
    return None


def _find_on_cpu(declaration: Declaration, target: str, inputs: Sequence[Any], is_small: bool) -> str | None:
    from . import guard_pages, interpreter

    can_fork = hasattr(os, "fork")
    overrun = guard_pages.find_overrun(declaration, target, inputs) if can_fork else None
    if not can_fork or (overrun and is_small):
        with contextlib.suppress(ArithmeticError, TypeError, ValueError):  # Python refuses some of what compiles.
            if findings := interpreter.check_bounds(declaration, target, inputs):
                return f"a kernel reads or writes outside an array: {findings[0]}"
    return overrun


def _find_on_opencl(declaration: Declaration, target: str, inputs: Sequence[Any], is_small: bool) -> str | None:
    from . import guard_bytes

    if is_small:
        with contextlib.suppress(TargetUnavailable, ResourceError, subprocess.TimeoutExpired):
            findings = oclgrind.invalid_accesses(declaration, inputs, _MAX_OCLGRIND_SECONDS)
            return f"a kernel reads or writes outside an array: {findings[0]}" if findings else None
    return guard_bytes.find_overrun(declaration, target, inputs)


def _launches_users_source(declaration: Declaration, target: str, inputs: Sequence[Any]) -> bool:
    """Whether an operator has OpenCL kernels other than anylane's own, which are not worth a child process."""
    from .users_launches import WatchingBuilder

    build = WatchingBuilder(target)
    build.lower(declaration, inputs)
    return build.has_users_source
