"""Writes image files: fits pictures to a format, and encodes them with the metadata that may go along."""

import io
import os
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from ..failure import CommandFailed, reason, tell
from ..outputs import Outputs, file_identity
from . import exif, tiff
from .picture import Picture, imagecodecs, rescale, silence_codecs

_FORMATS_WITH_ALPHA = {"PNG", "TIFF", "WEBP", "AVIF", "TGA", "JPEG2000", "QOI", "GIF"}
_FORMATS = _FORMATS_WITH_ALPHA | {"JPEG", "BMP", "PPM"}
_FORMATS_WITH_16_BITS = {"PNG", "TIFF", "PPM", "JPEG2000"}
_FORMATS_WITH_PALETTE = {"PNG", "GIF", "BMP"}
_FORMATS_WITHOUT_GREY = {"QOI", "WEBP"}
_FORMATS_WITH_GREY_AND_ALPHA = {"PNG", "TGA", "JPEG2000"}
_QUALITY = {"JPEG": 95, "WEBP": 95, "AVIF": 90}
_PNG_METADATA_CHUNKS = (b"iCCP", b"eXIf", b"pHYs")


def format_of(path: str) -> str:
    """Returns Pillow's name for the format that a path's extension asks for."""
    from PIL import Image

    extension = os.path.splitext(path)[1].lower()
    file_format = Image.registered_extensions().get(extension)
    if file_format not in _FORMATS:
        raise CommandFailed(f"cannot write {path}: expected an extension such as .png, .jpg or .tif, got {extension!r}")
    return str(file_format)


def _fit_to_format(picture: Picture, file_format: str) -> tuple[Picture, list[str]]:
    """Returns the picture as the format can hold it, and what that cost."""
    pixels, losses = picture.pixels, list[str]()
    if file_format == "TIFF":
        return picture, losses
    if pixels.dtype not in (np.uint8, np.uint16):
        raise ValueError(f"only TIFF holds {pixels.dtype} values")
    if pixels.shape[2:] > (4,):
        raise ValueError(f"only TIFF holds {pixels.shape[2]} channels")
    if pixels.dtype == np.uint16 and file_format not in _FORMATS_WITH_16_BITS:
        pixels = rescale(pixels, 65535, np.uint8)
        losses.append("16 bits were reduced to 8")
    keeps_last_channel = picture.has_alpha and file_format in _FORMATS_WITH_ALPHA
    if pixels.shape[2:] in ((2,), (4,)) and not keeps_last_channel:
        color, last, white = pixels[..., :-1], pixels[..., -1:].astype(np.uint32), np.iinfo(pixels.dtype).max
        if not picture.has_alpha:
            losses.append("an extra channel was dropped")
        elif last.min() < white:
            color = ((color * last + white * (white - last) + white // 2) // white).astype(pixels.dtype)
            losses.append("transparency was laid over white")
        pixels = color[..., 0] if color.shape[2] == 1 else color
        picture = picture._replace(has_alpha=False, palette=None)
    return picture._replace(pixels=pixels), losses


def _to_pillow(picture: Picture, file_format: str) -> Any:
    from PIL import Image

    if picture.palette and file_format in _FORMATS_WITH_PALETTE:
        image = Image.fromarray(picture.palette.indices)
        image.putpalette(picture.palette.colors.tobytes(), "RGBA" if picture.has_alpha else "RGB")
        return image
    image = Image.fromarray(picture.pixels)
    if image.mode == "LA" and file_format not in _FORMATS_WITH_GREY_AND_ALPHA:
        return image.convert("RGBA")
    return image.convert("RGB") if image.mode == "L" and file_format in _FORMATS_WITHOUT_GREY else image


def _pillow_options(frames: Sequence[Picture], file_format: str, keep_location: bool) -> dict[str, Any]:
    metadata, source = frames[0].metadata, frames[0].source
    options: dict[str, Any] = {
        "icc_profile": metadata.profile,
        "exif": exif.encode_for_output(metadata.exif, keep_location),
        "dpi": metadata.dpi,
        "quality": _QUALITY.get(file_format),
    }
    if file_format == "WEBP" and not (source and source.is_lossy):
        options |= {"lossless": True, "exact": True}
    if file_format == "GIF":
        options["optimize"] = False  # which would renumber a palette
    if len(frames) > 1:
        options |= {"duration": [frame.metadata.duration or 0 for frame in frames], "loop": metadata.loop}
        options |= {"save_all": True, "append_images": [_to_pillow(frame, file_format) for frame in frames[1:]]}
        if file_format == "GIF" and any(frame.has_alpha for frame in frames):
            options["disposal"] = 2  # each frame is whole, so the one before must not show through it
    return {name: value for name, value in options.items() if value is not None}


def _encode_deep_png(file: IO[bytes], pixels: np.ndarray, options: dict[str, Any]) -> None:
    """imagecodecs writes no metadata, so those chunks come from a small image that Pillow writes."""
    import png
    from PIL import Image

    Image.new("L", (1, 1)).save(carrier := io.BytesIO(), "PNG", **options)
    metadata = [chunk for chunk in png.Reader(bytes=carrier.getvalue()).chunks() if chunk[0] in _PNG_METADATA_CHUNKS]
    header, *rest = png.Reader(bytes=imagecodecs().png_encode(pixels)).chunks()
    png.write_chunks(file, [header, *metadata, *rest])


def _encode(file: IO[bytes], frames: Sequence[Picture], file_format: str, keep_location: bool) -> None:
    if file_format == "TIFF":
        tiff.encode(file, frames)
        return
    if len({frame.pixels.shape[2:] for frame in frames}) > 1 or (len(frames) > 1 and file_format == "PNG"):
        frames = [frame._replace(palette=None) for frame in frames]  # an animation's palettes may differ
    pixels, options = np.ascontiguousarray(frames[0].pixels), _pillow_options(frames, file_format, keep_location)
    if pixels.dtype == np.uint8 or pixels.ndim == 2:
        _to_pillow(frames[0], file_format).save(file, file_format, **options)
    elif file_format == "PNG":
        _encode_deep_png(file, pixels, options)
    elif file_format == "PPM":
        import netpbmfile

        destination: Any = file
        netpbmfile.imwrite(destination, pixels, magicnumber="P6", maxval=65535)
    else:
        file.write(imagecodecs().jpeg2k_encode(pixels, codecformat="jp2", reversible=True))


def write(outputs: Outputs, path: str, frames: Sequence[Picture]) -> None:
    """Writes one picture, or the frames of one file. Over its own source, it refuses to lose anything of that."""
    file_format, source = format_of(path), frames[0].source
    try:
        fitted = [_fit_to_format(frame, file_format) for frame in frames]
        losses = list(dict.fromkeys(loss for _, each in fitted for loss in each))
        if source and file_identity(source.path) == file_identity(path):
            dropped = [f"{source.frames - len(frames)} frames were left out"] if source.frames > len(frames) else []
            if lost := [*source.losses, *dropped, *losses]:
                raise ValueError(f"it is the input, and {' and '.join(lost)}. Write to another file")
        with outputs.open(path, source.path if source else None) as file, silence_codecs():
            _encode(file, [picture for picture, _ in fitted], file_format, outputs.keep_location)
    except CommandFailed:
        raise
    except Exception as error:  # encoders raise all kinds
        raise CommandFailed(f"cannot write {path}: {reason(error)}") from None
    if losses:
        tell(f"note: to fit {file_format}, {' and '.join(losses)}")
