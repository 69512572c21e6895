"""Digests of Python code that ignore whatever cannot change a kernel.

That is comments, docstrings, annotations, layout, and the names of functions and local variables. A digest is the same
under every version of Python, so that a bundle serves them all.
"""

import ast
import functools
import json
import os
import time
from collections.abc import Callable, Iterable, Sequence
from types import CodeType
from typing import Any, NamedTuple

from ... import _IMPORTED, __version__
from ..._storage import cache, shipped

_IGNORED_FIELDS = {"annotation", "returns", "type_comment", "type_params", "ctx", "kind"}

remembered: dict[str, str] = {}  # all that `remember` has returned, which a release wheel keeps

Reference = Sequence[str]  # a global or closure variable, and the attributes taken from it: ("np", "sqrt")


class FunctionSyntax(NamedTuple):
    digest: str  # which knows a reference only by its position in `references`
    references: Sequence[Reference]


class SourceFile:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.digest = cache.digest(content.replace(b"\r\n", b"\n"))

    @functools.cached_property
    def functions(self) -> dict[str, Any]:
        """The syntax of each function without inner ones, by "LINE NAME". It is None where that is ambiguous."""
        return remember([self], "functions", self._digest_functions)

    def _digest_functions(self) -> dict[str, FunctionSyntax | None]:
        found: dict[str, FunctionSyntax | None] = {}
        for node in ast.walk(ast.parse(self.content)):
            if isinstance(node, ast.FunctionDef | ast.Lambda):
                first_line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
                position = f"{first_line} {getattr(node, 'name', '<lambda>')}"
                found[position] = None if position in found else _digest_function(node)
        return found


def remember(sources: Iterable[SourceFile], subject: str, compute: Callable[[], Any]) -> Any:
    """Returns JSON data that depends only on these files. It is stored, since parsing would slow every start."""
    own_sources = map(read_source, (__file__, compute.__code__.co_filename))
    digests = [source.digest for source in (*sources, *own_sources) if source]
    entry = f"syntax/{cache.digest(subject, __version__, *digests)}"
    text = shipped.syntax().get(entry) or (cache.read(entry) or b"").decode()
    if not text:
        cache.write(entry, (text := json.dumps(compute())).encode(), warn=False)
    remembered[entry] = text
    return json.loads(text)


_generated: dict[str, SourceFile] = {}  # by the file name that the code has


def run_generated(text: str, namespace: dict[str, Any], origin: dict[str, str]) -> dict[str, Any]:
    """Defines the functions of a generated module in a namespace. Their keys come from the text, as a file's do.

    `origin` has a name and a digest for what the text was made from, to explain why a bundle is stale.
    """
    namespace["__origin__"] = origin
    source = SourceFile(text.encode())
    namespace["__name__"] = name = f"<generated {source.digest}>"
    _generated[name] = source
    exec(compile(text, name, "exec"), namespace)
    return namespace


def read_source(path: str) -> SourceFile | None:
    """Returns None if the file is missing, or has changed since anylane was imported, and so may not be what runs."""
    if path in _generated:
        return _generated[path]
    try:
        status = os.stat(path)
        return None if _IMPORTED < status.st_mtime <= time.time() else _read(path, status.st_mtime_ns, status.st_size)
    except OSError:
        return None


@functools.cache
def _read(path: str, modified: int, size: int) -> SourceFile:
    with open(path, "rb") as file:
        return SourceFile(file.read())


def _is_docstring(node: Any) -> bool:
    return type(node) is ast.Expr and type(node.value) is ast.Constant


def _serialize(node: Any, tokens: list[str], rename: Callable[[Any], str | None]) -> None:
    """Appends a tree's tokens. `rename` may give one token in place of a name or an attribute."""
    kind = type(node)
    if kind is list:
        tokens.append("[")
        for item in node:
            if not _is_docstring(item):
                _serialize(item, tokens, rename)
        tokens.append("]")
    elif kind is ast.Constant:
        tokens.append(ascii(node.value))
    elif kind is ast.JoinedStr:  # Some versions of Python leave empty strings among an f-string's parts.
        tokens.append("f")
        _serialize([part for part in node.values if getattr(part, "value", None) != ""], tokens, rename)
    elif not isinstance(node, ast.AST):
        tokens.append(ascii(node))
    elif kind in (ast.Name, ast.Attribute, ast.arg) and (token := rename(node)):
        tokens.append(token)
    else:
        tokens.append(kind.__name__)
        for field in node._fields:
            value = getattr(node, field, None)
            if field not in _IGNORED_FIELDS and value is not None and value != []:
                tokens.append(field)
                _serialize(value, tokens, rename)
        tokens.append(")")


def digest_statements(statements: Iterable[ast.stmt]) -> tuple[str, list[str]]:
    """Returns a digest of the statements, in which names count, and the names that they mention."""
    tokens: list[str] = []
    names: set[str] = set()

    def note_name(node: Any) -> None:
        if type(node) is ast.Name:
            names.add(node.id)

    _serialize(list(statements), tokens, note_name)
    return cache.digest(" ".join(tokens)), sorted(names)


def function_syntax(code: CodeType) -> FunctionSyntax:
    """Returns the digest of a function's own code, and the outer variables that it uses."""
    source = read_source(code.co_filename)
    found = source and source.functions.get(f"{code.co_firstlineno} {code.co_name}")
    return FunctionSyntax(*found) if found else _from_bytecode(code)


def _digest_function(definition: ast.FunctionDef | ast.Lambda) -> FunctionSyntax | None:
    """Returns None for a function with inner scopes, which no kernel has."""
    _, *nodes = ast.walk(definition)
    if any(isinstance(node, ast.FunctionDef | ast.Lambda | ast.comprehension) for node in nodes):
        return None
    local_names = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local_names |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    local_numbers: dict[str, int] = {}
    references: dict[Reference, int] = {}

    def rename(node: Any) -> str | None:
        attributes: list[str] = []
        while type(node) is ast.Attribute:
            attributes.insert(0, node.attr)
            node = node.value
        if type(node) not in (ast.Name, ast.arg):
            return None
        name = node.id if type(node) is ast.Name else node.arg
        if name in local_names:
            return ".".join([f"local{local_numbers.setdefault(name, len(local_numbers))}", *attributes])
        return f"reference{references.setdefault((name, *attributes), len(references))}"

    tokens: list[str] = []
    _serialize([definition.args, definition.body], tokens, rename)
    return FunctionSyntax(cache.digest(" ".join(tokens)), tuple(references))


def _from_bytecode(code: CodeType) -> FunctionSyntax:
    """Stands in where there is no source, as in a notebook. Its digest holds for one version of Python."""
    import dis

    chains: list[list[str]] = []
    is_in_chain = False
    for instruction in dis.get_instructions(code):
        if is_in_chain and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chains[-1].append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            is_in_chain = instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF")
            if is_in_chain:
                chains.append([instruction.argval])
    return FunctionSyntax(_digest_bytecode(code), tuple(dict.fromkeys(map(tuple, chains))))


def _digest_bytecode(code: CodeType) -> str:
    constants = [_digest_bytecode(item) if isinstance(item, CodeType) else repr(item) for item in code.co_consts]
    return cache.digest(code.co_code, repr((code.co_argcount, code.co_names, code.co_freevars)), *constants)
