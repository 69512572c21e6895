"""Raw addresses, calls, atomics and the floating-point mode. Most serve the scheduler, and exist only when compiled."""

from ..simd.ops import Pointer


class _CompiledOnly(RuntimeError):
    pass


def words_at(address: int) -> Pointer:
    """Returns a pointer to the int64 values at an address."""
    raise _CompiledOnly


def call(function: int, a: int, b: int, c: int, d: int, e: int) -> None:
    """Calls a C function that takes up to five integers or pointers."""
    raise _CompiledOnly


def atomic_read(p: Pointer, index: int) -> int:
    raise _CompiledOnly


def atomic_add(p: Pointer, index: int, amount: int) -> int:
    """Adds `amount` to an element, and returns its old value. Plain Python runs a kernel on one thread."""
    old: int = p[index]
    p[index] = old + amount
    return old


def atomic_swap(p: Pointer, index: int, value: int) -> int:
    """Writes a value, and returns the old one."""
    raise _CompiledOnly


def atomic_replace(p: Pointer, index: int, old: int, new: int) -> bool:
    """Writes `new` if the value is `old`, and says whether it was."""
    raise _CompiledOnly


def pause() -> None:
    """Tells the core that this is a waiting loop."""
    raise _CompiledOnly


def float_mode() -> int:
    """Reads the thread's floating-point control register: MXCSR on x86, and FPCR on Arm."""
    raise _CompiledOnly


def set_float_mode(mode: int) -> None:
    raise _CompiledOnly


def standard_float_mode() -> int:
    """Returns the mode that rounds to nearest, keeps subnormals and traps nothing."""
    raise _CompiledOnly


def flush_denormals() -> None:
    """Treats denormal operands and results as 0, until `keep_denormals`. Plain Python goes on keeping them.

    Trained networks have dead channels whose weights are denormal, and on those Intel's cores are many times slower.
    """


def keep_denormals() -> None:
    """Returns to the standard mode, as a kernel must before it ends."""
