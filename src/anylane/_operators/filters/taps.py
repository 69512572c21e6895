"""Filters that are lists of taps: their definition in NumPy, and their work on the CPU and on OpenCL."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._base.dtypes import opencl_type
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image
from ...cpu_variants.common.line_buffer import LineSource
from ...cpu_variants.filters import linear as cpu
from ...cpu_variants.filters.decimate import DecimateParams
from ...cpu_variants.filters.tap_arithmetic import Q15_BITS, Arithmetic, Epilogue
from ..common.image import (
    element_grid,
    kernel_image,
    multiply_q15,
    pixel_defines,
    round_to_dtype,
)
from ..common.neighborhood import Neighborhood, Region, StencilOperator, run_line_buffer_kernel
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


def separable_stages(vertical: ArrayLike, horizontal: ArrayLike) -> list[Stage]:
    return [Stage.of(np.reshape(vertical, (-1, 1))), Stage.of(np.reshape(horizontal, (1, -1)))]


def _horizontal_stage(columns: Sequence[int]) -> Stage:
    return Stage(np.zeros(len(columns), int), np.array(columns), np.ones(len(columns)))


@functools.lru_cache(64)
def _mean_epilogue_16_bit(divisor: int) -> Epilogue | None:
    """A multiplier that divides every 16-bit total of bytes exactly, if there is one."""
    if not 1 < divisor <= 256:
        return None
    totals = np.arange(255 * divisor + 1) + divisor // 2
    for shift in range((divisor - 1).bit_length()):
        multiplier = -(-(2 ** (16 + shift)) // divisor)
        if ((totals * multiplier >> 16 + shift) == totals // divisor).all():
            return Epilogue(0.0, divisor // 2, divisor, multiplier, shift)
    return None


def _mean_arithmetic(dtype: str, divisor: int) -> tuple[Arithmetic, Epilogue]:
    if dtype == "uint8" and (epilogue := _mean_epilogue_16_bit(divisor)):
        return Arithmetic.of("mean", dtype), epilogue
    bias = divisor // 2 + 32768 * divisor * (dtype == "int16")
    return Arithmetic.of("mean", dtype, wide=True), Epilogue(bias=bias, divisor=divisor)


class TapFilter(NamedTuple):
    """One stage, or one down and then one across."""

    neighborhood: Neighborhood
    arithmetic: Arithmetic
    stages: list[Stage]
    epilogue: Epilogue = Epilogue()
    fixed_weights: tuple[int, ...] = ()  # the weights of both stages, if they are to be compiled in

    @classmethod
    def fixed_mean(cls, neighborhood: Neighborhood, dtype: str, weights: tuple[int, ...]) -> TapFilter:
        """The exact mean of an integer image, with the same whole weights down and across."""
        arithmetic, epilogue = _mean_arithmetic(dtype, sum(weights) ** 2)
        return cls(neighborhood, arithmetic, separable_stages(weights, weights), epilogue, weights)

    @classmethod
    def box(cls, neighborhood: Neighborhood, dtype: str) -> TapFilter:
        """The exact mean of an integer image over the whole neighbourhood."""
        height, width = neighborhood.size
        if dtype == "uint8" and height == width in (3, 5):
            return cls.fixed_mean(neighborhood, dtype, (1,) * width)
        arithmetic, epilogue = _mean_arithmetic(dtype, height * width)
        return cls(neighborhood, arithmetic, separable_stages([1] * height, [1] * width), epilogue)

    def _merge_taps(self, terms: Iterable[np.ndarray], weights: np.ndarray) -> np.ndarray:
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
        (kind, source, dtype, _), step = self.arithmetic, self.neighborhood.step
        values = self.neighborhood.pad(images)
        if kind in ("minimum", "maximum"):
            values = to_keys(values)
        else:
            values = (
                values.astype(np.float32) if kind == "float" else values.astype(np.int64) << Q15_BITS * (kind == "q15")
            )
        depth, breadth = self.neighborhood.size
        for stage, (tall, wide) in zip(
            self.stages, [(depth, 1), (1, breadth)] if self.stages[1:] else [(depth, breadth)]
        ):
            height, width = values.shape[1] - tall + 1, values.shape[2] - wide + 1
            terms = (values[:, r : r + height, c : c + width] for r, c in zip(stage.rows, stage.columns))
            values = self._merge_taps(terms, stage.weights)
        values = values[:, ::step, ::step]
        if kind == "float":
            return round_to_dtype(values + np.float32(self.epilogue.offset), np.dtype(dtype)).astype(dtype)
        if kind == "integer":
            return np.clip(values + self.epilogue.bias, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
        if kind in ("minimum", "maximum"):
            return from_keys(values, source)
        divisor = 1 << Q15_BITS if kind == "q15" else self.epilogue.divisor
        return ((values + divisor // 2) // divisor).astype(dtype)

    def _split_long_stage(self, stage: Stage) -> list[Stage]:
        """A long run of equal taps across, as overlapping runs of runs."""
        count = len(stage.columns)
        if count < 9 or self.arithmetic.kind not in ("minimum", "maximum"):
            return [stage]
        run = math.isqrt(count)
        return [_horizontal_stage(range(run)), _horizontal_stage([*range(0, count - run, run), count - run])]

    def on_cpu(self, build: CpuBuilder, name: str, dst: Image, region: Region) -> None:
        lanes, arithmetic, line, src = build.variant.lanes, self.arithmetic, self.arithmetic.line, region.image
        name = f"{name}_{arithmetic.source}" + f"_to_{arithmetic.result}" * (arithmetic.result != arithmetic.source)
        cost = (4 + sum(len(stage.rows) for stage in self.stages)) * np.dtype(line).itemsize / 200
        decimated_bytes = dst.channels * dst.data.dtype.itemsize * (self.neighborhood.step == 2)
        name += f"_{decimated_bytes}_bytes" * bool(decimated_bytes)

        def run(name: str, function: Callable[..., None], line_source: LineSource, params: Any) -> None:
            if decimated_bytes:
                row = Image(
                    build.scratch(2 * line_source.strip_width * dst.channels, arithmetic.result),
                    0,
                    0,
                    1,
                    0,
                    dst.channels,
                )
                params = DecimateParams(dst, params._replace(dst=row))
            run_line_buffer_kernel(build, name, function, cost, src, line_source, params)

        if self.fixed_weights:
            line_source = self.neighborhood.line_source(build, region, line)
            params = cpu.FixedFilterParams(dst, self.epilogue, build.scratch(line_source.pitch, line))
            function = cpu.fixed_kernel(lanes, arithmetic, self.fixed_weights, decimated_bytes)
            run(f"{name}_{len(self.fixed_weights)}", function, line_source, params)
            return
        if arithmetic.kind == "mean":
            neighborhood = self.neighborhood.with_previous_row()
            line_source = neighborhood.line_source(
                build, region, arithmetic.source, 12 - neighborhood.size[0], wide=True
            )
            stages, function = _box_sum_stages(neighborhood.size[1]), cpu.box_kernel(lanes, arithmetic)
        else:
            line_source = self.neighborhood.line_source(build, region, line, len(self.stages) - 1)
            stages = [
                self.stages[0],
                *(region for stage in self.stages[1:] for region in self._split_long_stage(stage)),
            ]
            function = cpu.filter_kernel(lanes, arithmetic, decimated_bytes, 8 if len(stages[0].rows) > 40 else 4)
        lines, horizontal, weights = (np.concatenate(each) for each in zip(*stages))
        taps = cpu.Taps(
            build.table(lines, "int32"),
            build.table(horizontal * src.channels + lines * line_source.pitch * (arithmetic.kind == "mean"), "int64"),
            build.table(weights, line),
            build.table(np.cumsum([0, *(len(stage.rows) for stage in stages)]), "int32"),
            len(stages),
        )
        scratch = build.scratch(len(lines), "int64"), build.scratch((len(stages) + 1) * line_source.pitch, line)
        run(f"{name}_{arithmetic.kind}", function, line_source, cpu.FilterParams(dst, self.epilogue, taps, *scratch))

    def _opencl_defines(self) -> tuple[dict[str, Any], str, tuple[Any, ...]]:
        """What kernels/filters/tap_arithmetic.cl asks for: its defines, the type of a total, and `FINISH`."""
        kind, source, dtype, _ = self.arithmetic
        defines = pixel_defines(source) | {"KIND": _linear_opencl.KINDS.index(kind), "RESULT": opencl_type(dtype)}
        defines |= {"FLOATING_RESULT": dtype == "float32", "SEPARABLE": len(self.stages) > 1}
        epilogue = (self.epilogue.offset, self.epilogue.bias, self.epilogue.divisor, 32768 * (source == "int16"))
        return defines, "float32" if kind == "float" else "int32", epilogue

    def try_small_filter_kernel(
        self, build: OpenCLBuilder, dsts: Sequence[Image], region: Region, twin: Sequence[Stage] = ()
    ) -> bool:
        """Adds it as one wide kernel, if that suits. `twin` is two stages of whole weights, for a second result."""
        (defines, total, epilogue), (kind, source, _, line) = self._opencl_defines(), self.arithmetic
        weights, is_extreme = np.concatenate([stage.weights for stage in self.stages]), kind in ("minimum", "maximum")
        if not (
            shape := _linear_opencl.choose_tile(build, kind, self.neighborhood, len(weights) * len(dsts), dsts, region)
        ):
            return False
        defines |= _linear_opencl.stage_defines(self.stages, literal=kind == "mean" or is_extreme or bool(twin))
        defines |= _linear_opencl.stage_defines(twin, True, "TWIN_") if twin else {}
        summed = {"DIVIDE_BY": self.epilogue.divisor, "PAIRED": kind == "mean" and line == "int16"}
        defines |= _linear_opencl.comparison_defines(build, source) if is_extreme else summed
        _linear_opencl.launch(
            build, shape, self.neighborhood, defines, dsts, region, build.table(weights, total), *epilogue
        )
        return True

    def on_opencl(self, build: OpenCLBuilder, dst: Image, region: Region) -> None:
        if self.try_small_filter_kernel(build, [dst], region):
            return
        defines, total, epilogue = self._opencl_defines()
        file, source_arguments = (
            "filters/linear.cl",
            self.neighborhood.opencl_arguments(build, region),
        )

        def launch(name: str, stage: Stage, to: Image, *more: Any) -> None:
            positions = build.table(np.stack(stage[:2], 1), "int32")
            taps = (positions, build.table(stage.weights, total), len(stage.rows), self.neighborhood.step)
            build.launch(build.kernel(file, name, defines), element_grid(to), 8 * len(stage.rows), to, *taps, *more)

        if len(self.stages) == 1:
            launch("filter", self.stages[0], dst, *source_arguments, *epilogue)
            return
        shape = (dst.data.shape[0], dst.height, source_arguments[2].size, dst.channels)
        lines = kernel_image(build, build.temporary(Spec(shape, total)))
        launch("filter_down", self.stages[0], lines, *source_arguments)
        launch("filter_across", self.stages[1], dst, lines, *epilogue)


def _box_sum_stages(count: int) -> list[Stage]:
    """Sums of runs, then of those and of what is left over, which lies one line further on."""
    if count < 9:
        return [_horizontal_stage(range(count))]
    run = min(range(2, count), key=lambda run: run + count // run + count % run)
    second = _horizontal_stage([*range(0, count - run + 1, run), *range(count - count % run, count)])
    second.rows[count // run :] = 1
    return [_horizontal_stage(range(run)), second]


class TapFilterOperator(StencilOperator):
    """A subclass calls `surround`, and sets `filter`."""

    filter: TapFilter

    def reference(self, src: np.ndarray) -> np.ndarray:
        return self.filter.reference(src.reshape(self.source[1:])).reshape(self.output.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        self.filter.on_cpu(build, self.name, kernel_image(build, out), self.source_region(build, src))

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        self.filter.on_opencl(build, kernel_image(build, out), self.source_region(build, src))
