// Selects the strongest peaks of a response that are a minimum distance apart, in three kernels. Axis 2 is the image.
// A peak is one long, encoded as in cpu_variants/features/select_corners.py. Each image has space for `max_peaks`.

#include "common/bitonic_sort.cl"
#include "common/greedy.cl"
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

// One work-group sorts each image's peaks in descending order.
kernel void sort_peaks(PEAKS)
{
    const int n = get_global_id(2), count = peak_counts[peak_counts_offset + n];
    peaks += peaks_offset + n * max_peaks;
#define ORDER(i, j) if (peaks[i] < peaks[j]) SWAP(long, peaks[i], peaks[j])
    BITONIC_SORT(count, ORDER, CLK_GLOBAL_MEM_FENCE)
}

#define IS_NEAR(other_x, other_y) \
    ((long)((other_x) - x) * ((other_x) - x) + (long)((other_y) - y) * ((other_y) - y) < min_distance_squared)

// One work-group for each image greedily keeps the peaks that are far enough from those already kept, a peak for each lane
// at a time. Each grid cell has a linked list of them, in `heads` and `previous`. `heads` must start at -1.
kernel void choose_peaks(PEAKS, long width, long min_distance_squared, long cell_size, long columns, long rows,
                         ARRAY(int, heads), ARRAY(int, previous), ARRAY(float, points), ARRAY(float, values),
                         ARRAY(int, counts), long capacity)
{
    local int xs[MAX_GROUP], ys[MAX_GROUP];
    local Verdicts verdicts;
    const int n = get_global_id(2), total = peak_counts[peak_counts_offset + n];
    peaks += peaks_offset + n * max_peaks;
    heads += heads_offset + n * rows * columns;
    previous += previous_offset + n * capacity;
    points += points_offset + 2 * n * capacity;
    values += values_offset + n * capacity;
    int count = 0, first = 0;
    do {
        bool is_clear = first + LANE < total;
        const long peak = is_clear ? peaks[first + LANE] : INT_MAX;
        const int index = INT_MAX - (peak & INT_MAX), y = ys[LANE] = index / (int)width, x = xs[LANE] = index % (int)width;
        const int cell_row = y / (int)cell_size, cell_column = x / (int)cell_size;
        for (int row = max(cell_row - 1, 0); row < min(cell_row + 2, (int)rows); row++)
            for (int column = max(cell_column - 1, 0); column < min(cell_column + 2, (int)columns); column++)
                for (int other = heads[row * columns + column]; other >= 0 && is_clear; other = previous[other])
                    is_clear = !IS_NEAR((int)points[2 * other], (int)points[2 * other + 1]);
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        FIND_CONFLICTS(is_clear, other, IS_NEAR(xs[other], ys[other]))
        int added;
        const int rank = keep_greedily(&verdicts, is_clear, conflicts, &added), slot = count + rank;
        if (rank >= 0 && slot < capacity) {
            previous[slot] = atomic_xchg(heads + cell_row * columns + cell_column, slot);
            points[2 * slot] = x;
            points[2 * slot + 1] = y;
            values[slot] = as_float((int)(peak >> 32));
        }
        count += added;
        barrier(CLK_GLOBAL_MEM_FENCE);
    } while (((first += GROUP_X) < total) & (count < capacity));
    if (!LANE)
        counts[counts_offset + n] = min((long)count, capacity);
}
