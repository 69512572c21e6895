"""Filters that are lists of taps: their definition in NumPy, and their lowering to the CPU and to OpenCL."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._base.dtypes import opencl_type
from ..._runtimes.operand import Operand
from ...cpu_variants.common.image import Image
from ...cpu_variants.common.line_buffer import LineSource
from ...cpu_variants.filters import linear as cpu
from ...cpu_variants.filters.decimate import DecimateParams
from ...cpu_variants.filters.tap_arithmetic import Q15_BITS, Arithmetic, Epilogue
from ..common._expression_opencl import require_float64
from ..common.image import (
    kernel_image,
    multiply_q15,
    pixel_defines,
    round_to_dtype,
)
from ..common.neighborhood import Neighborhood, Region, StencilOperator, run_line_buffer_kernel
from ..common.sort_keys import from_keys, to_keys
from . import _linear_opencl
from .stages import Stage, box_sum_stages, separable_stages, split_footprint, split_min_max_stage

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_MANY_TAPS = 40  # A first stage with more taps than this works on eight registers at a time, and not four.
_OVERHEAD_TAPS = 4  # Loading and storing a row cost about as much as this many taps.
_TAP_BYTES_PER_NS = 200
_BOX_LINES_IN_CACHE = 12  # Running sums touch only a few lines for each row, however tall the box is.
_MIN_PREFIX_BOX_WIDTH = 16  # From this width, prefix sums are quicker than adding the columns.
_MIN_RUNNING_SUM_TAPS = 24  # On OpenCL, a box whose sides add up to this is quicker by running sums.
_MAX_UNROLLED_TAPS = 128  # On OpenCL, more taps than this are quicker in a loop.

_CpuPlan = tuple[Callable[..., None], LineSource, Any]  # A kernel, the source of its lines, and its params.


@functools.lru_cache(64)
def _mean_epilogue_16_bit(divisor: int) -> Epilogue | None:
    """Returns a multiplier and shift that exactly divide every 16-bit sum of `divisor` bytes, or None."""
    if not 1 < divisor <= 256:
        return None
    totals = np.arange(255 * divisor + 1) + divisor // 2
    for shift in range((divisor - 1).bit_length()):
        multiplier = math.ceil(2 ** (16 + shift) / divisor)
        if ((totals * multiplier >> (16 + shift)) == totals // divisor).all():
            return Epilogue(bias=divisor // 2, divisor=divisor, multiplier=multiplier, shift=shift)
    return None


def _mean_arithmetic(dtype: str, divisor: int) -> tuple[Arithmetic, Epilogue]:
    if dtype == "uint8" and (epilogue := _mean_epilogue_16_bit(divisor)):
        return Arithmetic.of("mean", dtype), epilogue
    arithmetic = Arithmetic.of("mean", dtype, wide=True)
    return arithmetic, Epilogue(bias=divisor // 2 + arithmetic.sign_offset * divisor, divisor=divisor)


@symbolic.per_call
def _tap_positions(stages: Sequence[Stage], source_stages: int, pitch: int, channels: int) -> list[int]:
    """Returns the `rows`, `columns` and `ends` of `cpu.Taps`, one after another."""
    rows: list[int] = []
    offsets, ends = [], [0]
    for index, stage in enumerate(stages):
        row_pitch = 0 if index < source_stages else pitch  # The line buffer rotates, and scratch lines do not.
        rows += stage.rows
        offsets += [row * row_pitch + column * channels for row, column in zip(stage.rows, stage.columns)]
        ends.append(len(rows))
    return rows + offsets + ends


@symbolic.per_call
def _all_weights(stages: Sequence[Stage]) -> list[float]:
    return [weight for stage in stages for weight in stage.weights]


@symbolic.per_call
def _rows_and_columns(stage: Stage) -> list[int]:
    return [index for position in zip(stage.rows, stage.columns) for index in position]


class TapFilter(NamedTuple):
    """A filter of one stage, or of a vertical stage and then a horizontal one."""

    neighborhood: Neighborhood
    arithmetic: Arithmetic
    stages: list[Stage]
    epilogue: Epilogue = Epilogue()
    fixed_weights: tuple[int, ...] = ()  # The weights of both stages, if they are compiled into the kernel.

    @classmethod
    def fixed_mean(cls, neighborhood: Neighborhood, dtype: str, weights: tuple[int, ...]) -> TapFilter:
        """Returns the exact weighted mean of an integer image, with the same integer weights on both axes."""
        arithmetic, epilogue = _mean_arithmetic(dtype, sum(weights) ** 2)
        return cls(neighborhood, arithmetic, separable_stages(weights, weights), epilogue, weights)

    @classmethod
    def box(cls, neighborhood: Neighborhood, dtype: str) -> TapFilter:
        """Returns the exact mean of an integer image over the whole window."""
        height, width = neighborhood.size
        if dtype == "uint8" and height == width in (3, 5):
            return cls.fixed_mean(neighborhood, dtype, (1,) * width)
        arithmetic, epilogue = _mean_arithmetic(dtype, height * width)
        return cls(neighborhood, arithmetic, separable_stages([1] * height, [1] * width), epilogue)

    def reference(self, images: np.ndarray) -> np.ndarray:
        """Filters `(N, H, W, C)` images."""
        height, width = self.neighborhood.size
        windows = [(height, width)] if len(self.stages) == 1 else [(height, 1), (1, width)]
        values = self._convert(self.neighborhood.pad(images))
        for stage, window in zip(self.stages, windows):
            values = self._apply_stage(values, stage, window)
        step = self.neighborhood.step
        return self._finalize(values[:, ::step, ::step])

    def _convert(self, pixels: np.ndarray) -> np.ndarray:
        if self.arithmetic.is_min_max:
            return to_keys(pixels)
        if self.arithmetic.kind == "float":
            return pixels.astype(self.arithmetic.line)
        values = pixels.astype(np.int64)
        return values << Q15_BITS if self.arithmetic.kind == "q15" else values

    def _apply_stage(self, values: np.ndarray, stage: Stage, window: tuple[int, int]) -> np.ndarray:
        kind = self.arithmetic.kind
        height = values.shape[1] - window[0] + 1
        width = values.shape[2] - window[1] + 1
        taps = (values[:, y : y + height, x : x + width] for y, x in zip(stage.rows, stage.columns))
        if self.arithmetic.is_min_max:
            return functools.reduce(np.minimum if kind == "minimum" else np.maximum, taps)
        weights = np.array(stage.weights, self.arithmetic.line if kind == "float" else np.int64)
        weigh: Callable[..., np.ndarray] = multiply_q15 if kind == "q15" else np.multiply
        return functools.reduce(np.add, map(weigh, taps, weights))

    def _finalize(self, totals: np.ndarray) -> np.ndarray:
        kind, source, dtype, _ = self.arithmetic
        if kind == "float":
            return round_to_dtype(totals + np.float32(self.epilogue.offset), np.dtype(dtype)).astype(dtype)
        if kind == "integer":
            return np.clip(totals + self.epilogue.bias, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
        if self.arithmetic.is_min_max:
            return from_keys(totals, source)
        divisor = 1 << Q15_BITS if kind == "q15" else self.epilogue.divisor
        return ((totals + divisor // 2) // divisor).astype(dtype)

    def on_cpu(self, build: CpuBuilder, name: str, dst: Image, region: Region) -> None:
        _, source, result, line = self.arithmetic
        decimated_bytes = dst.channels * dst.data.dtype.itemsize if self.neighborhood.step == 2 else 0
        if self.fixed_weights:
            function, line_source, params = self._plan_fixed(build, dst, region, decimated_bytes)
        elif self.arithmetic.kind == "mean":
            function, line_source, params = self._plan_box(build, dst, region)
        else:
            function, line_source, params = self._plan_general(build, dst, region, decimated_bytes)

        name += f"_{source}" if result == source else f"_{source}_to_{result}"
        if decimated_bytes:
            name += f"_{decimated_bytes}_bytes"
            scratch = build.scratch(2 * line_source.strip_width * dst.channels, result)
            full_row = Image(scratch, batch_stride=0, stride=0, height=1, width=0, channels=dst.channels)
            params = DecimateParams(dst, params._replace(dst=full_row))
        name += f"_{len(self.fixed_weights) or self.arithmetic.kind}"
        taps = sum(stage.tap_count for stage in self.stages)
        # A decimating filter loads two rows for each one that it writes, and computes the odd pixels too.
        tap_bytes = (_OVERHEAD_TAPS + taps) * np.dtype(line).itemsize * self.neighborhood.step**2
        ns_per_element = tap_bytes / _TAP_BYTES_PER_NS
        run_line_buffer_kernel(build, name, function, ns_per_element, region.image, line_source, params)

    def _plan_fixed(self, build: CpuBuilder, dst: Image, region: Region, decimated_bytes: int) -> _CpuPlan:
        line_source = self.neighborhood.line_source(build, region, self.arithmetic.line)
        params = cpu.FixedFilterParams(dst, self.epilogue, build.scratch(line_source.pitch, self.arithmetic.line))
        function = cpu.fixed_kernel(build.variant.lanes, self.arithmetic, self.fixed_weights, decimated_bytes)
        return function, line_source, params

    def _plan_box(self, build: CpuBuilder, dst: Image, region: Region) -> _CpuPlan:
        neighborhood = self.neighborhood.with_previous_row()
        height, width = neighborhood.size
        extra_lines = _BOX_LINES_IN_CACHE - height
        line_source = neighborhood.line_source(build, region, self.arithmetic.source, extra_lines, wide=True)
        if dst.channels == 1 and self.arithmetic.line == "int32" and width >= _MIN_PREFIX_BOX_WIDTH:
            prefix_params = cpu.FixedFilterParams(dst, self.epilogue, build.scratch(3 * line_source.pitch, "int32"))
            return cpu.prefix_box_kernel(build.variant.lanes, self.arithmetic), line_source, prefix_params
        params = self._filter_params(build, dst, box_sum_stages(width), line_source.pitch)
        return cpu.box_kernel(build.variant.lanes, self.arithmetic), line_source, params

    def _plan_general(self, build: CpuBuilder, dst: Image, region: Region, decimated_bytes: int) -> _CpuPlan:
        stages, source_stages, extra_lines = self.stages, 1, len(self.stages) - 1
        if self.arithmetic.is_min_max:
            if len(stages) == 1:
                stages = split_footprint(stages[0])
                extra_lines = len(stages) - 1
                source_stages = max(extra_lines, 1)
            else:
                stages = [stages[0], *split_min_max_stage(stages[1])]
        line_source = self.neighborhood.line_source(build, region, self.arithmetic.line, extra_lines)
        registers = 8 if stages[0].tap_count > _MANY_TAPS else 4
        function = cpu.filter_kernel(build.variant.lanes, self.arithmetic, decimated_bytes, registers)
        return function, line_source, self._filter_params(build, dst, stages, line_source.pitch, source_stages)

    def _filter_params(
        self, build: CpuBuilder, dst: Image, stages: list[Stage], pitch: int, source_stages: int = 1
    ) -> cpu.FilterParams:
        positions = build.table(_tap_positions(stages, source_stages, pitch, dst.channels), "int64")
        count = sum(stage.tap_count for stage in stages)
        taps = cpu.Taps(
            rows=positions,
            columns=positions._replace(offset=count),
            weights=build.table(_all_weights(stages), self.arithmetic.line),
            ends=positions._replace(offset=2 * count),
            stages=len(stages),
            source_stages=source_stages,
        )
        return cpu.FilterParams(
            dst,
            self.epilogue,
            taps,
            offsets=build.scratch(count, "int64"),
            stage_lines=build.scratch((len(stages) + 1) * pitch, self.arithmetic.line),
        )

    @property
    def _opencl_total_dtype(self) -> str:
        return self.arithmetic.line if self.arithmetic.kind == "float" else "int32"

    def _opencl_defines(self) -> dict[str, str | int]:
        """Returns the defines that kernels/filters/tap_arithmetic.cl needs."""
        kind, source, result, _ = self.arithmetic
        defines = pixel_defines(source) | ({"HAS_DOUBLE": True} if result == "float64" else {})
        return defines | {
            "KIND": _linear_opencl.KINDS.index(kind),
            "RESULT": opencl_type(result),
            "FLOATING_RESULT": np.dtype(result).kind == "f",
            "SEPARABLE": len(self.stages) > 1,
        }

    def _opencl_epilogue(self) -> _linear_opencl.OpenCLEpilogue:
        offset, bias, divisor, *_ = self.epilogue
        return _linear_opencl.OpenCLEpilogue(offset, bias, divisor, self.arithmetic.sign_offset)

    def try_small_filter_kernel(
        self, build: OpenCLBuilder, dsts: Sequence[Image], region: Region, twin: Sequence[Stage] = ()
    ) -> bool:
        """Adds the filter as one vectorised kernel if the image suits that, and returns whether it did.

        `twin` is two stages of integer weights, which make a second result from the same loads.
        """
        kind, source, _, line = self.arithmetic
        taps = sum(stage.tap_count for stage in self.stages)
        if taps > _MAX_UNROLLED_TAPS:
            return False
        tile = _linear_opencl.choose_tile(build, kind, self.neighborhood, taps * len(dsts), dsts, region)
        if tile is None:
            return False
        literal = kind == "mean" or self.arithmetic.is_min_max or bool(twin)
        defines = self._opencl_defines() | _linear_opencl.stage_defines(self.stages, literal)
        if twin:
            defines |= _linear_opencl.stage_defines(twin, literal=True, prefix="TWIN_")
        if self.arithmetic.is_min_max:
            defines |= _linear_opencl.comparison_defines(build, source)
        else:
            defines |= {"DIVIDE_BY": self.epilogue.divisor, "PAIRED": kind == "mean" and line == "int16"}
        table = build.table(_all_weights(self.stages), self._opencl_total_dtype)
        _linear_opencl.launch_small(
            build, tile, self.neighborhood, defines, dsts, region, table, self._opencl_epilogue()
        )
        return True

    def on_opencl(self, build: OpenCLBuilder, dst: Image, region: Region) -> None:
        if self.arithmetic.result == "float64":
            require_float64(build, "a filter")
        elif self.try_small_filter_kernel(build, [dst], region):
            return
        defines, epilogue = self._opencl_defines(), self._opencl_epilogue()
        is_box = self.arithmetic.kind == "mean" and not self.fixed_weights
        if is_box and build.is_large(dst.data.size) and sum(self.neighborhood.size) >= _MIN_RUNNING_SUM_TAPS:
            _linear_opencl.launch_box(build, self.neighborhood, defines, dst, region, epilogue)
            return
        tables = [
            _linear_opencl.TapList(
                build.table(_rows_and_columns(stage), "int32"),
                build.table(stage.weights, self._opencl_total_dtype),
                stage.tap_count,
            )
            for stage in self.stages
        ]
        line_dtype = "int16" if self.arithmetic.kind == "q15" else self._opencl_total_dtype
        _linear_opencl.launch_stages(build, self.neighborhood, defines, dst, region, tables, line_dtype, epilogue)


class TapFilterOperator(StencilOperator):
    """An operator that applies one `TapFilter`. A subclass calls `set_neighborhood`, and sets `filter`."""

    filter: TapFilter

    def reference(self, src: np.ndarray) -> np.ndarray:
        return self.filter.reference(src.reshape(self.source[1:])).reshape(self.output.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        self.filter.on_cpu(build, self.name, kernel_image(build, out), self.source_region(build, src))

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        self.filter.on_opencl(build, kernel_image(build, out), self.source_region(build, src))
