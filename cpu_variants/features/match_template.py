"""`match_template`. Correlations go through `fourier`, and are then rounded, which makes them exact.

The template is real, so one complex transform correlates two tiles at once: a work item is two tiles, one as the real
part and one as the imaginary. The sums under the template run down and along each tile, in integers.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import float32, float64, int32, uint16

from ..common.image import Image, row_of
from ..fft.radix2 import Tile, transforms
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
_ROUNDER = 1.5 * 2.0**52


class Template(NamedTuple):
    image: Image
    spectra: Buffer  # one for each channel
    sums: Buffer  # each channel's sum, and its sum of squares


class Scoring(NamedTuple):
    dst: Image
    method: int
    normed: int
    pitch: int  # of the lines, which are all scratch
    correlations: Buffer  # two tiles of lines
    columns: Buffer  # two lines for each channel: the sums down, of values and of squares
    totals: Buffer  # three lines


def spectrum_size(height: int, width: int) -> int:
    return 2 * height * (width + 1)


def _corner(image: Image, n: int, y: int, x: int, channel: int) -> Image:
    """What lies below and to the right."""
    data = row_of(image, n, y) + (x * image.channels + channel)
    return Image(data, 0, image.stride, image.height - y, image.width - x, image.channels)


@functools.cache
def _transformer(lanes: int) -> Callable[[Image, Image, Tile, Pointer], None]:
    """The first half of a transform, into `runs`. Zeros stand in for what is outside the images."""
    V, STEP, (forward, _, scatter, _) = lanes // 2, lanes, transforms(lanes)

    def fill(run: Pointer, image: Image, x: int, height: int) -> None:
        rows, first = min(image.height, height) * (x < image.width), image.data + x * image.channels
        whole = rows if image.channels == 1 and x + V <= image.width else 0
        for y in range(whole):
            prefetch(first, (y + 12) * image.stride)
            store(run, y * STEP, cast(cast(load(first, y * image.stride, V), int32), float64))
        for y in range(whole, height):
            store(run, y * STEP, splat(0, float64, V))
            for k in range(min(V, image.width - x) if y < rows else 0):
                run[y * STEP + k] = first[y * image.stride + k * image.channels]

    def transform_down(real: Image, imaginary: Image, tile: Tile, runs: Pointer) -> None:
        for x in range(0, tile.width, V):
            for part in range(2):
                fill(tile.run + part * V, imaginary if part else real, x, tile.height)
            forward(tile.run, tile.height, tile.roots)
            scatter(tile, runs, x)

    return transform_down


@functools.cache
def template_kernel(lanes: int) -> Callable[..., None]:
    """A work item is one channel."""
    transform_down, forward = _transformer(lanes), transforms(lanes).forward

    def prepare(begin: int, end: int, template: Template, tile: Tile) -> None:
        image = template.image
        for c in range(begin, end):
            own, total, squares = _corner(image, 0, 0, 0, c), 0, 0
            runs, size = (
                template.spectra + c * spectrum_size(tile.height, tile.width),
                spectrum_size(tile.height, tile.width),
            )
            transform_down(own, _corner(image, 0, 0, image.width, 0), tile, runs)
            for at in range(0, size, (tile.width + 1) * lanes):
                forward(runs + at, tile.width, tile.roots)
            for y in range(image.height):
                for at in range(y * image.stride, y * image.stride + image.width * image.channels, image.channels):
                    total, squares = total + int(own.data[at]), squares + int(own.data[at]) * int(own.data[at])
            template.sums[2 * c], template.sums[2 * c + 1] = total, squares

    return prepare


@functools.cache
def _scorer(lanes: int) -> Callable[..., None]:
    VECTOR = 2 * lanes

    def add_row(row: Pointer, count: int, sign: int, columns: Pointer, squares: Pointer) -> None:
        for x in range(0, count, VECTOR):
            v = cast(load_first(row, x, count - x, VECTOR), uint16)
            store(columns, x, load(columns, x, VECTOR) + cast(v, int32) * sign)
            store(squares, x, load(squares, x, VECTOR) + cast(v * v, int32) * sign)

    def sum_along(template: Template, scoring: Scoring, width: int) -> None:
        """The totals are: the window's squares; its sums times the template's; and its sums squared."""
        channels, totals, pitch = template.image.channels, scoring.totals, scoring.pitch
        reach = (template.image.width - 1) * channels
        for c in range(channels):
            columns, squares = scoring.columns + c, scoring.columns + (channels * pitch + c)
            total, energy, weight = 0, 0, template.sums[2 * c]
            for at in range(0, reach, channels):
                total, energy = total + columns[at], energy + squares[at]
            for x in range(width):
                total, energy = total + columns[x * channels + reach], energy + squares[x * channels + reach]
                if c:
                    totals[x] += energy
                    totals[pitch + x] += total * weight
                    totals[2 * pitch + x] += total * total
                else:
                    totals[x], totals[pitch + x], totals[2 * pitch + x] = energy, total * weight, total * total
                total, energy = total - columns[x * channels], energy - squares[x * channels]

    def combined(correlation: Vector, totals: Pointer, scoring: Scoring, area: int, energy: int) -> Vector:
        own = load(totals, 0, VECTOR)
        if scoring.method == SQDIFF:
            correlation = own - correlation - correlation + energy
        elif scoring.method == CCOEFF:
            correlation = correlation * area - load(totals, scoring.pitch, VECTOR)
            own = own * area - load(totals, 2 * scoring.pitch, VECTOR)
        score = cast(correlation, float32)
        if not scoring.normed:
            return score / area if scoring.method == CCOEFF else score
        norm = np.sqrt(cast(own, float32) * splat(energy, float32, VECTOR))
        flat = cast(score > 0.0, float32)  # only a squared difference can be above 0 there
        return where(norm > 0.0, maximum(minimum(score / norm, 1.0), -1.0), flat)

    def score(src: Image, dst: Image, tile: Tile, template: Template, scoring: Scoring, correlations: Pointer) -> None:
        tall, wide, channels = template.image.height, template.image.width, src.channels
        height, width = min(dst.height, tile.height - tall + 1), min(dst.width, tile.width - wide + 1)
        count, squares, energy = (width + wide - 1) * channels, scoring.columns + channels * scoring.pitch, 0
        for c in range(channels):
            total = template.sums[2 * c]
            own = template.sums[2 * c + 1]
            energy += own * tall * wide - total * total if scoring.method == CCOEFF else own
        plain = scoring.method == CCORR and not scoring.normed
        for at in range(0, 2 * channels * scoring.pitch, VECTOR):
            store(scoring.columns, at, splat(0, int32, VECTOR))
        for y in range(0 if plain else 1 - tall, height):
            if not plain:
                add_row(src.data + (y + tall - 1) * src.stride, count, 1, scoring.columns, squares)
                if y < 0:
                    continue
                sum_along(template, scoring, width)
                add_row(src.data + y * src.stride, count, -1, scoring.columns, squares)
            for x in range(0, width, VECTOR):
                prefetch(dst.data, (y + 2) * dst.stride + x)
                prefetch(correlations, (y + 1) * scoring.pitch + x)
                prefetch(correlations, (y + 1) * scoring.pitch + x + 8)
                correlation = (load(correlations, y * scoring.pitch + x, VECTOR) + _ROUNDER) - _ROUNDER
                result = combined(correlation, scoring.totals + x, scoring, tall * wide, energy)
                store_first(dst.data, y * dst.stride + x, width - x, result)

    return score


@functools.cache
def match_kernel(lanes: int) -> Callable[..., None]:
    """`runs` is scratch for one spectrum, or for two if there are several channels."""
    V, STEP, (forward, inverse, _, gather) = lanes // 2, lanes, transforms(lanes)
    transform_down, score = _transformer(lanes), _scorer(lanes)

    def multiply(to: Pointer, run: Pointer, spectrum: Pointer, tile: Tile, adding: bool) -> None:
        """By the conjugate."""
        scale = 1.0 / (tile.height * tile.width)
        for at in range(0, tile.width * STEP, STEP):
            prefetch(run, at + (tile.width + 1) * STEP)
            prefetch(spectrum, at + 32 * STEP)
            a, b, c, d = load(run, at, V), load(run, at + V, V), load(spectrum, at, V), load(spectrum, at + V, V)
            real, imaginary = (a * c + b * d) * scale, (b * c - a * d) * scale
            store(to, at, real + load(to, at, V) if adding else real)
            store(to, at + V, imaginary + load(to, at + V, V) if adding else imaginary)

    def back_up(runs: Pointer, tile: Tile, height: int, width: int, scoring: Scoring) -> None:
        for x in range(0, width, V):
            gather(tile, runs, x)
            inverse(tile.run, tile.height, tile.roots)
            for y in range(height):
                for part in range(2):
                    to = scoring.correlations + ((part * height + y) * scoring.pitch + x)
                    prefetch(to, 8 * scoring.pitch)
                    store(to, 0, load(tile.run, y * STEP + part * V, V))

    def match(
        begin: int, end: int, src: Image, template: Template, tile: Tile, scoring: Scoring, runs: Pointer
    ) -> None:
        dst, size = scoring.dst, spectrum_size(tile.height, tile.width)
        height, width = tile.height - template.image.height + 1, tile.width - template.image.width + 1
        across = (dst.width + width - 1) // width
        tiles = across * ((dst.height + height - 1) // height)
        for item in range(begin, end):
            n, first = item // ((tiles + 1) >> 1), item % ((tiles + 1) >> 1) * 2
            second = min(first + 1, tiles - 1)
            for c in range(src.channels):
                real = _corner(src, n, first // across * height, first % across * width, c)
                imaginary = _corner(src, n, second // across * height, second % across * width, c)
                own = runs + size * (c > 0)
                transform_down(real, imaginary, tile, own)
                for at in range(0, size, (tile.width + 1) * STEP):  # each run goes on while it is in the cache
                    forward(own + at, tile.width, tile.roots)
                    multiply(runs + at, own + at, template.spectra + (c * size + at), tile, c > 0)
                    if c == src.channels - 1:
                        inverse(runs + at, tile.width, tile.roots)
            back_up(runs, tile, height, width, scoring)
            for each in range(first, second + 1):
                y, x = each // across * height, each % across * width
                correlations = scoring.correlations + (each - first) * height * scoring.pitch
                score(_corner(src, n, y, x, 0), _corner(dst, n, y, x, 0), tile, template, scoring, correlations)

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
                    row, levels = row_of(src, n, y + r) + x, row_of(template, 0, r)
                    for first in range(0, template.width, 256):
                        part = splat(0, uint16, VECTOR)
                        for k in range(first, min(first + 256, template.width)):
                            v = load_first(row, k, dst.width - x, VECTOR)
                            part = part + cast(maximum(v, levels[k]) - minimum(v, levels[k]), uint16)
                        total = total + cast(part, int32)
                store_first(row_of(dst, n, y), x, dst.width - x, cast(total, float32))

    return absdiff
