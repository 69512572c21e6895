"""The LLVM form of each op."""

from . import arithmetic, atomics, convert, memory, operators, reduce, shuffle  # noqa: F401  (they register themselves)
