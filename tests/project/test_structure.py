"""The shape of the code: which way imports point, and what is public."""

import ast
import collections
import enum
import graphlib
import importlib
import importlib.util
import inspect
import re

import pytest

import anylane as al
import write_stubs
from anylane._core.operator import Operator
from support.machine import ROOT

# Each may import those after it.
LAYERS = """
    __main__ _pyinstaller _commands _emulation _diagnosis _tuning _accelerate testing debug extend cv2 onnx _debugging
    _graphs _host _kernel_language _operators _core _runtimes _hardware _storage cpu_variants kernels _base
""".split()  # noqa: SIM905
# Each may import those before it, in every tree.
FAMILIES = """
    simd runtime compiler common elementwise tensors color geometry filters gradients pyramids statistics fft regions
    features linalg nn quantization detection
""".split()  # noqa: SIM905
OPERATORS, CPU, GPU, TESTS = TREES = [
    ROOT / folder for folder in ("src/anylane/_operators", "cpu_variants", "kernels", "tests/operators")
]
OTHER_LIBRARIES_NAMES = {
    "_replace",
    "_fields",
    "_asdict",
    "_make",
    "_fields_",
    "_exit",
    "_getframe",
    "_current_frames",
    "_controlfp",
    "_cl",
    "_set_arg_buf",
}
# Kernels that are a step of an operator with another name.
ALGORITHMS = {"microkernel_f32", "select_corners", "split_k_reduce"}
# What only anylane's own operators and graphs use of a declaration.
INTERNAL_HOOKS = {"add_result_checks", "allows_in_place", "declaring_operator", "lower_direct_call", "named_results"}
INTERNAL_HOOKS |= {
    "on_reference",
    "row_tiler",
    "supports_gles",
    "takes_symbols",
    "as_elementwise",
    "declare_for_halves",
}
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


def family_rank(parts):
    is_in_a_family = len(parts) > 2 and parts[1] in ("_operators", "cpu_variants") and parts[2] in FAMILIES
    return FAMILIES.index(parts[2]) if is_in_a_family else None


def faults(path, text):
    for name in imported(path, text):
        package, layer, *_ = parts = *name.split("."), None
        is_inner = package == "anylane" and layer in LAYERS and path[1] != "__init__"
        own_rank, other_rank = family_rank(path), family_rank(parts)
        is_later_family = own_rank is not None and other_rank is not None and other_rank > own_rank
        if package in PEERS or is_later_family or (is_inner and LAYERS.index(layer) < LAYERS.index(path[1])):
            yield f"{'.'.join(path)} imports {name}"


def test_imports_point_one_way_and_never_at_a_peer():
    assert {path[1] for path, _ in sources()} == {*LAYERS, "__init__"}
    assert not [fault for source in sources() for fault in faults(*source)]


@pytest.mark.parametrize(
    "line",
    ["from ..._graphs import graph", "from ... import onnx", "import cv2", "from ..nn import conv"],
)
def test_a_wrong_import_is_found(line):
    assert list(faults(("anylane", "_operators", "filters", "linear"), f"def lazily():\n    {line}"))


@pytest.mark.parametrize("package", ["_graphs", "onnx", "_debugging", "_operators", "cpu_variants", "_core"])
def test_no_modules_import_each_other_in_a_circle(package):
    texts = {".".join(path): (path, text) for path, text in sources() if path[1] == package and path[-1] != "__init__"}
    needs = {
        module: {each for name in imported(*source) for each in (name, name.rpartition(".")[0]) if each in texts}
        for module, source in texts.items()
    }
    assert any(needs.values()) and len(list(graphlib.TopologicalSorter(needs).static_order())) == len(texts)


def test_no_package_uses_another_ones_private_attributes():
    defined, used = collections.defaultdict(set), set()
    for path, text in sources():
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef):
                defined[path[1]].add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined[path[1]].add(node.id)
            elif isinstance(node, ast.Attribute) and re.match(r"_[a-z]", node.attr):
                if ast.unparse(node.value) in ("self", "cls", "super()"):
                    defined[path[1]].add(node.attr)
                elif node.attr not in OTHER_LIBRARIES_NAMES:
                    used.add((path[1], node.attr))
    assert used and not {(package, name) for package, name in used if name not in defined[package]}


def test_every_builder_has_a_type():
    assert not [path for path, text in sources() if re.search(r"\bbuild: Any\b|\.hook\b", text)]


@pytest.mark.parametrize("folder", ["src/anylane", "src/anylane/_operators", "cpu_variants", "kernels", "tests"])
def test_few_files_lie_loose(folder):
    assert sum(path.is_file() for path in (ROOT / folder).iterdir()) <= 8


def names_in(tree, family):
    return {path.stem for path in (tree / family).glob("*.*") if path.is_file() and path.stem != "__init__"}


def test_the_trees_have_the_same_families():
    folders = [{path.name for path in tree.iterdir() if path.is_dir()} - {"__pycache__"} for tree in TREES]
    operators, cpu, gpu, tests = folders
    assert set().union(*folders) == set(FAMILIES)
    assert tests == operators - {"common"} and gpu <= operators
    assert cpu - operators == {"simd", "runtime", "compiler"}


def test_every_operator_file_has_a_test_file():
    modules = {module for module, _ in write_stubs.find_operators().values()}
    paths = (TESTS / module.split(".")[2] / f"test_{module.split('.')[3]}.py" for module in modules)
    assert not [path for path in paths if not path.exists()]


@pytest.mark.parametrize("family", FAMILIES[FAMILIES.index("elementwise") :])
def test_a_kernel_file_is_named_after_its_operator_or_serves_one_that_is(family):
    modules = {name.strip("_") for name in names_in(OPERATORS, family)}
    for tree in (CPU, GPU):
        files = [path for path in tree.rglob("*.*") if path.suffix in (".py", ".cl", ".glsl")]
        includes = "\n".join(re.findall(r"(?m)^(?:from|#include) .*", "\n".join(f.read_text("utf-8") for f in files)))
        for name in names_in(tree, family):
            is_mirrored = any(f"{name}_".startswith(f"{module}_") for module in modules)
            assert is_mirrored or name in ALGORITHMS or re.search(rf"\b{name}\b", includes), (
                f"{tree.name}/{family}/{name}"
            )


def test_gpu_files_include_only_earlier_families():
    includes = [
        (path.parent.name, included)
        for path in GPU.glob("*/*.*l")
        for included in re.findall(r'#include "(\w+)/', path.read_text("utf-8"))
    ]
    assert includes and all(FAMILIES.index(other) <= FAMILIES.index(own) for own, other in includes)


def surface():
    """Operators are left out: docs/reference.md has their signatures."""

    def call(function):
        shown = inspect.signature(function).parameters.values()
        return str(inspect.Signature([each.replace(annotation=each.empty) for each in shown]))

    def lines(name, thing):
        if isinstance(thing, enum.EnumMeta):  # What it inherits depends on Python's version.
            yield from (f"{name}.{member}" for member in thing.__members__)
            return
        is_ours = inspect.isfunction(thing) or (inspect.isclass(thing) and not issubclass(thing, Exception))
        yield name + (call(thing) if is_ours and thing not in (al.Plan, al.DeviceTensor) else "")  # made only by us
        if inspect.isclass(thing) and not issubclass(thing, Exception):
            for member in sorted(set(dir(thing)) - set(dir(tuple))):
                is_internal = thing is al.extend.Declaration and member in INTERNAL_HOOKS
                if not member.startswith("_") and not is_internal:
                    yield from lines(f"{name}.{member}", getattr(thing, member))

    for module in ("anylane", "anylane.onnx", "anylane.extend", "anylane.debug", "anylane.testing"):
        for name in sorted(importlib.import_module(module).__all__):
            if not isinstance(thing := getattr(importlib.import_module(module), name), Operator):
                yield from lines(f"{module}.{name}", thing)
    yield from (f"anylane.extend.vector.{name}" for name, op in vars(al.extend.vector).items() if is_op(name, op))


def is_op(name, thing):
    return not name.startswith("_") and getattr(thing, "__module__", None) == al.extend.vector.__name__


def test_the_public_surface_changes_only_on_purpose():
    """A line may be added to that file, or gain an optional parameter. Nothing may leave it."""
    assert list(surface()) == (ROOT / "tests" / "project" / "public.txt").read_text("utf-8").splitlines()
