"""Arrays in files of any kind: images, NumPy's own, and JSON."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._files import replacing
from .._runtimes.spec import Spec, describe
from . import image_files
from .failure import CommandFailed, reason, tell
from .image_files import Picture

_DATA = (".npy", ".npz", ".json")
_LARGEST_JSON = 2**24  # numbers


def _extension(path: str) -> str:
    return ".json" if path == "-" else os.path.splitext(path)[1].lower()


def read_npy(path: str) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # never unpickles, and allocates nothing on a header's word
    except Exception as error:
        raise CommandFailed(f"cannot read {path} as a .npy file: {reason(error)}") from None
    if array.dtype.kind not in "biuf":
        raise CommandFailed(f"{path}: expected numbers, got {array.dtype}")
    return np.asarray(array)


def read(path: str) -> Picture:
    return Picture(np.array(read_npy(path))) if _extension(path) == ".npy" else image_files.read(path)


def check_destination(path: str) -> None:
    """Called before the work, so that a mistake costs no time."""
    if _extension(path) not in _DATA:
        image_files.check_destination(path)
    elif path != "-":
        image_files.check_writable(path)


def check_results(path: str, specs: Sequence[Spec]) -> None:
    if _extension(path) == ".json" and sum(spec.size for spec in specs) > _LARGEST_JSON:
        raise CommandFailed(f"cannot write {path}: JSON takes at most 2**24 numbers, so use .npy or .npz")
    for spec in () if _extension(path) in _DATA else specs:
        wide = spec.dtype.name not in ("uint8", "uint16", "bool")
        if spec.ndim not in (2, 3) or not spec.size or spec.shape[2:] > (4,) or (wide and spec.shape[2:] > (1,)):
            raise CommandFailed(f"cannot write {describe(spec)} to {path} as an image: use .npz or .json")
        if wide and _extension(path) not in (".tif", ".tiff"):
            raise CommandFailed(f"cannot write {spec.dtype} to {path}: use .tif, .npy or .npz")
        image_files.check_size(path, *spec.shape[:2])


def _plain(array: np.ndarray) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    return np.ma.masked_invalid(array).tolist()


def _as_picture(path: str, array: np.ndarray, source: Picture | None) -> Picture:
    pixels = array[..., 0] if array.shape[2:] == (1,) else array
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    elif pixels.dtype.name not in ("uint8", "uint16", "float32"):
        if (pixels.astype(np.float32) != pixels).any():
            raise CommandFailed(f"cannot write {path}: TIFF's float32 would round these values, so use .npy")
        pixels = pixels.astype(np.float32)
    alike = source is not None and source.pixels.shape[2:] == pixels.shape[2:]
    return source._replace(pixels=pixels) if source and alike else Picture(pixels)


def write(path: str, results: dict[str, np.ndarray], source: Picture | None) -> None:
    """Where a file holds one array, several results each get their name before the extension."""
    (stem, suffix), kind = os.path.splitext(path), _extension(path)
    if kind not in (".npz", ".json") and len(results) > 1:
        paths = {f"{stem}.{name}{suffix}": {name: array} for name, array in results.items()}
        for each in paths.items():
            write(*each, source)
        tell(f"note: wrote {', '.join(paths)}")
        return
    first = next(iter(results.values()))
    if kind not in _DATA:
        image_files.write(path, _as_picture(path, first, source))
        return
    text = json.dumps({name: _plain(array) for name, array in results.items()}) if kind == ".json" else ""
    if path == "-":
        print(text)
        return
    try:
        with replacing(path) as file:
            if kind == ".json":
                file.write(text.encode() + b"\n")
            elif kind == ".npz":
                arrays: dict[str, Any] = results
                np.savez(file, **arrays)
            else:
                np.save(file, first)
    except OSError as error:
        raise CommandFailed(f"cannot write {path}: {reason(error)}") from None


def write_outputs(path: str, outputs: dict[str, np.ndarray]) -> None:
    """A model chooses these names, so they are made fit for a file's."""
    check_results(path, [Spec(each.shape, each.dtype) for each in outputs.values()])
    names = [re.sub(r"[^\w.-]", "_", name)[:100] for name in outputs]
    is_usable = len({name.lower() for name in names}) == len(names) and not {"file", "allow_pickle"} & set(names)
    write(path, dict(zip(names if is_usable else map(str, range(len(names))), outputs.values())), None)
