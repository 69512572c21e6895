"""The shape of the code: which way imports point, and what is public."""

import ast
import importlib
import importlib.util
import inspect

import pytest

import anylane as al
from anylane._core.operator import Operator
from support.machine import ROOT

# Each may import those after it.
LAYERS = """
    __main__ _pyinstaller _commands _diagnosis _tuning testing debug extend onnx _debugging _graphs _operators
    _threadpoolctl _runtimes _numpy_guard _hardware _bundles _cache cpu_variants kernels _travelling _files
    _suggestions _interrupts _locks _errors
""".split()  # noqa: SIM905
PEERS = {"cv2", "onnxruntime", "openvino", "scipy", "skimage", "torch"}


def sources():
    for folder, base in (("src/anylane", "src/anylane"), ("cpu_variants", "."), ("kernels", ".")):
        for file in sorted((ROOT / folder).rglob("*.py")):
            yield ("anylane", *file.relative_to(ROOT / base).with_suffix("").parts), file.read_text("utf-8")


def imported(path, text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), ".".join(path[:-1]))
            yield from (f"{module}.{each.name}" for each in node.names)


def faults(path, text):
    for name in imported(path, text):
        package, layer, *_ = *name.split("."), None
        is_inner = package == "anylane" and layer in LAYERS and path[1] != "__init__"
        if package in PEERS or (is_inner and LAYERS.index(layer) < LAYERS.index(path[1])):
            yield f"{'.'.join(path)} imports {name}"


def test_imports_point_one_way_and_never_at_a_peer():
    assert {path[1] for path, _ in sources()} == {*LAYERS, "__init__"}
    assert not [fault for source in sources() for fault in faults(*source)]


@pytest.mark.parametrize("line", ["from .._graphs import graph", "from .. import onnx", "import cv2"])
def test_a_wrong_import_is_found(line):
    assert list(faults(("anylane", "_runtimes", "spec"), f"def lazily():\n    {line}"))


def surface():
    """Operators are left out: docs/reference.md has their signatures."""

    def call(function):
        shown = inspect.signature(function).parameters.values()
        return str(inspect.Signature([each.replace(annotation=each.empty) for each in shown]))

    def lines(name, thing):
        is_ours = inspect.isfunction(thing) or (inspect.isclass(thing) and not issubclass(thing, Exception))
        yield name + (call(thing) if is_ours and thing not in (al.Plan, al.DeviceTensor) else "")  # made only by us
        if inspect.isclass(thing) and not issubclass(thing, Exception):
            for member in sorted(set(dir(thing)) - set(dir(tuple))):
                if not member.startswith("_"):
                    yield from lines(f"{name}.{member}", getattr(thing, member))

    for module in ("anylane", "anylane.onnx", "anylane.extend", "anylane.debug", "anylane.testing"):
        for name in sorted(importlib.import_module(module).__all__):
            if not isinstance(thing := getattr(importlib.import_module(module), name), Operator):
                yield from lines(f"{module}.{name}", thing)
    yield from (f"anylane.extend.vector.{name}" for name, verb in vars(al.extend.vector).items() if is_verb(name, verb))


def is_verb(name, thing):
    return not name.startswith("_") and getattr(thing, "__module__", None) == al.extend.vector.__name__


def test_the_public_surface_changes_only_on_purpose():
    """A line may be added to that file, or gain an optional parameter. Nothing may leave it."""
    assert list(surface()) == (ROOT / "tests" / "project" / "public.txt").read_text("utf-8").splitlines()


def test_type_checkers_see_the_names_that_programs_do():
    seen = set(imported(("anylane", "__init__"), (ROOT / "src" / "anylane" / "__init__.py").read_text("utf-8")))
    assert {f"anylane.{module}.{name}" for name, module in al._HOMES.items()} <= seen
