"""An operator with its options and constants fixed, ready to run again and again."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._base.errors import ResourceError, ValidationError
from .._runtimes.base import KernelInfo, Program
from .._runtimes.gpu.tensor import DeviceTensor, layout_key
from .._runtimes.operand import Constant
from .._runtimes.spec import Spec, describe
from .._runtimes.targets import device_name
from .._runtimes.threads import get_num_threads
from .arguments import as_array, as_outputs, choose_target, spec_of, unpack_results
from .auto_target import CpuFallback
from .checks import BadArgument, short_repr
from .declaration import Border, CapacityRequest, Declaration
from .lowering import ProgramCache, lower, lower_call
from .streaming import stream_frames

_PLAIN = (np.ndarray, DeviceTensor)


class Plan(CpuFallback):
    """A configured operator, as `configure` returns it. Call it with an array for each Spec that it was given.

    A plan keeps the target that it was configured for, may be called from many threads at once, and can be pickled.
    A call takes `out=`, and `window=`, which is slices: `plan(x, window=w)` computes only `plan(x)[w]`.

    >>> import anylane as al
    >>> double = al.resize.configure(al.Spec((1, 2), "uint8"), (1, 4))
    >>> double(np.array([[0, 12]], np.uint8), window=np.s_[:, 1:3])
    array([[3, 9]], dtype=uint8)
    """

    __module__ = "anylane"

    def __init__(
        self, declaration: Declaration, target: str, inputs: dict[str, Spec | Constant | None], hint: Any = None
    ) -> None:
        self._declaration, self._target, self._hint = declaration, target, hint
        self._specs = {name: value for name, value in inputs.items() if isinstance(value, Spec)}
        self._names = list(self._specs)
        self._inputs = [self._names.index(n) if isinstance(value, Spec) else value for n, value in inputs.items()]
        self._programs, self._on_host = ProgramCache(), not device_name(target)
        # Building now compiles the kernels, and keeps the prepared constants alive for the programs that follow.
        self._whole = lower(declaration, target, self._inputs, list(self._specs.values()), None, None, hint)

    @property
    def target(self) -> str:
        """The name of the target that it runs on."""
        return self._target

    @property
    def inputs(self) -> dict[str, Spec]:
        """The arguments that a call takes, in order."""
        return dict(self._specs)

    @property
    def output(self) -> Any:
        """The result's Spec, or a tuple of them."""
        return self._declaration.output

    @property
    def border(self) -> Border:
        """How many source pixels are read above, below, left and right of the one that a position falls in."""
        return self._declaration.border

    @property
    def kernels(self) -> tuple[KernelInfo, ...]:
        """The kernels that run, each with its `name`, its `target`, and its `tile` or work-group size."""
        return self._whole.kernels

    def __repr__(self) -> str:
        inputs = ", ".join(f"{name}={spec}" for name, spec in self._specs.items())
        return f"<anylane plan {self._declaration.name}({inputs}) -> {self.output} on {self._target}>"

    def __call__(self, *args: Any, out: Any = None, window: Any = None, **named: Any) -> Any:
        """Runs the plan.

        `window` is slices: `plan(x, window=w)` computes only `plan(x)[w]`, and `out` has that shape.
        """
        if named or len(args) != len(self._names):
            args = self._bind(args, named)
        try:
            # A launch takes only a few microseconds, so the common cases avoid calls.
            ranges = None if window is None else self._ranges(window)
            outs = None
            arrays: list[Any] = []
            parts: list[Any] = [self._on_host and get_num_threads(), ranges]
            for array in args:
                if type(array) not in _PLAIN:
                    array = as_array(self._names[len(arrays)], array)
                arrays.append(array)
                parts.append(layout_key(array))
            if type(out) is DeviceTensor:
                outs = [out]
                parts.append(layout_key(out))
            elif out is not None:
                parts += map(layout_key, outs := as_outputs(out))
            key = tuple(parts)
            program = self._programs.get(key) or self._programs.add(key, self._lower(arrays, outs, ranges))
            while True:
                try:
                    results = program.run(arrays, outs)
                    break
                except CapacityRequest as request:
                    program = self._programs.add(key, self._lower(arrays, outs, ranges, request.capacity))
        except BadArgument as error:
            raise ValidationError(f"{self._declaration.name}: {error}") from None
        except ResourceError as error:
            return self._fall_back_to_cpu(error, [*args, *as_outputs(() if out is None else out)])(
                *args, out=out, window=window
            )
        return unpack_results(results) if out is None else out

    def stream(self, frames: Iterable[Any]) -> Iterator[Any]:
        """Yields each frame's result in host memory. A frame is an array, or a tuple or a dictionary of them.

        On OpenCL it reads up to two frames ahead, so that uploading, computing and downloading overlap. It reads them
        on another thread, so a result never waits for a later frame.
        """
        return stream_frames(self, self._target, frames)

    def _bind(self, args: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        rest = self._names[len(args) :]
        if len(args) > len(self._names) or set(named) != set(rest):
            given = ", ".join([f"{len(args)} by position", *named])
            raise TypeError(f"this {self._declaration.name} plan takes ({', '.join(self._names)}), got {given}")
        return (*args, *(named[name] for name in rest))

    def _lower(self, arrays: list[Any], outs: Any, window: tuple[range, ...] | None, capacity: int = 0) -> Program:
        for (name, expected), array in zip(self._specs.items(), arrays):
            if (spec := spec_of(name, array)) != expected:
                raise BadArgument(name, describe(expected), describe(spec))
        choose_target(self._target, [*zip(self._names, arrays), *(("out", out) for out in outs or ())])
        return lower_call(self._declaration, self._target, self._inputs, arrays, outs, window, self._hint, capacity)

    def _ranges(self, window: Any) -> tuple[range, ...]:
        if self._declaration.whole_axes is None:
            raise BadArgument("window", "none, since this operator computes its whole output", short_repr(window))
        shape = self._declaration.outputs[0].shape
        parts = tuple(window) if isinstance(window, tuple | list) else (window,)
        try:
            if len(parts) > len(shape) or any(operator.index(1 if p.step is None else p.step) != 1 for p in parts):
                raise TypeError
            ranges = [range(*part.indices(size)) for part, size in zip(parts, shape)]
        except (AttributeError, TypeError):
            raise BadArgument("window", f"up to {len(shape)} slices without steps", short_repr(window)) from None
        ranges += [range(size) for size in shape[len(ranges) :]]
        for axis in self._declaration.whole_axes:
            if len(ranges[axis]) != shape[axis]:
                raise BadArgument("window", f"the whole of axis {axis}", short_repr(parts[axis]))
        return tuple(ranges)
