"""The declaration of `match_template`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Border, Declaration, Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.features import match_template as cpu
from ...cpu_variants.fft.radix2 import Tile, roots_of_unity
from ..common.example_data import random_image
from ..common.image import ImageShape, kernel_image, pixel_defines, pixel_grid

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

MAX_SIZE, MAX_ELEMENTS = 1024, 2**18  # of a template: beyond them, float64 would not hold its sums exactly
_MEASURES = ("sqdiff", "ccorr", "ccoeff", "absdiff")  # kernels know one by its position here
Method = Literal["sqdiff", "ccorr", "ccoeff", "absdiff", "sqdiff_normed", "ccorr_normed", "ccoeff_normed"]
_F = np.float32


class MatchTemplate(Declaration):
    """How well a template matches at each place where it fits: float32 of `(H - h + 1, W - w + 1)`.

    src, template: uint8, with the same channels. A batch shares one template, and gives `(N, ..., 1)`.
    method: OpenCV's "sqdiff", "ccorr" and "ccoeff", each also as "..._normed"; or "absdiff", for one channel.
        For the differences, the least score is the best. Where a norm is 0 the score is 0, or 1 for any difference.

    >>> match_template(np.uint8([[0, 10, 20, 10, 0]]), np.uint8([[1, 2]]))
    array([[ 1.,  1., -1., -1.]], dtype=float32)
    """

    name = "match_template"
    strided = True

    def __init__(self, src: Spec, template: Spec, *, method: Method = "ccoeff_normed") -> None:
        self.source, self.template = source, patch = (
            ImageShape.of("src", src, ("uint8",)),
            ImageShape.of("template", template, ("uint8",)),
        )
        self.measure, self.normed = (
            checks.choice("method", method, get_args(Method)).split("_")[0],
            method.endswith("_normed"),
        )
        if patch.ndim == 4 or patch.channels != source.channels:
            raise BadArgument(
                "template", f"one image with {source.channels} channel(s), like src", f"shape {template.shape}"
            )
        if not (0 < template.size <= MAX_ELEMENTS and max(patch[2:4]) <= MAX_SIZE):
            raise BadArgument(
                "template", f"1 to 2**18 elements, and at most {MAX_SIZE} on a side", f"shape {template.shape}"
            )
        if patch.height > source.height or patch.width > source.width:
            raise BadArgument(
                "template", f"one that fits in src, {source.height} × {source.width}", f"shape {template.shape}"
            )
        if method == "absdiff" and source.channels != 1:
            raise BadArgument("src", "one channel, for 'absdiff'", f"shape {src.shape}")
        self.size = source.height - patch.height + 1, source.width - patch.width + 1
        self.output = Spec((source.batch, *self.size, 1) if source.ndim == 4 else self.size, "float32")
        self.border = Border(0, patch.height - 1, 0, patch.width - 1)

    def reference(self, src: np.ndarray, template: np.ndarray) -> np.ndarray:
        images, patch = (
            src.reshape(self.source[1:]).astype(np.int64),
            template.reshape(self.template[2:]).astype(np.int64),
        )
        windows, area = (
            np.lib.stride_tricks.sliding_window_view(images, patch.shape[:2], (1, 2)),
            math.prod(patch.shape[:2]),
        )
        if self.measure == "absdiff":
            distances = (np.abs(windows[..., 0, y, x] - patch[y, x, 0]) for y, x in np.ndindex(patch.shape[:2]))
            return np.reshape(sum(distances), self.output.shape)
        score, own = np.einsum("nyxcij,ijc->nyx", windows, patch), np.einsum("nyxcij,nyxcij->nyx", windows, windows)
        energy = (patch * patch).sum()
        if self.measure == "sqdiff":
            score = own - 2 * score + energy
        elif self.measure == "ccoeff":
            totals, weights = windows.sum((4, 5)), patch.sum((0, 1))
            score, own, energy = (
                score * area - totals @ weights,
                own * area - (totals**2).sum(-1),
                energy * area - weights @ weights,
            )
        score = score.astype(_F)
        if self.normed:
            norm = np.sqrt(own.astype(_F) * _F(energy))
            score = np.where(norm > 0, np.clip(score / norm, -1, 1), score > 0)
        elif self.measure == "ccoeff":
            score = score / _F(area)
        return np.reshape(score, self.output.shape)

    def _tile_count(self, tile: tuple[int, ...]) -> int:
        return math.prod(-(-side // (each - own + 1)) for side, each, own in zip(self.size, tile, self.template[2:4]))

    def _cost(self, tile: tuple[int, ...]) -> float:
        """Roughly in nanoseconds. A tile that leaves the L2 cache is slower."""
        area = math.prod(tile)
        return (
            (-(-self._tile_count(tile) // 2) + 0.5)
            * area
            * (6 + math.log2(area))
            * (0.3 if area <= 2**14 else 0.35 if area <= 2**16 else 0.42 if area <= 2**17 else 0.6)
        )

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand, template: Operand) -> None:
        image, patch, dst = (kernel_image(build, each) for each in (src, template, out))
        lanes, batch, channels = build.variant.lanes, self.source.batch, self.source.channels
        if self.measure == "absdiff":
            kernel = build.kernel("match_absdiff", cpu.absdiff_kernel(lanes), (1, 4 * lanes))
            build.run(kernel, batch * dst.height, dst.width * template.size / 30, image, patch, dst)
            return
        sides = ([1 << power for power in range(4, 13) if 1 << power >= own] for own in self.template[2:4])
        height, width = size = min(itertools.product(*sides), key=self._cost)
        roots = build.table(roots_of_unity(max(size)))

        def tile() -> Tile:
            return Tile(height, width, roots, build.scratch(height * lanes, "float64"))

        spectrum, pairs, pitch = (
            cpu.spectrum_size(height, width),
            -(-self._tile_count(size) // 2),
            width + 2 * lanes + 8,
        )
        spectra = build.temporary(Spec((channels, spectrum), "float64"))
        known = cpu.Template(patch, spectra, build.temporary(Spec((channels, 2), "int64")))
        build.run(
            build.kernel("template_spectrum", cpu.template_kernel(lanes), size), channels, 2 * spectrum, known, tile()
        )
        scoring = cpu.ScoreParams(
            *(dst, _MEASURES.index(self.measure), int(self.normed), pitch),
            correlations=build.scratch(2 * (height - patch.height + 1) * pitch, "float64"),
            columns=build.scratch(2 * channels * pitch + 2 * lanes, "int32"),
            totals=build.scratch(3 * pitch, "float64"),
        )
        build.run(
            build.kernel("match_template", cpu.match_kernel(lanes), size),
            batch * pairs,
            self._cost(size) * channels / pairs,
            *(image, known, tile(), scoring, build.scratch(min(channels, 2) * spectrum, "float64")),
        )

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand, template: Operand) -> None:
        images = [kernel_image(build, each) for each in (src, template, out)]
        kernel = build.kernel("features/match_template.cl", "match", pixel_defines("uint8"))
        build.launch(
            kernel, pixel_grid(images[2]), 12 * template.size, *images, _MEASURES.index(self.measure), int(self.normed)
        )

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
                src[..., :5, :9] = src.flat[0] * (len(shape) == 2)  # flat, so that some norms are 0
                yield Example(src, random_image(rng, size, "uint8"), method=method)


match_template = Operator(MatchTemplate)
