"""Image operators run together, a strip of rows at a time, so that what lies between them never leaves the cache.

The result is divided into stretches, each for one thread. Going down a stretch, the rows that the next strip needs
again are kept, so only those around the ends of a stretch are made twice.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from .._core.declaration import Declaration
from .._core.lowering import lower_into
from .._core.row_tiling import RowTile, RowTiler, image_height, row_axis, slice_rows, with_height
from .._operators.common.strided_copy import copy
from .._runtimes.operand import Operand
from .._runtimes.spec import Spec

if TYPE_CHECKING:
    from .._runtimes.cpu.builder import CpuBuilder

TILE_BYTES = 320 << 10  # between all the operators. It leaves room in L2 for what streams through
_FEWEST_ROWS, _MOST_STRIPS = 4, 512  # each strip has its own kernel calls
_STRETCHES = 2  # for each thread, so that a slow one does not hold up the rest
_LONGEST_STRETCH = 32  # strips, since Ctrl-C waits for its end


class Source(NamedTuple):
    stage: int | None  # that makes it, or None for one of the chain's own arrays
    number: int


class Stage(NamedTuple):
    declaration: Declaration
    tiler: RowTiler
    sources: Sequence[Source | None]


class _Move(NamedTuple):
    """What a stage does for one strip."""

    held: range  # the rows of its results afterwards
    kept: range  # where it had those of them that are not made again
    made: range
    cut: RowTile | None


class TiledChain(Declaration):
    """It is made by graphs. Its results are those of the last stage."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages, self.output = stages, stages[-1].declaration.output
        self.name = "+".join(stage.declaration.name for stage in stages)

    def on_cpu(self, build: CpuBuilder, out: Any, *arrays: Operand) -> None:
        outs, total = [out] if isinstance(out, Operand) else out, image_height(self.outputs[0])
        between = sum(spec.nbytes for stage in self.stages[:-1] for spec in stage.declaration.outputs)
        strips = max(min(math.ceil(between / TILE_BYTES), total // _FEWEST_ROWS, _MOST_STRIPS), 1)
        wanted = max(_STRETCHES * build.threads if build.threads > 1 else 1, math.ceil(strips / _LONGEST_STRETCH))
        stretches = max(min(wanted, total // _FEWEST_ROWS), 1)
        each = math.ceil(strips / stretches)
        ends = [total * number // (each * stretches) for number in range(each * stretches + 1)]
        rows = list(itertools.starmap(range, itertools.pairwise(ends)))
        tasks = (partial(self._stretch, build, outs, arrays, rows[n : n + each]) for n in range(0, len(rows), each))
        build.run_tasks(list(tasks), (max(map(len, rows)),))

    def _moves(self, strips: Sequence[range]) -> Iterator[dict[int, _Move]]:
        """For each strip, by stage. What a stage must hold follows from those after it."""
        held = [range(0)] * len(self.stages)
        for strip in filter(None, strips):
            needed, moves = {len(self.stages) - 1: strip}, {}
            for index, stage in reversed(list(enumerate(self.stages))):
                if index not in needed:
                    continue
                start, stop, before = needed[index].start, needed[index].stop, held[index]
                kept = range(start - before.start, len(before)) if start in before else range(0)
                made = range(start + len(kept), max(stop, start + len(kept)))
                cut = stage.tiler(made) if made else None
                held[index] = range(start, made.stop)
                moves[index] = _Move(held[index], kept, made, cut)
                for source, read in zip(stage.sources, cut.reads if cut else ()):
                    if source and source.stage is not None and read:
                        other = needed.get(source.stage, read)
                        needed[source.stage] = range(min(other.start, read.start), max(other.stop, read.stop))
            yield dict(reversed(moves.items()))

    def _stretch(
        self, build: CpuBuilder, outs: Sequence[Operand], arrays: Sequence[Operand], strips: Sequence[range]
    ) -> None:
        schedule, last = list(self._moves(strips)), len(self.stages) - 1
        rooms = {last: outs}
        for index, stage in enumerate(self.stages[:-1]):
            most = max((len(moves[index].held) for moves in schedule if index in moves), default=0)
            rooms[index] = [build.allocate(with_height(spec, most)) for spec in stage.declaration.outputs]

        def given(source: Source | None, read: range | None, moves: dict[int, _Move]) -> Operand | None:
            if source is None or source.stage is None:
                return source and (arrays[source.number] if read is None else slice_rows(arrays[source.number], read))
            assert read
            return slice_rows(rooms[source.stage][source.number], read, moves[source.stage].held.start)

        for moves in schedule:
            for index, (held, kept, made, cut) in moves.items():
                for room in rooms[index]:
                    _move_up(build, room, kept)
                if cut:
                    results = [slice_rows(room, made, 0 if index == last else held.start) for room in rooms[index]]
                    operands = [given(*pair, moves) for pair in zip(self.stages[index].sources, cut.reads)]
                    _add_cut(build, cut, results, operands)


def _move_up(build: CpuBuilder, room: Operand, rows: range) -> None:
    """To the top, in pieces that do not overlap their new place."""
    for first in range(0, len(rows), rows.start) if rows.start else ():
        piece = rows[first : first + rows.start]
        copy(build, slice_rows(room, piece, rows.start), slice_rows(room, piece))


def _add_cut(build: CpuBuilder, cut: RowTile, outs: Sequence[Operand], operands: Sequence[Operand | None]) -> None:
    declaration, axis = cut.declaration, row_axis(len(outs[0].shape))
    if cut.rows is None:
        lower_into(build, declaration, outs, operands)
    elif declaration.whole_axes is not None and axis not in declaration.whole_axes:
        window = [cut.rows if each == axis else range(side) for each, side in enumerate(outs[0].shape)]
        lower_into(build, declaration, outs, operands, window)
    else:  # it also makes the rows around them, wrongly
        specs: Sequence[Spec] = declaration.outputs
        lower_into(build, declaration, wholes := list(map(build.allocate, specs)), operands)
        for out, whole in zip(outs, wholes):
            copy(build, out, slice_rows(whole, cut.rows))
            build.free(whole)
