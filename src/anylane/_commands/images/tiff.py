"""TIFF files, through tifffile, which keeps samples of every type as they are."""

import itertools
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from . import exif
from .color_modes import from_pillow
from .picture import MAX_FRAMES, Metadata, Palette, Picture, Source, check_size, full_scale, rescale

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_INCHES_PER_UNIT = {2: 1.0, 3: 1 / 2.54}  # by ResolutionUnit
_ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA = 1, 2  # in ExtraSamples
_PILLOW_MODES = {"SEPARATED": "CMYK", "CIELAB": "LAB", "YCBCR": "YCbCr"}
_JPEG_COMPRESSIONS = ("JPEG", "OJPEG")  # whose decoder gives RGB for YCbCr


def decode(path: str, all_frames: bool) -> list[Picture]:
    import tifffile

    with tifffile.TiffFile(path) as file:
        every_page: list[Any] = [page.aspage() for page in itertools.islice(file.pages, MAX_FRAMES + 1)]
        pages = [page for page in every_page if not page.is_reduced and not page.is_mask] or every_page[:1]
        if not pages:
            raise ValueError("it is damaged, or has no image")
        source = Source(path, "TIFF", len(pages))
        pages = pages if all_frames else pages[:1]
        for page in pages:
            pixel_bytes = page.samplesperpixel * -(-np.max(page.bitspersample) // 8)
            check_size(path, page.imagelength, page.imagewidth, len(pages), int(pixel_bytes))
        return [exif.turn_upright(_decode_page(page, source), page.tags.valueof(exif.ORIENTATION)) for page in pages]


def _read_samples(page: Any) -> np.ndarray:
    """Returns (H, W, C), whether the file is planar or interleaved."""
    if page.imagedepth != 1:
        raise ValueError("it is a volume, not an image")
    if page.dtype is None or page.dtype.kind not in "biuf" or not page.size:
        raise ValueError("it has no samples that are real numbers")
    if any(start + count > page.parent.filehandle.size for start, count in zip(page.dataoffsets, page.databytecounts)):
        raise ValueError("it is truncated")
    planes = page.asarray(squeeze=False)[:, 0]
    return np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)


def _read_dpi(page: Any) -> tuple[float, float] | None:
    inches = _INCHES_PER_UNIT.get(page.resolutionunit)
    if not inches or "XResolution" not in page.tags:
        return None
    across, down = page.resolution
    return across / inches, down / inches


def _decode_page(page: Any, source: Source) -> Picture:
    from PIL import Image

    samples, metadata = (
        _read_samples(page),
        Metadata(profile=page.tags.valueof("InterColorProfile"), dpi=_read_dpi(page)),
    )
    space, bits = getattr(page.photometric, "name", page.photometric), int(np.max(page.bitspersample))
    if space == "YCBCR" and getattr(page.compression, "name", None) in _JPEG_COMPRESSIONS:
        space = "RGB"

    if space == "PALETTE" and bits <= 8 and samples.shape[2] == 1:
        palette = Palette(samples[..., 0].astype(np.uint8), (page.colormap.T >> 8).astype(np.uint8))
        return Picture(samples, metadata=metadata, source=source).with_palette(palette)
    if space in _PILLOW_MODES and samples.dtype.kind in "ui" and bits in (8, 16):
        mode = _PILLOW_MODES[space]
        if samples.shape[2] != Image.getmodebands(mode):
            raise ValueError(f"{mode} with {samples.shape[2]} samples in a pixel is not supported")
        high_bytes = (samples >> (bits - 8)).astype(np.uint8)
        return from_pillow(Image.frombytes(mode, samples.shape[1::-1], high_bytes.tobytes()), metadata, source)
    if space not in ("MINISBLACK", "MINISWHITE", "RGB", "CFA", "LINEAR_RAW"):
        raise ValueError(f"the colour space {space} with {bits} bits is not supported")

    if bits < 8:
        samples, bits = rescale(samples.astype(np.uint8), 2**bits - 1, np.uint8), 8
    if space == "MINISWHITE" and samples.dtype.kind == "u":
        samples[..., 0] = 2**bits - 1 - samples[..., 0]
    alpha_kind = page.extrasamples[-1] if page.extrasamples and samples.shape[2] in (2, 4) else None
    if alpha_kind == _ASSOCIATED_ALPHA:
        _divide_by_alpha(samples)
    pixels = samples[..., 0] if samples.shape[2] == 1 else samples
    return Picture(pixels, alpha_kind in (_ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA), None, metadata, source)


def _divide_by_alpha(samples: np.ndarray) -> None:
    opaque, alpha = full_scale(samples.dtype), samples[..., -1:]
    colors = samples[..., :-1] * (opaque / np.where(alpha > 0, alpha, opaque))
    samples[..., :-1] = colors if samples.dtype.kind == "f" else np.minimum(np.rint(colors), opaque)


def encode(file: IO[bytes], pages: Sequence[Picture]) -> None:
    import tifffile

    is_big = sum(page.pixels.nbytes for page in pages) > 2**31
    destination: Any = file
    with tifffile.TiffWriter(destination, bigtiff=is_big) as writer:
        for page in pages:
            options: dict[str, Any] = {"compression": "zlib", "metadata": None, "software": False}
            if page.metadata.profile:
                options["iccprofile"] = page.metadata.profile
            if page.metadata.dpi:
                options |= {"resolution": page.metadata.dpi, "resolutionunit": "INCH"}
            if page.palette and not page.has_alpha:
                colormap = np.zeros((3, 256), np.uint16)
                colormap[:, : len(page.palette.colors)] = page.palette.colors.T.astype(np.uint16) * 257
                writer.write(page.palette.indices, photometric="palette", colormap=colormap, **options)
            else:
                writer.write(page.pixels, **_describe_channels(page), **options)


def _describe_channels(page: Picture) -> dict[str, Any]:
    if page.pixels.ndim == 2:
        return {"photometric": "minisblack"}
    channels = page.pixels.shape[2]
    photometric, extra_count = ("rgb", channels - 3) if channels >= 3 else ("minisblack", channels - 1)
    extras = ["unassalpha"] if page.has_alpha else ["unspecified"] * extra_count
    return {"photometric": photometric, "planarconfig": "contig", "extrasamples": extras}
