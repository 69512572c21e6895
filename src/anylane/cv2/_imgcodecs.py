"""The adapters for OpenCV's imgcodecs module. Pillow does the coding."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ._adapter import adapter, al
from ._arguments import BYTES, UINT8, UINT16, Array, as_array, as_image, channels_of, choice, integer, refuse

_UNCHANGED, _GRAYSCALE, _COLOR, _IGNORE_ORIENTATION, _COLOR_RGB = -1, 0, 1, 128, 256
_ORIENTATION_TAG = 274
_LAYOUTS = {_UNCHANGED: "unchanged"} | {
    code | extra: layout
    for code, layout in ((_GRAYSCALE, "gray"), (_COLOR, "bgr"), (_COLOR_RGB, "rgb"))
    for extra in (0, _IGNORE_ORIENTATION)
}
# The modes in which each format's pixels are known to be OpenCV's.
_MODES = {
    "JPEG": ("L", "RGB"),
    "MPO": ("L", "RGB"),
    "PNG": ("1", "L", "LA", "P", "RGB", "RGBA", "I;16"),
    "BMP": ("L", "RGB"),
    "WEBP": ("RGB", "RGBA"),
    "PPM": ("L", "RGB"),
    "TIFF": ("L", "RGB"),
}
# Every format that OpenCV reads begins with one of these, so for any other file its answer is None.
_SIGNATURES = (
    b"\0\0\0",
    b"v/1\x01",
    b"GIF",
    b"#?",
    b"\xff",
    b"P",
    b"\x59\xa6",
    b"II",
    b"MM",
    b"BM",
    b"RIFF",
    b"\x89PNG",
)

_FORMATS = {
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".jpe": "JPEG",
    ".png": "PNG",
    ".bmp": "BMP",
    ".webp": "WEBP",
    ".tif": "TIFF",
    ".tiff": "TIFF",
}
_DEFAULT_SETTINGS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95, "subsampling": "4:2:0"},
    "PNG": {"compress_level": 1},
    "WEBP": {"lossless": True},
    "TIFF": {"compression": "tiff_lzw"},
}
# For each of OpenCV's parameters: its format, and Pillow's name and limits for it.
_PARAMETERS = {
    1: ("JPEG", "quality", 1, 100),
    2: ("JPEG", "progressive", 0, 1),
    3: ("JPEG", "optimize", 0, 1),
    16: ("PNG", "compress_level", 0, 9),
    64: ("WEBP", "quality", 1, 100),
}


def _pixels(picture: Any, layout: str) -> Array:
    """Returns an open picture's pixels in a new array, with OpenCV's channels."""
    has_alpha = picture.mode in ("LA", "RGBA") or (picture.mode in ("P", "RGB") and "transparency" in picture.info)
    is_grey = picture.mode in ("1", "L", "I;16")
    if layout == "unchanged":
        layout = "gray" if is_grey else "bgra" if has_alpha else "bgr"
        if picture.mode == "I;16":
            return np.array(picture)
    if picture.mode == "I;16":
        stored = (np.asarray(picture) >> 8).astype(UINT8)
    else:
        mode = "L" if is_grey else "RGBA" if has_alpha else "RGB"
        stored = np.asarray(picture if picture.mode == mode else picture.convert(mode))
    source = "gray" if is_grey else "rgba" if has_alpha else "rgb"
    return stored.copy() if source == layout else al.convert_color(stored, source, layout)


def _upright(pixels: Array, orientation: Any) -> Array:
    """Applies an EXIF orientation. Those from 5 to 8 are those from 1 to 4, after a transposition."""
    if orientation in (5, 6, 7, 8):
        pixels, orientation = al.transpose(pixels, (1, 0, 2)[: pixels.ndim]), orientation - 4
    direction = {2: "horizontal", 3: "both", 4: "vertical"}.get(orientation)
    return al.flip(pixels, direction) if direction else pixels


def _is_served(picture: Any, layout: str) -> bool:
    decoder, _, _, arguments = picture.tile[0] if picture.tile else ("", 0, 0, "")
    raw_mode = arguments if isinstance(arguments, str) else str(arguments and arguments[0])
    if picture.mode not in _MODES[picture.format]:
        return False
    if picture.format == "PNG":
        is_deep_colour = ";16" in raw_mode and picture.mode != "I;16"
        # libpng makes grey in linear light if the file states its gamma.
        has_gamma = picture.mode in ("P", "RGB", "RGBA") and bool({"gamma", "srgb", "icc_profile"} & set(picture.info))
        is_other = (is_deep_colour and layout in ("unchanged", "gray")) or (has_gamma and layout == "gray")
        return not is_other and not picture.is_animated
    if picture.format == "WEBP":
        return not picture.is_animated
    if picture.format == "TIFF":  # OpenCV turns a TIFF upright whatever the flags say.
        return raw_mode in ("L", "RGB") and picture.getexif().get(_ORIENTATION_TAG, 1) == 1
    return picture.format in ("JPEG", "MPO") or (decoder == "raw" and raw_mode in ("L", "RGB", "BGR"))


def _decode(data: bytes, flags: Any) -> Array | None:
    from PIL import Image

    layout = choice("flags", flags, _LAYOUTS)
    if not data.startswith(_SIGNATURES):
        return None
    try:
        picture = Image.open(io.BytesIO(data), formats=[name for name in _MODES if name != "MPO"])
        if not _is_served(picture, layout):
            refuse("the file", "pixels that Pillow reads as OpenCV does", f"{picture.format} in mode {picture.mode}")
        if layout == "gray":
            picture.draft("L", None)  # A JPEG then gives its luma as it is.
        pixels = _pixels(picture, layout)
        if layout == "unchanged" or flags & _IGNORE_ORIENTATION or "exif" not in picture.info:
            return pixels
        return _upright(pixels, picture.getexif().get(_ORIENTATION_TAG, 1))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"the file is not a whole JPEG, PNG, BMP, WebP, PPM or TIFF: {error}") from None


def _path(filename: Any) -> Path:
    if not isinstance(filename, str | os.PathLike):
        refuse("filename", "a path", filename)
    return Path(filename)


@adapter
def imread(filename: str | os.PathLike[str], flags: int = _COLOR) -> Array | None:
    """Still JPEG, PNG, BMP, WebP, PPM and TIFF of 8 bits, and 16-bit grey PNG; in colour, grey or unchanged."""
    try:
        data = _path(filename).read_bytes()
    except OSError:
        data = b""
    return _decode(data, flags)


@adapter
def imdecode(buf: Array, flags: int) -> Array | None:
    """As `imread`."""
    if not as_array("buf", buf, BYTES).size or buf.size not in buf.shape:
        refuse("buf", "a vector of bytes", buf)
    return _decode(buf.tobytes(), flags)


def _encode(extension: str, img: Any, params: Any) -> bytes:
    from PIL import Image

    if (name := _FORMATS.get(extension.lower())) is None:
        refuse("the extension", f"one of {', '.join(_FORMATS)}", extension)
    src = as_image("img", img, (UINT8, UINT16) if name == "PNG" else BYTES, 4 if name in ("JPEG", "PNG") else 3)
    count, settings = channels_of(src), dict(_DEFAULT_SETTINGS.get(name, {}))
    if count == 2 or (src.dtype == UINT16 and count > 1):
        refuse("img", "1, 3 or 4 channels, and only one of uint16", src)
    if not isinstance(params, tuple | list) or len(params) % 2:
        refuse("params", "pairs of a constant and a value", params)
    for code, value in zip(params[::2], params[1::2]):
        owner, setting, low, high = choice("params", code, _PARAMETERS)
        if owner == name:
            settings.pop("lossless", None)
            settings[setting] = integer("params", value, low, high)
    if count > 1:
        src = al.convert_color(src, "bgra" if count == 4 else "bgr", "rgba" if count == 4 and name == "PNG" else "rgb")
    try:
        Image.fromarray(src).save(file := io.BytesIO(), name, **settings)
    except OSError as error:
        raise ValueError(f"Pillow cannot write this image as {name}: {error}") from None
    return file.getvalue()


@adapter
def imencode(ext: str, img: Array, params: Sequence[int] = ()) -> tuple[bool, Array]:
    """JPEG, PNG, BMP, WebP and TIFF of 8 bits, and 16-bit grey PNG. The bytes may differ from OpenCV's."""
    if not isinstance(ext, str) or "." not in ext:
        refuse("ext", "an extension such as '.png'", ext)
    return True, np.frombuffer(bytearray(_encode(ext[ext.rindex(".") :], img, params)), UINT8)


@adapter
def imwrite(filename: str | os.PathLike[str], img: Array, params: Sequence[int] = ()) -> bool:
    """As `imencode`."""
    path = _path(filename)
    data = _encode(path.suffix, img, params)
    try:
        path.write_bytes(data)
    except OSError:
        return False
    return True
