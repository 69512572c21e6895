// Selects the strongest peaks of a response that are a minimum distance apart, in three kernels. Axis 2 is the image.
// A peak is one long, encoded as in cpu_variants/features/select_corners.py. Each image has space for `max_peaks`.

#include "common/image.cl"

#define PEAKS ARRAY(long, peaks), ARRAY(int, peak_counts), long max_peaks

// A work-item tests one pixel. Peaks are appended in any order.
kernel void find_peaks(IMAGE_OF(const float, response), IMAGE_OF(const uchar, mask), ARRAY(const float, maxima),
                       float quality, float threshold, PEAKS)
{
    EACH_PIXEL(response);
    const float value = ROW(response, n, y)[x];
    bool peak = value > fmax(maxima[maxima_offset + n] * quality, threshold);
    peak &= x && y && x < response_width - 1 && y < response_height - 1;
    for (int k = 0; peak && k < 4; k++) {
        const int dy = k / 3 - 1, dx = k % 3 - 1;
        peak = value >= ROW(response, n, y + dy)[x + dx] && value > ROW(response, n, y - dy)[x - dx];
    }
    if (peak && (!mask_width || ROW(mask, n, y)[x]))
        peaks[peaks_offset + n * max_peaks + atomic_inc(peak_counts + peak_counts_offset + n)] =
            (long)as_int(value) << 32 | (INT_MAX - (y * response_width + x));
}

// One work-group sorts each image's peaks in descending order. Every comparison in this bitonic network points the same
// way, so those that reach past the end can be skipped.
kernel void sort_peaks(PEAKS)
{
    const int n = get_global_id(2), count = peak_counts[peak_counts_offset + n];
    peaks += peaks_offset + n * max_peaks;
    for (int run = 1; run < count; run *= 2)
        for (int gap = run; gap; gap /= 2) {
            for (int i = get_local_id(0); i < count; i += get_local_size(0)) {
                const int other = i ^ (gap == run ? 2 * run - 1 : gap);
                if (i < other && other < count && peaks[i] < peaks[other]) {
                    const long lesser = peaks[i];
                    peaks[i] = peaks[other];
                    peaks[other] = lesser;
                }
            }
            barrier(CLK_GLOBAL_MEM_FENCE);
        }
}

// One work-item for each image greedily keeps the peaks that are far enough from those already kept. Each grid cell has
// a linked list of them, in `heads` and `previous`. `heads` must start at -1.
kernel void choose_peaks(PEAKS, long width, long min_distance_squared, long cell_size, long columns, long rows,
                         ARRAY(int, heads), ARRAY(int, previous), ARRAY(float, points), ARRAY(float, values),
                         ARRAY(int, counts), long capacity)
{
    const int n = get_global_id(2);
    if (get_global_id(0) || get_global_id(1))
        return;
    peaks += peaks_offset + n * max_peaks;
    heads += heads_offset + n * rows * columns;
    previous += previous_offset + n * capacity;
    points += points_offset + 2 * n * capacity;
    values += values_offset + n * capacity;
    int count = 0;
    for (int i = 0; i < peak_counts[peak_counts_offset + n] && count < capacity; i++) {
        const int index = INT_MAX - (peaks[i] & INT_MAX), y = index / (int)width, x = index % (int)width;
        const int cell_row = y / (int)cell_size, cell_column = x / (int)cell_size;
        bool crowded = false;
        for (int row = max(cell_row - 1, 0); row < min(cell_row + 2, (int)rows); row++)
            for (int column = max(cell_column - 1, 0); column < min(cell_column + 2, (int)columns); column++)
                for (int other = heads[row * columns + column]; other >= 0 && !crowded; other = previous[other]) {
                    const long dx = (int)points[2 * other] - x, dy = (int)points[2 * other + 1] - y;
                    crowded = dx * dx + dy * dy < min_distance_squared;
                }
        if (crowded)
            continue;
        previous[count] = heads[cell_row * columns + cell_column];
        heads[cell_row * columns + cell_column] = count;
        points[2 * count] = x;
        points[2 * count + 1] = y;
        values[count++] = as_float((int)(peaks[i] >> 32));
    }
    counts[counts_offset + n] = count;
}
