"""Infers which rows of each input make a row of the result, so that a graph can run a stencil in tiles."""

from collections.abc import Sequence

from .._core.row_tiling import MAX_HALO
from . import bounds as symbolic_bounds, ir
from .bounds import Bound, Interval, Linear
from .host import HostValues
from .ir import Access, Grid, Value
from .translation import Translation
from .uniformity import Uniformity

Halo = tuple[int, int]  # the rows above and below


def _row_halo(grid: Grid, accesses: Sequence[Access], values: HostValues) -> Halo | None:
    extents = dict(zip(grid.indices, values.of(grid.extents)))

    def interval_of(atom: Value) -> Interval:
        return (0, extents[atom] - 1) if atom in extents else (values[atom], values[atom])

    def least(bound: Bound) -> int:
        return symbolic_bounds.least(bound, interval_of)

    row, above, below = Linear.of(grid.indices[0]), 0, 0
    for access in accesses:
        if access.is_flat:
            continue
        if grid.is_flat or len(grid.indices) < 2 or len(access.array.shape) not in (2, 3):
            return None
        bounds = access.indices[0].bounds
        if max(least(bounds.lower), bounds.low) < 0:  # It would count from the last row.
            return None
        above = max(above, -least(symbolic_bounds.subtract(bounds.lower, row)))
        below = max(below, -least(symbolic_bounds.subtract(row, bounds.upper)))
    return (above, below) if max(above, below) <= MAX_HALO else None


def infer_halos(translation: Translation, values: HostValues) -> dict[int, Halo] | None:
    """Returns the halo of each input that is read by rows, by its position, or None if the results cannot be tiled."""
    if len(translation.phases) != 1 or translation.temporaries or not translation.phases[0].grid.indices:
        return None
    phase, halos = translation.phases[0], {}
    grid, outputs = phase.grid, [array for array in phase.arrays if array.kind == "output"]
    uniformity = Uniformity(grid.interior or (), grid.indices[-1])
    for array in phase.arrays:
        accesses = [access for access in ir.accesses(grid.body) if access.array is array]
        # A vector that ran down the rows would read beyond a tile.
        inner = [each for each in ir.accesses(grid.interior or ()) if each.array is array and not each.is_flat]
        stays_in_row = all(each.indices and uniformity.stride(each.indices[0].value) == 0 for each in inner)
        is_as_tall = bool(outputs and array.shape) and array.shape[0] is outputs[0].shape[0]
        halo = _row_halo(grid, accesses, values) if stays_in_row and is_as_tall else None
        if array.kind == "output":
            covers_rows = grid.is_flat or grid.extents[0] is array.shape[0]
            if halo != (0, 0) or not covers_rows or any(each.action not in ("load", "store") for each in accesses):
                return None
        elif array.kind == "input" and halo:
            halos[array.position] = halo
    return halos if outputs else None
