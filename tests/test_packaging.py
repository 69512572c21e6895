"""The wheel, and installing outside the checkout."""

import os
import subprocess
import zipfile

import pytest
from PIL import Image

from support.installing import build_wheel, install
from support.machine import ROOT, environment, linux_only, python, require, require_program


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("dist"))


def test_the_wheel_is_pure_and_whole(wheel):
    assert wheel.name.endswith("-py3-none-any.whl")
    expected = {
        f"anylane/{file.relative_to(base).as_posix()}"
        for folder, base in (("src/anylane", ROOT / "src/anylane"), ("kernels", ROOT), ("cpu_variants", ROOT))
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".py", ".cl", ".glsl", ".json", ".typed")
    }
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
