"""The release wheel, which holds compiled kernels. The one built here has only those that these tests need."""

import os
import shutil
import subprocess
import sys
import zipfile

import onnx
import pytest
from PIL import Image

import anylane as al
from anylane._emulation.machines import MACHINES
from matrix.places import Places
from support import networks
from support.installing import install
from support.machine import NATIVE, ROOT, environment, linux_only, python, require_program, x86_only

pytestmark = [pytest.mark.slow, linux_only, x86_only]
WORK = """
import anylane as al
from anylane._commands import demo
from anylane._commands.main import main


def run_demo():
    demo.targets = lambda: [name for name in al.targets() if name not in ("opencl", "gles")]
    assert main(["demo", "photo.png", "--output", "demo.png", "--overwrite"]) == 0


def everything():
    from anylane.onnx import InferenceSession

    run_demo()
    InferenceSession("resnet.onnx")  # It loads each layer's kernel, and runs those that pack the weights.
"""
RUN = """
    import os, sys, work, anylane as al
    from anylane._storage import shipped
    {call}
    print(al.current_target(), "numba" in sys.modules, *map(os.path.basename, shipped._opened))
"""
VARIANTS = [name for name in NATIVE if name in al.targets()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """ANYLANE_TEST_WHEEL may name a whole release wheel, to be tested instead."""
    folder = tmp_path_factory.mktemp("release")
    (folder / "work.py").write_text(WORK)
    Image.new("RGB", (160, 90), "teal").save(folder / "photo.png")
    onnx.save(networks.resnet(18), folder / "resnet.onnx")
    if given := os.environ.get("ANYLANE_TEST_WHEEL"):
        shutil.copy(given, folder)
    else:
        command = [sys.executable, ROOT / "tools" / "build_release.py", "work.py:everything", "--exact", "-o", folder]
        command += ["--system=linux", "--jobs=1", *(f"--variant={name}" for name in VARIANTS)]
        subprocess.run(command, cwd=folder, env=environment(), check=True)
    install(*folder.glob("*-py3-none-any.whl"), folder / "site")
    return folder


def run(folder, cache, call, site=None, first_on_path=(), **options):
    path = [*first_on_path, site or folder / "site", folder]
    done = python(RUN.format(call=call), cwd=folder, first_on_path=path, ANYLANE_CACHE_DIR=cache, **options)
    return done.stdout.splitlines()[-1].split(), done.stderr


def test_the_wheel_has_a_file_for_each_variant(folder):
    names = zipfile.ZipFile(*folder.glob("*.whl")).namelist()
    assert {f"anylane/precompiled/linux-{variant}.bundle" for variant in VARIANTS} <= set(names)


def test_the_demo_and_resnet_compile_nothing(folder, tmp_path):
    (_, has_numba, *_), errors = run(folder, tmp_path, "work.everything()")
    assert (has_numba, errors) == ("False", "")
    assert not (tmp_path / "cpu").exists() and not (tmp_path / "syntax").exists()


def test_nor_do_they_on_an_atom(folder, tmp_path):
    old_numpy = Places(tmp_path).site("old-numpy", ["numpy<2.4"])
    options = {"prefix": [require_program("qemu-x86_64"), "-cpu", MACHINES["bonnell"].model], "OPENBLAS_CORETYPE": None}
    printed, _ = run(folder, tmp_path / "cache", "work.everything()", first_on_path=[old_numpy], **options)
    assert printed == ["sse2", "False", "linux-sse2.bundle"]


def test_one_file_is_opened_and_numba_is_not_needed(folder, tmp_path):
    call = "sys.modules['numba'] = None; al.undistort_maps(work.demo.camera(90, 160), (0.1, 0), (90, 160))"
    (target, _, *opened), _ = run(folder, tmp_path, call)
    assert opened == [f"linux-{target}.bundle"] and target == VARIANTS[0]


def test_a_damaged_file_is_a_warning(folder, tmp_path):
    site = shutil.copytree(folder / "site", tmp_path / "site")
    os.truncate(site / "anylane" / "precompiled" / f"linux-{VARIANTS[0]}.bundle", 1000)
    _, errors = run(folder, os.environ["ANYLANE_CACHE_DIR"], "work.run_demo()", site)
    assert errors.count("install anylane again") == 1
