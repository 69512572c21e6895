"""Which optional features kernels may use: those that the CPU has, the OS allows and the user has not switched off."""

import ctypes
import functools
import os
import re
import sys

from .._base.errors import ValidationError
from ..cpu_variants.optional_features import FEATURES, Feature
from ..cpu_variants.variants import VARIANTS
from .cpu import Cpu, normalize_feature, this_cpu

VARIABLE = "ANYLANE_DISABLE_FEATURES"

_SYS_ARCH_PRCTL, _ARCH_REQ_XCOMP_PERM, _XFEATURE_XTILEDATA = 158, 0x1023, 18


def _names(feature: Feature) -> tuple[str, ...]:
    return feature.name, *feature.implies


def disabled() -> frozenset[str]:
    """Returns the features that the environment switches off. Naming amx-tile switches off all that need it."""
    return _parse(os.environ.get(VARIABLE, ""))


@functools.lru_cache(8)
def _parse(text: str) -> frozenset[str]:
    found: set[str] = set()
    for word in re.findall(r"[^\s,;]+", text):
        matches = {
            name for name, each in FEATURES.items() if normalize_feature(word) in map(normalize_feature, _names(each))
        }
        if not matches:
            raise ValidationError(f"{VARIABLE}: expected some of {', '.join(FEATURES)}, got {word!r}")
        found |= matches
    return frozenset(found)


def is_present(cpu: Cpu, feature: Feature) -> bool:
    """Whether a CPU has a feature that anylane can use on its OS. This holds for a saved report too."""
    if not cpu.support(VARIANTS[feature.variant]).usable or not all(map(cpu.has, _names(feature))):
        return False
    if cpu.system != "linux" and "amx-tile" in feature.implies:
        return False
    # On Arm, py-cpuinfo only repeats what the OS was asked already, and inside an emulator it sees the host.
    cpuinfo_would_know = cpu.architecture == "x86_64" and (feature.in_cpuid_reader or cpu.system == "linux")
    return not (cpuinfo_would_know and cpu.cpuinfo.missing_features(_names(feature)))


@functools.cache
def _request_tiles() -> bool:
    """Asks Linux for AMX's registers, for all threads. It refuses if a thread's signal stack could not hold them."""
    return bool(
        sys.platform == "linux"
        and not ctypes.CDLL(None).syscall(
            *map(ctypes.c_long, (_SYS_ARCH_PRCTL, _ARCH_REQ_XCOMP_PERM, _XFEATURE_XTILEDATA))
        )
    )


def is_usable(name: str) -> bool:
    """Whether this process may use a feature. The OS is asked for AMX only when a kernel first wants it."""
    feature = FEATURES[name]
    if name in disabled() or not is_present(this_cpu(), feature):
        return False
    return "amx-tile" not in feature.implies or _request_tiles()
