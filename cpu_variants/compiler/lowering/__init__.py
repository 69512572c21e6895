"""The LLVM form of every op and operator of the vector layer.

A function here both types and emits its op: the front end learns the result's type by emitting into a throwaway
function. Parameters annotated `Value` are run-time values, and the others are constants. A lowering has the name of its
op, which is how a kernel's cache key finds it.
"""

from . import arithmetic, atomics, convert, low_precision, memory, operators, reduce, shuffle  # noqa: F401  (they register themselves)
