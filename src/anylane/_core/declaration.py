"""How an operator is declared."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._runtimes.base import Builder, Program
from .._runtimes.operand import Operand
from .._runtimes.spec import Spec
from .row_tiling import RowTiler, stencil_row_tiler

if TYPE_CHECKING:
    from .._runtimes.cpu.builder import CpuBuilder
    from .._runtimes.gles.builder import GlesBuilder
    from .._runtimes.opencl.builder import OpenCLBuilder
    from .._runtimes.reference import ReferenceBuilder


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


class Recipe(NamedTuple):
    """The call that made a declaration, with Specs for its arrays. Recordings and pickles rebuild it from this."""

    operator: str
    arguments: dict[str, Any]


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
    call_recipe: Recipe
    supports_gles = False  # whether `on_gles` serves it
    declaring_operator: Any = None  # the `Operator` that made it, if any

    if TYPE_CHECKING:  # At run time, a declaration that lacks one of these does not support that back end.

        def reference(self, *arrays: Any, **unused: Any) -> Any: ...
        def on_cpu(self, build: CpuBuilder, *operands: Any, **unused: Any) -> None: ...
        def on_opencl(self, build: OpenCLBuilder, *operands: Any, **unused: Any) -> None: ...
        def on_gles(self, build: GlesBuilder, *operands: Any, **unused: Any) -> None: ...

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return self.output if isinstance(self.output, tuple) else (self.output,)

    def named_results(self, results: Any) -> dict[str, np.ndarray]:
        """Its results by name, as `anylane run` writes them."""
        arrays = results if isinstance(results, tuple) else (results,)
        return (
            dict(zip(self.results or map(str, range(len(arrays))), arrays)) if len(arrays) > 1 else {"result": results}
        )

    def on_reference(self, build: ReferenceBuilder, out: Any, *operands: Operand | None) -> None:
        build.evaluate(self.name, self.reference, [out] if isinstance(out, Operand) else out, operands)

    def add_result_checks(self, build: Builder, outs: Sequence[Operand]) -> None:
        """Adds checks of the results that only a run can make. It is called after the operator's own kernels."""

    def lower_direct_call(self, lower: Lowering, arrays: Sequence[Any]) -> Program:
        """Returns the program for a call or a plan that allocates its own results, whose shapes are then free."""
        return lower(self, arrays)

    def row_tiler(self, arrays: Sequence[Spec | None]) -> RowTiler | None:
        """How it runs in strips, if it can. One that declares a border promises that it is local."""
        return None if self.border is Declaration.border else stencil_row_tiler(self, arrays)

    def tolerance(self, *arrays: Any, **unused: Any) -> Any:
        """How far a target may be from `reference`, element by element."""
        return 0.0

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        """Small calls that between them reach every kernel, and both sides of every tile edge."""
        return iter(())


Lowering = Callable[[Declaration, Sequence[Any]], Program]  # for arrays that are laid out like these
