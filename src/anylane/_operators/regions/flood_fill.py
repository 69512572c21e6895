"""The declaration of `flood_fill`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration, Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image
from ...cpu_variants.regions import flood_fill as cpu
from ...cpu_variants.regions.runs import WORD
from ..common.image import ImageShape, kernel_image, pixel_defines, pixel_grid
from ..common.launches import launch_one_group
from .runs import check_connectivity, check_mask, check_sides, neighbor_steps, random_mask

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

Baseline = Literal["neighbor", "seed"]

_OPENCL_FILE = "regions/flood_fill.cl"
_NS_PER_ELEMENT = 0.5
_OPERATIONS_PER_PIXEL = 20


@symbolic.per_call
def _tolerances(argument: str, value: Any, channels: int, dtype: str) -> np.ndarray:
    """Checks a tolerance, and returns it in the image's type, repeated for as many elements as a word has."""
    expected = f"a number that is not negative, or {channels} of them"
    values = checks.coefficients(argument, value, expected, lambda shape: shape in ((), (channels,)))
    if (values < 0).any():
        raise BadArgument(argument, expected, checks.short_repr(value))
    return np.resize(np.minimum(values, 255) if dtype == "uint8" else values, WORD).astype(dtype)


class FloodFill(Declaration):
    """Returns the region that a flood from one pixel reaches, as a uint8 mask `(H, W)` of 255 and 0.

    The flood moves on to a neighbour if each of its channels is at most `below` less, and at most `above` more, than
    the pixel that it comes from. To paint the region, write `image[region > 0] = colour`.

    src: one uint8 or float32 image, with up to four channels.
    seed: the first pixel, as `(x, y)`.
    below, above: one number, or one for each channel. By default `above` is the same as `below`.
    mask: uint8 or bool. The flood does not enter pixels that are set in it.
    relative_to: "seed" compares every pixel with the seed, and not with the one that the flood comes from.
    connectivity: 8 if diagonal neighbours are connected, or else 4.

    >>> flood_fill(np.uint8([[10, 12, 14, 30, 14]]), (0, 0), 2)
    array([[255, 255, 255,   0,   0]], dtype=uint8)
    """

    name = "flood_fill"
    strided = True

    def __init__(
        self,
        src: Spec,
        seed: Sequence[int] | np.ndarray,
        below: float | Sequence[float] | np.ndarray = 0,
        above: float | Sequence[float] | np.ndarray | None = None,
        mask: Spec | None = None,
        *,
        relative_to: Baseline = "neighbor",
        connectivity: int = 4,
    ) -> None:
        self.source = source = check_sides("src", ImageShape.of("src", src, ("uint8", "float32")).counted("src"))
        if source.ndim == 4 or not 1 <= source.channels <= 4:
            raise BadArgument("src", "one image with 1 to 4 channels", f"shape {src.shape}")
        check_mask(mask, source)
        self.seed = x, y = checks.integers("seed", seed, -(2**31), 2**31, 2)
        if not (0 <= x < source.width and 0 <= y < source.height):
            raise BadArgument("seed", f"(x, y) in an image of {source.height} × {source.width}", str(self.seed))
        self.below = _tolerances("below", below, source.channels, src.dtype.name)
        self.above = self.below if above is None else _tolerances("above", above, source.channels, src.dtype.name)
        self.is_fixed = checks.choice("relative_to", relative_to, get_args(Baseline)) == "seed"
        self.connectivity = check_connectivity(connectivity)
        self.output = Spec(source[2:4], "uint8")

    def reference(self, src: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        channels = self.source.channels
        pixels = np.pad(src.reshape(self.source[2:]).astype(np.float32), ((1, 1), (1, 1), (0, 0)))
        is_open = np.pad(np.ones(self.output.shape, bool) if mask is None else mask.reshape(self.output.shape) == 0, 1)
        reached = np.zeros_like(is_open)
        seed = self.seed[1] + 1, self.seed[0] + 1
        frontier = np.array([seed])[: int(is_open[seed])]
        while len(frontier):
            reached[tuple(frontier.T)], is_open[tuple(frontier.T)] = True, False
            neighbors = frontier + np.array(neighbor_steps(self.connectivity))[:, None]
            places = neighbors[..., 0], neighbors[..., 1]
            rise = pixels[places] - pixels[seed if self.is_fixed else tuple(frontier.T)]
            flows = ((-rise <= self.below[:channels]) & (rise <= self.above[:channels])).all(-1)
            frontier = np.unique(neighbors[flows & is_open[places]], axis=0)
        return reached[1:-1, 1:-1] * np.uint8(255)

    def _arguments(self, build: Builder, dst: Image, mask: Operand | None) -> tuple[Image, cpu.FloodRule]:
        """Returns the mask and the rule. Without a mask, an image that is never read takes its place."""
        tolerances = build.table(self.below), build.table(self.above)
        flags = self.connectivity, int(self.is_fixed)
        rule = cpu.FloodRule(self.seed[0], self.seed[1], *flags, *tolerances, has_mask=int(mask is not None))
        return kernel_image(build, mask) if mask else dst, rule

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand, mask: Operand | None) -> None:
        _, _, height, width, channels = self.source
        dst, pixels = kernel_image(build, out), cpu.WORD_BITS // channels
        columns = -(-width // pixels)
        count = height * columns
        words = cpu.Words(
            pixels,
            columns,
            pixel_bits=sum(1 << pixel * channels for pixel in range(pixels)),
            closed=build.temporary(Spec((count,), "int64")),
            pending=build.temporary(Spec((count,), "int64")),
            filled=build.temporary(Spec((count,), "int64")),
            moves=build.temporary(Spec((count, self.connectivity), "int64")),
            queue=build.temporary(Spec((count + 1,), "int32")),
            total=count,
            seed=build.scratch(WORD, src.dtype),
        )
        kernel = build.kernel(f"flood_{src.dtype.name}", cpu.flood_kernel(src.dtype.name), (1, pixels))
        image = kernel_image(build, src)
        build.run(kernel, 1, _NS_PER_ELEMENT * src.size, image, *self._arguments(build, dst, mask), words, dst)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand, mask: Operand | None) -> None:
        dst = kernel_image(build, out)
        flood = kernel_image(build, src), *self._arguments(build, dst, mask)
        is_undirected = self.is_fixed or bool(symbolic.per_call(np.array_equal)(self.below, self.above))
        defines = pixel_defines(src.dtype, self.source.channels) | {"IS_UNDIRECTED": is_undirected}

        def launch(name: str, *arguments: Any) -> None:
            kernel = build.kernel(_OPENCL_FILE, name, defines)
            build.launch(kernel, pixel_grid(dst), _OPERATIONS_PER_PIXEL, *arguments)

        if is_undirected:
            parents = build.temporary(Spec((out.size + 1,), "int32"))
            launch("link_pixels", flood, dst)
            for name in ("plant_pixels", "join_pixels", "paint_component"):
                launch(name, dst, parents)
        else:
            states, queue = (build.temporary(Spec(out.shape, "int32")) for _ in range(2))
            launch("open_pixels", flood, states)
            fronts = build.kernel(_OPENCL_FILE, "flood_fronts", defines)
            launch_one_group(build, fronts, 1, _OPERATIONS_PER_PIXEL * src.size, flood, states, queue)
            launch("paint_flood", states, dst)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        def noise(*shape: int) -> np.ndarray:
            return rng.integers(100, 110, shape, np.uint8)

        yield Example(noise(7, 67), (0, 0), 7, 5)
        yield Example(noise(6, 43, 3), (21, 5), (7, 8, 6), 6, random_mask(rng, (6, 43), 0.05), connectivity=8)
        yield Example(noise(4, 126), (125, 1), 8, relative_to="seed", connectivity=8)
        yield Example(noise(12, 1, 4), (0, 3), 300)
        yield ExtraExample(noise(5, 33, 2).astype(np.float32), (31, 2), 6.5)


flood_fill = Operator(FloodFill)
