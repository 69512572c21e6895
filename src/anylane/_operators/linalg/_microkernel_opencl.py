"""The tiles of kernels/linalg/microkernel.cl, and which of them suits a product on a device."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import OpenCLBuilder


_LEAST_PART = 32  # steps of k
_PARTS = (2, 3, 4, 6, 8, 12, 16, 24, 32)
_LAUNCH = 6  # times the latency of memory


class Tile(NamedTuple):
    across: int  # work-items
    down: int
    item_rows: int
    item_columns: int
    depth: int
    parts: int = 1  # into which k is cut, each for a work-group of its own

    @property
    def rows(self) -> int:
        return self.down * self.item_rows

    @property
    def columns(self) -> int:
        return self.across * self.item_columns

    @property
    def local_bytes(self) -> int:
        return 8 * self.depth * (self.rows + self.columns + 8)

    def defines(self) -> dict[str, str | int]:
        return {"ITEM_ROWS": self.item_rows, "ITEM_COLUMNS": self.item_columns, "DEPTH": self.depth}

    def grid(self, m: int, n: int, batch: int) -> tuple[int, int, int]:
        return -(-n // self.columns) * self.across, -(-m // self.rows) * self.down, batch * self.parts

    def part_depth(self, k: int) -> int:
        return -(-k // (self.parts * self.depth)) * self.depth


# What the tuner tries besides the family's own.
_OTHERS = [
    Tile(*shape, depth)
    for shape, depths in {
        (16, 16, 8, 8): (8, 16),
        (16, 8, 16, 8): (8, 16),
        (8, 16, 8, 8): (8, 16),
        (16, 8, 8, 8): (8, 16),
        (8, 8, 8, 8): (8, 16),
        (16, 16, 8, 4): (16,),
        (16, 8, 8, 4): (16,),
        (16, 16, 4, 4): (16, 32),
        (16, 8, 4, 4): (16, 32),
        (8, 16, 4, 4): (16,),
        (16, 4, 4, 4): (16, 32),
        (8, 8, 4, 4): (16, 32),
    }.items()
    for depth in depths
]
_LAST_RESORTS = [Tile(8, 8, 4, 4, 8), Tile(8, 1, 4, 4, 4), Tile(1, 1, 4, 4, 4)]


def _estimate_cycles(build: OpenCLBuilder, tile: Tile, m: int, n: int, k: int, batch: int) -> float:
    """Roughly, on the busiest compute unit."""
    family, units = build.device.family, build.device.info.compute_units
    groups = math.ceil(-(-m // tile.rows) * -(-n // tile.columns) * batch * tile.parts / units)
    rate = family.lanes / (1 + 2 / tile.item_rows + 2 / tile.item_columns)  # the rest goes to local memory
    stage = max(groups * tile.rows * tile.columns * tile.depth / rate, family.latency)
    gathering = _LAUNCH * (family.latency + 100) + tile.parts * m * n * batch / units / 2
    return (tile.part_depth(k) / tile.depth + 2) * stage + gathering * (tile.parts > 1)


def candidate_tiles(build: OpenCLBuilder, m: int, n: int, k: int, batch: int, may_split: bool) -> list[Tile]:
    """The family's likeliest first, then the others by their estimate, and at the end those for small limits."""

    def variants(tiles: list[Tile]) -> Iterator[Tile]:
        for tile in (each for each in tiles if each.local_bytes <= build.device.local_bytes and build.allows(each[:2])):
            yield tile
            is_few = -(-m // tile.rows) * -(-n // tile.columns) * batch < 4 * build.device.info.compute_units
            for parts in _PARTS if may_split and is_few else ():
                if (split := tile._replace(parts=parts)).part_depth(k) * (parts - 1) < k >= parts * _LEAST_PART:
                    yield split

    def ranked(tiles: list[Tile]) -> list[Tile]:
        return sorted(variants(tiles), key=lambda tile: _estimate_cycles(build, tile, m, n, k, batch))

    own = [Tile(*each) for each in build.device.family.tiles]
    return list(dict.fromkeys([*ranked(own)[:1], *ranked(own + _OTHERS), *_LAST_RESORTS]))
