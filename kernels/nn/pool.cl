// Depthwise convolution and pooling. A work-item makes four channels of ROWS pixels, one below another:
// axis 0 runs along the channels and then the row, axis 1 down the rows, and axis 2 is the batch. Weights lie as
// [tap][channel].
// Defines: WEIGHTED, or MEAN, or neither for the maximum; ROWS; SIZE and STRIDE of a square window without dilation, or 0.
// With those known, the compiler loads once what the rows share. OUT_WIDE holds for the source and the weights too.

#include "nn/epilogue.cl"

#define AXIS(name) \
    long name##_size, long name##_stride, long name##_dilation, long name##_before, \
    global const float *name##_factors, long name##_factors_offset

#if SIZE
#define EACH_TAP(i, axis) EACH(i, SIZE)
#define PLACE(output, i, axis) ((int)(output) * STRIDE - (int)axis##_before + (i))
#else
#define EACH_TAP(i, axis) for (int i = 0; i < (int)axis##_size; i++)
#define PLACE(output, i, axis) ((output) * (long)axis##_stride - axis##_before + (i) * axis##_dilation)
#endif

kernel void slide(MAPS(const, src), MAPS(const, residual), MAPS(, out), global const float *weights, long weights_offset,
                  AXIS(down), AXIS(across), long channels, DIVISOR(fours), ENDING)
{
    const Offset x = QUOTIENT(get_global_id(0), fours), c = 4 * ((Offset)get_global_id(0) - x * (Offset)fours);
    const Offset top = ROWS * get_global_id(1), n = get_global_id(2), count = OUT_WIDE ? 4 : (Offset)channels - c;
    if (x >= (Offset)out_width || top >= (Offset)out_height)
        return;
    src += PIXEL_OF(src, n, 0, 0) + c * (Offset)src_channel_stride;
    float4 totals[ROWS];
    EACH(r, ROWS)
        totals[r] = WEIGHTED || MEAN ? 0.0f : -INFINITY;
    EACH_TAP(i, down)
        EACH_TAP(j, across) {
#if WEIGHTED
            const Offset tap = i * (SIZE ? SIZE : (Offset)across_size) + j;
            const float4 weight = load_four(weights + ((Offset)weights_offset + tap * (Offset)channels + c), 1, count, OUT_WIDE);
#endif
            EACH(r, ROWS) {
                const long row = PLACE(top + r, i, down), column = PLACE(x, j, across);
                const bool is_inside = SIZE ? ((uint)row < (uint)src_height) & ((uint)column < (uint)src_width)
                                            : (ulong)row < src_height && (ulong)column < src_width;
                const float4 v = load_four(src + ((Offset)row * (Offset)src_stride + (Offset)column * (Offset)src_step),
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
        totals[r] = LINEAR(totals[r], n, c, y, x, count);
#elif MEAN
        totals[r] *= down_factors[down_factors_offset + y] * across_factors[across_factors_offset + x];
#endif
    }
    EACH(r, ROWS)
        if (top + r < (Offset)out_height) {
#if WEIGHTED
            FINISH(totals[r], n, c, top + r, x, count);
#else
            store_four(out + (PIXEL_OF(out, n, top + r, x) + c), totals[r], count, OUT_WIDE);
#endif
        }
}
