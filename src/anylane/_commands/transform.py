"""`anylane remap` and `anylane resize`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._operators.geometry.lens import undistort_maps
from .._operators.geometry.remap import remap
from .._operators.geometry.resize import resize
from .._operators.images import rounded
from . import image_files
from .array_files import read_npy
from .failure import CommandFailed
from .lens import camera

_TRACE = np.float32(1 / 1024)  # of weight, so that a wholly transparent area keeps its colour


def _weighted(pixels: np.ndarray) -> np.ndarray:
    """Each colour times its alpha, so that what cannot be seen does not bleed into what can."""
    values = pixels.astype(np.float32)
    values[..., -1] += _TRACE
    values[..., :-1] *= values[..., -1:]
    return values


def _apply(options: Any, picture: image_files.Picture, operator: Any, *args: Any, **more: Any) -> None:
    pixels = picture.pixels
    value = options.border_value if len(options.border_value) > 1 else options.border_value[0]
    more |= {"interpolation": options.interpolation, "border": options.border, "target": options.target}
    if not (status := operator.validate(pixels, *args, border_value=value, **more)):
        raise CommandFailed(status.reason)
    image_files.check_size(options.output, *status.output.shape[:2])
    if picture.has_alpha and options.interpolation != "nearest":
        constant = _weighted(np.broadcast_to(value, pixels.shape[2:]))
        result = operator(_weighted(pixels), *args, border_value=constant, **more)
        result[..., :-1] /= np.maximum(result[..., -1:], _TRACE / 2)
        result = rounded(result, pixels.dtype)
    else:
        result = operator(pixels, *args, border_value=value, **more)
    image_files.write(options.output, picture._replace(pixels=result))


def _file_command(command: Callable[[Any, image_files.Picture], None]) -> Callable[[Any], None]:
    def run(options: Any) -> None:
        image_files.check_destination(options.output)
        command(options, image_files.read(options.input))

    return run


def _read_map(path: str) -> np.ndarray:
    array = read_npy(path)
    if array.dtype.kind not in "iuf" or not array.size:
        raise CommandFailed(f"{path}: expected coordinates, got {array.dtype} of shape {array.shape}")
    with np.errstate(over="ignore"):
        return np.array(array, np.float32)


def _maps(options: Any, height: int, width: int) -> list[np.ndarray]:
    if options.maps:
        if options.focal or options.center:
            raise CommandFailed("--focal and --center go with --lens, not with --maps")
        maps = [_read_map(path) for path in options.maps]
        if len(maps) == 1 and maps[0].shape[2:] == (2,):
            return [maps[0][..., 0], maps[0][..., 1]]
        if len(maps) != 2 or maps[0].ndim != 2 or maps[0].shape != maps[1].shape:
            shapes = " and ".join(str(each.shape) for each in maps)
            raise CommandFailed(f"--maps: expected two arrays of one shape (H, W), or one of (H, W, 2), got {shapes}")
        return maps
    if len(options.lens) > 14 or len(options.focal or ()) > 2:
        raise CommandFailed("--lens takes at most 14 coefficients, and --focal at most 2 lengths")
    matrix = camera(height, width, options.focal, options.center)
    return list(undistort_maps(matrix, options.lens, (height, width), target=options.target))


@_file_command
def remap_file(options: Any, picture: image_files.Picture) -> None:
    _apply(options, picture, remap, *_maps(options, *picture.pixels.shape[:2]))


@_file_command
def resize_file(options: Any, picture: image_files.Picture) -> None:
    height, width = picture.pixels.shape[:2]
    if options.size:
        shape = options.size[::-1]
    else:
        scale = options.scale or (options.width / width if options.width else options.height / height)
        shape = tuple(max(int(side * scale + 0.5), 1) for side in (height, width))
    _apply(options, picture, resize, shape, sampling=options.sampling)
