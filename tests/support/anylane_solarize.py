"""An extension with a hand-written kernel for each back end. It inverts the pixels above a level."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from anylane import Spec
from anylane.extend import BadArgument, Declaration, Example, operator, vector

OPENCL = """
kernel void solarize(global const uchar *src, global uchar *dst, int level)
{
    size_t i = get_global_id(0);
    dst[i] = src[i] > level ? 255 - src[i] : src[i];
}
"""


def solarize_range(begin: int, end: int, src: vector.Pointer, dst: vector.Pointer, level: int) -> None:
    for i in range(begin, end):
        dst[i] = 255 - src[i] if src[i] > level else src[i]


@operator
class solarize(Declaration):
    """Inverts the elements of a uint8 array that are above `level`."""

    def __init__(self, src: Spec, *, level: int = 127) -> None:
        if src.dtype != np.uint8:
            raise BadArgument("src", "uint8", src.dtype.name)
        if level not in range(256):
            raise BadArgument("level", "0 to 255", repr(level))
        self.output, self.level = src, int(level)

    def reference(self, src: np.ndarray) -> np.ndarray:
        return np.where(src > self.level, 255 - src, src)

    def on_cpu(self, build: Any, out: Any, src: Any) -> None:
        build.run(build.kernel("solarize", solarize_range), out.size, 0.1, src, out, self.level)

    def on_opencl(self, build: Any, out: Any, src: Any) -> None:
        build.run_source(OPENCL, "solarize", [out.size], src, out, self.level)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for size in (1, 63, 64, 65, 1_000_003):
            yield Example(rng.integers(0, 256, size, np.uint8), level=100)
