"""The default boxes of single-shot detectors."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.composite import Term, lower_term
from ..common.layout import LayoutAgnostic, output_in_layout
from ..common.strided_copy import copy

_MAX_GRID_SIZE = 2**16
_MAX_IMAGE_SIZE = 2**24
_MAX_NUMBERS = 256  # in one option


@symbolic.per_call
def check_positives(argument: str, value: ArrayLike, min_count: int = 1) -> tuple[float, ...]:
    """Checks an option that is one positive number or a list of them, and returns a tuple."""
    expected = f"{min_count} to {_MAX_NUMBERS} positive numbers"
    numbers = (
        checks.coefficients(
            argument, value, expected, lambda shape: len(shape) < 2 and min_count <= math.prod(shape) <= _MAX_NUMBERS
        )
        .ravel()
        .tolist()
    )
    if not all(2**-20 <= number <= 2**20 for number in numbers):
        raise BadArgument(argument, f"{expected}, from 2**-20 to 2**20", checks.short_repr(value))
    return tuple(numbers)


@symbolic.per_call
def _center_terms(cells: int, offset: float, step: float, pixels: int, coordinate: int) -> np.ndarray:
    """Returns a box for each cell along one axis, with the centre as both edges on that axis, and otherwise zeros."""
    terms = np.zeros((cells, 4), np.float32)
    terms[:, coordinate] = terms[:, coordinate + 2] = (np.arange(cells) + offset) * step / pixels
    return terms


class _PriorBoxes(LayoutAgnostic):
    """The same set of boxes, centred on each cell of a grid."""

    def declare_grid(
        self,
        grid: int | Sequence[int],
        image: int | Sequence[int],
        sizes: Sequence[tuple[float, float]],
        step: ArrayLike | None,
        offset: float,
        variance: ArrayLike,
        clip: bool,
    ) -> None:
        """Checks the shared options, and sets `output`. `sizes` has each box's width and height."""
        rows, columns = symbolic.per_call(checks.kernel_size)("grid", grid, _MAX_GRID_SIZE)
        height, width = symbolic.per_call(checks.kernel_size)("image", image, _MAX_IMAGE_SIZE)
        steps = (height / rows, width / columns) if step is None else check_positives("step", step)
        self.variance = check_positives("variance", variance)
        self.clip = checks.flag("clip", clip)
        for name, count, full_count in (("step", len(steps), 2), ("variance", len(self.variance), 4)):
            if count not in (1, full_count):
                raise BadArgument(name, f"one number or {full_count}", str(count))
        offset = checks.finite_number("offset", offset, -16, 16)
        half_sizes = [(box_width / width / 2, box_height / height / 2) for box_width, box_height in sizes]
        # A box is the sum of a term for its row, one for its column and one for its size.
        self.y_terms = _center_terms(rows, offset, steps[0], height, 1)
        self.x_terms = _center_terms(columns, offset, steps[-1], width, 0)
        self.size_terms = [(-x, -y, x, y) for x, y in half_sizes]
        self.boxes_shape = (rows, columns, len(sizes), 4)
        self.output = Spec((2, math.prod(self.boxes_shape)), "float32")

    def reference(self) -> np.ndarray:
        boxes = self.y_terms[:, None, None] + self.x_terms[:, None] + np.array(self.size_terms, np.float32)
        if self.clip:
            boxes = np.clip(boxes, 0, 1)
        return np.stack([boxes, np.broadcast_to(np.array(self.variance, np.float32), self.boxes_shape)]).reshape(2, -1)

    def lower(self, build: Builder, out: Operand) -> None:
        rows, columns, _, _ = self.boxes_shape
        y = Term(build.table(self.y_terms).reshaped((rows, 1, 1, 4)))
        x = Term(build.table(self.x_terms).reshaped((columns, 1, 4)))
        sizes = Term(build.table(self.size_terms, "float32"))
        low, high = (0, 1) if self.clip else (-np.inf, np.inf)
        with output_in_layout(build, out) as result:
            boxes_and_variances = result.reshaped((2, *self.boxes_shape))
            lower_term(build, (y + x + sizes).clipped(low, high), boxes_and_variances.at(0, 0))
            copy(build, boxes_and_variances.at(0, 1), build.table(self.variance, "float32"))


class PriorBox(_PriorBoxes):
    """SSD's boxes for each cell of a grid, as OpenVINO's PriorBox makes them: `(2, H * W * boxes * 4)`.

    The first row has each box's left, top, right and bottom as fractions of the image, and the second its variances.

    grid, image: `(height, width)`, in cells and in pixels.
    min_sizes, max_sizes: each minimum gives a square, then one of side `sqrt(min * max)` if there are maxima, then a
        box of its own area for each aspect ratio but 1.
    flip: whether each ratio is followed by its inverse.
    step: from cell to cell in pixels, or the vertical and the horizontal step. By default the grid spans the image.

    >>> prior_box((1, 1), (100, 100), [50])[0]
    array([0.25, 0.25, 0.75, 0.75], dtype=float32)
    """

    name = "prior_box"

    def __init__(
        self,
        grid: int | Sequence[int],
        image: int | Sequence[int],
        min_sizes: ArrayLike,
        *,
        max_sizes: ArrayLike = (),
        aspect_ratios: ArrayLike = (),
        flip: bool = False,
        step: ArrayLike | None = None,
        offset: float = 0.5,
        variance: ArrayLike = 0.1,
        clip: bool = False,
    ) -> None:
        minima = check_positives("min_sizes", min_sizes)
        maxima = check_positives("max_sizes", max_sizes, min_count=0)
        if len(maxima) not in (0, len(minima)):
            raise BadArgument("max_sizes", f"none, or {len(minima)}", str(len(maxima)))
        flip = checks.flag("flip", flip)
        ratios: list[float] = []
        for ratio in check_positives("aspect_ratios", aspect_ratios, min_count=0):
            if all(abs(ratio - earlier) >= 1e-6 for earlier in (1.0, *ratios)):
                ratios += [ratio, 1 / ratio] if flip else [ratio]
        sizes = []
        for index, size in enumerate(minima):
            sizes.append((size, size))
            if maxima:
                geometric_mean = (size * maxima[index]) ** 0.5
                sizes.append((geometric_mean, geometric_mean))
            sizes += [(size * ratio**0.5, size / ratio**0.5) for ratio in ratios]
        self.declare_grid(grid, image, sizes, step, offset, variance, clip)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        options = {"max_sizes": (60, 111), "aspect_ratios": (2, 3), "flip": True, "variance": (0.1, 0.1, 0.2, 0.2)}
        yield Example((3, 5), (90, 160), (30, 60), **options, clip=True)


class PriorBoxClustered(_PriorBoxes):
    """`prior_box` with each box's width and height given, in pixels.

    >>> prior_box_clustered((1, 1), (100, 100), [50], [100])[0]
    array([0.25, 0.  , 0.75, 1.  ], dtype=float32)
    """

    name = "prior_box_clustered"

    def __init__(
        self,
        grid: int | Sequence[int],
        image: int | Sequence[int],
        widths: ArrayLike,
        heights: ArrayLike,
        *,
        step: ArrayLike | None = None,
        offset: float = 0.5,
        variance: ArrayLike = 0.1,
        clip: bool = False,
    ) -> None:
        widths = check_positives("widths", widths)
        heights = check_positives("heights", heights)
        if len(widths) != len(heights):
            raise BadArgument("heights", f"{len(widths)}, one for each width", str(len(heights)))
        self.declare_grid(grid, image, list(zip(widths, heights)), step, offset, variance, clip)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example((4, 7), (64, 112), (9.4, 25.1, 14.7), (15, 39.6, 25.5), step=(16, 15))


prior_box = Operator(PriorBox)
prior_box_clustered = Operator(PriorBoxClustered)
