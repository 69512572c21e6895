"""An anylane operator that inverts the pixels above a level."""

from collections.abc import Iterator

import numpy as np

import anylane as al
from anylane.extend import BadArgument, Example


def result(src: al.Spec, level: int) -> al.Spec:
    if src.dtype != np.uint8:
        raise BadArgument("src", "uint8", src.dtype.name)
    if not 0 <= level <= 255:
        raise BadArgument("level", "0 to 255", repr(level))
    return src


def examples(rng: np.random.Generator) -> Iterator[Example]:
    """Yields a call for each kind of array that bundles must serve: a signal, a grey image and a colour one."""
    for shape in (1001,), (9, 65), (9, 65, 3):
        yield Example(rng.integers(0, 256, shape, np.uint8), level=100)


@al.kernel(out=result, examples=examples)
def solarize(src: np.ndarray, *, level: int = 127, out: np.ndarray) -> None:
    """Inverts the elements of a uint8 array that are above `level`."""
    for index in al.grid(src.shape):
        out[index] = 255 - src[index] if src[index] > level else src[index]
