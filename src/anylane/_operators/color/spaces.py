"""The conversions of `convert_color` between RGB and the other spaces that have three channels at every pixel."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from ..._base import symbolic
from ...cpu_variants.color import spaces as cpu
from ...cpu_variants.color.per_pixel import Formula
from ...cpu_variants.simd.ops import take
from .per_pixel import PixelFormula
from .transform import matrix_formula

HUE_SPACES = ("hsv", "hls")
NONLINEAR_SPACES = (*HUE_SPACES, "lab", "luv")
NONLINEAR_DTYPES = ("uint8", "float32")
LINEAR_DTYPES = ("uint8", "uint16", "float32")

_ANALOGUE_U, _ANALOGUE_V = 0.492, 0.877  # the factors of B - Y and R - Y in analogue television
# The least and the greatest of the two colour channels that 8 bits hold. Lightness is from 0 to 100.
_BYTE_RANGES = {"lab": ((-128, 127), (-128, 127)), "luv": ((-134, 220), (-140, 122))}
_OPERATIONS_PER_PIXEL = {"hsv": 55, "hls": 55, "lab": 200, "luv": 150}
_NO_TABLE = np.zeros(1, np.float32)
_CONSTANT_NAMES = (
    *("RGB_TO_XYZ", "XYZ_TO_RGB", "RGB_TO_SHARES", "SHARES_TO_RGB", "RGB_TO_SHARES_Q12"),
    *("WHITE_U", "WHITE_V", "DECODING", "ENCODING", "CUBE_ROOT"),
)
_CONSTANT_DEFINES = {
    name: ", ".join(f"{float(value).hex()}f" for value in np.ravel(getattr(cpu, name)).astype(np.float32))
    for name in _CONSTANT_NAMES
}


def _opaque(dtype: str) -> float:
    return 1.0 if dtype == "float32" else float(np.iinfo(dtype).max)


def _luma_chroma_matrices(space: str, luma_weights: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the matrices from RGB to luma and two differences from it, and back."""
    red, green, blue = luma_weights
    u, v = (_ANALOGUE_U, _ANALOGUE_V) if space == "yuv" else (0.5 / (1 - blue), 0.5 / (1 - red))
    luma = np.array(luma_weights)
    forward = np.array([luma, ((0, 0, 1) - luma) * u, ((1, 0, 0) - luma) * v])
    backward = np.array([[1, 0, 1 / v], [1, -blue / green / u, -red / green / v], [1, 1 / u, 0]])
    order = [0, 1, 2] if space == "yuv" else [0, 2, 1]
    return forward[order], backward[:, order]


def linear_formula(space: str, rgb_format: str, to_rgb: bool, dtype: str, luma: Sequence[float]) -> PixelFormula:
    """Returns the conversion to or from "xyz", "ycrcb" or "yuv". Chroma is centred on half of the type's range."""
    if space == "xyz":
        forward, backward, center = np.array(cpu.RGB_TO_XYZ), np.array(cpu.XYZ_TO_RGB), 0.0
    else:
        forward, backward = _luma_chroma_matrices(space, luma)
        center = 0.5 if dtype == "float32" else (_opaque(dtype) + 1) / 2
    order = ["rgba".index(letter) for letter in rgb_format]
    if to_rgb:
        with_offsets = np.column_stack([backward, (backward[:, 1] + backward[:, 2]) * -center])
        return matrix_formula("src", np.vstack([with_offsets, (0, 0, 0, _opaque(dtype))])[order], 3, dtype == "uint8")
    weights = np.column_stack([forward, np.zeros(3)])[:, order]
    return matrix_formula("src", np.column_stack([weights, (0, center, center)]), len(order), dtype == "uint8")


@functools.cache
def _lab_table() -> np.ndarray:
    """Returns `SpaceParams.table`. No entry is within 1e-6 of a tie, so the maths library's last bits do not show."""
    levels = np.arange(256) / 255
    light = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    shares = np.minimum(np.arange(2048) / cpu.LIGHT_STEPS, 1)
    roots = np.where(shares <= 216 / 24389, shares * 841 / 108 + 4 / 29, np.cbrt(shares))
    return np.concatenate([np.rint(light * cpu.LIGHT_STEPS), np.rint(roots * 32768) / 32768]).astype(np.float32)


def _space_units(space: str, dtype: str, turn: float) -> tuple[list[float], list[float]]:
    """Returns the three gains and the two biases from a space's natural units to an image's."""
    if space in HUE_SPACES:
        return [turn / 6, _opaque(dtype), _opaque(dtype)], [0.0, 0.0]
    if dtype == "float32":
        return [1.0, 1.0, 1.0], [0.0, 0.0]
    ranges = _BYTE_RANGES[space]
    return [2.55, *(255 / (high - low) for low, high in ranges)], [255 * low / (low - high) for low, high in ranges]


def nonlinear_formula(space: str, rgb_format: str, to_rgb: bool, dtype: str, turn: float) -> PixelFormula:
    """Returns the conversion to or from one of `NONLINEAR_SPACES`. `turn` is the hue of a whole turn."""
    gains, biases = _space_units(space, dtype, turn)
    rgb_gain = _opaque(dtype) if to_rgb else 1 / _opaque(dtype)
    if to_rgb:
        gains, biases = [1 / gain for gain in gains], [0.0 - bias / gain for bias, gain in zip(biases, gains[1:])]
    takes_bytes = not to_rgb and dtype == "uint8" and space in ("hsv", "lab")
    table, definition, narrow_form = _NO_TABLE, None, None
    function: Formula = cpu.make_to_rgb(space, dtype) if to_rgb else cpu.make_from_rgb(space, dtype)
    if takes_bytes and space == "lab":
        table, function, definition = _lab_table(), cpu.make_bytes_to_lab(take), cpu.make_bytes_to_lab(np.take)
    elif (space, dtype, to_rgb) == ("luv", "uint8", False):
        narrow_form = cpu.bytes_to_luv
        table = cpu.to_light(np.arange(256, dtype=np.float32) * np.float32(rgb_gain))
    elif takes_bytes:
        function = cpu.bytes_to_hsv
    name = f"{space}_to_rgb" if to_rgb else f"{'bytes' if takes_bytes else 'rgb'}_to_{space}"
    blue_first = int(rgb_format.startswith("b"))
    params = cpu.SpaceParams._make([blue_first, rgb_gain, *gains, *biases, symbolic.to_float(turn), table])
    defines: dict[str, str | int] = {"CONVERT": name, "TO_RGB": to_rgb, "BYTES": takes_bytes, **_CONSTANT_DEFINES}
    operations = _OPERATIONS_PER_PIXEL[space]
    formula = PixelFormula(name, function, params, "color/spaces.cl", "convert_space", operations, defines, definition)
    return formula._replace(narrow_form=narrow_form)
