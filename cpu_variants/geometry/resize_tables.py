"""Fills the tables of `resize` and `pad`, once for each shape. Each kernel is scalar, and has one work item.

`resize_coefficients.py` defines the taps and weights in NumPy, and these give the same bits.
"""

from typing import Any, NamedTuple

from numpy import int16, uint8

from ..common.border import fold_index
from ..simd.ops import Pointer, splat, store
from .bilinear_q15 import ONE
from .lanczos import lanczos_weight

WINDOW_BYTES = 16  # what one byte shuffle can pick from
FRACTIONS_PER_WINDOW = 8
# Kernels know each filter by its index here. The boxes of "area_inside" end where the source does.
FILTERS = ("nearest", "bilinear", "bicubic", "lanczos", "area", "area_inside")
_BILINEAR, _BICUBIC, _LANCZOS, _AREA, _AREA_INSIDE = range(1, 6)
EXACT = -1


class Axis(NamedTuple):
    """Where the output pixels of one axis sample the source.

    Pixel i reads `taps` consecutive source pixels, from `(start + i * step) // unit` on. The remainder of that
    division decides their weights.
    """

    start: int
    step: int
    unit: int
    pixels: int  # of the output
    taps: int
    source_size: int
    rounded_from: int = EXACT  # If taps are found as OpenCV does, this is the first pixel's index in the whole result.


def falls_short(axis: Axis, pixel: Any) -> Any:
    """Returns whether OpenCV's float64 product lands just under a whole position, and so one tap early.

    `pixel` may be an array.
    """
    index = axis.rounded_from + pixel
    return index * (1 / (axis.unit / axis.step)) < index * axis.step // axis.unit


def first_tap(axis: Axis, pixel: int) -> int:
    """Returns the index of an output pixel's first tap, which may lie outside the source."""
    tap = (axis.start + pixel * axis.step) // axis.unit
    return tap - 1 if axis.rounded_from != EXACT and falls_short(axis, pixel) else tap


def _remainder(axis: Axis, pixel: int) -> int:
    return (axis.start + pixel * axis.step) % axis.unit


def _fraction(axis: Axis, pixel: int) -> int:
    """Returns the weight of 8-bit bilinear's second tap. For OpenCV's "area", that is its share of the box."""
    if axis.rounded_from == EXACT:
        return _remainder(axis, pixel) * ONE // axis.unit
    beyond = _remainder(axis, pixel) + axis.step - axis.unit
    return 0 if beyond < 0 or falls_short(axis, pixel) else beyond * ONE // axis.step


def _box_width(axis: Axis, interpolation: int, pixel: int) -> int:
    """Returns the width of an area's box. One that falls short lies wholly in its first tap."""
    if interpolation == _AREA_INSIDE:
        return min(axis.step, axis.source_size * axis.unit - axis.start - pixel * axis.step)
    return 1 if axis.rounded_from != EXACT and falls_short(axis, pixel) else axis.step


def _weight(axis: Axis, interpolation: int, remainder: int, width: int, tap: int) -> float:
    if (
        interpolation >= _AREA
    ):  # The box starts `remainder` into the first tap, and the last tap takes all that is left.
        edge = tap * axis.unit - remainder
        return max((min(edge + axis.unit, width) if tap < axis.taps - 1 else width) - max(edge, 0), 0) / width
    t = remainder / axis.unit
    if interpolation == _LANCZOS:
        return lanczos_weight(t, tap) if remainder else float(tap == 3)
    s = 1 - t
    if interpolation == _BILINEAR:
        return t if tap else s
    near, far = (t, s) if tap < 2 else (s, t)
    return near * far * far * -0.75 if tap == 0 or tap == 3 else (near * 1.25 - 2.25) * near * near + 1


def _fill_indices(axis: Axis, y: int, mode: int, indices: Pointer) -> None:
    first = first_tap(axis, y)
    for k in range(axis.taps):
        indices[y * axis.taps + k] = fold_index(first + k, axis.source_size, mode)


def fill_rows(begin: int, end: int, axis: Axis, mode: int, indices: Pointer, fractions: Pointer) -> None:
    """Fills the vertical `Taps` of the byte-shuffling kernels."""
    for y in range(axis.pixels):
        _fill_indices(axis, y, mode, indices)
        fractions[y] = _fraction(axis, y)


def fill_filter_rows(
    begin: int, end: int, axis: Axis, mode: int, interpolation: int, indices: Pointer, weights: Pointer
) -> None:
    """Fills the vertical `Taps` of the float32 filter."""
    for y in range(axis.pixels):
        _fill_indices(axis, y, mode, indices)
        remainder, width = _remainder(axis, y), _box_width(axis, interpolation, y)
        for k in range(axis.taps):
            weights[y * axis.taps + k] = _weight(axis, interpolation, remainder, width, k)


class ColumnLayout(NamedTuple):
    """The shape of the float32 filter's horizontal tables. Weights of 0 pad them to these pixels and taps."""

    pixels: int
    taps: int
    pixel_stride: int  # This and `tap_stride` are the weights'.
    tap_stride: int
    channels: int


def fill_filter_columns(
    begin: int, end: int, axis: Axis, layout: ColumnLayout, interpolation: int, starts: Pointer, weights: Pointer
) -> None:
    """Fills the horizontal `Taps` of the float32 filter."""
    origin = first_tap(axis, 0)
    for x in range(layout.pixels):
        pixel = min(x, axis.pixels - 1)
        remainder, width = _remainder(axis, pixel), _box_width(axis, interpolation, pixel)
        starts[x] = (first_tap(axis, pixel) - origin) * layout.channels
        for k in range(layout.taps):
            weight = _weight(axis, interpolation, remainder, width, k) if x < axis.pixels and k < axis.taps else 0.0
            weights[x * layout.pixel_stride + k * layout.tap_stride] = weight


def fill_spans(
    begin: int, end: int, left: int, pixels: int, width: int, channels: int, mode: int, count: Pointer, spans: Pointer
) -> None:
    """Fills the spans of a `LineBuffer` of `pixels` columns from `left` on.

    A span is a run of consecutive source columns, or of the constant.
    """
    total = x = 0
    while x < pixels:
        column = fold_index(left + x, width, mode)
        length = min(width - column, pixels - x) if column == left + x and column >= 0 else 1
        while x + length < pixels and fold_index(left + x + length, width, mode) == column + length * (column >= 0):
            length += 1
        spans[3 * total], spans[3 * total + 1], spans[3 * total + 2] = (
            column * channels,
            x * channels,
            length * channels,
        )
        total += 1
        x += length
    count[0] = total


class WindowLayout(NamedTuple):
    """How an output row is split into windows."""

    total: int  # The last window is repeated until there are this many.
    pixel_bytes: int
    share: int  # the pixels in each window, or if pixels are split, the windows for each pixel
    mode: int  # of the border
    row_bytes: int  # how much of a source row may be read


def fill_grouped_windows(
    begin: int,
    end: int,
    axis: Axis,
    layout: WindowLayout,
    sources: Pointer,
    targets: Pointer,
    masks: Pointer,
    fractions: Pointer,
) -> None:
    """Fills `Windows` that each hold all the taps of some whole pixels. No tap is more than one outside the source."""
    total, pixel_bytes, group, mode, row_bytes = layout
    for w in range(total):
        first = min(w, (axis.pixels - 1) // group) * group
        last = min(first + group, axis.pixels) - 1
        # A reflected tap at the right edge may lie before all the others.
        last_tap = fold_index(first_tap(axis, last) + axis.taps - 1, axis.source_size, mode)
        source = min(min(max(first_tap(axis, first), 0), last_tap) * pixel_bytes, row_bytes - WINDOW_BYTES)
        sources[w], targets[w] = source, first * pixel_bytes
        store(masks, WINDOW_BYTES * w, splat(0, uint8, WINDOW_BYTES))
        store(fractions, FRACTIONS_PER_WINDOW * w, splat(0, int16, FRACTIONS_PER_WINDOW))
        for x in range(first, last + 1):
            tap, byte = first_tap(axis, x), (x - first) * pixel_bytes
            left = fold_index(tap, axis.source_size, mode) * pixel_bytes - source
            if axis.taps == 1:
                for c in range(pixel_bytes):
                    masks[WINDOW_BYTES * w + byte + c] = left + c
                continue
            right, fraction = fold_index(tap + 1, axis.source_size, mode) * pixel_bytes - source, _fraction(axis, x)
            for c in range(pixel_bytes):
                lane = FRACTIONS_PER_WINDOW * w + byte + c
                masks[2 * lane], masks[2 * lane + 1], fractions[lane] = left + c, right + c, fraction


def fill_split_windows(
    begin: int,
    end: int,
    axis: Axis,
    layout: WindowLayout,
    sources: Pointer,
    targets: Pointer,
    masks: Pointer,
    fractions: Pointer,
) -> None:
    """Fills `Windows` that each make a piece of one long pixel, and in which each tap has a part of its own."""
    total, pixel_bytes, pieces, mode, _ = layout
    piece_bytes = WINDOW_BYTES // axis.taps
    for w in range(total):
        window = min(w, axis.pixels * pieces - 1)
        x, piece = window // pieces, min(window % pieces * piece_bytes, pixel_bytes - piece_bytes)
        for k in range(axis.taps):
            sources[w * axis.taps + k] = (
                fold_index(first_tap(axis, x) + k, axis.source_size, mode) * pixel_bytes + piece
            )
            for byte in range(piece_bytes):
                masks[WINDOW_BYTES * w + byte * axis.taps + k] = k * piece_bytes + byte
        targets[w] = x * pixel_bytes + piece
        store(fractions, FRACTIONS_PER_WINDOW * w, splat(_fraction(axis, x), int16, FRACTIONS_PER_WINDOW))
