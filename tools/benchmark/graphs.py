"""What graphs gain by fusing, what a node costs, and how compiling grows."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from inputs import UHD, photo
from timing import interleaved

import anylane as al


def _floats(lib: Any, a: Any, b: Any) -> Any:
    return lib.maximum(lib.subtract(lib.multiply(lib.add(a, b), 0.5), 100), 0)


def _bytes(lib: Any, a: Any, b: Any) -> Any:
    return lib.bitwise_and(lib.minimum(lib.bitwise_xor(lib.maximum(a, b), 85), 200), 252)


def _distances(lib: Any, a: Any, b: Any) -> Any:
    absdiff = al.absdiff if lib is al else lambda x, y: np.maximum(x, y) - np.minimum(x, y)
    return absdiff(absdiff(absdiff(absdiff(a, b), a), b), a)


def _sums(lib: Any, a: Any, b: Any) -> Any:
    add = al.add if lib is al else lambda x, y: np.minimum(x, np.uint8(255) - y) + y
    subtract = al.subtract if lib is al else lambda x, y: np.maximum(x, y) - y
    return subtract(add(subtract(add(a, b), a), 30), b)


def _chain(length: int) -> al.Graph:
    g = al.Graph()
    x = g.input("x", (64,), "float32")
    for _ in range(length):
        x = al.add(x, 1)
    g.output("y", x)
    return g


def fusion(options: Any) -> Iterator[dict[str, Any]]:
    """Four operators at 4K. Every contender allocates its results."""
    al.set_num_threads(options.threads)
    for name, channels, dtype, formula in (
        ("grey float32", 1, "float32", _floats),
        ("RGB float32", 3, "float32", _floats),
        ("grey uint8", 1, "uint8", _bytes),
        ("RGB uint8", 3, "uint8", _bytes),
        ("RGB uint8, absdiff", 3, "uint8", _distances),
        ("RGB uint8, saturating sums", 3, "uint8", _sums),
    ):
        a = photo(channels, dtype, UHD)
        b, g = a[::-1].copy(), al.Graph()
        g.output("y", formula(al, g.input("a", a.shape, dtype), g.input("b", a.shape, dtype)))
        calls = {
            "fused": partial(g.compile(), a, b),
            "eager": partial(formula, al, a, b),
            "NumPy": partial(formula, np, a, b),
        }
        if not (
            np.array_equal(calls["fused"]()["y"], calls["NumPy"]())
            and np.array_equal(calls["eager"](), calls["NumPy"]())
        ):
            raise SystemExit(f"{name}: the results disagree")
        seconds = interleaved(calls, options.rounds)
        yield {"row": name, "fused ms": seconds["fused"] * 1e3} | {
            k: seconds[k] / seconds["fused"] for k in ("eager", "NumPy")
        }


def chains(options: Any) -> Iterator[dict[str, Any]]:
    """Chains of 64-element additions. A node's cost includes its arithmetic."""
    for fuse in (False, True):
        for length in (1000, 10_000):
            _chain(length).compile(fuse=fuse)  # so that its kernels are cached
            start = time.perf_counter()
            compiled = _chain(length).compile(fuse=fuse)
            building = time.perf_counter() - start
            running = interleaved({"": partial(compiled, np.zeros(64, np.float32))}, options.rounds)[""]
            yield {
                "row": f"{length} nodes, {'fused' if fuse else 'unfused'}",
                "compile s": building,
                "µs a node": running / length * 1e6,
                "bytes": str(compiled.intermediate_bytes),
            }
