"""Writes a phase as an OpenCL kernel, with a work-item for each iteration.

The grid's last axis is the first dimension, the one before it the second, and all the others share the third.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.dtypes import DTYPES
from . import indexing, ir
from .host import as_dtype, interval_of
from .ir import Access, Block, Check, Clear, Const, Exit, If, Op, Statement, Value
from .translation import Phase
from .writer import OPERATORS, Writer, scaled

ENTRY = "user_kernel"


class OpenCLForm(NamedTuple):
    """The kernel takes the status if it is checked, then the phase's arrays, and then its host values."""

    source: str
    has_double: bool
    has_long_atomics: bool


def c_type(dtype: str) -> str:
    return "bool" if dtype == "bool" else DTYPES[dtype].opencl


def _literal(number: Any, dtype: str) -> str:
    if dtype == "bool":
        return "true" if number else "false"
    if DTYPES[dtype].is_float:
        number = as_dtype(number, dtype)
        if not math.isfinite(number):
            return f"({c_type(dtype)})({'NAN' if number != number else '-INFINITY' if number < 0 else 'INFINITY'})"
        return f"({np.float32(number)}f)" if dtype == "float32" else f"({number!r})"
    suffix = {"uint32": "u", "int64": "L", "uint64": "UL"}.get(dtype, "")
    if number < 0 and number == interval_of(dtype)[0]:
        return f"({number + 1}{suffix} - 1)"
    return f"({number}{suffix})" if number < 0 else f"{number}{suffix}"


class OpenCLWriter(Writer):
    def __init__(self, is_checked: bool) -> None:
        super().__init__()
        self._is_checked = is_checked
        self._loops: list[Block] = []
        self._labelled: set[Block] = set()
        self.is_guessing = False  # whether these statements are an interior that may have to retry

    def retry_if_wrong(self) -> None:
        """Leaves for the general body if a guess has failed.

        That waits until a wrong value could do harm, because a jump out of a loop keeps drivers from unrolling it.
        """
        if self.is_guessing:
            self.line("if (!guessed_right) goto general;")

    def scalar(self, value: Value) -> str:
        return _literal(value.value, value.dtype) if isinstance(value, Const) else self.name(value)

    def _op(self, op: Op) -> str:
        args, dtype = [self.scalar(arg) for arg in op.args], op.result.dtype
        name, own, unsigned = op.name, c_type(dtype), "ulong" if DTYPES[dtype].bits == 64 else "uint"
        if name == "select":
            return f"{args[0]} ? {args[1]} : {args[2]}"
        if name in ("min", "max"):
            return f"{name}(({own}){args[0]}, ({own}){args[1]})"
        if name in ("cast", "bitcast", "abs"):
            return {"cast": f"({own})", "bitcast": f"as_{own}", "abs": "fabs"}[name] + f"({args[0]})"
        if name in ("divide", "sqrt") and dtype == "float32":
            return f"exact_{name}({', '.join(args)})"
        if name == "sqrt":
            return f"sqrt({args[0]})"
        if name == "muladd":
            return f"EXACT_MULADD({', '.join(args)})"
        if name == "quotient":
            traps = f"{args[1]} == 0 || {args[1]} == -1" if DTYPES[dtype].is_signed else f"{args[1]} == 0"
            return f"{traps} ? ({own})(({unsigned}){args[0]} * ({unsigned}){args[1]}) : {args[0]} / {args[1]}"
        if dtype == "bool" and name in ("and", "or"):
            return f" {OPERATORS[name] * 2} ".join(args)
        if (
            DTYPES[dtype].kind in "iu" and not op.result.is_exact and name != "shift_right"
        ):  # Signed types may not wrap.
            return f"({own})(({unsigned}){args[0]} {OPERATORS[name]} ({unsigned}){args[1]})"
        return f" {OPERATORS[name]} ".join(args)

    def _declare(self, variables: Sequence[Value]) -> None:
        for variable in variables:
            self.line(f"{c_type(variable.dtype)} {self.name(variable)};")

    def _copy(self, variables: Sequence[Value], values: Sequence[Value] | None) -> None:
        pairs = [(variable, value) for variable, value in zip(variables, values or ()) if variable is not value]
        texts = [self.scalar(value) for _, value in pairs]
        for position, (_, value) in enumerate(pairs):
            if value in variables:  # It is about to be overwritten.
                texts[position] = self.fresh("old")
                self.line(f"const {c_type(value.dtype)} {texts[position]} = {self.scalar(value)};")
        for (variable, _), text in zip(pairs, texts):
            self.line(f"{self.name(variable)} = {text};")

    def _access(self, access: Access) -> None:
        terms = []
        is_checked = self._is_checked and any(index.site is not None for index in access.indices)
        if is_checked or (access.action != "load" and access.array.kind != "local"):
            self.retry_if_wrong()
        for axis, (index, size) in enumerate(zip(access.indices, access.array.shape)):
            text = self.scalar(index.value) if index.value.dtype == "int32" else f"(int){self.scalar(index.value)}"
            if index.site is not None and self._is_checked:
                text = self.fresh("index")
                self.line(f"CHECK_INDEX({text}, {self.scalar(index.value)}, {self.integer(size)}, {index.site})")
            terms.append(scaled(text, 1 if access.is_flat else self.axis_stride(access.array, axis)))
        element, own = f"{self.name(access.array)}[{' + '.join(terms) or 0}]", c_type(access.array.dtype)
        if access.action == "load":
            self.line(f"const {own} {self.name(access.value)} = {element};  // line {access.place.line}")
        elif access.action == "store":
            self.line(f"{element} = {self.scalar(access.value)};  // line {access.place.line}")
        else:
            self.line(f"update_{access.action}_{own}(&{element}, ({own}){self.scalar(access.value)});")

    def _if(self, statement: If) -> None:
        self._declare(statement.results)
        condition = self.scalar(statement.condition)
        arms = [(condition, statement.then), (f"!{condition}", statement.otherwise)]
        for number, (test, branch) in enumerate(arm for arm in arms if arm[1].body or arm[1].yields):
            if number:
                self.lines[-1] += " else {"
            else:
                self.line(f"if ({test}) {{")
            with self.indented():
                self.statements(branch.body)
                self._copy(statement.results, branch.yields)
            self.line("}")

    def _block(self, block: Block) -> None:
        self._declare([*block.results, *block.carried])
        self._copy(block.carried, block.initial)
        self.line("for (;;) {")
        self._loops.append(block)
        with self.indented():
            if block.is_loop and block.counted is None:
                self.retry_if_wrong()
            self.statements(block.body)
            self._copy(block.carried, block.following)
        self._loops.pop()
        self.line("}")
        if block in self._labelled:
            self.line(f"after_{self.name(block)}:;")

    def statements(self, body: Sequence[Statement]) -> None:
        for statement in body:
            if isinstance(statement, Op):
                self.line(
                    f"const {c_type(statement.result.dtype)} {self.name(statement.result)} = {self._op(statement)};"
                )
            elif isinstance(statement, Access):
                self._access(statement)
            elif isinstance(statement, Check) and statement.site == ir.RETRY:
                self.line(f"guessed_right &= {self.scalar(statement.condition)};")
            elif isinstance(statement, Check):
                self.retry_if_wrong()
                self.line(f"if (!{self.scalar(statement.condition)}) FAIL({statement.site}, 0)")
            elif isinstance(statement, Clear):
                count = indexing.element_count(statement.array)
                self.line(f"for (int i = 0; i < {count}; i++) {self.name(statement.array)}[i] = 0;")
            elif isinstance(statement, If):
                self._if(statement)
            elif isinstance(statement, Block):
                self._block(statement)
            elif isinstance(statement, Exit):
                self._copy(statement.block.results, statement.values)
                if statement.block is not self._loops[-1]:
                    self._labelled.add(statement.block)
                self.line(
                    "break;" if statement.block is self._loops[-1] else f"goto after_{self.name(statement.block)};"
                )

    def add_header(self, phase: Phase) -> None:
        buffers = {"status": "long"} if self._is_checked else {}
        for array in phase.arrays:
            buffers[self.name(array)] = ("const " if array.kind in ("input", "table") else "") + c_type(array.dtype)
        parameters = [f"global {kind} *restrict {name}, long {name}_offset" for name, kind in buffers.items()]
        parameters += [f"long {self.name(value)}_word" for value in phase.hosts]
        self.line(f"kernel void {ENTRY}(")
        self.lines += [",\n".join(f"    {each}" for each in parameters) + ")", "{"]
        self.depth = 1
        for name in buffers:
            self.line(f"{name} += {name}_offset;")
        for value in phase.hosts:
            word = f"{self.name(value)}_word"
            text = {"float32": f"as_float((int){word})", "float64": f"as_double({word})"}.get(value.dtype, word)
            self.line(f"const {c_type(value.dtype)} {self.name(value)} = {text};")

    def add_indices(self, grid: ir.Grid) -> None:
        pairs = list(zip(grid.indices, map(self.integer, grid.extents)))[::-1]
        sizes = [size for _, size in pairs[:2]] + ["1"] * (2 - len(pairs[:2]))
        self.line(f"if (get_global_id(0) >= {sizes[0]} || get_global_id(1) >= {sizes[1]}) return;")
        for dimension, (index, _) in enumerate(pairs[:2]):
            self.line(f"const int {self.name(index)} = get_global_id({dimension});")
        rest = "get_global_id(2)"
        for number, (index, size) in enumerate(pairs[2:], 3):
            self.line(f"const int {self.name(index)} = {rest if number == len(pairs) else f'{rest} % {size}'};")
            rest = f"{rest} / {size}"


def write_opencl_form(phase: Phase, is_checked: bool, follows_checks: bool = False) -> OpenCLForm:
    """With `follows_checks`, an earlier phase may have failed, and this one then does nothing."""
    grid, writer = phase.grid, OpenCLWriter(is_checked)
    writer.add_header(phase)
    writer.add_indices(grid)
    if follows_checks:
        writer.line("if (status[0]) return;")
    statements = list(ir.walk([grid]))
    for array in dict.fromkeys(each.array for each in statements if isinstance(each, Clear)):
        writer.line(f"{c_type(array.dtype)} {writer.name(array)}[{indexing.element_count(array)}];")
    has_index_checks = is_checked and any(i.site is not None for each in ir.accesses(grid.body) for i in each.indices)
    is_shorter = len(list(ir.walk(grid.interior or ()))) < len(list(ir.walk(grid.body)))
    guesses = any(isinstance(each, Check) and each.site == ir.RETRY for each in statements)
    if grid.interior is not None and (guesses or (grid.conditions and (is_shorter or has_index_checks))):
        tests = [writer.linear(each, "L") + " >= 0" for each in grid.conditions]
        writer.line(f"if ({' && '.join(tests) or 'true'}) {{")
        with writer.indented():
            if guesses:
                writer.line("bool guessed_right = true;")
            writer.is_guessing = guesses
            writer.statements(grid.interior)
            writer.retry_if_wrong()
            writer.is_guessing = False
            writer.line("return;")
        writer.line("}")
    if guesses:
        writer.line("general:;")
    writer.statements(grid.body)
    values = [value for each in statements for value in (*ir.operands(each), *ir.definitions(each))]
    atomics = [each for each in ir.accesses([grid]) if each.action not in ("load", "store")]
    has_long_atomics = any(DTYPES[each.array.dtype].bits == 64 for each in atomics)
    has_double = any(value.dtype == "float64" for value in values)
    return OpenCLForm("\n".join([*writer.lines, "}", ""]), has_double, has_long_atomics)
