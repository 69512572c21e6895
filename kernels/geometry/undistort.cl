// Computes the two float32 maps that undo a lens's distortion. A work-item makes one position of both.
// `model` is a matrix from pixels to rays, OpenCV's 12 coefficients, and a matrix back.

#include "geometry/homography.cl"
#include "common/image.cl"

kernel void lens(IMAGE_OF(float, map_x), IMAGE_OF(float, map_y), long top, long left, ARRAY(const float, model))
{
    EACH_PIXEL(map_x);
    OPEN(model);
    float u = (int)left + x, v = (int)top + y;
    transform(model, true, &u, &v);
    global const float *k = model + 9;
    const float r2 = u * u + v * v, uv2 = u * v * 2.0f;
    const float radial = exact_divide(((r2 * k[4] + k[1]) * r2 + k[0]) * r2 + 1.0f,
                                      ((r2 * k[7] + k[6]) * r2 + k[5]) * r2 + 1.0f);
    u = u * radial + (uv2 * k[2] + (r2 + u * u * 2.0f) * k[3] + (r2 * k[9] + k[8]) * r2);
    v = v * radial + (uv2 * k[3] + (r2 + v * v * 2.0f) * k[2] + (r2 * k[11] + k[10]) * r2);
    transform(model + 21, true, &u, &v);
    ROW(map_x, n, y)[x] = u;
    ROW(map_y, n, y)[x] = v;
}
