"""Handlers for ONNX's Fourier transforms and mel filters. Its windows have function bodies."""

from typing import Any

import numpy as np

import anylane as al

from ..._base import symbolic
from ..._core import checks
from ..._graphs.ir import Value
from .._importer import ImportContext
from .._loader import DTYPES, check_fits_memory
from .._nodes import Handlers
from .._proto import TensorProto

_IMAGINARY_OFFSET = 2.0**-100

HANDLERS: Handlers = Handlers()


@HANDLERS.register("DFT")
def _dft(
    ctx: ImportContext,
    x: Value,
    length: Value | None = None,
    axis_input: Value | None = None,
    *,
    axis: int = 1,
    inverse: int = 0,
    onesided: int = 0,
) -> Any:
    axis = ctx.as_scalar(axis_input, -2 if ctx.opset >= 20 else axis)
    return ctx.op(al.fft, x, axis, length=ctx.as_scalar(length), inverse=inverse, onesided=onesided)


@HANDLERS.register("STFT")
def _stft(
    ctx: ImportContext,
    signal: Value,
    step: Value,
    window: Value | None = None,
    length: Value | None = None,
    *,
    onesided: int = 1,
) -> Any:
    batch, samples, components = signal.shape if signal.spec.ndim == 3 else (*signal.shape, 1)
    size = ctx.as_scalar(length, samples if window is None else window.shape[0])
    planes = ctx.op(al.transpose, ctx.reshape(signal, (batch, samples, components)), (0, 2, 1))
    columns = ctx.op(al.im2col, planes, size, stride=ctx.as_scalar(step))
    frames = ctx.op(al.transpose, ctx.reshape(columns, (batch, components, size, columns.shape[2])), (0, 3, 2, 1))
    if window is not None:
        frames = ctx.op(al.multiply, frames, ctx.reshape(window, (size, 1)))
    # Exporters write a phase as atan(imaginary / real), corrected by the test `imaginary > 0`. An exact zero would give
    # NaN, or -pi where PyTorch has pi. Other engines escape that only by their rounding errors.
    return ctx.op(al.add, ctx.op(al.fft, frames, onesided=onesided), ctx.constant([0, _IMAGINARY_OFFSET], "float32"))


@HANDLERS.register("MelWeightMatrix")
def _mel_weight_matrix(
    ctx: ImportContext,
    bands: Value,
    length: Value,
    rate: Value,
    lowest: Value,
    highest: Value,
    *,
    output_datatype: int = TensorProto.FLOAT,
) -> Any:
    band_count, fft_length, sample_rate, *limits = symbolic.pin(
        [ctx.as_scalar(each) for each in (bands, length, rate, lowest, highest)]
    )
    shape = (
        checks.integer("dft_length", fft_length, 1, 2**24) // 2 + 1,
        checks.integer("num_mel_bins", band_count, 1, 2**16),
    )
    check_fits_memory("the result", al.Spec((4, *shape), "float64"))  # NumPy makes several arrays on the way.
    # The corners of the triangles are evenly spaced in log(1 + f / 700), and each is moved down to a whole bin.
    low, high = np.log1p(np.array(limits) / 700)
    frequencies = 700 * np.expm1(np.linspace(low, high, band_count + 2, endpoint=False))
    corners = (fft_length + 1) * frequencies // checks.integer("sample_rate", sample_rate, 1, 2**31)
    left, peak, right, bins = corners[:-2], corners[1:-1], corners[2:], np.arange(shape[0])[:, None]
    rising, falling = (bins - left) / np.maximum(peak - left, 1), (right - bins) / np.maximum(right - peak, 1)
    weights = np.where(bins == peak, 1, np.where(bins < peak, rising, falling).clip(0))
    return ctx.constant(weights, DTYPES[output_datatype])
