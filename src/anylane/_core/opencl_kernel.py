"""An existing OpenCL kernel as an operator."""

from __future__ import annotations

import dataclasses
import functools
import numbers
import operator
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.errors import ValidationError
from .._runtimes.gpu.tensor import layout_key
from .._runtimes.opencl.arguments import Image, Local, Sampler, Updated
from .._runtimes.opencl.includes import MAX_SOURCE, has_computed_include, inline_headers, read_source
from .._runtimes.operand import Operand
from .._runtimes.spec import Spec
from . import structs
from .arguments import Symbol, as_array, as_outputs, choose_target, first_symbol, spec_of, unpack_results
from .checks import BadArgument, short_repr
from .declaration import Declaration, Recipe
from .lowering import ProgramCache, lower

if TYPE_CHECKING:
    from .._runtimes.opencl.builder import OpenCLBuilder


@dataclasses.dataclass(frozen=True)
class Read:
    """A placeholder for an input array among a kernel's arguments."""

    spec: Spec


def _parse_sizes(argument: str, value: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, [value] if np.ndim(value) == 0 else value))
    except (TypeError, ValueError):
        sizes = ()
    if not 1 <= len(sizes) <= 3 or not all(0 <= size < 2**32 for size in sizes):
        raise BadArgument(argument, "one to three whole numbers", short_repr(value))
    return sizes


def _unwrap(argument: Any) -> Any:
    """Returns the array or Spec inside an `Image` or an `Updated`, and any other argument as it is."""
    return argument.array if isinstance(argument, Image | Updated) else argument


def _rewrap(argument: Any, inner: Any) -> Any:
    return dataclasses.replace(argument, array=inner) if isinstance(argument, Image | Updated) else inner


def _is_input(value: Any) -> bool:
    """Whether an argument is an array to pass in. As for operators, an object of any unknown type is tried as one."""
    others = (Spec, Local, Sampler, Image, Updated, numbers.Number, np.generic, tuple, list, bytes, str)
    return value is not None and not isinstance(value, others)


def _without_structs(argument: Any) -> Any:
    inner = _unwrap(argument)
    if not structs.is_structured(inner):
        return argument
    if argument is inner and isinstance(inner, np.ndarray | np.void) and not inner.ndim:
        return structs.by_value(inner)
    return _rewrap(argument, structs.plain_view(structs.native(inner) if isinstance(inner, np.ndarray) else inner))


def _plain_output(out: Any) -> Any:
    if structs.is_structured(out) and out.dtype != out.dtype.newbyteorder("="):
        raise BadArgument("out", "structs in the machine's byte order", str(out.dtype))
    return structs.plain_view(out)


def _as_given(result: Any, given: Any) -> Any:
    """Gives a result in host memory the structured type of its Spec, or of the array that was updated."""
    if structs.is_structured(given) and isinstance(result, np.ndarray):
        return structs.structured_view(result, given.dtype.newbyteorder("="))
    return result


def _default_global_size(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[1::-1] or (1,)


def _call_reference(
    reference: Callable[..., Any], name: str, arguments: Sequence[Any], specs: Sequence[Spec], *arrays: Any
) -> Any:
    """Calls a user's reference with a launch's arguments. It gets copies of the arrays, which it may change."""
    copies = map(np.array, arrays)
    returned = reference(*[next(copies) if isinstance(each, Read) else each for each in map(_unwrap, arguments)])
    results = list(returned) if len(specs) > 1 and isinstance(returned, tuple | list) else [returned]
    shapes, expected = [None if each is None else np.shape(each) for each in results], [spec.shape for spec in specs]
    if shapes != expected:
        raise ValidationError(f"{name}: reference: expected results of shapes {expected}, got {shapes}")
    return unpack_results(results)


class KernelCall(Declaration):
    """One launch of a source whose headers are inlined. Among `arguments`, each input array is replaced by a `Read`."""

    _tolerance = 0.0  # Older pickles lack it.

    def __init__(
        self,
        source: str,
        name: str,
        options: str,
        arguments: Sequence[Any],
        global_size: Any,
        local_size: Any,
        reference: Callable[..., Any] | None = None,
        tolerance: float = 0.0,
    ) -> None:
        self.source, self.name, self.options, self.arguments = source, name, options, list(arguments)
        self.call_recipe = Recipe("OpenCLKernel", dict(vars(self), global_size=global_size, local_size=local_size))
        results = [a.array.spec if isinstance(a, Updated) else _unwrap(a) for a in arguments if self._is_result(a)]
        if not results:
            raise BadArgument("arguments", "a Spec, or Updated(array), in the place of each result", "none")
        self.output = (
            spec_of("result", results[0]) if len(results) == 1 else tuple(spec_of("result", r) for r in results)
        )
        default = _default_global_size(results[0].shape)
        self.global_size = _parse_sizes("global_size", default if global_size is None else global_size)
        self.local_size = None if local_size is None else _parse_sizes("local_size", local_size)
        self._tolerance = tolerance
        if reference is not None:
            vars(self)["reference"] = functools.partial(_call_reference, reference, name, self.arguments, self.outputs)

    def tolerance(self, *arrays: Any, **unused: Any) -> float:
        return self._tolerance

    @staticmethod
    def _is_result(argument: Any) -> bool:
        if isinstance(argument, Updated) and not isinstance(argument.array, Read):
            raise BadArgument("Updated", "an array", short_repr(argument.array))
        return isinstance(argument, Updated) or isinstance(_unwrap(argument), Spec)

    def on_opencl(self, build: OpenCLBuilder, out: Any, *arrays: Operand) -> None:
        inputs, results, arguments = iter(arrays), iter([out] if isinstance(out, Operand) else out), []
        for argument in self.arguments:
            if isinstance(argument, Updated):
                arguments.append(next(results))
                build.commands.append(build.copy_command(arguments[-1], next(inputs)))
            elif isinstance(_unwrap(argument), Spec):
                build.clear(result := next(results))  # its memory may have served an earlier call
                arguments.append(_rewrap(argument, result))
            elif isinstance(_unwrap(argument), Read):
                arguments.append(_rewrap(argument, next(inputs)))
            else:
                arguments.append(argument)
        build.run_inlined_source(self.source, self.name, self.global_size, arguments, self.local_size, self.options)


class OpenCLKernel:
    """A kernel of OpenCL C source, unchanged, as a function of arrays or of a graph's values.

    source: the text, or a `pathlib.Path` to it. options: as for `clBuildProgram`, such as "-DRADIUS=2".
    The file and its headers are read now, so make a new `OpenCLKernel` after editing them.

    reference: a NumPy function that takes the same arguments as a call, and returns the same results. It runs on the
    target "reference", so `testing.check` and `debug.compare` hold the kernel to it, within `tolerance`.

    Call it with the kernel's own arguments in order. An array is an input, and a `Spec` is a result, which starts as
    zeros. Either becomes a buffer or an `image2d_t`, as the signature says. `global_size` is by default the first
    result's width and height.
    """

    __module__ = "anylane.extend"
    _reference: Callable[..., Any] | None = None  # Older pickles lack these two.
    _tolerance = 0.0

    def __init__(
        self,
        source: str | os.PathLike[str],
        name: str,
        *,
        options: str = "",
        reference: Callable[..., Any] | None = None,
        tolerance: float = 0.0,
    ) -> None:
        if reference is not None and not callable(reference):
            raise ValidationError(f"OpenCLKernel: reference: expected a function, got {short_repr(reference)}")
        if not isinstance(tolerance, int | float | np.number) or not tolerance >= 0:
            raise ValidationError(f"OpenCLKernel: tolerance: expected a number from 0 up, got {short_repr(tolerance)}")
        self._reference, self._tolerance = reference, float(tolerance)
        path = None
        if isinstance(source, os.PathLike):
            path = os.fsdecode(source)
            source = read_source(path)
        if (
            not all(isinstance(text, str) and "\0" not in text for text in (source, name, options))
            or len(source) > MAX_SOURCE
        ):
            raise ValidationError(
                "OpenCLKernel: expected text for source, name and options, of at most 2**24 characters"
            )
        source = inline_headers(source, options, path)
        if path and has_computed_include(source):
            folder = os.path.dirname(os.path.abspath(path))
            options = f'-I "{folder}" {options}' if " " in folder else f"-I {folder} {options}"
        self._identity, self._programs = (source, name, options), ProgramCache()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_programs": ProgramCache()}

    def __call__(
        self,
        *arguments: Any,
        global_size: Any = None,
        local_size: Any = None,
        out: Any = None,
        target: str | None = None,
    ) -> Any:
        call, arrays = declare_launch(self, arguments, global_size, local_size)
        try:
            if (symbol := first_symbol(*arrays, out)) is not None:
                return symbol.add_node(call, arrays, out, target)
            outs = None if out is None else as_outputs(tuple(map(_plain_output, out if type(out) is tuple else [out])))
            chosen = choose_target(target, [("an array", each) for each in (*arrays, *(outs or ()))], "opencl")
            key = (
                chosen,
                repr((call.arguments, call.global_size, call.local_size)),
                *map(layout_key, (*arrays, *(outs or ()))),
            )
            program = self._programs.get(key) or self._programs.add(
                key, lower(call, chosen, range(len(arrays)), arrays, outs)
            )
        except BadArgument as error:
            raise ValidationError(f"{self._identity[1]}: {error}") from None
        results = program.run(arrays, outs)
        return unpack_results(list(map(_as_given, results, _results_among(arguments)))) if out is None else out


def _results_among(arguments: Sequence[Any]) -> list[Any]:
    """Returns the Spec, or the array to be updated, for each result of a call."""
    return [_unwrap(each) for each in arguments if isinstance(each, Updated) or isinstance(_unwrap(each), Spec)]


def declare_launch(
    kernel: OpenCLKernel, arguments: Sequence[Any], global_size: Any = None, local_size: Any = None
) -> tuple[KernelCall, list[Any]]:
    """Returns the declaration of one call of a kernel, and its input arrays."""
    try:
        results = _results_among(arguments)
        if global_size is None and results and structs.is_structured(results[0]):
            global_size = _default_global_size(results[0].shape)
        arrays, described = [], []
        for number, argument in enumerate(map(_without_structs, arguments), 1):
            if _is_input(array := _unwrap(argument)):
                arrays.append(array if isinstance(array, Symbol) else as_array(f"argument {number}", array))
                argument = _rewrap(argument, Read(spec_of(f"argument {number}", arrays[-1])))
            described.append(argument)
        sizes = global_size, local_size
        return KernelCall(*kernel._identity, described, *sizes, kernel._reference, kernel._tolerance), arrays
    except BadArgument as error:
        raise ValidationError(f"{kernel._identity[1]}: {error}") from None


WRAPPERS: dict[str, Any] = {kind.__name__: kind for kind in (Image, Local, Read, Sampler, Updated)}
