"""The aliases from OpenCV's `cv2.typing` that programs use in annotations."""

from collections.abc import Sequence

import numpy as np

MatLike = NumPyArrayNumeric = NumPyArrayFloat32 = NumPyArrayFloat64 = np.ndarray
Matx33f = Matx33d = Matx44f = Matx44d = np.ndarray
MatShape = Size = Point = Point2i = Point3i = Range = Rect = Rect2i = Vec2i = Vec3i = Vec4i = Sequence[int]
Size2f = Point2f = Point2d = Point3f = Point3d = Rect2f = Rect2d = Sequence[float]
Vec2f = Vec2d = Vec3f = Vec3d = Vec4f = Vec4d = Vec6f = Sequence[float]
Scalar = Sequence[float] | float
Moments = dict[str, float]
RotatedRect = tuple[Sequence[float], Sequence[float], float]
TermCriteria = tuple[int, int, float]
