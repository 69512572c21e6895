// Histograms of oriented gradients, with the arithmetic of cpu_variants/features/hog.py.
// Cells and blocks are laid out as [image, row, feature, column]. A work-item computes one cell, one block, or one
// window's score.

#include "common/exact_math.cl"
#include "common/neighborhood.cl"

kernel void hog_cells(IMAGE_OF(int, dst), NEIGHBORHOOD, long cell_size, ARRAY(const float, boundaries))
{
    EACH_PIXEL(dst);
    OPEN(boundaries);
    const Neighborhood window = NEIGHBORHOOD_AT(n, y * cell_size, x * cell_size);
    global int *sums = ROW(dst, n, y) + x;
    for (int k = 0; k < dst_channels; k++)
        sums[k * dst_width] = 0;
    for (int r = 0; r < cell_size; r++)
        for (int c = 0; c < cell_size; c++) {
            const float dx = tap(&window, r + 1, c + 2, 0) - tap(&window, r + 1, c, 0);
            const float dy = tap(&window, r + 2, c + 1, 0) - tap(&window, r, c + 1, 0);
            const float folded_dx = dy > 0.0f ? dx : dy < 0.0f ? -dx : 1.0f;
            int bin = 0;
            for (int k = 1; k < dst_channels; k++)
                bin += fabs(dy) * boundaries[2 * k] >= folded_dx * boundaries[2 * k + 1];
            sums[bin * dst_width] += convert_int_rte(exact_sqrt(dx * dx + dy * dy) * 4096.0f);
        }
}

kernel void hog_blocks(IMAGE_OF(const int, cells), IMAGE_OF(float, dst), long block, float scale, float clip,
                       float epsilon)
{
    EACH_PIXEL(dst);
    global float *values = ROW(dst, n, y) + x;
    const int bins = cells_channels, features = dst_channels;
    float total = epsilon;
    for (int f = 0; f < features; f++) {
        const int cell = f / bins, sum = ROW(cells, n, y + cell / block)[f % bins * cells_width + x + cell % block];
        const float value = values[f * dst_width] = convert_float_rte(sum) * scale;
        total += value * value;
    }
    float factor = exact_divide(1.0f, exact_sqrt(total));
    total = epsilon;
    for (int f = 0; f < features; f++) {
        const float value = values[f * dst_width] = fmin(values[f * dst_width] * factor, clip);
        total += value * value;
    }
    factor = exact_divide(1.0f, exact_sqrt(total));
    for (int f = 0; f < features; f++)
        values[f * dst_width] *= factor;
}

kernel void hog_windows(IMAGE_OF(const float, blocks), IMAGE_OF(float, dst), ARRAY(const float, weights),
                        long window_height, long window_width, float bias)
{
    EACH_PIXEL(dst);
    OPEN(weights);
    float total = bias;
    for (int r = 0; r < window_height; r++)
        for (int c = 0; c < window_width; c++)
            for (int f = 0; f < blocks_channels; f++)
                total += ROW(blocks, n, y + r)[f * blocks_width + x + c] * *weights++;
    ROW(dst, n, y)[x] = total;
}
