"""How an operator is declared."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._runtimes.contract import Window
from .._runtimes.operand import Operand
from .._runtimes.spec import Spec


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


class Declaration(ABC):
    """An operator is a subclass. An instance is one valid use of it, for certain shapes, types and options.

    `__init__` has the operator's own signature. Parameters annotated `Spec`, or `Spec | None`, are its arrays. It
    raises `BadArgument`, or sets `output`. The methods below take the arrays in that same order.
    """

    name: ClassVar[str]

    output: Spec
    border = Border()
    whole_axes: tuple[int, ...] = ()  # of the output, which a window may not cut

    @abstractmethod
    def reference(self, *arrays: Any, **unused: Any) -> np.ndarray:
        """The definition, in NumPy."""

    @abstractmethod
    def on_cpu(self, *arguments: Any, **unused: Any) -> None:
        """`(build, window, out, *operands)`: adds the work that fills `out`, the `window` part of the output."""

    @abstractmethod
    def on_opencl(self, *arguments: Any, **unused: Any) -> None:
        """As `on_cpu`."""

    def on_reference(self, build: Any, window: Window, out: Operand, *operands: Operand | None) -> None:
        build.evaluate(self.name, self.reference, operands, window)

    def tolerance(self, *arrays: Any, **unused: Any) -> np.ndarray | float:
        """How far a target may be from `reference`, element by element."""
        return 0.0

    @staticmethod
    @abstractmethod
    def examples(rng: "np.random.Generator") -> Iterator[Example]:
        """Small calls that between them reach every kernel, and both sides of every tile edge."""
