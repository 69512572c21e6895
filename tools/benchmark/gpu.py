"""Resident work on OpenCL: image operators beside a copy kernel, and the cost of a launch.

`anylane tune tools/benchmark/gpu.py:everything` tunes the operators.
"""

import re
import statistics
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl
from gpu_timing import LAUNCHES, back_to_back, copy_launch, device_queue
from inputs import FULL_HD, UHD, lens_maps, photo
from timing import interleaved

import anylane as al

_ROTATED = 300e6  # bytes of buffers that take turns, so that neither side runs from the GPU's cache
_TURN = [[0.97, 0.17, -130], [-0.17, 0.97, 360]]


def _image_rows() -> Iterator[tuple[str, Any, Sequence[np.ndarray], Sequence[Any], dict[str, Any]]]:
    """Each has its operator, the arrays that change, the other arguments, and the options."""
    grey, rgb, real = photo(1, "uint8", UHD), photo(3, "uint8", UHD), photo(1, "float32", UHD)
    nv12, yuyv = (al.convert_color(rgb, "rgb", name, target="cpu") for name in ("nv12", "yuyv"))
    maps, sharpen = lens_maps(shape=UHD), [[-0.1, -0.2, -0.1], [-0.2, 2.2, -0.2], [-0.1, -0.2, -0.1]]
    yield "element-wise: add, RGB", al.add, [rgb, rgb[::-1]], [], {}
    yield "element-wise: absdiff, grey", al.absdiff, [grey, grey[::-1]], [], {}
    yield "element-wise: multiply, float32", al.multiply, [real, real[::-1]], [], {}
    yield "element-wise: RGB to float32", al.convert_depth, [rgb], ["float32"], {}
    yield "element-wise: threshold, grey", al.threshold, [grey], [100], {}
    for source, src, destination in (
        *(("rgb", rgb, name) for name in ("gray", "bgra", "nv12")),
        *(("nv12", nv12, "rgb"), ("yuyv", yuyv, "rgb")),
    ):
        yield f"colour: {source} to {destination}", al.convert_color, [src], [source, destination], {}
    kinds = {"grey": grey, "RGB": rgb, "float32": real}
    for name, src in kinds.items():
        yield f"filter: Gaussian 5×5, {name}", al.gaussian_blur, [src], [5], {}
    for operator in (al.box_blur, al.sobel, al.dilate, al.median_blur):
        yield f"filter: {operator.__name__} 3×3, grey", operator, [grey], [3], {}
    yield "filter: filter2d 3×3, grey", al.filter2d, [grey], [sharpen], {}
    for name, src in kinds.items():
        yield f"resize: 4K to 1080p, {name}", al.resize, [src], [FULL_HD], {}
        yield f"resize: 1080p to 4K, {name}", al.resize, [src[::2, ::2]], [UHD], {}
    for name, src in kinds.items():
        yield f"remap: {name}", al.remap, [src, *maps], [], {}
    for name, src in kinds.items():
        yield f"warp: affine, {name}", al.warp_affine, [src], [_TURN, UHD], {}


def _specs(arrays: Sequence[np.ndarray]) -> list[al.Spec]:
    return [al.Spec(array.shape, array.dtype) for array in arrays]


def images(options: Any) -> Iterator[dict[str, Any]]:
    shares = []
    for name, operator, arrays, rest, named in _image_rows():
        if not re.search(options.filter, name):
            continue
        plan = operator.configure(*_specs(arrays), *rest, **named, target="opencl")
        expected = operator(*arrays, *rest, **named, target="cpu")
        expected = expected if isinstance(expected, tuple) else (expected,)
        moved = sum(array.nbytes for array in (*arrays, *expected))
        sets = int(_ROTATED // moved) + 2
        outs = [tuple(al.to_device(np.zeros_like(each)) for each in expected) for _ in range(sets)]
        ours = [partial(plan, *map(al.to_device, arrays), out=out) for out in outs]
        if not all(map(np.array_equal, ours[0](), expected)):
            raise SystemExit(f"{name}: the device and the CPU disagree")
        copies = {f"copy {group}": [copy_launch(moved // 2, group) for _ in range(sets)] for group in (128, 256)}
        seconds = back_to_back({"ours": ours, **copies}, options.rounds)
        copy = min(seconds[each] for each in copies)
        shares += [copy / seconds["ours"]] * (not name.startswith("warp"))
        yield {
            "row": name,
            "µs": seconds["ours"] * 1e6,
            "copy GB/s": moved / copy / 1e9,
            "share": copy / seconds["ours"],
        }
    if shares:
        mean = statistics.geometric_mean(shares)
        yield {
            "row": f"geometric mean without warps, {device_queue().device.name}",
            "µs": None,
            "copy GB/s": None,
            "share": mean,
        }


def launches(options: Any) -> Iterator[dict[str, Any]]:
    """The host's time, with nothing waited for. And frames from host memory and back, one by one or as a stream."""
    queue, small = device_queue(), al.to_device(np.zeros((64, 64), np.uint8))
    plan, out = al.absdiff.configure(al.Spec(small.shape, "uint8"), 3, target="opencl"), al.copy(small)
    calls = {
        "a planned launch, with out=": partial(plan, small, out=out),
        "a planned launch, with a new result": partial(plan, small),
        "a direct call": partial(al.absdiff, small, 3),
        "the driver's own enqueue": (bare := copy_launch(4096, 128)),
        "pyopencl's own enqueue": partial(cl.enqueue_nd_range_kernel, queue, bare.func.kernel, (256,), (128,)),
    }
    for name, call in calls.items():
        times = []
        for _ in range(3 * options.rounds):
            start = time.perf_counter()
            for _ in range(LAUNCHES):
                call()
            times.append((time.perf_counter() - start) / LAUNCHES)
            queue.finish()
        yield {"row": name, "µs": statistics.median(times) * 1e6}
    frames = [photo(3, "uint8", UHD)] * 120
    blur = al.gaussian_blur.configure(*_specs(frames[:1]), 5, target="opencl")
    ways = {
        "one by one": lambda: sum(1 for _ in map(blur, frames)),
        "streamed": lambda: sum(1 for _ in blur.stream(frames)),
    }
    for name, seconds in interleaved(ways, max(options.rounds // 5, 1)).items():
        yield {"row": f"a 4K RGB frame up, blurred and down, {name}", "µs": seconds / len(frames) * 1e6}


def everything() -> None:
    """Calls the image operators, for `anylane tune`."""
    for _, operator, arrays, rest, named in _image_rows():
        operator(*arrays, *rest, **named)
