// Local response normalisation. A work-group of 64 takes one dense row (axis 1).

#include "common/math.glsl"

#define EACH_ELEMENT(i) for (int i = ITEM.x; i < size; i += 64)

void main()
{
    int start = ITEM.y * size;
    EACH_ELEMENT(i) {
        float total = 0.0;
        for (int k = max(i - (window - 1) / 2, 0); k < min(i + window / 2 + 1, size); k++)
            total += src(start + k) * src(start + k);
        float base = total * factor + bias;
        float exponent = beta == 0.0 ? 0.0 : beta * (base > 0.0 ? logarithm_of(base) : base - INFINITY);
        float smaller = exp_of_negative(-abs(exponent));
        set_dst(start + i, exponent < 0.0 ? src(start + i) / smaller : src(start + i) * smaller);
    }
}
