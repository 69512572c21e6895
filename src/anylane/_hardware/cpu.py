"""Which variants this CPU can run: those whose every feature is reported by both py-cpuinfo and LLVM.

py-cpuinfo alone is unsafe: it does not check that the OS has enabled AVX, and from inside an emulator it sees the
host. LLVM's answer is taken live in every process, so py-cpuinfo's can be remembered, and can be done without.
"""

import functools
import importlib.util
import json
import platform
import sys
from collections.abc import Callable, Iterable
from typing import NamedTuple

from .._base import locks
from .._base.interrupts import defer_interrupts
from .._storage import bundles as _bundles, cache, shipped
from ..cpu_variants.variants import VARIANTS, Variant, baseline
from . import arm, child

CPUINFO_TIMEOUT = 5.0
NO_EXECUTABLE_MEMORY = (
    "this process may not make memory executable, as under systemd's MemoryDenyWriteExecute, SELinux without execmem, "
    "or macOS's hardened runtime without the JIT entitlement"
)

# Marked as frozen, py-cpuinfo works in this process and starts no further Python. Its one sleep times the clock.
_CPUINFO_SCRIPT = """
import sys, time
sys.frozen, time.sleep = True, lambda seconds: None
import cpuinfo
info = cpuinfo.get_cpu_info()
answer = [str(info.get("brand_raw", "")), sorted(map(str, info.get("flags", ())))]
"""

_ALIASES = {"pni": "sse3", "avx10": "avx", "fma3": "fma", "abm": "lzcnt", "bmi1": "bmi", "shani": "sha"}
_ALIASES |= {"pclmulqdq": "pclmul", "rdrand": "rdrnd", "cmpxchg16b": "cx16"}


class Source(NamedTuple):
    """One library's report of the CPU. If it has a `problem`, it reports nothing."""

    name: str = ""
    features: tuple[str, ...] = ()
    problem: str | None = None

    def missing_features(self, features: Iterable[str]) -> set[str]:
        if self.problem:
            return set()
        present = _normalize_all(self.features)
        return {feature for feature in features if normalize_feature(feature) not in present}


class Support(NamedTuple):
    """Whether a variant can run, and if not, why."""

    missing: tuple[str, ...] = ()
    reason: str | None = None

    @property
    def usable(self) -> bool:
        return self.reason is None


class Cpu(NamedTuple):
    architecture: str
    llvm: Source
    cpuinfo: Source
    compiler_problem: str | None = None  # which a bundle makes up for
    system: str = sys.platform
    bundles: Callable[[], Iterable[_bundles.Bundle]] = _bundles.loaded

    def support(self, variant: Variant) -> Support:
        if variant.architecture != self.architecture:
            return Support(
                (variant.architecture,), f"it is {variant.architecture} code, and this is {self.architecture}"
            )
        by_llvm, by_cpuinfo = (source.missing_features(variant.features) for source in (self.llvm, self.cpuinfo))
        missing = tuple(feature for feature in variant.features if feature in by_llvm | by_cpuinfo)
        if missing:
            reason = f"this CPU lacks {', '.join(missing)}"
            if by_llvm - by_cpuinfo and not self.cpuinfo.problem:
                reason += " (py-cpuinfo lists more than the OS or hypervisor has enabled)"
            return Support(missing, reason)
        if self.llvm.problem or not self.compiler_problem:
            return Support((), self.llvm.problem)
        is_bundled = any((self.system, variant.name) in bundle.platforms for bundle in self.bundles())
        return Support((), None if is_bundled or shipped.has(self.system, variant.name) else self.compiler_problem)

    def has(self, feature: str) -> bool | None:
        """Whether the CPU has a feature, by LLVM, which checks the OS too, or else by py-cpuinfo.

        None if neither answered.
        """
        source = self.cpuinfo if self.llvm.problem else self.llvm
        return None if source.problem else not source.missing_features([feature])

    def usable(self) -> list[str]:
        """Returns the names of the variants that can run, best first."""
        return [name for name, variant in VARIANTS.items() if self.support(variant).usable]


@functools.lru_cache(1024)
def normalize_feature(flag: str) -> str:
    """Returns one spelling of a feature that each OS spells differently: sse4.1 and sse4_1, or sse3 and pni."""
    letters = "".join(filter(str.isalnum, flag.lower()))
    return _ALIASES.get(letters, letters)


@functools.lru_cache(16)
def _normalize_all(features: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(normalize_feature, features))


def architecture() -> str:
    machine = platform.machine().lower()
    machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)
    if machine == "aarch64" and "AMD64" in sys.version:  # an x86-64 Python on Windows for Arm
        machine = "x86_64"
    return machine if sys.maxsize > 2**32 else f"32-bit {machine}"


def _corrupts_avx512_masks() -> bool:
    """Whether this is macOS before 12.2, or Darwin 21.3, which does not restore mask registers after a signal."""
    return sys.platform == "darwin" and [int(part) for part in platform.release().split(".")[:2]] < [21, 3]


def ask_llvm() -> Source:
    try:
        with defer_interrupts():
            import llvmlite.binding as llvm
    except Exception as error:
        return Source(problem=f"llvmlite, which comes with numba, cannot be imported ({error})")
    try:
        llvm.check_jit_execution()
    except OSError:
        return Source(llvm.get_host_cpu_name(), problem=NO_EXECUTABLE_MEMORY)
    try:
        features = [name for name, present in llvm.get_host_cpu_features().items() if present]
    except RuntimeError:  # LLVM cannot list features on every OS; the baseline needs no listing
        features = []
    if architecture() == "x86_64":
        features += baseline("x86_64").features
    elif architecture() == "aarch64":
        features += arm.optional_features()
    if _corrupts_avx512_masks():
        features = [name for name in features if not name.startswith("avx512")]
    return Source(llvm.get_host_cpu_name(), tuple(sorted(set(features))))


def ask_cpuinfo() -> Source:
    if not child.can_start():
        return Source(problem="py-cpuinfo was not asked: it would relaunch this frozen or embedded application")
    try:
        name, flags = child.ask(_CPUINFO_SCRIPT, CPUINFO_TIMEOUT)
    except child.ChildFailed as failure:
        return Source(problem=f"py-cpuinfo {failure}")
    if sys.platform == "win32" and "sse3" not in map(normalize_feature, flags):  # the registry's list ends at SSE2
        return Source(name, problem="py-cpuinfo could not read CPUID")
    return Source(name, tuple(flags), None if flags else "py-cpuinfo reported no features")


def _remembered_cpuinfo(llvm: Source, afresh: bool) -> Source:
    if not llvm.name or not child.can_start():
        return ask_cpuinfo()
    # LLVM's answer is in the name, so machines that share a cache folder each keep their own.
    entry = f"hardware/{cache.digest(architecture(), repr(llvm), _origin('cpuinfo') or '')}"
    if not afresh and (stored := cache.read(entry)):
        name, features, problem = json.loads(stored)
        return Source(name, tuple(features), problem)
    source = ask_cpuinfo()
    cache.write(entry, json.dumps(source).encode())
    return source


def _origin(module: str) -> str | None:
    """Returns where a module would be imported from, or None."""
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None
    return None if spec is None else str(spec.origin)


def examine(afresh: bool = False) -> Cpu:
    with locks.setup:
        llvm = ask_llvm()
        compiler_problem = None if _origin("numba") else "numba is not installed"
        return Cpu(architecture(), llvm, _remembered_cpuinfo(llvm, afresh), compiler_problem)


@functools.cache
def this_cpu() -> Cpu:
    return examine()
