"""From files to a model's inputs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

import anylane as al

from . import array_files
from .failure import CommandFailed, tell
from .images import reading
from .images.picture import check_size

_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def paired(inputs: Sequence[Any], arguments: Sequence[str]) -> list[dict[str, str]]:
    """For each run, the file of each input."""
    names, runs = [each.name for each in inputs], []
    for group in [[each] for each in arguments] if len(names) == 1 else [list(arguments)]:
        named = [(name, path) for name, _, path in (each.partition("=") for each in group) if path and name in names]
        plain = [each for each in group if each not in (f"{name}={path}" for name, path in named)]
        runs.append(dict(named) | dict(zip([name for name in names if name not in dict(named)], plain)))
        if len(group) != len(names) or len(runs[-1]) != len(names):
            raise CommandFailed(f"expected one file for each of the model's inputs {names}, got {list(group)}")
    return runs


def _statistics(name: str, options: Any, channels: int) -> np.ndarray:
    """Returns --mean or --std in the model's order of channels, which is also the order that the user gives."""
    default = _IMAGENET[name][:: -1 if options.bgr else 1] if channels == 3 else [float(name == "std")]
    values = getattr(options, name) or default
    if len(values) not in (1, channels) or (name == "std" and 0 in values):
        raise CommandFailed(f"--{name}: expected 1 or {channels} numbers{', none 0' * (name == 'std')}, got {values}")
    return np.resize(np.array(values, np.float32), channels)


def _covering(pixels: np.ndarray, height: int, width: int, options: Any) -> np.ndarray:
    if options.zoom < 1:
        raise CommandFailed(f"--zoom: expected at least 1, got {options.zoom:g}")
    scale = max(height / pixels.shape[0], width / pixels.shape[1]) * options.zoom
    rows, columns = (min(max(round(side / scale), 1), own) for side, own in zip((height, width), pixels.shape))
    top, left = (pixels.shape[0] - rows) // 2, (pixels.shape[1] - columns) // 2
    interpolation: Literal["area", "bilinear"] = "area" if scale < 1 else "bilinear"
    return al.resize(pixels[top : top + rows, left : left + columns], (height, width), interpolation=interpolation)


def _channel_axis(path: str, port: Any) -> int:
    """Returns which of an input's last three axes has a picture's channels."""
    axis = next((axis for axis in (0, 2) if len(port.shape) in (3, 4) and port.shape[axis - 3] in (1, 3)), None)
    if axis is None or port.type not in ("tensor(float)", "tensor(uint8)"):
        raise CommandFailed(f"{path}: the input {port.name!r} is {port.type} of shape {port.shape}, so use a .npy file")
    return axis


def from_pixels(path: str, pixels: np.ndarray, port: Any, options: Any, note: Callable[[str], None]) -> np.ndarray:
    """Returns the picture from the file at `path` as a model's input."""
    shape, channel_axis = port.shape[-3:], _channel_axis(path, port)
    pixels, channels = np.atleast_3d(pixels), shape.pop(channel_axis)
    if pixels.dtype == np.uint16:
        pixels = al.convert_depth(pixels, "uint8", scale=1 / 257)
    elif pixels.dtype != np.uint8:
        raise CommandFailed(f"{path}: expected 8 or 16 bits a channel, so save it as a .npy file of the input's shape")
    pixels = pixels[..., : 1 if pixels.shape[2] < 3 else 3]  # without alpha
    free = options.size[::-1] if options.size else pixels.shape
    height, width = (side if isinstance(side, int) else other for side, other in zip(shape, free))
    if options.size and options.size != (width, height):
        raise CommandFailed(f"--size: the model takes {width}x{height}")
    check_size(path, height, width)
    pixels = _covering(pixels, height, width, options)
    if pixels.shape[2] > channels:
        pixels = np.atleast_3d(al.convert_color(pixels, "rgb", "gray"))
    planes = np.broadcast_to(pixels, (1, height, width, channels))[..., :: -1 if options.bgr else 1].transpose(
        0, 3, 1, 2
    )
    if port.type == "tensor(float)":
        mean, std = (_statistics(name, options, channels) for name in ("mean", "std"))
        if not (options.mean and options.std):
            order = "grey" if channels == 1 else "BGR" if options.bgr else "RGB"
            shown_mean, shown_std = (" ".join(f"{value:g}" for value in values) for values in (mean, std))
            note(f"note: assuming that the model takes {order} from 0 to 1, with --mean {shown_mean} --std {shown_std}")
        planes = al.normalize_planar_yuv(planes, mean * 255, std * 255)
    batch: np.ndarray = planes if channel_axis == 0 else planes.transpose(0, 2, 3, 1)
    return batch if len(port.shape) == 4 else batch[0]


class InputReader:
    """Reads files as a model's inputs, and says once what it had to assume."""

    def __init__(self, options: Any) -> None:
        self._options, self._note_once = options, functools.cache(tell)

    def read(self, path: str, port: Any) -> np.ndarray:
        if path.lower().endswith(".npy"):
            return array_files.read(path).pixels
        _channel_axis(path, port)  # An input that takes no picture is reported before the file is read.
        with al.use(al.current_target() if self._options.target in (None, "auto") else self._options.target):
            return from_pixels(path, reading.read(path).pixels, port, self._options, self._note_once)
