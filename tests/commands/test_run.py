"""`anylane run`."""

import argparse
import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_array_equal
from PIL import Image

import anylane as al
from anylane._commands import literals
from anylane._commands.main import main
from support.declared import OPERATORS

PHOTO = skimage.data.astronaut()[:256:4, 100:420:4].copy()  # 64 by 80
GREY = skimage.data.camera()[50:306:4, 100:420:4].copy()


@pytest.fixture(autouse=True)
def _in_a_folder_with_photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PHOTO).save("in.png")
    Image.fromarray(GREY).save("grey.png")


def run(line):
    try:
        return main(["run", *line.split()])
    except SystemExit as stop:
        return stop.code


def pixels(path="out.png"):
    with Image.open(path) as image:
        return np.asarray(image)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "gaussian_blur in.png out.png --size 3,5 --border wrap",
            lambda: al.gaussian_blur(PHOTO, (3, 5), border="wrap"),
        ),
        ("gaussian_blur --sigma 1.5 in.png --target reference out.png", lambda: al.gaussian_blur(PHOTO, sigma=1.5)),
        (
            "filter2d grey.png out.png --kernel -1,0,1; --offset 128",
            lambda: al.filter2d(GREY, [[-1, 0, 1]], offset=128),
        ),
        ("dilate grey.png out.png --footprint [[1,0],[0,1]]", lambda: al.dilate(GREY, np.eye(2))),
        (
            "warp_affine grey.png out.png --matrix m.npy --inverse",
            lambda: al.warp_affine(GREY, np.eye(2, 3) * 2, inverse=True),
        ),
        ("rotate in.png out.png --degrees -90", lambda: np.rot90(PHOTO, -1)),
        (
            "convert_color in.png out.png --source rgb --destination gray",
            lambda: al.convert_color(PHOTO, "rgb", "gray"),
        ),
        ("absdiff grey.png out.png --b grey.png", lambda: GREY * 0),
        ("greater grey.png out.png --b 99", lambda: (GREY > 99) * 255),
        ("combine_channels grey.png grey.png grey.png out.png", lambda: np.dstack([GREY] * 3)),
        ("fill out.png --shape 2,3 --dtype uint8 --value 7", lambda: np.full((2, 3), 7)),
    ],
)
def test_options_come_from_the_declaration(line, expected, capsys):
    np.save("m.npy", np.eye(2, 3) * 2)
    assert run(line) == 0 and capsys.readouterr().err == ""
    assert_array_equal(pixels(), expected())


IDENTITY = [[0, 0, 0], [0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0 0 0; 0 1 0; 0 0 0", IDENTITY),
        ("0, 0, 0 ; 0, 1, 0 ; 0, 0, 0 ;", IDENTITY),
        ("0 0 0\r\n0\t1\t0\r\n0 0 0\r\n", IDENTITY),
        ("[0 0 0; 0 1 0; 0 0 0]", IDENTITY),
        (str(IDENTITY), IDENTITY),
        (str(np.float32(IDENTITY)), IDENTITY),
        ("((0, 0, 0), (0, 1, 0), (0, 0, 0),)", IDENTITY),
        ("[\n [0, 0, 0],\n [0, 1, 0],\n [0, 0, 0],\n]", IDENTITY),
        (str(np.arange(80).reshape(2, 40)), np.arange(80).reshape(2, 40).tolist()),
        ("3 5", [3, 5]),
        ("(3, 5)", [3, 5]),
        ("\N{MINUS SIGN}1,0,1;", [[-1, 0, 1]]),
        (" 7 ", 7),
    ],
)
def test_numbers_as_people_write_them(text, value):
    assert literals.parse(text) == value


def test_a_kernel_with_spaces():
    assert main(["run", "filter2d", "in.png", "out.png", "--kernel", "0 0 0; 0 1 0; 0 0 0"]) == 0
    assert_array_equal(pixels(), PHOTO)
    with pytest.raises(argparse.ArgumentTypeError, match="either commas or spaces"):
        literals.parse("0,5 1,5")


@pytest.mark.parametrize("output", ["blurred/", "blurred", "deep/blurred/{name}.png"])
def test_the_output_folder_is_made_and_wildcards_are_expanded(output):
    assert run(f"gaussian_blur *.png {output} --size 7") == 0
    assert_array_equal(pixels(f"{output.partition('{')[0]}/grey.png"), al.gaussian_blur(GREY, 7))


@pytest.mark.parametrize(
    ("name", "ours"), [("Canny", "canny"), ("GaussianBlur", "gaussian_blur"), ("cvtColor", "convert_color")]
)
def test_another_library_s_name_points_to_ours(name, ours, capsys):
    assert run(f"{name} in.png out.png") == 1 and f"did you mean '{ours}'?" in capsys.readouterr().err
    with pytest.raises(AttributeError, match=f"did you mean '{ours}'"):
        getattr(al, name)


def test_other_spellings_of_an_option():
    assert_array_equal(al.convert_color(PHOTO, "rgb", "grey"), al.convert_color(PHOTO, "rgb", "gray"), strict=True)
    assert_array_equal(al.convert_color(GREY, "grey", "rgb"), np.dstack([GREY] * 3))
    assert_array_equal(al.resize(GREY, (9, 9), interpolation="linear", sampling="centre"), al.resize(GREY, (9, 9)))
    shift = [[1, 0, 0.5], [0, 1, 0]]
    assert_array_equal(al.warp_affine(GREY, shift, interpolation="linear"), al.warp_affine(GREY, shift))
    row = np.float32([0, 4, 16])
    for theirs, ours in (("bilinear", "linear"), ("bicubic", "cubic")):
        results = (al.interpolate(row, (7,), mode=mode, target="reference") for mode in (theirs, ours))
        assert_array_equal(*results)


def test_alpha_stays_visible():
    for name, image in (("a.png", PHOTO), ("b.png", PHOTO[::-1])):
        Image.fromarray(image).convert("RGBA").save(name)
    assert run("absdiff a.png out.png --b b.png") == run("bitwise_not a.png not.png") == 0
    assert_array_equal(pixels()[..., :3], al.absdiff(PHOTO, PHOTO[::-1]))
    assert (pixels()[..., 3] == 255).all() and (pixels("not.png")[..., 3] == 255).all()


@pytest.mark.parametrize(
    "line",
    [
        "canny {} --low 50 --high 150",
        "bilateral_filter {} --size 3 --sigma-color 9 --sigma-space 2",
        "equalize_histogram {}",
        "median_blur {} --size 3",
    ],
)
def test_grey_with_alpha_works_wherever_rgba_does(line):
    statuses = []
    for mode in ("L", "LA", "RGBA"):
        Image.fromarray(GREY).convert(mode).save(f"{mode}.png")
        statuses.append(run(line.format(f"{mode}.png {mode}-out.png")))
    assert statuses == [0, 0, 0]
    assert_array_equal(*(np.asarray(Image.open(f"{mode}-out.png").convert("LA")) for mode in ("LA", "L")))


def test_every_operator_is_listed_and_has_help(capsys):
    assert run("") == 0 and set(OPERATORS) <= set(re.findall(r"\w+", capsys.readouterr().out))
    for name in OPERATORS:
        assert run(f"{name} --help") == 0
        assert getattr(al, name).__doc__.split("\n")[0] in capsys.readouterr().out


def test_colour_becomes_grey_where_only_that_will_do(capsys):
    assert run("clahe in.png out.png") == 0 and "converted to grey" in capsys.readouterr().err
    assert_array_equal(pixels(), al.clahe(al.convert_color(PHOTO, "rgb", "gray")))


def test_several_results(capsys):
    dx, dy = al.sobel(GREY)
    assert (
        run("sobel grey.png out.npz")
        == run("sobel grey.png out.tif")
        == run("gaussian_pyramid in.png p.npy --levels 2")
        == 0
    )
    assert_array_equal(np.load("out.npz")["dy"], dy, strict=True)
    assert_array_equal(pixels("out.dx.tif"), dx)
    assert_array_equal(np.load("p.1.npy"), al.pyramid_down(PHOTO))
    assert run("fast_corners grey.png - --threshold 40 --no-suppress") == 0
    points, scores, count = al.fast_corners(GREY, 40, suppress=False)
    expected = {"points": points[:count].tolist(), "scores": scores[:count].tolist(), "count": count}
    assert json.loads(capsys.readouterr().out) == expected
    np.save("nan.npy", np.float32([[1, np.nan]]))
    assert run("min_max nan.npy out.json") == 0 and json.loads(Path("out.json").read_text())["greatest"] is None


def test_many_files_show_progress_and_go_on_after_a_failure(capsys, monkeypatch):
    os.mkdir("done")
    Path("bad.png").write_text("no image")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert run("flip in.png bad.png grey.png done") == 1
    report = capsys.readouterr().err
    assert "3/3" in report and "cannot read bad.png" in report and "1 of 3 files failed" in report
    assert sorted(os.listdir("done")) == ["grey.png", "in.png"]
    assert run("flip in.png grey.png done/{name}-flipped.npy") == 0
    assert_array_equal(np.load("done/in-flipped.npy"), pixels("done/in.png"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("blurr in.png out.png", "there is no operator 'blurr'"),
        ("canny in.png out.png --low 5", "required: --high"),
        ("canny in.png out.png --low 5 --high 9 --size 4", "canny: size: expected one of 3, 5, 7"),
        ("box_blur in.png out.png --size 3,x", "expected numbers"),
        ("box_blur in.png out.png --size big", "size: expected a whole number"),
        ("filter2d in.png out.png --kernel 1,2;3", "kernel: expected a matrix"),
        ("filter2d in.png out.png --kernel pickled.npy", "cannot read pickled.npy"),
        ("filter2d in.png out.png --kernel " + "[" * 5000, "expected numbers"),
        ("flip in.png grey.png out.png", "would both go to out.png"),
        ("flip in.png in2.png {name}2.png", "would overwrite in2.png"),
        ("flip missing.png out.png", "cannot read missing.png"),
        ("flip in.png nowhere/out.npy", "folder does not exist"),
        ("flip in.png out.png --target mmx", "no target 'mmx'"),
        ("sobel grey.png out.png", "cannot write int16 to out.png: use .tif"),
        ("histogram grey.png out.png", "as an image: use .npz or .json"),
        ("resize in.png out.png --shape 90000,90000", "over the limit"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_gets_one_line_and_damages_nothing(capfd, line, message):
    Path("out.png").write_text("precious")
    np.save("pickled.npy", np.array([{}], object))
    before = sorted(os.listdir())
    assert run(f"{line} --overwrite") in (1, 2)
    assert re.fullmatch(f"anylane: .*{message}.*\n", capfd.readouterr().err)
    assert Path("out.png").read_text() == "precious" and sorted(os.listdir()) == before
