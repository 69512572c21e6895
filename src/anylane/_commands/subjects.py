"""Turns what is named to `anylane precompile` or `anylane tune` into the work that it stands for."""

import functools
import importlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib import metadata
from typing import Any

import numpy as np
from tqdm import tqdm

from .._base.errors import Error
from .._base.pickling import LazyPickle
from .._core import registry
from .._core.declaration import Declaration, Example
from .._core.lowering import lower
from .._core.operator import Operator
from .._graphs.compiled import CompiledGraph
from .._graphs.graph import Graph
from .._runtimes.base import Builder
from .._runtimes.cpu import dry_run
from .._runtimes.devices import RecordedLowering, record_lowerings
from .._runtimes.operand import Constant
from .._runtimes.targets import use
from . import kernel_search
from .accelerate import run_here
from .failure import CommandFailed
from .model_runs import run_model, run_open_graph


def _lower_example(
    declaration: Declaration,
    inputs: list[Any],
    variable: Iterable[int],
    variant: str,
    builder: Callable[[str], Builder],
) -> None:
    """Lowers a declaration with the inputs at `variable` as arguments, and the others as constants."""
    indices = [index for index in variable if inputs[index] is not None]
    sources: list[int | Constant | None] = [None] * len(inputs)
    for index, array in enumerate(inputs):
        if array is not None:
            sources[index] = indices.index(index) if index in indices else Constant.copy_of(array)
    lower(declaration, builder(variant), sources, [inputs[index] for index in indices], None)


def example_lowerings(operator: Operator, examples: Iterable[Example]) -> Iterator[RecordedLowering]:
    """Yields each example as a direct call, and as a plan of each of its arrays."""
    for example in examples:
        given = operator.schema.bind(example.args, example.options)
        declaration = operator.schema.declare(given)
        inputs = [None if each is None else np.asarray(each) for each in operator.schema.inputs(given)]
        present = tuple(index for index, array in enumerate(inputs) if array is not None)
        for variable in dict.fromkeys([present, *zip(present)]) if hasattr(declaration, "on_cpu") else ():
            yield functools.partial(_lower_example, declaration, inputs, variable)


def _operator_lowerings(operator: Operator, exact: bool) -> list[RecordedLowering]:
    """Returns an operator's examples, and for a built-in one the calls that reach the rest of its kernels."""
    examples = operator.schema.declaration_type.examples(np.random.default_rng(0))
    is_searched = not exact and operator in registry.built_in().values()
    return [*example_lowerings(operator, examples), *(kernel_search.for_every_call(operator) if is_searched else ())]


def _import_subject(name: str) -> Any:
    """Imports a module by name, or a file as its neighbours would import it."""
    if not name.endswith(".py"):
        sys.path.append(os.getcwd())
        return importlib.import_module(name)
    if not os.path.isfile(name):
        raise CommandFailed(f"cannot read {name}: there is no such file")
    folder, file = os.path.split(os.path.abspath(name))
    sys.path.insert(0, folder)
    module = importlib.import_module(file.removesuffix(".py"))
    if not os.path.samefile(getattr(module, "__file__", None) or folder, name):
        raise CommandFailed(f"cannot import {name}: another module has its name")
    return module


def _visit(value: Any, operators: list[Operator]) -> None:
    """Compiles the graphs in a value, and collects its operators.

    Plans and sessions were recorded as they were made.
    """
    if isinstance(value, Mapping):
        value = list(value.values())
    for each in value if isinstance(value, list | tuple) else [value]:
        if isinstance(each, Graph | CompiledGraph):
            run_open_graph(each.compile() if isinstance(each, Graph) else each)
        elif isinstance(each, Operator):
            operators.append(each)


def _code_operators(subject: str, calls_functions: bool = True) -> list[Operator]:
    """Imports a subject, and calls or compiles what it names. Returns the operators that it names or declares."""
    name, attribute = match.groups() if (match := re.fullmatch(r"(.+):([\w.]+)", subject)) else (subject, None)
    operators: list[Operator] = []
    try:
        module = _import_subject(name)
        if attribute is None:
            _visit([each for each in vars(module).values() if isinstance(each, Graph | CompiledGraph)], operators)
            homes = (module.__name__, f"{module.__name__}.")
            return [o for o in registry.declared() if o.__module__ == homes[0] or o.__module__.startswith(homes[1])]
        value = functools.reduce(getattr, attribute.split("."), module)
        is_function = callable(value) and not isinstance(value, Operator | LazyPickle | CompiledGraph)
        _visit(value() if is_function and calls_functions else value, operators)
    except Error:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and name == error.name:
            raise CommandFailed(f"there is no operator, package or module {name!r}") from None
        raise CommandFailed(f"{subject} raised {type(error).__name__}: {error}") from None
    return operators


def find_operator(subject: str) -> Operator:
    """Returns an operator by its name, or by `file.py:name` or `module:name`."""
    if ":" not in subject:
        return registry.find(subject)
    operators = _code_operators(subject, calls_functions=False)
    if len(operators) != 1:
        raise CommandFailed(f"{subject} is not an operator: decorate it with anylane.kernel")
    return operators[0]


def _named_operators(subject: str) -> list[Operator]:
    """Returns the operator of this name, or those that the installed package of this name offers."""
    if subject == "all":
        return list(registry.built_in().values())
    if found := registry.find_by_origin(subject, built_in=True) or registry.find_by_origin(subject, built_in=False):
        return [found]
    try:
        entries = metadata.distribution(subject).entry_points.select(group=registry.ENTRY_POINTS)
    except (metadata.PackageNotFoundError, ValueError):
        return []
    return [registry.find(entry.name) for entry in entries]


def group_assignments(assignments: Sequence[str]) -> dict[str, list[str]]:
    """Returns the values of each NAME=VALUE, by name."""
    inputs: dict[str, list[str]] = {}
    for name, _, value in (text.partition("=") for text in assignments):
        inputs.setdefault(name, []).append(value)
    return inputs


def files_read(subjects: Sequence[str], assignments: Sequence[str]) -> list[str]:
    """Returns the files that the subjects and their inputs name, and those of every module imported so far."""
    modules = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    named = [*subjects, *(subject.rpartition(":")[0] for subject in subjects)]
    named += [text.partition("=")[2] for text in assignments]
    return [path for path in (*named, *modules) if isinstance(path, str) and os.path.isfile(path)]


def require_all_used(inputs: dict[str, list[str]], used: set[str]) -> None:
    if unknown := sorted(inputs.keys() - used):
        raise CommandFailed(f"--input: expected NAME=SHAPE for an input of what was named, got {unknown[0]!r}")


def visit(subject: str, inputs: dict[str, list[str]], used: set[str], every_size: bool = False) -> list[Operator]:
    """Runs or compiles a subject on the current target, except for operators, which it returns."""
    if subject.lower().endswith(".onnx"):
        run_model(subject, inputs, used, every_size)
        return []
    return _named_operators(subject) or _code_operators(subject)


def lowerings_of(subjects: Sequence[str], model_inputs: Sequence[str], exact: bool = False) -> list[RecordedLowering]:
    """Returns the work that the subjects stand for: at every size, or with `exact` only as they are given."""
    inputs, lowerings, used = group_assignments(model_inputs), [], set[str]()
    for subject in subjects:
        with use("cpu"), record_lowerings() as recorded:
            operators = visit(subject, inputs, used, every_size=not exact)
        found = list(recorded)
        for operator in tqdm(operators, "searching", unit="operator", disable=None, leave=False, delay=1):
            found += _operator_lowerings(operator, exact)
        if not any(dry_run.find_kernels([lowering], ["sse2"]) for lowering in found):
            raise CommandFailed(
                f"{subject} needs no CPU kernel: name an operator that has examples, a graph, or a function that "
                "makes the calls"
            )
        lowerings += found
        if recorded and not exact:
            lowerings += kernel_search.for_every_size(recorded)
    require_all_used(inputs, used)
    return lowerings


def lowerings_of_program(program: list[str], exact: bool = False) -> list[RecordedLowering]:
    """Returns the work that an accelerated run of a program does in this process, as `lowerings_of` does."""
    folder = os.getcwd()
    try:
        with use("cpu"), record_lowerings() as recorded:
            run_here(program)
    finally:
        os.chdir(folder)  # The bundle's path may be relative.
    if not recorded:
        raise CommandFailed("the program made no call that needs a CPU kernel. Its worker processes do not count")
    return [*recorded, *([] if exact else kernel_search.for_every_size(recorded))]
