"""A resident 4K remap beside a kernel that only copies the same number of bytes."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl
from inputs import UHD, lens_maps, photo
from timing import interleaved

import anylane as al

_COPY = "kernel void copy(global const uint4 *a, global uint4 *b) { b[get_global_id(0)] = a[get_global_id(0)]; }"
_SETS = 4  # of buffers, used in rotation so that neither side runs from the GPU's cache
_LAUNCHES = 100


def gpu(options: Any) -> Iterator[dict[str, Any]]:
    device = al.to_device(np.zeros(1))._device
    program = cl.Program(device.context, _COPY).build()

    def burst(launches: list[Callable[[], object]]) -> None:
        for launch in itertools.islice(itertools.cycle(launches), _LAUNCHES):
            launch()
        device.queue.finish()

    for name, channels, dtype in (("grey", 1, "uint8"), ("RGB", 3, "uint8"), ("grey float32", 1, "float32")):
        src, maps = photo(channels, dtype, UHD), lens_maps(shape=UHD)
        moved = 2 * src.nbytes + 2 * maps[0].nbytes
        remaps, copies, buffers = [], [], []
        for _ in range(_SETS):
            plan = al.remap.configure(al.Spec(src.shape, dtype), *maps, target="opencl")
            remaps.append(partial(plan, al.to_device(src), out=al.to_device(src)))
            kernel = cl.Kernel(program, "copy")
            for position in range(2):
                buffers.append(al.to_device(np.resize(src.view(np.uint8), moved // 2)))
                kernel.set_arg(position, buffers[-1]._buffer)
            copies.append(partial(cl.enqueue_nd_range_kernel, device.queue, kernel, (moved // 32,), None))
        if not np.array_equal(remaps[0]().numpy(), al.remap(src, *maps, target="cpu")):
            raise SystemExit(f"4K remap, {name}: the device and the CPU disagree")
        seconds = interleaved({"remap": partial(burst, remaps), "copy": partial(burst, copies)}, options.rounds)
        yield {
            "row": f"4K remap, {name}, on {device.info.name}",
            "remap µs": seconds["remap"] / _LAUNCHES * 1e6,
            "copy GB/s": moved * _LAUNCHES / seconds["copy"] / 1e9,
            "share of copy": seconds["copy"] / seconds["remap"],
        }
