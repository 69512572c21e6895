"""Names a kernel's object file after everything that decides its content, without importing numba.

That is the syntax of the kernel and its helpers, the constants that they see, the lowerings of the ops that they use,
the parameter types, the rest of the compiler, the variant and the OS. Comments, names, paths, the CPU's model and the
versions of Python and numba play no part, so identical code is compiled once.
"""

import ast
import builtins
import dis
import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ... import __version__
from ..._base import dtypes
from ..._storage import cache
from ...cpu_variants.runtime import abi, atomics
from ...cpu_variants.simd import low_precision, ops
from ...cpu_variants.simd.python_functions import FUNCTION_DEFINITIONS, OPERATOR_DEFINITIONS, Definition, helpers_of
from ...cpu_variants.variants import Variant
from . import syntax

_OP_MODULES = {module.__name__: module for module in (ops, low_precision, atomics)}
_COMPILER_FOLDER = Path(abi.__file__).parents[1] / "compiler"


class CacheKey(NamedTuple):
    key: str
    portable_key: str  # the same without the variant and the OS, which the compiler's front end does not see
    sources: dict[str, str]  # a digest of each module that went into it, to explain why a bundle is stale


def cache_key(function: Any, parameters: Sequence[abi.Parameter] | None, variant: Variant, system: str) -> CacheKey:
    """Returns the key of a kernel for a variant. `system` is as in `sys.platform`."""
    functions: dict[FunctionType, int] = {}
    tokens = list(_describe(function, functions))
    op_names = [each.__name__ for each in functions if each.__module__ in _OP_MODULES]
    lowerings_digest, lowering_names = _compiler().digest_lowerings(op_names)
    types = "C" if parameters is None else repr([_describe_type(parameter) for parameter in parameters])
    portable_key = cache.digest(_compiler().digest, lowerings_digest, types, *tokens)

    # An instruction is named after the lowering that uses it, as in "muladd_float32".
    instructions = sorted(pair for pair in variant.instructions.items() if pair[0].startswith(lowering_names))
    target = repr((system, variant.architecture, variant.features, variant.lanes, variant.tune, instructions))

    record = "+".join((variant.name, *variant.optional_features))
    sources = {f"the record of {record}": cache.digest(repr(variant)), "anylane's compiler": _compiler().digest}
    for each in functions:
        if "__origin__" in each.__globals__:
            sources |= each.__globals__["__origin__"]
        elif source := syntax.read_source(each.__code__.co_filename):
            sources[each.__module__] = source.digest
    return CacheKey(cache.digest(portable_key, target), portable_key, sources)


@functools.cache
def ops_of(function: Any) -> frozenset[str]:
    """Returns the names of the vector layer's ops that a kernel and its helpers refer to."""
    tokens = _describe(function, {})
    return frozenset(token.removeprefix("op ") for token in tokens if token.startswith("op "))


def _describe_type(parameter: abi.Parameter) -> object:
    if isinstance(parameter, abi.Record):
        return dict(zip(parameter.cls._fields, map(_describe_type, parameter.fields)))  # type: ignore[attr-defined]
    return tuple(parameter)


def _describe(value: Any, functions: dict[FunctionType, int]) -> Iterator[str]:
    """Yields tokens for a value that a kernel refers to, and for all that it reaches. Numbers the functions met."""
    value = getattr(value, "py_func", value)  # Its author may have given a helper to numba.njit.
    if isinstance(value, ModuleType):
        yield value.__name__
    elif isinstance(value, type):
        yield repr(getattr(value, "_fields", value.__name__))
    elif isinstance(value, BuiltinFunctionType | np.ufunc) and value in FUNCTION_DEFINITIONS:
        yield from _describe_definition(FUNCTION_DEFINITIONS[value], functions)
    elif not isinstance(value, FunctionType):
        yield repr(value)
    elif value in functions:
        yield f"function {functions[value]}"
    else:
        functions[value] = len(functions)
        if value.__module__ in _OP_MODULES:
            yield f"op {value.__name__}"
        else:
            yield from _describe_function(value, functions)


def _describe_definition(definition: Definition, functions: dict[FunctionType, int]) -> Iterator[str]:
    yield repr([helper is None for helper in definition])
    for helper in helpers_of(definition):
        yield from _describe(helper, functions)


@functools.cache
def _operator_instructions() -> list[tuple[Definition, set[tuple[int, int]]]]:
    """Returns each operator that is defined over the vector layer, with the bytecode instructions that apply it."""
    found = []
    for symbol, function in (("**", operator.pow), ("%", operator.mod), ("//", operator.floordiv)):
        instructions = dis.get_instructions(compile(f"a {symbol}= a {symbol} a", "", "exec"))
        applying = {
            (each.opcode, each.arg or 0) for each in instructions if each.opname.startswith(("BINARY", "INPLACE"))
        }
        found.append((OPERATOR_DEFINITIONS[function], applying))
    return found


def _describe_function(function: FunctionType, functions: dict[FunctionType, int]) -> Iterator[str]:
    digest, references = syntax.function_syntax(function.__code__)
    yield digest
    closure = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    for name, *attributes in references:
        if name in closure:
            value = closure[name].cell_contents
        else:
            value = function.__globals__.get(name, getattr(builtins, name, None))
        while attributes and isinstance(value, ModuleType):
            value = getattr(value, attributes.pop(0), None)
        yield ".".join(attributes)
        yield from _describe(value, functions)
    bytecode = function.__code__.co_code
    for definition, applying in _operator_instructions():
        if not applying.isdisjoint(zip(bytecode[::2], bytecode[1::2])):
            yield from _describe_definition(definition, functions)


class _CompilerSyntax(NamedTuple):
    """The compiler's source, divided into the lowerings of single ops and the part that every kernel depends on."""

    digest: str  # of the shared part
    names: list[str]  # that the shared part mentions
    optional: dict[str, tuple[str, list[str]]]  # the same two for each other function

    def digest_lowerings(self, op_names: Iterable[str]) -> tuple[str, tuple[str, ...]]:
        """Returns a digest and the names of the lowerings that these ops need, directly or through one another."""
        reached: set[str] = set()
        pending = [*op_names, *self.names]
        while pending:
            name = pending.pop()
            if name in self.optional and name not in reached:
                reached.add(name)
                pending += self.optional[name][1]
        names = tuple(sorted(reached))
        return cache.digest(*(self.optional[name][0] for name in names)), names


@functools.cache
def _compiler() -> _CompilerSyntax:
    paths = [Path(abi.__file__), Path(dtypes.__file__), *sorted(_COMPILER_FOLDER.rglob("*.py"))]
    sources = {path: source for path in paths if (source := syntax.read_source(str(path)))}
    op_names = {name for module in _OP_MODULES.values() for name in vars(module)}

    def divide() -> _CompilerSyntax:
        shared, optional = list[ast.stmt](), {}
        for path, source in sources.items():
            for statement in ast.parse(source.content).body:
                is_lowering = path.parent.name == "lowering"
                if is_lowering and isinstance(statement, ast.FunctionDef) and _is_optional(statement, op_names):
                    optional[statement.name] = syntax.digest_statements([statement])
                elif not isinstance(statement, ast.Import | ast.ImportFrom):
                    shared.append(statement)
        digest, names = syntax.digest_statements(shared)
        # A frozen application may have no sources, and then the release stands for them.
        return _CompilerSyntax(
            digest if len(sources) == len(paths) else cache.digest(digest, __version__), names, optional
        )

    return _CompilerSyntax(*syntax.remember(sources.values(), "compiler", divide))


def _is_optional(definition: ast.FunctionDef, op_names: set[str]) -> bool:
    """Whether a function is a helper, or lowers just the op of its name and none of Python's own functions."""
    decorators: list[Any] = definition.decorator_list
    return not decorators or (definition.name in op_names and len(decorators[0].args) == 1)
