"""Reads image files upright and at full depth, and writes them without ever damaging what was there."""

import contextlib
import io
import os
import warnings
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from .._files import replacing
from . import deep_colour
from .failure import CommandFailed, reason, tell

MAX_PIXELS = 2**28
_KEEP_ALPHA = {"PNG", "TIFF", "WEBP", "AVIF", "TGA", "JPEG2000", "QOI", "GIF"}
_WRITTEN = _KEEP_ALPHA | {"JPEG", "BMP", "PPM"}
_QUALITY = {"JPEG": {"quality": 95}, "WEBP": {"quality": 95}, "AVIF": {"quality": 90}}


class Picture(NamedTuple):
    pixels: np.ndarray  # (H, W), or (H, W, C) as grey and alpha, RGB or RGBA; uint8, uint16 or float32
    profile: bytes | None = None
    exif: bytes | None = None

    @property
    def has_alpha(self) -> bool:
        return self.pixels.shape[2:] in ((2,), (4,))


def check_size(path: str, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise CommandFailed(f"{path}: {width}x{height} is over the limit of {MAX_PIXELS} pixels")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Codecs complain through warnings, and libtiff straight to the stderr descriptor."""
    with warnings.catch_warnings(), open(os.devnull, "wb") as nowhere:
        warnings.simplefilter("ignore")
        saved = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def _open(path: str) -> Any:
    Image.init()
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    image = Image.open(path, formats=[name for name in Image.ID if name != "EPS"])  # which would run a program
    check_size(path, image.height, image.width)
    return image


def _from_cmyk(image: Any, profile: bytes | None) -> Any:
    if profile:
        with contextlib.suppress(Exception):  # without a usable profile, the plain formula is all there is
            from PIL import ImageCms

            return ImageCms.profileToProfile(
                image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
    return image.convert("RGB")


def _decode(path: str) -> tuple[Picture, int]:
    with _open(path) as file:
        deep, frames = deep_colour.is_deep(file), 1 if file.format in ("MPO", "PSD") else getattr(file, "n_frames", 1)
        grey_with_alpha = deep and "LA;16" in str(file.tile)
        image: Any = ImageOps.exif_transpose(file)
    profile, exif = image.info.get("icc_profile"), image.info.get("exif")
    if deep:
        with _open(path) as file:
            deep_colour.select_low_bytes(file)
            low = np.asarray(ImageOps.exif_transpose(file))
        high = np.asarray(image).astype(np.uint16) << 8
        pixels = high[..., [0, 3]] | low[..., [1, 3]] if grey_with_alpha else high | low
        pixels = pixels[..., :3] if image.mode == "RGBX" else pixels
    elif image.mode == "F" or image.mode.startswith("I"):
        pixels = np.asarray(image)
        fits = image.mode != "F" and pixels.min() >= 0 and pixels.max() <= 65535
        pixels = pixels.astype(np.uint16 if fits else np.float32)
    elif image.mode == "CMYK":
        pixels, profile = np.asarray(_from_cmyk(image, profile)), None
    else:
        mode = ("L" if image.mode in ("1", "L", "LA", "La") else "RGB") + "A" * image.has_transparency_data
        pixels, profile = np.asarray(image.convert(mode)), None if image.mode == "LAB" else profile
    return Picture(pixels, profile, exif), frames


def read(path: str) -> Picture:
    try:
        with _quietly():
            picture, frames = _decode(path)
    except CommandFailed:
        raise
    except Image.UnidentifiedImageError:
        raise CommandFailed(f"cannot read {path}: it is damaged, or not an image in a known format") from None
    except Exception as error:  # decoders raise all kinds on damaged files
        raise CommandFailed(f"cannot read {path}: {reason(error)}") from None
    if frames > 1:
        tell(f"note: {path} has {frames} frames; only the first is used")
    return picture


def check_destination(path: str) -> str:
    """Returns the format. Called before the work too, so that a mistake costs no time."""
    extension = os.path.splitext(path)[1].lower()
    kind = Image.registered_extensions().get(extension)
    if kind not in _WRITTEN:
        raise CommandFailed(f"cannot write {path}: expected an extension such as .png, .jpg or .tif, got {extension!r}")
    check_writable(path)
    return str(kind)


def check_writable(path: str) -> None:
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise CommandFailed(f"cannot write {path}: its folder does not exist")
    if os.path.exists(path) and not (os.path.isfile(path) and os.access(path, os.W_OK)):
        raise CommandFailed(f"cannot write {path}: it exists, and is not a writable file")


def _fitted(picture: Picture, kind: str) -> tuple[np.ndarray, list[str]]:
    """The pixels as the format can hold them, and what that cost."""
    pixels, losses = picture.pixels, []
    if pixels.dtype == np.float32 and kind != "TIFF":
        raise ValueError("only TIFF holds these 32-bit values")
    if pixels.dtype == np.uint16 and kind not in ("PNG", "TIFF") and (kind, pixels.ndim) != ("PPM", 2):
        pixels = ((pixels.astype(np.uint32) + 128) // 257).astype(np.uint8)
        losses.append("16 bits were reduced to 8")
    if picture.has_alpha and kind not in _KEEP_ALPHA:
        colour, alpha = pixels[..., :-1].astype(np.uint32), pixels[..., -1:].astype(np.uint32)
        pixels = ((colour * alpha + 255 * (255 - alpha) + 127) // 255).astype(np.uint8)
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels
        losses += ["transparency was laid over white"] * bool(alpha.min() < 255)
    return pixels, losses


def _encode(file: IO[bytes], picture: Picture, kind: str) -> None:
    if picture.pixels.dtype == np.uint16 and picture.pixels.ndim == 3:
        (deep_colour.write_png if kind == "PNG" else deep_colour.write_tiff)(file, picture.pixels, picture.profile)
        return
    # In a TIFF, EXIF tags share a directory with those that describe the pixels.
    metadata = {"icc_profile": picture.profile, "exif": None if kind == "TIFF" else picture.exif}
    options: dict[str, Any] = {name: value for name, value in metadata.items() if value} | _QUALITY.get(kind, {})
    Image.fromarray(picture.pixels).save(file, kind, **options)


def write(path: str, picture: Picture) -> None:
    """The file appears whole or not at all."""
    kind = check_destination(path)
    try:
        pixels, losses = _fitted(picture, kind)
        with replacing(path) as file, _quietly():
            _encode(file, picture._replace(pixels=pixels), kind)
    except Exception as error:
        raise CommandFailed(f"cannot write {path}: {reason(error)}") from None
    if losses:
        tell(f"note: to fit {kind}, {' and '.join(losses)}")
