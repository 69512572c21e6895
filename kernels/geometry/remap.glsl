// Samples an image at coordinates from two maps, in the steps of geometry/sampler.cl.
// Images are (N, H, W, C) and maps (N, H, W). `result_at` makes one element.
//
// Defines:
//   TAPS  the taps along each axis

#include "common/image.glsl"

#define FAR 1073741824.0
#define LEAD ((TAPS - 1) / 2)

const int CONSTANT = 0, REPLICATE = 1, REFLECT = 2, WRAP = 4;

// Returns the index that stands in for i, or -1 for the constant.
int fold(int i, int size)
{
    if (i >= 0 && i < size)
        return i;
    if (border == CONSTANT)
        return -1;
    if (border == REPLICATE || size == 1)
        return i < 0 ? 0 : size - 1;
    int period = border == WRAP ? size : border == REFLECT ? 2 * size : 2 * size - 2;
    i = i < 0 ? period - 1 - (-1 - i) % period : i % period;  // GLSL leaves % undefined for negatives.
    return i < size ? i : period - i - int(border == REFLECT);
}

// Returns the first tap. With FIXED_POINT, the fraction counts 1/32768.
int split(float x, out float fraction)
{
    x = is_nan(x) ? -FAR : clamp(x, -FAR, FAR);
    int whole = int(x);
    float rest = plus(x, -rounded(float(whole)));
#if TAPS == 1
    fraction = 0.0;
    return int(roundEven(x));
#elif FIXED_POINT
    int position = int(rest * 32768.0);
    fraction = float(position & 32767);
    return whole + (position >> 15);
#else
    bool steps_back = plus(rest, 1.0) < 1.0;
    fraction = steps_back ? plus(rest, 1.0) : max(rest, 0.0);
    return whole - int(steps_back) - LEAD;
#endif
}

#if TAPS > 1 && !FIXED_POINT
// Keys' kernel with a = -0.75, for the two inner and the two outer taps.
float near_weight(float t) { return plus(times(times(plus(times(t, 1.25), -2.25), t), t), 1.0); }
float far_weight(float t, float s) { return times(times(times(t, s), s), -0.75); }

float blend(float p[TAPS], float t)
{
    if (t == 0.0)
        return p[LEAD];
#if TAPS == 2
    return plus(p[0], times(plus(p[1], -p[0]), t));
#else
    float s = plus(1.0, -t), sum = plus(times(p[0], far_weight(t, s)), times(p[1], near_weight(t)));
    return plus(plus(sum, times(p[2], near_weight(s))), times(p[3], far_weight(s, t)));
#endif
}
#endif

RESULT result_at(int element, out int offset)
{
    ivec4 p = position_of(element, dst_shape), in_maps = ivec4(0, p.xyz);
    float tx, ty;
    int left = split(map_x(sum_of(in_maps * map_x_strides)), tx);
    int top = split(map_y(sum_of(in_maps * map_y_strides)), ty);
    int rows[TAPS], columns[TAPS], last_row = -1, last_column = -1;
    for (int i = 0; i < TAPS; i++) {
        rows[i] = fold(top + i, src_shape.y), columns[i] = fold(left + i, src_shape.z);
        last_row = max(last_row, rows[i]), last_column = max(last_column, columns[i]);
    }
    offset = element;
    if ((last_row | last_column) < 0)
        return border_value(p.w);
#define TAP(r, k) tap(p.x, rows[r], columns[k], p.w)
#if TAPS == 1
    return TAP(0, 0);
#elif FIXED_POINT
    return fixed_bilinear(TAP(0, 0), TAP(0, 1), TAP(1, 0), TAP(1, 1), int(tx), int(ty));
#else
    float lines[TAPS], line[TAPS];
    for (int r = 0; r < TAPS; r++) {
        for (int k = 0; k < TAPS; k++)
            line[k] = float(TAP(r, k));
        lines[r] = blend(line, tx);
    }
    return as_pixel(blend(lines, ty));
#endif
}

#include "common/per_element.glsl"
