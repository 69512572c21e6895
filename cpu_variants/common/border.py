"""The border modes, and the index inside an image that stands in for one beyond its edge."""

CONSTANT, REPLICATE, REFLECT, REFLECT101, WRAP = range(5)
UPSAMPLED = 5  # For `pyramid_up`: "reflect101" before the image, and "replicate" after it.


def fold_index(index: int, size: int, mode: int) -> int:
    """Maps an index along an axis of this size to the one inside it that stands in, or to -1 for the constant."""
    if 0 <= index < size:
        return index
    if mode == CONSTANT:
        return -1
    if mode == REPLICATE:
        return 0 if index < 0 else size - 1
    if mode == UPSAMPLED:
        return min(max(index, -index), size - 1)
    period = size if mode == WRAP else max(2 * size - 2 * (mode - REFLECT), 1)
    phase = index % period
    return phase if phase < size else period - (REFLECT101 - mode) - phase
