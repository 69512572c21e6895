"""The programs in docs/examples/ recover what their samples were made from."""

import runpy
import sys

import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose
from PIL import Image

import anylane as al
from examples import panorama, samples, scanner
from support.machine import ROOT


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path := tmp_path_factory.mktemp("samples"))
        samples.main()
    return path


@pytest.fixture
def run(folder, monkeypatch):
    """Runs a program as a script that cannot import OpenCV, and returns its picture."""

    def run_script(name, *inputs):
        monkeypatch.chdir(folder)
        monkeypatch.setitem(sys.modules, "cv2", None)
        monkeypatch.setattr(sys, "argv", [name, *inputs, f"{name}.png"])
        runpy.run_path(str(ROOT / "docs" / "examples" / f"{name}.py"), run_name="__main__")
        with Image.open(f"{name}.png") as image:
            return np.asarray(image)

    return run_script


def test_the_scanner(run):
    assert_allclose(scanner.find_page(samples.page_on_a_desk()), samples.PAGE_CORNERS, atol=3)
    scan = run("scanner", "desk.png")
    page = al.resize(samples.page(), scan.shape)
    ink, expected = scan[8:-8, 8:-8] == 0, page[8:-8, 8:-8] < 128
    assert (ink & expected).sum() > 0.5 * (ink | expected).sum()


def test_the_scanner_says_if_there_is_no_page():
    with pytest.raises(SystemExit, match="no page"):
        scanner.find_page(np.zeros((50, 50), np.uint8))


def test_the_tracker(run, capsys):
    picture = run("tracker", "ball.tif")
    assert_allclose(np.loadtxt(capsys.readouterr().out.splitlines()), samples.BALL_PATH, atol=0.5)
    assert all(picture[y, x].tolist() == [255, 255, 0] for x, y in samples.BALL_PATH)


def test_the_panorama(run):
    first, second = samples.two_views()
    corners = al.transform_points(panorama.corners(second), panorama.align(second, first))
    assert_allclose(corners, np.subtract(samples.SECOND_VIEW, (0, 20)), atol=4)
    picture, top = run("panorama", "left.png", "right.png"), int(np.floor(corners[:, 1].min())) + 20
    assert np.abs(picture[40 - top : 360 - top, 5:570] - skimage.data.coffee()[40:360, 5:570].astype(int)).mean() < 6
