"""Applies one operator, with fixed options, to files."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core.declaration import Declaration
from .._core.operator import Operator
from .._operators.color.convert import convert_color
from . import array_files
from .failure import CommandFailed, tell
from .images import writing
from .images.operating import as_float32, has_wide_samples, move_as_bytes, run_on_picture
from .images.picture import Picture
from .outputs import Outputs

Arguments = dict[str, Any]  # by parameter name. An array is a `Picture`, or a list of them


def _map_pictures(arguments: Arguments, change: Callable[[Picture], Any]) -> Arguments:
    def apply(value: Any) -> Any:
        if isinstance(value, list) and value and isinstance(value[0], Picture):
            return [change(each) for each in value]
        return change(value) if isinstance(value, Picture) else value

    return {name: apply(value) for name, value in arguments.items()}


def _as_arrays(arguments: Arguments) -> dict[str, Any]:
    return _map_pictures(arguments, lambda picture: picture.pixels)


def _expand_grey_and_alpha(picture: Picture) -> Picture:
    if not (picture.has_alpha and picture.pixels.shape[2] == 2):
        return picture
    return picture.with_pixels(picture.pixels[..., [0, 0, 0, 1]])


def _float32_stand_in(picture: Picture) -> Picture:
    """Gives a picture of wide samples the type that `as_float32` would, without converting anything."""
    if not has_wide_samples(picture):
        return picture
    return picture._replace(pixels=np.broadcast_to(np.float32(0), picture.pixels.shape))


def _can_become_grey(picture: Picture) -> bool:
    pixels = picture.pixels
    is_color = pixels.shape[2:] in ((3,), (4,)) and pixels.dtype.name in ("uint8", "uint16", "float32")
    return is_color or picture.has_alpha


def _first_channel(picture: Picture) -> Picture:
    return picture.with_pixels(picture.pixels[..., 0]) if _can_become_grey(picture) else picture


class FileJob:
    """Reads files, fits them to what the operator takes, runs it, and writes its results."""

    def __init__(self, operator: Operator, options: Arguments, outputs: Outputs) -> None:
        self._operator, self._options, self._outputs = operator, options, outputs
        self._first = next(iter(operator.schema.array_names), None)
        self._has_noted_grey = False

    def run(self, sources: Sequence[str], destination: str) -> None:
        if self._first is None:
            self._run_once(self._options, None, destination)
        elif self._operator.schema.takes_list(self._first):
            pictures = [array_files.read(path) for path in sources]
            self._run_once(self._options | {self._first: pictures}, pictures[0], destination)
        else:
            frames = array_files.read_frames(sources[0], destination)
            if not self._run_on_frames(frames, destination):
                if len(frames) > 1:
                    tell(f"note: {sources[0]} has {len(frames)} frames; only the first is used")
                self._run_once(self._options | {self._first: frames[0]}, frames[0], destination)

    def _run_on_frames(self, frames: Sequence[Picture], destination: str) -> bool:
        """Turns each frame into a frame of the output. Returns False if the operator has several results."""
        results = []
        for frame in frames:
            arguments = self._options | {str(self._first): frame}
            result = self._move_any_type(arguments, destination)
            if result is None:
                arguments = self._fit(arguments)
                if len(self._declare(arguments, frame, destination).outputs) > 1:
                    return False
                result = self._compute(arguments, destination)
            results.append(result)
        if array_files.is_image(destination):
            writing.write(self._outputs, destination, results)
        else:
            array_files.write(self._outputs, destination, {"result": results[0].pixels}, frames[0])
        return True

    def _compute(self, arguments: Arguments, destination: str) -> Picture:
        options = dict(arguments)
        picture: Picture = options.pop(str(self._first))
        if not array_files.is_image(destination):
            return picture._replace(pixels=self._operator(picture.pixels, **_as_arrays(options)))
        others = [value for value in options.values() if isinstance(value, Picture)]
        result = run_on_picture(self._operator, picture, _as_arrays(options), others)
        return result if result.palette else array_files.as_picture(result.pixels, result)

    def _run_once(self, arguments: Arguments, source: Picture | None, destination: str) -> None:
        arguments = self._fit(arguments)
        declaration = self._declare(arguments, source, destination)
        results = self._operator(**_as_arrays(arguments))
        array_files.write(self._outputs, destination, declaration.named_results(results), source)

    def _declare(self, arguments: Arguments, source: Picture | None, destination: str) -> Declaration:
        """Declares the call, and raises unless its results can be written."""
        given = {name: value for name, value in _as_arrays(arguments).items() if name != "target"}
        declaration = self._operator.schema.declare(given)
        array_files.check_results(destination, declaration.outputs)
        names = declaration.results or [str(index) for index in range(len(declaration.outputs))]
        for path in array_files.paths_for(destination, names):
            array_files.claim(self._outputs, path, source.source.path if source and source.source else None)
        return declaration

    def _move_any_type(self, arguments: Arguments, destination: str) -> Picture | None:
        """Flips, turns or pads a picture whose sample type the operator does not take."""
        options = _as_arrays(arguments)
        if self._operator.validate(**options):
            return None
        del options[str(self._first)]
        return move_as_bytes(self._operator, arguments[str(self._first)], options)

    def _accepts(self, arguments: Arguments) -> bool:
        return bool(self._operator.validate(**_as_arrays(arguments)))

    def _fit(self, arguments: Arguments) -> Arguments:
        """Returns arguments that the operator accepts, changing as little as will do."""
        if self._accepts(arguments):
            return arguments
        if self._accepts(expanded := _map_pictures(arguments, _expand_grey_and_alpha)):
            return expanded
        if self._accepts(_map_pictures(arguments, _float32_stand_in)):
            return _map_pictures(arguments, as_float32)
        status = self._operator.validate(**_as_arrays(arguments))
        if not (grey_status := self._operator.validate(**_as_arrays(_map_pictures(arguments, _first_channel)))):
            raise CommandFailed((grey_status if "one channel" in status.reason else status).reason)
        if not self._has_noted_grey:
            tell(f"note: {self._operator.__name__} takes one channel, so colour was converted to grey")
        self._has_noted_grey = True
        return _map_pictures(arguments, self._to_grey)

    def _to_grey(self, picture: Picture) -> Picture:
        if not _can_become_grey(picture) or picture.pixels.shape[2] == 2:
            return _first_channel(picture)
        source_format = "rgba" if picture.pixels.shape[2] == 4 else "rgb"
        pixels: np.ndarray = convert_color(picture.pixels, source_format, "gray", target=self._options["target"])
        return picture.with_pixels(pixels)
