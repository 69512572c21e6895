"""The camera that the commands assume when they are told only a lens's coefficients."""

from collections.abc import Sequence


def camera(
    height: int, width: int, focal: Sequence[float] | None = None, center: Sequence[float] | None = None
) -> list[list[float]]:
    """Returns a camera matrix. By default the focal length is the longer side, and the centre is the middle."""
    fx, fy = [*focal, *focal][:2] if focal else [max(height, width)] * 2
    cx, cy = center or ((width - 1) / 2, (height - 1) / 2)
    return [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]
