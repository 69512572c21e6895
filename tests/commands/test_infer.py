"""`anylane infer`."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from anylane._commands.labels import read_labels
from anylane._commands.main import main
from support import networks
from support.machine import python
from support.networks import Net


@pytest.fixture(autouse=True)
def _in_a_folder_with_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(np.full((30, 50, 4), (255, 0, 51, 9), np.uint8)).save("in.png")
    np.save("a.npy", np.float32([[1, 5, 2]]))
    net = Net()
    onnx.save(net.model(net.Sub(net.input("a", [1, 3]), net.input("b", [1, 3]))), "two.onnx")


def infer(line):
    return main(["infer", *line.split()])


def identity(shape, dtype="float32"):
    net = Net()
    onnx.save(net.model(net.Identity(net.input("x", shape, dtype))), "same.onnx")


def test_resnet_names_a_photo(capsys):
    onnx.save(networks.resnet(18), "resnet.onnx")
    Image.fromarray(skimage.data.coffee()).save("photo.jpg")
    labels = networks.from_hub("microsoft/resnet-50", "config.json")
    Path("config.json").write_bytes(Path(labels).read_bytes())
    assert infer("resnet.onnx photo.jpg --labels config.json --top 3 --profile") == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "photo.jpg" and re.fullmatch(r" +9\d\.\d% +967  espresso", lines[1]) and lines[4] == ""
    times = [float(line.split()[0]) for line in lines[6:]]
    assert len(times) > 20 and sum(times[:-1]) == pytest.approx(times[-1], abs=0.02)


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "result", "pixel"),
    [
        ([1, 3, 8, 8], "float32", "", (1, 3, 8, 8), [0.515 / 0.229, -0.456 / 0.224, -0.206 / 0.225]),
        (["n", "h", "w", 3], "float32", "--mean 0 --std 1 --bgr", (1, 30, 50, 3), [0.2, 0, 1]),
        ([3, None, None], "uint8", "--size 60x7 --zoom 1.5", (3, 7, 60), [255, 0, 51]),
        ([1, 1, 4, 4], "float32", "", (1, 1, 4, 4), [82 / 255]),
    ],
)
def test_images_are_fitted_to_the_model(shape, dtype, options, result, pixel):
    identity(shape, dtype)
    assert infer(f"same.onnx in.png --output out.npy {options}") == 0
    got = np.load("out.npy")
    assert got.shape == result
    pixels = np.moveaxis(got, got.shape.index(len(pixel), got.ndim - 3), -1).reshape(-1, len(pixel))
    assert_allclose(pixels, np.broadcast_to(pixel, pixels.shape), atol=1e-5)


def test_several_inputs_go_by_name_or_in_order(capsys):
    np.save("b.npy", np.float32([[0, 9, 0]]))
    Path("labels.txt").write_text("one\ntwo\nthr\x1bee\n")
    for files in ("a.npy b.npy", "b=b.npy a.npy"):
        assert infer(f"two.onnx {files} --output out.npz --overwrite --labels labels.txt --top 1") == 0
        assert_array_equal(np.load("out.npz")["sub0"], [[1, -4, 2]])
        assert capsys.readouterr().out.splitlines()[1].split() == ["73.0%", "2", "thr", "ee"]


NAMES = ["café", "naïve cat", "犬"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.txt", "\n".join([*NAMES, "", ""]).encode()),
        ("labels.txt", "\r\n".join([*NAMES, ""]).encode("utf-8-sig")),
        ("labels.txt", "\r\n".join(NAMES).encode("utf-16")),
        ("labels.txt", "\n\n".join(NAMES).encode()),
        ("labels.json", json.dumps(dict(zip("123", NAMES))).encode()),
        ("labels.json", json.dumps({"id2label": dict(zip("012", NAMES))}, ensure_ascii=False).encode("utf-16")),
        ("labels.json", json.dumps(dict(zip(NAMES[::-1], (2, 1, 0)))).encode()),
    ],
    ids=["blank lines", "BOM", "UTF-16", "double spaced", "from 1", "config", "names first"],
)
def test_labels_as_people_save_them(name, content, capsys):
    identity([1, 3])
    Path(name).write_bytes(content)
    assert infer(f"same.onnx a.npy --labels {name}") == 0
    shown = [line.split(None, 2)[1:] for line in capsys.readouterr().out.splitlines()[1:]]
    assert shown == [["1", NAMES[1]], ["2", NAMES[2]], ["0", NAMES[0]]]


@pytest.mark.parametrize("name", ["Vefe 👨‍💻 ✅", "ｔｅｎｃｈ", "拜副寸焊", "café crème"])
@pytest.mark.parametrize("padding", [0, 100_000])
def test_utf_8_is_never_taken_for_another_encoding(name, padding):
    Path("labels.json").write_text(json.dumps(["tench"] * padding + [name], ensure_ascii=False), "utf-8")
    assert read_labels("labels.json")[padding] == name


def test_a_label_that_the_console_cannot_encode():
    identity([1, 3])
    Path("labels.txt").write_text("\n".join(NAMES), "utf-8")
    script = "from anylane._commands.main import main; exit(main('infer same.onnx a.npy --labels labels.txt'.split()))"
    assert r"\u72ac" in python(script, PYTHONIOENCODING="ascii").stdout


def test_only_logits_go_through_a_softmax(capsys):
    def shown(line):
        assert infer(line) == 0
        return [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:]]

    net = Net()
    onnx.save(net.model(net.Sigmoid(net.input("x", [1, 3]))), "sigmoid.onnx")
    np.save("logits.npy", np.float32([[5, 4, -6]]))
    assert shown("sigmoid.onnx logits.npy") == ["99.3%", "98.2%", "0.2%"]
    net = Net()
    onnx.save(net.model(net.Add(x := net.input("x", [1, 2]), x)), "linear.onnx")
    np.save("small.npy", np.float32([[0.1, 0.1]]))
    assert shown("linear.onnx small.npy") == ["50.0%", "50.0%"]


def test_the_assumed_normalisation_is_said_once_and_follows_bgr(capsys):
    identity([1, 3, 8, 8])
    assert infer("same.onnx in.png in.png --bgr") == 0
    assert capsys.readouterr().err.count("BGR from 0 to 1, with --mean 0.406 0.456 0.485 --std 0.225 0.224 0.229") == 1
    assert infer("same.onnx in.png --output rgb.npy") == infer("same.onnx in.png --output bgr.npy --bgr") == 0
    assert_array_equal(np.load("bgr.npy"), np.load("rgb.npy")[:, ::-1])


def test_one_bad_file_does_not_stop_the_others(capsys):
    identity([1, 3, 8, 8])
    assert infer("same.onnx missing.png in.png") == 1
    captured = capsys.readouterr()
    assert "identity0: float32 of shape (1, 3, 8, 8)" in captured.out and "1 of 2 inputs failed" in captured.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("none.onnx a.npy", "cannot read .*none.onnx"),
        ("in.png a.npy", "not an ONNX model"),
        ("two.onnx a.npy", r"one file for each of the model's inputs \['a', 'b'\]"),
        ("two.onnx a=a.npy a=a.npy", "one file for each"),
        ("two.onnx in.png a.npy", "use a .npy file"),
        ("two.onnx a.npy a.npy --labels labels.json", "there are 2 labels, and the model has 3 classes"),
        ("two.onnx a.npy a.npy --labels in.png", "cannot read labels from in.png"),
        ("two.onnx a.npy a.npy --output out.png", "expected a .npz"),
        ("two.onnx a.npy a.npy --target abacus", "abacus"),
        ("same.onnx a.npy", r"expected shape \[1, 3, 8, 8\], got \[1, 3\]"),
        ("same.onnx in.png --std 0", "--std: expected 1 or 3 numbers, none 0"),
        ("same.onnx in.png --size 9x9", "the model takes 8x8"),
        ("same.onnx in.png in.png --output out.npy", "holds one run"),
    ],
)
def test_mistakes_get_one_line(line, message, capsys):
    identity([1, 3, 8, 8])
    Path("labels.json").write_text(json.dumps(["a", "b"]))
    assert infer(line) == 1
    assert re.search(message, capsys.readouterr().err.splitlines()[-1])


def test_only_the_first_compile_shows_progress(tmp_path):
    script = "from anylane._commands.main import main; main('infer two.onnx a.npy a.npy'.split())"
    first, second = (python(script, ANYLANE_CACHE_DIR=tmp_path / "cache").stderr for _ in range(2))
    assert re.search(r"compiling subtract\w+ for \w+ \(1\)", first) and second == ""
