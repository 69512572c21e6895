"""The operator `clahe`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.declaration import Declaration, Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.statistics import clahe as cpu
from ..common.example_data import image_shapes, random_scene
from ..common.image import ImageShape, kernel_image, pixel_defines, pixel_grid, round_to_dtype
from ..common.launches import group_for, launch_groups
from ..elementwise.select import fill_with

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

MAX_TILES = 256  # on each axis

_COUNT_NS_PER_PIXEL = 0.5
_TABLE_NS = 500
_BLEND_NS_PER_PIXEL = 1
_ROWS_PER_GROUP = 16  # on OpenCL
_OPERATIONS_PER_PIXEL = 60
_OPERATIONS_PER_TABLE = 256 * 40


@symbolic.per_call
def _tiling(height: int, width: int, rows: int, columns: int, clip_limit: float) -> cpu.Tiling:
    """Returns OpenCV's tiles. Unless both sides divide evenly, each tile is a pixel larger than the quotient."""
    spare = 1 if height % rows or width % columns else 0
    tile_height, tile_width = max(height // rows + spare, 1), max(width // columns + spare, 1)
    area = tile_height * tile_width
    limit = min(max(int(clip_limit * area / 256), 1), area) if clip_limit else area
    y_scale, x_scale, level_scale = (
        float(np.float32(a) / np.float32(b)) for a, b in ((1, tile_height), (1, tile_width), (255, area))
    )
    return cpu.Tiling(rows, columns, tile_height, tile_width, y_scale, x_scale, limit, level_scale)


class Clahe(Declaration):
    """Equalises the histogram of each tile of an image, with limited contrast, and blends between the tiles.

    src: uint8, with one channel.
    clip_limit: how many times its even share a level may keep of a tile's pixels. 0 is no limit.
    tiles: one number or `(rows, columns)`, up to 256.

    >>> clahe(np.uint8([[50, 51, 200, 202]]), 0, (1, 2))
    array([[128, 255, 192, 255]], dtype=uint8)
    """

    name = "clahe"
    strided = True

    def __init__(self, src: Spec, clip_limit: float = 40.0, tiles: int | Sequence[int] = 8) -> None:
        self.source = source = ImageShape.of_gray("src", src)
        rows, columns = checks.integers("tiles", tiles, 1, MAX_TILES, 2)
        clip_limit = checks.finite_number("clip_limit", clip_limit, 0)
        self.tiling = _tiling(source.height, source.width, rows, columns, clip_limit)
        self.tables = Spec((source.batch, rows, columns, 256), "uint8")
        self.output = src

    def _table(self, tile: np.ndarray) -> np.ndarray:
        counts = np.bincount(tile.ravel(), minlength=256)
        kept = np.minimum(counts, self.tiling.limit)
        share, rest = divmod(int((counts - kept).sum()), 256)
        kept[np.arange(rest) * (256 // max(rest, 1))] += 1
        levels = (kept + share).cumsum().astype(np.float32) * self.tiling.level_scale
        return round_to_dtype(levels, np.dtype(np.uint8))

    def reference(self, src: np.ndarray) -> np.ndarray:
        rows, columns, tile_height, tile_width, y_scale, x_scale, *_ = self.tiling
        batch, height, width = self.source[1:4]
        images = src.reshape(batch, height, width)
        padded = np.pad(
            images, ((0, 0), (0, rows * tile_height - height), (0, columns * tile_width - width)), "reflect"
        )
        tiles = padded.reshape(batch, rows, tile_height, columns, tile_width).swapaxes(2, 3)
        tables = np.array([self._table(tile) for tile in tiles.reshape(-1, tile_height, tile_width)], np.float32)
        cell_y, down = cpu.locate_cell(np.arange(height)[:, None], y_scale, rows)
        cell_x, across = cpu.locate_cell(np.arange(width), x_scale, columns)

        def level(below: int, right: int) -> np.ndarray:
            row, column = np.clip(cell_y - 1 + below, 0, rows - 1), np.clip(cell_x - 1 + right, 0, columns - 1)
            levels: np.ndarray = tables[(np.arange(batch)[:, None, None] * rows + row) * columns + column, images]
            return levels

        top, bottom = (level(below, 0) * (1 - across) + level(below, 1) * across for below in range(2))
        return round_to_dtype(top * (1 - down) + bottom * down, src.dtype).reshape(src.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        image, tables, tiling = kernel_image(build, src), build.temporary(self.tables), self.tiling
        kernel = build.kernel("count_into_clahe_table", cpu.make_tables, (1, cpu.COPIES))
        ns_per_tile = _TABLE_NS + tiling.height * tiling.width * _COUNT_NS_PER_PIXEL
        counts = build.scratch(cpu.COPIES * cpu.PITCH, "int32")
        build.run(kernel, self.source.batch * tiling.rows * tiling.columns, ns_per_tile, image, tiling, counts, tables)

        lanes = build.variant.lanes
        kernel = build.kernel("clahe_blend", cpu.blend_kernel(lanes), (1, 2 * lanes))
        cells = build.scratch((tiling.columns + 1) * 256, "int32")
        rows, ns_per_row = self.source.batch * image.height, image.width * _BLEND_NS_PER_PIXEL
        build.run(kernel, rows, ns_per_row, image, kernel_image(build, out), tiling, tables, cells)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        image, tiling, batch = kernel_image(build, src), self.tiling, self.source.batch
        counts, tables = build.temporary(Spec(self.tables.shape, "int32")), build.temporary(self.tables)
        fill_with(build, counts, 0)
        count, make_tables, blend = (
            build.kernel("statistics/clahe.cl", f"clahe_{name}", pixel_defines("uint8"))
            for name in ("count", "tables", "blend")
        )
        group = min(group_for(build, kernel, src.size) for kernel in (count, make_tables))
        tiles, bands = tiling.rows * tiling.columns, -(-tiling.height // _ROWS_PER_GROUP)
        operations = _OPERATIONS_PER_PIXEL * _ROWS_PER_GROUP * tiling.width
        launch_groups(build, count, (group, tiles * bands, batch), operations, image, tiling, bands, counts)
        launch_groups(build, make_tables, (group, tiles, batch), _OPERATIONS_PER_TABLE, tiling, counts, tables)
        build.launch(blend, pixel_grid(image), _OPERATIONS_PER_PIXEL, image, kernel_image(build, out), tiling, tables)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for clip_limit, tiles, shape in zip((40.0, 2.0, 9.5, 0, 30, 4), (2, 8, (1, 3), 3, (2, 7), 4), image_shapes(1)):
            yield Example(random_scene(rng, shape), clip_limit, tiles)
        yield Example(random_scene(rng, (40, 70)), 3.0, 1)


clahe = Operator(Clahe)
