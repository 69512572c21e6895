"""Kernel calls in the form that the native scheduler reads. `cpu_variants.runtime.scheduler` has the layout."""

import itertools
import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..._base import symbolic

TIME_SLICE_NANOSECONDS = 100e6  # of estimated work, between two chances for Python to handle a signal

# The formats of a step's words, for `struct`.
STEP_FORMAT, INT_FORMAT, FLOAT_FORMAT = "5qdq", "q", "f4x"
_STEP = struct.Struct(f"={STEP_FORMAT}")


class Steps(NamedTuple):
    """Consecutive steps, packed."""

    words: bytes
    length: int  # the number of steps
    nanoseconds: float  # roughly, on one thread
    threads: int  # the most that one of them uses
    tables: list[Any]  # what they point into, if that was made for this shape. A trace would guard a tuple's length


class Step(NamedTuple):
    function: int
    first: int
    items: int
    grain: int
    threads: int
    nanoseconds: float  # for each item, roughly
    arguments: bytes


def join(parts: Sequence[Steps]) -> Steps:
    words, lengths, times, threads, tables = zip(*parts) if parts else [()] * 5
    return Steps(b"".join(words), sum(lengths), sum(times), max(threads, default=1), list(tables))


class StepWriter:
    """Collects steps whose words may be symbolic."""

    def __init__(self) -> None:
        self.tables: list[Any] = []
        self._parts: list[Steps] = []
        self._formats: list[str] = []
        self._words: list[Any] = []
        self._times: list[float] = []
        self._threads: list[int] = []

    def add(self, step: Step, formats: Sequence[str], words: Sequence[Any]) -> None:
        """Adds a step. Its arguments are `words`, unless it has them packed already."""
        count = len(words) or symbolic.length(step.arguments) // 8
        self._formats += [STEP_FORMAT, *formats]
        self._words += [*step[:-1], count, *words]
        self._times.append(step.items * step.nanoseconds)
        self._threads.append(step.threads)
        if not words and count:
            self.extend(Steps(step.arguments, 0, 0, 1, []))

    def extend(self, steps: Steps) -> None:
        self._flush()
        self._parts.append(steps)

    def finish(self) -> Steps:
        self._flush()
        return self._parts[0] if len(self._parts) == 1 else symbolic.per_call(join)(self._parts)

    def _flush(self) -> None:
        if self._words:
            words = symbolic.per_call(struct.Struct("=" + "".join(self._formats)).pack)(*self._words)
            nanoseconds = symbolic.per_call(math.fsum)(self._times) if len(self._times) > 2 else sum(self._times)
            threads = symbolic.maximum(*self._threads)
            self._parts.append(Steps(words, len(self._times), nanoseconds, threads, self.tables))
            self._formats, self._words, self._times, self._threads, self.tables = [], [], [], [], []


def pack_tasks(private_bytes: int, tasks: Sequence[Steps]) -> bytes:
    """Returns the arguments of a `scheduler.TASKS` step."""
    lists = [struct.pack("=q", task.length) + task.words for task in tasks]
    starts = itertools.accumulate((len(each) // 8 for each in lists[:-1]), initial=1 + len(lists))
    return b"".join([struct.pack(f"={1 + len(lists)}q", private_bytes, *starts), *lists])


def pack(step: Step) -> bytes:
    return _STEP.pack(*step[:-1], len(step.arguments) // 8) + step.arguments


def unpack(words: bytes) -> Iterator[Step]:
    end = 0
    while end < len(words):
        *fields, count = _STEP.unpack_from(words, end)
        start = end + _STEP.size
        end = start + 8 * count
        yield Step._make((*fields, words[start:end]))


def _pieces(words: bytes) -> Iterator[tuple[bytes, float]]:
    """Yields each step with its estimated time, and a long step in pieces, each with some of its items."""
    end = 0
    while end < len(words):
        _, _, items, grain, threads, nanoseconds, count = _STEP.unpack_from(words, end)
        start, end, each = end, end + _STEP.size + 8 * count, nanoseconds / threads
        if items * each <= TIME_SLICE_NANOSECONDS:
            yield words[start:end], items * each
            continue
        (step,) = unpack(words[start:end])
        size = math.ceil(TIME_SLICE_NANOSECONDS / nanoseconds) * threads
        for first in range(0, items, size):
            some = min(size, items - first)
            yield pack(step._replace(first=first, items=some, grain=max(grain * some // items, 1))), some * each


def time_slices(words: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields groups of steps that take about `TIME_SLICE_NANOSECONDS`, as their number and their words."""
    group: list[bytes] = []
    taken = 0.0
    for piece, nanoseconds in _pieces(words):
        if taken >= TIME_SLICE_NANOSECONDS:
            yield len(group), b"".join(group)
            group, taken = [], 0.0
        group.append(piece)
        taken += nanoseconds
    yield len(group), b"".join(group)
