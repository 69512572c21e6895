"""Writes the type stubs from the operators' declarations.

`anylane/__init__.pyi` is the one list of public names: lazy_loader reads it at run time, and type checkers do too.
`anylane/_operators/signatures.pyi` has each operator's real signature.
"""

import ast
import collections.abc
import importlib
import inspect
import pkgutil
import re
import textwrap
import types
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from anylane import _host, _operators
from anylane._core.checks import SYNONYMS
from anylane._core.operator import Operator
from anylane._core.schema import Role

PACKAGE = Path(__file__).parents[1] / "src" / "anylane"

INIT_HEADER = """\
# Written by tools/write_stubs.py. Edit that.
import typing

import anylane._operators.signatures as _signatures

from . import cv2 as cv2, debug as debug, extend as extend, onnx as onnx, testing as testing
from ._accelerate.switch import accelerate as accelerate
from ._base.errors import (
    CompileError as CompileError,
    Error as Error,
    ResourceError as ResourceError,
    TargetUnavailable as TargetUnavailable,
    ValidationError as ValidationError,
)
from ._core.plan import Plan as Plan
from ._graphs.graph import Graph as Graph
from ._kernel_language.decorator import kernel as kernel
from ._kernel_language.primitives import (
    atomic_add as atomic_add,
    atomic_max as atomic_max,
    atomic_min as atomic_min,
    grid as grid,
)
from ._runtimes.devices import to_device as to_device
from ._runtimes.gpu.tensor import DeviceTensor as DeviceTensor
from ._runtimes.spec import Spec as Spec
from ._runtimes.targets import current_target as current_target, targets as targets, use as use
from ._runtimes.threads import get_num_threads as get_num_threads, set_num_threads as set_num_threads
from ._storage.bundles import load_bundle as load_bundle

__version__: str
__all__: list[str]
_IMPORTED: float
"""

SIGNATURES_HEADER = """\
# Written by tools/write_stubs.py from the operators' declarations. Edit those.
# mypy: disable-error-code="override, overload-overlap, overload-cannot-match"
from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike as _NumPyArrayLike, DTypeLike, NDArray

from .._core.arguments import Symbol
from .._core.operator import Operator, Status
from .._core.plan import Plan
from .._runtimes.gpu.tensor import DeviceTensor
from .._runtimes.spec import Spec

class _SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...

class _SupportsArrayInterface(Protocol):
    @property
    def __array_interface__(self) -> Any: ...

# mypy takes a matrix whose rows mix ints and floats for a list of objects.
ArrayLike: TypeAlias = _NumPyArrayLike | Sequence[object]
Array: TypeAlias = _NumPyArrayLike | _SupportsDLPack | _SupportsArrayInterface
Integer: TypeAlias = int | np.integer[Any]
Real: TypeAlias = float | np.integer[Any] | np.floating[Any]
Placed = TypeVar("Placed", bound=DeviceTensor | Symbol)  # Results stay on the device, or in the graph.
"""

_SIMPLE_TYPES = {
    Any: "Any",
    Ellipsis: "...",
    type(None): "None",
    bool: "bool",
    int: "Integer",
    float: "Real",
    str: "str",
    np.ndarray: "NDArray[Any]",
}
_ALIASES = {"DTypeLike": DTypeLike, "ArrayLike": ArrayLike}
_ARRAY_FORMS = {
    Role.ARRAY: "{}",
    Role.OPTIONAL_ARRAY: "{} | None",
    Role.ARRAY_OR_NUMBER: "{}",
    Role.ARRAY_OR_NUMBERS: "{}",
    Role.ARRAY_LIST: "Sequence[{}]",
}


def find_operators() -> dict[str, tuple[str, Operator]]:
    """Returns each public operator with its module: the one that defines it under the operator's own name."""
    found = {}
    for info in pkgutil.walk_packages(_operators.__path__, f"{_operators.__name__}."):
        module = importlib.import_module(info.name)
        nodes = ast.walk(ast.parse(inspect.getsource(module)))
        imported = {
            each.asname or each.name for node in nodes if isinstance(node, ast.ImportFrom) for each in node.names
        }
        for name, value in vars(module).items():
            if isinstance(value, Operator) and value.__name__ == name and name not in imported:
                found[name] = info.name.removeprefix("anylane"), value
    return dict(sorted(found.items()))


def find_host_functions() -> dict[str, tuple[str, Any]]:
    """Returns each function that is marked with `host_function`, with its module, in the order of the source."""
    found = {}
    for info in pkgutil.walk_packages(_host.__path__, f"{_host.__name__}."):
        for name, value in vars(importlib.import_module(info.name)).items():
            if getattr(value, "__module__", None) == "anylane" and hasattr(value, "__wrapped__"):
                found.setdefault(name, (value.__wrapped__.__module__.removeprefix("anylane"), value))
    return found


def format_type(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if alias := next((name for name, value in _ALIASES.items() if annotation is value), None):
        return alias
    if origin is Literal:
        synonyms = [synonym for synonym, meaning in SYNONYMS.items() if meaning in arguments]
        return f"Literal[{', '.join(map(repr, dict.fromkeys([*arguments, *synonyms])))}]".replace("'", '"')
    if origin in (typing.Union, types.UnionType):
        return _format_union(list(arguments))
    if origin in (tuple, list, collections.abc.Sequence):
        return f"{origin.__name__}[{', '.join(map(format_type, arguments))}]"
    return _SIMPLE_TYPES[origin or annotation]


def _format_union(members: list[Any]) -> str:
    """Names NumPy's aliases again, where a union has absorbed their members."""
    names = []
    for name, alias in _ALIASES.items():
        parts = [part for part in get_args(alias) if part is not type(None)]
        if parts and all(part in members for part in parts):
            names.append(name)
            members = [member for member in members if member not in parts]
    return " | ".join([*names, *map(format_type, members)])


def _format_parameters(operator: Operator, array: str, shared: str, placed: str | None = None) -> str:
    """`array` is the type of the arrays, except that the one named `placed` is a tensor or a graph's value."""
    parts = ["self"]
    for name, parameter in operator.schema.signature.parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        if role := operator.schema.roles[name]:
            annotation = _ARRAY_FORMS[role].format("Placed" if name == placed else array)
        else:
            annotation = format_type(parameter.annotation)
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}".replace("'", '"')
        parts.append(f"{name}: {annotation}{default}")
    return ", ".join([*parts, shared] if "*" in parts else [*parts, "*", shared])


def _result_form(operator: Operator) -> str:
    """Returns the result's type, with "{0}" for an array. The operator's examples show how many results it has."""
    schema = operator.schema
    examples = schema.declaration_type.examples(np.random.default_rng(0))
    outputs = [schema.declare(schema.bind(example.args, example.options)).output for example in examples]
    counts = {len(output) if isinstance(output, tuple) else None for output in outputs}
    if counts == {None}:
        return "{0}"
    if None in counts:
        return "Any"
    return f"tuple[{', '.join(['{0}'] * counts.pop())}]" if len(counts) == 1 else "tuple[{0}, ...]"


def _class_name(name: str) -> str:
    return f"{name.title().replace('_', '')}Operator"


def _class_lines(name: str, operator: Operator) -> Iterator[str]:
    schema, result, shared = operator.schema, _result_form(operator), "out: Any = None, target: Any = None"
    description = (inspect.getdoc(schema.declaration_type) or "").split(">>>")[0].strip()
    yield f"class {_class_name(name)}(Operator):"
    yield textwrap.indent(f'r"""{description}\n"""', "    ")
    parameters_by_name = schema.signature.parameters
    required = [each for each in schema.array_names if parameters_by_name[each].default is inspect.Parameter.empty]
    calls = [(_format_parameters(operator, "Array | Symbol", shared, each), "Placed") for each in required]
    calls.append((_format_parameters(operator, "Array", shared), "NDArray[Any]"))
    for parameters, array in calls:
        if len(calls) > 1:
            yield "    @overload"
        yield f"    def __call__({parameters}) -> {result.format(array)}: ..."
    # Asking about a doubtful choice is what `validate` is for, so there any string will do.
    doubtful = re.sub(r'Literal\["[^]]*\]', "str", _format_parameters(operator, "Array | Spec | Symbol", shared))
    yield f"    def validate({doubtful}) -> Status: ..."
    planning = "target: Any = None, work_group: int | Sequence[int] | None = None"
    yield f"    def configure({_format_parameters(operator, 'Array | Spec', planning)}) -> Plan: ..."


def stubs() -> dict[Path, str]:
    operators = find_operators()
    functions = [f"from {module} import {name} as {name}" for name, (module, _) in find_host_functions().items()]
    init = [
        INIT_HEADER,
        *functions,
        "",
        "if not typing.TYPE_CHECKING:  # These tell lazy_loader where the operators are.",
    ]
    init += [f"    from {module} import {name}" for name, (module, _) in operators.items()]
    init += ["", *(f"{name}: _signatures.{_class_name(name)}" for name in operators)]
    classes = ["\n".join(_class_lines(name, operator)) + "\n" for name, (_, operator) in operators.items()]
    return {
        PACKAGE / "__init__.pyi": "\n".join(init) + "\n",
        PACKAGE / "_operators" / "signatures.pyi": "\n".join([SIGNATURES_HEADER, *classes]),
    }


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text, "utf-8")
