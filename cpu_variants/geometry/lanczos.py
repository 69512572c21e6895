"""The eight weights of a Lanczos kernel with four lobes, normalised, for the taps from -3 to 4.

Each is a polynomial in the fraction's distance from one half, within 2e-7. Taps that mirror each other share one, with
the sign of its odd part reversed. The functions serve vectors, scalars and NumPy's arrays alike.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ..simd.ops import Vector

# These are for the first four taps, each with its highest coefficient first.
COEFFICIENTS = np.array(
    [
        [-0.004672301, 0.012688522, -0.021363799, -0.03596305, 0.11005743],
        [0.0135923065, -0.15076819, 0.04917198, 0.03116551, -0.012630153],
        [0.010350509, -0.022743253, 0.03953277, 0.029162908, -0.22465406],
        [0.109206736, 0.3225467, -0.26782548, -0.0672539, 0.059764106],
        [-0.027434897, 0.039052624, -0.0413063, -0.039729204, 0.3752011],
        [-0.2063645, -0.76015526, 0.7175097, 0.16734128, -0.1660114],
        [0.05947137, -0.028997894, -0.015739571, 0.046529345, -0.43721524],
        [0.08356546, 1.3175368, -0.4988562, -1.3020446, 0.6188775],
    ],
    np.float32,
).reshape(4, 10)


def _make_pair(coefficients: Sequence[float]) -> Callable[[Vector], tuple[Vector, Vector]]:
    C9, C8, C7, C6, C5, C4, C3, C2, C1, C0 = coefficients

    def pair(t: Vector) -> tuple[Vector, Vector]:
        u = t - 0.5
        q = u * u
        even, odd = (((q * C8 + C6) * q + C4) * q + C2) * q + C0, ((((q * C9 + C7) * q + C5) * q + C3) * q + C1) * u
        return even + odd, even - odd

    return pair


_first, _second, _third, _fourth = map(_make_pair, COEFFICIENTS.tolist())


def lanczos_weights(t: Vector) -> tuple[Vector, ...]:
    (w0, w7), (w1, w6), (w2, w5), (w3, w4) = _first(t), _second(t), _third(t), _fourth(t)
    return w0, w1, w2, w3, w4, w5, w6, w7


def lanczos_weight(t: float, tap: int) -> float:
    """Returns one of `lanczos_weights`, for a scalar."""
    k = min(tap, 7 - tap)
    before, after = _first(t) if k == 0 else _second(t) if k == 1 else _third(t) if k == 2 else _fourth(t)
    return before if tap < 4 else after
