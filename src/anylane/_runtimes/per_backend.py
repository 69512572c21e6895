"""Dispatches one step of lowering to the function for a builder's back end."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, Generic, ParamSpec, TypeVar

if TYPE_CHECKING:
    from .base import Builder
    from .cpu.builder import CpuBuilder
    from .gles.builder import GlesBuilder
    from .opencl.builder import OpenCLBuilder
    from .reference import ReferenceBuilder

P = ParamSpec("P")
R = TypeVar("R")


class PerBackend(Generic[P, R]):
    """A function of any builder, made of one typed function for each back end that it supports.

    `copy = PerBackend(cpu=_copy_on_cpu, opencl=_copy_on_opencl)` is called as `copy(build, out, src)`.
    """

    def __init__(
        self,
        *,
        cpu: Callable[Concatenate[CpuBuilder, P], R],
        opencl: Callable[Concatenate[OpenCLBuilder, P], R],
        gles: Callable[Concatenate[GlesBuilder, P], R] | None = None,
        reference: Callable[Concatenate[ReferenceBuilder, P], R] | None = None,
    ) -> None:
        self.cpu, self.opencl, self.gles, self.reference = cpu, opencl, gles, reference

    def __call__(self, build: Builder, /, *args: P.args, **kwargs: P.kwargs) -> R:
        function = build.select(self)
        if function is None:
            raise NotImplementedError(f"this step has no form for the target {build.target!r}")
        return function(build, *args, **kwargs)
