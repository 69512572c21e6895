"""The operator `remap`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import channel_class
from ...cpu_variants.geometry import remap as cpu, sampler_shuffle
from ...cpu_variants.geometry.sampler import Sampler
from ...cpu_variants.geometry.sampler_coordinates import Locations
from ...cpu_variants.geometry.sampler_interior import TAPS, is_fixed_point
from ..common.elementwise import random_values
from ..common.example_data import random_image
from ..common.image import BORDERS, DTYPES, BorderMode, BorderValue, ImageShape, as_nhwc
from ..common.layout import ensure_layout
from .sampler import Interpolation, SamplingOperator, is_common_case, sampled_dtypes, sampling_defines, unprepared_runs

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


_PREPARED_PIXELS_PER_NS = 2
_MAX_SHADER_LOOP_STEPS = 32  # for one element, with bicubic's 4 by 4 taps


class Remap(SamplingOperator):
    """Samples an image at the coordinates in two maps: `out[y, x] = src[map_y[y, x], map_x[y, x]]`.

    src: `(H, W)`, `(H, W, C)` or `(N, H, W, C)`; uint8, uint16, int16, float32 or float64. "nearest" takes any type.
    map_x, map_y: float32, in the output's height and width. For a batch, `(N, h, w)` gives each image its own.
        Pixel centres are at whole numbers. Without `map_y`, `map_x` has a last axis of `(x, y)`.
    interpolation: "nearest", "bilinear", "bicubic" or "lanczos".
    border: "constant", "replicate", "reflect", "reflect101", "wrap", or "undefined", which acts as "constant".
    border_value: the constant; a number, or one for each channel.
    background: an image like the result, whose pixels stand in for the constant. That makes the border transparent.

    >>> src = np.array([[10, 20, 30]], np.uint8)
    >>> remap(src, np.float32([[0.5, 2, 7]]), np.float32([[0, 0, 0]]), border_value=9)
    array([[15, 30,  9]], dtype=uint8)
    """

    name = "remap"

    def __init__(
        self,
        src: Spec,
        map_x: Spec,
        map_y: Spec | None = None,
        *,
        interpolation: Interpolation = "bilinear",
        border: BorderMode = "constant",
        border_value: BorderValue = 0,
        background: Spec | None = None,
    ) -> None:
        self.source = source = ImageShape.of("src", src, sampled_dtypes(interpolation))
        checks.dtype("map_x", map_x, "float32")
        checks.dtype("map_y", map_y or map_x, "float32")
        shape = map_x.shape if map_y else map_x.shape[:-1]
        has_rank = len(shape) == 2 or (source.ndim, shape[:-2]) == (4, (source.batch,))
        if not has_rank or (not map_y and map_x.shape[-1] != 2):
            axes = "h, w" if map_y else "h, w, 2"
            expected = f"shape ({axes})" + (f" or ({source.batch}, {axes})" if source.ndim == 4 else "")
            raise BadArgument("map_x", expected if map_y else f"{expected}, or a map_y", str(map_x.shape))
        if map_y and map_y.shape != map_x.shape:
            raise BadArgument("map_y", f"the shape of map_x, {map_x.shape}", str(map_y.shape))
        result = source.resized("map_x", *shape[-2:])
        self.declare_sampling(src, result, interpolation, border, border_value, background)
        is_plain = map_y is not None and background is None
        self.supports_gles = is_plain and src.dtype.name in DTYPES and self.interpolation != "lanczos"

    def reference(
        self, src: np.ndarray, map_x: np.ndarray, map_y: np.ndarray | None, background: np.ndarray | None = None
    ) -> np.ndarray:
        maps = (map_x[..., 0], map_x[..., 1]) if map_y is None else (map_x, map_y)
        xs, ys = (np.broadcast_to(each, self.result[1:4]) for each in maps)
        return self.sample_reference(src, background, lambda n, rows: (xs[n, rows], ys[n, rows]))

    def _window_of_map(self, build: Builder, operand: Operand) -> cpu.Map:
        """Returns the part of a map that the builder's window covers. A shared map has a batch stride of 0."""
        part = operand.broadcast((self.source.batch, *operand.shape[-2:])).cropped(self.source.window(build.window))
        return cpu.Map(part, *part.strides[:2])

    def _map_argument(self, build: Builder, operand: Operand) -> cpu.Map:
        return self._window_of_map(build, build.dense(operand, 1))

    def on_cpu(
        self, build: CpuBuilder, out: Operand, src: Operand, xs: Operand, ys: Operand | None, background: Operand | None
    ) -> None:
        sampler = self.cpu_sampler(build, out, src, background)
        if ys is None:
            map_x = map_y = self._window_of_map(build, build.dense(xs, 2).at(len(xs.shape) - 1, 0))
        else:
            map_x, map_y = self._map_argument(build, xs), self._map_argument(build, ys)
        if is_fixed_point(src.dtype.name, self.interpolation) and ys and xs.constant and ys.constant:
            prepared = _prepare_maps(build, sampler, map_x, map_y, self.uses_windows(build))
        else:
            prepared = cpu.PreparedMaps(pitch=0, segments=1, runs=unprepared_runs(build), locations=sampler.scratch)
        pairs = cpu.Interleaving(int(ys is None), *(build.scratch(0 if ys else 2 * cpu.RUN, "float32") for _ in "xy"))
        self.run_on_cpu(build, "remap", cpu.remap_kernel, sampler, map_x, map_y, prepared, pairs)

    def on_opencl(
        self,
        build: OpenCLBuilder,
        out: Operand,
        src: Operand,
        xs: Operand,
        ys: Operand | None,
        background: Operand | None,
    ) -> None:
        if ys is None:
            xs, ys = [ensure_layout(build, xs.at(len(xs.shape) - 1, channel)) for channel in range(2)]
        map_x, map_y = self._map_argument(build, xs), self._map_argument(build, ys)
        starts = (map_x.data.offset, map_y.data.offset, map_x.batch_stride, map_x.stride)
        aligned = all(count % 4 == 0 for count in starts)
        self.launch_on_opencl(
            build, "remap", out, src, background, map_x, map_y, maps_aligned=aligned, map_size=xs.size
        )

    def on_gles(
        self, build: GlesBuilder, out: Operand, src: Operand, map_x: Operand, map_y: Operand, background: None
    ) -> None:
        defines = sampling_defines(src.dtype, self.interpolation, 0)
        build.dispatch_per_element(
            "geometry/remap.glsl",
            {name: defines[name] for name in ("FLOATING", "FIXED_POINT", "TAPS")},
            as_nhwc(build, out),
            _MAX_SHADER_LOOP_STEPS,
            src=self.window_source(build, src),
            map_x=self._map_argument(build, map_x).data,
            map_y=self._map_argument(build, map_y).data,
            border=self.padding.code,
            border_value=build.table(self.padding.pixel),
        )

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        odd_widths = itertools.cycle((1, 7, 9, 15, 17, 31, 33, 65, 257))
        aligned_widths = itertools.cycle((8, 16, 32, 36))
        for dtype, interpolation, channels in itertools.product(DTYPES, TAPS, (1, 2, 3, 4, 7)):
            kind = Example if is_common_case(dtype, interpolation, channels) else ExtraExample
            for border in BORDERS:
                batch = () if rng.random() < 0.7 else (2,)
                height, width = (1, 1) if rng.random() < 0.05 else rng.integers(2, 40, 2)
                src = random_image(rng, (*batch, height, width, channels), dtype)
                map_batch = batch if rng.random() < 0.5 else ()
                shape = (*map_batch, 6, next(aligned_widths if border == "constant" else odd_widths))
                yield kind(
                    src[..., 0] if channels == 1 and not batch else src,
                    _random_map(rng, shape, width),
                    _random_map(rng, shape, height),
                    interpolation=interpolation,
                    border=border,
                    border_value=random_image(rng, (channels,), dtype).tolist(),
                )
        for channels, border, width in zip((1, 1, 1, 1, 1, 2, 3, 4, 7), BORDERS * 2, itertools.cycle((600, 77, 96))):
            # A gentle curve that runs off all four edges, with a few wild coordinates in it.
            y, x = np.mgrid[-3:20, -20 : width - 20] * rng.uniform(0.9, 1.6, (2, 1, 1))
            x, y = np.where(rng.random(x.shape) < 0.002, np.nan, x + 0.3 * y), y + 4 * np.sin(x / 40)
            src = random_image(rng, (14, width - 30, channels), "uint8")
            yield Example(src, x.astype(np.float32), y.astype(np.float32), border=border, border_value=7)
        maps = (_random_map(rng, (2, 6, cpu.SEGMENT + 37), 50) for _ in "xy")
        yield Example(random_image(rng, (2, 50, 50, 1), "uint8"), *maps)
        for shape in ((2, 6, 1100), (6, 36), (6, 1)):
            pairs = np.stack([_random_map(rng, shape, 50) for _ in "xy"], -1)
            background = random_image(rng, (2, *shape[-2:], 3), "uint8")
            yield Example(random_image(rng, (2, 50, 50, 3), "uint8"), pairs, background=background)
        for dtype, interpolation in (("float64", "bicubic"), ("float64", "lanczos"), ("bool", "nearest")):
            kind = Example if interpolation == "bicubic" else ExtraExample
            maps = (_random_map(rng, (6, 37), 20) for _ in "xy")
            yield kind(random_values(rng, dtype, (20, 20)), *maps, interpolation=interpolation, border_value=1)


def _prepare_maps(
    build: CpuBuilder, sampler: Sampler, map_x: cpu.Map, map_y: cpu.Map, windowed: bool
) -> cpu.PreparedMaps:
    """Turns constant maps into offsets and fractions now, so that no run has to."""
    src, dst = sampler.src, sampler.dst
    lanes = build.variant.lanes
    vector = 2 * lanes  # pixels
    channels = channel_class(src.channels)
    pitch = math.ceil(min(dst.width, cpu.SEGMENT) / vector) * vector
    distinct_maps = map_x.data.shape[0] if map_x.batch_stride else 1
    segments = distinct_maps * dst.height * math.ceil(dst.width / cpu.SEGMENT)
    pixels = segments * pitch
    kernel = build.kernel(
        f"remap_prepare_c{channels or 'n'}", cpu.prepare_kernel(lanes, channels, windowed), (1, vector)
    )
    arguments = (map_x, map_y, dst.height, dst.width, sampler.interior, src.stride, src.channels, pitch)
    outputs = [
        Spec((pixels // vector,), "int32"),  # runs
        Spec((pixels // sampler_shuffle.WINDOW_PIXELS if windowed else pixels,), "int32"),  # offsets
        Spec((pixels,), "int16"),  # fx
        Spec((pixels,), "int16"),  # fy
        Spec((pixels if windowed else 0,), "int16"),  # masks
    ]
    runs, *locations = build.prepare(kernel, segments, pitch / _PREPARED_PIXELS_PER_NS, *arguments, outputs=outputs)
    return cpu.PreparedMaps(pitch, segments, runs, Locations(*locations))


def _random_map(rng: np.random.Generator, shape: tuple[int, ...], size: int) -> np.ndarray:
    """Returns a map of six rows, for an axis of this size.

    They lie well inside, over the edges, on halves, far outside, at extreme values, and inside with rare exceptions.
    """
    x = rng.uniform(1, max(size - 3, 1), shape)
    row = x[..., 0, :].shape
    x[..., 1, :] = rng.uniform(-3, size + 2, row)
    x[..., 2, :] = rng.integers(-4, 2 * size + 3, row) / 2
    x[..., 3, :] = rng.uniform(size + 2, 9 * size, row) * rng.choice([-1, 1], row)
    x[..., 4, :] = rng.choice([np.nan, np.inf, -np.inf, 3e9, -3e9, 2**24, -0.0, -1e-9, 1e-40, -1e-40, 0.5], row)
    x[..., 5, :] = np.where(rng.random(row) < 0.02, rng.choice([-0.5, size - 1, size - 0.5], row), x[..., 5, :])
    return x.astype(np.float32)


remap = Operator(Remap)
