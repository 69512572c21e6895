"""The fixed-point weights that convert between RGB and YUV."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from ...cpu_variants.color import convert as cpu

ColorStandard = Literal["bt601", "bt709"]
LUMA_WEIGHTS = {"bt601": (0.299, 0.587, 0.114), "bt709": (0.2126, 0.7152, 0.0722)}
NO_WEIGHTS = cpu.ToYuv(*[0] * 10), cpu.ToRgb(*[0] * 6)


def to_yuv_weights(weights: Sequence[float], full: bool, backwards: bool) -> cpu.ToYuv:
    """Each row of weights has its true sum, so that greys stay grey."""
    (red, green, blue), one = weights, 1 << cpu.LUMA_BITS
    luma, chroma = (one, one / 2) if full else (one * 219 / 255, one * 112 / 255)
    y = [round(red * luma), round(green * luma)]
    u, v = [round(-red / (1 - blue) * chroma), round(chroma)], [round(chroma), round(-blue / (1 - red) * chroma)]
    rows = [[*y, round(luma) - sum(y)], *([first, -first - last, last] for first, last in (u, v))]
    y, u, v = (row[::-1] if backwards else row for row in rows)
    return cpu.ToYuv._make([*y, (0 if full else 16 * one) + one // 2, *u, *v])


def to_rgb_weights(weights: Sequence[float], full: bool) -> cpu.ToRgb:
    (red, green, blue), one = weights, 1 << cpu.RGB_BITS
    luma, chroma = (one, 256 * one) if full else (one * 255 / 219, 256 * one * 255 / 224)
    red_v, blue_u = (1 - red) * chroma, (1 - blue) * chroma
    bias = one // 2 if full else one / 2 + 0.5 - 16 * luma  # the half makes up for cutting the luma's product
    return cpu.ToRgb(*map(round, (256 * luma, bias, red_v, -blue_u * blue / green, -red_v * red / green, blue_u)))
