"""Files that version 0.1 stored still open. `formats_v1/` has one of each format, as commit 455c10a wrote it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane._commands import diagnose
from anylane._debugging import recording
from anylane._runtimes.opencl import tuning
from anylane._runtimes.opencl.builder import OpenCLBuilder
from anylane._storage import bundles, cache
from anylane.debug import replay
from support.machine import python, require

STORED = Path(__file__).parent / "formats_v1"


@pytest.mark.parametrize(
    ("name", "first_values"),
    [
        ("resize", [0, 3, 9, 12]),
        ("reduce", [120]),
        ("harris_corners", [5, 5, 10, 5]),
        ("box_nms_with_limit", [20, 20, 30, 30]),
    ],
)
def test_a_recording_replays_its_results(name, first_values):
    stored = recording.load(STORED / f"{name}.npz", trusted=False).results
    assert stored[0].ravel()[:4].tolist() == first_values
    debugger = replay(STORED / f"{name}.npz", "reference")
    debugger.step()
    for replayed, result in zip(debugger.outputs.values(), stored, strict=True):
        assert_array_equal(replayed, result, strict=True)


def test_a_bundle_opens_and_its_stale_kernels_are_compiled_afresh():
    bundle = bundles.Bundle(STORED / "resize.bundle")
    assert len(bundle.entries) == 9 and all(bundle.code(entry) for entry in bundle.entries)
    script = """
        import numpy as np, anylane as al
        print(al.resize(np.uint8([[0, 12]]), (1, 4), interpolation="nearest").tolist())
    """
    done = python(script, ANYLANE_BUNDLES=STORED / "resize.bundle")
    assert done.stdout == "[[0, 0, 12, 12]]\n" and "cannot use" not in done.stderr


def test_a_cache_entry(tmp_path, monkeypatch):
    (entry,) = shutil.copytree(STORED / "cache", tmp_path / "cache").glob("cpu/sse2/*")
    entry.chmod(0o644)
    monkeypatch.setenv("ANYLANE_CACHE_DIR", str(tmp_path / "cache"))
    assert cache.read(f"cpu/sse2/{entry.name}").startswith(b"\x7fELF")
    assert [each.group for each in cache.entries()] == ["cpu/sse2"]


def test_a_diagnosis(capsys):
    assert diagnose.main(["--json", "--machine", str(STORED / "diagnosis.json")]) == 0
    report, stored = json.loads(capsys.readouterr().out), json.loads((STORED / "diagnosis.json").read_text())
    assert all(report[key] == stored[key] for key in ("selected", "cpu", "features", "variants"))


def test_every_tuned_setting_is_still_taken(opencl, monkeypatch):
    driver = al.to_device(np.uint8([0]), "opencl")._device.info.platform
    require(driver == "Portable Computing Language", "PoCL, on which the file was tuned")
    (settings,) = tuning.read(str(STORED / "tuning.json")).values()
    builders, start = [], OpenCLBuilder.__init__

    def start_tuned(builder, *args):
        start(builder, *args)
        builder.settings = settings
        builders.append(builder)

    monkeypatch.setattr(OpenCLBuilder, "__init__", start_tuned)
    image, matrix = al.Spec((64, 64), "uint8"), al.Spec((32, 32), "float32")
    with al.use("opencl"):
        al.flip.configure(image)
        al.gaussian_blur.configure(image, 5)
        al.resize.configure(image, (32, 48))
        al.add.configure(image, image)
        al.median_blur.configure(image, 3)
        al.gemm.configure(matrix, matrix)
        al.conv.configure(al.Spec((1, 8, 16, 16), "float32"), al.Spec((8, 8, 3, 3), "float32"))
        al.softmax.configure(al.Spec((8, 64), "float32"))
    taken = {name: choice.taken for builder in builders for name, choice in builder.choices.items()}
    assert len(settings) == 17 and {name: taken.get(name) for name in settings} == settings
