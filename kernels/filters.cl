// Filters that combine a list of taps, in the arithmetic of cpu_variants/combining.py. Follows frame.cl.
// A work-item makes one element. A separable filter goes down into `lines`, which keep their border, and then across.
//
// Defines: KIND, one of those below; RESULT, the output's type; FLOATING_RESULT, if that is float; SEPARABLE.

#define FLOAT 0
#define INTEGER 1
#define MEAN 2
#define Q15 3
#define MINIMUM 4
#define MAXIMUM 5

#if KIND == FLOAT
typedef float Total;
#else
typedef int Total;
#endif

// `places` has each tap's row and column. Outputs are `step` pixels apart in the source.
#define TAP_LIST ARRAY(const int, places), ARRAY(const Total, weights), long taps, long step
#define FINISH float offset, long bias, long divisor, long lift

static inline Total enter(PIXEL value)
{
    return KIND == Q15 ? (Total)((int)value << 7) : KIND >= MINIMUM ? (Total)to_key(value) : (Total)value;
}

static inline Total combine(Total total, Total value, Total weight, int t)
{
#if KIND >= MINIMUM
    return t == 0 ? value : KIND == MINIMUM ? min(total, value) : max(total, value);
#elif KIND == Q15
    return total + ((value * weight + 16384) >> 15);
#else
    return t == 0 ? value * weight : total + value * weight;
#endif
}

static inline RESULT leave(Total total, FINISH)
{
#if KIND >= MINIMUM
    return from_key(total);
#elif KIND == Q15
    return JOIN(convert_, RESULT, _sat)((total + 64) >> 7);
#elif KIND == MEAN
    return (int)(((uint)total + (uint)bias) / (uint)divisor) - (int)lift;
#elif KIND == INTEGER
    return JOIN(convert_, RESULT, _sat)(total + (int)bias);
#elif FLOATING_RESULT
    return total + offset;
#else
    return JOIN(convert_, RESULT, _sat_rte)(total + offset);
#endif
}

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
