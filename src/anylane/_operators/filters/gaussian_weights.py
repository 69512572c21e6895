"""The weights of a Gaussian blur. They are computed in integers, because `exp` differs between maths libraries."""

from ..._base import symbolic

# OpenCV uses these weights when no sigma is given.
DEFAULT_GAUSSIANS = {
    1: (1,),
    3: (1, 2, 1),
    5: (1, 4, 6, 4, 1),
    7: (2, 7, 14, 18, 14, 7, 2),
    9: (4, 13, 30, 51, 60, 51, 30, 13, 4),
}
_MIN_WEIGHT = 1e-12  # Smaller ones become 0, which keeps products clear of denormals.
_BITS = 119  # of fraction. The smallest weight then still has more than a float64's precision.
_ONE = 1 << _BITS
Q15_ONE = 32768


def _decay(exponent: int) -> int:
    """Returns `exp(-exponent)` in fixed point, from the power series of its reciprocal."""
    if exponent > _BITS * _ONE:
        return 0
    total, term, order = _ONE, exponent, 1
    while term:
        total += term
        order += 1
        term = (term * exponent >> _BITS) // order
    return _ONE * _ONE // total


def _half_weights(size: int, sigma: float | None) -> list[float]:
    """Returns the normalised weights from the centre outwards."""
    if not sigma and size in DEFAULT_GAUSSIANS:
        densities = list(DEFAULT_GAUSSIANS[size][size // 2 :])
    else:
        numerator, denominator = (sigma or 0.15 * size + 0.35).as_integer_ratio()
        # With q = exp(-1 / (2 * sigma**2)), density k is q**(k * k), and so q**(2 * k - 1) times the one before.
        ratio = _decay((denominator * denominator << _BITS - 1) // (numerator * numerator))
        q_squared = ratio * ratio >> _BITS
        densities = [_ONE]
        for _ in range(size // 2):
            densities.append(densities[-1] * ratio >> _BITS)
            ratio = ratio * q_squared >> _BITS
    total = 2 * sum(densities) - densities[0]
    return [density / total for density in densities]


@symbolic.per_call
def gaussian_weights(size: int, sigma: float | None) -> list[float]:
    """Returns an odd number of weights that sum to 1."""
    half = [weight if weight >= _MIN_WEIGHT else 0.0 for weight in _half_weights(size, sigma)]
    return half[:0:-1] + half


@symbolic.per_call
def gaussian_weights_q15(size: int, sigma: float | None) -> list[float]:
    """Returns the weights rounded to Q15. The centre one takes up the error, so that they still sum to 1."""
    side = [round(weight * Q15_ONE) for weight in _half_weights(size, sigma)[1:]]
    return [*side[::-1], min(Q15_ONE - 2 * sum(side), Q15_ONE - 1), *side]
