"""What every back end provides. An operator adds work to a builder; the builder makes a program; the program runs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .operand import Constant, Operand
from .spec import Spec


class KernelInfo(NamedTuple):
    """A kernel that a plan runs."""

    name: str
    target: str
    tile: tuple[int, ...]  # what one step of a CPU kernel covers, or an OpenCL kernel's work-group size


class Program(ABC):
    """Work for arrays of fixed shapes, types and strides. Safe to run from many threads at once."""

    kernels: tuple[KernelInfo, ...] = ()

    @abstractmethod
    def run(self, arrays: list[Any], out: Any) -> Any:
        """Returns `out`, or a new array if that is None. `out` may overlap the inputs. `arrays` may be changed."""


class Builder(ABC):
    """Declare each input in order, then the output, then let the operator add its work, then finish."""

    hook: ClassVar[str]  # the method of a declaration that adds work to this kind of builder

    def __init__(self, target: str) -> None:
        self.target = target
        self.specs: list[Spec] = []  # of the inputs, and last of the output

    def argument(self, spec: Spec, example: Any) -> Operand:
        """The next array that each run is given. It will be laid out like `example`, or densely if that is None."""
        self.specs.append(spec)
        return Operand.dense(len(self.specs) - 1, spec)

    def dense(self, operand: Operand, axes: int) -> Operand:
        """A whole argument or constant with its last `axes` axes dense. If they are not, each run works on a copy."""
        return operand

    def table(self, values: Any, dtype: Any = None) -> Any:
        """Small constant data for a kernel, such as indices or weights."""
        constant = Constant.copy_of(np.asarray(values, dtype))
        constant.is_table = True
        return Operand.of_constant(constant)

    @abstractmethod
    def finish(self) -> Program: ...


Window = Sequence[range]


def flattened(arguments: Iterable[Any]) -> Iterator[Any]:
    """A kernel's arguments, with each record replaced by its fields."""
    for argument in arguments:
        if isinstance(argument, tuple) and not isinstance(argument, Operand):
            yield from flattened(argument)
        else:
            yield argument
