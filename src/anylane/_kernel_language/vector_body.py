"""Writes one step of a grid as Python over the vector layer, with a lane for each iteration.

A uniform value is a scalar. So is one that rises evenly across the lanes: the scalar is its first lane. Varying control
flow becomes masks, and a statement with an effect runs only if some lane is active.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.dtypes import DTYPES
from ..cpu_variants.common import lanes as helpers
from ..cpu_variants.common.expression import make_byte_lookup
from . import indexing, ir
from .ir import Access, Array, Block, Branch, Check, Clear, Const, Exit, Grid, If, Index, Op, Statement, Value
from .uniformity import Uniformity
from .writer import OPERATORS, Writer, scaled

Mask = str | None  # the name of the active lanes, or None if all are
ALL = "all_lanes"
_MAX_UNGUARDED_OPS = 16  # A branch with no more is computed without asking whether any lane takes it.
_MAX_INTERLEAVED_STEP = 4


def type_name(dtype: str) -> str:
    return "bool_" if dtype == "bool" else dtype


def literal(number: Any, dtype: str) -> str:
    if dtype == "bool":
        return str(bool(number))
    if not DTYPES[dtype].is_float:
        whole = number - 2**64 if number >= 2**63 else number
        return f"({whole})" if dtype in ("int32", "int64") else f"cast({whole}, {dtype})"
    text = repr(number) if math.isfinite(number) else "NAN" if number != number else f"{math.copysign(1, number)} * INF"
    return f"cast({text}, {dtype})"


def _escapes(statement: Statement) -> set[Block]:
    """Returns the outer blocks that a statement may leave."""
    inner = list(ir.walk([statement]))
    return {each.block for each in inner if isinstance(each, Exit)} - set(inner)


class VectorBody(Writer):
    def __init__(self, grid: Grid, lanes: int) -> None:
        super().__init__()
        self.grid, self.lanes = grid, lanes
        self.namespace: dict[str, Any] = {}  # the helpers that the code calls
        self.notes: dict[Access, str] = {}  # how each access is made
        self.is_interior = False
        self._blocks: list[Block] = []
        self._body: Sequence[Statement] = ()
        self._uniformity = Uniformity((), None)

    def add_body(self, body: Sequence[Statement], mask: Mask) -> None:
        self._uniformity = Uniformity(body, self.grid.indices[-1] if self.grid.indices else None)
        self._body, self.is_interior = body, mask is None
        for array in dict.fromkeys(each.array for each in ir.walk(body) if isinstance(each, Clear)):
            count = indexing.element_count(array)
            self.line(f"{self.name(array)} = view(registers({self._zeros(array.dtype)}, {count}), {array.dtype})")
        self._statements(body, mask)

    def _helper(self, function: Callable[..., Any]) -> str:
        for name, known in self.namespace.items():
            if known is function:
                return name
        self.namespace[name := self.fresh(function.__name__.strip("_<>"))] = function
        return name

    def _is_varying(self, value: Value) -> bool:
        return self._uniformity.stride(value) is None

    def _is_uniform(self, value: Value) -> bool:
        return self._uniformity.stride(value) == 0

    def scalar(self, value: Value) -> str:
        return literal(value.value, value.dtype) if isinstance(value, Const) else self.name(value)

    def _splat(self, text: str, dtype: str) -> str:
        return f"splat({text}, {type_name(dtype)}, {self.lanes})"

    def _zeros(self, dtype: str) -> str:
        return self._splat("False" if dtype == "bool" else "0", dtype)

    def vector(self, value: Value) -> str:
        stride = self._uniformity.stride(value)
        if stride is None:
            return self.name(value)
        if not stride:
            return self._splat(self.scalar(value), value.dtype)
        return f"({scaled(f'constant(LANES, {value.dtype})', stride)} + {self.scalar(value)})"

    def _like(self, variable: Value, value: Value) -> str:
        return self.vector(value) if self._is_varying(variable) else self.scalar(value)

    def _typed(self, value: Value) -> str:
        """Returns a scalar in its own type. numba holds an int32 that cannot wrap in 64 bits."""
        return f"cast({self.scalar(value)}, int32)" if value.dtype == "int32" else self.scalar(value)

    def _scalar_op(self, op: Op) -> str:
        args, dtype = [self.scalar(arg) for arg in op.args], op.result.dtype
        if op.name == "select":
            return f"{args[1]} if {args[0]} else {args[2]}"
        if op.name in ("min", "max"):
            return f"{args[0]} if {args[0]} {'<' if op.name == 'min' else '>'} {args[1]} else {args[1]}"
        if op.name == "cast":
            return (
                f"{args[0]} != 0" if dtype == "bool" else f"cast({args[0]}, {'int64' if op.result.is_exact else dtype})"
            )
        if op.name == "bitcast":
            return f"bitcast({self._typed(op.args[0])}, {dtype})"
        if op.name == "quotient":
            return f"divide_integers({', '.join(map(self._typed, op.args))})"
        if op.name in ("abs", "sqrt"):
            return f"{op.name}({args[0]})"
        text = f" {OPERATORS[op.name]} ".join(args)
        return f"cast({text}, {dtype})" if DTYPES[dtype].kind in "iu" and not op.result.is_exact else text

    def _vector_cast(self, text: str, source: str, dtype: str) -> str:
        if dtype == "bool":
            return f"{text} != 0"
        if dtype == "int64" and DTYPES[source].is_float:
            return f"{self._helper(helpers.float_to_int64)}({text})"
        if source == "int64" and DTYPES[dtype].is_float:
            return f"{self._helper(helpers.make_int64_to_float(dtype))}({text})"
        return f"cast({text}, {dtype})"

    def _vector_op(self, op: Op) -> str:
        args, dtype = [self.vector(arg) for arg in op.args], op.result.dtype
        if op.name == "cast":
            return self._vector_cast(args[0], op.args[0].dtype, dtype)
        if op.name == "bitcast":
            return f"bitcast({args[0]}, {dtype})"
        if op.name in OPERATORS:
            return f" {OPERATORS[op.name]} ".join(args)
        function = {"select": "where", "min": "minimum", "max": "maximum", "quotient": "divide_integers"}.get(op.name)
        if op.name == "quotient" and dtype in ("int8", "int16", "int32") and not isinstance(op.args[1], Const):
            function = "whole_quotient"
        return f"{function or op.name}({', '.join(args)})"

    def _statements(self, body: Sequence[Statement], mask: Mask, finish: Callable[[], None] | None = None) -> None:
        """Writes statements, and then what `finish` does for the lanes that reach their end."""
        depth, count = self.depth, len(self.lines)
        for statement in body:
            if isinstance(statement, Op):
                text = self._vector_op(statement) if self._is_varying(statement.result) else self._scalar_op(statement)
                self.line(f"{self.name(statement.result)} = {text}")
            elif isinstance(statement, Access):
                self._access(statement, mask)
            elif isinstance(statement, Check):
                self._check(statement, mask)
            elif isinstance(statement, Clear):
                self._clear(statement.array)
            elif isinstance(statement, Exit):
                self._exit(statement, mask)
            elif isinstance(statement, If | Block):
                self._start_results(statement.results)
                self._if(statement, mask) if isinstance(statement, If) else self._block(statement, mask)
                mask, count = self._after_exits(statement, mask), len(self.lines)
        if finish:
            finish()
        if len(self.lines) == count:
            self.line("pass")
        self.depth = depth

    def _clear(self, array: Array) -> None:
        self.line(f"for element in range({indexing.element_count(array)}):")
        self.line(f"    store({self.name(array)}, element * {self.lanes}, {self._zeros(array.dtype)})")

    def _start_results(self, results: Sequence[Value]) -> None:
        for result in results:
            zero = self._zeros(result.dtype) if self._is_varying(result) else literal(0, result.dtype)
            self.line(f"{self.name(result)} = {zero}")

    def _after_exits(self, statement: If | Block, mask: Mask) -> Mask:
        """Returns the lanes that go on after a statement, and makes what follows wait for there to be some."""
        left = _escapes(statement)
        if not left & self._uniformity.masked:
            if left and isinstance(statement, Block):
                flags = (f"{self.name(block)}_left" for block in self._blocks if block in left)
                self.line(f"if {' or '.join(flags)}:")
                self.line("    break")
            return mask
        alive = self.name(self._blocks[-1])
        if mask == alive and self._blocks[-1].is_loop:
            self.line(f"if not bits_of({alive}):")
            self.line("    break")
            return mask
        if mask != alive:
            self.line(f"{(remaining := self.fresh('mask'))} = {mask} & {alive}")
            mask = remaining
        self.line(f"if bits_of({mask}):")
        self.depth += 1
        return mask

    def _assign(self, variables: Sequence[Value], texts: Sequence[str]) -> None:
        if variables:
            self.line(f"{', '.join(map(self.name, variables))} = {', '.join(texts)}")

    def _copy(self, variables: Sequence[Value], values: Sequence[Value] | None, only: Mask = None) -> None:
        if values is None:
            return
        texts = [self._like(*pair) for pair in zip(variables, values)]
        merged = [f"where({only}, {text}, {self.name(variable)})" for variable, text in zip(variables, texts)]
        self._assign(variables, merged if only else texts)

    def _branch(self, statement: If, branch: Branch, mask: Mask, only: Mask = None) -> None:
        self._statements(branch.body, mask, lambda: self._copy(statement.results, branch.yields, only))

    def _if(self, statement: If, mask: Mask) -> None:
        if self._is_uniform(statement.condition):
            for head, branch in (
                (f"if {self.scalar(statement.condition)}:", statement.then),
                ("else:", statement.otherwise),
            ):
                self.line(head)
                with self.indented():
                    self._branch(statement, branch, mask)
            return
        condition, arms = self.vector(statement.condition), []
        for branch, taken in ((statement.then, condition), (statement.otherwise, f"({condition} ^ {ALL})")):
            if branch.body or branch.yields:
                arms.append((branch, self.fresh("mask")))
                self.line(f"{arms[-1][1]} = {taken}{f' & {mask}' if mask else ''}")
        for branch, active in arms:
            only = active if branch is statement.otherwise else None
            if len(branch.body) <= _MAX_UNGUARDED_OPS and all(isinstance(each, Op | Exit) for each in branch.body):
                self._branch(statement, branch, active, only)
                continue
            self.line(f"if bits_of({active}):")
            with self.indented():
                self._branch(statement, branch, active, only)

    def _block(self, block: Block, mask: Mask) -> None:
        is_masked = block in self._uniformity.masked
        self.line(f"{self.name(block)} = {mask or ALL}" if is_masked else f"{self.name(block)}_left = False")
        self._copy(block.carried, block.initial)
        self._blocks.append(block)
        if is_masked and not block.is_loop:
            self._statements(block.body, self.name(block))
        else:
            self.line("while True:")
            with self.indented():
                inner = self.name(block) if is_masked else mask
                self._statements(block.body, inner, lambda: self._copy(block.carried, block.following))
                if is_masked and block.following is None:
                    self.line("break")
        self._blocks.pop()

    def _exit(self, statement: Exit, mask: Mask) -> None:
        block = statement.block
        if block not in self._uniformity.masked:
            self._copy(block.results, statement.values)
            self.line(f"{self.name(block)}_left = True")
            self.line("break")
            return
        self._copy(block.results, statement.values, mask)
        self.line(f"{(staying := self.fresh('mask'))} = {mask} ^ {ALL}")
        for each in self._blocks[self._blocks.index(block) :]:
            self.line(f"{self.name(each)} = {self.name(each)} & {staying}")

    def _check(self, check: Check, mask: Mask) -> None:
        if self._is_uniform(check.condition):
            self.line(f"if not {self.scalar(check.condition)}:")
        else:
            self.line(f"if bits_of(({self.vector(check.condition)} ^ {ALL}) & {mask or ALL}):")
        self.line("    return False" if check.site == ir.RETRY else f"    return report(status, {check.site}, 0)")

    def _uniform_index(self, index: Index, size: Value) -> str:
        text = f"cast({self.scalar(index.value)}, int64)" if index.value.dtype[0] == "u" else self.scalar(index.value)
        if index.site is None:
            return text
        checked, limit = self.fresh("index"), self.integer(size)
        self.line(f"{checked} = {text} + {limit} if {text} < 0 else {text}")
        self.line(f"if {checked} < 0 or {checked} >= {limit}:")
        self.line(f"    return report(status, {index.site}, {text})")
        return checked

    def _varying_index(self, index: Index, size: Value, mask: Mask) -> str:
        if index.site is None:
            return f"cast({self.vector(index.value)}, int32)"
        checked, check = self.fresh("indices"), self._helper(helpers.make_index_check(index.value.dtype))
        arguments = f"{self.vector(index.value)}, {self.integer(size)}, {mask or ALL}, status, {index.site}"
        self.line(f"{checked}, is_in_range = {check}({arguments})")
        self.line("if not is_in_range:")
        self.line("    return False")
        return checked

    def _access(self, access: Access, mask: Mask) -> None:
        array, is_local = access.array, access.array.kind == "local"
        fixed, moving = [] if is_local else [f"{self.name(array)}_origin"], []
        for axis, (index, size) in enumerate(zip(access.indices, array.shape)):
            stride = 1 if access.is_flat else self.axis_stride(array, axis)
            if self._is_uniform(index.value):
                fixed.append(scaled(self._uniform_index(index, size), stride))
            else:
                moving.append((axis, index, size, stride))
        self.line(f"{(base := self.fresh('offset'))} = {' + '.join(fixed) or 0}")

        def add_scattered() -> None:
            terms = [scaled(self._varying_index(index, size, mask), stride) for _, index, size, stride in moving]
            offsets = " + ".join(terms) or self._zeros("int32")
            if is_local:
                offsets = f"({offsets} + {base}) * {self.lanes} + constant(LANES, int32)"
            self._scattered(access, "0" if is_local else base, offsets, mask)

        if not moving and is_local:
            self._contiguous(access, f"{base} * {self.lanes}", mask)
        elif not moving and access.action == "load":
            self.notes[access] = "broadcast"
            self.line(f"{self.name(access.value)} = {self.name(array)}[{base}]")
        elif self._is_byte_lookup(access):
            self.notes[access] = "gather, by byte shuffles"
            find, indices = self._helper(make_byte_lookup(self.lanes)), self.vector(access.indices[0].value)
            self.line(f"{self.name(access.value)} = {find}({self.name(array)}, {indices})")
        elif len(moving) == 1 and not is_local and self._is_evenly_spaced(access, moving[0][0], mask):
            self._evenly_spaced(access, base, *moving[0][1:], mask, add_scattered)
        else:
            add_scattered()

    def _is_byte_lookup(self, access: Access) -> bool:
        array, size = access.array, access.array.shape[0] if access.array.shape else None
        is_table = len(array.shape) == 1 and isinstance(size, Const) and size.value == 256 and array.kind != "local"
        is_bytes = is_table and array.dtype == access.indices[0].value.dtype == "uint8"
        return is_bytes and access.action == "load" and self.lanes >= 32

    def _is_evenly_spaced(self, access: Access, axis: int, mask: Mask) -> bool:
        """Whether whole vectors may be moved. Rows that inactive lanes would reach may be missing from a tile."""
        index = access.indices[axis]
        if self._is_varying(index.value) or access.action not in ("load", "store"):
            return False
        return self.is_interior if access.is_flat else axis > 0 or len(access.indices) == 1 or not mask

    def _evenly_spaced(
        self,
        access: Access,
        base: str,
        index: Index,
        size: Value,
        stride: int | str,
        mask: Mask,
        add_scattered: Callable[[], None],
    ) -> None:
        rise, first = self._uniformity.stride(index.value) or 0, self.scalar(index.value)
        step = rise * stride if isinstance(stride, int) else f"{rise} * {stride}"
        start = f"{base} + {scaled(first, stride)}"
        # A lane that has left a loop goes on counting, beyond the bounds of the loop's variable.
        may_overrun = any(block.is_loop and block in self._uniformity.masked for block in self._blocks)
        if access.is_flat or (index.holds_for_all_lanes and not may_overrun):
            self._stepped(access, start, step, mask)
            return
        low, high = (first, f"{first} + {rise * (self.lanes - 1)}")[:: 1 if rise > 0 else -1]
        self.line(f"if {low} >= 0 and {high} < {self.integer(size)}:")
        with self.indented():
            self._stepped(access, start, step, mask)
        note = self.notes[access]
        self.line("else:")
        with self.indented():
            add_scattered()
        self.notes[access] = note

    def _stepped(self, access: Access, start: str, step: int | str, mask: Mask) -> None:
        array, value = self.name(access.array), access.value
        if step == 1:
            self._contiguous(access, start, mask)
            return
        if access.action == "load" and isinstance(step, int) and 1 < step <= _MAX_INTERLEAVED_STEP:
            load = self._helper(helpers.make_interleaved_load(step, self.lanes))
            self.line(f"{self.name(value)} = {load}({array}, {start})")
        elif access.action == "load":
            self.line(f"{self.name(value)} = load_strided({array} + ({start}), {step}, {self.lanes}, 1)")
        elif mask:
            self._scattered(access, f"({start})", f"constant(LANES, int32) * ({step})", mask)
        else:
            self.line(f"store_strided({array} + ({start}), {step}, {self.vector(value)}, 1)")
        self.notes[access] = "strided"

    def _owns_elements(self, access: Access) -> bool:
        """Whether no other iteration writes these elements, so that an inactive lane may write back what it finds."""
        others = [each for each in ir.accesses(self.grid.body) + ir.accesses(self._body) if each.array is access.array]
        own = self.grid.indices
        return access.array.kind == "local" or (
            self.is_interior and all(tuple(index.value for index in each.indices) == own for each in others)
        )

    def _contiguous(self, access: Access, start: str, mask: Mask) -> None:
        array, value = self.name(access.array), access.value
        present = f"load({array}, {start}, {self.lanes})"
        self.notes[access] = "contiguous"
        if access.action == "load":
            self.line(f"{self.name(value)} = {present}")
        elif not mask:
            self.line(f"store({array}, {start}, {self.vector(value)})")
        elif self._owns_elements(access):
            self.line(f"store({array}, {start}, where({mask}, {self.vector(value)}, {present}))")
        else:
            store = self._helper(helpers.make_masked_store(value.dtype))
            self.line(f"{store}({array}, {start}, {self.vector(value)}, {mask})")

    def _scattered(self, access: Access, base: str, offsets: str, mask: Mask) -> None:
        array, value = self.name(access.array), access.value
        self.notes[access] = {"load": "gather", "store": "scatter"}.get(access.action, "atomic, lane by lane")
        if access.action != "load":
            update = self._helper(helpers.make_update(access.action, value.dtype, self.lanes))
            self.line(f"{update}({array} + {base}, {offsets}, {self.vector(value)}, {mask or ALL})")
        elif mask:
            self.line(f"{self.name(value)} = take({array}, where({mask}, {offsets} + {base}, 0))")
        else:
            self.line(f"{self.name(value)} = take({array} + {base}, {offsets})")


def narrowest_bytes(grid: Grid) -> int:
    return min((np.dtype(access.array.dtype).itemsize for access in ir.accesses(grid.body)), default=4)
