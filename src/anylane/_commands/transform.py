"""`anylane remap` and `anylane resize`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.operator import Operator
from .._operators.geometry.remap import remap
from .._operators.geometry.resize import resize
from .._operators.geometry.undistort import undistort_maps
from .array_files import read_npy
from .failure import CommandFailed
from .images import reading, writing
from .images.operating import as_float32, move_as_bytes, run_on_picture
from .images.picture import Picture, check_size
from .lens import camera
from .outputs import Outputs


def _apply(operator: Operator, picture: Picture, options: Any, **arguments: Any) -> Picture:
    """Runs a geometric operator with the command's border and target, and keeps the picture's sample type."""
    value = options.border_value if len(options.border_value) > 1 else options.border_value[0]
    arguments |= {"border": options.border, "border_value": value, "target": options.target}
    dtype, fitted = picture.pixels.dtype, picture
    if not operator.validate(picture.pixels, **arguments):
        if moved := move_as_bytes(operator, picture, arguments):
            return moved
        fitted = as_float32(picture)
    if not (status := operator.validate(fitted.pixels, **arguments)):
        raise CommandFailed(status.reason)
    check_size(options.output, *status.output.shape[:2])
    result = run_on_picture(operator, fitted, arguments)
    if result.pixels.dtype == dtype:
        return result
    if dtype.kind == "f":
        return result.with_pixels(result.pixels.astype(dtype))
    limits = np.iinfo(dtype)
    largest = np.nextafter(float(limits.max + 1), 0)  # `max` itself may round up, and then wrap
    return result.with_pixels(np.rint(result.pixels.astype(np.float64)).clip(limits.min, largest).astype(dtype))


def _file_command(transform: Callable[[Any, Picture], Picture]) -> Callable[[Any], None]:
    def run(options: Any) -> None:
        outputs = Outputs(
            options.overwrite, [options.input, *(getattr(options, "maps", None) or ())], options.keep_location
        )
        outputs.allow_update(options.output, options.input)
        file_format = writing.format_of(options.output)
        outputs.claim(options.output, options.input)
        frames = reading.read_frames(options.input, file_format)
        writing.write(outputs, options.output, [transform(options, frame) for frame in frames])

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
def remap_file(options: Any, picture: Picture) -> Picture:
    map_x, map_y = _maps(options, *picture.pixels.shape[:2])
    return _apply(remap, picture, options, map_x=map_x, map_y=map_y, interpolation=options.interpolation or "bilinear")


@_file_command
def resize_file(options: Any, picture: Picture) -> Picture:
    size = height, width = picture.pixels.shape[:2]
    if options.size:
        shape = options.size[::-1]
    else:
        scale = options.scale or (options.width / width if options.width else options.height / height)
        shape = tuple(max(int(side * scale + 0.5), 1) for side in size)
    if options.interpolation:
        passes = [(shape, options.interpolation)]
    else:  # averaging keeps what shrinks from aliasing, and would make what grows blocky
        shrunk = tuple(map(min, size, shape))
        passes = [(shrunk, "area")] if shrunk != size else []
        if shrunk != shape or not passes:
            passes.append((shape, "nearest" if shape == size else "bilinear"))
    for pass_shape, interpolation in passes:
        picture = _apply(
            resize, picture, options, shape=pass_shape, interpolation=interpolation, sampling=options.sampling
        )
    return picture
