// Multiplies a few float32 rows by weights of 4 or 8 bits, with the layout of cpu_variants/quantization/block_gemm.py.
// A work-item makes one result. Axis 0 runs over the outputs, and axis 1 over the rows.
//
// Defines: PLANES, 2 for 4 bits and 1 for 8; ZERO_POINT, the zero points' type.

kernel void block_gemm(global const float *src, long src_offset, long rows, global const uchar *weights, long weights_offset,
                       global const float *scales, long scales_offset, global const ZERO_POINT *zero_points,
                       long zero_points_offset, long zero_point_step, long blocks, long block_bytes, global float *out,
                       long out_offset, long outputs)
{
    const long output = get_global_id(0), row = get_global_id(1), row_bytes = blocks * block_bytes;
    if (output >= outputs || row >= rows)
        return;
    src += src_offset + row * PLANES * row_bytes;
    weights += weights_offset + output * row_bytes;
    float total = 0.0f;
    for (long block = output * blocks; block < (output + 1) * blocks; block++) {
        const float zero_point = zero_points[zero_points_offset + block * zero_point_step];
        float part = 0.0f;
        for (int start = 0; start < (int)block_bytes; start += 8, src += 8, weights += 8)
            EACH(i, 8) {
                const int stored = weights[i];
                part += ((PLANES == 2 ? stored & 15 : stored) - zero_point) * src[i];
                if (PLANES == 2)
                    part += ((stored >> 4) - zero_point) * src[row_bytes + i];
            }
        total += part * scales[scales_offset + block];
    }
    out[out_offset + row * outputs + output] = total;
}
