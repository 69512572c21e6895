"""Lowers a declaration to a program for one target, and keeps such programs in bounded caches."""

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

from .._base import locks, symbolic
from .._base.collector import collector_paused
from .._base.dtypes import DTYPES
from .._base.errors import ResourceError, TargetUnavailable
from .._base.halves import HALVES
from .._hardware import memory
from .._hardware.float_mode import standard_float_mode
from .._runtimes.base import Builder, Program, Window
from .._runtimes.devices import is_recording, new_builder, record_lowering
from .._runtimes.operand import Constant, Operand
from .._runtimes.per_backend import PerBackend
from .._runtimes.spec import ArrayLayout, Spec, describe
from .._runtimes.targets import device_name
from ..cpu_variants.variants import VARIANTS
from .arguments import check_outputs
from .declaration import Declaration

_T = TypeVar("_T")


def missing_backend(declaration: Declaration, target: str) -> str | None:
    """Returns what a declaration lacks for a resolved target, or None if it can run there."""
    if target == "reference":
        return None if hasattr(declaration, "reference") else "a reference"
    if target == "gles":
        if not declaration.supports_gles:
            return "an OpenGL ES shader"
        names = [spec.dtype.name for spec in declaration.outputs]
        unheld = [name for name in names if name not in HALVES and not DTYPES[name].glsl]
        return f"an OpenGL ES shader for {unheld[0]}" if unheld else None
    if not device_name(target):
        return None if hasattr(declaration, "on_cpu") else "a CPU kernel"
    return None if hasattr(declaration, "on_opencl") else "an OpenCL kernel"


def require_backend(declaration: Declaration, target: str) -> str:
    """Returns the target, or raises if the declaration cannot run on it."""
    if missing := missing_backend(declaration, target):
        raise TargetUnavailable(f"target {target!r} is unavailable: {declaration.name} does not have {missing}")
    return target


def default_target(declaration: Declaration) -> str | None:
    """Returns where a declaration runs if no target was asked for. None means the CPU."""
    if hasattr(declaration, "on_cpu"):
        return None
    return "opencl" if hasattr(declaration, "on_opencl") else "reference"


_observers: list[Callable[..., None]] = []


@contextlib.contextmanager
def observe_lowering(observer: Callable[..., None]) -> Iterator[None]:
    """Calls `observer(build, declaration, outs, operands)` for each operator, also as a step of another."""
    _observers.append(observer)
    try:
        yield
    finally:
        _observers.remove(observer)


def is_lowering_observed() -> bool:
    """Whether a tool is collecting what is lowered. It needs real sizes."""
    return bool(_observers) or is_recording()


def require_real_sizes(build: Builder) -> None:
    """Ends a trace, if a back end cannot bind it."""
    if not build.supports_tracing and symbolic.is_tracing():
        raise symbolic.Untraceable(f"target {build.target!r} takes real sizes")


_call_backend_method: PerBackend[[Declaration, Any, Sequence[Operand | None]], None] = PerBackend(
    cpu=lambda build, declaration, out, operands: declaration.on_cpu(build, out, *operands),
    opencl=lambda build, declaration, out, operands: declaration.on_opencl(build, out, *operands),
    gles=lambda build, declaration, out, operands: declaration.on_gles(build, out, *operands),
    reference=lambda build, declaration, out, operands: declaration.on_reference(build, out, *operands),
)


def lower_into(
    build: Builder,
    declaration: Declaration,
    outs: Sequence[Operand],
    operands: Sequence[Operand | None],
    window: Window | None = None,
) -> None:
    """Adds one operator's kernels to a builder. An operator may call this for others, as steps of its own work."""
    require_backend(declaration, build.target)
    if not any(out.size for out in outs):
        return
    for observer in _observers if not symbolic.is_tracing() else ():
        observer(build, declaration, outs, operands)
    if not declaration.strided:
        outs = [build.dense(out, len(out.shape)) for out in outs]
        operands = [operand and build.dense(operand, len(operand.shape)) for operand in operands]
    outer_state = build.window, build.writable
    build.window = [symbolic.span(size) for size in outs[0].shape] if window is None else window
    build.writable = list(outs)
    _call_backend_method(
        build, declaration, tuple(outs) if isinstance(declaration.output, tuple) else outs[0], operands
    )
    declaration.add_result_checks(build, outs)
    for temporary in build.writable[len(outs) :]:
        build.free(temporary)
    build.window, build.writable = outer_state


def _result_specs(declaration: Declaration, window: Window | None) -> Sequence[Spec]:
    return (
        declaration.outputs
        if window is None
        else [Spec(map(symbolic.length, window), s.dtype) for s in declaration.outputs]
    )


@contextlib.contextmanager
def planning(subject: str) -> Iterator[None]:
    """Surrounds the building of programs, during which NumPy fills tables and folds constants."""
    try:
        with locks.setup, standard_float_mode(), collector_paused():
            yield
    except MemoryError:
        raise ResourceError(f"out of memory while planning {subject}") from None


def _input_operand(source: int | Constant | None, arguments: Sequence[Operand]) -> Operand | None:
    if isinstance(source, Constant):
        return Operand.of_constant(source)
    return None if source is None else arguments[source]


def lower(
    declaration: Declaration,
    target: str | Builder,
    inputs: Sequence[int | Constant | None],
    arrays: Sequence[Any],
    outs: Sequence[Any] | None,
    window: Window | None = None,
    work_group: tuple[int, ...] | None = None,
) -> Program:
    """Builds a program that runs one operator on arrays with the shapes and strides of `arrays` and `outs`.

    `inputs` gives each of the operator's arrays as an index into `arrays`, a constant, or None. A `Spec` among `arrays`
    stands for a dense array.
    """
    specs = _result_specs(declaration, window)
    check_outputs(outs, specs)
    if target in VARIANTS:
        held = list(arrays)  # A run may replace the items of `arrays`.
        record_lowering(lambda variant, builder: lower(declaration, builder(variant), inputs, held, outs, window))
    with planning(declaration.name):
        build = new_builder(target) if isinstance(target, str) else target
        if symbolic.is_symbolic((getattr(declaration, "call_recipe", None), arrays, outs)):
            require_real_sizes(build)
        given = [build.argument(Spec(a.shape, a.dtype), None if isinstance(a, Spec) else a) for a in arrays]
        results = [build.result(spec, out) for spec, out in zip(specs, outs or [None] * len(specs))]
        operands = [_input_operand(source, given) for source in inputs]
        build.in_place, build.work_group = declaration.allows_in_place, work_group
        lower_into(build, declaration, results, operands, window)
        return build.finish()


def lower_call(
    declaration: Declaration,
    target: str,
    inputs: Sequence[int | Constant | None],
    arrays: Sequence[Any],
    outs: Sequence[Any] | None,
    window: Window | None = None,
    work_group: tuple[int, ...] | None = None,
    capacity: int = 0,
) -> Program:
    """Lowers a direct call or a plan. Unlike a graph's node, that may choose the shapes of its results as it runs."""
    if outs is None:
        specs = _result_specs(declaration, window)
        size = sum(spec.nbytes for spec in specs)
        if not any(ArrayLayout.of(array).on_device for array in arrays) and not symbolic.per_call(memory.fits)(size):
            memory.require(size, f"{declaration.name}'s result, {describe(specs[0])}")
        return declaration.lower_direct_call(
            lambda chosen: lower(chosen, target, inputs, arrays, None, window, work_group), capacity
        )
    return lower(declaration, target, inputs, arrays, outs, window, work_group)


def input_positions(present: Sequence[Any]) -> list[int | None]:
    """Returns the `inputs` for `lower`, when its `arrays` are the values that are not None."""
    counter = itertools.count()
    return [None if value is None else next(counter) for value in present]


class BoundedCache(dict[Hashable, _T]):
    """A cache that drops its oldest entry. Reading it is a plain dictionary lookup, and writing takes no lock."""

    def __init__(self, limit: int = 128) -> None:
        self._limit = limit

    def add(self, key: Hashable, value: _T) -> _T:
        while len(self) >= self._limit:
            try:
                del self[next(iter(self))]
            except (KeyError, RuntimeError, StopIteration):  # Another thread has changed it meanwhile.
                continue
        self[key] = value
        return value


ProgramCache = BoundedCache[Program]
