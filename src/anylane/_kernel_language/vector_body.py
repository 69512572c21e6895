"""Writes one step of a grid in the vector form.

Varying control flow becomes masks, and a statement with an effect runs only if some lane is active.
"""

from collections.abc import Callable, Sequence

from . import indexing, ir
from .ir import Access, Array, Block, Branch, Check, Clear, Exit, If, Op, Statement, Value
from .uniformity import Uniformity
from .vector_access import VectorAccess
from .vector_values import ALL, Mask, literal

_MAX_UNGUARDED_OPS = 16  # A branch with no more is computed without asking whether any lane takes it.


def _escapes(statement: Statement) -> set[Block]:
    """Returns the outer blocks that a statement may leave."""
    inner = list(ir.walk([statement]))
    return {each.block for each in inner if isinstance(each, Exit)} - set(inner)


class VectorBody(VectorAccess):
    def add_body(self, body: Sequence[Statement], mask: Mask) -> None:
        self._uniformity = Uniformity(body, self.grid.indices[-1] if self.grid.indices else None)
        self._body, self.is_interior = body, mask is None
        for array in dict.fromkeys(each.array for each in ir.walk(body) if isinstance(each, Clear)):
            count = indexing.element_count(array)
            self.line(f"{self.name(array)} = view(registers({self._zeros(array.dtype)}, {count}), {array.dtype})")
        self._statements(body, mask)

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
