"""The declaration that a kernel's function gets, which makes it an operator like any other."""

from __future__ import annotations

import copy
import inspect
import os
import traceback
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base import locks, symbolic
from .._base.errors import KernelIndexError, ValidationError
from .._core.checks import BadArgument
from .._core.declaration import Declaration
from .._core.lowering import BoundedCache
from .._core.row_tiling import RowTile, RowTiler, with_height
from .._operators.common.elementwise import Fused
from .._runtimes.operand import Operand
from .._runtimes.spec import Spec
from ..cpu_variants.simd.ops import Pointer
from . import lowering
from .emitter import SMALL_INTEGERS
from .fusion import as_expression
from .halo import infer_halos
from .ir import Place
from .lowering import Call, Tile
from .signature import CallDescription
from .source import Sources, Watched
from .translation import Signature, Translation, translate

if TYPE_CHECKING:
    from .._runtimes.cpu.builder import CpuBuilder
    from .._runtimes.opencl.builder import OpenCLBuilder

_MAX_TRANSLATIONS = 64  # of one signature
_RELATIVE_TOLERANCE = {2: 2e-3, 4: 1e-5, 8: 1e-13}  # by the size of a float, for kernels that round differently


@symbolic.per_call
def _serves(translation: Translation, numbers: Sequence[Any]) -> bool:
    values = lowering.host_values(numbers)
    are_small = all(SMALL_INTEGERS[0] <= values[value] <= SMALL_INTEGERS[1] for value in translation.small)
    return are_small and all(values[value] == number for value, number in translation.pins.items())


class KernelDefinition:
    """A kernel's function, with its translations so far."""

    def __init__(self, function: FunctionType, sources: Sources, out: Any, tolerance: Any) -> None:
        self.function, self.sources, self.out, self.tolerance = function, sources, out, tolerance
        self.forget_translations()

    def __reduce__(self) -> tuple[Any, ...]:
        return KernelDefinition, (self.function, self.sources, self.out, self.tolerance)

    def forget_translations(self) -> None:
        self.watched, self._translations = Watched(), BoundedCache[list[Translation]]()

    def translation(self, signature: Signature, numbers: Sequence[Any]) -> Translation:
        with locks.setup:
            known = self._translations.get(signature) or self._translations.add(signature, [])
            real = symbolic.hint(numbers)
            found = next((each for each in known if _serves(each, real)), None)
            if found is None:
                plain = lowering.host_values(real).arguments
                found = translate(self.function, self.sources, self.watched, signature, plain)
                known[:] = [found, *known[: _MAX_TRANSLATIONS - 1]]
        if (found.pins or found.small) and symbolic.is_symbolic(numbers):
            _serves(found, numbers)  # This leaves the trace a guard.
        return found


def _as_spec(thing: Any) -> Spec:
    if not isinstance(thing, Spec):
        raise BadArgument("out=", "a function that returns a Spec or a tuple of them", type(thing).__name__)
    return thing


class KernelDeclaration(Declaration):
    """The base of kernels' declarations. A subclass has `definition`, `array_names` and a signature."""

    definition: KernelDefinition
    array_names: Sequence[str]
    takes_symbols = True
    _tile: Tile | None = None

    def __init__(self, **given: Any) -> None:
        parameters = inspect.signature(type(self)).parameters
        self.arguments = {name: given.get(name, parameter.default) for name, parameter in parameters.items()}
        self.output = self._infer_output()
        self._description = CallDescription(self.arguments, self.array_names, self.output)

    def _infer_output(self) -> Any:
        output = self.definition.out
        if output is None:
            output = next((value for value in self.arguments.values() if isinstance(value, Spec)), None)
            if output is None:
                raise BadArgument("the result", "an array to take its shape from", "none: give kernel an out=")
        elif callable(output):
            positional, named = self._arguments_for(output)
            output = output(*positional, **named)
        return tuple(map(_as_spec, output)) if isinstance(output, tuple | list) and output else _as_spec(output)

    def _arguments_for(self, function: Callable[..., Any]) -> tuple[list[Any], dict[str, Any]]:
        """Returns those of the call's arguments that a function takes: by name if it can, and otherwise in order."""
        parameters = inspect.signature(function).parameters.values()
        named = {each.name: self.arguments[each.name] for each in parameters if each.name in self.arguments}
        kinds = {each.kind for each in parameters}
        required = {each.name for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD}
        if required <= set(named) and inspect.Parameter.POSITIONAL_ONLY not in kinds:
            return [], self.arguments if inspect.Parameter.VAR_KEYWORD in kinds else named
        count = sum(each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) for each in parameters)
        values = list(self.arguments.values())
        keywords = {each.name: named[each.name] for each in parameters if each.kind == each.KEYWORD_ONLY}
        return values if inspect.Parameter.VAR_POSITIONAL in kinds else values[:count], keywords

    @property
    def call(self) -> Call:
        numbers = tuple(self._description.numbers)
        return Call(self.name, self.definition.translation(self._description.signature, numbers), numbers)

    def _run_in_python(self, arrays: Sequence[Any], outs: Sequence[np.ndarray]) -> None:
        arguments: dict[str, Any] = dict(self.arguments, out=tuple(outs) if isinstance(self.output, tuple) else outs[0])
        for name, array in zip(self.array_names, arrays):
            if array is not None:
                arguments[name] = array.view()
                arguments[name].flags.writeable = False
        function = self.definition.function
        positional = [arguments.pop(name) for name in function.__code__.co_varnames[: function.__code__.co_argcount]]
        try:
            function(*positional, **arguments)
        except (ArithmeticError, AssertionError, IndexError, ValueError) as error:
            *_, frame = (each for each in traceback.extract_tb(error.__traceback__) if not _is_ours(each.filename))
            place = Place(frame.filename, frame.lineno or 0, frame.line or "")
            kind = KernelIndexError if isinstance(error, IndexError) else ValidationError
            raise kind(place.describe(f"{self.name}: {str(error) or 'an assertion failed'}")) from error

    def reference(self, *arrays: Any, **unused: Any) -> Any:
        outs = [np.zeros(spec.shape, spec.dtype) for spec in self.outputs]
        self._run_in_python(arrays, outs)
        return tuple(outs) if len(outs) > 1 else outs[0]

    def _add_interpreted(self, build: CpuBuilder, outs: Sequence[Operand], arrays: Sequence[Operand | None]) -> None:
        """Adds the function itself, which is what someone stepping through a kernel wants to see."""
        operands = [*outs, *filter(None, arrays)]

        def run(begin: int, end: int, *pointers: Pointer) -> None:
            views = [p.span(0, o.size).view(o.dtype).reshape(o.shape) for p, o in zip(pointers, operands)]
            results, given = views[: len(outs)], iter(views[len(outs) :])
            for result in results:
                result[...] = 0
            self._run_in_python([array and next(given) for array in arrays], results)

        build.run(build.kernel(self.name, run), 1, 0, *operands)

    def on_cpu(self, build: CpuBuilder, out: Any, *arrays: Any, **unused: Any) -> None:
        outs = out if isinstance(self.output, tuple) else [out]
        if build.is_interpreted and not self._tile:
            self._add_interpreted(build, outs, arrays)
        else:
            lowering.lower_on_cpu(build, self.call, outs, arrays, self._tile)

    def on_opencl(self, build: OpenCLBuilder, out: Any, *arrays: Any, **unused: Any) -> None:
        lowering.lower_on_opencl(build, self.call, out if isinstance(self.output, tuple) else [out], arrays)

    def as_elementwise(self) -> Declaration | None:
        expression = None if isinstance(self.output, tuple) else as_expression(self.call)
        return expression and Fused(self.name, expression, self.output)

    def row_tiler(self, arrays: Sequence[Spec | None]) -> RowTiler | None:
        if any(spec.ndim not in (2, 3) or spec.shape[0] != self.outputs[0].shape[0] for spec in self.outputs):
            return None
        height = self.outputs[0].shape[0]
        halos = infer_halos(self.call.translation, lowering.host_values(self.call.numbers))
        if halos is None:
            return None

        def make_tile(rows: range) -> RowTile:
            reads = {
                n: range(max(rows.start - top, 0), min(rows.stop + low, height)) for n, (top, low) in halos.items()
            }
            part = copy.copy(self)
            part._tile = Tile(rows, {position: read.start for position, read in reads.items()}, self)
            outputs = tuple(with_height(spec, len(rows)) for spec in self.outputs)
            part.output = outputs if isinstance(self.output, tuple) else outputs[0]
            return RowTile(part, [reads.get(position) for position in range(len(arrays))])

        return make_tile

    def tolerance(self, *arrays: Any, **unused: Any) -> Any:
        """Is 0 unless the kernel rounds differently from plain Python, whose `math` works in float64."""
        if self.definition.tolerance is not None or not self.call.translation.is_inexact:
            return self.definition.tolerance or 0.0
        with np.errstate(all="ignore"):
            results = self.reference(*arrays)
        bounds = []
        for result in results if isinstance(results, tuple) else [results]:
            size = result.dtype.itemsize if self.call.translation.has_float64 else min(result.dtype.itemsize, 4)
            largest = float(np.abs(result[np.isfinite(result)].astype(float)).max(initial=0))
            is_float = result.dtype.kind == "f"
            bounds.append(largest * _RELATIVE_TOLERANCE[size] if is_float else 1 + largest * _RELATIVE_TOLERANCE[4])
        return max(bounds)


def _is_ours(filename: str) -> bool:
    return os.path.dirname(filename) == os.path.dirname(__file__)
