"""Builds OpenCL programs from kernels/, through a cache of binaries keyed on device and driver."""

import functools
import logging
import warnings
from collections.abc import Sequence
from importlib import resources
from typing import Any

from ..._base.errors import CompileError
from ..._storage import cache
from ._import import cl
from .device import Device
from .includes import name_files_in_log

_log = logging.getLogger("anylane")
_STANDARD = "-cl-std=CL1.2"


def source_text(files: Sequence[str], defines: Sequence[tuple[str, str | int]]) -> str:
    """common/prelude.cl and then the files, each keeping its own name and line numbers in a build log."""
    parts = [f"#define {name} {value if isinstance(value, str) else int(value)}" for name, value in defines]
    for file in ("common/prelude.cl", *files):
        parts += [f'#line 1 "{file}"', resources.files("anylane.kernels").joinpath(file).read_text("utf-8")]
    return "\n".join(parts)


def _options(device: Device) -> list[str]:
    # Oclgrind cannot interpret all that its own optimiser makes.
    return ["-cl-opt-disable"] * (device.info.platform == "Oclgrind")


def _build(device: Device, program: Any, *options: str) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)  # some drivers always have something to say
        return program.build([*_options(device), *options], cache_dir=False)


@functools.cache
def program(device: Device, files: tuple[str, ...], defines: tuple[tuple[str, str | int], ...]) -> Any:
    source, info = source_text(files, (("NVIDIA", device.nvidia), *defines)), device.info
    key = cache.digest(
        info.name, info.platform, device.handle.platform.version, info.version, info.driver, *_options(device), source
    )
    entry = f"opencl/{cache.file_name(files[-1].removesuffix('.cl'))}-{key}"
    if binary := cache.read(entry):
        try:
            return _build(device, cl.Program(device.context, [device.handle], [binary]), _STANDARD)
        except cl.Error:
            _log.info("%s refused the cached %s", info.name, entry)
    _log.debug("compiling %s for %s", files[-1], info.name)
    try:
        built = _build(device, cl.Program(device.context, source), _STANDARD)
    except cl.Error as error:
        log = name_files_in_log(str(error), source)
        raise CompileError(f"{files[-1]} did not build for {info.name}: {log}") from None
    _log.info("compiled %s for %s", files[-1], info.name)
    if binary := bytes(built.binaries[0]):
        cache.write(entry, binary)
    return built


@functools.lru_cache(256)
def user_program(device: Device, source: str, options: str) -> Any:
    """Builds a user's source with their options as written. Binaries lose their signatures, so none is kept on disk."""
    try:
        return _build(device, cl.Program(device.context, source), "-cl-kernel-arg-info", options)
    except (cl.Error, ValueError) as error:
        log = name_files_in_log(str(error), source)
        raise CompileError(f"the OpenCL source did not build for {device.info.name}: {log}") from None
