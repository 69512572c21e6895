"""Traces an operator at one size, replays it at others against guard pages, and compares with plain lowering."""

import collections
import contextlib
import struct
from unittest import mock

import numpy as np
from anylane.cpu_variants.runtime import scheduler

import anylane as al
from anylane._base import symbolic
from anylane._core import operator as operator_module
from anylane._runtimes import operand
from anylane._runtimes.cpu import builder, native_tables, steps

from .declared import array_positions, as_tuple
from .guards import Guarded, fenced_empty

Run = collections.namedtuple("Run", "words temporaries tables")


@contextlib.contextmanager
def counting_lowerings():
    """Yields a mock whose `call_count` is the number of direct calls that were lowered, traced or not."""
    with mock.patch.object(operator_module, "lower_call", wraps=operator_module.lower_call) as spy:
        yield spy


def _arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _arrays_in(each)


@contextlib.contextmanager
def fenced_programs():
    """Ends each temporary, bound table and program's scratch at a page that faults. Yields the programs that run."""
    ran = []

    @symbolic.per_call
    def fenced_copy(values, dtype):
        array = np.array(values, dtype)
        copy = fenced_empty(array.size, array.dtype).reshape(array.shape)
        copy[...] = array
        return copy

    @symbolic.per_call
    def fence(program, temporary_sizes, checked, scratch_bytes):
        blocks = [fenced_empty(size, np.uint8) for size in (*temporary_sizes, scratch_bytes)]
        has_tasks = any(step.function == scheduler.TASKS for step in steps.unpack(program._words))

        def run(words, arrays, run_natively=program._run):
            *offsets, scratch = (each.ctypes.data - arrays[-1].ctypes.data for each in blocks)
            words = bytearray(words)
            for index in set(range(len(offsets))) - set(checked):
                struct.pack_into("q", words, 8 * (scheduler.TEMPORARIES + index), offsets[index])
            if not has_tasks:
                struct.pack_into("q", words, 8 * scheduler.SCRATCH_START, scratch)
            ran.append(Run(program._words, len(offsets), list(_arrays_in((program._owned, program._tables)))))
            run_natively(bytes(words), arrays)

        program._run = run
        return program

    def finish(build, real=builder.CpuBuilder.finish):
        checked = [check.operand.buffer.place for check in build.run_checks]
        return fence(real(build), [block.size for block in build.temporaries], checked, build.scratch_bytes)

    with (
        mock.patch.object(builder.CpuBuilder, "finish", finish),
        mock.patch.object(operand, "_dense_copy", fenced_copy),
        mock.patch.object(native_tables, "_allocate", lambda size: fenced_empty(size, np.uint8)),
        mock.patch.object(builder, "get_num_threads", lambda: 1),
    ):
        yield ran


def _resized(value, old, new):
    """An array with each axis of the old size made the new one, or an option with that size replaced."""
    if isinstance(value, list | tuple):
        return type(value)(_resized(each, old, new) for each in value)
    if not isinstance(value, np.ndarray):
        return new if type(value) is int and value == old else value
    for axis, size in enumerate(value.shape):
        value = value.take(np.arange(new) % old, axis) if size == old else value
    return value


def _nudged(value, factor):
    if isinstance(value, list | tuple):
        return type(value)(_nudged(each, factor) for each in value)
    return value * factor if type(value) is float else value


def varied_calls(operator, example, growths):
    """Yields an example with its first array's longest axis grown by each amount, and its floats changed a little."""
    positions = array_positions(operator, example)
    shapes = (arg for arg in example.args if np.asarray(arg).dtype.kind != "f" or not np.size(arg))
    first = example.args[positions[0]] if positions else np.empty(next(shapes))
    old = max((first[0] if isinstance(first, list) else first).shape, default=0)
    for growth in growths if old > 4 else ():
        args = [
            _resized(arg, old, old + growth) if n in positions or not isinstance(arg, np.ndarray) else arg
            for n, arg in enumerate(example.args)
        ]
        options = {name: _resized(value, old, old + growth) for name, value in example.options.items()}
        factor = 1 - growth / 4096
        yield [_nudged(arg, factor) for arg in args], {name: _nudged(value, factor) for name, value in options.items()}


def _outcome(call):
    try:
        return [(each.shape, each.dtype, np.asarray(each).tobytes()) for each in as_tuple(call())]
    except al.Error as error:
        return type(error), str(error)


def _words(programs):
    """The steps of some programs, without what may differ: estimates of time, and the addresses of tables."""
    found = []
    for each in programs:
        for step in steps.unpack(each.words):
            words = np.frombuffer(step.arguments, np.int64)
            for table in each.tables:
                words = np.where((table.ctypes.data <= words) & (words <= table.ctypes.data + table.nbytes), 0, words)
            found.append((step.function, step.items, words.tolist()))
    return found


def check_replay(operator, example, target, growths, layout="dense"):
    """Checks each size against a plain lowering. Returns how many of them were bound without lowering anything."""
    untraced, positions, bound = type(operator)(operator.schema.declaration_type), array_positions(operator, example), 0
    operator.clear_programs()
    with fenced_programs() as ran:
        for args, options in varied_calls(operator, example, growths):
            for position in positions:
                if isinstance(args[position], np.ndarray):
                    args[position] = Guarded.copy_of(args[position], layout, at_end=True).array
            untraced.clear_programs()
            expected = _outcome(lambda: untraced(*args, **options, target=target))  # noqa: B023
            plain, ran[:] = list(ran), []
            with counting_lowerings() as lowerings:
                got = _outcome(lambda: operator(*args, **options, target=target))  # noqa: B023
            context = f"{operator.__name__}{[getattr(arg, 'shape', arg) for arg in args]} {options}"
            assert got == expected, context
            # Which block a temporary gets is decided at the traced size, so such words may differ.
            if len(ran) == len(plain) == 1 and ran[0].temporaries == plain[0].temporaries <= 1:
                assert _words(ran) == _words(plain), context
            ran.clear()
            bound += isinstance(got, list) and not lowerings.call_count
    operator.clear_programs()
    return bound


def count_lowerings(operator, calls):
    """Makes calls on the CPU against guard pages, and checks each with the reference. Returns how many were lowered."""
    expected = [operator(*args, **options, target="reference") for args, options in calls]
    operator.clear_programs()
    with fenced_programs(), counting_lowerings() as lowerings:
        for (args, options), wanted in zip(calls, expected):
            image = Guarded.copy_of(args[0], "padded", at_end=True).array
            assert np.array_equal(operator(image, *args[1:], **options, target="cpu"), wanted), (image.shape, args[1:])
    operator.clear_programs()
    return lowerings.call_count
