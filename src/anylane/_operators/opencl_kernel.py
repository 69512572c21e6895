"""An existing OpenCL kernel as an operator."""

import dataclasses
import operator
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import ValidationError
from .._runtimes.gpu.tensor import DeviceTensor
from .._runtimes.opencl.arguments import Image, Local, Sampler, Updated
from .._runtimes.opencl.borrowing import is_array
from .._runtimes.operand import Operand
from .._runtimes.spec import Spec
from .arguments import Symbol, as_array, as_outputs, choose_target, first_symbol, layout, returned, spec_of
from .checks import BadArgument, shown
from .declaration import Declaration
from .lowering import ProgramCache, lower

MAX_SOURCE = 2**24


@dataclasses.dataclass(frozen=True)
class Read:
    """Where an input array was among a kernel's arguments."""

    spec: Spec


def _sizes(argument: str, value: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, [value] if np.ndim(value) == 0 else value))
    except (TypeError, ValueError):
        sizes = ()
    if not 1 <= len(sizes) <= 3 or not all(0 <= size < 2**32 for size in sizes):
        raise BadArgument(argument, "one to three whole numbers", shown(value))
    return sizes


def _inner(argument: Any) -> Any:
    return argument.array if isinstance(argument, Image | Updated) else argument


def _with_inner(argument: Any, inner: Any) -> Any:
    return dataclasses.replace(argument, array=inner) if isinstance(argument, Image | Updated) else inner


class KernelCall(Declaration):
    """`arguments` are the kernel's own, with each input array replaced by a `Read`."""

    def __init__(
        self, source: str, name: str, options: str, arguments: Sequence[Any], global_size: Any, local_size: Any
    ) -> None:
        self.source, self.name, self.options, self.arguments = source, name, options, list(arguments)
        self._recipe = "OpenCLKernel", dict(vars(self), global_size=global_size, local_size=local_size)
        results = [a.array.spec if isinstance(a, Updated) else _inner(a) for a in arguments if self._is_result(a)]
        if not results:
            raise BadArgument("arguments", "a Spec, or Updated(array), in the place of each result", "none")
        self.output = (
            spec_of("result", results[0]) if len(results) == 1 else tuple(spec_of("result", r) for r in results)
        )
        shape = results[0].shape
        self.global_size = _sizes("global_size", shape[1::-1] or 1 if global_size is None else global_size)
        self.local_size = None if local_size is None else _sizes("local_size", local_size)

    @staticmethod
    def _is_result(argument: Any) -> bool:
        if isinstance(argument, Updated) and not isinstance(argument.array, Read):
            raise BadArgument("Updated", "an array", shown(argument.array))
        return isinstance(argument, Updated) or isinstance(_inner(argument), Spec)

    def on_opencl(self, build: Any, out: Any, *arrays: Operand) -> None:
        inputs, results, arguments = iter(arrays), iter([out] if isinstance(out, Operand) else out), []
        for argument in self.arguments:
            if isinstance(argument, Updated):
                arguments.append(next(results))
                build.commands.append(build.copier(arguments[-1], next(inputs)))
            elif isinstance(_inner(argument), Spec | Read):
                arguments.append(_with_inner(argument, next(results if self._is_result(argument) else inputs)))
            else:
                arguments.append(argument)
        build.run_source(
            self.source, self.name, self.global_size, *arguments, local_size=self.local_size, options=self.options
        )


class OpenCLKernel:
    """A kernel of OpenCL C source, unchanged, as a function of arrays or of a graph's values.

    source: the text, or a `pathlib.Path` to it. options: as for `clBuildProgram`, such as "-DRADIUS=2".

    Call it with the kernel's own arguments in order. An array is an input, and a `Spec` is a result to be returned;
    either becomes a buffer or an `image2d_t`, as the signature says. `global_size` is by default the first result's
    width and height.
    """

    __module__ = "anylane.extend"

    def __init__(self, source: "str | os.PathLike[str]", name: str, *, options: str = "") -> None:
        if isinstance(source, os.PathLike):
            with open(source, encoding="utf-8-sig", errors="replace") as file:
                source = file.read(MAX_SOURCE + 1)
        if (
            not all(isinstance(text, str) and "\0" not in text for text in (source, name, options))
            or len(source) > MAX_SOURCE
        ):
            raise ValidationError(
                "OpenCLKernel: expected text for source, name and options, of at most 2**24 characters"
            )
        self._identity, self._programs = (source, name, options), ProgramCache()

    def __getstate__(self) -> dict[str, Any]:
        return {"_identity": self._identity, "_programs": ProgramCache()}

    def __call__(
        self,
        *arguments: Any,
        global_size: Any = None,
        local_size: Any = None,
        out: Any = None,
        target: str | None = None,
    ) -> Any:
        arrays = [a for a in map(_inner, arguments) if isinstance(a, np.ndarray | DeviceTensor | Symbol) or is_array(a)]
        try:
            described = [
                _with_inner(a, Read(spec_of(f"argument {n + 1}", _inner(a))))
                if any(_inner(a) is x for x in arrays)
                else a
                for n, a in enumerate(arguments)
            ]
            call = KernelCall(*self._identity, described, global_size, local_size)
            if (symbol := first_symbol(*arrays, out)) is not None:
                return symbol._add_node(call, arrays, out, target)
            arrays = [as_array("an array", a) for a in arrays]
            outs = None if out is None else as_outputs(out)
            chosen = choose_target(target, [("an array", each) for each in (*arrays, *(outs or ()))], "opencl")
            key = (chosen, repr((described, call.global_size, call.local_size)), *map(layout, (*arrays, *(outs or ()))))
            program = self._programs.get(key) or self._programs.add(
                key, lower(call, chosen, range(len(arrays)), arrays, outs)
            )
        except BadArgument as error:
            raise ValidationError(f"{self._identity[1]}: {error}") from None
        results = program.run(arrays, outs)
        return returned(results) if out is None else out


WRAPPERS: dict[str, Any] = {kind.__name__: kind for kind in (Image, Local, Read, Sampler, Updated)}
