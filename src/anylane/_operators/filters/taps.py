"""Filters that are lists of taps: their definition in NumPy, and their work on the CPU and on OpenCL."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._base.dtypes import opencl_type
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image
from ...cpu_variants.common.line_buffer import Frame
from ...cpu_variants.filters import linear as cpu
from ...cpu_variants.filters.decimate import Halving
from ...cpu_variants.filters.tap_arithmetic import Q15_BITS, Arithmetic, Finish
from ..common.image import element_grid, kernel_image, multiply_q15, pixel_defines, round_to_dtype
from ..common.neighborhood import Local, Neighbourhood, Part, slide
from ..common.sort_keys import from_keys, to_keys
from . import _linear_opencl

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


class Stage(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, kernel: np.ndarray) -> Stage:
        """In raster order, and without the taps of weight 0, so that a NaN there does not spread."""
        rows, columns = np.nonzero(kernel) if kernel.any() else np.zeros((2, 1), int)
        return cls(rows, columns, kernel[rows, columns])


def separable(down: Any, across: Any) -> list[Stage]:
    return [Stage.of(np.reshape(down, (-1, 1))), Stage.of(np.reshape(across, (1, -1)))]


def _across(columns: Sequence[int]) -> Stage:
    return Stage(np.zeros(len(columns), int), np.array(columns), np.ones(len(columns)))


@functools.lru_cache(64)
def _narrow_finish(divisor: int) -> Finish | None:
    """A multiplier that divides every 16-bit total of bytes exactly, if there is one."""
    if not 1 < divisor <= 256:
        return None
    totals = np.arange(255 * divisor + 1) + divisor // 2
    for shift in range((divisor - 1).bit_length()):
        multiplier = -(-(2 ** (16 + shift)) // divisor)
        if ((totals * multiplier >> 16 + shift) == totals // divisor).all():
            return Finish(0.0, divisor // 2, divisor, multiplier, shift)
    return None


def _mean(dtype: str, divisor: int) -> tuple[Arithmetic, Finish]:
    if dtype == "uint8" and (finish := _narrow_finish(divisor)):
        return Arithmetic.of("mean", dtype), finish
    bias = divisor // 2 + 32768 * divisor * (dtype == "int16")
    return Arithmetic.of("mean", dtype, wide=True), Finish(bias=bias, divisor=divisor)


class TapFilter(NamedTuple):
    """One stage, or one down and then one across."""

    around: Neighbourhood
    arithmetic: Arithmetic
    stages: list[Stage]
    finish: Finish = Finish()
    fixed: tuple[int, ...] = ()  # the weights of both stages, if they are to be compiled in

    @classmethod
    def fixed_mean(cls, around: Neighbourhood, dtype: str, weights: tuple[int, ...]) -> TapFilter:
        """The exact mean of an integer image, with the same whole weights down and across."""
        arithmetic, finish = _mean(dtype, sum(weights) ** 2)
        return cls(around, arithmetic, separable(weights, weights), finish, weights)

    @classmethod
    def box(cls, around: Neighbourhood, dtype: str) -> TapFilter:
        """The exact mean of an integer image over the whole neighbourhood."""
        height, width = around.size
        if dtype == "uint8" and height == width in (3, 5):
            return cls.fixed_mean(around, dtype, (1,) * width)
        arithmetic, finish = _mean(dtype, height * width)
        return cls(around, arithmetic, separable([1] * height, [1] * width), finish)

    def _merged(self, terms: Any, weights: np.ndarray) -> np.ndarray:
        kind, total = self.arithmetic.kind, None
        for term, weight in zip(terms, weights.astype(np.float32 if kind == "float" else np.int64)):
            if kind in ("minimum", "maximum"):
                total = term if total is None else getattr(np, kind)(total, term)
            else:
                term = multiply_q15(term, weight) if kind == "q15" else term * weight
                total = term if total is None else total + term
        return np.asarray(total)

    def reference(self, images: np.ndarray) -> np.ndarray:
        """Of `(N, H, W, C)`."""
        (kind, source, dtype, _), step = self.arithmetic, self.around.step
        values = self.around.extended(images)
        if kind in ("minimum", "maximum"):
            values = to_keys(values)
        else:
            values = (
                values.astype(np.float32) if kind == "float" else values.astype(np.int64) << Q15_BITS * (kind == "q15")
            )
        depth, breadth = self.around.size
        for stage, (tall, wide) in zip(
            self.stages, [(depth, 1), (1, breadth)] if self.stages[1:] else [(depth, breadth)]
        ):
            height, width = values.shape[1] - tall + 1, values.shape[2] - wide + 1
            terms = (values[:, r : r + height, c : c + width] for r, c in zip(stage.rows, stage.columns))
            values = self._merged(terms, stage.weights)
        values = values[:, ::step, ::step]
        if kind == "float":
            return round_to_dtype(values + np.float32(self.finish.offset), np.dtype(dtype)).astype(dtype)
        if kind == "integer":
            return np.clip(values + self.finish.bias, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
        if kind in ("minimum", "maximum"):
            return from_keys(values, source)
        divisor = 1 << Q15_BITS if kind == "q15" else self.finish.divisor
        return ((values + divisor // 2) // divisor).astype(dtype)

    def _shortened(self, stage: Stage) -> list[Stage]:
        """A long run of equal taps across, as overlapping runs of runs."""
        count = len(stage.columns)
        if count < 9 or self.arithmetic.kind not in ("minimum", "maximum"):
            return [stage]
        run = math.isqrt(count)
        return [_across(range(run)), _across([*range(0, count - run, run), count - run])]

    def on_cpu(self, build: CpuBuilder, name: str, dst: Image, part: Part) -> None:
        lanes, arithmetic, line, src = build.variant.lanes, self.arithmetic, self.arithmetic.line, part.image
        name = f"{name}_{arithmetic.source}" + f"_to_{arithmetic.result}" * (arithmetic.result != arithmetic.source)
        cost = (4 + sum(len(stage.rows) for stage in self.stages)) * np.dtype(line).itemsize / 200
        halved = dst.channels * dst.data.dtype.itemsize * (self.around.step == 2)
        name += f"_{halved}_bytes" * bool(halved)

        def run(name: str, function: Any, frame: Frame, work: Any) -> None:
            if halved:
                row = Image(build.scratch(2 * frame.strip * dst.channels, arithmetic.result), 0, 0, 1, 0, dst.channels)
                work = Halving(dst, work._replace(dst=row))
            slide(build, name, function, cost, src, frame, work)

        if self.fixed:
            frame = self.around.frame(build, part, line)
            work = cpu.FixedFilter(dst, self.finish, build.scratch(frame.pitch, line))
            function = cpu.fixed_kernel(lanes, arithmetic, self.fixed, halved)
            run(f"{name}_{len(self.fixed)}", function, frame, work)
            return
        if arithmetic.kind == "mean":
            around = self.around.with_leaving_row()
            frame = around.frame(build, part, arithmetic.source, 12 - around.size[0], wide=True)
            stages, function = _sums_across(around.size[1]), cpu.box_kernel(lanes, arithmetic)
        else:
            frame = self.around.frame(build, part, line, len(self.stages) - 1)
            stages = [self.stages[0], *(part for stage in self.stages[1:] for part in self._shortened(stage))]
            function = cpu.filter_kernel(lanes, arithmetic, halved, 8 if len(stages[0].rows) > 40 else 4)
        lines, across, weights = (np.concatenate(each) for each in zip(*stages))
        taps = cpu.Taps(
            build.table(lines, "int32"),
            build.table(across * src.channels + lines * frame.pitch * (arithmetic.kind == "mean"), "int64"),
            build.table(weights, line),
            build.table(np.cumsum([0, *(len(stage.rows) for stage in stages)]), "int32"),
            len(stages),
        )
        scratch = build.scratch(len(lines), "int64"), build.scratch((len(stages) + 1) * frame.pitch, line)
        run(f"{name}_{arithmetic.kind}", function, frame, cpu.Filter(dst, self.finish, taps, *scratch))

    def _for_opencl(self) -> tuple[dict[str, Any], str, tuple[Any, ...]]:
        """What kernels/filters/tap_arithmetic.cl asks for: its defines, the type of a total, and `FINISH`."""
        kind, source, dtype, _ = self.arithmetic
        defines = pixel_defines(source) | {"KIND": _linear_opencl.KINDS.index(kind), "RESULT": opencl_type(dtype)}
        defines |= {"FLOATING_RESULT": dtype == "float32", "SEPARABLE": len(self.stages) > 1}
        finish = (self.finish.offset, self.finish.bias, self.finish.divisor, 32768 * (source == "int16"))
        return defines, "float32" if kind == "float" else "int32", finish

    def as_stencil(self, build: Any, dsts: Sequence[Image], part: Part, twin: Sequence[Stage] = ()) -> bool:
        """Adds it as one wide kernel, if that suits. `twin` is two stages of whole weights, for a second result."""
        (defines, total, finish), (kind, source, _, line) = self._for_opencl(), self.arithmetic
        weights, is_extreme = np.concatenate([stage.weights for stage in self.stages]), kind in ("minimum", "maximum")
        if not (shape := _linear_opencl.shape_for(build, kind, self.around, len(weights) * len(dsts), dsts, part)):
            return False
        defines |= _linear_opencl.listed(self.stages, literal=kind == "mean" or is_extreme or bool(twin))
        defines |= _linear_opencl.listed(twin, True, "TWIN_") if twin else {}
        summed = {"DIVIDE_BY": self.finish.divisor, "PAIRED": kind == "mean" and line == "int16"}
        defines |= _linear_opencl.compared(build, source) if is_extreme else summed
        _linear_opencl.launch(build, shape, self.around, defines, dsts, part, build.table(weights, total), *finish)
        return True

    def on_opencl(self, build: OpenCLBuilder, dst: Image, part: Part) -> None:
        if self.as_stencil(build, [dst], part):
            return
        defines, total, finish = self._for_opencl()
        file, frame = (
            "filters/linear.cl",
            self.around.tables(build, part),
        )

        def launch(name: str, stage: Stage, to: Image, *more: Any) -> None:
            places = build.table(np.stack(stage[:2], 1), "int32")
            taps = (places, build.table(stage.weights, total), len(stage.rows), self.around.step)
            build.launch(build.kernel(file, name, defines), element_grid(to), 8 * len(stage.rows), to, *taps, *more)

        if len(self.stages) == 1:
            launch("filter", self.stages[0], dst, *frame, *finish)
            return
        shape = (dst.data.shape[0], dst.height, frame[2].size, dst.channels)
        lines = kernel_image(build, build.temporary(Spec(shape, total)))
        launch("filter_down", self.stages[0], lines, *frame)
        launch("filter_across", self.stages[1], dst, lines, *finish)


def _sums_across(count: int) -> list[Stage]:
    """Sums of runs, then of those and of what is left over, which lies one line further on."""
    if count < 9:
        return [_across(range(count))]
    run = min(range(2, count), key=lambda run: run + count // run + count % run)
    second = _across([*range(0, count - run + 1, run), *range(count - count % run, count)])
    second.rows[count // run :] = 1
    return [_across(range(run)), second]


class Filtering(Local):
    """A subclass calls `surround`, and sets `filter`."""

    filter: TapFilter

    def reference(self, src: np.ndarray) -> np.ndarray:
        return self.filter.reference(src.reshape(self.source[1:])).reshape(self.output.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        self.filter.on_cpu(build, self.name, kernel_image(build, out), self.placed(build, src))

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        self.filter.on_opencl(build, kernel_image(build, out), self.placed(build, src))
