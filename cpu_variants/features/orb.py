"""The two kernels that ORB runs on each level of its pyramid, after FAST: choosing corners, and describing them.

A corner's key is an int64: its Harris score's bits, made to sort as integers, and below them `INDEX_MASK` minus its
index among FAST's corners.
"""

import math
from typing import NamedTuple

from numpy import float32, int16, int32

from ..common.compact import PointList
from ..common.image import Image, row_of
from ..regions.runs import fill_int32
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    bits_of,
    cast,
    constant,
    load,
    load_strided,
    multiply_pairs,
    nearest,
    splat,
    sum_of,
    take,
    view,
    where,
)
from .select_corners import INDEX_MASK, make_heap, pop_largest

RADIUS = 15  # of the disc that gives a corner its angle, and in which its tests lie
DISC_WIDTH = 32  # A row of the disc is loaded with one more pixel.
TESTS = 256
FAST_SCORES = 256
HARRIS_RADIUS = 3
INVERSE_K = 25  # Harris's constant is 0.04.
HARRIS_SCALE = 1 / (INVERSE_K * (4 * 255 * (2 * HARRIS_RADIUS + 1)) ** 4)

_VECTOR = 16
_IN_HARRIS_BLOCK = Pattern(int(lane % 8 < 7 and lane // 8 < 7) for lane in range(64))


class Level(NamedTuple):
    number: int
    quota: int  # The most corners that it keeps.
    margin: int
    scale_x: float  # From its pixels to the image's.
    scale_y: float
    keys: Buffer  # Those of its chosen corners, the best first.
    key_count: Buffer
    totals: Buffer  # How many keypoints come before each level.


class Keypoints(NamedTuple):
    points: Buffer
    scores: Buffer
    moments_x: Buffer  # With the next, the direction of the intensity centroid.
    moments_y: Buffer
    levels: Buffer
    descriptors: Buffer
    total: Buffer
    capacity: int


def _is_eligible(image: Image, mask: Image, margin: int, point: Pointer) -> bool:
    x, y = int(point[0]), int(point[1])
    if min(min(x, y), min(image.width - 1 - x, image.height - 1 - y)) < margin:
        return False
    if not mask.width:
        return True
    row = row_of(mask, 0, (2 * y + 1) * mask.height // (2 * image.height))
    return bool(row[(2 * x + 1) * mask.width // (2 * image.width)] != 0)


def _block(center: Pointer, stride: int, dy: int, dx: int) -> Vector:
    """Loads 8×8 pixels, of which the first 7×7 are Harris's block, moved by `(dx, dy)`."""
    return cast(load_strided(center + ((dy - HARRIS_RADIUS) * stride + dx - HARRIS_RADIUS), stride, 8, 8), int16)


def _harris(center: Pointer, stride: int) -> int:
    """Returns Harris's response from Sobel's derivatives, exactly, times `INVERSE_K`."""
    falling = _block(center, stride, 1, 1) - _block(center, stride, -1, -1)
    rising = _block(center, stride, -1, 1) - _block(center, stride, 1, -1)
    inside = constant(_IN_HARRIS_BLOCK, int16)
    dx = (2 * (_block(center, stride, 0, 1) - _block(center, stride, 0, -1)) + falling + rising) * inside
    dy = (2 * (_block(center, stride, 1, 0) - _block(center, stride, -1, 0)) + falling - rising) * inside
    a, b, c = sum_of(multiply_pairs(dx, dx)), sum_of(multiply_pairs(dx, dy)), sum_of(multiply_pairs(dy, dy))
    return int(INVERSE_K * (a * c - b * b) - (a + c) * (a + c))


def choose_corners(
    begin: int, end: int, image: Image, mask: Image, corners: PointList, level: Level, histogram: Pointer, heap: Pointer
) -> None:
    """Shortlists twice the quota by FAST's score, with ties, and keeps the best by Harris's, which replaces that."""
    fill_int32(histogram, 0, FAST_SCORES, 0)
    for i in range(corners.counts[0]):
        if _is_eligible(image, mask, level.margin, corners.points + 2 * i):
            histogram[int(corners.scores[i])] += 1
        else:
            corners.scores[i] = -1
    lowest, shortlisted = FAST_SCORES, 0
    while lowest and shortlisted < 2 * level.quota:
        lowest -= 1
        shortlisted += histogram[lowest]
    count = 0
    for i in range(corners.counts[0]):
        if corners.scores[i] >= lowest:
            center = row_of(image, 0, int(corners.points[2 * i + 1])) + int(corners.points[2 * i])
            corners.scores[i] = _harris(center, image.stride)
            bits = view(corners.scores, int32)[i]
            heap[count] = (bits ^ bits >> 31 & INDEX_MASK) << 32 | INDEX_MASK - i
            count += 1
    make_heap(heap, count)
    kept = min(count, level.quota)
    for rank in range(kept):
        level.keys[rank] = pop_largest(heap, count - rank)
    level.key_count[0] = kept


def _moments(center: Pointer, stride: int, disc: Pointer) -> tuple[int, int]:
    """`disc` has a row of x weights, and one of y weights, for each row of pixels."""
    total_x = total_y = splat(0, int32, _VECTOR)
    for row in range(2 * RADIUS + 1):
        pixels = cast(load(center, (row - RADIUS) * stride - RADIUS, DISC_WIDTH), int16)
        total_x = total_x + multiply_pairs(pixels, load(disc, 2 * row * DISC_WIDTH, DISC_WIDTH))
        total_y = total_y + multiply_pairs(pixels, load(disc, (2 * row + 1) * DISC_WIDTH, DISC_WIDTH))
    return sum_of(total_x), sum_of(total_y)


def _sample(center: Pointer, stride: int, pattern: Pointer, cosine: Vector, sine: Vector) -> Vector:
    x, y = load(pattern, 0, _VECTOR), load(pattern, TESTS, _VECTOR)
    return take(center, nearest(x * sine + y * cosine) * stride + nearest(x * cosine - y * sine))


def describe_corners(
    begin: int,
    end: int,
    image: Image,
    blurred: Image,
    corners: PointList,
    level: Level,
    disc: Pointer,
    pattern: Pointer,
    score_scale: float,
    out: Keypoints,
) -> None:
    """A work item is one rank of the level's keys. `pattern` has rows of x and y for each test's two points."""
    first = level.totals[level.number] if level.number else 0
    if not begin:
        level.totals[level.number + 1] = out.total[0] = first + level.key_count[0]
    for rank in range(begin, min(end, min(level.key_count[0], out.capacity - first))):
        i, slot = INDEX_MASK - (level.keys[rank] & INDEX_MASK), first + rank
        x, y = corners.points[2 * i], corners.points[2 * i + 1]
        out.points[2 * slot] = (x + float32(0.5)) * level.scale_x - float32(0.5)
        out.points[2 * slot + 1] = (y + float32(0.5)) * level.scale_y - float32(0.5)
        out.scores[slot], out.levels[slot] = corners.scores[i] * score_scale, level.number
        moment_x, moment_y = _moments(row_of(image, 0, int(y)) + int(x), image.stride, disc)
        out.moments_x[slot], out.moments_y[slot] = moment_x, moment_y

        dx, dy = splat(moment_x, float32, _VECTOR), splat(moment_y, float32, _VECTOR)
        dx = where((dx == 0) & (dy == 0), dx + 1, dx)
        length = math.sqrt(dx * dx + dy * dy)
        cosine, sine = dx / length, dy / length
        center = row_of(blurred, 0, int(y)) + int(x)
        for test in range(0, TESTS, _VECTOR):
            darker = _sample(center, blurred.stride, pattern + test, cosine, sine)
            bits = bits_of(darker < _sample(center, blurred.stride, pattern + (2 * TESTS + test), cosine, sine))
            descriptor = out.descriptors + ((slot * TESTS + test) >> 3)
            descriptor[0], descriptor[1] = bits & 255, bits >> 8
