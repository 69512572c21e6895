"""The operators `warp_affine` and `warp_perspective`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..._base import symbolic
from ..._core import checks
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.geometry import warp as cpu
from ...cpu_variants.geometry.sampler_interior import TAPS
from ...cpu_variants.geometry.sampler_shuffle import MAX_SLOPE
from ..common.example_data import random_image
from ..common.image import BORDERS, DTYPES, BorderMode, BorderValue, ImageShape
from . import matrices
from .sampler import Interpolation, SamplingOperator, sampled_dtypes, unprepared_runs

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


_AFFINE_ROW = [0.0, 0.0, 1.0]


@symbolic.per_call
def _result_to_source(given: np.ndarray, is_inverse: bool) -> tuple[list[float], int, int]:
    """Returns the float32 homography from the result to the source, whether it divides, and `may_fit_windows`.

    The flags are 0 or 1, since a trace would be specialised on a bool.
    """
    homography = matrices.to_exact((given.ravel().tolist() + _AFFINE_ROW)[:9])
    matrix = matrices.to_float32("matrix", homography if is_inverse else matrices.invert("matrix", homography))
    slope, is_perspective = matrix[3], matrix[6:] != _AFFINE_ROW
    return matrix, int(is_perspective), int(is_perspective or abs(slope) < MAX_SLOPE)


class _Warp(SamplingOperator):
    """Samples an image at the coordinates that a matrix gives."""

    matrix_shape: ClassVar[tuple[int, int]]

    def __init__(
        self,
        src: Spec,
        matrix: ArrayLike,
        shape: Sequence[int] | None = None,
        *,
        inverse: bool = False,
        interpolation: Interpolation = "bilinear",
        border: BorderMode = "constant",
        border_value: BorderValue = 0,
        background: Spec | None = None,
    ) -> None:
        self.source = source = ImageShape.of("src", src, sampled_dtypes(interpolation))
        given = checks.coefficients("matrix", matrix, f"shape {self.matrix_shape}", self.matrix_shape.__eq__)
        is_inverse = checks.flag("inverse", inverse)
        self.matrix, self.is_perspective, self.may_fit_windows = _result_to_source(given, is_inverse)
        result = source if shape is None else source.resized("shape", *checks.image_size("shape", shape))
        self.declare_sampling(src, result, interpolation, border, border_value, background)

    def reference(self, src: np.ndarray, background: np.ndarray | None = None) -> np.ndarray:
        y, x = (np.arange(size).astype(np.float32) for size in self.result[2:4])
        return self.sample_reference(src, background, lambda n, rows: matrices.project(self.matrix, x, y[rows, None]))

    def _transform_arguments(self, build: Builder) -> tuple[Operand, int, int, int]:
        """Returns the matrix, whether it needs a division, and the first row and column of the builder's window."""
        _, rows, columns = self.source.window(build.window)
        return build.table(self.matrix, "float32"), self.is_perspective, rows.start, columns.start

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand, background: Operand | None = None) -> None:
        xs = build.scratch(cpu.RUN, "float32")
        ys = build.scratch(cpu.RUN, "float32")
        params = cpu.WarpParams(*self._transform_arguments(build), xs, ys, unprepared_runs(build))
        sampler = self.cpu_sampler(build, out, src, background, self.may_fit_windows)
        self.run_on_cpu(build, "warp", cpu.warp_kernel, sampler, params)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand, background: Operand | None = None) -> None:
        self.launch_on_opencl(build, "warp", out, src, background, *self._transform_arguments(build))

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        def example(kind: type[Example], src: np.ndarray, width: int, **options: Any) -> Example:
            matrix = np.eye(3) + rng.normal(0, [[0.2, 0.3, 4], [0.02, 0.2, 2], [0.002, 0.02, 0.1]])
            return kind(src, matrix[: cls.matrix_shape[0]].tolist(), (7, width), border_value=5, **options)

        for border, width in zip(BORDERS * 2, (1, 15, 32, 33, 64, 513, 600, 530, 9)):
            src = random_image(rng, (2, 9, width + 5, 1), "uint8")
            yield example(Example, src, width, border=border, inverse=border == "wrap")
        yield example(Example, random_image(rng, (1, 1), "uint8"), 8)
        for dtype, interpolation in itertools.product(DTYPES, TAPS):
            kind = Example if (dtype, interpolation) == ("float32", "nearest") else ExtraExample
            yield example(kind, random_image(rng, (9, 40, 3), dtype), 36, interpolation=interpolation)
        background = random_image(rng, (2, 7, 600, 1), "uint8")
        yield example(Example, random_image(rng, (2, 5, 300, 1), "uint8"), 600, background=background)
        yield example(ExtraExample, random_image(rng, (9, 40), "int64"), 36, interpolation="nearest")


class WarpAffine(_Warp):
    """Moves each `(x, y)` of an image to `matrix @ (x, y, 1)`.

    matrix: `(2, 3)` numbers.
    shape: the result's `(height, width)`; by default that of `src`.
    inverse: whether the matrix instead leads from the result to `src`.
    src, interpolation, border, border_value, background: as for `remap`.

    >>> warp_affine(np.uint8([[10, 20, 30]]), [[1, 0, 0.5], [0, 1, 0]], (1, 4))
    array([[ 5, 15, 25, 15]], dtype=uint8)
    """

    name = "warp_affine"
    matrix_shape = (2, 3)


class WarpPerspective(_Warp):
    """Moves each `(x, y)` of an image to `(u / w, v / w)`, where `(u, v, w)` is `matrix @ (x, y, 1)`.

    matrix: `(3, 3)` numbers. A divisor of 0 gives a position infinitely far away.
    src, shape, inverse, interpolation, border, border_value, background: as for `warp_affine`.

    >>> warp_perspective(np.uint8([[10, 20, 30]]), [[1, 0, 0], [0, 1, 0], [0, 0, 0.5]], (1, 5))
    array([[10, 15, 20, 25, 30]], dtype=uint8)
    """

    name = "warp_perspective"
    matrix_shape = (3, 3)


warp_affine = Operator(WarpAffine)
warp_perspective = Operator(WarpPerspective)
