"""Reads the OpenCL C and GLSL files in kernels/, and expands their includes."""

import functools
import re
from importlib import resources
from typing import NamedTuple

_INCLUDE = re.compile(r'#include "([^"]+)"')


class Section(NamedTuple):
    """Consecutive lines of one file."""

    file: str
    first_line: int
    text: str


@functools.cache
def expand_includes(*files: str) -> tuple[Section, ...]:
    """Returns the text of these files in order, with each included file in place of its first `#include`.

    Paths are relative to kernels/. An include is expanded wherever it stands, so it must not be conditional.
    """
    sections: list[Section] = []
    seen: set[str] = set()

    def add(file: str) -> None:
        if file in seen:
            return
        seen.add(file)
        lines = resources.files("anylane.kernels").joinpath(file).read_text("utf-8").splitlines()
        start = 0
        for index, line in enumerate(lines):
            if include := _INCLUDE.fullmatch(line):
                sections.append(Section(file, start + 1, "\n".join(lines[start:index])))
                add(include[1])
                start = index + 1
        sections.append(Section(file, start + 1, "\n".join(lines[start:])))

    for file in files:
        add(file)
    return tuple(section for section in sections if section.text)
