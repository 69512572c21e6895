"""16-bit images with several channels, of which Pillow keeps only 8 bits."""

import struct
import sys
import zlib
from typing import IO, Any

import numpy as np
from PIL import TiffImagePlugin


def _raw_mode(tile: Any) -> Any:
    return tile[3][0] if isinstance(tile[3], tuple) and tile[3] else tile[3]


def is_deep(image: Any) -> bool:
    """Of a file that has been opened but not loaded."""
    modes = {str(_raw_mode(tile)) for tile in getattr(image, "tile", ())}
    return bool(modes) and all(mode[:-1] in ("RGB;16", "RGBA;16", "RGBX;16", "LA;16") for mode in modes)


def select_low_bytes(image: Any) -> None:
    """Makes a deep file decode to the low bytes of its samples: told the wrong byte order, Pillow keeps the other half.

    Grey with alpha has no such mode, and decodes to its four bytes instead, with the low ones in channels 1 and 3.
    """
    tiles = []
    for tile in image.tile:
        mode = _raw_mode(tile)
        little = mode[-1] == "L" or (mode[-1] == "N" and sys.byteorder == "little")
        mode = "RGBA" if mode.startswith("LA") else mode[:-1] + ("B" if little else "L")
        arguments = (mode, *tile[3][1:]) if isinstance(tile[3], tuple) else mode
        tiles.append(tile._replace(args=arguments) if hasattr(tile, "_replace") else (*tile[:3], arguments))
    image.tile = tiles


def write_png(file: IO[bytes], pixels: np.ndarray, profile: bytes | None) -> None:
    def chunk(kind: bytes, data: bytes) -> None:
        file.write(struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)))

    height, width, channels = pixels.shape
    file.write(b"\x89PNG\r\n\x1a\n")
    chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0))
    if profile:
        chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile))
    compressor, above = zlib.compressobj(), np.zeros(2 * width * channels, np.uint8)
    for row in pixels:
        line = row.astype(">u2").view(np.uint8).ravel()
        if data := compressor.compress(b"\2" + (line - above).tobytes()):  # filter 2: the difference from the row above
            chunk(b"IDAT", data)
        above = line
    chunk(b"IDAT", compressor.flush())
    chunk(b"IEND", b"")


def write_tiff(file: IO[bytes], pixels: np.ndarray, profile: bytes | None) -> None:
    pixels = pixels[..., [0, 0, 0, 1]] if pixels.shape[2] == 2 else pixels  # few programs read deep grey with alpha
    height, width, channels = pixels.shape
    names = TiffImagePlugin
    tags = names.ImageFileDirectory_v2(prefix=b"II")
    tags.update({names.IMAGEWIDTH: width, names.IMAGELENGTH: height, names.ROWSPERSTRIP: height})
    tags.update({names.BITSPERSAMPLE: (16,) * channels, names.SAMPLESPERPIXEL: channels})
    tags.update({names.COMPRESSION: 1, names.PHOTOMETRIC_INTERPRETATION: 2})
    tags.update({names.STRIPOFFSETS: 0, names.STRIPBYTECOUNTS: pixels.nbytes})  # Pillow counts from the tags' end
    if channels == 4:
        tags[names.EXTRASAMPLES] = 2
    if profile:
        tags[names.ICCPROFILE] = profile
    tags.save(file)
    file.write(pixels.astype("<u2").tobytes())
