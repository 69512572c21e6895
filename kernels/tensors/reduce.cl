// Sums, products and extremes along the middle axis of a dense (outer, length, inner) array. That axis is cut into chunks,
// which each give one result, so a long one takes several rounds.
// Defines: T, the results' type; SOURCE, the source's, which may be narrower; NEUTRAL, the type in which the identity
// is passed; COMBINED, a formula in a and b.
// With SPAN and GROUP_X, `inner` is 1 and a work-group takes a chunk, SPAN elements at a time. Otherwise a work item takes one.

#include "common/group_reduce.cl"

// Multiplies magnitudes, saturating at 2^63. They are stored negated, so that 2^63 fits.
static inline long multiply_magnitudes(long a, long b)
{
    const long product = (ulong)a * (ulong)b;
    return (float)a * (float)b > 0x1.8p63f || product < 0 ? LONG_MIN : -product;
}

#define ARGUMENTS \
    global const SOURCE *restrict src, long src_offset, global T *restrict out, long out_offset, long length, long inner, \
    long chunk, NEUTRAL identity, long results

#ifdef SPAN
DEFINE_REDUCTION(combine_lanes, T, COMBINED)

kernel void reduce_rows(ARGUMENTS)
{
    local T values[GROUP_X];
    const Offset result = get_global_id(0) / GROUP_X, chunks = (length + chunk - 1) / chunk;
    const Offset first = result % chunks * (Offset)chunk;
    const int count = min((Offset)chunk, (Offset)length - first);
    src += src_offset + result / chunks * (Offset)length + first;
    T a = identity;
#pragma unroll 4
    for (int x = SPAN * get_local_id(0); x < count; x += SPAN * GROUP_X) {
        SOURCE span[SPAN];
        LOAD(SOURCE, span, src + x, SPAN, true)
        EACH(i, SPAN) {
            const T b = span[i];
            a = COMBINED;
        }
    }
    a = combine_lanes(values, a);
    if (!get_local_id(0))
        out[out_offset + result] = a;
}
#else
kernel void reduce(ARGUMENTS)
{
    const Offset item = get_global_id(0), row = item / (Offset)inner, chunks = (length + chunk - 1) / chunk;
    if (item >= results || get_global_id(1))
        return;
    const Offset first = row % chunks * (Offset)chunk;
    const int count = min((Offset)chunk, (Offset)length - first);
    src += src_offset + (row / chunks * (Offset)length + first) * (Offset)inner + item % (Offset)inner;
    T a = identity;
#pragma unroll 8
    for (int i = 0; i < count; i++) {
        const T b = src[i * (Offset)inner];
        a = COMBINED;
    }
    out[out_offset + item] = a;
}
#endif
