"""What the two code generators share: indented lines, and names that do not depend on the user's text."""

import contextlib
from collections.abc import Iterator, Sequence

from .bounds import Linear
from .ir import Array, Block, Const, Value

OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "and": "&",
    "or": "|",
    "xor": "^",
    "shift_left": "<<",
    "shift_right": ">>",
    "less": "<",
    "less_equal": "<=",
    "equal": "==",
    "not_equal": "!=",
}


class Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.depth = 0
        self._names: dict[object, str] = {}
        self._count = 0

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    @contextlib.contextmanager
    def indented(self) -> Iterator[None]:
        depth = self.depth
        self.depth += 1
        yield
        self.depth = depth

    def fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def name(self, thing: Value | Array | Block) -> str:
        if thing not in self._names:
            stem = "block" if isinstance(thing, Block) else "v"
            if isinstance(thing, Array):
                plain = "".join(each for each in thing.name if each.isascii() and each.isalnum())
                stem = f"{plain if plain[:1].isalpha() else 'array'}_"
            self._names[thing] = self.fresh(stem)
        return self._names[thing]

    def scalar(self, value: Value) -> str:
        raise NotImplementedError

    def integer(self, value: Value) -> str:
        return str(value.value) if isinstance(value, Const) else self.scalar(value)

    def axis_stride(self, array: Array, axis: int) -> int | str:
        """Returns the elements from one index of an axis to the next, as a number if that is constant."""
        later, factor = array.shape[axis + 1 :], 1
        for size in later:
            factor *= size.value if isinstance(size, Const) else 1
        names = [self.scalar(size) for size in later if not isinstance(size, Const)]
        return " * ".join(names if factor == 1 else [*names, str(factor)]) if names else factor

    def linear(self, form: Linear, suffix: str = "", without: Sequence[Value] = ()) -> str:
        terms = sorted((term for term in form.terms if term[0] not in without), key=lambda term: term[0].number)
        return " + ".join([*(f"{k}{suffix} * {self.scalar(atom)}" for atom, k in terms), f"{form.constant}{suffix}"])


def scaled(text: str, factor: int | str) -> str:
    return text if factor == 1 else f"{text} * {factor}"
