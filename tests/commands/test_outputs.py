"""What the commands may replace, and who can read what they write."""

import io
import os
import stat
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import anylane as al
from anylane._base.files import replacing
from anylane._commands.main import main
from support.machine import linux_only
from support.networks import Net

GREY = np.random.default_rng(0).integers(0, 256, (12, 16), np.uint8)


@pytest.fixture(autouse=True)
def _in_a_folder_with_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, image in (("a.png", GREY), ("b.png", GREY[::-1]), ("out.dy.tif", GREY)):
        Image.fromarray(image).save(name)
    net = Net()
    onnx.save(net.model(net.Relu(net.input("x", [1, 3]))), "m.onnx")
    np.save("x.npy", np.float32([[1, 2, 3]]))
    Path("labels.json").write_text('["a", "b", "c"]')
    Path("anylane-demo.png").write_text("precious")
    graph = al.Graph()
    graph.output("y", al.relu(graph.input("x", (2,), "float32")).named("node"))
    al.debug.Debugger(graph, {"x": np.float32([1, -1])}).save("node", "r.npz")


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "run gaussian_blur a.png b.png --size 7",
        "run flip a.png b.png .",
        "run sobel a.png out.tif",
        "run copy a.png x.npy",
        "resize a.png b.png --scale 2",
        "remap a.png b.png --lens 0.1",
        "demo a.png --output b.png",
        "infer m.onnx x.npy --output r.npz",
        "precompile flip -o a.png",
        "debug r.npz --report a.png",
    ],
)
def test_an_existing_file_is_kept(line, capsys):
    before = contents()
    assert main(line.split()) == 1 and "exists: give --overwrite" in capsys.readouterr().err
    assert contents() == before


@pytest.mark.parametrize(
    "line",
    [
        "precompile m.onnx -o m.onnx",
        "precompile m.onnx --input x=x.npy -o ./x.npy",
        "infer m.onnx x.npy --output x.npy",
        "infer m.onnx x=x.npy --labels labels.json --output labels.json",
        "run absdiff a.png b.png --b b.png",
        "run filter2d a.png x.npy --kernel x.npy",
        "run combine_channels a.png b.png a.png b.png",
        "demo a.png --output a.png",
        "debug r.npz --report r.npz",
    ],
)
def test_not_even_overwrite_replaces_another_input(line, capsys):
    before = contents()
    assert main([*line.split(), "--overwrite"]) == 1 and "it is one of the inputs" in capsys.readouterr().err
    assert contents() == before


def test_one_path_as_both_input_and_output():
    assert main(["run", "flip", "a.png", "./a.png", "--direction", "vertical"]) == 0
    assert_array_equal(np.asarray(Image.open("a.png")), GREY[::-1])


@pytest.mark.parametrize(("answer", "status"), [("y\n", 0), ("\n", 1), ("no\n", 1), ("", 1)])
def test_a_terminal_is_asked(answer, status, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    for stream in (sys.stdin, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    assert main(["run", "copy", "a.png", "b.png"]) == status
    assert capsys.readouterr().err.count("b.png exists. Replace it? [y/N]") == 1
    assert_array_equal(np.asarray(Image.open("b.png")), GREY[::-1] if status else GREY)


def test_the_demo_takes_a_free_name(monkeypatch):
    monkeypatch.setattr("anylane._commands.demo.targets", lambda: ["reference"])
    assert main(["demo", "a.png"]) == 0
    assert Path("anylane-demo.png").read_text() == "precious" and Image.open("anylane-demo-2.png").size == (16, 12)


@linux_only
def test_a_private_file_is_private_throughout():
    os.chmod("a.png", 0o600)
    assert main(["run", "copy", "a.png", "new.png"]) == 0 and stat.S_IMODE(os.stat("new.png").st_mode) == 0o600
    with replacing("a.png") as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
    assert stat.S_IMODE(os.stat("a.png").st_mode) == 0o600
