"""The declaration of `optical_flow`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration, Example
from ..._core.lowering import lower_into
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec, describe
from ...cpu_variants.features import optical_flow as cpu
from ..common.example_data import random_scene
from ..common.image import ImageShape, Padding, kernel_image, multiply_q15, pixel_defines
from ..filters.linear import GaussianBlur
from ..pyramids.pyramid_down import PyramidDown

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

MAX_WINDOW, MAX_SIZE = 127, 2**20
_F, _REFLECTING = np.float32, Padding("reflect101", np.zeros(1))


def _sample_patch(image: np.ndarray, corner: np.ndarray, search: cpu.SearchParams, margin: int = 0) -> np.ndarray:
    (left, top), fractions = np.divmod(
        np.rint(corner * _F(1 << cpu.POSITION_BITS)).astype(np.int64), 1 << cpu.POSITION_BITS
    )
    rows = _REFLECTING.fold(top + np.arange(-margin, search.height + margin + 1), image.shape[0])
    columns = _REFLECTING.fold(left + np.arange(-margin, search.width + margin + 1), image.shape[1])
    values = image[rows[:, None], columns].astype(np.int64) << cpu.LEVEL_BITS
    for fraction in fractions << 15 - cpu.POSITION_BITS:
        values = (values[:, :-1] + multiply_q15(np.diff(values), fraction)).T
    return values


def _gradient_x(patch: np.ndarray) -> np.ndarray:
    steps = patch[:, 2:] - patch[:, :-2]
    return multiply_q15(steps[:-2] + steps[2:], cpu.SCHARR_OUTER) + multiply_q15(steps[1:-1], cpu.SCHARR_CENTER)


def _in_interior(shape: tuple[int, ...], corner: np.ndarray, search: cpu.SearchParams) -> np.ndarray:
    """Returns a mask of the window's pixels that lie in the image, and not on its outermost rows or columns."""
    left, top = np.rint(corner * _F(1 << cpu.POSITION_BITS)).astype(np.int64) >> cpu.POSITION_BITS
    rows, columns = np.ogrid[top : top + search.height, left : left + search.width]
    return np.asarray((rows > 0) & (rows < shape[0] - 1) & (columns > 0) & (columns < shape[1] - 1))


def _track(
    before: np.ndarray, after: np.ndarray, start: np.ndarray, position: np.ndarray, search: cpu.SearchParams
) -> tuple[Any, ...]:
    """The definition, for one window's corner on one level: where it went, whether it was found, and its error."""

    def is_near(corner: np.ndarray) -> bool:
        return bool(-search.width <= corner[0] < before.shape[1] and -search.height <= corner[1] < before.shape[0])

    def products(values: np.ndarray) -> list[Any]:
        return [_F((values * gradient).sum()) * _F(2**-20) for gradient in gradients]

    if not is_near(start):
        return position, False, 0
    patch = _sample_patch(before, start, search, 1)
    gradients = [
        gradient * _in_interior(before.shape, start, search)
        for gradient in (_gradient_x(patch), _gradient_x(patch.T).T)
    ]
    area, last = search.height * search.width, np.ones(2, _F)
    (a, b), (_, c) = map(products, gradients)
    determinant, eigenvalue = a * c - b * b, (a + c - np.sqrt((a - c) * (a - c) + 4 * b * b)) / _F(2 * area)
    if eigenvalue < _F(search.min_eigenvalue) or determinant < 2**-23:
        return position, False, 0
    for iteration in range(search.iterations):
        if not is_near(position):
            break
        p, q = products(
            (_sample_patch(after, position, search) - patch[1:-1, 1:-1]) * _in_interior(after.shape, position, search)
        )
        step = np.array([b * q - c * p, b * p - a * q]) / determinant
        position = position + step
        if (step * step).sum() <= _F(search.epsilon_squared):
            break
        if iteration and (np.abs(step + last) < _F(0.01)).all():
            position = position - step / 2
            break
        last = step
    point = position + np.array([search.width - 1, search.height - 1], _F) / 2
    if not ((point >= -0.5) & (point <= np.array(after.shape[::-1], _F) - 0.5)).all():
        return position, False, 0
    return (
        position,
        True,
        _F(np.abs(_sample_patch(after, position, search) - patch[1:-1, 1:-1]).sum()) / _F(area << cpu.LEVEL_BITS),
    )


class OpticalFlow(Declaration):
    """Follows points from one frame to the next, by pyramidal Lucas-Kanade: `(moved, found, errors)`.

    `found` is False for a point that is NaN, leaves the image, or has too little texture. Near the edge, only the
    part of a window that is inside both frames is matched. An error is the mean absolute difference of the two windows.

    before, after: uint8 `(H, W)`.
    points: float32 `(n, 2)`, as `(x, y)`.
    guesses: where to start looking; by default, where the points were.
    window: one number or `(height, width)`, from 3 to 127.
    levels: of the pyramids, counting the frames themselves. Those no larger than the window are left out.
    iterations, epsilon: each level takes at most so many steps, and stops at one that is no longer than so many pixels.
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
        if size.ndim == 4 or not 0 < min(size[2:4]) <= max(size[2:4]) <= MAX_SIZE:
            raise BadArgument("before", "one image, of 1 to 2**20 pixels on a side", f"shape {before.shape}")
        checks.dtype("points", points, "float32")
        if points.shape[1:] != (2,):
            raise BadArgument("points", "shape (n, 2)", str(points.shape))
        for name, spec, expected in (("after", after, before), ("guesses", guesses or points, points)):
            if spec != expected:
                raise BadArgument(name, describe(expected), describe(spec))
        height, width = (
            checks.integer("window", side, 3, MAX_WINDOW) for side in checks.kernel_size("window", window, MAX_WINDOW)
        )
        self.downsamplers: list[PyramidDown] = []
        for _ in range(checks.integer("levels", levels, 1, 21) - 1):
            downsampler = PyramidDown(self.downsamplers[-1].output if self.downsamplers else before)
            if downsampler.output.shape[0] > height and downsampler.output.shape[1] > width:
                self.downsamplers.append(downsampler)
        stop = checks.integer("iterations", iterations, 0, 1000), checks.finite_number("epsilon", epsilon, 0, 1e6) ** 2
        least, top = checks.finite_number("min_eigenvalue", min_eigenvalue, 0), len(self.downsamplers)
        self.searches = [
            cpu.SearchParams(
                height, width, *stop, least, 0.5**level, 0.5**top if level == top else 2.0, int(level == 0)
            )
            for level in range(top, -1, -1)
        ]
        self.output = points, Spec(points.shape[:1], bool), Spec(points.shape[:1], "float32")

    def reference(
        self, before: np.ndarray, after: np.ndarray, points: np.ndarray, guesses: Any
    ) -> tuple[np.ndarray, ...]:
        frames = [(before, after)]
        for downsampler in self.downsamplers:
            frames.insert(0, (downsampler.reference(frames[0][0]), downsampler.reference(frames[0][1])))
        moved = points if guesses is None else guesses
        for (old, new), search in zip(frames, self.searches):
            half = np.array([search.width - 1, search.height - 1], _F) / 2
            corners = zip(points * _F(search.scale) - half, moved * _F(search.guess_scale) - half)
            results = [
                _track(old.reshape(old.shape[:2]), new.reshape(new.shape[:2]), *pair, search) for pair in corners
            ]
            positions, found, errors = map(np.array, zip(*results))
            moved = positions + half
        return moved, found, errors

    def _lower_pyramids(
        self, build: Builder, outs: Any, before: Operand, after: Operand, points: Operand, guesses: Any
    ) -> Iterator[tuple[Any, ...]]:
        """Builds the pyramids, and gives each level's arguments, coarsest first."""
        frames = [[before, after]]
        for downsampler in self.downsamplers:
            frames.insert(0, [build.temporary(downsampler.output) for _ in "ab"])
            for smaller, larger in zip(*frames[:2]):
                lower_into(build, downsampler, [smaller], [larger])
        points, moved, *rest = (build.dense(each, 2) for each in (points, *outs))
        guesses = build.dense(guesses, 2) if guesses else points
        for pair, search in zip(frames, self.searches):
            yield *(kernel_image(build, each) for each in pair), search, cpu.Tracks(points, guesses, moved, *rest)
            guesses = moved

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, ...], *operands: Any) -> None:
        lanes, (height, width) = build.variant.lanes, self.searches[0][:2]
        kernel, pitch = build.kernel("flow", cpu.flow_kernel(lanes), (1, 2 * lanes)), cpu.patch_pitch(lanes, int(width))
        for arguments in self._lower_pyramids(build, outs, *operands):
            patches = [build.scratch((height + 3) * pitch, dtype) for dtype in ("uint8", *["int16"] * 4)]
            build.run(kernel, outs[1].size, 2 * height * width, *arguments, cpu.Patches(pitch, *patches))

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, ...], *operands: Any) -> None:
        count, search = outs[1].size, self.searches[0]
        patches = build.temporary(Spec((search.height + 2, search.width + 2, count), "int16"))
        for arguments in self._lower_pyramids(build, outs, *operands):
            kernel = build.kernel("features/optical_flow.cl", "flow", pixel_defines("uint8"))
            build.launch(
                kernel,
                (count, 1, 1),
                60 * search.height * search.width * (search.iterations + 3),
                *arguments,
                patches,
                count,
            )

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
