"""The examples in docstrings and in the manual run."""

import doctest
import re

import numpy as np
import pytest
import skimage.data
from PIL import Image

import anylane as al
import write_cv2_table
import write_reference
from support.machine import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_docstrings():
    runner, names = doctest.DocTestRunner(), {"np": np} | {name: getattr(al, name) for name in al.__all__}
    more = [getattr(module, name) for module in (al.debug, al.extend, al.testing) for name in module.__all__]
    names |= {thing.__name__: thing for thing in more}
    for thing in (al, *(names[name] for name in al.__all__), *more):
        assert thing.__doc__
        runner.run(doctest.DocTestParser().get_doctest(thing.__doc__, dict(names), thing.__name__, None, 0))
    assert runner.tries > 10 and not runner.failures


@pytest.mark.parametrize("page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda p: p.name)
def test_manual(opencl, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(skimage.data.astronaut()).save("photo.jpg")
    script = tmp_path / "example.py"
    script.write_text("\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text("utf-8"))), "utf-8")
    names = {"__name__": "example"}
    exec(compile(script.read_text("utf-8"), script, "exec"), names)
    assert names["al"] is al


def test_every_vector_op_is_in_the_manual():
    public = (ROOT / "tests" / "project" / "public.txt").read_text("utf-8")
    names = set(re.findall(r"(?m)^anylane.extend.vector.([a-z]\w+)$", public))
    assert names and not names - set(re.findall(r"`(\w+)`", (ROOT / "docs" / "extensions.md").read_text("utf-8")))


def test_the_operator_reference_is_up_to_date():
    assert (ROOT / "docs" / "reference.md").read_text("utf-8") == write_reference.page(), "run tools/write_reference.py"


def test_the_table_of_opencvs_functions_is_up_to_date():
    assert (ROOT / "docs" / "cv2.md").read_text("utf-8") == write_cv2_table.page(), "run tools/write_cv2_table.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for link in re.findall(r"\]\(([^):#]+)", page.read_text("utf-8")):
        assert (page.parent / link).exists(), link
