// Softmax. A work-group of 64 takes one dense row (axis 1).

#include "common/math.glsl"

#define EACH_ELEMENT(i) for (int i = ITEM.x; i < size; i += 64)

shared float maxima[64];
shared vec2 totals[64];

void main()
{
    int start = ITEM.y * size;
    float row_max = -INFINITY;
    EACH_ELEMENT(i)
        row_max = do_maximum(row_max, src(start + i));
    maxima[ITEM.x] = row_max;
    memoryBarrierShared();
    barrier();
    for (int i = 0; i < 64; i++)
        row_max = do_maximum(row_max, maxima[i]);

    // The maximum's own 1 stays out of the sum, where it would swallow a small remainder.
    vec2 total = vec2(0.0);
    EACH_ELEMENT(i) {
        float shifted = rounded(src(start + i) - row_max);
        total += !is_nan(shifted) && shifted == 0.0 ? vec2(0.0, 1.0) : vec2(exp_of_negative(shifted), 0.0);
    }
    totals[ITEM.x] = total;
    memoryBarrierShared();
    barrier();
    total = vec2(0.0);
    for (int i = 0; i < 64; i++)
        total += totals[i];
    float rest = rounded(total.x + rounded(total.y - 1.0));
    float log_sum = rest < 1.0 ? log_one_plus(rest) : logarithm_of(1.0 + rest);
    EACH_ELEMENT(i) {
        float shifted = rounded(src(start + i) - row_max);
        set_dst(start + i, is_log != 0 ? shifted - log_sum : exp_of_negative(shifted) / (1.0 + rest));
    }
}
