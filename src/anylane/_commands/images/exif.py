"""EXIF: turning a picture upright, and choosing the tags that go along to an output."""

from typing import Any

import numpy as np

from .picture import Picture

ORIENTATION = 0x0112
_EXIF_DIRECTORY, _GPS_DIRECTORY = 0x8769, 0x8825
# Description, make, model, software, time, artist and copyright. The first directory's other tags describe the
# input's own pixels, or hold previews and XMP.
_DESCRIPTIVE_TAGS = (0x010E, 0x010F, 0x0110, 0x0131, 0x0132, 0x013B, 0x8298)
# The maker's note, which often has a preview and the position; the input's width and height; and a pointer.
_DROPPED_CAMERA_TAGS = (0x927C, 0xA002, 0xA003, 0xA005)
_USER_COMMENT = 0x9286
_MAX_BINARY_TAG_BYTES = 64  # too few for a preview


def turn_upright(picture: Picture, orientation: Any) -> Picture:
    """Applies an EXIF or TIFF orientation. One that is not from 2 to 8 changes nothing."""
    is_transposed = orientation in (5, 6, 7, 8)
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1

    def turn(array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((array.swapaxes(0, 1) if is_transposed else array)[::row_step, ::column_step])

    metadata, palette = picture.metadata, picture.palette
    if is_transposed and metadata.dpi:
        metadata = metadata._replace(dpi=metadata.dpi[::-1])
    if palette:
        palette = palette._replace(indices=turn(palette.indices))
    return picture._replace(pixels=turn(picture.pixels), palette=palette, metadata=metadata)


def encode_for_output(exif: Any, keep_location: bool) -> bytes | None:
    """Returns the tags that describe the photograph. Previews never go along, and the position only if asked for."""
    from PIL import Image

    if not exif:
        return None
    kept = Image.Exif()
    kept.update({tag: exif[tag] for tag in _DESCRIPTIVE_TAGS if tag in exif})
    if camera := {tag: value for tag, value in exif.get_ifd(_EXIF_DIRECTORY).items() if _is_kept(tag, value)}:
        kept[_EXIF_DIRECTORY] = camera
    if keep_location and (position := exif.get_ifd(_GPS_DIRECTORY)):
        kept[_GPS_DIRECTORY] = position
    return kept.tobytes() if kept else None


def _is_kept(tag: int, value: Any) -> bool:
    could_hide_a_preview = isinstance(value, bytes) and len(value) > _MAX_BINARY_TAG_BYTES and tag != _USER_COMMENT
    return tag not in _DROPPED_CAMERA_TAGS and not could_hide_a_preview
