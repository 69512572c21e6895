"""Fits a transform to pairs of points, by RANSAC and then least squares.

Both lists are first moved to the origin and scaled to about 1, as Hartley advises. A transform is the first eight
elements of a 3×3 matrix whose last is 1, and a model says which of those it is free to choose.
"""

import random
from typing import Literal, get_args

import numpy as np

from .._core import checks
from .._core.checks import BadArgument
from .arguments import Points, as_points, host_function
from .transforms import project

Model = Literal["similarity", "affine", "perspective"]

_SAMPLE_SIZES = {"similarity": 2, "affine": 3, "perspective": 4}
_SINGULAR = 1e-12  # A pivot is taken for 0 if it is this small beside the system's largest element.
_GAUSS_NEWTON_STEPS = 3
_MAX_REFITS = 5


def _solve(system: np.ndarray) -> np.ndarray | None:
    """Solves a square system whose last column is its right side, by Gauss-Jordan elimination. It may be singular."""
    rows = system.copy()
    smallest = _SINGULAR * np.abs(rows[:, :-1]).max()
    for column in range(len(rows)):
        best = column + int(np.abs(rows[column:, column]).argmax())
        if not abs(rows[best, column]) > smallest:
            return None
        pivot_row = rows[best] / rows[best, column]
        rows[best] = rows[column]
        rows -= rows[:, column, None] * pivot_row
        rows[column] = pivot_row
    return rows[:, -1]


def _least_squares(coefficients: np.ndarray, right_side: np.ndarray) -> np.ndarray | None:
    system = np.column_stack([coefficients, right_side.ravel()])
    if len(system) > coefficients.shape[1]:  # These are the normal equations.
        system = np.array([(system * column[:, None]).sum(0) for column in coefficients.T])
    return _solve(system)


def _equations(source: np.ndarray, destination: np.ndarray) -> np.ndarray:
    """Returns the `(N, 2, 8)` coefficients by which a transform's elements give each coordinate of the destination."""
    rows = np.zeros((len(source), 2, 8))
    rows[:, 0, :2] = rows[:, 1, 3:5] = source
    rows[:, 0, 2] = rows[:, 1, 5] = 1
    rows[:, :, 6:] = -destination[:, :, None] * source[:, None]
    return rows


def _fit_linear(model: str, source: np.ndarray, destination: np.ndarray) -> np.ndarray | None:
    rows = _equations(source, destination).reshape(-1, 8)
    if model == "similarity":
        rows = np.column_stack([rows[:, 0] + rows[:, 4], rows[:, 3] - rows[:, 1], rows[:, 2], rows[:, 5]])
    solution = _least_squares(rows[:, : 2 * _SAMPLE_SIZES[model]], destination)
    if solution is None:
        return None
    if model == "similarity":
        cosine, sine, dx, dy = solution
        return np.array([[cosine, -sine, dx], [sine, cosine, dy], [0, 0, 1]])
    return np.concatenate([solution, np.zeros(8 - len(solution)), [1]]).reshape(3, 3)


def _squared_errors(matrix: np.ndarray, source: np.ndarray, destination: np.ndarray) -> np.ndarray:
    dx, dy = (project(matrix, source)[0] - destination).T
    return dx * dx + dy * dy


def _fit_all(model: str, source: np.ndarray, destination: np.ndarray) -> np.ndarray | None:
    """Minimises the squared distances in the destination. For a perspective the linear fit is only a start."""
    matrix = _fit_linear(model, source, destination)
    if matrix is None or model != "perspective":
        return matrix
    for _ in range(_GAUSS_NEWTON_STEPS):
        moved, divisors = project(matrix, source)
        step = _least_squares((_equations(source, moved) / divisors[:, None]).reshape(-1, 8), destination - moved)
        if step is None:
            break
        better = matrix + np.append(step, 0).reshape(3, 3)
        if not _squared_errors(better, source, destination).sum() < _squared_errors(matrix, source, destination).sum():
            break
        matrix = better
    return matrix


def _keeps_orientation(source: np.ndarray, destination: np.ndarray) -> bool:
    """Whether all the triangles of four points turn as they did, or all are mirrored, as in any view of a plane."""

    def turns(points: np.ndarray) -> np.ndarray:
        sides = points[[1, 2, 3, 0]] - points
        following = sides[[1, 2, 3, 0]]
        return sides[:, 0] * following[:, 1] - sides[:, 1] * following[:, 0]

    return abs(np.sign(turns(source) * turns(destination)).sum()) == 4


def _largest_consensus(
    model: str, source: np.ndarray, destination: np.ndarray, limit: float, confidence: float, iterations: int
) -> np.ndarray:
    """Returns which pairs agree with the best of the transforms that random samples define."""
    generator = random.Random(0)  # Python promises that `random()` gives the same numbers in every version.
    size, count = _SAMPLE_SIZES[model], len(source)
    best, clean_samples = np.zeros(count, bool), 0.0
    for iteration in range(iterations):
        if (1 - clean_samples) ** iteration < 1 - confidence:
            break
        sample: list[int] = []
        while len(sample) < size:
            if (index := int(generator.random() * count)) not in sample:
                sample.append(index)
        pairs = source[sample], destination[sample]
        if (size == 4 and not _keeps_orientation(*pairs)) or (matrix := _fit_linear(model, *pairs)) is None:
            continue
        inliers = _squared_errors(matrix, source, destination) <= limit
        if inliers.sum() > best.sum():
            best, clean_samples = inliers, (int(inliers.sum()) / count) ** size
    return best


def _refit(
    model: str, source: np.ndarray, destination: np.ndarray, inliers: np.ndarray, limit: float
) -> tuple[np.ndarray, np.ndarray | None]:
    """Fits the inliers, and again for as long as the better fit gains more. Returns the last ones and their fit."""
    if inliers.sum() < _SAMPLE_SIZES[model]:
        return inliers, None
    matrix = _fit_all(model, source[inliers], destination[inliers])
    for _ in range(_MAX_REFITS):
        agreeing = inliers if matrix is None else _squared_errors(matrix, source, destination) <= limit
        if agreeing.sum() <= inliers.sum():
            break
        inliers, matrix = agreeing, _fit_all(model, source[agreeing], destination[agreeing])
    return inliers, matrix


def _normalized(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Returns points about their centre in units of their spread, and those two. Medians ignore wild points."""
    center = np.median(points, 0)
    distances = np.abs(points - center).max(1)
    spread = float(np.median(distances) or distances.max() or 1)
    return (points - center) / spread, center, spread


@host_function
def fit_transform(
    source: Points,
    destination: Points,
    model: Model = "perspective",
    *,
    threshold: float | None = 3.0,
    confidence: float = 0.995,
    iterations: int = 2000,
) -> tuple[np.ndarray, np.ndarray]:
    """Fits a transform to pairs of points, of which some may be wrong. Returns `(matrix, inliers)`.

    The matrix minimises the squared distances of the inliers, which are marked in a bool array. The samples are seeded,
    so the same pairs always give the same result. Pairs that fix no transform are refused.

    model: "perspective" gives a 3×3 matrix. "affine" gives a 2×3 one, as does "similarity", which only turns, scales
        and moves.
    threshold: how far from its destination an inlier may land. None takes every pair, for plain least squares.
    confidence, iterations: the search ends once it is this sure to have drawn a sample of inliers, or after that many.

    >>> source = np.float32([[0, 0], [9, 0], [9, 9], [0, 9], [4, 4]])
    >>> matrix, inliers = fit_transform(source, source * 2 + [[1], [1], [1], [1], [50]], "similarity")
    >>> matrix.round(6).clip(0).tolist(), inliers.tolist()
    ([[2.0, 0.0, 1.0], [0.0, 2.0, 1.0]], [True, True, True, True, False])
    """
    name = checks.choice("model", model, get_args(Model))
    before, old_center, old_spread = _normalized(as_points("source", source, _SAMPLE_SIZES[name]))
    after, new_center, new_spread = _normalized(as_points("destination", destination, _SAMPLE_SIZES[name]))
    if len(after) != len(before):
        raise BadArgument("destination", f"{len(before)} points, as in source", str(len(after)))
    certainty = checks.finite_number("confidence", confidence, 0, 1)
    attempts = checks.integer("iterations", iterations, 1, 10**9)

    with np.errstate(all="ignore"):  # A wrong transform may send points to infinity.
        if threshold is None:
            inliers, matrix = np.ones(len(before), bool), _fit_all(name, before, after)
        else:
            distance = checks.finite_number("threshold", threshold, 0) / new_spread
            agreeing = _largest_consensus(name, before, after, distance * distance, certainty, attempts)
            inliers, matrix = _refit(name, before, after, agreeing, distance * distance)
    if matrix is None:
        raise BadArgument("source", f"pairs that fix one {name} transform", "too few that agree, or points on a line")

    matrix[:, :2] /= old_spread
    matrix[:, 2] -= matrix[:, 0] * old_center[0] + matrix[:, 1] * old_center[1]
    matrix[:2] = matrix[:2] * new_spread + new_center[:, None] * matrix[2]
    return matrix / (matrix[2, 2] or 1) if name == "perspective" else matrix[:2], inliers
