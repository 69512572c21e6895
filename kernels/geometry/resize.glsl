// resize, with the tables and the steps of geometry/resize.cl.
// Defines: NEAREST.

#include "common/image.glsl"

#define TAP(r, k) tap(p.x, rows(p.y * row_taps + r), columns(p.z * column_taps + k), p.w)

RESULT result_at(int element, out int place)
{
    ivec4 p = position_of(element, dst_shape);
    place = element;
#if NEAREST
    return TAP(0, 0);
#elif FIXED_POINT
    return fixed_bilinear(TAP(0, 0), TAP(0, 1), TAP(1, 0), TAP(1, 1), column_weights(p.z), row_weights(p.y));
#else
    float total = 0.0;
    for (int k = 0; k < column_taps; k++) {
        float column = 0.0, across = column_weights(p.z * column_taps + k);
        for (int r = 0; r < row_taps; r++) {
            float down = row_weights(p.y * row_taps + r);
            if (down != 0.0)  // a NaN of weight 0 must not spread
                column = plus(column, times(float(TAP(r, k)), down));
        }
        if (across != 0.0)
            total = plus(total, times(column, across));
    }
    return as_pixel(total);
#endif
}

#include "common/per_element.glsl"
