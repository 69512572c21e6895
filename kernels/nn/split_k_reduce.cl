// Adds up the parts of a convolution, and ends the layer. A work-item makes four channels of a pixel.

#include "nn/epilogue.cl"

kernel void gather_parts(MAPS(const, residual), MAPS(, out), global const float *partial, long partial_offset, long parts,
                         long pixels, long channels, DIVISOR(fours), DIVISOR(width), DIVISOR(height), ENDING)
{
    const Offset item = get_global_id(0), pixel = QUOTIENT(item, fours), c = 4 * (item - pixel * (Offset)fours);
    if (pixel >= (Offset)pixels || get_global_id(1))
        return;
    const Offset count = (Offset)channels - c;
    partial += partial_offset + pixel * (Offset)channels + c;
    float4 sums = 0.0f;
#pragma unroll 4
    for (int part = 0; part < (int)parts; part++)
        sums += load_four(partial + part * (Offset)pixels * (Offset)channels, 1, OUT_WIDE ? 4 : count, OUT_WIDE);
    LOCATE(pixel);
    FINISH(LINEAR(sums, n, c, y, x, count), n, c, y, x, count);
}
