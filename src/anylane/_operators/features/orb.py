"""The declaration of `orb`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.declaration import Example, ExtraExample
from ..._core.lowering import lower_into
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.compact import PointList
from ...cpu_variants.common.image import Image
from ...cpu_variants.features import orb as cpu
from ..common.example_data import random_image, random_scene
from ..common.image import as_nhwc, image_argument, kernel_image, pixel_defines
from ..common.launches import SMALL_GROUP, allowed_group, launch_groups
from ..common.variable_length import VariableLength
from ..elementwise.select import fill_with
from ..filters.linear import GaussianBlur
from ..geometry.resize import Resize
from ..gradients.polar import Phase
from ..regions.runs import check_mask, one_image, random_mask
from .fast import FastCorners
from .keypoints import launch_sort, mask_image, shrunk
from .orb_tables import disc_weights, sampling_pattern

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_F = np.float32
_BLUR_SIZE, _BLUR_SIGMA = 7, 2.0
_NS_PER_PIXEL = 0.05  # to choose among a level's corners
_NS_PER_KEYPOINT = 500
_OPERATIONS_PER_CORNER = 2000
_OPERATIONS_PER_KEYPOINT = 20_000
_PADDING = (np.nan, np.nan, np.nan, np.nan, -1, 0, 0)  # of each array of `cpu.Keypoints`


class _Level(NamedTuple):
    """The operators that one level of the pyramid runs, and its share of the keypoints."""

    image: Spec  # `(1, H, W, 1)`
    shrink: Resize | None  # from the level before
    fast: FastCorners
    blur: GaussianBlur
    quota: int


class _LoweredLevel(NamedTuple):
    image: Image
    blurred: Image
    corners: PointList
    level: cpu.Level


@symbolic.per_call
def _quotas(limit: int, levels: int, scale: float) -> tuple[int, ...]:
    """Shares a limit among the levels in proportion to their sides. The last gets what rounding leaves."""
    weights = [1.0]
    while len(weights) < levels:
        weights.append(weights[-1] / scale)
    quotas: list[int] = []
    for weight in weights[:-1]:
        quotas.append(min(round(limit * weight / sum(weights)), limit - sum(quotas)))
    return (*quotas, limit - sum(quotas))


def _patches(image: np.ndarray, x: np.ndarray, y: np.ndarray, radius: int) -> np.ndarray:
    offsets = np.arange(-radius, radius + 1)
    return image[y[:, None, None] + offsets[:, None], x[:, None, None] + offsets].astype(np.int64)


def _harris_scores(image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    patches = _patches(image, x, y, cpu.HARRIS_RADIUS + 1)
    across, down = patches[:, :, 2:] - patches[:, :, :-2], patches[:, 2:] - patches[:, :-2]
    dx = across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]
    dy = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
    a, b, c = (products.sum((1, 2)) for products in (dx * dx, dx * dy, dy * dy))
    return (cpu.INVERSE_K * (a * c - b * b) - (a + c) ** 2).astype(_F)


def _describe(image: np.ndarray, blurred: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns each corner's two moments and its descriptor."""
    patches = _patches(image, x, y, cpu.RADIUS)
    moment_x, moment_y = ((patches * disc_weights()[:, axis, :-1]).sum((1, 2)).astype(_F) for axis in range(2))
    dx, dy = np.where((moment_x == 0) & (moment_y == 0), _F(1), moment_x)[:, None], moment_y[:, None]
    length = np.sqrt(dx * dx + dy * dy)
    cosine, sine = dx / length, dy / length

    def sample(u: np.ndarray, v: np.ndarray) -> np.ndarray:
        columns, rows = (np.rint(each).astype(int) for each in (u * cosine - v * sine, u * sine + v * cosine))
        return blurred[y[:, None] + rows, x[:, None] + columns]

    pattern = sampling_pattern()
    return moment_x, moment_y, np.packbits(sample(*pattern[:2]) < sample(*pattern[2:]), 1, bitorder="little")


class Orb(VariableLength):
    """Detects oriented FAST corners in a pyramid, and describes each with 256 bits, for `match_descriptors`.

    It returns `(points, scores, angles, levels, descriptors, count)`, level by level, with the highest Harris scores
    first. Angles are degrees, clockwise in the image. Descriptors are uint8 `(K, 32)`, and do not match OpenCV's.

    src: one uint8 image, with one channel.
    max_points: by default all corners are returned. A limit is shared among the levels, and the lists then have that
        length, of which the first `count` are real.
    mask: uint8 or bool. Only pixels that are set in it may be keypoints.
    levels, scale: each of up to 32 levels is `scale` times smaller than the one before. It is from 1.01 to 4.
    threshold: as for `fast_corners`.
    margin: how near a keypoint may be to the edge of its level, from 16 pixels.

    >>> image = np.zeros((70, 70), np.uint8)
    >>> image[35:, 35:], image[35, 35] = 200, 255
    >>> points, scores, angles, levels, descriptors, count = orb(image)
    >>> points.tolist(), angles.round().tolist(), descriptors.shape
    ([[35.0, 35.0]], [45.0], (1, 32))
    """

    name = "orb"
    results = ("points", "scores", "angles", "levels", "descriptors", "count")
    strided = True
    limit_name, default_capacity, count_is_exact = "max_points", 10000, True

    def __init__(
        self,
        src: Spec,
        max_points: int | None = None,
        mask: Spec | None = None,
        *,
        levels: int = 8,
        scale: float = 1.2,
        threshold: int = 20,
        margin: int = 31,
    ) -> None:
        self.source = source = one_image("src", src, ("uint8",))
        check_mask(mask, source)
        count = symbolic.pin(checks.integer("levels", levels, 1, 32))
        factor = checks.finite_number("scale", scale, 1.01, 4)
        contrast = checks.integer("threshold", threshold, 0, 255)
        self.margin = checks.integer("margin", margin, cpu.RADIUS + 1, 2**20)
        self.set_limit(max_points, count * src.size)
        quotas = None if self.limit is None else _quotas(self.limit, count, factor)

        self.pyramid: list[_Level] = []
        for number in range(count):
            height, width = shrunk(source.height, factor, number), shrunk(source.width, factor, number)
            if symbolic.minimum(height, width) <= 2 * self.margin:
                break
            image = Spec((1, height, width, 1), "uint8")
            shrink = Resize(self.pyramid[-1].image, (height, width)) if number else None
            fast = FastCorners(image, contrast).as_step(
                ((height + 1) // 2) * ((width + 1) // 2)
            )  # None are neighbours.
            blur = GaussianBlur(image, _BLUR_SIZE, sigma=_BLUR_SIGMA)
            self.pyramid.append(_Level(image, shrink, fast, blur, fast.capacity if quotas is None else quotas[number]))

    def outputs_for(self, capacity: int) -> tuple[Spec, ...]:
        floats = (Spec(shape, "float32") for shape in ((capacity, 2), (capacity,), (capacity,)))
        return *floats, Spec((capacity,), "int32"), Spec((capacity, cpu.TESTS // 8), "uint8"), Spec((), "int32")

    def _scales(self, level: _Level) -> tuple[float, float]:
        return self.source.width / level.image.shape[2], self.source.height / level.image.shape[1]

    def _reference_level(self, level: _Level, batch: np.ndarray, mask: np.ndarray | None) -> list[np.ndarray]:
        """Returns a level's points, scores, moments and descriptors."""
        image, (_, height, width, _) = batch[0, :, :, 0], batch.shape
        (points,), (strengths,), (count,) = level.fast.reference(batch)
        (x, y), strengths = points[:count].T.astype(np.int64), strengths[:count]
        is_eligible = np.min([x, y, width - 1 - x, height - 1 - y], 0) >= self.margin
        if mask is not None:
            rows, columns = (
                (2 * y + 1) * self.source.height // (2 * height),
                (2 * x + 1) * self.source.width // (2 * width),
            )
            is_eligible &= mask.reshape(self.source[2:4])[rows, columns] != 0
        stronger = np.searchsorted(np.sort(-strengths[is_eligible]), -strengths)
        x, y = (each[is_eligible & (stronger < 2 * level.quota)] for each in (x, y))
        scores = _harris_scores(image, x, y)
        best = np.argsort(-scores, kind="stable")[: level.quota]
        x, y = x[best], y[best]
        points = (np.stack([x, y], 1).astype(_F) + _F(0.5)) * np.array(self._scales(level), _F) - _F(0.5)
        blurred = level.blur.reference(batch).reshape(image.shape)
        return [points, scores[best] * _F(cpu.HARRIS_SCALE), *_describe(image, blurred, x, y)]

    def reference(self, src: np.ndarray, mask: np.ndarray | None) -> tuple[Any, ...]:
        points, scores, angles, levels, descriptors = (np.empty(spec.shape, spec.dtype) for spec in self.output[:-1])
        moments = np.empty((2, self.capacity), _F)
        lists = points, scores, *moments, levels, descriptors
        for each, value in zip(lists, _PADDING):
            each[...] = value
        image, total = src.reshape(self.source[1:]), 0
        for number, level in enumerate(self.pyramid):
            image = level.shrink.reference(image).astype(np.uint8) if level.shrink else image
            *found, bits = self._reference_level(level, image, mask)
            for each, values in zip(lists, (*found, np.full(len(bits), number), bits)):
                each[total : total + len(bits)] = values[: max(self.capacity - total, 0)]
            total += len(bits)
        angles[...] = self._phase().reference(*moments)
        return points, scores, angles, levels, descriptors, total

    def _phase(self) -> Phase:
        return Phase(self.output[1], self.output[1], unit="degrees")

    def _lower(
        self,
        build: Builder,
        outs: tuple[Operand, ...],
        src: Operand,
        finish_level: Callable[[_LoweredLevel, tuple[Any, ...]], None],
    ) -> None:
        """Adds the steps that back ends share. `finish_level` also gets the last arguments of `describe_corners`."""
        points, scores, angles, levels, descriptors, count = (build.dense(out, 2) for out in outs)
        moments = build.temporary(scores.spec), build.temporary(scores.spec)
        arrays = points, scores, *moments, levels, descriptors, count
        for array, value in zip(arrays, _PADDING):
            fill_with(build, array, value)
        keypoints = cpu.Keypoints._make([*arrays, self.capacity])
        shared = build.table(disc_weights()), build.table(sampling_pattern()), cpu.HARRIS_SCALE, keypoints
        totals = build.temporary(Spec((len(self.pyramid) + 1,), "int32"))
        image = as_nhwc(build, src)
        for number, level in enumerate(self.pyramid):
            if level.shrink:
                larger, image = image, build.temporary(level.image)
                lower_into(build, level.shrink, [image], [larger])
            # These are freed, so that every level has the memory of the first.
            specs = *level.fast.outputs, level.image, Spec((level.fast.capacity,), "int64"), Spec((1,), "int32")
            *found, blurred, keys, key_count = own = [build.allocate(spec) for spec in specs]
            lower_into(build, level.fast, found, [image])
            lower_into(build, level.blur, [blurred], [image])
            record = cpu.Level(number, level.quota, self.margin, *self._scales(level), keys, key_count, totals)
            corners = PointList._make([*found, level.fast.capacity])
            finish_level(_LoweredLevel(image_argument(image), kernel_image(build, blurred), corners, record), shared)
            for operand in own:
                build.free(operand)
        lower_into(build, self._phase(), [angles], moments)

    def _ranks(self, level: cpu.Level) -> int:
        """Returns how many work items describe a level's keys. The first also counts them, even if there are none."""
        return symbolic.maximum(symbolic.minimum(level.quota, self.capacity), 1)

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, ...], src: Operand, mask: Operand | None) -> None:
        def finish_level(lowered: _LoweredLevel, shared: tuple[Any, ...]) -> None:
            image, _, corners, level = lowered
            scratch = build.scratch(cpu.FAST_SCORES, "int32"), build.scratch(corners.capacity, "int64")
            kernel = build.kernel("orb_choose", cpu.choose_corners)
            build.run(
                kernel, 1, _NS_PER_PIXEL * image.data.size, image, mask_image(build, mask), corners, level, *scratch
            )
            kernel = build.kernel("orb_describe", cpu.describe_corners)
            build.run(kernel, self._ranks(level), _NS_PER_KEYPOINT, *lowered, *shared)

        self._lower(build, outs, src, finish_level)

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, ...], src: Operand, mask: Operand | None) -> None:
        histogram = build.temporary(Spec((cpu.FAST_SCORES,), "int32"))

        def launch(name: str, items: int, operations: int, *arguments: Any) -> None:
            build.launch(
                build.kernel("features/orb.cl", name, pixel_defines("uint8")), (items, 1, 1), operations, *arguments
            )

        def finish_level(lowered: _LoweredLevel, shared: tuple[Any, ...]) -> None:
            image, _, corners, level = lowered
            for counters in (histogram, level.key_count):
                fill_with(build, counters, 0)
            work = corners.capacity, _OPERATIONS_PER_CORNER
            launch("count_scores", *work, image, mask_image(build, mask), corners, level, histogram)
            launch("score_corners", *work, image, corners, level, histogram)
            launch_sort(build, 1, level.keys, level.key_count, corners.capacity)
            describe = build.kernel("features/orb.cl", "describe_corners", pixel_defines("uint8"))
            grid = allowed_group(build, describe, SMALL_GROUP), self._ranks(level), 1
            launch_groups(build, describe, grid, _OPERATIONS_PER_KEYPOINT, *lowered, *shared)

        self._lower(build, outs, src, finish_level)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        options = {"levels": 2, "scale": 1.05, "threshold": 2, "margin": 16}
        yield Example(random_image(rng, (36, 42), "uint8"), 6, random_mask(rng, (36, 42), 0.8), **options)
        yield ExtraExample(random_scene(rng, (50, 67, 1)), 40, levels=3, scale=1.1, margin=16)


orb = Operator(Orb)
