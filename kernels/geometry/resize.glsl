// Resizes (N, H, W, C) images, with the tables and the steps of geometry/resize.cl. `result_at` makes one element.
//
// Defines:
//   NEAREST  whether the one tap is only copied

#include "common/image.glsl"

#define TAP(r, k) tap(p.x, rows(p.y * row_taps + r), columns(p.z * column_taps + k), p.w)

RESULT result_at(int element, out int offset)
{
    ivec4 p = position_of(element, dst_shape);
    offset = element;
#if NEAREST
    return TAP(0, 0);
#elif FIXED_POINT
    return fixed_bilinear(TAP(0, 0), TAP(0, 1), TAP(1, 0), TAP(1, 1), column_weights(p.z), row_weights(p.y));
#else
    float total = 0.0;
    for (int k = 0; k < column_taps; k++) {
        float column = 0.0, weight_x = column_weights(p.z * column_taps + k);
        for (int r = 0; r < row_taps; r++) {
            float weight_y = row_weights(p.y * row_taps + r);
            if (weight_y != 0.0)  // A NaN of weight 0 must not spread.
                column = plus(column, times(float(TAP(r, k)), weight_y));
        }
        if (weight_x != 0.0)
            total = plus(total, times(column, weight_x));
    }
    return as_pixel(total);
#endif
}

#include "common/per_element.glsl"
