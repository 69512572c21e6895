"""Symbolic sizes and scalars, with which work is lowered once and then bound to new arguments on each call.

Lowering is ordinary Python. To trace it, some of its numbers are replaced by `Sym`s, which behave as their current
values do, and record what is done with them:

- Arithmetic makes another Sym.
- A comparison gives a plain bool, and leaves a *guard*: the trace holds only for arguments that compare the same way.
- Whatever needs a real number, such as `int`, `range`, NumPy or formatting, *pins* the Sym, which guards its value.
- Hashing raises `Untraceable`, since a dictionary or a cache could keep the Sym beyond its trace.

So any code is traced correctly, but each guard that fails costs another trace. The functions here avoid guards. On
plain numbers they do what their built-in namesakes do.
"""

from .functions import (
    for_each,
    hint,
    is_symbolic,
    is_tracing,
    length,
    maximum,
    minimum,
    per_call,
    pin,
    span,
    to_float,
    to_int,
)
from .trace import Sym, Trace, Untraceable, current as current_trace

__all__ = [
    "Sym",
    "Trace",
    "Untraceable",
    "current_trace",
    "for_each",
    "hint",
    "is_symbolic",
    "is_tracing",
    "length",
    "maximum",
    "minimum",
    "per_call",
    "pin",
    "span",
    "to_float",
    "to_int",
]
