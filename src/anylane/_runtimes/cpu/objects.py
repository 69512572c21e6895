"""From a kernel to the address of its machine code: out of the cache if it is there, through numba if not."""

import contextlib
import ctypes
import gc
import logging
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import llvmlite.binding as llvm

from ... import _cache, _locks
from ..._errors import CompileError, TargetUnavailable
from ...cpu_variants.signature import Parameter
from ...cpu_variants.variants import Variant
from .fingerprint import fingerprint

_log = logging.getLogger("anylane")
_addresses: dict[tuple[Any, ...], int] = {}
_engine: Any = None


def object_code(
    name: str, function: Any, parameters: Sequence[Parameter] | None, variant: Variant
) -> tuple[bytes, str]:
    """The object file, for any variant whether or not it can run here, and the symbol that it exports."""
    key = fingerprint(function, parameters, variant)
    entry, symbol = f"cpu/{variant.name}/{_cache.file_name(name)}-{key}", f"anylane_{key}"
    code = _cache.read(entry)
    if code is None:
        _log.debug("compiling %s for %s", name, variant.name)
        started = time.perf_counter()
        with _locks.setup, _collector_paused():
            code = _compile(name, function, parameters, variant, symbol)
        _log.info("compiled %s for %s in %.2f s", name, variant.name, time.perf_counter() - started)
        _cache.write(entry, code)
    return code, symbol


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """numba makes so many objects that collecting while it runs slows it by several percent."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _compile(name: str, function: Any, parameters: Sequence[Parameter] | None, variant: Variant, symbol: str) -> bytes:
    try:
        from ...cpu_variants.compiler import backend, frontend
    except ImportError as error:
        raise TargetUnavailable(
            f"target {variant.name!r} is unavailable: {name} is not cached, and numba cannot be imported ({error})"
        ) from error
    try:
        return backend.assemble(frontend.translate(function, parameters, variant, symbol), variant, symbol)
    except Exception as error:
        raise CompileError(f"{name} did not compile for {variant.name}: {error}") from error


def address(name: str, function: Any, parameters: tuple[Parameter, ...] | None, variant: Variant) -> int:
    """The caller has made sure that the variant can run here."""
    key = (function, parameters, variant.name)
    if key not in _addresses:
        with _locks.setup:
            _addresses[key] = _load(*object_code(name, function, parameters, variant))
    return _addresses[key]


def _load(code: bytes, symbol: str) -> int:
    global _engine
    if _engine is None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        triple = llvm.get_process_triple() + ("-elf" if sys.platform == "win32" else "")
        machine = llvm.Target.from_triple(triple).create_target_machine(jit=True)
        # llvmlite's memory manager keeps an object's code and constants together. LLVM's own can put them too far apart
        # for their relative addresses, and then aborts.
        _engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=True)
        # Worker threads may be inside this code while the interpreter exits, so it is never freed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_engine))
    if not _engine.get_function_address(symbol):
        _engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        _engine.finalize_object()
    return int(_engine.get_function_address(symbol))
