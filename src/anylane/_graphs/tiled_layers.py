"""Several layers run a band of rows at a time, so that what lies between them never leaves the cache."""

import copy
import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeGuard

from .._core.declaration import Declaration
from .._core.lowering import lower_into
from .._operators.common.layout import LayoutAgnostic, channels_last
from .._operators.nn.conv import Conv
from .._operators.nn.pool import MaxPool
from .._runtimes.operand import Operand
from .._runtimes.spec import Spec
from ..cpu_variants.variants import Variant

_MOST_BANDS = 256  # each has its own kernel calls
_FEWEST_ROWS = 4  # fewer would mostly repeat their neighbours' work


def band_bytes(variant: Variant) -> int:
    """What one thread's share of a band may take: one and a half of gemm's blocks, which are half of L2."""
    return 6 * variant.gemm.kc * variant.gemm.nc


def can_band(layer: Declaration) -> TypeGuard[Conv | MaxPool]:
    """Winograd's tiles would not fit the bands."""
    if not (isinstance(layer, Conv) and not layer.winograd) and not (isinstance(layer, MaxPool) and not layer.results):
        return False
    rows = layer.axes[0]
    reads_every_time = rows.before < rows.span and rows.after < rows.span and rows.dilation == 1
    return (
        len(layer.axes) == 2 and reads_every_time and 0 < layer.output.shape[0] <= _MOST_BANDS and layer.output.size > 0
    )


def _narrowed(layer: Any, rows: range) -> tuple[Any, range]:
    """The layer that makes only these rows of one image, and the rows that it reads."""
    down, part = layer.axes[0], copy.copy(layer)
    first = rows.start * down.stride - down.before
    read = range(max(first, 0), min(first + (len(rows) - 1) * down.stride + down.span, down.length))
    part.axes = [down._replace(length=len(read), before=read.start - first, outputs=len(rows)), layer.axes[1]]
    part.output = Spec((1, layer.output.shape[1], len(rows), layer.output.shape[3]), "float32")
    return part, read


class Banded(LayoutAgnostic):
    """It is made by graphs. Its arrays are the source, and then each layer's others."""

    def __init__(self, layers: Sequence[tuple[Any, int]]) -> None:
        """Each layer comes with the number of its other arrays."""
        self.layers, self.ends = [layer for layer, _ in layers], [0, *itertools.accumulate(n for _, n in layers)]
        self.name, self.output = "+".join(layer.name for layer in self.layers), self.layers[-1].output

    def preferred_order(self, *arrays: Any) -> Sequence[int]:
        return channels_last(4)

    def lower(self, build: Any, out: Operand, src: Operand, *arrays: Operand | None) -> None:
        (batch, _, height, _), room = out.shape, band_bytes(build.variant) * build.threads
        between = sum(layer.output.nbytes for layer in self.layers[:-1]) / batch
        bands = max(min(math.ceil(between / room), height // _FEWEST_ROWS, _MOST_BANDS // batch), 1)
        for n, band in itertools.product(range(batch), range(bands)):
            parts, rows = [], range(height * band // bands, height * (band + 1) // bands)

            def cut(operand: Operand, rows: range, n: int = n) -> Operand:
                return operand.sliced(0, range(n, n + 1)).sliced(2, rows)

            result = cut(out, rows)
            for layer, start, end in reversed([*zip(self.layers, self.ends, self.ends[1:])]):
                others = list(arrays[start:end])
                if others and others[-1]:  # the residual
                    others[-1] = cut(others[-1], rows)
                part, rows = _narrowed(layer, rows)
                parts.append((part, others))
            made = [cut(src, rows)]
            for part, others in reversed(parts):
                made.append(result if part is parts[0][0] else build.allocate(part.output).with_order(channels_last(4)))
                lower_into(build, part, made[-1:], [made[-2], *others])
            for temporary in made[1:-1]:
                build.free(temporary)
