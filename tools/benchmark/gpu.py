"""Resident work on OpenCL: image operators beside a copy kernel, and gemm and ResNet-50 beside PyTorch on CUDA.

`anylane tune tools/benchmark/gpu.py:everything` tunes all of it.
"""

import functools
import itertools
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from inputs import FULL_HD, UHD, lens_maps, matrix, photo
from timing import interleaved

import anylane as al
from anylane._runtimes.opencl.launch import Launch

_SOURCE = """
kernel void copy(global const uint4 *a, global uint4 *b) { b[get_global_id(0)] = a[get_global_id(0)]; }
kernel void delay(global uint *a, uint turns) { uint x = *a; while (turns--) x = x * x + turns; *a = x; }
"""
_ROTATED = 300e6  # bytes of buffers that take turns, so that neither side runs from the GPU's cache
_LAUNCHES, _DELAY_TURNS = 100, 2_000_000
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


def _queue() -> cl.CommandQueue:
    return al.to_device([0]).pyopencl().queue


@functools.cache
def _program() -> cl.Program:
    return cl.Program(_queue().context, _SOURCE).build()


def _back_to_back(contenders: dict[str, Sequence[Callable[[], object]]], rounds: int) -> dict[str, float]:
    """Seconds for each launch. They are queued behind a slow kernel, whose time is taken off: the host is no brake."""
    queue, delay, word = _queue(), cl.Kernel(_program(), "delay"), al.to_device(np.uint32([1])).pyopencl()
    delay.set_args(word.data, np.uint32(_DELAY_TURNS))

    def burst(launches: Sequence[Callable[[], object]]) -> float:
        start = time.perf_counter()
        cl.enqueue_nd_range_kernel(queue, delay, (1,), None)
        queue.flush()
        for launch in itertools.islice(itertools.cycle(launches), _LAUNCHES):
            launch()
        queue.finish()
        return time.perf_counter() - start

    times = np.median([[burst(launches) for launches in ([], *contenders.values())] for _ in range(rounds)], 0)
    return dict(zip(contenders, (times[1:] - times[0]) / _LAUNCHES))


def _copy(size: int, group: int) -> Callable[[], object]:
    """It is enqueued as anylane's kernels are, so the gap between two is the same."""
    kernel, ends = cl.Kernel(_program(), "copy"), [al.to_device(np.ones(size, np.uint8)) for _ in "ab"]
    kernel.set_args(*(end.pyopencl().data for end in ends))
    return partial(Launch(_queue(), kernel, [], (group,), [((), (size // 16 // group * group,))]), _queue(), ends)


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
        copies = {f"copy {group}": [_copy(moved // 2, group) for _ in range(sets)] for group in (128, 256)}
        seconds = _back_to_back({"ours": ours, **copies}, options.rounds)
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
            "row": f"geometric mean without warps, {_queue().device.name}",
            "µs": None,
            "copy GB/s": None,
            "share": mean,
        }


def _torch() -> Any:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return torch


@functools.cache
def _resnet(batch: int) -> tuple[Any, bytes]:
    import torchvision

    torch = _torch()
    torch.manual_seed(0)
    model = torchvision.models.resnet50().eval()
    with tempfile.TemporaryDirectory() as folder:
        path, example = Path(folder, "model.onnx"), (torch.zeros(batch, 3, 224, 224),)
        torch.onnx.export(model, example, path, input_names=["input"], external_data=False, verbose=False)
        return model, path.read_bytes()


def networks(options: Any) -> Iterator[dict[str, Any]]:
    """Each call is waited for."""
    from anylane.onnx import InferenceSession

    torch, queue = _torch(), _queue()

    def row(name: str, operations: float, ours: Callable[[], Any], theirs: Callable[[], Any]) -> dict[str, Any]:
        with torch.inference_mode():
            got, expected = ours().numpy(), theirs().cpu().numpy()
            if np.abs(got - expected).max() > 1e-3 * np.abs(expected).max():
                raise SystemExit(f"{name}: anylane and PyTorch disagree")
            waited = {"ours": lambda: (ours(), queue.finish()), "theirs": lambda: (theirs(), torch.cuda.synchronize())}
            mine, peer = interleaved(waited, options.rounds, turn=0.03).values()
        return {
            "row": name,
            "ms": mine * 1e3,
            "TFLOP/s": operations / mine / 1e12,
            "peer ms": peer * 1e3,
            "ratio": peer / mine,
        }

    for side in (1024, 4096):
        if re.search(options.filter, name := f"gemm {side}³"):
            pair = matrix(0, side, side), matrix(1, side, side)
            plan = al.gemm.configure(*_specs(pair), target="opencl")
            theirs = partial(torch.matmul, *(torch.from_numpy(each).cuda() for each in pair))
            yield row(name, 2 * side**3, partial(plan, *map(al.to_device, pair)), theirs)
    for batch in (1, 32):
        if re.search(options.filter, name := f"ResNet-50, batch {batch}"):
            (model, file), x = _resnet(batch), matrix(0, batch, 3, 224, 224)
            run = partial(InferenceSession(file, target="opencl").run, None, {"input": al.to_device(x)})
            yield row(name, 8.2e9 * batch, lambda run=run: run()[0], partial(model.cuda(), torch.from_numpy(x).cuda()))


def launches(options: Any) -> Iterator[dict[str, Any]]:
    """The host's time, with nothing waited for. And frames from host memory and back, one by one or as a stream."""
    queue, small = _queue(), al.to_device(np.zeros((64, 64), np.uint8))
    plan, out = al.absdiff.configure(al.Spec(small.shape, "uint8"), 3, target="opencl"), al.copy(small)
    calls = {
        "a planned launch, with out=": partial(plan, small, out=out),
        "a planned launch, with a new result": partial(plan, small),
        "a direct call": partial(al.absdiff, small, 3),
        "the driver's own enqueue": (bare := _copy(4096, 128)),
        "pyopencl's own enqueue": partial(cl.enqueue_nd_range_kernel, queue, bare.func.kernel, (256,), (128,)),
    }
    for name, call in calls.items():
        times = []
        for _ in range(3 * options.rounds):
            start = time.perf_counter()
            for _ in range(_LAUNCHES):
                call()
            times.append((time.perf_counter() - start) / _LAUNCHES)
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
    """For `anylane tune`."""
    from anylane.onnx import InferenceSession

    for _, operator, arrays, rest, named in _image_rows():
        operator(*arrays, *rest, **named)
    for side in (1024, 4096):
        al.gemm.configure(*[al.Spec((side, side), "float32")] * 2)
    for batch in (1, 32):
        InferenceSession(_resnet(batch)[1])
