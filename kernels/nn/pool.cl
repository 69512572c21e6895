// Depthwise convolution and pooling. A work item computes four channels of ROWS pixels, one below another.
// Axis 0 runs along the channels and then the row, axis 1 over the rows, and axis 2 is the batch.
// The weights are [tap][channel].
// Defines: WEIGHTED, or MEAN, or neither for the maximum; ROWS; OUT_WIDE, which holds for the source and the weights too;
// SIZE and STRIDE of a square window without dilation, or a SIZE of 0. With those known, the compiler loads only once what
// the rows share.

#include "nn/epilogue.cl"

#define TAKE_AXIS(name) \
    TAKE(name##_size) TAKE(name##_stride) TAKE(name##_dilation) TAKE(name##_before) TAKE(name##_factors_offset)

#if SIZE
#define EACH_TAP(i, axis) EACH(i, SIZE)
#define TAP_POSITION(output, i, axis) ((int)(output) * STRIDE - (int)axis##_before + (i))
#else
#define EACH_TAP(i, axis) for (int i = 0; i < (int)axis##_size; i++)
#define TAP_POSITION(output, i, axis) ((output) * (long)axis##_stride - axis##_before + (i) * axis##_dilation)
#endif

kernel void slide(global const float *src, global const float *residual, global float *out, global const float *weights,
                  global const float *y_factors, global const float *x_factors, EPILOGUE, Packed packed)
{
    BEGIN_TAKING
    TAKE_MAP(src) TAKE_MAP(residual) TAKE_MAP(out) TAKE(weights_offset) TAKE_AXIS(y) TAKE_AXIS(x) TAKE(channels)
    TAKE_DIVISOR(vectors) TAKE_EPILOGUE
    const Offset x = QUOTIENT(get_global_id(0), vectors), c = 4 * ((Offset)get_global_id(0) - x * (Offset)vectors);
    const Offset top = ROWS * get_global_id(1), n = get_global_id(2), count = OUT_WIDE ? 4 : (Offset)channels - c;
    if (x >= (Offset)out_width || top >= (Offset)out_height)
        return;
    src += PIXEL_OFFSET(src, n, 0, 0) + c * (Offset)src_channel_stride;
    float4 totals[ROWS];
    EACH(r, ROWS)
        totals[r] = WEIGHTED || MEAN ? 0.0f : -INFINITY;
    EACH_TAP(i, y)
        EACH_TAP(j, x) {
#if WEIGHTED
            const Offset tap = i * (SIZE ? SIZE : (Offset)x_size) + j;
            const float4 weight = load_vec4(weights + ((Offset)weights_offset + tap * (Offset)channels + c), 1, count, OUT_WIDE);
#endif
            EACH(r, ROWS) {
                const long row = TAP_POSITION(top + r, i, y), column = TAP_POSITION(x, j, x);
                const bool is_inside = SIZE ? ((uint)row < (uint)src_height) & ((uint)column < (uint)src_width)
                                            : (ulong)row < src_height && (ulong)column < src_width;
                const float4 v = load_vec4(src + ((Offset)row * (Offset)src_y_stride + (Offset)column * (Offset)src_x_stride),
                                           src_channel_stride, is_inside ? count : 0, OUT_WIDE);
#if WEIGHTED
                totals[r] = MULADD(v, weight, totals[r]);
#elif MEAN
                totals[r] += v;
#else
                totals[r] = is_inside ? select(totals[r], v, v > totals[r] || v != v) : totals[r];
#endif
            }
        }
    EACH(r, ROWS) {
        const Offset y = min(top + r, (Offset)out_height - 1);
#if WEIGHTED
        totals[r] = APPLY_AFFINE(totals[r], n, c, y, x, count);
#elif MEAN
        totals[r] *= y_factors[y_factors_offset + y] * x_factors[x_factors_offset + x];
#endif
    }
    EACH(r, ROWS)
        if (top + r < (Offset)out_height) {
#if WEIGHTED
            ACTIVATE_AND_STORE(totals[r], n, c, top + r, x, count);
#else
            store_vec4(out + (PIXEL_OFFSET(out, n, top + r, x) + c), totals[r], count, OUT_WIDE);
#endif
        }
}
