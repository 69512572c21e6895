"""The base of the layers that take one dense row at a time, in a single kernel."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..common.layout import LayoutAgnostic, ensure_layout, output_in_layout

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_NANOSECONDS_PER_ROW = 40
_NANOSECONDS_PER_VECTOR = 12
_OPENCL_OPERATIONS_PER_ELEMENT = 64
_LONG_ROW = 1024  # a longer one gets a larger work-group by default
_GLES_GROUP = 64


class DenseRows(NamedTuple):
    """A source and an output whose rows lie end to end. These are the first arguments of every row-wise kernel."""

    src: Operand
    out: Operand
    length: int

    @property
    def row_count(self) -> int:
        return self.src.size // self.length


class RowwiseLayer(LayoutAgnostic):
    """A layer whose rows, the elements along `row_axes`, are independent of each other."""

    row_axes: Sequence[int]

    def preferred_order(self, src: Operand, *others: Operand | None) -> Sequence[int]:
        return [*(axis for axis in src.order if axis not in self.row_axes), *self.row_axes]

    @contextlib.contextmanager
    def dense_rows(self, build: Builder, out: Operand, src: Operand) -> Iterator[DenseRows]:
        """Yields the operands with dense rows, copying either one if it has another layout."""
        order = self.preferred_order(src)
        length = math.prod(src.shape[axis] for axis in self.row_axes)
        with output_in_layout(build, out, None, order) as result:
            yield DenseRows(ensure_layout(build, src, None, order), result, length)


def cpu_lanes(build: CpuBuilder) -> int:
    """Returns the width of a row-wise kernel's vectors, which is two registers."""
    return 2 * build.variant.lanes


def run_rows(
    build: CpuBuilder, name: str, make_kernel: Callable[[int], Callable[..., None]], rows: DenseRows, *arguments: Any
) -> None:
    """Adds a CPU kernel whose work item is one row."""
    lanes = cpu_lanes(build)
    ns_per_row = _NANOSECONDS_PER_ROW + rows.length * _NANOSECONDS_PER_VECTOR / lanes
    build.run(build.kernel(name, make_kernel(lanes), (lanes,)), rows.row_count, ns_per_row, *rows, *arguments)


def launch_rows(build: OpenCLBuilder, file: str, name: str, rows: DenseRows, *arguments: Any) -> None:
    """Adds an OpenCL kernel whose work-group takes one row."""
    group_sizes = (128, 32, 64, 256, 1) if rows.length > _LONG_ROW else (32, 128, 64, 256, 1)
    defines: dict[str, str | int] = {name.upper(): 1}
    problem = [(rows.row_count, rows.length)]
    kernel, group = build.grouped_kernel(file, name, problem, [(size, 1) for size in group_sizes], lambda _: defines)
    operations = _OPENCL_OPERATIONS_PER_ELEMENT * (rows.length // group[0] + 1)
    build.launch(kernel, (group[0], rows.row_count, 1), operations, *rows, *arguments, group=group)


def dispatch_rows(build: GlesBuilder, file: str, rows: DenseRows, reads_per_element: int, **arguments: Any) -> None:
    """Adds a shader whose work-group takes one row."""
    passes = 3
    steps = passes * (rows.length // _GLES_GROUP + 8) * reads_per_element
    grid = _GLES_GROUP, rows.row_count, 1
    build.dispatch(file, {}, grid, steps, (_GLES_GROUP, 1), src=rows.src, dst=rows.out, size=rows.length, **arguments)
