"""Reads from preprocessed OpenCL C what argument info leaves out: typedefs, and how a kernel accesses its images."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Some drivers rename the built-in functions with macros, as PoCL does to _cl_read_imagef.
_IMAGE_ACCESS = re.compile(r"(?:_\w*_)?((?:read|write)_image(?:f|h|i|ui))")
_IMAGE_QUERY = re.compile(r"(?:_\w*_)?get_image_\w+")
_QUALIFIERS = ("const", "volatile", "__global", "global", "__constant", "constant", "__private", "private")


class _Function(NamedTuple):
    parameters: list[list[str]]  # the tokens of each
    body: range


class SourceAnalysis:
    def __init__(self, tokens: Sequence[str]) -> None:
        self._tokens = list(_without_attributes(tokens))
        self._closing: dict[int, int] = {}  # the index of each opening bracket's partner
        self._functions: dict[str, list[_Function]] = defaultdict(list)  # with their overloads
        self._typedefs: dict[str, str] = {}
        opened = []
        for index, token in enumerate(self._tokens):
            if token in "([{":
                opened.append(index)
            elif token in ")]}" and opened:
                self._closing[opened.pop()] = index
        self._read_declarations()

    def _siblings(self, span: range) -> Iterator[int]:
        """Yields the indices in a span, leaping from each opening bracket to past its partner."""
        index = span.start
        while index < span.stop:
            yield index
            index = self._closing.get(index, index) + 1

    def _arguments(self, opening: int) -> list[range]:
        end = self._closing.get(opening, opening)
        commas = [index for index in self._siblings(range(opening + 1, end)) if self._tokens[index] == ","]
        return [range(before + 1, after) for before, after in zip([opening, *commas], [*commas, end])]

    def _read_declarations(self) -> None:
        tokens = self._tokens
        statement: list[int] = []
        for index in self._siblings(range(len(tokens))):
            if tokens[index] == "{" and len(statement) > 1 and tokens[statement[-1]] == "(":
                parameters = [tokens[span.start : span.stop] for span in self._arguments(statement[-1])]
                body = range(index, self._closing.get(index, index))
                self._functions[tokens[statement[-2]]].append(_Function(parameters, body))
                statement = []
            elif tokens[index] == ";":
                words = [tokens[each] for each in statement if tokens[each] not in _QUALIFIERS]
                if len(words) > 2 and words[0] == "typedef" and all(map(str.isidentifier, words)):
                    self._typedefs[words[-1]] = self.resolve_type(" ".join(words[1:-1]))
                statement = []
            else:
                statement.append(index)

    def resolve_type(self, name: str) -> str:
        """Returns the type behind a plain typedef, and any other name as it is."""
        return self._typedefs.get(name, name)

    def image_accesses(self, kernel: str, position: int) -> set[str] | None:
        """Returns the names of the functions, such as `read_imagef`, that a parameter reaches, through any helpers.

        None means that they cannot be told, because the parameter is used in a way that is not followed here.
        """
        accesses: set[str] = set()
        pending, seen = [(kernel, position)], set()
        while pending:
            name, position = use = pending.pop()
            if use in seen:
                continue
            seen.add(use)
            if name in self._functions:
                for function in self._functions[name]:
                    calls = self._calls_with(function, position)
                    if calls is None:
                        return None
                    pending += calls
            elif match := _IMAGE_ACCESS.fullmatch(name):
                accesses.add(match[1])
            elif not _IMAGE_QUERY.fullmatch(name):
                return None
        return accesses

    def _calls_with(self, function: _Function, position: int) -> list[tuple[str, int]] | None:
        """Returns each callee and position that a parameter is passed to, or None if it has any other use."""
        if position >= len(function.parameters) or not function.parameters[position]:
            return []
        tokens, name = self._tokens, function.parameters[position][-1]
        calls = [
            (tokens[index - 1], number)
            for index in function.body
            if tokens[index] == "(" and tokens[index - 1].isidentifier() and tokens[index - 1] != "return"
            for number, span in enumerate(self._arguments(index))
            if [tokens[each] for each in span if tokens[each] not in "()"] == [name]
        ]
        uses = sum(tokens[index] == name and tokens[index - 1] not in (".", "->") for index in function.body)
        return calls if len(calls) == uses else None


def _without_attributes(tokens: Sequence[str]) -> Iterator[str]:
    remaining = iter(tokens)
    for token in remaining:
        if token != "__attribute__":
            yield token
            continue
        depth = 0
        for inner in remaining:
            depth += (inner == "(") - (inner == ")")
            if not depth:
                break
