"""Gaussian and Laplacian pyramids, composed of other operators."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, Literal, get_args

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration, Example, ExtraExample
from ..._core.lowering import lower_into
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec, describe
from ..common.elementwise import Elementwise, convert_reference
from ..common.example_data import image_shapes, random_image
from ..common.expression import apply, cast, convert
from ..common.image import DTYPES, BorderMode, BorderValue, ImageShape
from ..elementwise.select import Copy
from ..filters.linear import GaussianBlur
from ..geometry.resize import Resize
from .pyramid_down import PyramidDown, half_size
from .pyramid_up import PyramidUp

Scale = Literal["half", "orb"]

MAX_LEVELS = 64
ORB_SCALE = 0.8408964  # The fourth root of a half, as OpenVX gives it.
_BAND_DTYPES = {"uint8": "int16", "float32": "float32"}


class _OperatorSequence(Declaration):
    """An operator that runs other operators in sequence.

    Values are numbered: first the arguments, and then each step's result. `returned` lists the operator's results.
    """

    returned: list[int]

    def set_inputs(self, *specs: Spec) -> None:
        self.specs = list(specs)
        self.steps: list[tuple[Declaration, tuple[int, ...]]] = []

    def add_step(self, declaration: Declaration, *inputs: int) -> int:
        """Appends an operator that reads these values, and returns the number of its result."""
        self.steps.append((declaration, inputs))
        self.specs.append(declaration.output)
        return len(self.specs) - 1

    def reference(self, *arrays: np.ndarray) -> Any:
        values = list(arrays)
        for declaration, inputs in self.steps:
            result = declaration.reference(*(values[k] for k in inputs)) if declaration.output.size else 0
            values.append(np.broadcast_to(result, declaration.output.shape).astype(declaration.output.dtype))
        return tuple(values[k] for k in self.returned) if isinstance(self.output, tuple) else values[self.returned[0]]

    def on_cpu(self, build: Builder, out: Operand | tuple[Operand, ...], *operands: Operand) -> None:
        values = list(operands)
        outs = dict(zip(self.returned, [out] if isinstance(out, Operand) else out))
        last_use = {k: index for index, (_, inputs) in enumerate(self.steps) for k in inputs}
        for index, (declaration, inputs) in enumerate(self.steps):
            values.append(outs.get(len(values)) or build.allocate(declaration.output))
            lower_into(build, declaration, values[-1:], [values[k] for k in inputs])
            for k in inputs:
                if last_use[k] == index and k >= len(operands) and k not in outs:
                    build.free(values[k])

    on_opencl = on_cpu


class _MixedTypeArithmetic(Elementwise):
    """A sum or a difference of arrays whose types may differ."""

    def __init__(self, name: str, a: Spec, b: Spec, dtype: str) -> None:
        self.name = name
        if dtype == "float32":
            self.compute_dtype = "float32"
        else:
            self.compute_dtype = "int16" if a.dtype == b.dtype else "int32"
        leaves = (cast(self.operands((spec.dtype.name,), each=spec)[0], self.compute_dtype) for spec in (a, b))
        self.expression = convert(apply(name, *leaves), dtype)
        self.output = Spec(a.shape, dtype)

    def definition(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return convert_reference(getattr(np, self.name)(a, b, dtype=self.compute_dtype), self.output.dtype)


def _image_size(spec: Spec) -> tuple[int, ...]:
    return ImageShape.of("src", spec)[2:4]


class GaussianPyramid(_OperatorSequence):
    """Returns a tuple of ever smaller images, of which the first is a copy of `src`.

    levels: the number of images; from 2 to 64.
    scale: "half" for `pyramid_down`. Or "orb", which halves in four levels, by a 5×5 Gaussian blur and the nearest
        pixel, as in OpenVX. Sizes are rounded up.
    border, border_value: as for `remap`.

    >>> [level.shape for level in gaussian_pyramid(np.zeros((30, 50), np.uint8), 3, scale="orb")]
    [(30, 50), (26, 43), (22, 37)]
    """

    name = "gaussian_pyramid"

    def __init__(
        self,
        src: Spec,
        levels: int,
        *,
        scale: Scale = "half",
        border: BorderMode = "reflect101",
        border_value: BorderValue = 0,
    ) -> None:
        ImageShape.of("src", src)
        checks.choice("scale", scale, get_args(Scale))
        self.set_inputs(src)
        self.returned = [self.add_step(Copy(src), 0)]
        for index in range(checks.integer("levels", levels, 2, MAX_LEVELS) - 1):
            level = self.returned[-1] if index else 0  # The copy is spread over the caches of other cores.
            spec = self.specs[level]
            if scale == "half":
                smaller = self.add_step(PyramidDown(spec, border=border, border_value=border_value), level)
            else:
                shape = [math.ceil(size * ORB_SCALE) for size in _image_size(spec)]
                blurred = self.add_step(GaussianBlur(spec, 5, border=border, border_value=border_value), level)
                smaller = self.add_step(Resize(spec, shape, interpolation="nearest"), blurred)
            self.returned.append(smaller)
        self.output = tuple(self.specs[k] for k in self.returned)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for scale, shape in zip(("half", "orb", "orb", "half"), image_shapes(1, 3)):
            yield Example(random_image(rng, shape, "uint8"), 4, scale=scale)
        yield from (ExtraExample(random_image(rng, (9, 40), dtype), 2, scale="orb", border="wrap") for dtype in DTYPES)


class LaplacianPyramid(_OperatorSequence):
    """Returns a tuple of the detail that each halving loses, finest first, followed by the smallest image.

    Each band is a level of `gaussian_pyramid`, minus `pyramid_up` of the next.

    src: uint8, whose bands are int16; or float32.
    levels: the number of arrays; from 2 to 64.

    >>> laplacian_pyramid(np.uint8([[0, 0, 160, 0]]), 2)
    (array([[-33, -45,  96, -70]], dtype=int16), array([[20, 70]], dtype=uint8))
    """

    name = "laplacian_pyramid"

    def __init__(self, src: Spec, levels: int) -> None:
        ImageShape.of("src", src, tuple(_BAND_DTYPES))
        self.set_inputs(src)
        self.returned = []
        level = 0
        for _ in range(checks.integer("levels", levels, 2, MAX_LEVELS) - 1):
            spec = self.specs[level]
            smaller = self.add_step(PyramidDown(spec), level)
            smooth = self.add_step(PyramidUp(self.specs[smaller], _image_size(spec)), smaller)
            subtract = _MixedTypeArithmetic("subtract", spec, spec, _BAND_DTYPES[src.dtype.name])
            self.returned.append(self.add_step(subtract, level, smooth))
            level = smaller
        self.returned.append(level)
        self.output = tuple(self.specs[k] for k in self.returned)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield from (
            Example(random_image(rng, shape, "uint8"), levels)
            for levels, shape in zip((4, 2, 3, 3), image_shapes(1, 3))
        )
        yield Example(random_image(rng, (7, 10, 5), "float32"), 3)


class ReconstructPyramid(_OperatorSequence):
    """Rebuilds an image from its `laplacian_pyramid`. Unedited bands give uint8 back exactly; edited ones saturate.

    pyramid: a list of the bands, and then the smallest image.

    >>> reconstruct_pyramid(laplacian_pyramid(np.uint8([[0, 0, 160, 0]]), 2))
    array([[  0,   0, 160,   0]], dtype=uint8)
    """

    name = "reconstruct_pyramid"

    def __init__(self, pyramid: list[Spec]) -> None:
        if not 2 <= len(pyramid) <= MAX_LEVELS:
            raise BadArgument("pyramid", f"2 to {MAX_LEVELS} arrays", str(len(pyramid)))
        self.set_inputs(*pyramid)
        level = len(pyramid) - 1
        dtype = pyramid[-1].dtype.name
        ImageShape.of(f"pyramid[{level}]", pyramid[-1], tuple(_BAND_DTYPES))
        for index, band in reversed(list(enumerate(pyramid[:-1]))):
            size = ImageShape.of(f"pyramid[{index}]", band, (_BAND_DTYPES[dtype],))
            if half_size(size).shape != self.specs[level].shape:
                raise BadArgument(
                    f"pyramid[{index}]",
                    f"twice the size of the next, {self.specs[level].shape}, or one less",
                    describe(band),
                )
            smooth = self.add_step(PyramidUp(self.specs[level], size[2:4]), level)
            level = self.add_step(_MixedTypeArithmetic("add", band, self.specs[smooth], dtype), index, smooth)
        self.returned = [level]
        self.output = self.specs[level]

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        long_batch = Example(random_image(rng, (9, 4, 7, 1), "uint8"), 2)
        for example in (long_batch, *LaplacianPyramid.examples(rng)):
            src, levels = example.args
            specs = LaplacianPyramid(Spec(src.shape, src.dtype), levels).outputs
            divisors = [201] * (levels - 1) + [1]  # Small bands keep most of the sums from saturating.
            yield Example([random_image(rng, s.shape, s.dtype.name) // d for s, d in zip(specs, divisors)])


gaussian_pyramid = Operator(GaussianPyramid)
laplacian_pyramid = Operator(LaplacianPyramid)
reconstruct_pyramid = Operator(ReconstructPyramid)
