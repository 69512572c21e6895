"""Functions that move pixels and channels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._adapter import adapter, al
from .._arguments import (
    ANY_DEPTH,
    BORDERS,
    MAX_CHANNELS,
    SCALAR_CHANNELS,
    Array,
    Scalar,
    as_image,
    channels_of,
    choice,
    deliver_masked,
    integer,
    into,
    mask_for,
    pixel,
    refuse,
    writable,
)

_DEGREES = {0: -90, 1: 180, 2: 90}  # anticlockwise
_PADDING_BORDERS = BORDERS | {code | 16: name for code, name in BORDERS.items()}


def _images(name: str, value: Any) -> list[Array]:
    if not isinstance(value, tuple | list) or not value:
        refuse(name, "a list of images", value)
    return [as_image(name, each, ANY_DEPTH) for each in value]


def _with_channel_axis(src: Array) -> Array:
    return src if src.ndim == 3 else src[..., None]


def _channel(dst: Any, src: Array, index: int) -> Array:
    return into(dst, al.copy, src) if src.ndim == 2 else into(dst, al.extract_channel, src, index)


@adapter
def split(m: Array, mv: None = None) -> tuple[Array, ...]:
    """Any image, without `mv`."""
    if mv is not None:
        refuse("mv", "None", mv)
    src = as_image("m", m, ANY_DEPTH)
    return tuple(_channel(None, src, index) for index in range(channels_of(src)))


@adapter
def merge(mv: Sequence[Array], dst: Array | None = None) -> Array:
    """A list of images."""
    parts = _images("mv", mv)
    if (count := sum(map(channels_of, parts))) > MAX_CHANNELS:
        refuse("mv", f"at most {MAX_CHANNELS} channels", count)
    if len(parts) == 1:
        return into(dst, al.copy, parts[0])
    if count == len(parts) <= SCALAR_CHANNELS:
        return into(dst, al.combine_channels, parts)
    return into(dst, al.concatenate, list(map(_with_channel_axis, parts)), 2)


@adapter
def extractChannel(src: Array, coi: int, dst: Array | None = None) -> Array:
    """Any image."""
    src = as_image("src", src, ANY_DEPTH)
    return _channel(dst, src, integer("coi", coi, 0, channels_of(src) - 1))


def _copy_channels(sources: list[Array], dst: Any, pairs: Sequence[Any]) -> None:
    """Copies channels, which are numbered through each list of images."""
    outs = [writable("dst", each) for each in dst]
    planes = [[each for src in side for each in np.moveaxis(_with_channel_axis(src), 2, 0)] for side in (sources, outs)]
    if len({(each.shape, each.dtype) for side in planes for each in side}) > 1:
        refuse("dst", "images of the size and the type of src", outs[0])
    if any(np.may_share_memory(src, out) for src in sources for out in outs):
        refuse("dst", "images apart from src", outs[0])
    indices = [integer("fromTo", index, 0, len(planes[place % 2]) - 1) for place, index in enumerate(pairs)]
    for source, destination in zip(indices[::2], indices[1::2]):
        al.copy(planes[0][source], out=planes[1][destination])


@adapter
def insertChannel(src: Array, dst: Array, coi: int) -> Array:
    """Any image."""
    _copy_channels([as_image("src", src, ANY_DEPTH, 1)], [dst], (0, coi))
    return dst


@adapter
def mixChannels(src: Sequence[Array], dst: Sequence[Array], fromTo: Sequence[int]) -> tuple[Array, ...]:
    """Lists of images, with no negative index."""
    _images("dst", dst)
    if not isinstance(fromTo, tuple | list) or len(fromTo) % 2:
        refuse("fromTo", "pairs of indices", fromTo)
    _copy_channels(_images("src", src), dst, fromTo)
    return tuple(dst)


@adapter
def flip(src: Array, flipCode: int, dst: Array | None = None) -> Array:
    """Any image."""
    code = integer("flipCode", flipCode)
    return into(
        dst, al.flip, as_image("src", src, ANY_DEPTH), "horizontal" if code > 0 else "both" if code else "vertical"
    )


@adapter
def rotate(src: Array, rotateCode: int, dst: Array | None = None) -> Array:
    """Up to four channels."""
    return into(
        dst, al.rotate, as_image("src", src, ANY_DEPTH, SCALAR_CHANNELS), choice("rotateCode", rotateCode, _DEGREES)
    )


@adapter
def transpose(src: Array, dst: Array | None = None) -> Array:
    """Up to four channels."""
    src = as_image("src", src, ANY_DEPTH, SCALAR_CHANNELS)
    return into(dst, al.transpose, src, (1, 0, 2)[: src.ndim])


@adapter
def copyMakeBorder(
    src: Array,
    top: int,
    bottom: int,
    left: int,
    right: int,
    borderType: int,
    dst: Array | None = None,
    value: Scalar = 0,
) -> Array:
    """Any image."""
    src, border = as_image("src", src, ANY_DEPTH), choice("borderType", borderType, _PADDING_BORDERS)
    widths = integer("top", top, 0), integer("bottom", bottom, 0), integer("left", left, 0), integer("right", right, 0)
    return into(dst, al.pad, src, widths, border=border, border_value=pixel("value", value, src))


@adapter
def copyTo(src: Array, mask: Array | None, dst: Array | None = None) -> Array:
    """A mask with one channel, or none."""
    src = as_image("src", src, ANY_DEPTH)
    checked = mask_for(src, mask)
    return into(dst, al.copy, src) if checked is None else deliver_masked(dst, checked, src)


@adapter
def hconcat(src: Sequence[Array], dst: Array | None = None) -> Array:
    """A list of images."""
    return into(dst, al.concatenate, _images("src", src), 1)


@adapter
def vconcat(src: Sequence[Array], dst: Array | None = None) -> Array:
    """A list of images."""
    return into(dst, al.concatenate, _images("src", src), 0)
