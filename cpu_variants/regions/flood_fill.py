"""Floods an image a word at a time, and reads only the pixels around the region.

A word stands for a stretch of one row, with a bit for each element, of which a pixel uses its first. The sign bit is
left alone. One vector comparison tells which of a word's pixels may flow in one direction, and is made when the
flood first comes to the word. Words that have newly reached pixels wait in a circular queue, each at most once.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import int32, uint8

from ..common.image import Image, row_of
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    bits_of,
    entry,
    load,
    load_first,
    lowest_bit,
    maximum,
    prefetch,
    splat,
    store_first,
    view,
)
from .runs import WORD, fill_int32

WORD_BITS = WORD - 1

_DX = Pattern((1, -1, 0, 0, 1, -1, 1, -1))
_DY = Pattern((0, 0, 1, -1, 1, 1, -1, -1))


class FloodRule(NamedTuple):
    seed_x: int
    seed_y: int
    connectivity: int
    is_fixed: int  # Whether pixels are compared with the seed, and not with their neighbours.
    below: Buffer  # Each channel's tolerance, repeated to fill a vector, as is the next.
    above: Buffer
    has_mask: int


class Words(NamedTuple):
    pixels: int  # in a word
    columns: int  # The number of words in a row.
    pixel_bits: int  # A word in which every pixel is set.
    closed: Buffer  # For each word, the pixels that have been reached, or are masked.
    pending: Buffer  # For each word, those that have been reached and have yet to flow on.
    filled: Buffer  # For each word, those that have flowed on.
    moves: Buffer  # For each word that has any of those, the pixels that may flow in each direction.
    queue: Buffer
    total: int
    seed: Buffer  # Scratch: the seed pixel, repeated to fill a vector.


def _is_near_uint8(old: Vector, new: Vector, below: Vector, above: Vector) -> Vector:
    larger = maximum(old, new)
    return (larger - new <= below) & (larger - old <= above)


def _is_near_float(old: Vector, new: Vector, below: Vector, above: Vector) -> Vector:
    return (old - new <= below) & (new - old <= above)


def _reach(words: Words, word: int, bits: int, tail: int) -> int:
    """Marks pixels as reached, and queues their word if need be. Returns the queue's new tail."""
    new = bits & ~words.closed[word] if bits else 0
    if new:
        if not words.pending[word]:
            words.queue[tail] = word
            tail = tail + 1 if tail < words.total else 0
        words.closed[word] |= new
        words.pending[word] |= new
    return tail


def _spread(bits: int, from_left: int, from_right: int, step: int) -> int:
    """Extends pixels through those that may be entered from the left and from the right, in steps that double."""
    while step < WORD_BITS:
        bits |= from_left & bits << step | from_right & bits >> step
        from_left &= from_left << step
        from_right &= from_right >> step
        step *= 2
    return bits


def _fill_bytes(row: Pointer, start: int, stop: int, width: int, value: int) -> None:
    """Fills a span with whole vectors. What spills over is painted again by the spans that follow."""
    for x in range(start, stop, WORD):
        store_first(row, x, width - x, splat(value, uint8, WORD))


def _paint_row(row: Pointer, width: int, channels: int, words: Words, filled: Pointer) -> None:
    x = value = 0
    for column in range(words.columns):
        changes = (filled[column] ^ (filled[column] << channels | value & 1)) & words.pixel_bits
        while changes:
            stop = column * words.pixels + lowest_bit(changes) // channels
            changes &= changes - 1
            _fill_bytes(row, x, stop, width, value)
            x, value = stop, 255 - value
    _fill_bytes(row, x, width, width, value)


def _close_masked(mask: Image, channels: int, words: Words) -> None:
    for y in range(mask.height):
        for column in range(words.columns):
            x = column * words.pixels
            masked = bits_of(load_first(row_of(mask, 0, y), x, mask.width - x, WORD) != 0) & ~(-1 << words.pixels)
            spaced = masked if channels == 1 else 0
            while masked and channels > 1:
                spaced |= 1 << channels * lowest_bit(masked)
                masked &= masked - 1
            words.closed[y * words.columns + column] = spaced


@functools.cache
def flood_kernel(dtype: str) -> Callable[..., None]:
    is_near = _is_near_uint8 if dtype == "uint8" else _is_near_float

    def may_flow(src: Image, rule: FloodRule, words: Words, y: int, left: int, dy: int, dx: int) -> int:
        """Returns the pixels of the word at `(left, y)` that may flow to their neighbours `(dx, dy)` away."""
        first = max(left, -dx)
        available = src.width - max(dx, 0) - first
        if available <= 0 or not 0 <= y + dy < src.height:
            return 0
        channels = src.channels
        old = words.seed if rule.is_fixed else row_of(src, 0, y) + first * channels
        new = row_of(src, 0, y + dy) + (first + dx) * channels
        elements = available * channels
        below, above = load(rule.below, 0, WORD), load(rule.above, 0, WORD)
        near = bits_of(is_near(load_first(old, 0, elements, WORD), load_first(new, 0, elements, WORD), below, above))
        bits = near & (words.pixel_bits >> max(words.pixels - available, 0) * channels)
        for channel in range(1, channels):
            bits &= near >> channel
        return bits << (first - left) * channels & words.pixel_bits

    def flood(begin: int, end: int, src: Image, mask: Image, rule: FloodRule, words: Words, dst: Image) -> None:
        channels = src.channels
        last = (words.pixels - 1) * channels  # the bit of a word's last pixel
        fill_int32(view(words.filled, int32), 0, 2 * words.total, 0)
        fill_int32(view(words.closed, int32), 0, 2 * words.total, 0)
        fill_int32(view(words.pending, int32), 0, 2 * words.total, 0)
        if rule.has_mask:
            _close_masked(mask, channels, words)
        for index in range(WORD):
            words.seed[index] = row_of(src, 0, rule.seed_y)[rule.seed_x * channels + index % channels]

        seed_word = rule.seed_y * words.columns + rule.seed_x // words.pixels
        head, tail = 0, _reach(words, seed_word, 1 << rule.seed_x % words.pixels * channels, 0)
        while head != tail:
            word = words.queue[head]
            head = head + 1 if head < words.total else 0
            moves = words.moves + word * rule.connectivity
            if not words.filled[word]:
                y = word // words.columns
                left = (word - y * words.columns) * words.pixels
                pixel = row_of(src, 0, y) + left * channels
                for k in range(4):  # The next front reads a step further out.
                    prefetch(pixel, 2 * entry(_DY, k) * src.stride + 2 * entry(_DX, k) * WORD)
                    prefetch(moves, entry(_DY, k) * words.columns * rule.connectivity)
                for k in range(rule.connectivity):
                    moves[k] = may_flow(src, rule, words, y, left, entry(_DY, k), entry(_DX, k))
            is_open = words.pixel_bits & ~words.closed[word]
            bits = _spread(
                words.pending[word], moves[0] << channels & is_open, moves[1] >> channels & is_open, channels
            )
            words.pending[word] = 0
            words.closed[word] |= bits
            words.filled[word] |= bits
            tail = _reach(words, word + 1, (bits & moves[0]) >> last, tail)
            tail = _reach(words, word - 1, (bits & moves[1] & 1) << last, tail)
            tail = _reach(words, word + words.columns, bits & moves[2], tail)
            tail = _reach(words, word - words.columns, bits & moves[3], tail)
            for k in range(4, rule.connectivity, 2):
                target = word + entry(_DY, k) * words.columns
                rightwards, leftwards = bits & moves[k], bits & moves[k + 1]
                tail = _reach(words, target, rightwards << channels & words.pixel_bits | leftwards >> channels, tail)
                tail = _reach(words, target + 1, rightwards >> last, tail)
                tail = _reach(words, target - 1, (leftwards & 1) << last, tail)
        for y in range(dst.height):
            _paint_row(row_of(dst, 0, y), dst.width, channels, words, words.filled + y * words.columns)

    return flood
