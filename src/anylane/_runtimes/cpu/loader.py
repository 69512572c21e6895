"""Loads a kernel's machine code from a bundle, the wheel or the cache, or else compiles it with numba."""

import ctypes
import logging
import sys
import time
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from ..._base import locks
from ..._base.collector import collector_paused
from ..._base.errors import CompileError, TargetUnavailable
from ..._base.interrupts import defer_interrupts
from ..._storage import bundles, cache, shipped
from ...cpu_variants.optional_features import extended_variant
from ...cpu_variants.runtime.abi import Parameter
from . import progress
from .cache_key import CacheKey, cache_key

_log = logging.getLogger("anylane")
_addresses: dict["KernelRequest", int] = {}
_loaded: dict[str, int] = {}  # addresses by cache key, since requests that differ may have identical code
# The front end remembers its work by function object. With one object for equal code, variants share that work.
_first_with_key: dict[str, Any] = {}
_engine: Any = None


class KernelRequest(NamedTuple):
    """Everything from which one object file is made."""

    name: str
    function: Any
    parameters: tuple[Parameter, ...] | None
    variant: str
    needs: tuple[str, ...] = ()  # optional features

    def cache_key(self, system: str = sys.platform) -> CacheKey:
        return cache_key(self.function, self.parameters, extended_variant(self.variant, self.needs), system)

    def bundle_entry(self, key: str, system: str) -> str:
        return f"{system}/{self.variant}/{cache.file_name(self.name)}-{key}"


def read_cached(request: KernelRequest, key: str) -> bytes | None:
    return cache.read(f"cpu/{request.variant}/{key}")


def object_code(request: KernelRequest, key: CacheKey, system: str = sys.platform) -> bytes:
    """Returns an object file that exports `anylane_KEY`, for any variant and system, whether or not it can run here."""
    code = read_cached(request, key.key)
    if code is None:
        _log.debug("compiling %s for %s", request.name, request.variant)
        started = time.perf_counter()
        with locks.setup, defer_interrupts(), collector_paused():
            function = _first_with_key.setdefault(key.portable_key, request.function)
            code = _compile(request._replace(function=function), f"anylane_{key.key}", system)
            cache.write(f"cpu/{request.variant}/{key.key}", code)
        _log.info("compiled %s for %s in %.2f s", request.name, request.variant, time.perf_counter() - started)
    return code


def _compile(request: KernelRequest, symbol: str, system: str) -> bytes:
    name, variant = request.name, extended_variant(request.variant, request.needs)
    try:
        from ...cpu_variants.compiler import backend, frontend
    except ImportError as error:
        raise TargetUnavailable(
            f"target {variant.name!r} is unavailable: {name} is neither in a bundle nor cached, and numba cannot be "
            f"imported ({error})"
        ) from error
    try:
        modules = frontend.translate(request.function, request.parameters, variant, symbol)
        return backend.assemble(modules, variant, symbol, system)
    except Exception as error:
        raise CompileError(f"{name} did not compile for {variant.name}: {error}") from error


def _find_or_compile(request: KernelRequest, key: CacheKey) -> bytes:
    code = (
        bundles.find(request.bundle_entry(key.key, sys.platform), key.sources)
        or shipped.find(key.key, sys.platform, request.variant)
        or read_cached(request, key.key)
    )
    if code:
        return code
    with progress.compiling(request.name):
        return object_code(request, key)


def address(request: KernelRequest) -> int:
    """Returns the address of a kernel's entry point. The caller has made sure that the variant can run here."""
    if request not in _addresses:
        with locks.setup, defer_interrupts():
            key = request.cache_key()
            if key.key not in _loaded:
                _loaded[key.key] = _load(_find_or_compile(request, key), f"anylane_{key.key}")
            _addresses[request] = _loaded[key.key]
    return _addresses[request]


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
    _engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    _engine.finalize_object()
    return int(_engine.get_function_address(symbol))
