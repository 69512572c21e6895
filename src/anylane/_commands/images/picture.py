"""A decoded image, with what is known about its file."""

import contextlib
import importlib
import logging
import os
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..failure import CommandFailed

MAX_PIXELS = 2**28  # in all the frames that are read from a file
MAX_BYTES = 2**32  # of their samples
MAX_FRAMES = 2**16


class Palette(NamedTuple):
    indices: np.ndarray  # uint8, (H, W)
    colors: np.ndarray  # uint8, (entries, 3), or (entries, 4) with alpha


class Metadata(NamedTuple):
    """What may go along from an input to its output."""

    profile: bytes | None = None  # ICC
    exif: Any = None  # a `PIL.Image.Exif`
    dpi: tuple[float, float] | None = None  # horizontal and vertical
    duration: float | None = None  # of an animation's frame, in milliseconds
    loop: int | None = None  # how often an animation plays


class Source(NamedTuple):
    """The file that a picture came from."""

    path: str
    format: str  # as Pillow names it, or "NPY"
    frames: int = 1
    is_lossy: bool = False  # whether its compression is
    losses: tuple[str, ...] = ()  # what decoding it changed


class Picture(NamedTuple):
    pixels: np.ndarray  # (H, W) or (H, W, C), upright, in the file's own type. A palette has been applied
    has_alpha: bool = False  # whether the last channel is unassociated alpha
    palette: Palette | None = None
    metadata: Metadata = Metadata()
    source: Source | None = None

    @classmethod
    def from_array(cls, pixels: np.ndarray) -> "Picture":
        """Takes two channels for grey and alpha, and four for RGBA."""
        return cls(pixels, has_alpha=pixels.shape[2:] in ((2,), (4,)) and pixels.dtype.kind == "u")

    @classmethod
    def from_npy(cls, array: np.ndarray, path: str) -> "Picture":
        """Wraps an array from a .npy file, whose channels are only data."""
        return cls(array, source=Source(path, "NPY"))

    def with_pixels(self, pixels: np.ndarray) -> "Picture":
        """Returns a result that was computed from this picture, with the metadata that still applies."""
        if self.source and self.source.format == "NPY":
            return Picture.from_array(pixels)._replace(source=self.source)
        if pixels.shape[2:] == self.pixels.shape[2:]:
            return self._replace(pixels=pixels, palette=None)
        return Picture.from_array(pixels)._replace(metadata=self.metadata._replace(profile=None), source=self.source)

    def with_palette(self, palette: Palette) -> "Picture":
        every_color = np.zeros((256, palette.colors.shape[1]), np.uint8)  # an index past the palette is black
        every_color[:, 3:] = 255
        every_color[: len(palette.colors)] = palette.colors
        pixels = every_color[palette.indices]
        return self._replace(pixels=pixels, has_alpha=pixels.shape[2] == 4, palette=palette)


def check_size(path: str, height: int, width: int, frames: int = 1, pixel_bytes: int = 1) -> None:
    size = f"{width}x{height}" if frames == 1 else f"{width}x{height} in {frames} frames"
    if height * width * frames > MAX_PIXELS:
        raise CommandFailed(f"{path}: {size} is over the limit of {MAX_PIXELS} pixels")
    if height * width * frames * pixel_bytes > MAX_BYTES:
        raise CommandFailed(f"{path}: {size}, at {pixel_bytes} bytes a pixel, is over the limit of 4 GiB")
    if frames > MAX_FRAMES:
        raise CommandFailed(f"{path}: it is over the limit of {MAX_FRAMES} frames")


def full_scale(dtype: np.dtype) -> float:
    """Returns the value of white, and of opaque alpha."""
    return 1 if dtype.kind in "fb" else int(np.iinfo(dtype).max)


def rescale(samples: np.ndarray, white: int, dtype: Any) -> np.ndarray:
    """Stretches unsigned samples whose white is `white` over the range of another type."""
    top = np.iinfo(dtype).max
    return ((np.minimum(samples, white).astype(np.uint32) * top + white // 2) // white).astype(dtype)


def imagecodecs() -> ModuleType:
    """Imports the one codec library that has no wheels for some platforms."""
    try:
        return importlib.import_module("imagecodecs")
    except ImportError:
        raise ValueError("more than 8 bits in this format need the imagecodecs package") from None


@contextlib.contextmanager
def silence_codecs() -> Iterator[None]:
    """Hides codecs' complaints, which come as warnings, as log records, and straight to the stderr descriptor."""
    tiff_log = logging.getLogger("tifffile")
    with warnings.catch_warnings(), open(os.devnull, "wb") as nowhere:
        warnings.simplefilter("ignore")
        saved_stderr, was_disabled = os.dup(2), tiff_log.disabled
        os.dup2(nowhere.fileno(), 2)
        tiff_log.disabled = True
        try:
            yield
        finally:
            tiff_log.disabled = was_disabled
            os.dup2(saved_stderr, 2)
            os.close(saved_stderr)
