"""Finds the pixels of lines and polygons, for many segments at once, with OpenCV's rounding.

Segments are two int64 arrays `(N, 2)`, of starts and of ends. *Fine* coordinates have `FRACTION_BITS` more bits. The
work is bounded by the canvas, however far a shape extends beyond it.
"""

import numpy as np

FRACTION_BITS = 16
ONE = 1 << FRACTION_BITS
HALF = ONE // 2

_MIN_SLICE = 24  # Spans that are shorter on average are painted pixel by pixel.


def _expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each index of `counts` that many times, and beside it the numbers from 0 up to that count."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def _quotient(dividends: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    """Divides by positive numbers, and truncates towards zero."""
    return np.sign(dividends) * (np.abs(dividends) // divisors)


def _clip_segment(start: list[int], end: list[int], size: tuple[int, int]) -> bool:
    """Moves a segment's ends to the edges of an area, as Cohen and Sutherland do. Returns whether it meets it."""
    for axis in (1, 0):
        if any(max(a, b) < 0 or min(a, b) >= length for a, b, length in zip(start, end, size)):
            return False
        for point, other in ((start, end), (end, start)):
            if move := min(max(point[axis], 0), size[axis] - 1) - point[axis]:
                point[1 - axis] += int(move * (other[1 - axis] - point[1 - axis]) / (other[axis] - point[axis]))
                point[axis] += move
    return True


def clip(starts: np.ndarray, ends: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns segments cut to an area of `(width, height)`, and which of them meet it."""
    points = np.stack([starts, ends], 1)
    is_visible = np.asarray(((points >= 0) & (points < size)).all((1, 2)))
    for index in np.flatnonzero(~is_visible):
        start, end = points[index].tolist()
        is_visible[index] = _clip_segment(start, end, size)
        points[index] = start, end
    return points[:, 0], points[:, 1], is_visible


def to_pixels(fine: np.ndarray) -> np.ndarray:
    return (fine + HALF) >> FRACTION_BITS


class Canvas:
    """An image, and the value that is painted into it."""

    def __init__(self, image: np.ndarray, color: np.ndarray) -> None:
        self._image, self._color = image, color
        self.height, self.width = image.shape[:2]
        self.size = self.width, self.height

    def paint_pixels(self, x: np.ndarray, y: np.ndarray) -> None:
        is_inside = (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)
        self._image[y[is_inside], x[is_inside]] = self._color

    def paint_box(self, left: int, top: int, right: int, bottom: int) -> None:
        self._image[max(top, 0) : max(bottom + 1, 0), max(left, 0) : max(right + 1, 0)] = self._color

    def paint_spans(self, y: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
        """Paints rows from `left` to `right`, inclusive."""
        left, stop = np.maximum(left, 0), np.minimum(right + 1, self.width)
        is_inside = (left < stop) & (y >= 0) & (y < self.height)
        y, left, stop = y[is_inside], left[is_inside], stop[is_inside]
        if (stop - left).sum() < _MIN_SLICE * len(y):
            owners, steps = _expand(stop - left)
            self._image[y[owners], left[owners] + steps] = self._color
            return
        colors = np.broadcast_to(
            self._color, self._image.shape[1:]
        ).copy()  # Copying a row is quicker than broadcasting.
        for row, first, last in zip(y.tolist(), left.tolist(), stop.tolist()):
            self._image[row, first:last] = colors[first:last]

    def draw_thin_lines(self, starts: np.ndarray, ends: np.ndarray) -> None:
        """Paints the pixels of Bresenham's algorithm, which goes from left to right."""
        starts, ends, is_visible = clip(starts, ends, self.size)
        starts, ends = starts[is_visible], ends[is_visible]
        is_backwards = ends[:, :1] < starts[:, :1]
        starts, offsets = np.where(is_backwards, ends, starts), np.where(is_backwards, starts - ends, ends - starts)
        lengths = np.abs(offsets).max(1)
        owners, steps = _expand(lengths + 1)
        length = np.maximum(lengths, 1)[owners, None]
        moves = (2 * np.abs(offsets)[owners] * steps[:, None] + length - 1) // (2 * length)
        self.paint_pixels(*(starts[owners] + np.sign(offsets)[owners] * moves).T)

    def draw_fine_lines(self, starts: np.ndarray, ends: np.ndarray) -> None:
        """Paints thin lines between fine points, with one pixel for each step along the longer axis."""
        starts, ends, is_visible = clip(starts, ends, (self.width * ONE, self.height * ONE))
        starts, ends = starts[is_visible], ends[is_visible]
        # Steep lines are transposed, so that the longer axis comes first, and all go forwards along it.
        is_steep = np.abs(ends - starts)[:, 1:] >= np.abs(ends - starts)[:, :1]
        starts, ends = (np.where(is_steep, each[:, ::-1], each) for each in (starts, ends))
        is_backwards = ends[:, :1] < starts[:, :1]
        starts, ends = np.where(is_backwards, ends, starts), np.where(is_backwards, starts, ends)
        length, rise = (ends - starts).T
        slopes = _quotient(rise << FRACTION_BITS, length | 1)
        owners, steps = _expand((length >> FRACTION_BITS) + 1)
        fine = np.vstack([starts[owners] + np.column_stack([steps * ONE, steps * slopes[owners]]), ends])
        self.paint_pixels(*to_pixels(np.where(np.vstack([is_steep[owners], is_steep]), fine[:, ::-1], fine)).T)

    def _crossings(
        self, tops: np.ndarray, bottoms: np.ndarray, x: np.ndarray, slopes: np.ndarray, shapes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pairs the edges of each shape in each row, from left to right. Returns the rows and the two fine columns.

        An edge is at `x` in row `tops`, and ends before row `bottoms`.
        """
        first = np.maximum(tops, 0)
        owners, steps = _expand(np.maximum(np.minimum(bottoms, self.height) - first, 0))
        rows = first[owners] + steps
        columns = x[owners] + (rows - tops[owners]) * slopes[owners]
        order = np.lexsort((columns, rows, shapes[owners]))
        return rows[order[::2]], columns[order[::2]], columns[order[1::2]]

    def fill_even_odd(self, starts: np.ndarray, ends: np.ndarray) -> None:
        """Paints the pixels whose centres are inside an odd number of the polygons that have these sides."""
        # A side follows its visible part, so that the interior meets the outline.
        near, far, _ = clip(starts, ends, self.size)
        is_flat = near[:, 1] == far[:, 1]
        near[is_flat, 1], far[is_flat, 1] = starts[is_flat, 1], ends[is_flat, 1]
        run, drop = (far - near).T
        slopes = _quotient(np.sign(drop) * run << FRACTION_BITS, np.maximum(np.abs(drop), 1))
        tops, bottoms = np.minimum(starts[:, 1], ends[:, 1]), np.maximum(starts[:, 1], ends[:, 1])
        upper = np.where(starts[:, 1:] < ends[:, 1:], near, far)
        x = (upper[:, 0] << FRACTION_BITS) + (tops - upper[:, 1]) * slopes
        rows, left, right = self._crossings(tops, bottoms, x, slopes, np.zeros_like(tops))
        self.paint_spans(rows, (left + ONE - 1) >> FRACTION_BITS, right >> FRACTION_BITS)

    def fill_convex(self, starts: np.ndarray, ends: np.ndarray, corners: int) -> None:
        """Paints the interiors of convex polygons, each of which has this many sides between fine points."""
        is_upwards = ends[:, 1:] < starts[:, 1:]
        upper, lower = np.where(is_upwards, ends, starts), np.where(is_upwards, starts, ends)
        tops, bottoms = to_pixels(upper[:, 1]), to_pixels(lower[:, 1])
        heights = np.maximum(bottoms - tops, 1)
        slopes = _quotient(2 * (lower[:, 0] - upper[:, 0]) + heights, 2 * heights)
        rows, left, right = self._crossings(tops, bottoms, upper[:, 0], slopes, np.arange(len(starts)) // corners)
        self.paint_spans(rows, to_pixels(left), to_pixels(right))

    def fill_discs(self, centers: np.ndarray, radius: int) -> None:
        first = np.maximum(centers[:, 1] - radius, 0)
        owners, steps = _expand(np.maximum(np.minimum(centers[:, 1] + radius + 1, self.height) - first, 0))
        (x, y), rows = centers[owners].T, first[owners] + steps
        reach = np.sqrt(radius * radius - (rows - y) ** 2).astype(np.int64)
        self.paint_spans(rows, x - reach, x + reach)

    def draw_thin_circle(self, x: int, y: int, radius: int) -> None:
        """Paints the rim of a disc, with one pixel for each row where it is steep, and for each column elsewhere."""
        for is_steep, along, across, length in ((True, y, x, self.height), (False, x, y, self.width)):
            positions = np.arange(max(along - radius, 0), min(along + radius + 1, length))
            reach = np.sqrt(radius * radius - (positions - along) ** 2).astype(np.int64)
            is_in_octant = reach >= np.abs(positions - along)
            positions, reach = positions[is_in_octant], reach[is_in_octant]
            for others in (across - reach, across + reach):
                self.paint_pixels(*((others, positions) if is_steep else (positions, others)))

    def draw_thick_lines(self, starts: np.ndarray, ends: np.ndarray, thickness: int) -> None:
        """Paints a band along each segment between fine points, with a disc on either end."""
        radius = (thickness + 1) // 2
        self.fill_discs(to_pixels(np.vstack([starts, ends])), radius)
        has_length = (starts != ends).any(1)
        starts, ends = starts[has_length], ends[has_length]
        dx, dy = (ends - starts).T / ONE
        across = np.rint(np.column_stack([dy, -dx]) * (radius * ONE / np.sqrt(dx * dx + dy * dy))[:, None]).astype(
            np.int64
        )
        corners = np.stack([starts + across, starts - across, ends - across, ends + across], 1)
        sides = corners.reshape(-1, 2), corners[:, [1, 2, 3, 0]].reshape(-1, 2)
        self.draw_fine_lines(*sides)
        self.fill_convex(*sides, corners=4)
