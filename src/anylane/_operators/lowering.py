"""From a declaration to a program for one target, and the bounded caches that keep such programs."""

from collections.abc import Hashable, Sequence
from typing import Any

from .. import _locks
from .._runtimes.contract import Program, Window
from .._runtimes.devices import new_builder
from .._runtimes.operand import Constant, Operand
from .._runtimes.spec import Spec
from .arguments import check_output
from .declaration import Declaration


def lower(
    declaration: Declaration,
    target: str,
    inputs: Sequence[int | Constant | None],
    arrays: Sequence[Any],
    out: Any,
    window: Window | None = None,
) -> Program:
    """`inputs` says, for each of the operator's arrays, which of `arrays` it is. A Spec there is a dense one."""
    if window is None:
        window = [range(side) for side in declaration.output.shape]
    output = Spec(map(len, window), declaration.output.dtype)
    if out is not None:
        check_output(out, output)
    with _locks.setup:
        build = new_builder(target)
        given = [build.argument(Spec(a.shape, a.dtype), None if isinstance(a, Spec) else a) for a in arrays]
        result = build.argument(output, out)
        if output.size:
            operands = [
                Operand.of_constant(source)
                if isinstance(source, Constant)
                else None
                if source is None
                else given[source]
                for source in inputs
            ]
            getattr(declaration, build.hook)(build, window, result, *operands)
        return build.finish()


class ProgramCache(dict[Hashable, Program]):
    """Reading is a plain dictionary lookup, for speed. The oldest entry makes way for the newest."""

    LIMIT = 128

    def add(self, key: Hashable, program: Program) -> Program:
        with _locks.setup:
            if len(self) >= self.LIMIT:
                del self[next(iter(self))]
            self[key] = program
        return program
