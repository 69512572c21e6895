"""What users' type checkers see."""

import re
import shutil
import subprocess
import sys
import typing

import pytest

import anylane as al
import write_stubs
from support.declared import OPERATORS, examples
from support.machine import ROOT, environment, require

MISTAKES = """
import numpy as np
import anylane as al

x = np.zeros((4, 4), np.uint8)
al.gaussian_blur()  # call-overload
al.resize(x, (2, 2), interpolaton="area")  # call-overload
al.resize(x, (2, 2), interpolation="arae")  # call-overload
al.resize.configure(al.Spec((4, 4), "uint8"), (2, 2), interpolation="arae")  # arg-type
al.resize(x, (2, 2), interpolation="area").numpy()  # attr-defined
al.resize(al.to_device(x), (2, 2), interpolation="linear").numpy()
dx, dy, dz = al.sobel(x)  # misc
al.debug.compare(al.Graph())  # call-arg
al.testing.check(al.add, x, 1).upper()  # attr-defined
al.resise  # attr-defined
"""


def test_the_stubs_are_up_to_date():
    for path, text in write_stubs.stubs().items():
        assert path.read_text("utf-8") == text, "run tools/write_stubs.py"


def literal_choices(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return set(typing.get_args(annotation))
    return set().union(*map(literal_choices, typing.get_args(annotation)))


@pytest.mark.parametrize("name", OPERATORS)
def test_every_option_has_a_real_type(name):
    operator, example = getattr(al, name), examples(name)[0]
    given = operator.schema.bind(example.args, example.options)
    for option, parameter in operator.schema.signature.parameters.items():
        assert parameter.annotation not in (typing.Any, str, parameter.empty), option
        reason = operator.validate(**given | {option: "no such choice"}).reason
        if offered := re.search(rf"{option}: expected ('.*'), got", reason):
            assert set(re.findall(r"'(\w+)'", offered[1])) <= literal_choices(parameter.annotation), option


@pytest.mark.slow
def test_mypy_finds_mistakes_and_passes_the_manual(tmp_path):
    require(shutil.which("mypy"), "mypy")
    package = shutil.copytree(ROOT / "src" / "anylane", tmp_path / "site" / "anylane")
    shutil.copytree(ROOT / "cpu_variants", package / "cpu_variants")
    (tmp_path / "mistakes.py").write_text(MISTAKES)
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        blocks = re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text("utf-8"))
        (tmp_path / f"manual_{page.stem}.py").write_text("\n".join(blocks), "utf-8")
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\n[mypy-onnx.*,pyopencl.*,numba.*,llvmlite.*,cv2.*]\nfollow_imports = skip\n"
    )

    command = [sys.executable, "-m", "mypy", "--ignore-missing-imports", *sorted(tmp_path.glob("*.py"))]
    done = subprocess.run(command, cwd=tmp_path, env=environment([package.parent]), capture_output=True, text=True)
    found = re.findall(r"(?m)^(\S+):(\d+): error: .*\[([\w-]+)\]$", done.stdout)
    marked = [(n, line.split("# ")[1]) for n, line in enumerate(MISTAKES.splitlines(), 1) if "# " in line]
    assert set(found) == {("mistakes.py", str(number), code) for number, code in marked}, done.stdout + done.stderr
