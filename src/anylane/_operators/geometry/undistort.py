"""The operator `undistort_maps`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..._base import symbolic
from ..._core import checks
from ..._core.declaration import Declaration, Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image
from ...cpu_variants.geometry import undistort as cpu
from ..common.image import ImageShape, kernel_image, pixel_defines, pixel_grid
from . import matrices

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


_MAX_COEFFICIENTS = 14  # 12 for the lens, and 2 angles for the sensor
_NS_PER_PIXEL = 1
_OPS_PER_PIXEL = 100


def _matrix(argument: str, value: ArrayLike, shapes: Sequence[tuple[int, int]] = ((3, 3),)) -> matrices.ExactMatrix:
    """Returns the first three columns of a matrix."""
    given = checks.coefficients(argument, value, f"shape {' or '.join(map(str, shapes))}", shapes.__contains__)
    return matrices.to_exact(given[:, :3].ravel().tolist())


def _tilt(about_x: float, about_y: float) -> matrices.ExactMatrix:
    """Returns the homography of a sensor that is not square to the lens."""
    # Rounding to float32 hides the differences between maths libraries.
    cx, sx, cy, sy = (float(np.float32(f(angle))) for angle in (about_x, about_y) for f in (math.cos, math.sin))
    return matrices.to_exact([cx, 0.0, 0.0, -sx * sy, cy, 0.0, sy, -cy * sx, cy * cx])


@symbolic.per_call
def _lens_model(
    camera: ArrayLike, distortion: ArrayLike | None, new_camera: ArrayLike | None, rotation: ArrayLike | None
) -> np.ndarray:
    """Checks the options, and returns a homography, the lens's coefficients and another homography, end to end.

    An output pixel becomes a ray, which the lens bends, and which then falls on a pixel of the source.
    """
    camera_matrix = _matrix("camera", camera)
    given = checks.coefficients(
        "distortion",
        [0.0] if distortion is None else distortion,
        f"a row or column of up to {_MAX_COEFFICIENTS} coefficients",
        lambda shape: math.prod(shape) == max(shape, default=1) <= _MAX_COEFFICIENTS,
    )
    *lens, about_x, about_y = given.ravel().tolist() + [0.0] * (_MAX_COEFFICIENTS - given.size)
    view_argument = "camera" if new_camera is None else "new_camera"
    view = camera_matrix if new_camera is None else _matrix("new_camera", new_camera, ((3, 3), (3, 4)))
    unproject = matrices.invert(view_argument, view)
    if rotation is not None:
        unproject = matrices.multiply(matrices.invert("rotation", _matrix("rotation", rotation)), unproject)
    to_rays = matrices.to_float32(view_argument, unproject)
    to_pixels = matrices.to_float32("camera", matrices.multiply(camera_matrix, _tilt(about_x, about_y)))
    return np.array([*to_rays, *lens, *to_pixels], np.float32)


class UndistortMaps(Declaration):
    """Computes `(map_x, map_y)`, with which `remap` undoes a lens's distortion.

    camera: the `(3, 3)` matrix `[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]`.
    distortion: OpenCV's coefficients `k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4 tx ty`. Those left off the end are 0,
        and so are all for None.
    shape: the result's `(height, width)`.
    new_camera: the matrix of the undistorted view; by default `camera`. It may be a `(3, 4)` projection.
    rotation: a `(3, 3)` matrix that turns the view, as in stereo rectification.

    >>> undistort_maps([[4, 0, 0], [0, 4, 0], [0, 0, 1]], [-0.5], (1, 3))[0]
    array([[0.     , 0.96875, 1.75   ]], dtype=float32)
    """

    name = "undistort_maps"
    results = ("map_x", "map_y")
    whole_axes = ()

    def __init__(
        self,
        camera: ArrayLike,
        distortion: ArrayLike | None,
        shape: Sequence[int],
        *,
        new_camera: ArrayLike | None = None,
        rotation: ArrayLike | None = None,
    ) -> None:
        self.model = _lens_model(camera, distortion, new_camera, rotation)
        spec = Spec(checks.image_size("shape", shape), "float32")
        ImageShape.of("shape", spec)  # This checks the limits on an image's size.
        self.output = spec, spec

    def reference(self) -> tuple[np.ndarray, np.ndarray]:
        y, x = (np.arange(size).astype(np.float32) for size in self.output[0].shape)
        rays = matrices.project(self.model[:9], x, y[:, None])
        coefficients: Any = self.model[9:-9]  # The kernel's formula works on NumPy arrays too.
        return matrices.project(self.model[-9:], *cpu.distort(coefficients, *rays))

    def _kernel_arguments(self, build: Builder, outs: tuple[Operand, ...]) -> tuple[Image, Image, int, int, Operand]:
        map_x, map_y = (kernel_image(build, out) for out in outs)
        rows, columns = build.window
        return map_x, map_y, rows.start, columns.start, build.table(self.model)

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, ...]) -> None:
        lanes = build.variant.lanes
        height, width = outs[0].shape
        kernel = build.kernel("lens", cpu.undistort_kernel(lanes), (1, 2 * lanes))
        build.run(kernel, height, _NS_PER_PIXEL * width, *self._kernel_arguments(build, outs))

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, ...]) -> None:
        kernel = build.kernel("geometry/undistort.cl", "lens", pixel_defines("float32"))
        grid = pixel_grid(kernel_image(build, outs[0]))
        build.launch(kernel, grid, _OPS_PER_PIXEL, *self._kernel_arguments(build, outs))

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        camera = [[50.5, 0, 20], [0, 48, 3.25], [0, 0, 1]]
        for count, shape in ((1, (1, 1)), (5, (6, 33)), (14, (9, 64))):
            yield Example(camera, rng.normal(0, 0.05, count).tolist(), shape)
        turn = (np.eye(3) + rng.normal(0, 0.02, (3, 3))).tolist()
        yield Example(camera, [-0.2, 0.1], (5, 17), new_camera=[[40, 0, 9], [0, 40, 2], [0, 0, 1]], rotation=turn)


undistort_maps = Operator(UndistortMaps)
