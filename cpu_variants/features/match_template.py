"""Template matching. Correlations are computed by FFT and then rounded to integers, which makes them exact.

The template is real, so one complex transform correlates two tiles at once: a work item is two tiles, one as the real
part and one as the imaginary part. The sums under the template are running sums over each tile, in integers.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import float32, float64, int32, uint16

from ..common.image import Image, row_of
from ..fft.radix2 import Tile, make_transforms
from ..simd.ops import (
    Buffer,
    Pointer,
    Vector,
    cast,
    load,
    load_first,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
    store_first,
    where,
)

SQDIFF, CCORR, CCOEFF = range(3)
_ROUNDER = 1.5 * 2.0**52  # Adding and then subtracting this rounds a float64 to an integer.


class Template(NamedTuple):
    image: Image
    spectra: Buffer  # One spectrum for each channel.
    sums: Buffer  # Each channel's sum, and its sum of squares.


class ScoreParams(NamedTuple):
    dst: Image
    method: int
    normed: int
    pitch: int  # Of the lines in the three scratch buffers below.
    correlations: Buffer  # The lines of two tiles.
    columns: Buffer  # Two lines for each channel: the column sums of values, and those of squares.
    totals: Buffer  # Three lines, which `sum_windows` writes.


def spectrum_size(height: int, width: int) -> int:
    return 2 * height * (width + 1)


def _subimage(image: Image, n: int, y: int, x: int, channel: int) -> Image:
    """Returns the part of one image below and to the right of a pixel, starting at one channel."""
    data = row_of(image, n, y) + (x * image.channels + channel)
    return Image(data, 0, image.stride, image.height - y, image.width - x, image.channels)


@functools.cache
def _make_transform_columns(lanes: int) -> Callable[[Image, Image, Tile, Pointer], None]:
    """Returns the first half of a 2-D transform, which writes to `runs`. Pixels outside the images count as 0."""
    V = lanes // 2
    STEP = lanes
    forward, _, scatter, _ = make_transforms(lanes)

    def fill(run: Pointer, image: Image, x: int, height: int) -> None:
        rows = min(image.height, height) * (x < image.width)
        first = image.data + x * image.channels
        vector_rows = rows if image.channels == 1 and x + V <= image.width else 0
        for y in range(vector_rows):
            prefetch(first, (y + 12) * image.stride)
            store(run, y * STEP, cast(cast(load(first, y * image.stride, V), int32), float64))
        for y in range(vector_rows, height):
            store(run, y * STEP, splat(0, float64, V))
            for k in range(min(V, image.width - x) if y < rows else 0):
                run[y * STEP + k] = first[y * image.stride + k * image.channels]

    def transform_columns(real: Image, imaginary: Image, tile: Tile, runs: Pointer) -> None:
        for x in range(0, tile.width, V):
            for part in range(2):
                fill(tile.run + part * V, imaginary if part else real, x, tile.height)
            forward(tile.run, tile.height, tile.roots)
            scatter(tile, runs, x)

    return transform_columns


@functools.cache
def template_kernel(lanes: int) -> Callable[..., None]:
    """Computes the template's spectrum and sums. A work item is one channel."""
    transform_columns = _make_transform_columns(lanes)
    forward = make_transforms(lanes).forward

    def prepare(begin: int, end: int, template: Template, tile: Tile) -> None:
        image = template.image
        for c in range(begin, end):
            plane, total, squares = _subimage(image, 0, 0, 0, c), 0, 0
            size = spectrum_size(tile.height, tile.width)
            runs = template.spectra + c * size
            transform_columns(plane, _subimage(image, 0, 0, image.width, 0), tile, runs)
            for offset in range(0, size, (tile.width + 1) * lanes):
                forward(runs + offset, tile.width, tile.roots)
            for y in range(image.height):
                for offset in range(y * image.stride, y * image.stride + image.width * image.channels, image.channels):
                    total = total + int(plane.data[offset])
                    squares = squares + int(plane.data[offset]) * int(plane.data[offset])
            template.sums[2 * c], template.sums[2 * c + 1] = total, squares

    return prepare


@functools.cache
def _make_score_tile(lanes: int) -> Callable[..., None]:
    """Returns a helper that turns one tile's correlations into scores."""
    VECTOR = 2 * lanes

    def add_row(row: Pointer, count: int, sign: int, columns: Pointer, squares: Pointer) -> None:
        for x in range(0, count, VECTOR):
            v = cast(load_first(row, x, count - x, VECTOR), uint16)
            store(columns, x, load(columns, x, VECTOR) + cast(v, int32) * sign)
            store(squares, x, load(squares, x, VECTOR) + cast(v * v, int32) * sign)

    def sum_windows(template: Template, params: ScoreParams, width: int) -> None:
        """Writes three totals for each window of a row, each summed over the channels.

        They are the window's sum of squares, its sum times the template's sum, and its sum squared.
        """
        channels = template.image.channels
        totals = params.totals
        pitch = params.pitch
        last_column = (template.image.width - 1) * channels
        for c in range(channels):
            columns, squares = params.columns + c, params.columns + (channels * pitch + c)
            total, energy, weight = 0, 0, template.sums[2 * c]
            for offset in range(0, last_column, channels):
                total, energy = total + columns[offset], energy + squares[offset]
            for x in range(width):
                total = total + columns[x * channels + last_column]
                energy = energy + squares[x * channels + last_column]
                if c:
                    totals[x] += energy
                    totals[pitch + x] += total * weight
                    totals[2 * pitch + x] += total * total
                else:
                    totals[x], totals[pitch + x], totals[2 * pitch + x] = energy, total * weight, total * total
                total, energy = total - columns[x * channels], energy - squares[x * channels]

    def combine_sums(correlation: Vector, totals: Pointer, params: ScoreParams, area: int, energy: int) -> Vector:
        window_energy = load(totals, 0, VECTOR)
        if params.method == SQDIFF:
            correlation = window_energy - correlation - correlation + energy
        elif params.method == CCOEFF:
            correlation = correlation * area - load(totals, params.pitch, VECTOR)
            window_energy = window_energy * area - load(totals, 2 * params.pitch, VECTOR)
        score = cast(correlation, float32)
        if not params.normed:
            return score / area if params.method == CCOEFF else score
        norm = np.sqrt(cast(window_energy, float32) * splat(energy, float32, VECTOR))
        flat = cast(score > 0.0, float32)  # Where the norm is 0, only a squared difference can be positive.
        return where(norm > 0.0, maximum(minimum(score / norm, 1.0), -1.0), flat)

    def score_tile(
        src: Image, dst: Image, tile: Tile, template: Template, params: ScoreParams, correlations: Pointer
    ) -> None:
        template_height = template.image.height
        template_width = template.image.width
        channels = src.channels
        height = min(dst.height, tile.height - template_height + 1)
        width = min(dst.width, tile.width - template_width + 1)
        count = (width + template_width - 1) * channels
        squares = params.columns + channels * params.pitch
        energy = 0
        for c in range(channels):
            total = template.sums[2 * c]
            channel_energy = template.sums[2 * c + 1]
            energy += (
                channel_energy * template_height * template_width - total * total
                if params.method == CCOEFF
                else channel_energy
            )
        plain = params.method == CCORR and not params.normed
        for offset in range(0, 2 * channels * params.pitch, VECTOR):
            store(params.columns, offset, splat(0, int32, VECTOR))
        for y in range(0 if plain else 1 - template_height, height):
            if not plain:
                add_row(src.data + (y + template_height - 1) * src.stride, count, 1, params.columns, squares)
                if y < 0:
                    continue
                sum_windows(template, params, width)
                add_row(src.data + y * src.stride, count, -1, params.columns, squares)
            for x in range(0, width, VECTOR):
                prefetch(dst.data, (y + 2) * dst.stride + x)
                prefetch(correlations, (y + 1) * params.pitch + x)
                prefetch(correlations, (y + 1) * params.pitch + x + 8)
                correlation = (load(correlations, y * params.pitch + x, VECTOR) + _ROUNDER) - _ROUNDER
                result = combine_sums(correlation, params.totals + x, params, template_height * template_width, energy)
                store_first(dst.data, y * dst.stride + x, width - x, result)

    return score_tile


@functools.cache
def match_kernel(lanes: int) -> Callable[..., None]:
    """Scores two tiles for each work item. `runs` is scratch for one spectrum, or two if there are several channels."""
    V = lanes // 2
    STEP = lanes
    forward, inverse, _, gather = make_transforms(lanes)
    transform_columns = _make_transform_columns(lanes)
    score_tile = _make_score_tile(lanes)

    def multiply(out: Pointer, run: Pointer, spectrum: Pointer, tile: Tile, adding: bool) -> None:
        """Multiplies a run by the conjugate of the template's spectrum, and applies the inverse transform's scale."""
        scale = 1.0 / (tile.height * tile.width)
        for offset in range(0, tile.width * STEP, STEP):
            prefetch(run, offset + (tile.width + 1) * STEP)
            prefetch(spectrum, offset + 32 * STEP)
            a = load(run, offset, V)
            b = load(run, offset + V, V)
            c = load(spectrum, offset, V)
            d = load(spectrum, offset + V, V)
            real, imaginary = (a * c + b * d) * scale, (b * c - a * d) * scale
            store(out, offset, real + load(out, offset, V) if adding else real)
            store(out, offset + V, imaginary + load(out, offset + V, V) if adding else imaginary)

    def inverse_columns(runs: Pointer, tile: Tile, height: int, width: int, params: ScoreParams) -> None:
        """Runs the second half of the inverse transform, and writes both tiles' correlations."""
        for x in range(0, width, V):
            gather(tile, runs, x)
            inverse(tile.run, tile.height, tile.roots)
            for y in range(height):
                for part in range(2):
                    out = params.correlations + ((part * height + y) * params.pitch + x)
                    prefetch(out, 8 * params.pitch)
                    store(out, 0, load(tile.run, y * STEP + part * V, V))

    def match(
        begin: int, end: int, src: Image, template: Template, tile: Tile, params: ScoreParams, runs: Pointer
    ) -> None:
        dst = params.dst
        size = spectrum_size(tile.height, tile.width)
        height, width = tile.height - template.image.height + 1, tile.width - template.image.width + 1
        tiles_x = (dst.width + width - 1) // width
        tiles = tiles_x * ((dst.height + height - 1) // height)
        for item in range(begin, end):
            n = item // ((tiles + 1) >> 1)
            first = item % ((tiles + 1) >> 1) * 2
            second = min(first + 1, tiles - 1)
            for c in range(src.channels):
                real = _subimage(src, n, first // tiles_x * height, first % tiles_x * width, c)
                imaginary = _subimage(src, n, second // tiles_x * height, second % tiles_x * width, c)
                channel_runs = runs + size * (c > 0)
                transform_columns(real, imaginary, tile, channel_runs)
                # Each run is transformed, multiplied and transformed back while it is in the cache.
                for offset in range(0, size, (tile.width + 1) * STEP):
                    forward(channel_runs + offset, tile.width, tile.roots)
                    multiply(runs + offset, channel_runs + offset, template.spectra + (c * size + offset), tile, c > 0)
                    if c == src.channels - 1:
                        inverse(runs + offset, tile.width, tile.roots)
            inverse_columns(runs, tile, height, width, params)
            for each in range(first, second + 1):
                y, x = each // tiles_x * height, each % tiles_x * width
                correlations = params.correlations + (each - first) * height * params.pitch
                score_tile(_subimage(src, n, y, x, 0), _subimage(dst, n, y, x, 0), tile, template, params, correlations)

    return match


@functools.cache
def absdiff_kernel(lanes: int) -> Callable[..., None]:
    """Sums absolute differences directly, for one channel. A work item is one output row."""
    VECTOR = 4 * lanes

    def absdiff(begin: int, end: int, src: Image, template: Image, dst: Image) -> None:
        for item in range(begin, end):
            n, y = item // dst.height, item % dst.height
            for x in range(0, dst.width, VECTOR):
                total = splat(0, int32, VECTOR)
                for r in range(template.height):
                    row = row_of(src, n, y + r) + x
                    levels = row_of(template, 0, r)
                    for first in range(0, template.width, 256):
                        part = splat(0, uint16, VECTOR)
                        for k in range(first, min(first + 256, template.width)):
                            v = load_first(row, k, dst.width - x, VECTOR)
                            part = part + cast(maximum(v, levels[k]) - minimum(v, levels[k]), uint16)
                        total = total + cast(part, int32)
                store_first(row_of(dst, n, y), x, dst.width - x, cast(total, float32))

    return absdiff
