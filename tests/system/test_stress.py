"""Many calls, from many threads, with whatever shapes, strides and coordinates."""

import numpy as np
import pytest

import anylane as al
from anylane._core.declaration import Example
from anylane._operators.common.example_data import random_image
from anylane._operators.common.image import BORDERS
from support.machine import linux_only, python
from support.sweep import check_example

pytestmark = pytest.mark.slow

HOSTILE = np.float32([np.nan, np.inf, -np.inf, 3e9, -3e9, 2**31, -(2**31), 2**24, 32768, -1, -0.5, 1e-40, 3e38])


@linux_only
def test_100000_mixed_calls_from_eight_threads():
    script = """
        import itertools, os
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, anylane as al
        al.set_num_threads(3)
        rng, calls = np.random.default_rng(0), []
        for width in range(40, 190):  # more programs than an operator keeps
            image = rng.integers(0, 256, (24 if width % 50 else 600, width), np.uint8)
            maps, matrix = rng.uniform(-5, 99, (2, 9, width)).astype("float32"), (image[:24] % 4).astype("float32")
            graph = al.Graph()
            graph.output("y", al.add(al.gaussian_blur(graph.input("x", image.shape, "uint8"), 5), 3))
            calls += [
                lambda i=image: al.resize(i, (2 * len(i), 99)),
                lambda i=image, plan=al.remap.configure(al.Spec(image.shape, "uint8"), *maps): plan(i),
                lambda m=matrix: al.gemm(m, m, trans_b=True),
                lambda i=image, compiled=graph.compile(): compiled(i)["y"],
                lambda i=image: al.absdiff(i, i[::-1]),
            ]
        expected = [call().tobytes() for call in calls]
        def wrong(seed):
            return sum(calls[n]().tobytes() != expected[n] for n in np.random.default_rng(seed).integers(0, 750, 1250))
        def megabytes():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
        with ThreadPoolExecutor(8) as pool:
            rounds = [(sum(pool.map(wrong, range(8 * n, 8 * n + 8))), megabytes()) for n in range(10)]
        print(sum(count for count, _ in rounds), rounds[-1][1] - rounds[1][1])
    """
    wrong, growth = python(script).stdout.split()
    assert wrong == "0" and float(growth) < 4  # a leak of 53 bytes a call would show


def _coordinates(rng, shape, side):
    """Smooth, so that fast paths are taken, and then spoiled."""
    values = np.linspace(*rng.uniform(-3, side + 3, 2), shape[1]) + rng.uniform(-1, 1, (shape[0], 1))
    spoiled = rng.choice([*HOSTILE, side, side - 1, side - 0.5], shape)
    return np.where(rng.random(shape) < rng.choice([0, 0.02, 0.5]), spoiled, values).astype(np.float32)


def _case(rng, name):
    height, width, *size = (int(rng.choice([1, 2, 3, rng.integers(4, 20), rng.integers(20, 140)])) for _ in range(4))
    image = random_image(rng, (height, width, int(rng.choice([1, 3]))), "uint8")
    border = {"border": str(rng.choice(BORDERS)), "border_value": 9}
    if name == "remap":
        return Example(image, _coordinates(rng, size, width), _coordinates(rng, size, height), **border)
    if name == "warp_perspective":
        matrix = np.eye(3) + rng.normal(0, 1, (3, 3)) * rng.choice(
            [0, 0.01, 1, 1e9, 1e30], (3, 3), p=[0.4, 0.3, 0.2, 0.05, 0.05]
        )
        return Example(image, matrix, tuple(size), inverse=True, **border)
    if name == "resize":
        return Example(image, tuple(size), interpolation=str(rng.choice(["nearest", "bilinear"])), **border)
    if name == "grid_sample":
        grid = np.stack([_coordinates(rng, size, 1) / 2 for _ in "xy"], -1)[None]
        return Example(image.transpose(2, 0, 1)[None].astype(np.float32), grid)
    return Example(image, int(rng.choice([3, 5, 9])), **border)


@pytest.mark.parametrize("name", ["remap", "warp_perspective", "resize", "grid_sample", "gaussian_blur", "median_blur"])
def test_random_shapes_strides_and_coordinates_against_guard_pages(name, target):
    rng = np.random.default_rng(6)
    for _ in range({"reference": 1, "opencl": 4}.get(target, 25)):
        check_example(getattr(al, name), _case(rng, name), target, rng)
