"""Checks an operator's examples on one target against its reference."""

import contextlib
import functools
from unittest import mock

import numpy as np

from anylane._base.halves import is_half
from anylane._runtimes import operand
from anylane._runtimes.cpu import builder, loader, native_tables
from anylane._runtimes.cpu.program import CpuProgram
from anylane._runtimes.gpu.program import DeviceProgram
from anylane._runtimes.reference import ReferenceBuilder

from .declared import array_positions, as_tuple, spec, tolerance, with_variable
from .guards import LAYOUTS, Guarded, fenced_empty


@contextlib.contextmanager
def watching():
    """Yields the set of targets whose code has run. A CPU variant is known by the addresses that were called."""
    ran = set()

    def variants(program):
        owners = {address: key.variant for key, address in loader._addresses.items()}
        return {owners[word] for word in np.frombuffer(program._words, np.int64).tolist() if word in owners}

    def back_ends(program):
        return {"gles" if ".gles." in type(program._device).__module__ else "opencl" for _ in program._commands}

    def spy(cls, whose):
        def run(program, arrays, out, real=cls.run):
            ran.update(whose(program))
            return real(program, arrays, out)

        return mock.patch.object(cls, "run", run)

    with contextlib.ExitStack() as stack:
        stack.enter_context(spy(CpuProgram, variants))
        stack.enter_context(spy(ReferenceBuilder, lambda _: {"reference"}))
        stack.enter_context(spy(DeviceProgram, back_ends))
        yield ran


@contextlib.contextmanager
def _fenced_internals():
    """Puts each table and each piece of scratch against a page that faults. That scratch serves only one thread."""

    def scratch(build, count, dtype):
        return operand.Operand.of_constant(operand.Constant(fenced_empty(count, dtype)))

    with (
        mock.patch.object(builder.CpuBuilder, "scratch", scratch),
        mock.patch.object(builder, "get_num_threads", lambda: 1),
        mock.patch.object(builder, "aligned_empty", fenced_empty),
        mock.patch.object(operand, "aligned_empty", fenced_empty),
        mock.patch.object(native_tables, "_allocate", lambda size: fenced_empty(size, np.uint8)),
    ):
        yield


def assert_matches(got, expected, allowed, context):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), context
    if is_half(got.dtype):
        got, expected = got.astype(np.float32), expected.astype(np.float32)
    if got.dtype.kind != "f":
        assert not np.any(allowed), "integer results are identical on every target"
    with np.errstate(invalid="ignore"):
        near = np.abs(got.astype(np.float64) - expected) <= allowed
    wrong = np.asarray(~((got == expected) | near | np.isnan(got) & np.isnan(expected)))
    assert not wrong.any(), f"{context}: {got[wrong][0]} for {expected[wrong][0]} at {np.argwhere(wrong)[0]}"


def _random_window(rng, shape, whole_axes):
    cuts = [sorted(rng.choice(side + 1, 2, replace=False)) if side else (0, 0) for side in shape]
    return tuple(slice(None) if axis in whole_axes else slice(*cut) for axis, cut in enumerate(cuts))


def assert_all_match(got, expected, allowed, context):
    has_floats = any(each.dtype.kind == "f" or is_half(each.dtype) for each in expected)
    for index, pair in enumerate(zip(as_tuple(got), expected, strict=True)):
        assert_matches(
            *pair, 0 if has_floats and pair[1].dtype.kind in "biu" else allowed, f"result {index} of {context}"
        )


@functools.lru_cache(256)
def _expectation(operator, example):
    """The reference's results and their tolerance, which the targets share."""
    return as_tuple(operator(*example.args, **example.options, target="reference")), tolerance(operator, example)


def check_example(operator, example, target, rng):
    expected, allowed = _expectation(operator, example)
    positions = array_positions(operator, example)
    context = f"{[spec(arg) if p in positions else arg for p, arg in enumerate(example.args)]} {example.options}"

    with watching() as ran, _fenced_internals():
        for layouts, at_end in ((["dense"], True), (["dense", "padded"], False), (list(LAYOUTS), rng.random() < 0.5)):
            args, inputs, chosen = list(example.args), [], []
            for position in positions:
                listed = isinstance(args[position], list)
                originals = args[position] if listed else [args[position]]
                chosen += rng.choice(layouts, len(originals)).tolist()
                copies = [Guarded.copy_of(*pair, at_end) for pair in zip(originals, chosen[-len(originals) :])]
                args[position] = [copy.array for copy in copies] if listed else copies[0].array
                inputs += zip(copies, originals)
            chosen += rng.choice(layouts, len(expected)).tolist()
            outs = [Guarded(e.shape, e.dtype, layout, at_end) for e, layout in zip(expected, chosen[len(inputs) :])]
            out = tuple(each.array for each in outs)
            assert operator(*args, **example.options, out=out, target=target) is out
            assert_all_match(tuple(each.take() for each in outs), expected, allowed, f"{context} {chosen}")
            for guarded, original in inputs:
                assert guarded.take().tobytes() == original.tobytes(), "an input was changed"
        operator.clear_programs()

        for position in positions[:2] or [None]:
            plan = operator.configure(*with_variable(example, position), **example.options, target=target)
            assert {kernel.target for kernel in plan.kernels} == {target}
            given = [] if position is None else example.args[position]
            given = given if isinstance(given, list) else [given]
            whole = as_tuple(plan(*given))
            assert_all_match(whole, expected, allowed, f"{context} as a plan of argument {position}")
            if plan._declaration.whole_axes is None or not expected[0].ndim:
                continue
            window = _random_window(rng, expected[0].shape, plan._declaration.whole_axes)
            parts = [each[window] for each in whole]
            assert_all_match(plan(*given, window=window), parts, 0, f"{context} in {window}")
    assert ran == {target}, f"{target} was asked for, and {ran or 'nothing'} ran"
