"""What surrounds the kernels: start-up, the cost of a call, memory, and growth with size."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
from inputs import lens_maps, photo
from timing import interleaved

import anylane as al

_FIRST_RESULT = """
import sys, numpy as np, {module}
src, x = np.zeros((1080, 1920, {channels}), np.uint8), np.ones((1080, 1920), np.float32)
{module}.remap(src, x, x{more})
assert {may_compile} or "numba" not in sys.modules
"""


def _process_seconds(module: str, channels: int, cache: str, may_compile: bool, **variables: str) -> float:
    script = _FIRST_RESULT.format(
        module=module, channels=channels, more=", 1" * (module == "cv2"), may_compile=may_compile
    )
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"ANYLANE_CACHE_DIR": cache} | variables, check=True
    )
    return time.perf_counter() - start


def _row(name: str, ours: float, peer: float | None = None) -> dict[str, Any]:
    return {"row": name, "anylane": ours, "OpenCV": peer}


def overheads(options: Any) -> Iterator[dict[str, Any]]:
    for name, channels in (("grey", 1), ("RGB", 3)):
        cold, released, warm, peer = [], [], [], []
        for _ in range(5):
            with tempfile.TemporaryDirectory() as cache:
                if options.release:
                    empty = f"{cache}/empty"
                    released.append(_process_seconds("anylane", channels, empty, False, PYTHONPATH=options.release))
                cold.append(_process_seconds("anylane", channels, cache, True))
                warm.append(_process_seconds("anylane", channels, cache, False))
                peer.append(_process_seconds("cv2", channels, cache, False))
        yield _row(f"process to first {name} remap, empty cache, s", statistics.median(cold))
        if released:
            yield _row(f"process to first {name} remap, release wheel and empty cache, s", statistics.median(released))
        yield _row(f"process to first {name} remap, warm cache, s", statistics.median(warm), statistics.median(peer))

    src, x = np.zeros((8, 8), np.uint8), np.ones((8, 8), np.float32)
    plan = al.remap.configure(al.Spec(src.shape, src.dtype), x, x)
    calls = {
        "remap": partial(al.remap, src, x, x),
        "remap plan": partial(plan, src),
        "resize": partial(al.resize, src, (4, 4)),
        "gemm": partial(al.gemm, x, x),
    }
    peers = {"remap": partial(cv2.remap, src, x, x, cv2.INTER_LINEAR), "resize": partial(cv2.resize, src, (4, 4))}
    seconds = interleaved(calls | {f"peer {name}": call for name, call in peers.items()}, options.rounds)
    for name in calls:
        yield _row(f"8×8 {name}, µs", seconds[name] * 1e6, seconds[f"peer {name}"] * 1e6 if name in peers else None)

    al.set_num_threads(options.threads)
    for side in (1000, 3162, 10000):
        src, maps = photo(1, shape=(side, side)), lens_maps(shape=(side, side))
        out, smaller = np.ones_like(src), np.ones((side * 2 // 3, side * 2 // 3), np.uint8)
        calls = {
            "remap": partial(al.remap, src, *maps, out=out),
            "resize": partial(al.resize, src, smaller.shape, out=smaller),
        }
        for name, call in calls.items():
            call()
            yield _row(f"{name} of {side}², ns per source pixel", interleaved({"": call}, 5)[""] * 1e9 / src.size)
    for name, call in (
        ("remap", partial(al.remap, src[1:], *maps, out=out)),
        ("resize", partial(al.resize, src[1:], smaller.shape, out=smaller)),
    ):
        getattr(al, name).clear_programs()  # so that this is a first call, tables and scratch included
        tracemalloc.start()
        call()
        yield _row(f"{name} of {side}², memory kept, in source rows", tracemalloc.get_traced_memory()[0] / side)
        tracemalloc.stop()
