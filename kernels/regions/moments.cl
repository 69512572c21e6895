// An image's moments, with the operations of cpu_variants/regions/moments.py in the same order. Axis 2 is the image.
// A work-item of sum_columns takes one column, and a work-group of weigh_columns takes one moment, along axis 1.
// Defines: BAND, the rows that are summed together.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#include "common/group_reduce.cl"
#include "common/image.cl"

kernel void sum_columns(IMAGE(src), long binary, ARRAY(double, columns))
{
    const int x = get_global_id(0), n = get_global_id(2);
    if (x >= src_width || get_global_id(1))
        return;
    double total0 = 0, total1 = 0, total2 = 0, total3 = 0;
    for (int top = 0; top < src_height; top += BAND) {
        double sum0 = 0, sum1 = 0, sum2 = 0, sum3 = 0;
#pragma unroll 16
        for (int y = min(top + BAND, (int)src_height) - 1; y >= top; y--) {
            const PIXEL pixel = ROW(src, n, y)[x];
            sum3 += sum2;
            sum2 += sum1;
            sum1 += sum0;
            sum0 += binary ? pixel != 0 : pixel;
        }
        const double m2 = 2 * sum2 + sum1, m3 = 6 * (sum3 + sum2) + sum1;
        total0 += sum0;
        total1 += sum0 * top + sum1;
        total2 += (sum0 * top + 2 * sum1) * top + m2;
        total3 += ((sum0 * top + 3 * sum1) * top + 3 * m2) * top + m3;
    }
    columns += columns_offset + 4 * (n * src_width + x);
    columns[0] = total0;
    columns[1] = total1;
    columns[2] = total2;
    columns[3] = total3;
}

// All the lanes weigh columns, and the first adds them up in order.
kernel void weigh_columns(ARRAY(const double, columns), long width, ARRAY(double, moments))
{
    local double terms[MAX_GROUP];
    const int index = get_global_id(1), n = get_global_id(2);
    double total = 0;
    for (int left = 0; left < width; left += GROUP_X) {
        const int x = min(left + LANE, (int)width - 1), count = LANE ? 0 : min((int)width - left, GROUP_X);
        double weight = 1;
        for (int power = 0; power < index / 4; power++)
            weight *= x;
        terms[LANE] = columns[columns_offset + 4 * (n * width + x) + index % 4] * weight;
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 16
        for (int lane = 0; lane < count; lane++)
            total += terms[lane];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (!LANE)
        moments[moments_offset + 16L * n + index] = total;
}
