"""Runs a chain of image operators a tile of rows at a time, so that the intermediate images stay in cache.

The result is divided into tasks, each a run of consecutive tiles for one thread. Within a task, every stage has a
sliding window that keeps the rows which the next tile needs again. So only the rows around the ends of a task are
computed twice. If so many threads would make that too large a share, they take each operator in turn instead.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .._core.declaration import Declaration
from .._core.lowering import lower_into
from .._core.row_tiling import RowTile, RowTiler, image_height, row_axis, slice_rows, with_height
from .._operators.common.strided_copy import copy
from .._runtimes.operand import Operand

if TYPE_CHECKING:
    from .._runtimes.cpu.builder import CpuBuilder

TILE_BYTES = 320 << 10  # for all the intermediates together, which leaves some of L2 for the data that streams through
MAX_REPEATED_SHARE = 0.05
_MIN_TILE_ROWS = 4
_MAX_TILES = 512  # Each tile has its own kernel calls.
_TASKS_PER_THREAD = 2  # With several, a slow thread does not hold up the rest.
_MAX_TILES_PER_TASK = 32  # Ctrl-C waits for the end of a task.


class Source(NamedTuple):
    """Where an input of a stage comes from."""

    stage: int | None  # the stage that computes it, or None for an input of the chain
    number: int  # among that stage's results, or among the chain's inputs


class Stage(NamedTuple):
    """One operator of a chain."""

    declaration: Declaration
    tiler: RowTiler
    sources: Sequence[Source | None]  # one for each of the declaration's arrays


class _Step(NamedTuple):
    """What one stage does for one tile."""

    window: range  # the rows of its results that its buffers hold afterwards
    reused: range  # the rows of its buffers that the previous tile filled, and that move to the top
    computed: range  # the rows of its results that are new
    tile: RowTile | None  # how to compute those, if there are any


class TiledChain(Declaration):
    """Several image operators as one node, whose results are those of the last. Only `tile_images` makes these."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        self.output = stages[-1].declaration.output
        self.name = "+".join(stage.declaration.name for stage in stages)

    def on_cpu(self, build: CpuBuilder, out: Operand | Sequence[Operand], *arrays: Operand) -> None:
        outs = [out] if isinstance(out, Operand) else out
        tasks = self._split_rows(build.threads)
        if build.threads > 1 and self._repeated_share(len(tasks)) > MAX_REPEATED_SHARE:
            self._lower_task(build, outs, arrays, [range(image_height(self.outputs[0]))])
            return
        tile_height = max(len(rows) for tiles in tasks for rows in tiles)
        build.run_tasks(len(tasks), lambda index: self._lower_task(build, outs, arrays, tasks[index]), (tile_height,))

    def _repeated_share(self, tasks: int) -> float:
        """Returns roughly what share of the rows is computed twice, for the halos of the stencils."""
        height = image_height(self.outputs[0])
        stencils = (
            stage.declaration.border
            for previous, stage in itertools.pairwise(self.stages)
            if image_height(previous.declaration.outputs[0]) == height
        )
        return (tasks - 1) * sum(halo.top + halo.bottom for halo in stencils) / height

    def _split_rows(self, threads: int) -> list[list[range]]:
        """Returns the rows of the result in each tile of each task. Every task has as many tiles."""
        height = image_height(self.outputs[0])
        intermediate_bytes = sum(spec.nbytes for stage in self.stages[:-1] for spec in stage.declaration.outputs)
        max_parts = max(height // _MIN_TILE_ROWS, 1)
        min_tiles = max(min(math.ceil(intermediate_bytes / TILE_BYTES), max_parts, _MAX_TILES), 1)
        tasks_for_balance = _TASKS_PER_THREAD * threads if threads > 1 else 1
        task_count = min(max(tasks_for_balance, math.ceil(min_tiles / _MAX_TILES_PER_TASK)), max_parts)
        tiles_per_task = math.ceil(min_tiles / task_count)
        count = tiles_per_task * task_count
        tiles = [range(height * index // count, height * (index + 1) // count) for index in range(count)]
        return [tiles[first : first + tiles_per_task] for first in range(0, count, tiles_per_task)]

    def _infer_bounds(self, tiles: Sequence[range]) -> Iterator[dict[int, _Step]]:
        """Yields each tile's steps, by stage and in running order. A stage's rows follow from those of its readers."""
        windows = [range(0)] * len(self.stages)
        for rows in filter(None, tiles):
            needed = {len(self.stages) - 1: rows}
            steps = {}
            for index, stage in reversed(list(enumerate(self.stages))):
                if index not in needed:
                    continue
                start, stop = needed[index].start, needed[index].stop
                previous = windows[index]
                reused = range(start - previous.start, len(previous)) if start in previous else range(0)
                computed = range(start + len(reused), max(stop, start + len(reused)))
                tile = stage.tiler(computed) if computed else None
                windows[index] = range(start, computed.stop)
                steps[index] = _Step(windows[index], reused, computed, tile)
                for source, read in zip(stage.sources, tile.reads if tile else ()):
                    if source and source.stage is not None and read:
                        other = needed.get(source.stage, read)
                        needed[source.stage] = range(min(other.start, read.start), max(other.stop, read.stop))
            yield dict(reversed(steps.items()))

    def _lower_task(
        self, build: CpuBuilder, outs: Sequence[Operand], arrays: Sequence[Operand], tiles: Sequence[range]
    ) -> None:
        schedule = list(self._infer_bounds(tiles))
        last = len(self.stages) - 1
        buffers = {last: outs}
        for index, stage in enumerate(self.stages[:-1]):
            capacity = max((len(steps[index].window) for steps in schedule if index in steps), default=0)
            buffers[index] = [build.allocate(with_height(spec, capacity)) for spec in stage.declaration.outputs]

        def input_rows(source: Source | None, rows: range | None, steps: dict[int, _Step]) -> Operand | None:
            if source is None:
                return None
            if source.stage is None:
                return arrays[source.number] if rows is None else slice_rows(arrays[source.number], rows)
            assert rows
            return slice_rows(buffers[source.stage][source.number], rows, steps[source.stage].window.start)

        for steps in schedule:
            for index, step in steps.items():
                for buffer in buffers[index]:
                    _move_to_top(build, buffer, step.reused)
                if step.tile:
                    first_row = 0 if index == last else step.window.start
                    results = [slice_rows(buffer, step.computed, first_row) for buffer in buffers[index]]
                    reads = zip(self.stages[index].sources, step.tile.reads)
                    _lower_tile(build, step.tile, results, [input_rows(source, rows, steps) for source, rows in reads])


def _move_to_top(build: CpuBuilder, buffer: Operand, rows: range) -> None:
    """Copies rows to the start of their buffer, in pieces that do not overlap their destination."""
    distance = rows.start
    if not distance:
        return
    for first in range(0, len(rows), distance):
        piece = rows[first : first + distance]
        copy(build, slice_rows(buffer, piece, distance), slice_rows(buffer, piece))


def _lower_tile(build: CpuBuilder, tile: RowTile, outs: Sequence[Operand], operands: Sequence[Operand | None]) -> None:
    declaration = tile.declaration
    y_axis = row_axis(len(outs[0].shape))
    if tile.rows is None:
        lower_into(build, declaration, outs, operands)
    elif declaration.whole_axes is not None and y_axis not in declaration.whole_axes:
        window = [tile.rows if axis == y_axis else range(size) for axis, size in enumerate(outs[0].shape)]
        lower_into(build, declaration, outs, operands, window)
    else:
        # An operator that takes no window also computes the halo's rows, wrongly, so only the others are copied out.
        temporaries = [build.allocate(spec) for spec in declaration.outputs]
        lower_into(build, declaration, temporaries, operands)
        for out, temporary in zip(outs, temporaries):
            copy(build, out, slice_rows(temporary, tile.rows))
            build.free(temporary)
