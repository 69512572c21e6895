// Tap filters of any size. A work-item computes one element.
// A separable filter runs vertically into `lines`, which include the left and right border, and then horizontally.
// Defines: SEPARABLE.

#include "common/neighborhood.cl"
#include "filters/tap_arithmetic.cl"

// `positions` holds each tap's row and column in the window. Outputs are `step` source pixels apart.
#define TAP_LIST ARRAY(const int, positions), ARRAY(const Total, weights), long taps, long step

static inline Total combine_taps(const Neighborhood *window, int c, global const int *positions,
                                 global const Total *weights, int taps)
{
    Total total = 0;
    for (int t = 0; t < taps; t++)
        total = combine(total, convert(tap(window, positions[2 * t], positions[2 * t + 1], c)), weights[t], t);
    return total;
}

#if !SEPARABLE
kernel void filter(IMAGE_OF(RESULT, dst), TAP_LIST, NEIGHBORHOOD, EPILOGUE)
{
    EACH_ELEMENT(dst);
    const Neighborhood window = NEIGHBORHOOD_AT(n, y * step, x * step);
    const Total total = combine_taps(&window, c, positions + positions_offset, weights + weights_offset, taps);
    ROW(dst, n, y)[i] = finalize(total, offset, bias, divisor, sign_offset);
}
#else
kernel void filter_down(IMAGE_OF(Total, lines), TAP_LIST, NEIGHBORHOOD)
{
    EACH_ELEMENT(lines);
    const Neighborhood window = NEIGHBORHOOD_AT(n, y * step, x);
    ROW(lines, n, y)[i] = combine_taps(&window, c, positions + positions_offset, weights + weights_offset, taps);
}

kernel void filter_across(IMAGE_OF(RESULT, dst), TAP_LIST, IMAGE_OF(const Total, lines), EPILOGUE)
{
    EACH_ELEMENT(dst);
    OPEN(positions), OPEN(weights);
    global const Total *first = ROW(lines, n, y) + x * step * channels + c;
    Total total = 0;
    for (int t = 0; t < taps; t++)
        total = combine(total, first[positions[2 * t + 1] * channels], weights[t], t);
    ROW(dst, n, y)[i] = finalize(total, offset, bias, divisor, sign_offset);
}
#endif
