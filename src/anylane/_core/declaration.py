"""The base class of operators, and the records that go with it."""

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
    """The halo: how many source pixels an operator reads on each side of the one that a position falls in."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0


class Example:
    """The arguments of one call, with which tests and `anylane precompile` exercise an operator."""

    def __init__(self, *args: Any, **options: Any) -> None:
        self.args, self.options = args, options


class ExtraExample(Example):
    """An example whose kernel only recombines parts that other examples reach. Quick test runs leave it out."""


class Recipe(NamedTuple):
    """The call that made a declaration, with Specs for its arrays. Recordings and pickles rebuild it from this."""

    operator: str
    arguments: dict[str, Any]


class CapacityRequest(Exception):
    """Asks for a call to be run again, with a program whose lists have this capacity. Users never see it."""

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        self.capacity = capacity


class Declaration:
    """The definition of an operator. An instance is one valid use of it, for certain shapes, types and options.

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
    allows_in_place = False  # whether its kernels may be given one array as both an input and the result
    whole_axes: tuple[int, ...] | None = None  # the axes that `build.window` may not cut, or None if it takes no window
    call_recipe: Recipe
    supports_gles = False  # whether `on_gles` can lower this use of it
    takes_symbols = False  # whether a user's declaration may be traced with symbolic sizes, as built-in ones are
    declaring_operator: Any = None  # the `Operator` that made it, if any

    if TYPE_CHECKING:  # At run time, a declaration that lacks one of these does not support that back end.

        def reference(self, *arrays: Any, **unused: Any) -> Any: ...
        def on_cpu(self, build: CpuBuilder, *operands: Any, **unused: Any) -> None: ...
        def on_opencl(self, build: OpenCLBuilder, *operands: Any, **unused: Any) -> None: ...
        def on_gles(self, build: GlesBuilder, *operands: Any, **unused: Any) -> None: ...

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return self.output if isinstance(self.output, tuple) else (self.output,)

    @classmethod
    def declare_for_halves(cls, schema: Any, arguments: dict[str, Any]) -> Declaration:
        """Declares a call that has float16 or bfloat16 among its arrays, or as its `dtype`."""
        return cls(**arguments)

    def named_results(self, results: Any) -> dict[str, np.ndarray]:
        """Returns the results by name, as `anylane run` writes them."""
        arrays = results if isinstance(results, tuple) else (results,)
        if len(arrays) == 1:
            return {"result": results}
        return dict(zip(self.results or map(str, range(len(arrays))), arrays))

    def on_reference(self, build: ReferenceBuilder, out: Any, *operands: Operand | None) -> None:
        """Adds a call of `reference`."""
        build.evaluate(self.name, self.reference, [out] if isinstance(out, Operand) else out, operands)

    def add_result_checks(self, build: Builder, outs: Sequence[Operand]) -> None:
        """Adds the checks that only a run can make. It is called after the operator's kernels are added."""

    def lower_direct_call(self, lower: Callable[[Declaration], Program], capacity: int) -> Program:
        """Returns the program for a call or a plan that allocates its own results, whose shapes are then free.

        Such a program may raise `CapacityRequest`. `capacity` is what it asked for, an estimate of that, or 0.
        """
        return lower(self)

    def as_elementwise(self) -> Declaration | None:
        """Returns an `Elementwise` with the same result, which graphs can fuse, or None if there is none."""
        return None

    def row_tiler(self, arrays: Sequence[Spec | None]) -> RowTiler | None:
        """Returns how to compute the result a few rows at a time, or None if that cannot be done.

        A subclass that declares a `border` promises that it is a stencil, which is enough.
        """
        return None if self.border is Declaration.border else stencil_row_tiler(self, arrays)

    def tolerance(self, *arrays: Any, **unused: Any) -> Any:
        """Returns how far a target's result may be from the reference's, element by element."""
        return 0.0

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        """Yields small calls that between them reach every kernel, and both sides of every tile edge."""
        return iter(())
