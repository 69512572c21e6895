// Depthwise convolution and pooling. Follows layer.cl. A work-item makes one element: axis 0 runs along the channels and
// then the row, axis 1 down the rows, and axis 2 is the batch.
//
// Defines: WEIGHTED, or MEAN, or neither for the maximum.

#define AXIS(name) \
    long name##_size, long name##_stride, long name##_dilation, long name##_before, \
    global const float *name##_factors, long name##_factors_offset

kernel void slide(MAPS(const, src), MAPS(const, residual), MAPS(, out), global const float *weights, long weights_offset,
                  AXIS(down), AXIS(across), long channels, ENDING)
{
    const long x = get_global_id(0) / channels, c = get_global_id(0) - x * channels;
    const long y = get_global_id(1), n = get_global_id(2);
    if (x >= out_width || y >= out_height)
        return;
    float total = WEIGHTED || MEAN ? 0.0f : -INFINITY;
    for (long i = 0, row = y * down_stride - down_before; i < down_size; i++, row += down_dilation)
        for (long j = 0, column = x * across_stride - across_before; j < across_size; j++, column += across_dilation) {
            if ((ulong)row >= src_height || (ulong)column >= src_width)
                continue;
            const float v = AT(src, n, c, row, column);
#if WEIGHTED
            total = MULADD(v, weights[weights_offset + (c * down_size + i) * across_size + j], total);
#elif MEAN
            total += v;
#else
            total = v > total || v != v ? v : total;
#endif
        }
#if WEIGHTED
    total = FINISHED(total, n, c, y, x);
#elif MEAN
    total *= down_factors[down_factors_offset + y] * across_factors[across_factors_offset + x];
#endif
    AT(out, n, c, y, x) = total;
}
