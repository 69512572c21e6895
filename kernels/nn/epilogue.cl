// What layers share: maps of any strides, and `activation(sum * scale + bias + residual)`. The result and the residual have their channels side by side.
// Defines: OUT_WIDE, if those two, the scale and the bias can all move in fours.

#include "common/math.cl"
#include "common/vec4.cl"

#define MAPS(qualifier, name) \
    global qualifier float *name, long name##_offset, long name##_batch_stride, long name##_channel_stride, \
    long name##_stride, long name##_step, long name##_height, long name##_width
#define PIXEL_OF(name, n, y, x) \
    ((Offset)name##_offset + (n) * (Offset)name##_batch_stride + (y) * (Offset)name##_stride + (x) * (Offset)name##_step)

#define ENDING \
    global const float *scale, long scale_offset, global const float *bias, long bias_offset, long has_residual, \
    long curve, float alpha, float beta, float low, float high

// The curves are numbered as in cpu_variants/nn/epilogue.py. A tile would otherwise hold 64 copies of them all.
static __attribute__((noinline)) float curved(float v, int curve, float alpha, float beta, float low, float high)
{
    switch (curve) {
    case 1: return bounded(v * alpha + beta, low, high);
    case 2: return leaky_relu(v, alpha);
    case 3: return hard_swish(v);
    case 4: return sigmoid(v);
    case 5: return swish(v);
    default: return gelu(v);
    }
}

static inline float4 activated(float4 v, Offset count, int curve, float alpha, float beta, float low, float high)
{
    float each[4] = {v.x, v.y, v.z, v.w};
    if (curve) {
        EACH(i, 4)
            if (i < count)
                each[i] = curved(each[i], curve, alpha, beta, low, high);
    } else {
        EACH(i, 4)
            each[i] = bounded(each[i], low, high);
    }
    return (float4)(each[0], each[1], each[2], each[3]);
}

// In a kernel that takes `residual`, `out` and ENDING, these end up to four channels from c. All that the endings of a
// work-item read should be read before any is stored, since the compiler cannot tell that the two do not overlap.
#define PER_CHANNEL(name, c, count) load_four(name + ((Offset)name##_offset + (c)), 1, count, OUT_WIDE)
#define RESIDUAL(n, c, y, x, count) \
    load_four(residual + (PIXEL_OF(residual, n, y, x) + (c)), 1, has_residual ? (count) : 0, OUT_WIDE)
#define LINEAR(sums, n, c, y, x, count) \
    (MULADD(sums, PER_CHANNEL(scale, c, count), PER_CHANNEL(bias, c, count)) + RESIDUAL(n, c, y, x, count))
#define FINISH(linear, n, c, y, x, count) \
    store_four(out + (PIXEL_OF(out, n, y, x) + (c)), activated(linear, count, curve, alpha, beta, low, high), count, OUT_WIDE)

// In a kernel that takes the divisors `width` and `height`: names the image, row and column of a pixel's number.
#define LOCATE(pixel) \
    const Offset line = QUOTIENT(pixel, width), x = (pixel) - line * (Offset)width; \
    const Offset n = QUOTIENT(line, height), y = line - n * (Offset)height
