"""The default boxes of single-shot detectors."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.composite import Term, lower_term
from ..common.layout import LayoutAgnostic, output_in_layout
from ..common.strided_copy import copy

_MAX_GRID_SIZE, _MAX_SIZES = 2**16, 256


def check_positives(argument: str, value: Any, least: int = 1) -> list[float]:
    expected = f"{least} to {_MAX_SIZES} positive numbers"
    numbers = checks.coefficients(
        argument, value, expected, lambda shape: len(shape) < 2 and least <= math.prod(shape) <= _MAX_SIZES
    )
    if ((numbers < 2**-20) | (numbers > 2**20)).any():
        raise BadArgument(argument, f"{expected}, from 2**-20 to 2**20", checks.short_repr(value))
    return list(map(float, numbers.ravel()))


class _PriorBoxes(LayoutAgnostic):
    def arrange(
        self, grid: Any, image: Any, sizes: Sequence[Any], step: Any, offset: Any, variance: Any, clip: Any
    ) -> None:
        """`sizes` has each box's width and height."""
        (rows, columns), (height, width) = (
            checks.kernel_size("grid", grid, _MAX_GRID_SIZE),
            checks.kernel_size("image", image, 2**24),
        )
        steps = [height / rows, width / columns] if step is None else check_positives("step", step)
        self.variance, self.clips = (
            np.array(check_positives("variance", variance), np.float32),
            checks.flag("clip", clip),
        )
        for name, numbers, counts in (("step", steps, (1, 2)), ("variance", self.variance, (1, 4))):
            if len(numbers) not in counts:
                raise BadArgument(name, f"one number or {counts[1]}", str(len(numbers)))
        shift = checks.finite_number("offset", offset, -16, 16)
        xs, ys = (np.arange(columns) + shift) * steps[-1] / width, (np.arange(rows) + shift) * steps[0] / height
        halves = np.array(sizes) / (width, height) / 2
        parts = (
            ys.reshape(-1, 1, 1, 1) * (0, 1, 0, 1),
            xs.reshape(-1, 1, 1) * (1, 0, 1, 0),
            np.hstack([-halves, halves]),
        )
        self.parts, self.shape = [each.astype(np.float32) for each in parts], (rows, columns, len(sizes), 4)
        self.output = Spec((2, math.prod(self.shape)), "float32")

    def reference(self) -> np.ndarray:
        boxes = self.parts[0] + self.parts[1] + self.parts[2]
        return np.stack(
            [np.clip(boxes, 0, 1) if self.clips else boxes, np.broadcast_to(self.variance, self.shape)]
        ).reshape(2, -1)

    def lower(self, build: Any, out: Operand) -> None:
        down, across, extents = (Term(build.table(each)) for each in self.parts)
        with output_in_layout(build, out) as result:
            both = result.reshaped((2, *self.shape))
            lower_term(
                build, (down + across + extents).clipped(*((0, 1) if self.clips else (-np.inf, np.inf))), both.at(0, 0)
            )
            copy(build, both.at(0, 1), build.table(self.variance))


class PriorBox(_PriorBoxes):
    """SSD's boxes for each cell of a grid, as OpenVINO's PriorBox makes them: `(2, H * W * boxes * 4)`.

    The first row has each box's left, top, right and bottom as fractions of the image, and the second its variances.

    grid, image: `(height, width)`, in cells and in pixels.
    min_sizes, max_sizes: each minimum gives a square, then one of side `sqrt(min * max)` if there are maxima, then a
        box of its own area for each aspect ratio but 1.
    flip: whether each ratio is followed by its inverse.
    step: from cell to cell in pixels, or that down and across. By default the grid spans the image.

    >>> prior_box((1, 1), (100, 100), [50])[0]
    array([0.25, 0.25, 0.75, 0.75], dtype=float32)
    """

    name = "prior_box"

    def __init__(
        self,
        grid: Any,
        image: Any,
        min_sizes: Any,
        *,
        max_sizes: Any = (),
        aspect_ratios: Any = (),
        flip: bool = False,
        step: Any = None,
        offset: float = 0.5,
        variance: Any = 0.1,
        clip: bool = False,
    ) -> None:
        least, most, ratios = check_positives("min_sizes", min_sizes), check_positives("max_sizes", max_sizes, 0), [1.0]
        if len(most) not in (0, len(least)):
            raise BadArgument("max_sizes", f"none, or {len(least)}", str(len(most)))
        flips = checks.flag("flip", flip)
        for ratio in check_positives("aspect_ratios", aspect_ratios, 0):
            if all(abs(ratio - earlier) >= 1e-6 for earlier in ratios):
                ratios += [ratio, 1 / ratio][: 1 + flips]
        sizes = []
        for index, side in enumerate(least):
            sizes += [(side, side), *(((side * larger) ** 0.5,) * 2 for larger in most[index : index + 1])]
            sizes += [(side * ratio**0.5, side / ratio**0.5) for ratio in ratios[1:]]
        self.arrange(grid, image, sizes, step, offset, variance, clip)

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
        grid: Any,
        image: Any,
        widths: Any,
        heights: Any,
        *,
        step: Any = None,
        offset: float = 0.5,
        variance: Any = 0.1,
        clip: bool = False,
    ) -> None:
        across, down = check_positives("widths", widths), check_positives("heights", heights)
        if len(across) != len(down):
            raise BadArgument("heights", f"{len(across)}, one for each width", str(len(down)))
        self.arrange(grid, image, list(zip(across, down)), step, offset, variance, clip)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example((4, 7), (64, 112), (9.4, 25.1, 14.7), (15, 39.6, 25.5), step=(16, 15))


prior_box, prior_box_clustered = Operator(PriorBox), Operator(PriorBoxClustered)
