"""Samples, frames and metadata survive the commands' reading and writing of image files."""

import io
import struct

import imagecodecs
import numpy as np
import png
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from anylane._commands.main import main

RNG = np.random.default_rng(0)
NOISE = RNG.integers(0, 256, (24, 32, 3), np.uint8)
DEEP_RGB = np.uint16([[[1000, 30000, 65000], [1, 2, 3]]])
GPS, CAMERA, MAKE = 0x8825, 0x8769, 0x010F


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    assert main([*line.split(), "--overwrite"]) == 0


def samples(path):
    run(f"run copy {path} out.npy")
    return np.load("out.npy")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_upright(orientation):
    stored = np.uint8([[1, 2, 3], [4, 5, 6]])
    tifffile.imwrite("in.tif", stored, extratags=[(274, "H", 1, orientation)])
    upright = [stored, stored[:, ::-1], stored[::-1, ::-1], stored[::-1], stored.T]
    upright += [np.uint8([[4, 1], [5, 2], [6, 3]]), stored[::-1, ::-1].T, np.rot90(stored)]
    assert_array_equal(samples("in.tif"), upright[orientation - 1], strict=True)


def test_a_planar_tiff():
    tifffile.imwrite("in.tif", DEEP_RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    assert_array_equal(samples("in.tif"), DEEP_RGB, strict=True)


@pytest.mark.parametrize(
    "values",
    [
        np.float32([[-1.5, 0.25, 3000]]),
        np.int32([[123456789, -5]]),
        np.int32([[1, 2]]),
        np.int16([[-300, 7]]),
        np.uint32([[2**32 - 1, 0]]),
        np.float64([[0.1, 1e300]]),
        np.float32([[[0.1, 2, -3], [4, 5, 6]]]),
        np.float64([[[0.1, 2, -3], [4, 5, 6]]]),
    ],
    ids=lambda values: f"{values.dtype}-{values.ndim}",
)
@pytest.mark.parametrize("options", [{"byteorder": ">", "compression": "zlib"}, {"compression": "lzw"}], ids=str)
def test_a_tiff_keeps_the_type_in_its_header(values, options):
    tifffile.imwrite("in.tif", values, photometric="rgb" if values.ndim == 3 else "minisblack", **options)
    assert_array_equal(samples("in.tif"), values, strict=True)
    run("resize in.tif out.tif --scale 2 --interpolation nearest")
    assert_array_equal(tifffile.imread("out.tif"), values.repeat(2, 0).repeat(2, 1), strict=True)


def test_interpolating_wide_samples_says_what_it_rounds(capsys):
    tifffile.imwrite("in.tif", np.int32([[123456789, 123456789]]))
    run("resize in.tif out.tif --size 1x1")
    assert_array_equal(tifffile.imread("out.tif"), np.int32([[123456792]]), strict=True)
    assert "int32 samples were rounded to float32" in capsys.readouterr().err
    assert main(["resize", "in.tif", "in.tif", "--size", "1x1"]) == 1


def test_a_transparent_colour_in_a_16_bit_png_becomes_alpha():
    with open("in.png", "wb") as file:
        png.Writer(2, 1, greyscale=False, bitdepth=16, transparent=(1, 2, 3)).write(file, DEEP_RGB.reshape(1, -1))
    assert_array_equal(samples("in.png"), np.dstack([DEEP_RGB, np.uint16([[65535, 0]])]), strict=True)


def test_a_48_bit_ppm():
    with open("in.ppm", "wb") as file:
        file.write(b"P6\n# a comment\n2 1\n65535\n" + DEEP_RGB.astype(">u2").tobytes())
    assert_array_equal(samples("in.ppm"), DEEP_RGB, strict=True)


@pytest.mark.parametrize("extension", ["png", "tif", "ppm", "jp2"])
def test_16_bits_of_colour_are_written(extension):
    np.save("in.npy", deep := RNG.integers(0, 65536, (40, 40, 3), np.uint16))
    run(f"run copy in.npy deep.{extension}")
    assert_array_equal(samples(f"deep.{extension}"), deep, strict=True)


@pytest.mark.parametrize("source", ["png", "jpg", "tif"])
@pytest.mark.parametrize("destination", ["png", "jpg", "tif"])
def test_resolution_is_kept(source, destination):
    Image.fromarray(NOISE).save(f"in.{source}", dpi=(300, 300))
    run(f"run flip in.{source} out.{destination}")
    assert Image.open(f"out.{destination}").info["dpi"] == pytest.approx((300, 300), abs=0.01)


@pytest.mark.parametrize(
    ("line", "move"),
    [
        ("resize {} --scale 2 --interpolation nearest", lambda classes: classes.repeat(2, 0).repeat(2, 1)),
        ("run flip {} --direction vertical", np.flipud),
        ("run rotate {} --degrees 90", np.rot90),
    ],
)
def test_class_numbers_keep_their_palette(line, move):
    classes, palette = NOISE[..., 0] % 4, [0, 0, 0, 128, 0, 0, 128, 0, 0, 0, 128, 0]  # two classes look alike
    (image := Image.fromarray(classes)).putpalette(palette)
    image.save("in.png")
    run(line.format("in.png out.png"))
    written = Image.open("out.png")
    assert written.mode == "P" and written.getpalette()[:12] == palette
    assert_array_equal(np.asarray(written), move(classes))


def test_every_page_of_a_tiff_is_kept():
    pages = RNG.integers(0, 256, (5, 6, 8), np.uint8)
    tifffile.imwrite("m.tif", pages, photometric="minisblack")
    assert main(["resize", "m.tif", "m.tif", "--scale", "2", "--interpolation", "nearest"]) == 0
    assert main(["run", "flip", "m.tif", "m.tif", "--direction", "vertical"]) == 0
    assert_array_equal(tifffile.imread("m.tif", key=range(5)), pages.repeat(2, 1).repeat(2, 2)[:, ::-1])


@pytest.mark.parametrize("extension", ["gif", "png", "webp"])
def test_every_frame_of_an_animation_is_kept(extension):
    first, *others = (Image.new("RGB", (8, 8), (level, 0, 0)) for level in (0, 100, 200))
    first.save(f"m.{extension}", save_all=True, append_images=others, duration=[40, 80, 120], loop=0, lossless=True)
    assert main(["resize", f"m.{extension}", f"m.{extension}", "--scale", "0.5"]) == 0
    with Image.open(f"m.{extension}") as image:
        frames = [image.seek(n) or (image.convert("RGB").getpixel((3, 3))[0], image.info["duration"]) for n in range(3)]
        assert image.size == (4, 4) and frames == [(0, 40), (100, 80), (200, 120)]


def test_a_lossless_webp_stays_lossless():
    Image.fromarray(NOISE).save("in.webp", lossless=True)
    assert main(["run", "copy", "in.webp", "in.webp"]) == 0
    assert_array_equal(np.asarray(Image.open("in.webp")), NOISE)


def test_replacing_an_input_loses_nothing_that_was_not_asked_for(capsys):
    Image.fromarray(NOISE).convert("CMYK").save("in.tif")
    assert main(["run", "flip", "in.tif", "in.tif"]) == 1 and "CMYK" in capsys.readouterr().err
    assert Image.open("in.tif").mode == "CMYK"


def photo_with_a_preview_and_a_position():
    """Returns the bytes of the preview, which is in the second directory, where cameras put it."""
    Image.fromarray(NOISE[:8, :8]).save(preview := io.BytesIO(), "JPEG")
    exif = Image.Exif()
    exif[MAKE], exif[GPS], exif[CAMERA] = "A camera", {1: "N", 2: (51.0, 30.0, 0.0)}, {0x927C: preview.getvalue()}
    tiff = bytearray(exif.tobytes()[6:])
    struct.pack_into(">I", tiff, 10 + 12 * struct.unpack_from(">H", tiff, 8)[0], len(tiff))
    tiff += struct.pack(">H HHII HHII I", 2, 0x201, 4, 1, len(tiff) + 30, 0x202, 4, 1, len(preview.getvalue()), 0)
    Image.fromarray(NOISE).save("in.jpg", exif=b"Exif\0\0" + tiff + preview.getvalue(), xmp=b"<x>GPSLatitude</x>")
    return preview.getvalue()


@pytest.mark.parametrize("extension", ["jpg", "png", "webp"])
@pytest.mark.parametrize("option", ["", "--keep-location"])
def test_previews_always_go_and_the_position_stays_only_if_asked_for(extension, option):
    preview = photo_with_a_preview_and_a_position()
    run(f"run gaussian_blur in.jpg out.{extension} --size 15 {option}")
    exif = Image.open(f"out.{extension}").getexif()
    assert exif[MAKE] == "A camera" and exif.get_ifd(GPS).get(1) == ("N" if option else None)
    with open(f"out.{extension}", "rb") as file:
        written = file.read()
    assert preview[-60:] not in written and b"GPSLatitude" not in written


def test_a_deep_png_keeps_its_metadata():
    header, *rest = png.Reader(bytes=imagecodecs.png_encode(DEEP_RGB)).chunks()
    with open("in.png", "wb") as file:
        png.write_chunks(file, [header, (b"pHYs", struct.pack(">IIB", 11811, 11811, 1)), *rest])
    run("run copy in.png out.png")
    assert Image.open("out.png").info["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert_array_equal(samples("out.png"), DEEP_RGB, strict=True)
