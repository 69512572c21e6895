// Softmax. A work-group of 64 takes one dense row (axis 1).

#include "common/math.glsl"

#define ALONG(i) for (int i = ITEM.x; i < size; i += 64)

shared float tops[64];
shared vec2 totals[64];

void main()
{
    int start = ITEM.y * size;
    float top = -INFINITY;
    ALONG(i)
        top = do_maximum(top, src(start + i));
    tops[ITEM.x] = top;
    memoryBarrierShared();
    barrier();
    for (int i = 0; i < 64; i++)
        top = do_maximum(top, tops[i]);

    // The greatest element's 1 stays out of the sum, which would otherwise swallow a small remainder.
    vec2 total = vec2(0.0);
    ALONG(i) {
        float lowered = rounded(src(start + i) - top);
        total += !is_nan(lowered) && lowered == 0.0 ? vec2(0.0, 1.0) : vec2(exp_of_negative(lowered), 0.0);
    }
    totals[ITEM.x] = total;
    memoryBarrierShared();
    barrier();
    total = vec2(0.0);
    for (int i = 0; i < 64; i++)
        total += totals[i];
    float rest = rounded(total.x + rounded(total.y - 1.0));
    float taken = rest < 1.0 ? log_one_plus(rest) : logarithm_of(1.0 + rest);
    ALONG(i) {
        float lowered = rounded(src(start + i) - top);
        set_dst(start + i, logarithm != 0 ? lowered - taken : exp_of_negative(lowered) / (1.0 + rest));
    }
}
