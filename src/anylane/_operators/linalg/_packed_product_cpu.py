"""Lowers a product of 8-bit or bfloat16 factors on the CPU."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base import symbolic
from ..._runtimes.operand import Constant, Operand, ReleasableConstant
from ..._runtimes.spec import Spec, aligned_empty
from ...cpu_variants.linalg import packed_product as cpu
from ...cpu_variants.linalg.microkernel_dot import DotMicrokernel
from .blocking import choose_block, round_up
from .product import Product

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

_SIGN_BIT = 0x80
_L1_BLOCK_BYTES = 16 << 10  # of packed rows, if the weights are so small that reading them again costs nothing
_MAX_MC = 256
_ALIASING_BYTES = 512  # Rows that are a multiple of this apart compete for a few sets of the cache.
_EPILOGUE_BYTES = 32  # Making a result takes about as long as this much of K.
_BLOCK_OVERHEAD_PIXELS = 8  # A block costs as much as if it had this many more pixels and outputs.
_BLOCK_OVERHEAD_OUTPUTS = 32


def choose_microkernel(build: CpuBuilder, table: Sequence[DotMicrokernel], k: int) -> DotMicrokernel | None:
    """Returns the first microkernel of a table that this CPU can run, and that suits a K of so many bytes."""
    own = (each for each in table if each.variant == build.target)
    return next((each for each in own if (not each.min_k or k >= each.min_k) and all(map(build.has, each.needs))), None)


def source_argument(product: Product, padding: Operand, a_dtype: str) -> cpu.Source:
    """Returns the source as bytes, for a kernel that multiplies them as `a_dtype`."""
    src = product.src.as_bytes()
    extent = 1 + sum(symbolic.maximum(stride, 0) * (size - 1) for size, stride in zip(src.shape, src.strides))
    flip = _SIGN_BIT if (product.src.dtype == np.int8) != (a_dtype == "int8") else 0
    group_stride, image_stride, y_stride, x_stride, _ = src.strides
    return cpu.Source(
        src, group_stride, image_stride, y_stride, x_stride, src.shape[4], extent, product.y, product.x, padding, flip
    )


def weights_argument(weights: Operand, steps: int) -> cpu.Weights:
    _, outputs, rows, columns, channels = weights.shape
    data = weights.viewed_as("uint8") if weights.dtype.itemsize == 1 else weights
    flip = _SIGN_BIT if weights.dtype == np.uint8 else 0
    return cpu.Weights._make(
        (data, *weights.strides, outputs, columns, channels, rows * columns * channels, steps, flip)
    )


def _pack_weights(build: CpuBuilder, microkernel: DotMicrokernel, weights: Operand, padded_k: int) -> cpu.Panels:
    nr, steps, is_float = microkernel.nr, padded_k // microkernel.group, weights.dtype == np.float32
    panels = weights.shape[0] * math.ceil(weights.shape[1] / nr)
    specs = [
        Spec((panels * nr * padded_k,), "int8"),
        Spec((panels * nr,), "int32"),
        Spec((panels * (1 + steps) if microkernel.sorts_steps else 1,), "int32"),
    ]
    function = cpu.pack_kernel(nr, microkernel.group, is_float, microkernel.sorts_steps)
    kernel, nanoseconds = build.kernel("pack_panels", function, (nr,)), nr * padded_k
    if not weights.constant:
        packed = [build.temporary(spec) for spec in specs]
        build.run(kernel, panels, nanoseconds, weights_argument(weights, steps), *packed)
        return cpu.Panels(*packed)
    packed = build.prepare(kernel, panels, nanoseconds, weights_argument(weights, steps), outputs=specs)
    if not is_float:
        _release_original(symbolic.pin(weights), packed[0], microkernel)
    return cpu.Panels(*packed)


def _release_original(weights: Operand, packed: Operand, microkernel: DotMicrokernel) -> None:
    """Lets constant weights drop their array, if it can be rebuilt from the packed form."""
    original = weights.buffer
    is_whole = isinstance(original, ReleasableConstant) and 0 < weights.size == original.spec.size
    # A dry run for a bundle packs nothing, and gives a subclass of Constant as a placeholder.
    if is_whole and type(packed.buffer) is Constant and weights.permuted(weights.order).is_dense(len(weights.shape)):
        assert isinstance(original, ReleasableConstant)
        original.release(packed.buffer, functools.partial(_unpack, weights._replace(buffer=0), microkernel))


def _unpack(weights: Operand, microkernel: DotMicrokernel, packed: np.ndarray) -> np.ndarray:
    """Rebuilds the flat array that `weights` views, for a model that is pickled or planned for another target."""
    groups, outputs = weights.shape[:2]
    panels = packed.reshape(groups, math.ceil(outputs / microkernel.nr), -1, microkernel.nr, microkernel.group)
    rows = panels.swapaxes(2, 3).reshape(groups, round_up(outputs, microkernel.nr), -1)
    result = aligned_empty(weights.size, np.uint8)
    view = np.lib.stride_tricks.as_strided(result, weights.shape, weights.strides)
    view[...] = rows[:, :outputs, : math.prod(weights.shape[2:])].reshape(weights.shape).view(np.uint8)
    result ^= _SIGN_BIT if weights.dtype == np.uint8 else 0
    return result.view(weights.dtype)


def _block_cost(mc: int, nc: int) -> float:
    return (mc + _BLOCK_OVERHEAD_PIXELS) * (nc + _BLOCK_OVERHEAD_OUTPUTS)


@symbolic.per_call
def _choose_blocking(
    sizes: tuple[int, int, int], k_multiple: int, tile: tuple[int, int], capacity: int, threads: int
) -> cpu.Blocking:
    pixels, outputs, k = sizes
    padded_k = round_up(k, k_multiple)
    a_stride = padded_k if padded_k % _ALIASING_BYTES else padded_k + cpu.ROW_SLACK
    block_bytes = _L1_BLOCK_BYTES if outputs * padded_k <= capacity // 8 else capacity
    limits = min(block_bytes // a_stride, _MAX_MC), outputs + tile[1]
    mc, nc = choose_block((pixels, outputs), limits, tile, threads, _block_cost)
    return cpu.Blocking(pixels, outputs, k, padded_k, a_stride, mc, nc)


def multiply_packed(
    build: CpuBuilder,
    name: str,
    microkernel: DotMicrokernel,
    product: Product,
    padding: Operand,
    epilogue: cpu.Epilogue,
    make_arguments: Callable[[int], Any],
) -> None:
    """Adds a product. `make_arguments` returns the epilogue's record, given the most pixels in a work item."""
    product = product.with_dense_channels(build)
    mr, nr, k = microkernel.mr, microkernel.nr, product.k * product.src.dtype.itemsize
    panels = _pack_weights(build, microkernel, product.weights, round_up(k, microkernel.k_multiple))
    capacity, threads = 4 * build.variant.gemm.kc * build.variant.gemm.nc, math.ceil(build.threads / product.groups)
    p = _choose_blocking((product.pixels, product.outputs, k), microkernel.k_multiple, (mr, nr), capacity, threads)
    function = cpu.product_kernel(microkernel, build.variant.lanes, epilogue)
    build.run(
        build.kernel(f"{name}_{microkernel.name}", function, (mr, nr), microkernel.needs),
        product.groups * math.ceil(p.pixels / p.mc) * math.ceil(p.outputs / p.nc),
        _block_cost(p.mc, p.nc) * (k + _EPILOGUE_BYTES) / microkernel.macs_per_nanosecond,
        source_argument(product, padding, microkernel.a_dtype),
        panels,
        p,
        make_arguments(p.mc),
        build.scratch(p.mc * p.a_stride + cpu.ROW_SLACK, "uint8"),
        build.scratch(nr, microkernel.sum_dtype),
        build.scratch(mr * nr, microkernel.sum_dtype),
    )
