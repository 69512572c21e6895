"""The moments of polygons, and what derives from any moments. They are `(4, 4)` arrays, as from `moments`."""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from .._core import checks
from .._core.checks import BadArgument, short_repr
from .arguments import Points, as_points, host_function
from .polygons import cross, next_vertices

_ORDERS = list(itertools.product(range(4), repeat=2))


def _as_moments(moments: ArrayLike) -> np.ndarray:
    if not (isinstance(moments, np.ndarray) and moments.shape == (4, 4) and moments.dtype.kind in "iuf"):
        raise BadArgument("moments", "a (4, 4) array, as from moments or polygon_moments", short_repr(moments))
    return moments.astype(np.float64)


def _shifted(moments: np.ndarray, dx: float, dy: float) -> np.ndarray:
    """Returns the moments that a shape has once it is moved, by the binomial theorem."""
    table = moments.tolist()
    for shift in (dx, dy):  # Each pass does one axis, and transposes.
        table = [
            [sum(math.comb(p, k) * math.prod([shift] * (p - k)) * table[k][q] for k in range(p + 1)) for p in range(4)]
            for q in range(4)
        ]
    return np.array(table)


@host_function
def polygon_moments(points: Points) -> np.ndarray:
    """Returns the raw moments of a polygon's interior, as `moments` does for an image, whichever way it goes round.

    >>> m = polygon_moments([[0, 0], [4, 0], [4, 2], [0, 2]])
    >>> float(m[0, 0]), float(m[1, 0] / m[0, 0]), float(m[0, 1] / m[0, 0])
    (8.0, 2.0, 1.0)
    """
    vertices = as_points("points", points)
    if not len(vertices):
        return np.zeros((4, 4))
    # Each side makes a triangle with the first vertex, over which a monomial has an integral in closed form.
    starts = vertices - vertices[0]
    ends = next_vertices(starts)
    (x0, y0), (x1, y1) = ([np.vander(values, 4, increasing=True).T for values in each.T] for each in (starts, ends))
    areas, moments = cross(starts, ends), np.zeros((4, 4))
    for p, q in _ORDERS:
        terms = (
            math.comb(i + j, i) * math.comb(p + q - i - j, p - i) * x0[i] * y0[j] * x1[p - i] * y1[q - j]
            for i, j in itertools.product(range(p + 1), range(q + 1))
        )
        moments[p, q] = (areas * sum(terms)).sum() / ((p + q + 2) * (p + q + 1) * math.comb(p + q, p))
    return _shifted(moments * np.sign(moments[0, 0]), *vertices[0].tolist())


@host_function
def central_moments(moments: ArrayLike, *, normalize: bool = False) -> np.ndarray:
    """Returns moments about the centroid, from raw ones. They are all 0 for an empty shape.

    normalize: whether to divide by powers of the area, so that they do not depend on scale.

    >>> float(central_moments(moments(np.uint8([[1, 0, 1]])))[2, 0])
    2.0
    """
    raw = _as_moments(moments)
    area = float(raw[0, 0])
    is_normalized = checks.flag("normalize", normalize)
    if not area:
        return np.zeros((4, 4))
    central = _shifted(raw, -raw[1, 0] / area, -raw[0, 1] / area)
    if is_normalized:
        for p, q in _ORDERS:
            central[p, q] /= area * math.prod([math.sqrt(abs(area))] * (p + q))
    return central


@host_function
def hu_moments(moments: ArrayLike) -> np.ndarray:
    """Returns Hu's seven invariants, from raw moments. They do not change as a shape moves, turns or grows.

    >>> hu_moments(polygon_moments([[0, 0], [6, 0], [6, 6], [0, 6]]))[:2].round(4).tolist()
    [0.1667, 0.0]
    """
    n = central_moments(_as_moments(moments), normalize=True).tolist()
    # Each of these complex moments turns by a multiple of the shape's angle: twice, three times, and once.
    second = complex(n[2][0] - n[0][2], 2 * n[1][1])
    third = complex(n[3][0] - 3 * n[1][2], 3 * n[2][1] - n[0][3])
    first = complex(n[3][0] + n[1][2], n[2][1] + n[0][3])
    back = first.conjugate()
    skew = third * back * back * back
    sizes = [(each * each.conjugate()).real for each in (second, third, first)]
    return np.array([n[2][0] + n[0][2], *sizes, skew.real, (second * back * back).real, skew.imag])
