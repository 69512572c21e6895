// Applies a 3 by 3 matrix to coordinates, in the steps of cpu_variants/geometry/homography.py.

#include "common/exact_math.cl"

static inline float dot_row(global const float *row, float x, float y)
{
    return x * row[0] + (y * row[1] + row[2]);
}

static inline void transform(global const float *matrix, bool perspective, float *x, float *y)
{
    const float scale = perspective ? exact_divide(1.0f, dot_row(matrix + 6, *x, *y)) : 1.0f;
    const float u = dot_row(matrix, *x, *y), v = dot_row(matrix + 3, *x, *y);
    *x = u * scale, *y = v * scale;
}
