"""The per-pixel formulas between RGB and HSV, HLS, CIE Lab and CIE Luv.

They work in natural units: RGB, saturation and value from 0 to 1, hue in sixths of a turn, and CIE's lightness from 0
to 100. `SpaceParams` has the gains between those and an image's; in float32 only the hue needs one.
Powers are polynomials in a root, which every target computes to the same bits.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy import int32

from ..simd.ops import Buffer, Vector, cast, maximum, minimum, take, where
from .per_pixel import Formula, Pixels

Triple = tuple[Vector, Vector, Vector]
Rows = Sequence[Sequence[float]]

# These are for the primaries of sRGB, and the white of D65.
RGB_TO_XYZ = ((0.412453, 0.357580, 0.180423), (0.212671, 0.715160, 0.072169), (0.019334, 0.119193, 0.950227))
XYZ_TO_RGB = ((3.240479, -1.53715, -0.498535), (-0.969256, 1.875991, 0.041556), (0.055648, -0.204043, 1.057311))
_WHITE = (0.950456, 1.0, 1.088754)
WHITE_U, WHITE_V = (each / (_WHITE[0] + 15 + 3 * _WHITE[2]) for each in (4 * _WHITE[0], 9))
# Lab measures X, Y and Z as shares of white's.
RGB_TO_SHARES = tuple(tuple(weight / white for weight in row) for row, white in zip(RGB_TO_XYZ, _WHITE))
SHARES_TO_RGB = tuple(tuple(weight * white for weight, white in zip(row, _WHITE)) for row in XYZ_TO_RGB)

# Each polynomial has its highest coefficient first, and is within 3e-6.
DECODING = (-0.029887954, 0.70579857, 0.28199875, -0.10392215, 0.03026185, -0.0052249366, 0.0003913953)
ENCODING = (0.061734308, -0.29424763, 0.62100226, -0.82528, 1.3545727, 0.14195827, -0.059739012)
CUBE_ROOT = (0.06286114, -0.31157857, 0.67849356, -0.893343, 1.0055481, 0.46907854, -0.01105945)

# 8-bit Lab keeps OpenCV's precision, so as to give its results: light in whole steps, and weights of 12 bits.
LIGHT_STEPS = 2040
RGB_TO_SHARES_Q12 = tuple(tuple(round(weight * 4096) / 4096 for weight in row) for row in RGB_TO_SHARES)

_TINY = 2.0**-60
_ROUNDING_BIAS = 1.5 * 2**23  # Adding this leaves a float32 no fraction.
_TIE = 2.0**-13  # This makes a multiple of 2**-12 round its halves up.


class SpaceParams(NamedTuple):
    """The units of a conversion. Gains and biases lead from its source's to natural ones, or on to its result's."""

    blue_first: int
    rgb_gain: float
    gain0: float  # This and the next four are for the channels of the other space.
    gain1: float
    gain2: float
    bias1: float
    bias2: float
    turn: float  # the hue of a whole turn
    table: Buffer  # for 8 bits: the light of each of 256 levels, and then for Lab the root of each amount of light


def _make_polynomial(coefficients: Sequence[float]) -> Callable[[Vector], Vector]:
    C6, C5, C4, C3, C2, C1, C0 = coefficients
    return lambda x: (((((x * C6 + C5) * x + C4) * x + C3) * x + C2) * x + C1) * x + C0


def _make_product(rows: Rows) -> Callable[[Vector, Vector, Vector], Triple]:
    (A0, A1, A2), (B0, B1, B2), (C0, C1, C2) = rows
    return lambda x, y, z: (x * A0 + y * A1 + z * A2, x * B0 + y * B1 + z * B2, x * C0 + y * C1 + z * C2)


_decoding, _encoding, _cube_root = map(_make_polynomial, (DECODING, ENCODING, CUBE_ROOT))
_to_xyz, _from_xyz, _to_shares, _from_shares, _to_shares_q12 = map(
    _make_product, (RGB_TO_XYZ, XYZ_TO_RGB, RGB_TO_SHARES, SHARES_TO_RGB, RGB_TO_SHARES_Q12)
)


def _clip(x: Vector) -> Vector:
    """Clips to the range from 0 to 1. NaN becomes 0."""
    return minimum(maximum(x, 0.0), 1.0)


def _extremes(r: Vector, g: Vector, b: Vector) -> tuple[Vector, Vector]:
    return minimum(minimum(r, g), b), maximum(maximum(r, g), b)


def _hue_times_chroma(r: Vector, g: Vector, b: Vector, high: Vector, chroma: Vector) -> Vector:
    """Returns the hue, from -1 to 5, multiplied by the chroma."""
    return where(high == r, g - b, where(high == g, b - r + chroma * 2.0, r - g + chroma * 4.0))


def _hue(r: Vector, g: Vector, b: Vector, high: Vector, chroma: Vector) -> Vector:
    hue = _hue_times_chroma(r, g, b, high, chroma) / maximum(chroma, _TINY)
    return where(hue < 0.0, hue + 6.0, hue)


def _rgb_to_hsv(r: Vector, g: Vector, b: Vector) -> Triple:
    low, high = _extremes(r, g, b)
    return _hue(r, g, b, high, high - low), (high - low) / maximum(abs(high), _TINY), high


def _rgb_to_hls(r: Vector, g: Vector, b: Vector) -> Triple:
    low, high = _extremes(r, g, b)
    total = high + low
    return _hue(r, g, b, high, high - low), total * 0.5, (high - low) / maximum(minimum(total, 2.0 - total), _TINY)


def _hue_to_rgb(hue: Vector, chroma: Vector, low: Vector) -> Triple:
    """Returns the colour whose smallest channel is `low`. The hue may be of any number of turns."""
    from_cyan = hue - 3.0
    from_cyan = from_cyan - (from_cyan * (1 / 6) + _ROUNDING_BIAS - _ROUNDING_BIAS) * 6.0
    r, g, b = _clip(abs(from_cyan) - 1.0), _clip(2.0 - abs(from_cyan + 1.0)), _clip(2.0 - abs(from_cyan - 1.0))
    return r * chroma + low, g * chroma + low, b * chroma + low


def _hsv_to_rgb(hue: Vector, saturation: Vector, value: Vector) -> Triple:
    chroma = value * saturation
    return _hue_to_rgb(hue, chroma, value - chroma)


def _hls_to_rgb(hue: Vector, lightness: Vector, saturation: Vector) -> Triple:
    half_chroma = minimum(lightness, 1.0 - lightness) * saturation
    return _hue_to_rgb(hue, half_chroma * 2.0, lightness - half_chroma)


def to_light(level: Vector) -> Vector:
    """Undoes sRGB's transfer function."""
    x = _clip(level)
    return where(x <= 0.04045, x * (1 / 12.92), _decoding(np.sqrt(x + 0.055)))


def _to_level(light: Vector) -> Vector:
    """Applies sRGB's transfer function."""
    x = _clip(light)
    return where(x <= 0.0031308, x * 12.92, minimum(_encoding(np.sqrt(np.sqrt(x))), 1.0))


def _to_root(share: Vector) -> Vector:
    """Applies CIE's cube root, which is a straight line near 0."""
    return where(share <= 216 / 24389, share * (841 / 108) + 4 / 29, _cube_root(np.sqrt(np.sqrt(share))))


def _from_root(root: Vector) -> Vector:
    return where(root <= 6 / 29, (root - 4 / 29) * (108 / 841), root * root * root)


def _rgb_to_lab(r: Vector, g: Vector, b: Vector) -> Triple:
    x, y, z = _to_shares(to_light(r), to_light(g), to_light(b))
    x, y, z = _to_root(x), _to_root(y), _to_root(z)
    return (y - 4 / 29) * 116.0, (x - y) * 500.0, (y - z) * 200.0


def _lab_to_rgb(lightness: Vector, a: Vector, b: Vector) -> Triple:
    y = lightness * (1 / 116) + 4 / 29
    red, green, blue = _from_shares(_from_root(y + a * 0.002), _from_root(y), _from_root(y - b * 0.005))
    return _to_level(red), _to_level(green), _to_level(blue)


def _rgb_to_luv(r: Vector, g: Vector, b: Vector) -> Triple:
    return _light_to_luv(to_light(r), to_light(g), to_light(b))


def _light_to_luv(r: Vector, g: Vector, b: Vector) -> Triple:
    x, y, z = _to_xyz(r, g, b)
    lightness = (_to_root(y) - 4 / 29) * 116.0
    scale = 1.0 / maximum(x + y * 15.0 + z * 3.0, _TINY)
    return lightness, (x * scale * 4.0 - WHITE_U) * (lightness * 13.0), (y * scale * 9.0 - WHITE_V) * (lightness * 13.0)


def _make_luv_to_rgb(LEAST_V: float) -> Callable[[Vector, Vector, Vector], Triple]:
    def luv_to_rgb(lightness: Vector, u: Vector, v: Vector) -> Triple:
        y = _from_root(lightness * (1 / 116) + 4 / 29)
        # These are the chromaticities u' and v', each times 13 L.
        u, v = lightness * 13.0 * WHITE_U + u, lightness * 13.0 * WHITE_V + v
        scale = y * 0.25 / where(v < 0.0, minimum(v, -LEAST_V), maximum(v, LEAST_V))
        red, green, blue = _from_xyz(u * 9.0 * scale, y, (lightness * 156.0 - u * 3.0 - v * 20.0) * scale)
        return _to_level(red), _to_level(green), _to_level(blue)

    return luv_to_rgb


def _in_order(pixels: Pixels, params: SpaceParams) -> Triple:
    """Returns the first three channels, with the outer ones swapped if blue comes first."""
    a, b, c, _ = pixels
    return (c, b, a) if params.blue_first else (a, b, c)


@functools.cache
def make_from_rgb(space: str, dtype: str) -> Formula:
    convert = {"hsv": _rgb_to_hsv, "hls": _rgb_to_hls, "lab": _rgb_to_lab, "luv": _rgb_to_luv}[space]

    def from_rgb(pixels: Pixels, params: SpaceParams) -> Pixels:
        red, green, blue = _in_order(pixels, params)
        a, b, c = convert(red * params.rgb_gain, green * params.rgb_gain, blue * params.rgb_gain)
        return a * params.gain0, b * params.gain1 + params.bias1, c * params.gain2 + params.bias2, a

    def from_floats(pixels: Pixels, params: SpaceParams) -> Pixels:
        red, green, blue = _in_order(pixels, params)
        a, b, c = convert(red, green, blue)
        return a * params.gain0, b, c, a

    return from_floats if dtype == "float32" else from_rgb


@functools.cache
def make_to_rgb(space: str, dtype: str) -> Formula:
    # A step of v is about 1 in 8 bits. A divisor below that is rounding error, and would turn dark colours bright.
    luv_to_rgb = _make_luv_to_rgb(1.0 if dtype == "uint8" else _TINY)
    convert = {"hsv": _hsv_to_rgb, "hls": _hls_to_rgb, "lab": _lab_to_rgb, "luv": luv_to_rgb}[space]

    def to_rgb(pixels: Pixels, params: SpaceParams) -> Pixels:
        a, b, c, _ = pixels
        red, green, blue = convert(a * params.gain0, b * params.gain1 + params.bias1, c * params.gain2 + params.bias2)
        a, b, c = _in_order((red, green, blue, blue), params)
        opaque = maximum(_clip(a), params.rgb_gain)  # This is that gain in every lane.
        return a * params.rgb_gain, b * params.rgb_gain, c * params.rgb_gain, opaque

    def to_floats(pixels: Pixels, params: SpaceParams) -> Pixels:
        a, b, c, _ = pixels
        red, green, blue = convert(a * params.gain0, b, c)
        a, b, c = _in_order((red, green, blue, blue), params)
        return a, b, c, maximum(_clip(a), 1.0)

    return to_floats if dtype == "float32" else to_rgb


def _round_to_q12(x: Vector) -> Vector:
    return x + 2048.0 - 2048.0


def bytes_to_hsv(pixels: Pixels, params: SpaceParams) -> Pixels:
    """Converts 8-bit RGB with reciprocals of 12 bits, as OpenCV does. So the two agree on where red wraps around."""
    r, g, b = _in_order(pixels, params)
    low, high = _extremes(r, g, b)
    chroma = high - low
    hue = _hue_times_chroma(r, g, b, high, chroma) * _round_to_q12(params.gain0 / maximum(chroma, 1.0)) + _TIE
    saturation = chroma * _round_to_q12(255.0 / maximum(high, 1.0)) + _TIE
    return where(hue < -0.5, hue + params.turn, hue), saturation, high, high


@functools.cache
def make_bytes_to_lab(read: Callable[[Buffer, Vector], Vector]) -> Formula:
    """Returns the formula from 8-bit RGB, which reads `params.table` with the vector layer's `take`, or NumPy's."""

    def light(level: Vector, params: SpaceParams) -> Vector:
        return read(params.table, cast(level, int32))

    def root(share: Vector, params: SpaceParams) -> Vector:
        return read(params.table, cast(share + 0.5, int32) + 256)

    def bytes_to_lab(pixels: Pixels, params: SpaceParams) -> Pixels:
        r, g, b = _in_order(pixels, params)
        x, y, z = _to_shares_q12(light(r, params), light(g, params), light(b, params))
        x, y, z = root(x, params), root(y, params), root(z, params)
        return y * 296.0 - 40.8, (x - y) * 500.0 + 128.0, (y - z) * 200.0 + 128.0, y

    return bytes_to_lab


def bytes_to_luv(pixels: Pixels, params: SpaceParams) -> Pixels:
    """Gives the results of `make_from_rgb` for 8 bits, with the light of each level from `params.table`."""
    r, g, b = _in_order(pixels, params)
    r, g, b = cast(r, int32), cast(g, int32), cast(b, int32)
    lightness, u, v = _light_to_luv(take(params.table, r), take(params.table, g), take(params.table, b))
    return lightness * params.gain0, u * params.gain1 + params.bias1, v * params.gain2 + params.bias2, u
