"""Asks the OS about an Arm CPU's optional features, which LLVM does not list."""

import ctypes
import sys

_AT_HWCAP, _AT_HWCAP2 = 16, 26
_LINUX_BITS = {"dotprod": (_AT_HWCAP, 20), "i8mm": (_AT_HWCAP2, 13)}
_MACOS_NAMES = {"dotprod": b"hw.optional.arm.FEAT_DotProd", "i8mm": b"hw.optional.arm.FEAT_I8MM"}
_WINDOWS_NUMBERS = {"dotprod": 43}  # PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE


def _macos_flag(name: bytes) -> bool:
    value, size = ctypes.c_int(0), ctypes.c_size_t(ctypes.sizeof(ctypes.c_int))
    ctypes.CDLL(None).sysctlbyname(name, ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
    return bool(value.value)


def optional_features() -> list[str]:
    """Returns their names, in LLVM's spelling."""
    if sys.platform == "win32":
        return [name for name, n in _WINDOWS_NUMBERS.items() if ctypes.windll.kernel32.IsProcessorFeaturePresent(n)]
    elif sys.platform == "darwin":
        return [name for name, key in _MACOS_NAMES.items() if _macos_flag(key)]
    elif sys.platform == "linux":
        getauxval = ctypes.CDLL(None).getauxval
        return [name for name, (entry, bit) in _LINUX_BITS.items() if getauxval(ctypes.c_ulong(entry)) >> bit & 1]
    else:
        return []
