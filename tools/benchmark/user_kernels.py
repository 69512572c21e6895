"""Kernels that are written once, beside the same loops under `numba.njit`, in Taichi, and in OpenCL C.

anylane and numba compile the same function for one pixel. Its constants are float32, which is numba's best case.
"""

import importlib.util
import math
import re
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from inputs import FULL_HD, UHD, photo
from timing import interleaved

import anylane as al

F = np.float32
_inlined = numba.njit(inline="always", error_model="numpy")
_GPU_LAUNCHES = 20


@_inlined
def bilateral(src: Any, falloff: Any, y: int, x: int) -> Any:
    total = weights = F(0)
    for dy in range(-2, 3):
        for dx in range(-2, 3):
            value = src[min(max(y + dy, 0), src.shape[0] - 1), min(max(x + dx, 0), src.shape[1] - 1)]
            difference = value - src[y, x]
            weight = F(math.exp(difference * difference * falloff[0] - F(dy * dy + dx * dx) * F(0.125)))
            total += weight * value
            weights += weight
    return total / weights


@_inlined
def mandelbrot(src: Any, step: Any, y: int, x: int) -> Any:
    real, imaginary = F(x) * step[0] - F(2.2), F(y) * step[1] - F(1.2)
    a, b, count = F(0), F(0), 0
    while count < 100 and a * a + b * b < F(4):
        a, b = a * a - b * b + real, F(2) * a * b + imaginary
        count += 1
    return F(count)


@_inlined
def srgb(src: Any, unused: Any, y: int, x: int) -> Any:
    value = src[y, x]
    if value <= F(0.0031308):
        return value * F(12.92)
    return F(1.055) * value ** F(1 / 2.4) - F(0.055)


@_inlined
def stencil(src: Any, weights: Any, y: int, x: int) -> Any:
    total = F(0)
    for dy in range(5):
        for dx in range(5):
            row, column = min(max(y + dy - 2, 0), src.shape[0] - 1), min(max(x + dx - 2, 0), src.shape[1] - 1)
            total += weights[dy * 5 + dx] * src[row, column]
    return total


@_inlined
def look_up(src: Any, table: Any, y: int, x: int) -> Any:
    return table[src[y, x]]


def _map_pixels(pixel: Callable[..., Any]) -> tuple[Any, Any]:
    @al.kernel
    def ours(src: np.ndarray, extra: np.ndarray, *, out: np.ndarray) -> None:
        for y, x in al.grid(out.shape):
            out[y, x] = pixel(src, extra, y, x)

    @numba.njit(error_model="numpy")
    def theirs(src: np.ndarray, extra: np.ndarray, out: np.ndarray) -> None:
        for y in range(out.shape[0]):
            for x in range(out.shape[1]):
                out[y, x] = pixel(src, extra, y, x)

    return ours, theirs


_LABELS = 1000


@al.kernel(out=al.Spec((_LABELS,), "float32"))
def label_sums(src: np.ndarray, labels: np.ndarray, *, out: np.ndarray) -> None:
    for y, x in al.grid(src.shape):
        al.atomic_add(out, labels[y, x], src[y, x])


@numba.njit
def _label_sums_in_numba(src: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    out[:] = 0
    for y in range(src.shape[0]):
        for x in range(src.shape[1]):
            out[labels[y, x]] += src[y, x]


class Case(NamedTuple):
    name: str
    function: str  # in Taichi and in OpenCL C
    ours: Any
    numba: Any
    src: np.ndarray
    extra: np.ndarray

    def agrees(self, got: Any, expected: np.ndarray) -> bool:
        """Fused multiply-adds move a few of the Mandelbrot set's pixels, and the order of additions moves sums."""
        return bool(np.abs(np.asarray(got, float) - expected).mean() <= 2e-3 * np.abs(expected).mean())


def _cases(pattern: str, shape: tuple[int, int]) -> list[Case]:
    grey, rng = photo(1, shape=shape), np.random.default_rng(0)
    real, (rows, columns) = grey / F(255), np.indices(shape)
    labels = (rows * 25 // shape[0] * 40 + columns * 40 // shape[1]).astype(np.int32)  # regions, as superpixels are
    rows_of_pixels = [
        ("bilateral filter, 5×5", bilateral, real, F([-8])),
        ("Mandelbrot set", mandelbrot, real, F([3.2 / shape[1], 2.4 / shape[0]])),
        ("sRGB curve", srgb, real, F([0])),
        ("float stencil, 5×5", stencil, real, rng.random(25, F)),
        ("table look-up, 8-bit", look_up, grey, rng.permutation(256).astype(np.uint8)),
    ]
    cases = [Case(name, pixel.__name__, *_map_pixels(pixel), *arrays) for name, pixel, *arrays in rows_of_pixels]
    cases.append(Case("per-label sums", "label_sums", label_sums, _label_sums_in_numba, real, labels))
    return [case for case in cases if re.search(pattern, case.name)]


def on_cpu(options: Any) -> Iterator[dict[str, Any]]:
    """A ratio is `njit`'s time over the other's. The peers use every instruction of this CPU, on one thread."""
    al.set_num_threads(1)
    taichi = importlib.import_module("taichi_kernels") if importlib.util.find_spec("taichi") else None
    rows = []
    for case in _cases(options.filter, FULL_HD):
        out = case.ours(case.src, case.extra)
        case.numba(case.src, case.extra, out)
        expected, arrays = out.copy(), (case.src, case.extra)
        calls = {f"`{target}`": partial(case.ours, *arrays, out=out, target=target) for target in options.targets}
        if taichi:
            calls["Taichi"] = partial(getattr(taichi, case.function), *arrays, out)
        for name, call in calls.items():
            out[...] = 0
            call()
            assert case.agrees(out, expected), (case.name, name)
        seconds = interleaved(calls | {"njit": partial(case.numba, *arrays, out)}, options.rounds)
        rows.append({name: seconds["njit"] / seconds[name] for name in calls})
        yield {"row": case.name, "njit ms": seconds["njit"] * 1e3} | rows[-1]
    means = {name: statistics.geometric_mean(row[name] for row in rows) for name in rows[0]}
    yield {"row": "*geometric mean*", "njit ms": None} | means


def on_gpu(options: Any) -> Iterator[dict[str, Any]]:
    """At 4K, with the data resident. The OpenCL C checks no index, and uses the driver's own exp and pow."""
    import pyopencl as cl

    queue = al.to_device([0]).pyopencl().queue
    program = cl.Program(queue.context, Path(__file__).with_suffix(".cl").read_text("utf-8")).build()

    def several(launch: Callable[[], object]) -> None:
        for _ in range(_GPU_LAUNCHES):
            launch()
        queue.finish()

    for case in _cases(options.filter, UHD):
        src, extra = al.to_device(case.src), al.to_device(case.extra)
        out, kernel = case.ours(src, extra), cl.Kernel(program, case.function)
        expected, buffers = out.numpy(), [each.pyopencl().data for each in (src, extra, out)]
        kernel.set_args(*buffers, *map(np.int32, UHD))

        def by_hand(group: tuple[int, int]) -> None:
            if case.ours is label_sums:  # noqa: B023
                cl.enqueue_fill_buffer(queue, buffers[2], F(0), 0, 4 * _LABELS)  # noqa: B023
            cl.enqueue_nd_range_kernel(queue, kernel, UHD[::-1], group)  # noqa: B023

        calls = {str(group): partial(by_hand, group) for group in ((256, 1), (32, 8))}
        cl.enqueue_fill_buffer(queue, buffers[2], np.uint8(0), 0, expected.nbytes)
        by_hand((32, 8))
        assert case.agrees(out.numpy(), expected), case.name
        calls["ours"] = partial(case.ours, src, extra, out=out)
        seconds = interleaved({name: partial(several, call) for name, call in calls.items()}, options.rounds)
        own, *others = (seconds[name] * 1e6 / _GPU_LAUNCHES for name in reversed(calls))
        yield {"row": case.name, "µs": own, "OpenCL C, µs": min(others), "our time over its": own / min(others)}
