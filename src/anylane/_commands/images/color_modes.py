"""Pillow's images, in any of its modes, as pictures."""

import contextlib
import io
from typing import Any

import numpy as np

from .picture import Metadata, Palette, Picture, Source


def from_pillow(image: Any, metadata: Metadata, source: Source) -> Picture:
    """Gives grey, RGB, or either with alpha. Colours in any other space become sRGB."""
    picture = Picture(np.empty(0), metadata=metadata, source=source)
    if image.mode == "P":
        return picture.with_palette(_read_palette(image))
    if image.mode == "F" or image.mode.startswith("I"):
        pixels = np.asarray(image)
        return picture._replace(pixels=pixels.astype(pixels.dtype.newbyteorder("=")))
    if image.mode in ("CMYK", "LAB"):
        source = source._replace(losses=(*source.losses, f"{image.mode} was converted to sRGB"))
        return Picture(
            np.asarray(_to_srgb(image, metadata.profile)), False, None, metadata._replace(profile=None), source
        )
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if image.has_transparency_data:
        mode += "A"
    return picture._replace(pixels=np.asarray(image.convert(mode)), has_alpha=mode.endswith("A"))


def _read_palette(image: Any) -> Palette:
    indices, image = np.asarray(image), image.copy()
    image.apply_transparency()
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return Palette(indices, np.array(image.getpalette(mode), np.uint8).reshape(-1, len(mode)))


def _to_srgb(image: Any, profile: bytes | None) -> Any:
    if profile:
        from PIL import ImageCms

        with contextlib.suppress(ImageCms.PyCMSError):  # without a usable profile, the plain formula is all there is
            return ImageCms.profileToProfile(
                image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
    return image.convert("RGB")
