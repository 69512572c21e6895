"""How an operator is declared."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._runtimes.base import Builder, Program
from .._runtimes.operand import Operand
from .._runtimes.spec import Spec
from .row_tiling import RowTiler, stencil_row_tiler


class Border(NamedTuple):
    """How many source pixels an operator reads on each side of the one that an output position falls in."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0


class Example:
    """Arguments for one call."""

    def __init__(self, *args: Any, **options: Any) -> None:
        self.args, self.options = args, options


class ExtraExample(Example):
    """An example whose kernel only recombines parts that other examples reach. Quick test runs leave it out."""


class Declaration:
    """An operator is a subclass. An instance is one valid use of it, for certain shapes, types and options.

    `__init__` has the operator's own signature. Its arrays are the parameters annotated `Spec`, or `Spec | None`, or
    `Spec | float` if a number will do, or `list[Spec]`. It raises `BadArgument`, or sets `output`.
    It may define:

        reference(self, *arrays)                 the definition, in NumPy
        on_cpu(self, build, out, *arrays)        adds the kernel calls that fill `out`
        on_opencl(self, build, out, *arrays)     likewise

    Arrays come in the signature's order, a list's one by one, with None for one that was left out or was a number.
    For several results, `output` is a tuple, and so are `out` and what `reference` returns.
    """

    name: str

    output: Any  # a Spec, or a tuple of them
    results: tuple[str, ...] = ()  # their names, if there are several. By default they are numbered
    border = Border()
    strided = False  # whether its kernels take arrays as they come, and ask `build.dense` for what they need
    allows_in_place = False  # whether its CPU kernel may be given one array as both an input and the result
    whole_axes: tuple[int, ...] | None = None  # if it heeds `build.window`: the axes that a window may not cut
    _recipe: tuple[str, dict[str, Any]]  # the operator's name and arguments, from which a recording rebuilds it
    supports_gles = False  # whether `on_gles` serves it
    _operator: Any = None  # that made it

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return self.output if isinstance(self.output, tuple) else (self.output,)

    def named_results(self, results: Any) -> dict[str, np.ndarray]:
        """Its results by name, as `anylane run` writes them."""
        arrays = results if isinstance(results, tuple) else (results,)
        return (
            dict(zip(self.results or map(str, range(len(arrays))), arrays)) if len(arrays) > 1 else {"result": results}
        )

    def on_reference(self, build: Any, out: Any, *operands: Operand | None) -> None:
        definition = self.reference  # type: ignore[attr-defined]
        build.evaluate(self.name, definition, [out] if isinstance(out, Operand) else out, operands)

    def add_result_checks(self, build: Builder, outs: Sequence[Operand]) -> None:
        """Adds checks of the results that only a run can make. It is called after the operator's own kernels."""

    def lower_direct_call(self, lower: "Lowering", arrays: Sequence[Any]) -> Program:
        """Returns the program for a call or a plan that allocates its own results, whose shapes are then free."""
        return lower(self, arrays)

    def row_tiler(self, arrays: Sequence[Spec | None]) -> RowTiler | None:
        """How it runs in strips, if it can. One that declares a border promises that it is local."""
        return None if self.border is Declaration.border else stencil_row_tiler(self, arrays)

    def tolerance(self, *arrays: Any, **unused: Any) -> Any:
        """How far a target may be from `reference`, element by element."""
        return 0.0

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        """Small calls that between them reach every kernel, and both sides of every tile edge."""
        return iter(())


Lowering = Callable[[Declaration, Sequence[Any]], Program]  # for arrays that are laid out like these
