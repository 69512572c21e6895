"""Inlines the headers that a user's OpenCL source includes.

Drivers cache programs by their text, and some never look at the headers again. With the headers in the text, an edit
reaches every cache, and a kernel can be pickled or recorded whole. `#line` keeps each file's own name and line numbers.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence

from ..._base.errors import ValidationError

MAX_SOURCE = 2**24  # characters, with the headers
MAX_INCLUDE_DEPTH = 64
UNNAMED = "<source>"

LITERAL = r""""(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?"""  # one that is not closed ends with its line
_COMMENT = r"//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)"
_LOGICAL_LINE = re.compile(rf"""(?:[^\n\\/"']+|{_COMMENT}|{LITERAL}|\\\n|[^\n])*\n?""", re.DOTALL)
_LITERAL_OR_COMMENT = re.compile(f"({LITERAL})|{_COMMENT}", re.DOTALL)
_OPTION = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")


def logical_lines(source: str) -> Iterator[tuple[str, str]]:
    """Yields each line as it was written, and as the preprocessor sees it: joined up, stripped and without comments."""
    for match in _LOGICAL_LINE.finditer(source.replace("\r\n", "\n")):
        if written := match[0]:
            yield written, _LITERAL_OR_COMMENT.sub(lambda found: found[1] or " ", written.replace("\\\n", "")).strip()


def include_folders(options: str) -> list[str]:
    """Returns the folders that `-I` names. Quotes group words, and a backslash is an ordinary character."""
    words = (re.sub(r""""([^"]*)"|'([^']*)'""", r"\1\2", word) for word in _OPTION.findall(options))
    return [word[2:] or next(words, "") for word in words if word.startswith("-I")]


def read_source(path: str) -> str:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read(MAX_SOURCE + 1)


def inline_headers(source: str, options: str, path: str | None = None) -> str:
    """Returns the source with its headers in place. `path` is the file that it came from, if any."""
    inliner = _Inliner(include_folders(options))
    inliner.add_file(source, path)
    return "".join(inliner.parts)


def has_computed_include(source: str) -> bool:
    """Whether a macro names a header, so that only the compiler can tell which file it is."""
    return re.search(r"(?m)^[ \t]*#[ \t]*include[ \t]+\w", source) is not None


def name_files_in_log(log: str, source: str) -> str:
    """Applies a source's `#line` directives to its build log. NVIDIA's compiler ignores them, and says `<kernel>`."""
    lines = source.split("\n")

    def original_position(match: re.Match[str]) -> str:
        for distance, line in enumerate(reversed(lines[: int(match[1]) - 1])):
            if directive := re.fullmatch(r'#line (\d+) "(.*)"', line):
                return f"{directive[2]}:{int(directive[1]) + distance}:"
        return match[0]

    return re.sub(r"<kernel>:(\d+):", original_position, log)


def _line_directive(number: int, path: str | None) -> str:
    name = re.sub(r'["\\]', r"\\\g<0>", path or UNNAMED).replace("\n", " ")
    return f'#line {number} "{name.encode(errors="replace").decode()}"\n'


class _Inliner:
    def __init__(self, folders: Sequence[str]) -> None:
        self.parts: list[str] = []
        self._folders, self._length = folders, 0
        self._open_files: list[str] = []

    def _emit(self, text: str) -> None:
        self._length += len(text)
        if self._length > MAX_SOURCE:
            raise ValidationError("the OpenCL source, with its headers, has more than 2**24 characters")
        self.parts.append(text)

    def _find(self, line: str, includer: str | None) -> str | None:
        """Returns the header that a line includes. One that is not found is left to the compiler, which may skip it."""
        match = re.match(r'#\s*include\s*(?:"([^"]+)"|<([^>]+)>)', line)
        if not match:
            return None
        beside = [os.path.dirname(includer)] if includer and match[1] else []
        candidates = (os.path.join(folder, match[1] or match[2]) for folder in (*beside, *self._folders, ""))
        return next(filter(os.path.isfile, candidates), None)

    def add_file(self, text: str, path: str | None) -> None:
        real_path, lines = os.path.realpath(path) if path else UNNAMED, list(logical_lines(text))
        once = [written for written, line in lines if re.fullmatch(r"#\s*pragma\s+once", line)]
        if real_path in self._open_files:  # a cycle, which a guard has to end
            self._emit("" if once else f'#include "{real_path}"\n')
            return
        if len(self._open_files) > MAX_INCLUDE_DEPTH:
            raise ValidationError(f"{path}: headers are nested more than {MAX_INCLUDE_DEPTH} deep")
        self._open_files.append(real_path)
        if once:
            guard = f"ANYLANE_ONCE_{hashlib.sha256(os.fsencode(real_path)).hexdigest()[:16]}"
            self._emit(f"#ifndef {guard}\n#define {guard}\n")
        if path or once:
            self._emit(_line_directive(1, path))
        number, has_headers = 1, False
        for written, line in lines:
            number += written.count("\n")
            if header := self._find(line, path):
                self._add_header(header)
                has_headers = True
            else:
                self._emit("\n" * written.count("\n") if written in once else written)
            # A branch that is not taken skips the #line after its header, so the end of each branch has one too.
            if header or (has_headers and re.match(r"#\s*(else|elif|endif)\b", line)):
                self._emit("\n" + _line_directive(number, path))
        self._emit("\n#endif\n" if once else "")
        self._open_files.pop()

    def _add_header(self, path: str) -> None:
        try:
            text = read_source(path)
        except OSError as error:
            raise ValidationError(f"cannot read the header {path}: {error.strerror}") from None
        self.add_file(text, path)
