"""Order-preserving integer keys in NumPy: the reference for `cpu_variants.simd.sort_keys`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder


def _flip_negative(bits: np.ndarray) -> np.ndarray:
    """Inverts the magnitude bits of negative floats, so that their bits compare as the floats do."""
    return np.where(bits < 0, bits ^ 0x7FFFFFFF, bits)


def to_keys(values: np.ndarray) -> np.ndarray:
    """Returns integers that sort as the values do, with NaN last and -0 before 0."""
    if values.dtype.kind != "f":
        return values
    return np.where(np.isnan(values), np.int32(0x7FC00000), _flip_negative(values.view(np.int32)))


def from_keys(keys: np.ndarray, dtype: str) -> np.ndarray:
    return _flip_negative(keys).view(np.float32) if dtype == "float32" else keys


def lowest_value(dtype: str) -> float:
    return -np.inf if dtype == "float32" else np.iinfo(dtype).min


def prefers_floats_to_keys(build: CpuBuilder, dtype: str) -> bool:
    """Whether a kernel should compare floats as such where it can. SSE2 takes four steps for a minimum of keys."""
    return dtype == "float32" and build.variant.name == "sse2"
