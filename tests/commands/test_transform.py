"""`anylane remap`, `resize` and `demo`."""

import errno
import os
import re
import stat
from pathlib import Path

import cv2
import numpy as np
import png
import pytest
import skimage.data
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms

import anylane as al
from anylane._commands import demo
from anylane._commands.main import main
from support.machine import linux_only

PHOTO = skimage.data.astronaut()[:256:4, 100:420:4].copy()  # 64 by 80
DEEP = np.random.default_rng(0).integers(0, 65536, (20, 30, 4), np.uint16)


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PHOTO).save("in.png")


def run(line, *more):
    assert main([*line.split(), *more, "--overwrite"]) == 0


def pixels(path="out.png"):
    with Image.open(path) as image:
        return np.asarray(image)


def deep_pixels(path):
    array = cv2.imread(path, cv2.IMREAD_UNCHANGED)
    return array if array.ndim == 2 else array[..., [2, 1, 0, 3][: array.shape[2]]]


@pytest.mark.parametrize(
    ("size", "shape"),
    [("--size 50x20", (20, 50)), ("--width 40", (32, 40)), ("--height 16", (16, 20)), ("--scale 1.5", (96, 120))],
)
def test_resize(size, shape):
    run(f"resize in.png out.png {size} --interpolation bicubic --sampling top_left")
    assert_array_equal(pixels(), al.resize(PHOTO, shape, interpolation="bicubic", sampling="top_left"))


def test_resize_does_not_alias_by_default():
    paper = np.full((100, 100), 255, np.uint8)
    paper[:, ::10] = 0
    Image.fromarray(paper).save("paper.png")
    for size, shape in (("--scale 0.1", (10, 10)), ("--size 10x300", (300, 10))):
        run(f"resize paper.png out.png {size}")
        assert pixels().shape == shape and set(pixels().ravel()) <= {229, 230}
    run("resize in.png out.png --scale 2")
    assert_array_equal(pixels(), al.resize(PHOTO, (128, 160), interpolation="bilinear"))


def test_remap_with_maps():
    x, y = np.meshgrid(np.linspace(-5, 90, 33), np.linspace(60, 0, 21))
    for name, array in {"x": x, "y": y, "xy": np.dstack([x, y])}.items():
        np.save(name, array)
    for maps in ("x.npy y.npy", "xy.npy"):
        run(f"remap in.png out.png --maps {maps} --border-value 1 2 3")
        assert_array_equal(pixels(), al.remap(PHOTO, np.float32(x), np.float32(y), border_value=(1, 2, 3)))


def test_remap_with_a_lens_agrees_with_opencv():
    run("remap in.png out.png --lens -0.3 0.1 -1e-2 2e-2 0.05 --focal 70 75 --center 41 30")
    camera = np.array([[70, 0, 41], [0, 75, 30], [0, 0, 1.0]])
    maps = cv2.initUndistortRectifyMap(
        camera, np.array([-0.3, 0.1, -0.01, 0.02, 0.05]), None, camera, (80, 64), cv2.CV_32FC1
    )
    assert np.abs(pixels().astype(int) - al.remap(PHOTO, *maps)).max() <= 1


@pytest.mark.parametrize("extension", ["png", "jpg", "tif"])
@pytest.mark.parametrize(
    ("orientation", "stored"), [(3, np.rot90(PHOTO, 2)), (6, np.rot90(PHOTO)), (2, PHOTO[:, ::-1])]
)
def test_exif_rotation_is_applied_once(extension, orientation, stored):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = orientation, "A camera"
    options = {"quality": 100, "subsampling": 0} if extension == "jpg" else {}
    Image.fromarray(stored).save(f"turned.{extension}", exif=exif, **options)
    run(f"resize turned.{extension} out.png --scale 1")
    assert np.abs(pixels().astype(int) - PHOTO).max() <= 4 * (extension == "jpg")
    written = Image.open("out.png").getexif()
    assert 0x0112 not in written and (extension == "tif" or written[0x010F] == "A camera")


@pytest.mark.parametrize(
    ("mode", "name", "options", "becomes"),
    [
        ("P", "in.gif", {}, "RGB"),
        ("P", "in.png", {"transparency": 3}, "RGBA"),
        ("1", "in.png", {}, "L"),
        ("L", "in.bmp", {}, "L"),
        ("LA", "in.png", {}, "LA"),
        ("RGBA", "in.webp", {}, "RGB"),
        ("CMYK", "in.jpg", {}, "RGB"),
        ("CMYK", "in.tif", {"compression": "tiff_lzw"}, "RGB"),
        ("RGB", "ФОТО 日本 é.JPG", {"progressive": True}, "RGB"),
    ],
)
def test_kinds_of_file(mode, name, options, becomes):
    Image.fromarray(PHOTO).convert(mode).save(name, **options)
    run("resize --scale 1", name, "Résultat.PNG")
    written = Image.open("Résultat.PNG")
    assert written.mode == ("P" if mode == "P" else becomes)
    assert_array_equal(np.asarray(written.convert(becomes)), np.asarray(Image.open(name).convert(becomes)))


@pytest.mark.parametrize("channels", [0, slice(3), slice(4)], ids=["grey", "rgb", "rgba"])
@pytest.mark.parametrize("kind", ["png", "tif", "big-endian tif", "deflated tif"])
def test_sixteen_bits_survive(kind, channels):
    original, name = DEEP[..., channels], f"deep.{kind[-3:]}"
    if kind == "png":
        cv2.imwrite(name, original if original.ndim == 2 else original[..., [2, 1, 0, 3][channels]])
    else:
        options = {"big": {"byteorder": ">"}, "def": {"compression": "zlib"}, "tif": {}}[kind[:3]]
        tifffile.imwrite(name, original, **options)
    run(f"resize {name} out.png --scale 1")
    assert_array_equal(deep_pixels("out.png"), original)
    run("resize out.png out.tif --scale 1")
    assert_array_equal(tifffile.imread("out.tif"), original)


def test_sixteen_bit_grey_with_alpha():
    png.from_array(DEEP[..., :2].reshape(20, -1), "LA;16").save("deep.png")
    run("resize deep.png out.png --scale 1")
    assert_array_equal(deep_pixels("out.png"), DEEP[..., [0, 0, 0, 1]])


def test_what_a_format_cannot_hold_is_mentioned(capsys):
    cv2.imwrite("deep.png", np.full((4, 4, 4), (0, 0, 65535, 32896), np.uint16))
    run("resize deep.png out.bmp --scale 1")
    assert pixels("out.bmp")[0, 0].tolist() == [255, 127, 127]
    assert re.fullmatch(r"anylane: note: .*16 bits.*transparency.*\n", capsys.readouterr().err)


def test_hidden_colour_does_not_bleed():
    Image.fromarray(np.uint8([[[255, 0, 0, 255], [0, 255, 0, 0]]])).save("edge.png")
    run("resize edge.png out.png --size 1x1")
    assert pixels().tolist() == [[[255, 0, 0, 128]]]


def test_a_colour_profile_is_kept():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(PHOTO).save("in.jpg", icc_profile=profile)
    run("resize in.jpg out.png --scale 0.5")
    assert Image.open("out.png").info["icc_profile"] == profile


@pytest.fixture
def _bad_files():
    Image.fromarray(PHOTO).save("in.jpg")
    Image.fromarray(PHOTO).save("in.tif", compression="tiff_lzw")
    Image.fromarray(np.float32([[0.5]])).save("float.tif")
    for name in ("png", "jpg"):
        Path(f"cut.{name}").write_bytes(Path(f"in.{name}").read_bytes()[:900])
    tiff = Path("in.tif").read_bytes()
    Path("garbled.tif").write_bytes(tiff[:20] + b"\xff" * 2000 + tiff[2020:])
    Path("empty.png").touch()
    Path("text.png").write_text("not an image")
    Path("bomb.pgm").write_bytes(b"P5 20000 20000 255 ")
    Path("folder.png").mkdir()
    np.save("x.npy", np.zeros((3, 3)))
    np.save("pickled.npy", np.array([{}]), allow_pickle=True)
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-8])
    Path("out.png").write_text("precious")


@pytest.mark.usefixtures("_bad_files")
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("resize missing.png out.png --scale 2", "cannot read missing.png: No such file"),
        ("resize empty.png out.png --scale 2", "cannot read empty.png: it is damaged, or not an image"),
        ("resize text.png out.png --scale 2", "not an image"),
        ("resize cut.png out.png --scale 2", "cannot read cut.png: .*truncated"),
        ("resize cut.jpg out.png --scale 2", "cannot read cut.jpg: .*truncated"),
        ("resize garbled.tif out.png --scale 2", "cannot read garbled.tif"),
        ("resize folder.png out.png --scale 2", "cannot read folder.png"),
        ("resize bomb.pgm out.png --scale 2", "20000x20000 is over the limit"),
        ("resize float.tif out.png --scale 2", "cannot write out.png: only TIFF"),
        ("resize in.png out.png --size 90000x90000", "over the limit"),
        ("resize in.png out.png --size 0x5", "positive number of pixels"),
        ("resize in.png out.png --size big", "expected WIDTHxHEIGHT"),
        ("resize in.png out.png --scale nan", "positive number"),
        ("resize in.png out.png", "one of the arguments --size"),
        ("resize in.png out.png --scale 2 --target mmx", "no target 'mmx'"),
        ("resize in.png out.docx --scale 2", "expected an extension such as"),
        ("resize in.png nowhere/out.png --scale 2", "folder does not exist"),
        ("resize in.png folder.png --scale 2", "not a writable file"),
        ("remap in.png out.png --lens 0.1 --interpolation area", "which only resize has"),
        ("remap in.png out.png --lens 0.1 --border-value 300", "from 0 to 255"),
        ("remap in.png out.png --lens" + " 1" * 15, "at most 14"),
        ("remap in.png out.png --maps x.npy", r"expected two arrays.*got \(3, 3\)"),
        ("remap in.png out.png --maps x.npy pickled.npy", "cannot read pickled.npy"),
        ("remap in.png out.png --maps x.npy cut.npy", "cannot read cut.npy"),
        ("remap in.png out.png --maps x.npy in.png", "cannot read in.png as a .npy"),
        ("demo text.png --output out.png", "not an image"),
    ],
)
def test_a_mistake_gets_one_line_and_damages_nothing(capfd, line, message):
    before = sorted(os.listdir())
    try:
        status = main([*line.split(), "--overwrite"])
    except SystemExit as stop:
        status = stop.code
    assert status in (1, 2)
    assert re.fullmatch(f"anylane: .*{message}.*\n", capfd.readouterr().err)
    assert Path("out.png").read_text() == "precious" and sorted(os.listdir()) == before


def test_a_full_disk_damages_nothing(monkeypatch, capsys):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert main(["resize", "in.png", "in.png", "--scale", "2"]) == 1
    assert "No space left" in capsys.readouterr().err
    assert_array_equal(pixels("in.png"), PHOTO)
    assert os.listdir() == ["in.png"]


@linux_only
def test_overwriting_keeps_links_and_permissions():
    os.chmod("in.png", 0o640)
    os.symlink("in.png", "link.png")
    run("resize link.png link.png --scale 0.5")
    assert os.path.islink("link.png") and stat.S_IMODE(os.stat("in.png").st_mode) == 0o640
    assert pixels("in.png").shape == (32, 40, 3)


def test_the_demo_runs_every_target(capsys):
    run("demo in.png --output out.png")
    rows = re.findall(r"(?m)^(\w+) +[\d.]+ ms  (\w{16})$", capsys.readouterr().out)
    assert [name for name, _ in rows] == al.targets() and len({checksum for _, checksum in rows}) == 1
    assert pixels().shape == PHOTO.shape and not np.array_equal(pixels(), PHOTO)


def test_the_demo_fails_if_targets_disagree(monkeypatch, capsys):
    monkeypatch.setattr(demo, "_timed", lambda plan, image: (image + (plan.target == "reference"), 0))
    assert main(["demo", "in.png"]) == 1
    assert "not every target gave the same pixels" in capsys.readouterr().err
