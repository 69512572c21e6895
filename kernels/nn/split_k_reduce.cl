// Sums the split-K partial results of a convolution, and applies the epilogue. They are [split][pixel][channel].
// A work item computes four channels of one pixel.

#include "nn/epilogue.cl"

kernel void gather_parts(global const float *residual, global float *out, global const float *partial, EPILOGUE, Packed packed)
{
    BEGIN_TAKING
    TAKE_MAP(residual) TAKE_MAP(out) TAKE(partial_offset) TAKE(k_splits) TAKE(pixels) TAKE(channels)
    TAKE_DIVISOR(vectors) TAKE_DIVISOR(width) TAKE_DIVISOR(height) TAKE_EPILOGUE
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
