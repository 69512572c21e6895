// Histograms of oriented gradients, in the layout and by the steps of cpu_variants/features/hog.py.
// A work-item makes one cell, one block, or one window's score.

#include "common/exact_math.cl"
#include "common/neighborhood.cl"

kernel void hog_cells(IMAGE_OF(int, dst), FRAME, long side, ARRAY(const float, boundaries))
{
    EACH_PIXEL(dst);
    OPEN(boundaries);
    const Frame frame = FRAME_AT(n, y * side, x * side);
    global int *sums = ROW(dst, n, y) + x;
    for (int k = 0; k < dst_channels; k++)
        sums[k * dst_width] = 0;
    for (int r = 0; r < side; r++)
        for (int c = 0; c < side; c++) {
            const float dx = tap(&frame, r + 1, c + 2, 0) - tap(&frame, r + 1, c, 0);
            const float dy = tap(&frame, r + 2, c + 1, 0) - tap(&frame, r, c + 1, 0);
            const float across = dy > 0.0f ? dx : dy < 0.0f ? -dx : 1.0f;
            int place = 0;
            for (int k = 1; k < dst_channels; k++)
                place += fabs(dy) * boundaries[2 * k] >= across * boundaries[2 * k + 1];
            sums[place * dst_width] += convert_int_rte(exact_sqrt(dx * dx + dy * dy) * 4096.0f);
        }
}

kernel void hog_blocks(IMAGE_OF(const int, cells), IMAGE_OF(float, dst), long block, float scale, float clip, float least)
{
    EACH_PIXEL(dst);
    global float *values = ROW(dst, n, y) + x;
    const int bins = cells_channels, features = dst_channels;
    float total = least;
    for (int f = 0; f < features; f++) {
        const int cell = f / bins, sum = ROW(cells, n, y + cell / block)[f % bins * cells_width + x + cell % block];
        const float value = values[f * dst_width] = convert_float_rte(sum) * scale;
        total += value * value;
    }
    float factor = exact_divide(1.0f, exact_sqrt(total));
    total = least;
    for (int f = 0; f < features; f++) {
        const float value = values[f * dst_width] = fmin(values[f * dst_width] * factor, clip);
        total += value * value;
    }
    factor = exact_divide(1.0f, exact_sqrt(total));
    for (int f = 0; f < features; f++)
        values[f * dst_width] *= factor;
}

kernel void hog_windows(IMAGE_OF(const float, blocks), IMAGE_OF(float, dst), ARRAY(const float, weights), long tall,
                        long wide, float bias)
{
    EACH_PIXEL(dst);
    OPEN(weights);
    float total = bias;
    for (int r = 0; r < tall; r++)
        for (int c = 0; c < wide; c++)
            for (int f = 0; f < blocks_channels; f++)
                total += ROW(blocks, n, y + r)[f * blocks_width + x + c] * *weights++;
    ROW(dst, n, y)[x] = total;
}
