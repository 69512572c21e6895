"""The thread's floating-point mode, for what Python and NumPy compute: tables, folded constants and the reference.

Other libraries may flush subnormals to zero, or change the rounding. Compiled kernels get the standard mode from the
scheduler instead.
"""

import contextlib
import ctypes
import sys
from collections.abc import Iterator

_WINDOWS_DENORMAL_AND_ROUNDING = 0x03000300  # _MCW_DN | _MCW_RC
_ENVIRONMENT_BYTES = 512  # more than any fenv_t


def is_standard_float_mode(subnormal: float = 2.0**-1070, one: float = 1.0, tiny: float = 2.0**-80) -> bool:
    """The operands are parameters, so that Python does not fold the arithmetic when it compiles this function."""
    return subnormal * one > 0 and one + tiny == one and one - tiny == one


@contextlib.contextmanager
def standard_float_mode() -> Iterator[None]:
    """Rounds to nearest and keeps subnormals inside the block, and then restores the caller's mode."""
    if is_standard_float_mode():
        yield
    elif sys.platform == "win32":
        control = ctypes.cdll.ucrtbase._controlfp
        saved_word = control(0, 0)
        control(0, _WINDOWS_DENORMAL_AND_ROUNDING)
        try:
            yield
        finally:
            control(saved_word, _WINDOWS_DENORMAL_AND_ROUNDING)
    else:
        libm, saved = ctypes.CDLL(None), ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
        is_macos = sys.platform == "darwin"
        default = ctypes.byref(ctypes.c_char.in_dll(libm, "_FE_DFL_ENV")) if is_macos else ctypes.c_void_p(-1)
        libm.fegetenv(saved)
        libm.fesetenv(default)
        try:
            yield
        finally:
            libm.fesetenv(saved)
