// Sums the split-K partial results of a convolution, and applies the epilogue. They are [split][pixel][channel].
// A work item computes four channels of one pixel.

#include "nn/epilogue.cl"

kernel void gather_parts(FEATURE_MAP(const, residual), FEATURE_MAP(, out), global const float *partial, long partial_offset,
                         long k_splits, long pixels, long channels, DIVISOR(vectors),
                         DIVISOR(width), DIVISOR(height), EPILOGUE)
{
    const Offset item = get_global_id(0), pixel = QUOTIENT(item, vectors), c = 4 * (item - pixel * (Offset)vectors);
    if (pixel >= (Offset)pixels || get_global_id(1))
        return;
    const Offset count = (Offset)channels - c;
    partial += partial_offset + pixel * (Offset)channels + c;
    float4 sums = 0.0f;
#pragma unroll 4
    for (int split = 0; split < (int)k_splits; split++)
        sums += load_vec4(partial + split * (Offset)pixels * (Offset)channels, 1, OUT_WIDE ? 4 : count, OUT_WIDE);
    SPLIT_PIXEL(pixel);
    ACTIVATE_AND_STORE(APPLY_AFFINE(sums, n, c, y, x, count), n, c, y, x, count);
}
