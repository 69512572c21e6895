"""Tests what a declaration's `border` promises: it reads no further, and it is the same everywhere in an image."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.checks import BadArgument
from .._core.declaration import Declaration
from .._core.row_tiling import image_height, is_one_image, row_axis
from .._runtimes.spec import Spec
from ..cpu_variants.variants import VARIANTS
from . import overruns, probing

_TILES = 3


def _part(array: np.ndarray, axis: int, span: range) -> np.ndarray:
    """Returns a view of some of an image's rows, for an `axis` of 0, or of its columns."""
    return array[(slice(None),) * (row_axis(array.ndim) + axis) + (slice(span.start, span.stop),)]


def _difference_in(
    span: range, axis: int, parts: Sequence[np.ndarray], whole: Sequence[np.ndarray], tolerance: Any
) -> probing.Fault | None:
    """Compares parts of the results with the whole ones, in whose coordinates it reports."""
    patched = [result.copy() for result in whole]
    for result, part in zip(patched, parts):
        _part(result, axis, span)[...] = part
    return probing.difference(patched, whole, tolerance)


def _find_far_read(
    declaration: Declaration, target: str, inputs: Sequence[Any], whole: Sequence[np.ndarray], tolerance: Any
) -> str | None:
    """Shuffles what lies beyond the border on each side of the middle in turn, which must leave the middle as it is."""
    rng, images = np.random.default_rng(0), [each for each in (*inputs, *whole) if each is not None]
    for number, (side, reach) in enumerate(declaration.border._asdict().items()):
        axis, is_after = divmod(number, 2)
        size, *other_sizes = {image.shape[row_axis(image.ndim) + axis] for image in images}
        middle = range(size // 2, size // 2 + 1)
        beyond = range(middle.stop + reach, size) if is_after else range(middle.start - reach)
        if other_sizes or reach < 0 or not beyond:
            continue
        changed = [None if array is None else array.copy() for array in inputs]
        for array in changed:
            if array is not None:  # Its own pixels are data that the operator is known to take.
                pixels = array.reshape(-1, *array.shape[row_axis(array.ndim) + 2 :])
                _part(array, axis, beyond)[...] = _part(rng.permutation(pixels).reshape(array.shape), axis, beyond)
        parts = [_part(result, axis, middle) for result in probing.run(declaration, target, changed).results]
        if fault := _difference_in(middle, axis, parts, whole, tolerance):
            return f"it reads beyond {side}={reach}. When the pixels there change, {fault.text}"
    return None


def _find_wrong_tile(
    declaration: Declaration, target: str, inputs: Sequence[Any], whole: Sequence[np.ndarray], tolerance: Any
) -> str | None:
    """Makes the result a few rows at a time, as a graph would."""
    tiler = declaration.row_tiler([None if array is None else Spec(array.shape, array.dtype) for array in inputs])
    if tiler is None:
        return None
    cuts = sorted({image_height(whole[0]) * index // _TILES for index in range(_TILES + 1)})
    for rows in itertools.starmap(range, itertools.pairwise(cuts)):
        try:
            tile = tiler(rows)
        except BadArgument:  # The operator may need more rows than this small tile has.
            continue
        cropped = [a if a is None or read is None else _part(a, 0, read) for a, read in zip(inputs, tile.reads)]
        subject = f"in a tile of rows {rows.start} to {rows.stop - 1}, as a graph would run it"
        if overrun := overruns.find_overrun(tile.declaration, target, cropped):
            return f"{subject}, {overrun}"
        results = probing.run(tile.declaration, target, cropped).results
        parts = [_part(result, 0, tile.rows or range(len(rows))) for result in results]
        if fault := _difference_in(rows, 0, parts, whole, tolerance):
            return f"{subject}, {fault.text}"
    return None


def find_broken_promise(
    declaration: Declaration, target: str, inputs: Sequence[Any], whole: Sequence[np.ndarray]
) -> str | None:
    """Describes how an operator breaks the promise of its `border`, given its results on this target."""
    # An operator with a tiler of its own means something else by its border.
    is_stencil = declaration.border is not Declaration.border and type(declaration).row_tiler is Declaration.row_tiler
    arrays = [each for each in (*inputs, *whole) if each is not None]
    if not is_stencil or not all(is_one_image(Spec(each.shape, each.dtype)) for each in arrays):
        return None
    trial = declaration, target, inputs, whole, 2 * np.asarray(declaration.tolerance(*inputs))
    return _find_far_read(*trial) or (_find_wrong_tile(*trial) if target in VARIANTS else None)
