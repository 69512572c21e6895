"""Builds OpenCL programs from kernels/, through a cache of binaries keyed on device and driver."""

import functools
import logging
import re
import warnings
from collections.abc import Sequence
from typing import Any

from ..._base.errors import CompileError
from ..._storage import cache
from ..gpu.sources import expand_includes
from ._import import cl
from .device import Device
from .includes import name_files_in_log

_log = logging.getLogger("anylane")
_STANDARD = "-cl-std=CL1.2"


def source_text(file: str, defines: Sequence[tuple[str, str | int]]) -> str:
    """Returns the defines, the prelude and a file. Each file keeps its own name and line numbers in a build log."""
    parts = [f"#define {name} {value if isinstance(value, str) else int(value)}" for name, value in defines]
    for section in expand_includes("common/prelude.cl", file):
        parts += [f'#line {section.first_line} "{section.file}"', section.text]
    return "\n".join(parts)


def _without_comments(source: str) -> str:
    """Returns what decides a built-in kernel's binary, so that editing a comment recompiles nothing."""
    return "\n".join(filter(None, map(str.strip, re.sub(r"//.*|#line .*", "", source).splitlines())))


def _options(device: Device) -> list[str]:
    # Oclgrind cannot interpret all that its own optimiser makes.
    return ["-cl-opt-disable"] if device.info.platform == "Oclgrind" else []


def _build(device: Device, program: Any, *options: str) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)  # some drivers always have something to say
        return program.build([*_options(device), *options], cache_dir=False)


@functools.cache
def program(device: Device, file: str, defines: tuple[tuple[str, str | int], ...], generated: str = "") -> Any:
    """Returns the built program of a file in kernels/, from the cache of binaries if it is there.

    `generated` is code that follows the file. Its division and roots are correctly rounded if the device can do that.
    """
    options, info = [_STANDARD, "-w"], device.info  # Some drivers print their count of warnings on stderr.
    if generated:
        rounds_correctly = bool(device.handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT)
        options += ["-cl-fp32-correctly-rounded-divide-sqrt"] if rounds_correctly else []
        defines = (*defines, ("ROUNDS_CORRECTLY", rounds_correctly))
        generated = f'\n#line 1 "generated"\n{generated}'
    source = source_text(file, (("NVIDIA", device.nvidia), *defines)) + generated
    # Oclgrind's findings name lines, so its binaries depend on those too.
    code = source if info.platform == "Oclgrind" else _without_comments(source)
    key = cache.digest(
        info.name, info.platform, device.handle.platform.version, info.version, info.driver, *_options(device), code
    )
    entry = f"opencl/{key}"
    if binary := cache.read(entry):
        try:
            return _build(device, cl.Program(device.context, [device.handle], [binary]), *options)
        except cl.Error:
            _log.info("%s refused the cached %s", info.name, entry)
    _log.debug("compiling %s for %s", file, info.name)
    try:
        built = _build(device, cl.Program(device.context, source), *options)
    except cl.Error as error:
        log = name_files_in_log(str(error), source)
        raise CompileError(f"{file} did not build for {info.name}: {log}") from None
    _log.info("compiled %s for %s", file, info.name)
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
