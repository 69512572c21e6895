"""The tiles of kernels/linalg/microkernel.cl, and which of them suits a matrix product on a device."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..._base import symbolic

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import OpenCLBuilder

_K_SPLITS = (2, 3, 4, 6, 8, 12, 16, 24, 32)
_MIN_K_PER_SPLIT = 32
_MIN_GROUPS_PER_UNIT = 4  # with fewer work-groups for each compute unit, split-K is worth trying
_LAUNCH_LATENCIES = 6  # a launch takes about this many times the latency of memory
_PIPELINE_STAGES = 2  # to fill the pipeline, and to store the sums


class Tile(NamedTuple):
    """The part of a product that one work-group computes. Tuning files store these fields, in this order."""

    group_x: int
    group_y: int
    mr: int  # the rows and columns of one work item
    nr: int
    kc: int  # steps of K in one stage
    k_splits: int = 1  # each has a work-group of its own

    @property
    def mc(self) -> int:
        return self.group_y * self.mr

    @property
    def nc(self) -> int:
        return self.group_x * self.nr

    @property
    def local_bytes(self) -> int:
        """The size of two stages of floats, in which each step of A and of B is padded by a float4."""
        return 2 * 4 * self.kc * (self.mc + 4 + self.nc + 4)

    def defines(self) -> dict[str, str | int]:
        return {"ITEM_ROWS": self.mr, "ITEM_COLUMNS": self.nr, "DEPTH": self.kc}

    def tile_count(self, m: int, n: int) -> int:
        """Returns how many tiles cover one product."""
        return math.ceil(m / self.mc) * math.ceil(n / self.nc)

    def grid(self, m: int, n: int, batch: int) -> tuple[int, int, int]:
        return math.ceil(n / self.nc) * self.group_x, math.ceil(m / self.mc) * self.group_y, batch * self.k_splits

    def k_per_split(self, k: int) -> int:
        return math.ceil(k / (self.k_splits * self.kc)) * self.kc


# The tuner tries these besides the device family's own.
_OTHER_TILES = [
    Tile(*shape, kc)
    for shape, kc_choices in {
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
    for kc in kc_choices
]
_FALLBACK_TILES = [Tile(8, 8, 4, 4, 8), Tile(8, 1, 4, 4, 4), Tile(1, 1, 4, 4, 4)]


def flags_key(flags: Mapping[str, bool]) -> str:
    """Returns a kernel's flags as a string of 0s and 1s, for the id of a tuned configuration."""
    return "".join(str(int(flag)) for flag in flags.values())


class _Product(NamedTuple):
    m: int
    n: int
    k: int
    batch: int
    may_split_k: bool


class _Planner:
    """Ranks tiles for one device."""

    def __init__(self, build: OpenCLBuilder) -> None:
        def usable(tiles: Iterable[Tile]) -> list[Tile]:
            return [tile for tile in tiles if tile.local_bytes <= build.device.local_bytes and build.allows(tile[:2])]

        self._family, self._units = build.device.family, build.device.info.compute_units
        self.family_tiles = usable(Tile(*fields) for fields in self._family.tiles)
        self.all_tiles = self.family_tiles + usable(_OTHER_TILES)

    def _estimate_cycles(self, tile: Tile, product: _Product) -> float:
        """Returns roughly how long the busiest compute unit takes."""
        family, units, (m, n, k, batch, _) = self._family, self._units, product
        groups = math.ceil(tile.tile_count(m, n) * batch * tile.k_splits / units)
        fmas_per_cycle = family.lanes / (1 + 2 / tile.mr + 2 / tile.nr)  # The other cycles read local memory.
        stage_cycles = max(groups * tile.mc * tile.nc * tile.kc / fmas_per_cycle, family.latency)
        cycles: float = (tile.k_per_split(k) / tile.kc + _PIPELINE_STAGES) * stage_cycles
        if tile.k_splits > 1:
            launch_cycles = _LAUNCH_LATENCIES * (family.latency + 100)
            reduction_cycles = tile.k_splits * m * n * batch / units / 2
            cycles += launch_cycles + reduction_cycles
        return cycles

    def ranked(self, tiles: Sequence[Tile], product: _Product) -> list[Tile]:
        """Returns the tiles, and their splits along K where those are worth trying, with the fastest first."""
        candidates = []
        for tile in tiles:
            candidates.append(tile)
            groups = tile.tile_count(product.m, product.n) * product.batch
            if product.may_split_k and groups < _MIN_GROUPS_PER_UNIT * self._units:
                candidates += _split_k(tile, product.k)
        return sorted(candidates, key=lambda tile: self._estimate_cycles(tile, product))

    def best(self, product: _Product) -> tuple[Tile, ...]:
        return tuple(self.ranked(self.family_tiles, product)[:1])

    def candidates(self, product: _Product) -> tuple[Tile, ...]:
        return tuple(dict.fromkeys([*self.best(product), *self.ranked(self.all_tiles, product), *_FALLBACK_TILES]))


def candidate_tiles(build: OpenCLBuilder, m: int, n: int, k: int, batch: int, may_split_k: bool) -> list[Tile]:
    """Returns the device family's best tile, then all tiles by their estimates, then those for small devices."""
    planner, product = _Planner(build), _Product(m, n, k, batch, may_split_k)
    # A trace guards only the best. The order of the others counts only if the device refuses that one.
    best = symbolic.pin(symbolic.per_call(planner.best)(product))
    return list(dict.fromkeys([*best, *planner.candidates(symbolic.hint(product))]))


def _split_k(tile: Tile, k: int) -> Iterator[Tile]:
    """Yields the tile with each number of splits that leaves none of them short or empty."""
    for splits in _K_SPLITS:
        split = tile._replace(k_splits=splits)
        if k >= splits * _MIN_K_PER_SPLIT and split.k_per_split(k) * (splits - 1) < k:
            yield split
