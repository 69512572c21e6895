"""Building the wheel, and installing things outside the checkout."""

import subprocess
import sys

from .machine import ROOT


def pip(*args):
    return subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, args)], capture_output=True, text=True)


def build_wheel(folder):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    (wheel,) = folder.glob("*.whl")
    return wheel


def install(source, folder):
    result = pip("install", "--no-deps", "--no-build-isolation", "--no-index", "--target", folder, source)
    assert result.returncode == 0, result.stderr
    return folder
