"""Writes a phase as a CPU kernel. The grid's last axis goes across lanes, and a work item is a segment of one row.

The part of a row where no clamp, index check or border test can matter runs a body without them.
"""

import collections
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._base.dtypes import DTYPES
from .._runtimes.cpu import syntax
from ..cpu_variants.common import lanes as helpers
from ..cpu_variants.simd import math as vector_math, ops
from . import ir
from .host import interval_of
from .ir import Access, Array, Clear, Grid, Op
from .translation import Phase
from .vector_body import VectorBody
from .vector_values import ALL, literal, type_name

SEGMENT = 4096  # iterations
_MAX_OPS_FOR_BYTE_LANES = 12  # A longer body has too many values to keep four registers of each.


class VectorForm(NamedTuple):
    """The kernel takes `(begin, end, arguments)`. With atomic updates, its work items are the parts of the grid."""

    source: str
    function: Callable[..., None]
    record: Any  # the NamedTuple of its arguments
    lanes: int
    notes: dict[Access, str]


def atomic_arrays(phase: Phase) -> dict[Array, str | None]:
    """Returns the arrays that a grid updates atomically, each with its kind of update, or None if it has several.

    Each thread updates its own copy. Copies can be combined only under one kind, so otherwise one thread does it all.
    """
    actions: dict[Array, str | None] = {}
    for access in ir.accesses(phase.grid.body) if phase.grid.indices else ():
        if access.action not in ("load", "store"):
            actions[access.array] = access.action if actions.get(access.array, access.action) == access.action else None
    return actions


def choose_lanes(grid: Grid, register_lanes: int) -> int:
    """Two registers of each value hide the latency of a chain of arithmetic."""
    if not grid.indices:
        return 1
    statements = list(ir.walk(grid.interior or grid.body))
    is_short = sum(isinstance(each, Op) for each in statements) <= _MAX_OPS_FOR_BYTE_LANES
    is_simple = is_short and not any(isinstance(each, Clear | ir.Block) for each in statements)
    has_bytes = any(np.dtype(access.array.dtype).itemsize == 1 for access in ir.accesses(grid.body))
    return register_lanes * (4 if is_simple and has_bytes else 2)


def _identity(action: str | None, dtype: str) -> Any:
    if action not in ("min", "max"):
        return 0
    extremes = (-math.inf, math.inf) if DTYPES[dtype].is_float else interval_of(dtype)
    return extremes[action == "min"]


class _KernelWriter(VectorBody):
    def __init__(self, phase: Phase, lanes: int) -> None:
        super().__init__(phase.grid, lanes)
        self._phase, self._atomics = phase, atomic_arrays(phase)
        self.fields = ["status", "first", "stop", "items", "parts"]
        for array in phase.arrays:
            copies = ("_copies", "_stride") if array in self._atomics else ()
            self.fields += [self.name(array) + suffix for suffix in ("", "_origin", *copies)]
        self.fields += map(self.name, phase.hosts)

    def _unpack_hosts(self) -> None:
        for value in self._phase.hosts:
            word = f"arguments.{self.name(value)}"
            texts = {
                "bool": f"{word} != 0",
                "float32": f"bitcast(cast({word}, int32), float32)",
                "float64": f"bitcast({word}, float64)",
                "int32": word,
            }
            self.line(f"{self.name(value)} = {texts.get(value.dtype, f'cast({word}, {value.dtype})')}")

    def add_step(self, name: str, body: list[ir.Statement], is_masked: bool) -> None:
        parameters = ["arguments", "part", *map(self.name, self.grid.indices), *(["count"] if is_masked else [])]
        self.line(f"def {name}({', '.join(parameters)}):")
        with self.indented():
            self.line(f"status, {ALL} = arguments.status, splat(True, bool_, {self.lanes})")
            self._unpack_hosts()
            for array in self._phase.arrays:
                own = self.name(array)
                self.line(f"{own}, {own}_origin = arguments.{own}, arguments.{own}_origin")
                if array in self._atomics:
                    self.line(
                        f"{own} = arguments.{own}_copies + (part - 1) * arguments.{own}_stride if part else {own}"
                    )
            if is_masked:
                self.line("active = constant(LANES, int32) < count")
            self.add_body(body, "active" if is_masked else None)
            self.line("return True")
        self.line("")

    def _add_interior_range(self) -> None:
        """Narrows `low` and `high` to the part of the row that meets every condition."""
        lane_index = self.grid.indices[-1]
        for condition in self.grid.conditions:
            rest, factor = self.linear(condition, without=[lane_index]), dict(condition.terms).get(lane_index, 0)
            if factor > 0:
                self.line(f"low = max(low, -(({rest}) // {factor}))")
            elif factor < 0:
                self.line(f"high = min(high, ({rest}) // {-factor} + 1)")
            else:
                self.line(f"high = high if {rest} >= 0 else 0")

    def _add_segment(self) -> None:
        *outer, x = map(self.name, self.grid.indices)
        position = ", ".join(["arguments", "part", *outer, x])
        self.line(f"low, high = {x}, stop")
        self._add_interior_range()
        self.line(f"while {x} < stop:")
        with self.indented():
            if ir.is_repeatable(self.grid.body):  # The last whole vector may then overlap the one before.
                self.line(f"if low <= {x} < high and high - low >= {self.lanes}:")
                self.line(f"    {x} = min({x}, high - {self.lanes})")
            self.line(f"start = {x}")
            self.line(f"while low <= {x} <= high - {self.lanes} and interior({position}):")
            self.line(f"    {x} += {self.lanes}")
            self.line("if arguments.status[0]:")
            self.line("    return")
            self.line(f"if {x} == start:")
            self.line(f"    count = min({self.lanes}, (min(low, stop) if {x} < low else stop) - {x})")
            self.line(f"    if not edge({position}, count):")
            self.line("        return")
            self.line(f"    {x} += count")

    def add_rows(self) -> None:
        """The first axis runs from `first` to `stop`, which is less than all of it in a tile."""
        *outer, x = map(self.name, self.grid.indices)
        left, right = ("0", self.integer(self.grid.extents[-1])) if outer else ("arguments.first", "arguments.stop")
        self.line("def rows(begin, end, arguments, part):")
        with self.indented():
            self._unpack_hosts()
            self.line(f"segments = ({right} - {left} + {SEGMENT - 1}) // {SEGMENT}")
            self.line("for item in range(begin, end):")
            with self.indented():
                self.line("row, segment = (item // segments, item % segments) if segments > 1 else (item, 0)")
                for name, extent in reversed(list(zip(outer, self.grid.extents))[1:]):
                    self.line(f"row, {name} = row // {self.integer(extent)}, row % {self.integer(extent)}")
                if outer:
                    self.line(f"{outer[0]} = arguments.first + row")
                self.line(f"{x} = {left} + segment * {SEGMENT}")
                self.line(f"stop = min({x} + {SEGMENT}, {right})")
                self._add_segment()
        self.line("")

    def add_entry(self) -> None:
        self.line("def entry(begin, end, arguments):")
        with self.indented():
            self.line("if arguments.status[0]:")
            self.line("    return")
            if not self._atomics:
                self.line("rows(begin, end, arguments, 0)" if self.grid.indices else "interior(arguments, 0)")
                return
            self.line("for part in range(begin, end):")
            with self.indented():
                for array, action in self._atomics.items():
                    own = f"arguments.{self.name(array)}"
                    self.line(f"for element in range(max(part - 1, 0) * {own}_stride, part * {own}_stride):")
                    self.line(f"    {own}_copies[element] = {literal(_identity(action, array.dtype), array.dtype)}")
                self.line("items, parts = arguments.items, arguments.parts")
                self.line("rows(items * part // parts, items * (part + 1) // parts, arguments, part)")


def _base_namespace(lanes: int) -> dict[str, Any]:
    names = {name: value for name, value in vars(ops).items() if not name.startswith("_")}
    names |= {type_name(dtype): np.dtype(dtype).type for dtype in DTYPES}
    extras = {"sqrt": math.sqrt, "whole_quotient": vector_math.whole_quotient, "report": helpers.report}
    return names | extras | {"LANES": ops.Pattern(range(lanes)), "INF": math.inf, "NAN": math.nan}


def write_vector_form(phase: Phase, register_lanes: int) -> VectorForm:
    grid = phase.grid
    writer = _KernelWriter(phase, choose_lanes(grid, register_lanes))
    writer.add_step("interior", grid.bodies[0], is_masked=False)
    notes = dict(writer.notes)
    if grid.indices:
        writer.add_step("edge", grid.body, is_masked=True)
        writer.add_rows()
    writer.add_entry()
    source = "\n".join(writer.lines) + "\n"
    namespace = syntax.run_generated(source, _base_namespace(writer.lanes) | writer.namespace, phase.origin)
    record = collections.namedtuple("Arguments", writer.fields)  # type: ignore[misc]
    return VectorForm(source, namespace["entry"], record, writer.lanes, notes)
