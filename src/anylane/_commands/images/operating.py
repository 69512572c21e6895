"""Runs an operator on a picture, whose alpha, palette and sample type the operator knows nothing about."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.declaration import Declaration
from ..._core.operator import Operator
from ..._operators.common.image import round_to_dtype
from ..failure import CommandFailed, tell
from .picture import Picture, full_scale

_REARRANGING = {"copy", "flip", "rotate", "transpose"}
_SAMPLING = {"resize", "remap", "warp_affine", "warp_perspective"}
_AVERAGING = _SAMPLING | {"box_blur", "gaussian_blur", "pyramid_down", "pyramid_up"}
# These move or choose alpha as they do colour, or have been told what each channel is.
_KEEPING_ALPHA = {"pad", "shift", "median_blur", "rank_filter", "erode", "dilate", "convert_color", "select"}
_KEEPING_ALPHA |= {"transform_channels", "in_range"}
_MINIMUM_WEIGHT = np.float32(1 / 1024)  # so that a wholly transparent area keeps its colour


def moves_whole_pixels(declaration: Declaration) -> bool:
    """Whether each pixel of the result is one of the source's, or the border value."""
    if declaration.name in _SAMPLING:
        return getattr(declaration, "interpolation", None) == "nearest"
    if declaration.name == "transpose":
        return getattr(declaration, "axes", None) in ((1, 0), (1, 0, 2))
    return declaration.name in _REARRANGING or declaration.name == "pad"


def _declare(operator: Operator, pixels: np.ndarray, options: dict[str, Any]) -> Declaration:
    settings = {name: value for name, value in options.items() if name != "target"}
    return operator.schema.declare(operator.schema.bind((pixels,), settings))


def _colors_only_move(declaration: Declaration, picture: Picture) -> bool:
    """Whether running on a palette's indices gives the colours that running on its pixels would."""
    padding = getattr(declaration, "padding", None)
    if picture.palette is None or not moves_whole_pixels(declaration):
        return False
    if padding is None or padding.mode != "constant" or declaration.name == "resize":
        return True
    return not padding.pixel.any() and not picture.palette.colors[0].any()


def _weight_by_alpha(pixels: np.ndarray) -> np.ndarray:
    """Multiplies each colour by its alpha, so that what cannot be seen does not bleed into what can."""
    values = pixels.astype(np.float32)
    values[..., -1] += _MINIMUM_WEIGHT
    values[..., :-1] *= values[..., -1:]
    return values


def _average_by_alpha(operator: Operator, pixels: np.ndarray, options: dict[str, Any]) -> np.ndarray:
    if "border_value" in options:
        options = options | {
            "border_value": _weight_by_alpha(np.broadcast_to(options["border_value"], pixels.shape[2:]))
        }
    result = operator(_weight_by_alpha(pixels), **options)
    result[..., :-1] /= np.maximum(result[..., -1:], _MINIMUM_WEIGHT / 2)
    result[..., -1] -= _MINIMUM_WEIGHT
    return round_to_dtype(result, pixels.dtype)


def _restore_alpha(result: np.ndarray, pictures: Sequence[Picture]) -> np.ndarray:
    """Makes a result as visible as the most visible of its sources, instead of computing on alpha as on a colour."""
    layers = (each.pixels for each in pictures if each.has_alpha and each.pixels.shape == result.shape)
    opacities = [pixels[..., -1] / full_scale(pixels.dtype) for pixels in layers]
    if opacities:
        alpha = np.max(opacities, 0) * full_scale(result.dtype)
        result[..., -1] = alpha if result.dtype.kind == "f" else np.rint(alpha)
    return result


def run_on_picture(
    operator: Operator, picture: Picture, options: dict[str, Any], others: Sequence[Picture] = ()
) -> Picture:
    """Calls an operator whose one result is to be an image file. `others` are the pictures among `options`."""
    declaration = _declare(operator, picture.pixels, options)
    if picture.palette and _colors_only_move(declaration, picture):
        per_index = {name: value for name, value in options.items() if name not in ("border_value", "axes")}
        return picture.with_palette(picture.palette._replace(indices=operator(picture.palette.indices, **per_index)))
    if not picture.has_alpha or moves_whole_pixels(declaration) or declaration.name in _KEEPING_ALPHA:
        return picture.with_pixels(operator(picture.pixels, **options))
    if declaration.name in _AVERAGING:
        return picture.with_pixels(_average_by_alpha(operator, picture.pixels, options))
    return picture.with_pixels(_restore_alpha(operator(picture.pixels, **options), [picture, *others]))


def move_as_bytes(operator: Operator, picture: Picture, options: dict[str, Any]) -> Picture | None:
    """Runs an operator that only moves pixels on their bytes, which suits any sample type. For others, returns None."""
    pixels = np.ascontiguousarray(picture.pixels)
    if pixels.ndim not in (2, 3) or pixels.itemsize == 1 or not pixels.size or np.any(options.get("border_value", 0)):
        return None
    as_bytes = pixels.reshape(*pixels.shape[:2], -1).view(np.uint8)
    if not operator.validate(as_bytes, **options) or not moves_whole_pixels(_declare(operator, as_bytes, options)):
        return None
    moved = np.ascontiguousarray(operator(as_bytes, **options)).view(pixels.dtype)
    return picture.with_pixels(moved.reshape(*moved.shape[:2], *pixels.shape[2:]))


def has_wide_samples(picture: Picture) -> bool:
    """Whether the samples have a type that image operators do not take, and that float32 stands in for."""
    return picture.pixels.dtype.name in ("int32", "uint32", "int64", "uint64", "float16", "float64")


def as_float32(picture: Picture) -> Picture:
    """Converts wide samples to float32. If that rounds any, it says so, and records the loss with the source."""
    if not has_wide_samples(picture):
        return picture
    with np.errstate(over="ignore"):
        pixels = picture.pixels.astype(np.float32)
    source = picture.source
    if source and not np.array_equal(pixels, picture.pixels, equal_nan=True):
        if np.isinf(pixels).sum() > np.isinf(picture.pixels).sum():
            raise CommandFailed(f"{source.path}: its values are too large for float32")
        loss = f"its {picture.pixels.dtype} samples were rounded to float32"
        tell(f"note: {source.path}: {loss}")
        source = source._replace(losses=(*source.losses, loss))
    return picture._replace(pixels=pixels, source=source)
