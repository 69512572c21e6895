// Harris's corner response, or the smaller eigenvalue.
// A work-item computes ROWS pixels of one column, from derivatives that extend half a block beyond the image.
// Defines: PIXEL, the type of the derivatives; BLOCK, its side; ROWS.

#include "common/exact_math.cl"
#include "common/image.cl"

// See `MirroredAxis` in cpu_variants/features/harris.py.
#define AXIS(name) long name##_first, long name##_size, long name##_period
#define IS_MIRRORED(name, index) is_mirrored(name##_first + (index), name##_size, name##_period)

static inline bool is_mirrored(int position, int size, int period)
{
    return period && (position < 0 || position >= size) && (position % period + period) % period >= size;
}

kernel void harris(IMAGE_OF(float, dst), IMAGE(dx), IMAGE(dy), float scale, float k, long is_eigenvalue, AXIS(rows),
                   AXIS(columns))
{
    const int x = get_global_id(0), top = ROWS * get_global_id(1), n = get_global_id(2);
    const int count = min(ROWS, (int)dst_height - top);
    if (x >= dst_width || count <= 0)
        return;
    uint mirrored_columns = 0;
    for (int i = 0; i < BLOCK; i++)
        mirrored_columns |= (uint)IS_MIRRORED(columns, x + i) << i;
    float xx[ROWS], xy[ROWS], yy[ROWS];
    EACH(y, ROWS)
        xx[y] = xy[y] = yy[y] = 0.0f;
#if BLOCK < 8
#pragma unroll
#endif
    for (int r = 0; r < BLOCK + ROWS - 1; r++) {
        const int row = top + min(r, BLOCK + count - 2);
        const uint negated = IS_MIRRORED(rows, row) ? ~mirrored_columns : mirrored_columns;
        float p = 0.0f, q = 0.0f, s = 0.0f;
        for (int i = 0; i < BLOCK; i++) {
            const float gx = (ROW(dx, n, row) + x)[i], gy = (ROW(dy, n, row) + x)[i];
            p += gx * gx;
            q += negated >> i & 1 ? -gx * gy : gx * gy;
            s += gy * gy;
        }
        EACH(y, ROWS)
            if (y <= r && r < y + BLOCK)
                xx[y] += p, xy[y] += q, yy[y] += s;
    }
    EACH(y, ROWS) {
        const float a = xx[y] * scale, b = xy[y] * scale, c = yy[y] * scale, half_difference = (a - c) * 0.5f;
        if (y < count)
            ROW(dst, n, top + y)[x] = is_eigenvalue ? (a + c) * 0.5f - exact_sqrt(half_difference * half_difference + b * b)
                                                    : a * c - b * b - (a + c) * (a + c) * k;
    }
}
