"""The declaration of `optical_flow`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration, Example
from ..._core.lowering import lower_into
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec, describe
from ...cpu_variants.common.image import Image
from ...cpu_variants.features import optical_flow as cpu
from ..common.example_data import random_scene
from ..common.image import ImageShape, Padding, kernel_image, multiply_q15, pixel_defines
from ..common.launches import group_for
from ..filters.linear import GaussianBlur
from ..pyramids.pyramid_down import PyramidDown

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

MAX_WINDOW = 127
MAX_SIZE = 2**20

_NS_PER_WINDOW_PIXEL = 2
_OPERATIONS_PER_WINDOW_PIXEL = 60  # In each pass over the window.
_LOOP_TURNS_PER_WINDOW_PIXEL = 4  # One is its own, and the others are those of sampling it.
_REDUCTION_PIXELS = 8  # The reductions of one pass cost a work-item about as much as so many pixels.
_SETUP_PASSES = 3  # Sampling, the structure tensor and the error each take one.
_REFLECTING = Padding("reflect101", np.zeros(1))
_F = np.float32


class _Level(NamedTuple):
    """The leading arguments of the kernel for one pyramid level."""

    before: Image
    after: Image
    search: cpu.SearchParams
    tracks: cpu.Tracks


def _to_fixed_point(position: np.ndarray) -> np.ndarray:
    return np.rint(position * _F(1 << cpu.POSITION_BITS)).astype(np.int64)


def _half_window(search: cpu.SearchParams) -> np.ndarray:
    """Returns the offset `(x, y)` from a window's top left corner to its centre."""
    return np.array([search.width - 1, search.height - 1], _F) / 2


def _sample_patch(image: np.ndarray, corner: np.ndarray, search: cpu.SearchParams, margin: int = 0) -> np.ndarray:
    """Interpolates the window that has this top left corner, in the kernels' fixed point."""
    (left, top), fractions = np.divmod(_to_fixed_point(corner), 1 << cpu.POSITION_BITS)
    rows = _REFLECTING.fold(top + np.arange(-margin, search.height + margin + 1), image.shape[0])
    columns = _REFLECTING.fold(left + np.arange(-margin, search.width + margin + 1), image.shape[1])
    values = image[rows[:, None], columns].astype(np.int64) << cpu.LEVEL_BITS
    for fraction in fractions << (15 - cpu.POSITION_BITS):  # Each pass interpolates one axis, and transposes.
        values = (values[:, :-1] + multiply_q15(np.diff(values), fraction)).T
    return values


def _gradient_x(patch: np.ndarray) -> np.ndarray:
    steps = patch[:, 2:] - patch[:, :-2]
    return multiply_q15(steps[:-2] + steps[2:], cpu.SCHARR_OUTER) + multiply_q15(steps[1:-1], cpu.SCHARR_CENTER)


def _in_interior(shape: tuple[int, ...], corner: np.ndarray, search: cpu.SearchParams) -> np.ndarray:
    """Returns a mask of the window's pixels that lie in the image, and not on its outermost rows or columns."""
    left, top = _to_fixed_point(corner) >> cpu.POSITION_BITS
    rows, columns = np.ogrid[top : top + search.height, left : left + search.width]
    return np.asarray((rows > 0) & (rows < shape[0] - 1) & (columns > 0) & (columns < shape[1] - 1))


def _track(
    before: np.ndarray, after: np.ndarray, start: np.ndarray, position: np.ndarray, search: cpu.SearchParams
) -> tuple[np.ndarray, bool, float | np.float32]:
    """Tracks one window on one level, from its corner `start` in `before` and the guess `position` in `after`.

    Returns the corner's new position, whether it was found, and the error.
    """

    def is_near(corner: np.ndarray) -> bool:
        return bool(-search.width <= corner[0] < before.shape[1] and -search.height <= corner[1] < before.shape[0])

    if not is_near(start):
        return position, False, 0
    patch = _sample_patch(before, start, search, margin=1)
    interior = _in_interior(before.shape, start, search)
    dx = _gradient_x(patch) * interior
    dy = _gradient_x(patch.T).T * interior

    def gradient_products(values: np.ndarray) -> list[np.float32]:
        return [_F((values * gradient).sum()) * _F(2**-20) for gradient in (dx, dy)]

    def difference_at(corner: np.ndarray) -> np.ndarray:
        return _sample_patch(after, corner, search) - patch[1:-1, 1:-1]

    area = search.height * search.width
    a, b = gradient_products(dx)
    _, c = gradient_products(dy)
    determinant = a * c - b * b
    eigenvalue = (a + c - np.sqrt((a - c) * (a - c) + 4 * b * b)) / _F(2 * area)
    if eigenvalue < _F(search.min_eigenvalue) or determinant < 2**-23:
        return position, False, 0

    last_step = np.ones(2, _F)
    for iteration in range(search.iterations):
        if not is_near(position):
            break
        p, q = gradient_products(difference_at(position) * _in_interior(after.shape, position, search))
        step = np.array([b * q - c * p, b * p - a * q]) / determinant
        position = position + step
        if (step * step).sum() <= _F(search.epsilon_squared):
            break
        if iteration and (np.abs(step + last_step) < _F(0.01)).all():  # It oscillates, so settle in the middle.
            position = position - step / 2
            break
        last_step = step

    point = position + _half_window(search)
    if not ((point >= -0.5) & (point <= np.array(after.shape[::-1], _F) - 0.5)).all():
        return position, False, 0
    return position, True, _F(np.abs(difference_at(position)).sum()) / _F(area << cpu.LEVEL_BITS)


class OpticalFlow(Declaration):
    """Tracks points from one frame to the next by pyramidal Lucas-Kanade, and returns `(moved, found, errors)`.

    `found` is False for a point that is NaN, leaves the image, or has too little texture. Near the edge, only the
    part of a window that is inside both frames is matched. An error is the mean absolute difference of the two windows.

    before, after: uint8 `(H, W)`.
    points: float32 `(n, 2)`, as `(x, y)`. With OpenCV's `(n, 1, 2)`, every result has that extra axis.
    guesses: where to start looking; by default, where the points were.
    window: one number or `(height, width)`, from 3 to 127.
    levels: the number of pyramid levels, counting the frames. Those no larger than the window are left out.
    iterations, epsilon: a level stops after `iterations` steps, or after a step of at most `epsilon` pixels.
    min_eigenvalue: how much texture a window needs, in OpenCV's units.

    >>> y, x = np.indices((40, 40))
    >>> before, after = (np.uint8(100 + 50 * np.sin((x - shift) / 3) + 50 * np.sin(y / 3)) for shift in (0, 2))
    >>> optical_flow(before, after, np.float32([[20, 20]]))[0].round(1)
    array([[22., 20.]], dtype=float32)
    """

    name = "optical_flow"
    results = ("moved", "found", "errors")
    strided = True

    def __init__(
        self,
        before: Spec,
        after: Spec,
        points: Spec,
        *,
        guesses: Spec | None = None,
        window: int | Sequence[int] = 21,
        levels: int = 4,
        iterations: int = 30,
        epsilon: float = 0.01,
        min_eigenvalue: float = 1e-4,
    ) -> None:
        size = ImageShape.of_gray("before", before)
        if size.ndim == 4 or not all(0 < side <= MAX_SIZE for side in size[2:4]):
            raise BadArgument("before", "one image, of 1 to 2**20 pixels on a side", f"shape {before.shape}")
        checks.dtype("points", points, "float32")
        if points.shape[1:] not in ((2,), (1, 2)):
            raise BadArgument("points", "shape (n, 2) or (n, 1, 2)", str(points.shape))
        for name, spec, expected in (("after", after, before), ("guesses", guesses or points, points)):
            if spec != expected:
                raise BadArgument(name, describe(expected), describe(spec))
        height, width = (
            checks.integer("window", each, 3, MAX_WINDOW) for each in checks.kernel_size("window", window, MAX_WINDOW)
        )
        self.downsamplers: list[PyramidDown] = []
        for _ in range(checks.integer("levels", levels, 1, 21) - 1):
            downsampler = PyramidDown(self.downsamplers[-1].output if self.downsamplers else before)
            if downsampler.output.shape[0] > height and downsampler.output.shape[1] > width:
                self.downsamplers.append(downsampler)
        iterations = checks.integer("iterations", iterations, 0, 1000)
        epsilon = checks.finite_number("epsilon", epsilon, 0, 1e6)
        min_eigenvalue = checks.finite_number("min_eigenvalue", min_eigenvalue, 0)
        coarsest = len(self.downsamplers)
        self.searches = [
            cpu.SearchParams(
                height,
                width,
                iterations,
                epsilon_squared=epsilon**2,
                min_eigenvalue=min_eigenvalue,
                scale=0.5**level,
                guess_scale=0.5**level if level == coarsest else 2.0,
                is_finest=int(level == 0),
            )
            for level in range(coarsest, -1, -1)
        ]
        self.output = points, Spec(points.shape[:-1], bool), Spec(points.shape[:-1], "float32")

    def reference(
        self, before: np.ndarray, after: np.ndarray, points: np.ndarray, guesses: np.ndarray | None
    ) -> tuple[np.ndarray, ...]:
        frames = [(before, after)]
        for downsampler in self.downsamplers:
            frames.insert(0, (downsampler.reference(frames[0][0]), downsampler.reference(frames[0][1])))
        points = points.reshape(-1, 2)
        moved = points if guesses is None else guesses.reshape(-1, 2)
        for (old, new), search in zip(frames, self.searches):
            half = _half_window(search)
            corners = zip(points * _F(search.scale) - half, moved * _F(search.guess_scale) - half)
            results = [
                _track(old.reshape(old.shape[:2]), new.reshape(new.shape[:2]), *pair, search) for pair in corners
            ]
            positions, found, errors = map(np.array, zip(*results))
            moved = positions + half
        return moved, found, errors

    def _lower_pyramids(
        self,
        build: Builder,
        outs: tuple[Operand, ...],
        before: Operand,
        after: Operand,
        points: Operand,
        guesses: Operand | None,
    ) -> list[_Level]:
        """Adds the kernels that build both pyramids, and returns their levels, coarsest first."""
        frames = [[before, after]]
        for downsampler in self.downsamplers:
            smaller_frames = [build.temporary(downsampler.output), build.temporary(downsampler.output)]
            for smaller, larger in zip(smaller_frames, frames[0]):
                lower_into(build, downsampler, [smaller], [larger])
            frames.insert(0, smaller_frames)
        points, moved, found, errors = (build.dense(each, 3) for each in (points, *outs))
        guesses = build.dense(guesses, 3) if guesses else points
        levels = []
        for (old, new), search in zip(frames, self.searches):
            tracks = cpu.Tracks(points, guesses, moved, found, errors)
            levels.append(_Level(kernel_image(build, old), kernel_image(build, new), search, tracks))
            guesses = moved
        return levels

    def on_cpu(
        self,
        build: CpuBuilder,
        outs: tuple[Operand, ...],
        before: Operand,
        after: Operand,
        points: Operand,
        guesses: Operand | None,
    ) -> None:
        lanes = build.variant.lanes
        search = self.searches[0]
        kernel = build.kernel("flow", cpu.flow_kernel(lanes), (1, 2 * lanes))
        pitch = cpu.patch_pitch(lanes, search.width)
        patch_size = (search.height + 3) * pitch
        ns_per_point = _NS_PER_WINDOW_PIXEL * search.height * search.width
        for level in self._lower_pyramids(build, outs, before, after, points, guesses):
            patches = cpu.Patches(
                pitch,
                pixels=build.scratch(patch_size, "uint8"),
                before=build.scratch(patch_size, "int16"),
                after=build.scratch(patch_size, "int16"),
                dx=build.scratch(patch_size, "int16"),
                dy=build.scratch(patch_size, "int16"),
            )
            build.run(kernel, points.shape[0], ns_per_point, *level, patches)

    def on_opencl(
        self,
        build: OpenCLBuilder,
        outs: tuple[Operand, ...],
        before: Operand,
        after: Operand,
        points: Operand,
        guesses: Operand | None,
    ) -> None:
        count = points.shape[0]
        search = self.searches[0]
        patches = build.temporary(Spec((count, search.height + 2, search.width + 2), "int16"))
        kernel = build.kernel("features/optical_flow.cl", "flow", pixel_defines("uint8"))
        group = group_for(build, kernel, before.size)
        pixels = math.prod(patches.shape[1:]) // group + _REDUCTION_PIXELS
        visits = pixels * (search.iterations + _SETUP_PASSES)  # by one work-item
        operations, turns = _OPERATIONS_PER_WINDOW_PIXEL * visits, _LOOP_TURNS_PER_WINDOW_PIXEL * visits
        for level in self._lower_pyramids(build, outs, before, after, points, guesses):
            build.launch(kernel, (group, count, 1), operations, *level, patches, group=(group, 1), loop_turns=turns)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for (height, width), window, count in (
            ((26, 90), 5, 9),
            ((45, 70), (35, 17), 3),
            ((1, 1), 3, 2),
            ((12, 150), (3, 33), 5),
        ):
            scene = random_scene(rng, (height + 1, width + 2))
            scene = GaussianBlur(Spec(scene.shape, "uint8"), 5).reference(scene)
            points = rng.uniform(-2, (width + 2, height + 2), (count, 2)).astype(_F)
            yield Example(scene[1:, 2:].copy(), scene[:-1, :-2].copy(), points, window=window, iterations=6)
        wild = np.array([[np.nan, 3], [np.inf, 3], [-3e9, 3], [9, 5], [70, 6]], _F)
        yield Example(scene, scene, wild, window=7, levels=1, min_eigenvalue=0)


optical_flow = Operator(OpticalFlow)
