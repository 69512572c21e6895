"""The declaration of `match_template`."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple, NoReturn, get_args

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Border, Declaration, Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image
from ...cpu_variants.features import match_template as cpu
from ...cpu_variants.fft.radix2 import Tile, roots_of_unity
from ..common.example_data import random_image
from ..common.image import ImageShape, as_nhwc, kernel_image, pixel_defines
from ..common.strided_copy import copy
from ..elementwise.select import fill_with

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

Method = Literal["sqdiff", "ccorr", "ccoeff", "absdiff", "sqdiff_normed", "ccorr_normed", "ccoeff_normed"]

# With a larger template, float64 would not hold the sums exactly.
MAX_SIZE = 1024
MAX_ELEMENTS = 2**18

_MEASURES = ("sqdiff", "ccorr", "ccoeff", "absdiff")  # The kernels know each by its position here.
_TILE_SIZES = [1 << power for power in range(4, 13)]
# For tiles up to each area, the time for one element in one FFT stage. It rises as a tile outgrows the L2 cache.
_NS_PER_STAGE = ((2**14, 0.3), (2**16, 0.35), (2**17, 0.42), (math.inf, 0.6))
_OVERHEAD_STAGES = 6  # Loading and scoring a tile cost about as much as this many stages.
_SPECTRUM_NS_PER_ELEMENT = 2
_DIFFERENCES_PER_NS = 30
_OPENCL_TILE = _WORD_BYTES = 4  # A work-item has a square of scores, which is one word wide.
_OPERATIONS_PER_WORD = 250
_F = np.float32


class _Tiling(NamedTuple):
    """The FFT tiles for one channel of one image."""

    nanoseconds: float  # roughly, for all of them
    height: int
    width: int
    pairs: int  # Two real tiles share one complex transform.


@functools.cache
def _round_trip_ns(area: int) -> float:
    """Returns the rough time for a pair of tiles, from loading to scoring."""
    ns_per_stage = next(ns for max_area, ns in _NS_PER_STAGE if area <= max_area)
    return area * (_OVERHEAD_STAGES + math.log2(area)) * ns_per_stage


def _tile_counts(positions: int, template_side: int) -> list[tuple[int, int]]:
    """Returns the sides that a tile could usefully have along one axis, each with the number of tiles that it takes."""
    counts = []
    for side in _TILE_SIZES:
        if side >= template_side:
            counts.append((side, count := -(-positions // (side - template_side + 1))))
            if count == 1:
                break
    return counts


@symbolic.per_call
def _choose_tiling(positions: tuple[int, int], template_size: tuple[int, int]) -> _Tiling:
    """Returns the quickest tiling. The template adds half a round trip, since it is only transformed forwards."""
    vertical, horizontal = map(_tile_counts, positions, template_size)
    candidates = [
        (((pairs := (rows * columns + 1) // 2) + 0.5) * _round_trip_ns(height * width), height, width, pairs)
        for height, rows in vertical
        for width, columns in horizontal
    ]
    return _Tiling(*min(candidates))


def _check_template(template: ImageShape, source: ImageShape) -> None:
    def refuse(expected: str) -> NoReturn:
        raise BadArgument("template", expected, f"shape {template.shape}")

    if template.ndim == 4 or template.channels != source.channels:
        refuse(f"one image with {source.channels} channel(s), like src")
    if not (
        0 < math.prod(template.shape) <= MAX_ELEMENTS and symbolic.maximum(template.height, template.width) <= MAX_SIZE
    ):
        refuse(f"1 to 2**18 elements, and at most {MAX_SIZE} on a side")
    if template.height > source.height or template.width > source.width:
        refuse(f"one that fits in src, {source.height} × {source.width}")


def _planar_words(build: OpenCLBuilder, images: Operand, words: int) -> tuple[Operand, int, int]:
    """Adds a planar copy whose rows are padded with zeros to so many words, and returns the arguments of `PLANES`."""
    view = as_nhwc(build, images).permuted((0, 3, 1, 2))
    planes = build.temporary(Spec((*view.shape[:3], _WORD_BYTES * words), "uint8"))
    fill_with(build, planes, 0)
    copy(build, planes.sliced(3, symbolic.span(view.shape[3])), view)
    return planes, view.shape[2], words


class MatchTemplate(Declaration):
    """Scores how well a template matches at each position where it fits, as float32 `(H - h + 1, W - w + 1)`.

    src, template: uint8, with the same channels. A batch shares one template, and gives `(N, ..., 1)`.
    method: OpenCV's "sqdiff", "ccorr" and "ccoeff", each also as "..._normed"; or "absdiff", for one channel.
        For the differences, the lowest score is the best. Where a norm is 0 the score is 0, or 1 for any difference.

    >>> match_template(np.uint8([[0, 10, 20, 10, 0]]), np.uint8([[1, 2]]))
    array([[ 1.,  1., -1., -1.]], dtype=float32)
    """

    name = "match_template"
    strided = True

    def __init__(self, src: Spec, template: Spec, *, method: Method = "ccoeff_normed") -> None:
        self.source = source = ImageShape.of("src", src, ("uint8",))
        self.template = ImageShape.of("template", template, ("uint8",))
        self.measure = checks.choice("method", method, get_args(Method)).removesuffix("_normed")
        self.normed = method.endswith("_normed")
        _check_template(self.template, source)
        if method == "absdiff" and source.channels != 1:
            raise BadArgument("src", "one channel, for 'absdiff'", f"shape {src.shape}")
        self.size = source.height - self.template.height + 1, source.width - self.template.width + 1
        self.output = Spec((source.batch, *self.size, 1) if source.ndim == 4 else self.size, "float32")
        self.border = Border(bottom=self.template.height - 1, right=self.template.width - 1)

    def reference(self, src: np.ndarray, template: np.ndarray) -> np.ndarray:
        images = src.reshape(self.source[1:]).astype(np.int64)
        template = template.reshape(self.template[2:]).astype(np.int64)
        height, width, _ = template.shape
        windows = np.lib.stride_tricks.sliding_window_view(images, (height, width), (1, 2))
        if self.measure == "absdiff":
            distances = (np.abs(windows[..., 0, y, x] - template[y, x, 0]) for y, x in np.ndindex(height, width))
            return np.reshape(sum(distances), self.output.shape)

        area = height * width
        score = np.einsum("nyxcij,ijc->nyx", windows, template)
        window_energy = np.einsum("nyxcij,nyxcij->nyx", windows, windows)
        template_energy = (template * template).sum()
        if self.measure == "sqdiff":
            score = window_energy - 2 * score + template_energy
        elif self.measure == "ccoeff":  # Multiplying by the area removes the means without leaving the integers.
            window_sums = windows.sum((4, 5))
            template_sums = template.sum((0, 1))
            score = score * area - window_sums @ template_sums
            window_energy = window_energy * area - (window_sums**2).sum(-1)
            template_energy = template_energy * area - template_sums @ template_sums
        score = score.astype(_F)
        if self.normed:
            norm = np.sqrt(window_energy.astype(_F) * _F(template_energy))
            score = np.where(norm > 0, np.clip(score / norm, -1, 1), score > 0)
        elif self.measure == "ccoeff":
            score = score / _F(area)
        return np.reshape(score, self.output.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand, template: Operand) -> None:
        image, template_image, dst = (kernel_image(build, each) for each in (src, template, out))
        if self.measure == "absdiff":
            lanes = build.variant.lanes
            kernel = build.kernel("match_absdiff", cpu.absdiff_kernel(lanes), (1, 4 * lanes))
            ns_per_row = dst.width * template.size / _DIFFERENCES_PER_NS
            build.run(kernel, self.source.batch * dst.height, ns_per_row, image, template_image, dst)
        else:
            self._correlate_by_fft(build, dst, image, template_image)

    def _correlate_by_fft(self, build: CpuBuilder, dst: Image, image: Image, template_image: Image) -> None:
        lanes = build.variant.lanes
        channels = self.source.channels
        nanoseconds, height, width, pairs = _choose_tiling(self.size, (self.template.height, self.template.width))
        tile_size = height, width
        roots = build.table(roots_of_unity(_TILE_SIZES[-1]))  # A smaller tile reads the first of them.
        spectrum_size = cpu.spectrum_size(height, width)

        def allocate_tile() -> Tile:
            return Tile(height, width, roots, run=build.scratch(height * lanes, "float64"))

        template = cpu.Template(
            template_image,
            spectra=build.temporary(Spec((channels, spectrum_size), "float64")),
            sums=build.temporary(Spec((channels, 2), "int64")),
        )
        kernel = build.kernel("template_spectrum", cpu.template_kernel(lanes), tile_size)
        build.run(kernel, channels, _SPECTRUM_NS_PER_ELEMENT * spectrum_size, template, allocate_tile())

        pitch = width + 2 * lanes + 8
        params = cpu.ScoreParams(
            dst=dst,
            method=_MEASURES.index(self.measure),
            normed=int(self.normed),
            pitch=pitch,
            correlations=build.scratch(2 * (height - template_image.height + 1) * pitch, "float64"),
            columns=build.scratch(2 * channels * pitch + 2 * lanes, "int32"),
            totals=build.scratch(3 * pitch, "float64"),
        )
        tile = allocate_tile()
        runs = build.scratch(min(channels, 2) * spectrum_size, "float64")
        ns_per_pair = nanoseconds * channels / pairs
        kernel = build.kernel("match_template", cpu.match_kernel(lanes), tile_size)
        build.run(kernel, self.source.batch * pairs, ns_per_pair, image, template, tile, params, runs)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand, template: Operand) -> None:
        dst = kernel_image(build, out)
        grid = math.ceil(dst.width / _OPENCL_TILE), math.ceil(dst.height / _OPENCL_TILE), self.source.batch
        words = math.ceil(self.template.width / _WORD_BYTES)
        arguments = _planar_words(build, src, grid[0] + words), _planar_words(build, template, words)
        defines = pixel_defines("uint8") | {"METHOD": _MEASURES.index(self.measure), "NORMED": self.normed}
        defines["IS_HUGE"] = template.size * 255**2 >= 2**32
        kernel = build.kernel("features/match_template.cl", "match", defines)
        turns = self.source.channels * (self.template.height + _OPENCL_TILE) * (words + 1)
        sizes = self.template.width, self.source.channels
        build.launch(kernel, grid, _OPERATIONS_PER_WORD * turns, arguments, sizes, dst, loop_turns=2 * turns)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        cases = (
            ((20, 45), (3, 5)),
            ((2, 9, 37, 3), (4, 2, 3)),
            ((1, 1), (1, 1)),
            ((5, 70), (2, 4)),
            ((18, 21), (17, 21)),
        )
        for method, (shape, size) in zip(get_args(Method) * 2, cases * 3):
            if method != "absdiff" or len(shape) == 2:
                src = random_image(rng, shape, "uint8")
                src[..., :5, :9] = src.flat[0] if len(shape) == 2 else 0  # A flat region makes some norms 0.
                yield Example(src, random_image(rng, size, "uint8"), method=method)


match_template = Operator(MatchTemplate)
