// Filters that combine a list of taps, of any size. A work-item makes one element.
// A separable filter goes down into `lines`, which keep their border, and then across.
// Defines: SEPARABLE.

#include "common/neighborhood.cl"
#include "filters/tap_arithmetic.cl"

// `places` has each tap's row and column. Outputs are `step` pixels apart in the source.
#define TAP_LIST ARRAY(const int, places), ARRAY(const Total, weights), long taps, long step

static inline Total combined(const Frame *frame, int c, global const int *places, global const Total *weights, int taps)
{
    Total total = 0;
    for (int t = 0; t < taps; t++)
        total = combine(total, enter(tap(frame, places[2 * t], places[2 * t + 1], c)), weights[t], t);
    return total;
}

#if !SEPARABLE
kernel void filter(IMAGE_OF(RESULT, dst), TAP_LIST, FRAME, FINISH)
{
    EACH_ELEMENT(dst);
    const Frame frame = FRAME_AT(n, y * step, x * step);
    const Total total = combined(&frame, c, places + places_offset, weights + weights_offset, taps);
    ROW(dst, n, y)[i] = leave(total, offset, bias, divisor, lift);
}
#else
kernel void filter_down(IMAGE_OF(Total, lines), TAP_LIST, FRAME)
{
    EACH_ELEMENT(lines);
    const Frame frame = FRAME_AT(n, y * step, x);
    ROW(lines, n, y)[i] = combined(&frame, c, places + places_offset, weights + weights_offset, taps);
}

kernel void filter_across(IMAGE_OF(RESULT, dst), TAP_LIST, IMAGE_OF(const Total, lines), FINISH)
{
    EACH_ELEMENT(dst);
    OPEN(places), OPEN(weights);
    global const Total *first = ROW(lines, n, y) + x * step * channels + c;
    Total total = 0;
    for (int t = 0; t < taps; t++)
        total = combine(total, first[places[2 * t + 1] * channels], weights[t], t);
    ROW(dst, n, y)[i] = leave(total, offset, bias, divisor, lift);
}
#endif
