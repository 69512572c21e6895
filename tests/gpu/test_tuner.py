"""`anylane tune`, and the file that it writes."""

import json
import random

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane._commands.main import main
from anylane._runtimes.opencl import tuning
from anylane._runtimes.opencl.builder import OpenCLBuilder
from anylane._runtimes.opencl.device_defaults import families, family_of
from anylane._tuning.trial import Trial
from anylane.onnx import InferenceSession
from support import networks
from support.declared import spec

pytestmark = pytest.mark.slow

IMAGE = np.random.default_rng(0).integers(0, 256, (64, 96), np.uint8)
RESIZE = ["tune", "resize", "--input", "src=64x96:uint8", "--input", "shape=(50,70)"]


@pytest.fixture
def file(opencl, tmp_path, monkeypatch):
    monkeypatch.setenv("ANYLANE_TUNING", str(tmp_path / "tuning.json"))
    return tmp_path / "tuning.json"


def planned():
    return al.resize.configure(spec(IMAGE), (50, 70), target="opencl")


def settings(file):
    (found,) = json.loads(file.read_text())["devices"].values()
    return found


@pytest.fixture
def tallest_wins(monkeypatch):
    monkeypatch.setattr(Trial, "seconds", lambda _, program, rounds: 1 / program.kernels[0].tile[1])


def test_what_is_found_is_used_on_that_device_and_driver(file, tallest_wins, monkeypatch):
    untuned = planned().kernels
    assert main([*RESIZE, "--thorough"]) == 0
    assert untuned[0].tile[1] < planned().kernels[0].tile[1] == 16
    assert_array_equal(planned()(IMAGE), al.resize(IMAGE, (50, 70)))
    device = al.to_device(IMAGE)._device
    monkeypatch.setattr(device, "info", device.info._replace(driver="a later one"))
    assert planned().kernels == untuned


def test_a_wrong_candidate_is_rejected(file, tallest_wins, monkeypatch, capsys):
    def launch(build, kernel, grid, *rest, real=OpenCLBuilder.launch, **options):
        real(build, kernel, grid, *rest, **options)
        if build.kernels[-1].tile[1] == 16:
            build.commands.pop()

    monkeypatch.setattr(OpenCLBuilder, "launch", launch)
    assert main([*RESIZE, "--thorough"]) == 0
    assert "its result is wrong" in capsys.readouterr().out
    assert planned().kernels[0].tile[1] == 8


def test_a_model_is_tuned_by_the_devices_clock(file, tmp_path, capsys):
    rng, make = np.random.default_rng(0), onnx.helper
    ports = [[make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, 8, 12, 12))] for name in "xy"]
    weights = onnx.numpy_helper.from_array(rng.standard_normal((8, 1, 1, 1), np.float32), "w")
    graph = make.make_graph([make.make_node("Conv", ["x", "w"], ["y"], group=8)], "layer", *ports, [weights])
    onnx.save(make.make_model(graph, ir_version=8, opset_imports=[make.make_opsetid("", 17)]), tmp_path / "layer.onnx")
    assert main(["tune", str(tmp_path / "layer.onnx")]) == 0
    assert "µs" in capsys.readouterr().out and settings(file)
    feed = {"x": rng.standard_normal((1, 8, 12, 12), np.float32)}
    got = InferenceSession(tmp_path / "layer.onnx", target="opencl").run(None, feed)[0]
    np.testing.assert_allclose(got, networks.peer(tmp_path / "layer.onnx", feed)[0], atol=1e-4)


def test_other_settings_are_kept_and_foreign_ones_are_ignored(file, tallest_wins):
    untuned = planned().kernels
    file.write_text('{"format": 1, "devices": {"another": {"gemm 1x2": [8, 8]}}}')
    assert main(RESIZE) == 0
    saved = json.loads(file.read_text())
    assert saved["devices"].pop("another") == {"gemm 1x2": [8, 8]}
    saved["devices"] = {name: dict.fromkeys(found, (10**9, -1)) for name, found in saved["devices"].items()}
    file.write_text(json.dumps(saved))
    assert planned().kernels == untuned


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('{"format": 1, "devi', "Unterminated"),
        ('{"format": 2, "devices": {}}', "format 2"),
        ('{"format": 1, "devices": {"a": {"b": [1.5]}}}', "whole numbers"),
        ('{"format": 1, "devices": []}', "no table"),
        pytest.param("[" * 100_000, "recursion", id="deep"),
        pytest.param(" " * (tuning.MAX_BYTES + 1), "16 MiB", id="huge"),
    ],
)
def test_a_damaged_file_is_named_and_left_alone(file, capsys, text, why):
    file.write_text(text)
    with pytest.raises(al.ValidationError, match=rf"tuning\.json cannot be used: .*{why}"):
        planned()
    assert main(RESIZE) and why in capsys.readouterr().err and file.read_text() == text
    assert al.resize(IMAGE, (5, 7), target="cpu").shape == (5, 7)


def test_random_damage_is_refused_or_harmless(file, tallest_wins):
    assert main(RESIZE) == 0
    whole, rng, refused = file.read_bytes(), random.Random(0), 0
    for turn in range(60):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.choice(b'0123456789"[,\xff')
        file.write_bytes(damaged + b" " * turn)
        try:
            assert_array_equal(planned()(IMAGE), al.resize(IMAGE, (50, 70)))
        except al.ValidationError:
            refused += 1
    assert 0 < refused < 60


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("tune resize", "give --input src="),
        ("tune resize --input src=8x8:complex", "expected a type"),
        ("tune resize --input src=8x8:uint8 --target cpu", "expected opencl"),
    ],
)
def test_mistakes(file, capsys, words, why):
    assert main(words.split()) and why in capsys.readouterr().err and not file.exists()


def test_each_family_has_defaults():
    names = {
        "nvidia": "NVIDIA Corporation GeForce GTX 1650",
        "amd": "Advanced Micro Devices, Inc. gfx1030",
        "intel": "Intel(R) Corporation Intel(R) HD Graphics",
        "mali": "ARM Mali-G52",
        "adreno": "QUALCOMM Adreno(TM)",
        "other": "Imagination PowerVR",
    }
    assert {family: family_of("GPU", name).name for family, name in names.items()} == {name: name for name in names}
    assert family_of("CPU", names["intel"]).name == "cpu" and set(families()) == {*names, "cpu"}
