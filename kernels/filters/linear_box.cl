// The mean of a large rectangle of integers, in a time that does not depend on its size.
// box_down keeps a running sum down `strip` rows of one column of `lines`, which include the left and right border.
// In box_across a work-group takes one channel of one line, along axis 1, and subtracts pairs of its prefix sums. Those may wrap.

#include "common/group_reduce.cl"
#include "common/neighborhood.cl"
#include "filters/tap_arithmetic.cl"

#define RUN 8  // rows whose loads are all on their way before the first is added

kernel void box_down(IMAGE_OF(uint, lines), NEIGHBORHOOD, long tall, long strip)
{
    EACH_STRIP(lines, (int)strip);
    const Neighborhood window = NEIGHBORHOOD_AT(n, top, x);
    int total = 0;
    for (int y = 1 - tall; y < count; y += RUN) {
        int entering[RUN], leaving[RUN];
        EACH(k, RUN) {
            entering[k] = tap(&window, min(y + k, count - 1) + (int)tall - 1, 0, c);
            leaving[k] = tap(&window, clamp(y + k, 0, count - 1), 0, c);
        }
        EACH(k, RUN) {
            total += entering[k];
            if (y + k >= 0 && y + k < count) {
                ROW(lines, n, top + y + k)[i] = total;
                total -= leaving[k];
            }
        }
    }
}

DEFINE_SCAN(sum_of_earlier_lanes, uint, a + b)

kernel void box_across(IMAGE_OF(RESULT, dst), IMAGE_OF(uint, lines), long wide, EPILOGUE)
{
    local uint scratch[MAX_GROUP];
    const int channels = dst_channels, y = get_global_id(1) / channels, c = get_global_id(1) % channels, n = get_global_id(2);
    global uint *sums = ROW(lines, n, y) + c;
    SUM_IN_PLACE(uint, sum_of_earlier_lanes, scratch, sums, lines_width, channels);
    EACH_IN_TURNS(x, dst_width) {
        const uint total = sums[(x + wide - 1) * channels] - (x ? sums[(x - 1) * channels] : 0);
        ROW(dst, n, y)[x * channels + c] = finalize(as_int(total), offset, bias, divisor, sign_offset);
    }
}
