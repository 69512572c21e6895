"""The types of a kernel's parameters, and the one calling convention that all kernels share.

A kernel is a Python function `(begin, end, *parameters)` that does work items `begin` to `end - 1`. Its object exports

    void entry(const int64 *arguments, const int64 *bases, char *scratch, int64 begin, int64 end)

`arguments` holds the parameters in order, records flattened. An integer or a float takes one word. A pointer takes
two: an index into `bases`, or -1 for the thread's `scratch`, then a byte offset. Base 0 is null, for absolute
addresses. The run's arrays follow it, and then the temporaries. Only `bases` changes from call to call, so a table of
arguments is built once for each shape and shared by all threads.
"""

from typing import NamedTuple, TypeAlias

SCRATCH_BASE = -1


class Kind(NamedTuple):
    """A scalar, a vector (`lanes` > 0), or a pointer to either."""

    dtype: str
    lanes: int = 0
    pointer: bool = False


class Record(NamedTuple):
    """A NamedTuple of parameters."""

    cls: type
    fields: tuple["Parameter", ...]


Parameter: TypeAlias = Kind | Record

INT = Kind("int64")
FLOAT = Kind("float32")
DOUBLE = Kind("float64")
BOOL = Kind("bool")
