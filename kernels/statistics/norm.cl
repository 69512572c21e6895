// Norms and counts, as the two-pass reduction that reduction.cl describes, of images that are viewed as one channel.
// A part's result is an exact total, except that for "l1" and "l2" of floats it is the part's own norm. To count floats
// or find the greatest, their sizes are taken as integers, among which NaN is the highest.
// Defines: MEASURE, one of those below; DIFFERENCE, whether `other` is subtracted.

#include "common/exact_math.cl"
#include "statistics/reduction.cl"

#define COUNT 0
#define MAX 1
#define L1 2
#define L2 3

#define LOAD_BOTH \
    LOAD_RUN; \
    PIXEL others[RUN]; \
    if (DIFFERENCE) \
        EACH_SPAN(k) { \
            LOAD(PIXEL, others + k, other + (other_offset + plane * pixels + CLAMPED(k)), SPAN, true) \
        }
#define SIGNED(k) (!counted[k] ? 0 : DIFFERENCE ? values[k] - others[k] : values[k])

#if FLOATING && MEASURE >= L1
// Declares the `norm` of all the group's entries. Their sizes are scaled first, so that squares stay within range.
#define FIND_NORM(EACH_ENTRY, size) \
    local float scratch[MAX_GROUP]; \
    float peak = 0.0f, total = 0.0f, error = 0.0f; \
    EACH_ENTRY \
        peak = fmax(peak, size); \
    const float scale = MEASURE == L2 ? scale_for(group_max_float(scratch, peak)) : 1.0f; \
    EACH_ENTRY \
        kahan_add(&total, &error, MEASURE == L2 ? (size * scale) * (size * scale) : size); \
    total = group_sum_float(scratch, total); \
    const float norm = MEASURE == L2 ? sqrt(total) / scale : total

kernel void totals(PARTS, ARRAY(float, results), ARRAY(const PIXEL, other))
{
    LOAD_BOTH;
    EACH(k, RUN)
        values[k] = fabs(SIGNED(k));
    FIND_NORM(EACH(k, RUN), values[k]);
    if (!LANE)
        results[results_offset + plane * parts + part] = norm;
}

kernel void merge(ARRAY(const float, results), long width, long parts, ARRAY(float, norms))
{
    results += results_offset + get_global_id(2) * parts;
    FIND_NORM(EACH_IN_TURNS(part, parts), results[part]);
    if (!LANE)
        norms[norms_offset + get_global_id(2)] = norm;
}
#else
#if FLOATING
#define SIZE_AS_INTEGER(k) (as_int(SIGNED(k)) & INT_MAX)
#else
#define SIZE_AS_INTEGER(k) abs(SIGNED(k))
#endif
#if MEASURE == L2
typedef ulong Total;
#else
typedef uint Total;
#endif
#define COMBINED(a, b) (MEASURE == MAX ? max(a, b) : a + b)
DEFINE_REDUCTION(group_total, long, COMBINED(a, b))

kernel void totals(PARTS, ARRAY(long, results), ARRAY(const PIXEL, other))
{
    local long scratch[MAX_GROUP];
    LOAD_BOTH;
    Total total = 0;
    EACH(k, RUN) {
        const uint size = SIZE_AS_INTEGER(k);
        const Total term = MEASURE == COUNT ? size != 0 : MEASURE == L2 ? (Total)size * size : size;
        total = COMBINED(total, term);
    }
    const long result = group_total(scratch, total);
    if (!LANE)
        results[results_offset + plane * parts + part] = result;
}

// `bits` are those of a float32 norm, or an int32 count.
kernel void merge(ARRAY(const long, results), long width, long parts, ARRAY(int, bits))
{
    local long scratch[MAX_GROUP];
    const int plane = get_global_id(2);
    results += results_offset + plane * parts;
    long total = 0;
    EACH_IN_TURNS(part, parts)
        total = COMBINED(total, results[part]);
    total = group_total(scratch, total);
    if (LANE)
        return;
    const float norm = MEASURE == L2 ? exact_sqrt(convert_float_rte(total)) : convert_float_rte(total);
    bits[bits_offset + plane] = MEASURE == COUNT || FLOATING ? (int)total : as_int(norm);
}
#endif
