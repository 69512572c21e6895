"""Darknet's region and reorg layers."""

from collections.abc import Iterator

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.composite import call_operator
from ..common.example_data import random_tensor
from ..common.layout import LayoutAgnostic, output_in_layout, reshape_or_copy
from ..common.strided_copy import copy
from ..elementwise.activations import sigmoid
from ..nn.softmax import softmax

_REORG_ORDER = (0, 3, 5, 1, 2, 4)


class RegionYolo(LayoutAgnostic):
    """YOLO's last activations, as OpenVINO's RegionYolo, but never flattened.

    For each anchor, `(N, C, H, W)` has `coordinates` channels, one for objectness, and then `classes`. The first two
    and objectness go through a sigmoid. So do the classes, as in YOLOv3, unless `softmax=True`, as in YOLOv2.

    >>> region_yolo(np.zeros((1, 6, 1, 1), "f4"), 1).ravel()
    array([0.5, 0.5, 0. , 0. , 0.5, 0.5], dtype=float32)
    """

    name = "region_yolo"

    def __init__(self, src: Spec, classes: int, *, coordinates: int = 4, softmax: bool = False) -> None:
        checks.tensor("src", src, "(N, C, H, W)", None, None, None, None)
        self.coordinates = checks.integer("coordinates", coordinates, 2, 1024)
        entries = self.coordinates + 1 + checks.integer("classes", classes, 1, 2**24)
        if src.shape[1] % entries:
            raise BadArgument("src", f"a multiple of {entries} channels", f"shape {src.shape}")
        self.split_shape = (src.shape[0], src.shape[1] // entries, entries, *src.shape[2:])
        self.output = src
        self.uses_softmax = checks.flag("softmax", softmax)

    def reference(self, src: np.ndarray) -> np.ndarray:
        x = src.astype(np.float64).reshape(self.split_shape)
        result = 1 / (1 + np.exp(-x))
        result[:, :, 2 : self.coordinates] = x[:, :, 2 : self.coordinates]
        if self.uses_softmax:
            classes = x[:, :, self.coordinates + 1 :]
            powers = np.exp(classes - classes.max(2, keepdims=True))
            result[:, :, self.coordinates + 1 :] = powers / powers.sum(2, keepdims=True)
        return result.reshape(src.shape)

    def tolerance(self, src: np.ndarray) -> float:
        return 2.0**-20

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        x, result = reshape_or_copy(build, src, self.split_shape), reshape_or_copy(build, out, self.split_shape)
        sizes = symbolic.span(2, self.coordinates)
        classes = symbolic.span(self.coordinates + 1, self.split_shape[2])
        call_operator(build, sigmoid, x, out=result)
        copy(build, result.sliced(2, sizes), x.sliced(2, sizes))
        if self.uses_softmax:
            call_operator(build, softmax, x.sliced(2, classes), 2, out=result.sliced(2, classes))

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for flag in (True, False):
            yield Example(random_tensor(rng, 2, 16, 5, 7) * 5, 3, softmax=flag)


class ReorgYolo(LayoutAgnostic):
    """YOLOv2's passthrough, as OpenVINO's ReorgYolo: `(N, C, H, W)` to `(N, C * stride**2, H / stride, W / stride)`.

    The order is Darknet's own, which is not that of SpaceToDepth.

    >>> reorg_yolo(np.arange(16, dtype="f4").reshape(1, 4, 2, 2), 2).ravel()[:8].tolist()
    [0.0, 2.0, 8.0, 10.0, 1.0, 3.0, 9.0, 11.0]
    """

    name = "reorg_yolo"

    def __init__(self, src: Spec, stride: int = 2) -> None:
        checks.tensor("src", src, "(N, C, H, W)", None, None, None, None)
        n, c, h, w = src.shape
        s = checks.integer("stride", stride, 1, 1024)
        if c % (s * s) or h % s or w % s:
            raise BadArgument(
                "src", f"a multiple of {s * s} channels, and sides that {s} divides", f"shape {src.shape}"
            )
        self.split_shape = (n, c // (s * s), h, s, w, s)
        self.output = Spec((n, c * s * s, h // s, w // s), "float32")

    def reference(self, src: np.ndarray) -> np.ndarray:
        return src.reshape(self.split_shape).transpose(_REORG_ORDER).reshape(self.output.shape)

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        permuted_src = reshape_or_copy(build, src, self.split_shape).permuted(_REORG_ORDER)
        with output_in_layout(build, out) as result:
            copy(build, result.reshaped(permuted_src.shape), permuted_src)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 2, 8, 4, 18))
        yield Example(random_tensor(rng, 1, 9, 3, 6), 3)


region_yolo = Operator(RegionYolo)
reorg_yolo = Operator(ReorgYolo)
