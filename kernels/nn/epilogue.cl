// Feature maps of any strides, and the epilogue `activation(sum * scale + bias + residual)`.
// The channels of the output and of the residual are contiguous.
// Defines: OUT_WIDE, if those two, the scale and the bias can all move as aligned float4s.

#include "common/math.cl"
#include "common/packed.cl"
#include "common/vec4.cl"

#define MAP_NUMBERS(DECLARE, name) \
    DECLARE(name##_offset) DECLARE(name##_batch_stride) DECLARE(name##_channel_stride) DECLARE(name##_y_stride) \
    DECLARE(name##_x_stride) DECLARE(name##_height) DECLARE(name##_width)
#define AS_PARAMETER(name) , long name
#define FEATURE_MAP(qualifier, name) global qualifier float *name MAP_NUMBERS(AS_PARAMETER, name)
#define TAKE_MAP(name) MAP_NUMBERS(TAKE, name)
#define PIXEL_OFFSET(name, n, y, x) \
    ((Offset)name##_offset + (n) * (Offset)name##_batch_stride + (y) * (Offset)name##_y_stride \
     + (x) * (Offset)name##_x_stride)

// A kernel with an epilogue takes its numbers packed.
#define EPILOGUE global const float *scale, global const float *bias
#define TAKE_EPILOGUE \
    TAKE(scale_offset) TAKE(bias_offset) TAKE(has_residual) TAKE(activation) \
    TAKE_FLOAT(alpha) TAKE_FLOAT(beta) TAKE_FLOAT(low) TAKE_FLOAT(high)

// Activations are numbered as in cpu_variants/nn/epilogue.py. If this were inlined, a tile would hold 64 copies of it.
static __attribute__((noinline)) float activate_scalar(float v, int activation, float alpha, float beta, float low, float high)
{
    switch (activation) {
    case 1: return bounded(v * alpha + beta, low, high);
    case 2: return leaky_relu(v, alpha);
    case 3: return hard_swish(v);
    case 4: return sigmoid(v);
    case 5: return swish(v);
    default: return gelu(v);
    }
}

static inline float4 activate(float4 v, Offset count, int activation, float alpha, float beta, float low, float high)
{
    float lanes[4] = {v.x, v.y, v.z, v.w};
    if (activation) {
        EACH(i, 4)
            if (i < count)
                lanes[i] = activate_scalar(lanes[i], activation, alpha, beta, low, high);
    } else {
        EACH(i, 4)
            lanes[i] = bounded(lanes[i], low, high);
    }
    return (float4)(lanes[0], lanes[1], lanes[2], lanes[3]);
}

// In a kernel that takes `residual`, `out` and EPILOGUE, these apply the epilogue to `count` channels from c, up to four.
// A work item should finish every APPLY_AFFINE before its first store, since the compiler cannot tell that they do not overlap.
#define PER_CHANNEL(name, c, count) load_vec4(name + ((Offset)name##_offset + (c)), 1, count, OUT_WIDE)
#define RESIDUAL(n, c, y, x, count) \
    load_vec4(residual + (PIXEL_OFFSET(residual, n, y, x) + (c)), 1, has_residual ? (count) : 0, OUT_WIDE)
#define APPLY_AFFINE(sums, n, c, y, x, count) \
    (MULADD(sums, PER_CHANNEL(scale, c, count), PER_CHANNEL(bias, c, count)) + RESIDUAL(n, c, y, x, count))
#define ACTIVATE_AND_STORE(linear, n, c, y, x, count) \
    store_vec4(out + (PIXEL_OFFSET(out, n, y, x) + (c)), activate(linear, count, activation, alpha, beta, low, high), count, OUT_WIDE)

// In a kernel that takes the divisors `width` and `height`: declares n, y and x, the coordinates of a pixel's number.
#define SPLIT_PIXEL(pixel) \
    const Offset line = QUOTIENT(pixel, width), x = (pixel) - line * (Offset)width; \
    const Offset n = QUOTIENT(line, height), y = line - n * (Offset)height
