// Harris's corner response, or the smaller eigenvalue.
// A work-item computes one pixel, from derivatives that extend half a block beyond the image.
// Defines: PIXEL, the type of the derivatives.

#include "common/exact_math.cl"
#include "common/image.cl"

// See `MirroredAxis` in cpu_variants/features/harris.py.
#define AXIS(name) long name##_first, long name##_size, long name##_period
#define IS_MIRRORED(name, index) is_mirrored(name##_first + (index), name##_size, name##_period)

static inline bool is_mirrored(int position, int size, int period)
{
    return period && (position < 0 || position >= size) && (position % period + period) % period >= size;
}

kernel void harris(IMAGE_OF(float, dst), IMAGE(dx), IMAGE(dy), long block, float scale, float k, long is_eigenvalue,
                   AXIS(rows), AXIS(columns))
{
    EACH_PIXEL(dst);
    float a = 0.0f, b = 0.0f, c = 0.0f;
    for (int r = 0; r < block; r++) {
        float p = 0.0f, q = 0.0f, s = 0.0f;
        for (int i = x; i < x + block; i++) {
            const float gx = ROW(dx, n, y + r)[i], gy = ROW(dy, n, y + r)[i];
            p += gx * gx;
            q += IS_MIRRORED(rows, y + r) != IS_MIRRORED(columns, i) ? -gx * gy : gx * gy;
            s += gy * gy;
        }
        a += p;
        b += q;
        c += s;
    }
    a *= scale;
    b *= scale;
    c *= scale;
    const float half_difference = (a - c) * 0.5f;
    ROW(dst, n, y)[x] = is_eigenvalue ? (a + c) * 0.5f - exact_sqrt(half_difference * half_difference + b * b)
                                      : a * c - b * b - (a + c) * (a + c) * k;
}
