"""The fixed-point weights that convert between RGB and YUV."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ...cpu_variants.color.convert import LUMA_BITS, RGB_BITS, ToRgb, ToYuv

ColorStandard = Literal["bt601", "bt709"]
LUMA_WEIGHTS = {"bt601": (0.299, 0.587, 0.114), "bt709": (0.2126, 0.7152, 0.0722)}  # of red, green and blue

# Video's limited range, in 8-bit levels.
_BLACK = 16
_LUMA_RANGE = 219
_CHROMA_RANGE = 224


class Weights(NamedTuple):
    """The weights for both directions. Every conversion kernel takes them, and uses one at most."""

    to_yuv: ToYuv
    to_rgb: ToRgb


NO_WEIGHTS = Weights(ToYuv(*[0] * len(ToYuv._fields)), ToRgb(*[0] * len(ToRgb._fields)))  # for between YUV formats


def to_yuv_weights(luma_weights: Sequence[float], full_range: bool, blue_first: bool) -> ToYuv:
    """Returns the weights from RGB to YUV, in the order of the channels.

    One weight of each row is what the others leave of the row's true sum, so that greys stay grey.
    """
    red, green, blue = luma_weights
    one = 1 << LUMA_BITS
    luma_scale = one if full_range else one * _LUMA_RANGE / 255
    chroma_scale = one / 2 if full_range else one * (_CHROMA_RANGE // 2) / 255
    y_red, y_green = round(red * luma_scale), round(green * luma_scale)
    u_red, u_blue = round(-red / (1 - blue) * chroma_scale), round(chroma_scale)
    v_red, v_blue = round(chroma_scale), round(-blue / (1 - red) * chroma_scale)
    y = [y_red, y_green, round(luma_scale) - y_red - y_green]
    u = [u_red, -u_red - u_blue, u_blue]
    v = [v_red, -v_red - v_blue, v_blue]
    if blue_first:
        y, u, v = y[::-1], u[::-1], v[::-1]
    black = 0 if full_range else _BLACK * one
    return ToYuv._make([*y, black + one // 2, *u, *v])


def to_rgb_weights(luma_weights: Sequence[float], full_range: bool) -> ToRgb:
    """Returns the weights from YUV to RGB."""
    red, green, blue = luma_weights
    one = 1 << RGB_BITS
    luma_scale = one if full_range else one * 255 / _LUMA_RANGE
    chroma_scale = 256 * one if full_range else 256 * one * 255 / _CHROMA_RANGE
    red_v = (1 - red) * chroma_scale
    blue_u = (1 - blue) * chroma_scale
    # In the limited range, the further half makes up for truncating the luma's product.
    bias = one // 2 if full_range else one / 2 + 0.5 - _BLACK * luma_scale
    return ToRgb(
        luma=round(256 * luma_scale),
        bias=round(bias),
        red_v=round(red_v),
        green_u=round(-blue_u * blue / green),
        green_v=round(-red_v * red / green),
        blue_u=round(blue_u),
    )
