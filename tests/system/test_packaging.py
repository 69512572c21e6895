"""The wheel, and installing outside the checkout."""

import os
import subprocess
import zipfile
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from PIL import Image

from support.installing import build_wheel, install
from support.machine import ROOT, environment, linux_only, python, require, require_program

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("dist"))


def test_the_wheel_is_pure_and_whole(wheel):
    assert wheel.name.endswith("-py3-none-any.whl")
    expected = {
        f"anylane/{file.relative_to(base).as_posix()}"
        for folder, base in (("src/anylane", ROOT / "src/anylane"), ("kernels", ROOT), ("cpu_variants", ROOT))
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".py", ".pyi", ".cl", ".glsl", ".json", ".typed")
    } | {"pytest_anylane.py"}
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


@linux_only
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_once_installed(wheel, tmp_path, source):
    if source == "git":
        require_program("git")
        require((ROOT / ".git").exists(), "a git checkout")
    site = install(wheel if source == "wheel" else f"git+{ROOT.as_uri()}", tmp_path / "site")
    where = python("import anylane.kernels as k; print(k.__file__)", first_on_path=[site], cwd=tmp_path).stdout
    assert where.startswith(str(site))
    for command, expected in (
        (["anylane", "demo"], "Every target gave the same pixels"),
        (["diagnose-cpu"], "Selected"),
    ):
        command[0] = os.path.join(site, "bin", command[0])
        result = subprocess.run(command, env=environment([site]), cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0 and expected in result.stdout, result.stdout + result.stderr
    assert Image.open(tmp_path / "anylane-demo.png").size == (1280, 720)


NATIVE_PACKAGES = ("numba", "pyopencl", "imagecodecs", "iced-x86")


@pytest.mark.parametrize(
    ("system", "machine", "version", "with_wheels"),
    [
        ("linux", "x86_64", "3.10", "numba pyopencl imagecodecs iced-x86"),
        ("linux", "aarch64", "3.13", "numba pyopencl imagecodecs"),
        *(("linux", machine, "3.11", "") for machine in ("i686", "armv7l", "arm", "riscv64", "ppc64le", "s390x", "")),
        ("win32", "AMD64", "3.12", "numba pyopencl imagecodecs iced-x86"),
        ("win32", "x86", "3.11", "imagecodecs iced-x86"),
        ("win32", "ARM64", "3.12", "numba imagecodecs"),
        ("darwin", "arm64", "3.14", "numba pyopencl imagecodecs"),
        ("darwin", "x86_64", "3.13", "numba pyopencl imagecodecs iced-x86"),
        ("darwin", "x86_64", "3.14", "pyopencl imagecodecs iced-x86"),
        ("freebsd14", "amd64", "3.11", ""),
        ("freebsd14", "arm64", "3.11", ""),
    ],
)
def test_native_packages_are_required_only_where_they_have_wheels(wheel, system, machine, version, with_wheels):
    platform = {"sys_platform": system, "platform_machine": machine, "python_version": version, "extra": ""}
    (distribution,) = metadata.distributions(path=[str(wheel)])
    required = [each for each in map(Requirement, distribution.requires) if each.name in NATIVE_PACKAGES]
    required = [each for each in required if each.marker.evaluate(platform)]
    assert sorted(each.name for each in required) == sorted(with_wheels.split())
    for numba in (each for each in required if each.name == "numba"):
        assert "0.62.1" in numba.specifier and ("0.63" in numba.specifier) != (
            (system, machine) == ("darwin", "x86_64")
        )
