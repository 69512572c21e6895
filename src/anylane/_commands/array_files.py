"""Arrays in files of any kind: images, NumPy's own, and JSON."""

import json
import math
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._runtimes.spec import Spec, describe
from .failure import CommandFailed, reason, tell
from .images import reading, writing
from .images.picture import Picture, check_size
from .outputs import Outputs

_DATA_EXTENSIONS = (".npy", ".npz", ".json")
_MAX_JSON_NUMBERS = 2**24
_MAX_IMAGE_CHANNELS = 4


def _extension(path: str) -> str:
    return ".json" if path == "-" else os.path.splitext(path)[1].lower()


def is_image(path: str) -> bool:
    return _extension(path) not in _DATA_EXTENSIONS


def list_items(shape: Sequence[int]) -> int:
    """Counts the items that `tolist` would make. An empty array can still become millions of empty lists."""
    return math.prod(max(size, 1) for size in shape)


def read_npy(path: str) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # never unpickles, and allocates nothing on a header's word
    except Exception as error:
        raise CommandFailed(f"cannot read {path} as a .npy file: {reason(error)}") from None
    if array.dtype.kind not in "biuf":
        raise CommandFailed(f"{path}: expected numbers, got {array.dtype}")
    return np.asarray(array)


def read_frames(path: str, destination: str | None) -> list[Picture]:
    """Reads an image or a .npy file. Frames after the first are read only if `destination` can hold them."""
    if _extension(path) == ".npy":
        return [Picture.from_npy(np.array(read_npy(path)), path)]
    return reading.read_frames(path, writing.format_of(destination) if destination and is_image(destination) else None)


def read(path: str) -> Picture:
    return read_frames(path, None)[0]


def claim(outputs: Outputs, path: str, source: str | None = None) -> None:
    """Raises unless `path` names a format, and may be written."""
    if is_image(path):
        writing.format_of(path)
    if path != "-":
        outputs.claim(path, source)


def check_results(path: str, specs: Sequence[Spec]) -> None:
    """Raises unless the format of `path` can hold arrays like these."""
    if _extension(path) == ".json" and sum(list_items(spec.shape) for spec in specs) > _MAX_JSON_NUMBERS:
        raise CommandFailed(f"cannot write {path}: JSON takes at most 2**24 numbers, so use .npy or .npz")
    for spec in specs if is_image(path) else ():
        if spec.ndim not in (2, 3) or not spec.size or spec.shape[2:] > (_MAX_IMAGE_CHANNELS,):
            raise CommandFailed(f"cannot write {describe(spec)} to {path} as an image: use .npz or .json")
        if spec.dtype.name not in ("uint8", "uint16", "bool") and writing.format_of(path) != "TIFF":
            raise CommandFailed(f"cannot write {spec.dtype} to {path}: use .tif, .npy or .npz")
        check_size(path, *spec.shape[:2])


def paths_for(path: str, names: Sequence[str]) -> list[str]:
    """Returns the files that results go to. Where a file holds one array, each name goes before the extension."""
    if len(names) == 1 or _extension(path) in (".npz", ".json"):
        return [path]
    stem, extension = os.path.splitext(path)
    return [f"{stem}.{name}{extension}" for name in names]


def as_picture(array: np.ndarray, source: Picture | None) -> Picture:
    """Prepares a result for an image file, with the metadata of its source."""
    pixels = array[..., 0] if array.shape[2:] == (1,) else array
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    picture = source.with_pixels(pixels) if source else Picture.from_array(pixels)
    return picture._replace(has_alpha=False) if pixels.dtype.kind == "i" else picture  # such as a derivative


def write(outputs: Outputs, path: str, results: dict[str, np.ndarray], source: Picture | None) -> None:
    source_path = source.source.path if source and source.source else None
    paths, first = paths_for(path, list(results)), next(iter(results.values()))
    if len(paths) > 1:
        for each in paths:  # so that one refusal does not leave half of the set
            outputs.claim(each)
        for each, (name, array) in zip(paths, results.items()):
            write(outputs, each, {name: array}, source)
        tell(f"note: wrote {', '.join(paths)}")
    elif is_image(path):
        writing.write(outputs, path, [as_picture(first, source)])
    elif path == "-":
        print(_to_json(results))
    else:
        with outputs.open(path, source_path) as file:
            if _extension(path) == ".json":
                file.write(_to_json(results).encode() + b"\n")
            elif _extension(path) == ".npz":
                arrays: dict[str, Any] = results
                np.savez(file, **arrays)
            else:
                np.save(file, first)


def _to_json(results: dict[str, np.ndarray]) -> str:
    """Encodes arrays as nested lists. JSON has no NaN or infinity, so they become null."""
    return json.dumps({name: np.ma.masked_invalid(array).tolist() for name, array in results.items()})


def write_model_outputs(outputs: Outputs, path: str, results: dict[str, np.ndarray]) -> None:
    """Writes a model's outputs. The model chooses their names, so those are first made fit for file names."""
    check_results(path, [Spec(each.shape, each.dtype) for each in results.values()])
    names = [re.sub(r"[^\w.-]", "_", name)[:100] for name in results]
    is_usable = len({name.lower() for name in names}) == len(names) and not {"file", "allow_pickle"} & set(names)
    write(outputs, path, dict(zip(names if is_usable else map(str, range(len(names))), results.values())), None)
