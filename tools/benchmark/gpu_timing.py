"""Times launches on the OpenCL device, and makes the copy that they are held against."""

import functools
import itertools
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyopencl as cl

import anylane as al
from anylane._runtimes.opencl.launch import Launch

_SOURCE = """
kernel void copy(global const uint4 *a, global uint4 *b) { b[get_global_id(0)] = a[get_global_id(0)]; }
kernel void delay(global uint *a, uint turns) { uint x = *a; while (turns--) x = x * x + turns; *a = x; }
"""
LAUNCHES, _DELAY_TURNS = 100, 2_000_000


def device_queue() -> cl.CommandQueue:
    return al.to_device([0]).pyopencl().queue


@functools.cache
def _program() -> cl.Program:
    return cl.Program(device_queue().context, _SOURCE).build()


def back_to_back(
    contenders: dict[str, Sequence[Callable[[], object]]], rounds: int, count: int = LAUNCHES
) -> dict[str, float]:
    """Seconds for each launch. They are queued behind a slow kernel, whose time is taken off: the host is no brake."""
    queue, delay, word = device_queue(), cl.Kernel(_program(), "delay"), al.to_device(np.uint32([1])).pyopencl()
    delay.set_args(word.data, np.uint32(_DELAY_TURNS))

    def burst(launches: Sequence[Callable[[], object]]) -> float:
        start = time.perf_counter()
        cl.enqueue_nd_range_kernel(queue, delay, (1,), None)
        queue.flush()
        for launch in itertools.islice(itertools.cycle(launches), count):
            launch()
        queue.finish()
        return time.perf_counter() - start

    times = np.median([[burst(launches) for launches in ([], *contenders.values())] for _ in range(rounds)], 0)
    return dict(zip(contenders, (times[1:] - times[0]) / count))


def copy_launch(size: int, group: int) -> Callable[[], object]:
    """It is enqueued as anylane's kernels are, so the gap between two is the same."""
    kernel, ends = cl.Kernel(_program(), "copy"), [al.to_device(np.ones(size, np.uint8)) for _ in "ab"]
    kernel.set_args(*(end.pyopencl().data for end in ends))
    return partial(
        Launch(device_queue(), kernel, [], (group,), [((), (size // 16 // group * group,))]), device_queue(), ends
    )
