"""Adds a translated kernel to a builder, for one call's sizes and numbers."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._base import symbolic
from .._base.errors import CompileError, KernelIndexError, TargetUnavailable, ValidationError
from .._core.lowering import lower_into
from .._operators.common.elementwise import Fused
from .._operators.common.expression import number
from .._runtimes.base import Builder
from .._runtimes.operand import Operand
from .._runtimes.spec import Spec
from ..cpu_variants.common import lanes as helpers
from . import bounds as symbolic_bounds, ir
from .host import HostValues, as_word
from .ir import Array, Block, Statement, Value
from .opencl_form import ENTRY, OpenCLForm, write_opencl_form
from .translation import Phase, Translation
from .vector_form import SEGMENT, VectorForm, atomic_arrays, write_vector_form

if TYPE_CHECKING:
    from .._runtimes.cpu.builder import CpuBuilder
    from .._runtimes.opencl.builder import OpenCLBuilder

_GUESSED_TURNS = 16  # of a loop whose length is not constant
_OPS_PER_NANOSECOND_AND_LANE = 3
_ITERATIONS_PER_COPIED_ELEMENT = 8  # Threads get their own copies of an array only if the grid is this much larger.
_COMBINE_NANOSECONDS = 0.3  # for one element of one copy
_COPY_ALIGNMENT = 32  # elements, which keeps the copies on different cache lines


class Call(NamedTuple):
    name: str
    translation: Translation
    numbers: tuple[Any, ...]  # the sizes and numbers that the translation takes


class Tile(NamedTuple):
    """Some rows of the results. Each input that is read by rows starts at a row of its own."""

    rows: range
    first_rows: dict[int, int]
    whole: object  # stands for the call that the tile is a part of


def host_values(numbers: Sequence[Any]) -> HostValues:
    return HostValues([each.item() if isinstance(each, np.generic) else each for each in numbers])


def site_error(name: str, site: ir.Site, values: HostValues, index: int = 0) -> ValidationError:
    if site.size is None:
        return ValidationError(site.place.describe(f"{name}: {site.message}"))
    message = f"{name}: index {index} is out of range for {site.message}, whose size is {values[site.size]}"
    return KernelIndexError(site.place.describe(message))


@symbolic.per_call
def _bind(name: str, translation: Translation, numbers: Sequence[Any]) -> tuple[tuple[tuple[int, ...], ...], ...]:
    """Returns the shape of each temporary, and each phase's extents and words."""
    values = host_values(numbers)
    for check in translation.preconditions:
        if not values[check.condition]:
            raise site_error(name, translation.sites[check.site], values)
    shapes = tuple(tuple(values.of(array.shape)) for array in translation.temporaries)
    extents = tuple(tuple(values.of(phase.grid.extents)) for phase in translation.phases)
    for shape in shapes:
        if min(shape, default=0) < 0 or max(math.prod(shape), *shape, 0) > ir.MAX_ELEMENTS:
            raise ValidationError(f"{name}: an array in a kernel has 0 to 2**30 elements, got the shape {shape}")
    for shape in extents:
        if max(shape, default=0) > ir.MAX_ELEMENTS or math.prod(shape) > 2**48:
            raise ValidationError(f"{name}: a grid has at most 2**30 indices on an axis and 2**48 in all, got {shape}")
    words = tuple(tuple(as_word(values[each], each.dtype) for each in phase.hosts) for phase in translation.phases)
    return shapes, extents, words


def check_preconditions(call: Call) -> None:
    """Raises if the call's sizes and numbers alone make it fail."""
    _bind(*call)


@symbolic.per_call
def _make_status_check(name: str, translation: Translation, numbers: Sequence[Any]) -> Callable[[np.ndarray], None]:
    def check(status: np.ndarray) -> None:
        if status[0]:
            site = int(np.flatnonzero(status[1::2])[0])
            raise site_error(name, translation.sites[site], host_values(numbers), int(status[2 + 2 * site]))

    return check


def _checked_status(build: Builder, call: Call) -> Operand:
    return build.checked_temporary(Spec((1 + 2 * len(call.translation.sites),), "int64"), _make_status_check(*call))


def _clear(build: Builder, operand: Operand) -> None:
    flat = operand.reshaped((operand.size,))
    flat = flat.viewed_as("int32") if flat.dtype.itemsize == 4 else flat.as_bytes()
    lower_into(build, Fused("fill", number(0, flat.dtype.name), flat.spec), [flat], [])


class _Memory:
    """The operand of each array, as kernels see it."""

    def __init__(
        self,
        build: Builder,
        translation: Translation,
        shapes: Sequence[Sequence[int]],
        outs: Sequence[Operand],
        inputs: Sequence[Operand | None],
    ) -> None:
        self._build, self._given = build, {"input": inputs, "output": outs}
        self._made = {a: build.temporary(Spec(shape, a.dtype)) for a, shape in zip(translation.temporaries, shapes)}
        for array in translation.cleared:
            _clear(build, self.operand(array))

    def operand(self, array: Array) -> Operand:
        if array.data is not None and array not in self._made:
            is_half = array.data.dtype == np.float16
            with np.errstate(over="ignore"):
                data = array.data.view(np.uint16) if is_half else array.data.astype(array.dtype)
            self._made[array] = self._build.table(data.reshape(-1))
        operand = self._made.get(array) or self._given[array.kind][array.position]
        assert operand
        return operand.viewed_as(array.dtype)


def _count_ops(body: Sequence[Statement]) -> int:
    total = 0
    for statement in body:
        inner = sum(map(_count_ops, ir.inner_bodies(statement)))
        if isinstance(statement, Block) and statement.is_loop:
            inner *= len(statement.counted) if statement.counted is not None else _GUESSED_TURNS
        total += 1 + inner
    return total


def _cached(phase: Phase, key: Any, make: Callable[[], Any]) -> Any:
    return phase.generated[key] if key in phase.generated else phase.generated.setdefault(key, make())


def _operations(phase: Phase) -> int:
    operations: int = _cached(phase, "operations", lambda: max(_count_ops(phase.grid.bodies[0]), 1))
    return operations


def vector_form(name: str, phase: Phase, lanes: int) -> VectorForm:
    try:
        form: VectorForm = _cached(phase, lanes, functools.partial(write_vector_form, phase, lanes))
    except (SyntaxError, RecursionError):
        raise CompileError(f"{name}: its loops, branches and early exits nest too deeply: split the kernel") from None
    return form


def opencl_form(phase: Phase, is_checked: bool, follows_checks: bool) -> OpenCLForm:
    key = is_checked, follows_checks
    form: OpenCLForm = _cached(phase, key, functools.partial(write_opencl_form, phase, *key))
    return form


def _cpu_status(build: CpuBuilder, call: Call, tile: Tile | None) -> Operand:
    """Returns the status. The tiles of a call share one, which outlives their tasks."""
    if not any(phase.may_fail for phase in call.translation.phases):
        never_set: Operand = build.table([0], "int64")
        return never_set

    def add() -> Operand:
        status = _checked_status(build, call)
        build.run(build.kernel("clear_status", helpers.clear_status), 1, 10, status, status.size)
        return status

    return build.before_tasks(tile.whole, add) if tile else add()


def _origin(array: Array, operand: Operand, tile: Tile | None) -> int:
    """Returns where an array's first element would be, counted from the first that its operand holds."""
    if tile is None or array.kind not in ("input", "output"):
        return 0
    first_row = tile.rows.start if array.kind == "output" else tile.first_rows.get(array.position, 0)
    return -first_row * math.prod(operand.shape[1:])


def lower_on_cpu(
    build: CpuBuilder, call: Call, outs: Sequence[Operand], inputs: Sequence[Operand | None], tile: Tile | None
) -> None:
    shapes, all_extents, all_words = _bind(*call)
    memory, status = _Memory(build, call.translation, shapes, outs, inputs), _cpu_status(build, call, tile)
    for phase, extents, words in zip(call.translation.phases, all_extents, all_words):
        if any(extent <= 0 for extent in extents):
            continue
        form, (first, stop) = vector_form(call.name, phase, build.variant.lanes), (0, extents[0] if extents else 1)
        if tile:
            row_size = math.prod(outs[0].shape[1:]) if phase.grid.is_flat else 1
            first, stop = tile.rows.start * row_size, tile.rows.stop * row_size
        *outer, width = (stop - first, *extents[1:])
        items = math.prod(outer) * ((width + SEGMENT - 1) // SEGMENT)
        nanoseconds = symbolic.minimum(width, SEGMENT) * (
            _operations(phase) / _OPS_PER_NANOSECOND_AND_LANE / form.lanes
        )

        atomics, parts = atomic_arrays(phase), 1
        if atomics and build.threads > 1 and None not in atomics.values():
            copied = sum(memory.operand(array).size for array in atomics) * _ITERATIONS_PER_COPIED_ELEMENT
            parts = symbolic.maximum(symbolic.minimum(build.threads, math.prod(extents) // (copied + SEGMENT)), 1)
        arguments, copies = [status, first, stop, items, parts], {}
        for array in phase.arrays:
            arguments += [operand := memory.operand(array), _origin(array, operand, tile)]
            if array in atomics:
                stride = (operand.size // _COPY_ALIGNMENT + 1) * _COPY_ALIGNMENT
                copies[array] = build.temporary(Spec(((parts - 1) * stride,), array.dtype)), stride
                arguments += copies[array]
        if atomics:
            items, nanoseconds = parts, items * nanoseconds / parts
        build.run(
            build.kernel(call.name, form.function, (form.lanes,)), items, nanoseconds, form.record(*arguments, *words)
        )
        for array, (memory_of_copies, stride) in copies.items():
            if atomics[array] is None:
                continue
            combine, out = build.kernel("combine", helpers.combine_kernel(atomics[array])), memory.operand(array)
            build.run(combine, out.size, _COMBINE_NANOSECONDS * parts, out, memory_of_copies, parts - 1, stride)


@symbolic.per_call
def is_proved_safe(phase: Phase, numbers: Sequence[Any]) -> bool:
    """Whether these sizes rule out every failure, so that a device need not report back."""
    if not phase.may_fail:
        return True
    if not phase.grid.indices or _cached(phase, "checks", lambda: ir.has_checks(phase.grid)):
        return False
    values = host_values(numbers)

    def interval_of(atom: Value) -> tuple[int, int]:
        return values[atom], values[atom]

    return all(symbolic_bounds.least(each, interval_of) >= 0 for each in phase.grid.obligations)


def _most_turns(body: Sequence[Statement], values: HostValues) -> int:
    total = 0
    for statement in body:
        inner = sum(_most_turns(each, values) for each in ir.inner_bodies(statement))
        if isinstance(statement, Block) and statement.is_loop:
            inner = (inner + 1) * (max(values[statement.max_turns], 1) if statement.max_turns else 2**31)
        total += inner
    return total


@symbolic.per_call
def _loop_turns(phase: Phase, numbers: Sequence[Any]) -> int:
    return _most_turns(phase.grid.body, host_values(numbers))


def lower_on_opencl(
    build: OpenCLBuilder, call: Call, outs: Sequence[Operand], inputs: Sequence[Operand | None]
) -> None:
    shapes, all_extents, all_words = _bind(*call)
    memory, status = _Memory(build, call.translation, shapes, outs, inputs), None
    for phase, extents, words in zip(call.translation.phases, all_extents, all_words):
        if any(extent <= 0 for extent in extents):
            continue
        follows_checks = status is not None
        if not follows_checks and not is_proved_safe(phase, call.numbers):
            _clear(build, status := _checked_status(build, call))
        form = opencl_form(phase, status is not None, follows_checks)
        needs = {"cl_khr_fp64": form.has_double, "cl_khr_int64_base_atomics": form.has_long_atomics}
        if missing := [name for name, is_needed in needs.items() if is_needed and not build.has_extension(name)]:
            raise TargetUnavailable(
                f"target {build.target!r} is unavailable: {call.name} needs {missing[0]}, which {build.device.name} "
                "lacks. Use arrays, tables and numbers of 32 bits"
            )
        defines = {"HAS_DOUBLE": form.has_double, "HAS_LONG_ATOMICS": form.has_long_atomics}
        kernel = build.generated_kernel("common/user_kernel.cl", form.source, ENTRY, call.name, defines)
        width, height, *others = (*extents[::-1], 1, 1)
        operands = [*([status] if status else []), *map(memory.operand, phase.arrays)]
        turns = _loop_turns(phase, call.numbers) if build.device.cuts_loops_short else None
        build.launch(
            kernel, (width, height, math.prod(others)), _operations(phase), *operands, *words, loop_turns=turns
        )
