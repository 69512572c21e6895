// Multiplies each pixel's channels by a matrix, in the order of cpu_variants/color/transform.py.

#include "color/per_pixel.cl"

#define MATRIX_ROW(name) float name##0, float name##1, float name##2, float name##3, float name##_offset
#define WEIGH(name) weigh(pixel, name##0, name##1, name##2, name##3, name##_offset)

static inline float weigh(float4 pixel, float w0, float w1, float w2, float w3, float offset)
{
    float total = pixel.x * w0;
    total = CHANNELS > 1 ? total + pixel.y * w1 : total;
    total = CHANNELS > 2 ? total + pixel.z * w2 : total;
    total = CHANNELS > 3 ? total + pixel.w * w3 : total;
    return total + offset;
}

kernel void transform(PER_PIXEL, MATRIX_ROW(a), MATRIX_ROW(b), MATRIX_ROW(c), MATRIX_ROW(d))
{
    MAP_PIXELS((float4)(WEIGH(a), WEIGH(b), WEIGH(c), WEIGH(d)))
}
