"""Reads image files upright, at their full depth.

Pillow identifies a file and gives its metadata. It keeps only 8 bits of colour, so deeper samples come from a library
for that format. TIFF is left wholly to tifffile.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..failure import CommandFailed, reason, tell
from . import exif, tiff
from .color_modes import from_pillow
from .picture import MAX_PIXELS, Metadata, Picture, Source, check_size, imagecodecs, rescale, silence_codecs

_SINGLE_PICTURE_FORMATS = ("MPO", "PSD")  # their other frames are previews and layers
_HEADER_BYTES = 1 << 16


def _deep_png(path: str, image: Any) -> np.ndarray | None:
    import png

    with open(path, "rb") as file:
        (header := png.Reader(file=file)).preamble()
    return imagecodecs().png_decode(Path(path).read_bytes()) if header.bitdepth == 16 else None


def _deep_netpbm(path: str, image: Any) -> np.ndarray | None:
    import netpbmfile

    if image.mode not in ("I", "RGB"):
        return None
    with netpbmfile.NetpbmFile(path) as file:
        if file.maxval <= 255:
            return None
        samples = file.asarray().reshape(-1, image.height, image.width, file.depth)[0]
        return rescale(samples[..., 0] if file.depth == 1 else samples, file.maxval, np.uint16)


def _deep_jpeg2000(path: str, image: Any) -> np.ndarray | None:
    if image.mode not in ("LA", "RGB", "RGBA"):
        return None
    samples = imagecodecs().jpeg2k_decode(Path(path).read_bytes())
    return samples if samples.itemsize > 1 else None


def _deep_avif(path: str, image: Any) -> np.ndarray | None:
    data = Path(path).read_bytes()
    flags = data[data.index(b"av1C", 0, _HEADER_BYTES) + 6]  # no decoder tells the depth, which scaling needs
    high_bitdepth, twelve_bit = flags & 0x40, flags & 0x20
    if not high_bitdepth:
        return None
    return rescale(imagecodecs().avif_decode(data, index=0), 4095 if twelve_bit else 1023, np.uint16)


def _deep_sgi(path: str, image: Any) -> None:
    with open(path, "rb") as file:
        if file.read(4)[3] > 1:
            raise ValueError("16-bit SGI files are not supported: convert it to PNG or TIFF")


# Each gives None for a file of 8 bits.
_DEEP_DECODERS: dict[str, Callable[[str, Any], np.ndarray | None]] = {
    "PNG": _deep_png,
    "PPM": _deep_netpbm,
    "JPEG2000": _deep_jpeg2000,
    "AVIF": _deep_avif,
    "SGI": _deep_sgi,
}


def _read_metadata(image: Any) -> Metadata:
    dpi = None
    if all(0 < float(each) < 2**20 for each in image.info.get("dpi", [0])):
        # PNG and BMP count pixels in a metre, which makes 300 dpi 299.9994.
        across, down = (
            round(each) if abs(each - round(each)) < 0.02 else each for each in map(float, image.info["dpi"])
        )
        dpi = across, down
    return Metadata(
        image.info.get("icc_profile"), image.getexif(), dpi, image.info.get("duration"), image.info.get("loop")
    )


def _is_lossy(path: str, file_format: str) -> bool:
    if file_format == "WEBP":
        return b"VP8L" not in Path(path).read_bytes()  # the name of a lossless chunk
    return file_format in ("JPEG", "MPO", "AVIF")


def _decode_with_pillow(path: str, all_frames: bool) -> list[Picture]:
    from PIL import Image

    Image.init()
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    formats = [name for name in Image.ID if name not in ("EPS", "TIFF")]  # EPS would run a program
    with open(path, "rb") as file, Image.open(file, formats=formats) as image:
        file_format = str(image.format)
        check_size(path, image.height, image.width)
        frames = 1 if file_format in _SINGLE_PICTURE_FORMATS else getattr(image, "n_frames", 1)
        source = Source(path, file_format, frames, _is_lossy(path, file_format))
        check_size(path, image.height, image.width, frames if all_frames else 1)
        deep = _DEEP_DECODERS[file_format](path, image) if file_format in _DEEP_DECODERS else None
        pictures = []
        for index in range(frames if all_frames and deep is None else 1):
            if index:
                image.seek(index)
            image.load()
            metadata = _read_metadata(image)
            if deep is None:
                picture = from_pillow(image, metadata, source)
            else:
                picture = Picture.from_array(deep)._replace(metadata=metadata, source=source)
            pictures.append(exif.turn_upright(picture, metadata.exif.get(exif.ORIENTATION)))
    return pictures


def read_frames(path: str, keep_for_format: str | None) -> list[Picture]:
    """Reads all the frames if the file has the format that they will be written in, and otherwise the first."""
    from PIL import Image

    try:
        with open(path, "rb") as file:
            is_tiff = file.read(4) in tiff.SIGNATURES
        decode = tiff.decode if is_tiff else _decode_with_pillow
        with silence_codecs():
            pictures = decode(path, False)
            source = pictures[0].source
            assert source is not None
            if source.frames > 1 and source.format == keep_for_format:
                pictures = decode(path, True)
    except CommandFailed:
        raise
    except Image.UnidentifiedImageError:
        raise CommandFailed(f"cannot read {path}: it is damaged, or not an image in a known format") from None
    except Exception as error:  # decoders raise all kinds on damaged files
        raise CommandFailed(f"cannot read {path}: {reason(error)}") from None
    if source.frames > len(pictures):
        tell(f"note: {path} has {source.frames} frames; only the first is used")
    return pictures


def read(path: str) -> Picture:
    return read_frames(path, None)[0]
