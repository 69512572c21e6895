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

#if FLOATING
#define SIZE(p) fabs(DIFFERENCE ? src[p] - other[p] : src[p])
#define SIZE_AS_INTEGER(p) (as_int(SIZE(p)) & INT_MAX)
#else
#define SIZE_AS_INTEGER(p) abs(DIFFERENCE ? src[p] - other[p] : src[p])
#endif

#if FLOATING && MEASURE >= L1
// Sets `norm` from the sizes at some positions p. They are scaled first, so that squares stay within range.
#define FIND_NORM(norm, first, last, step, size) \
    float peak = 0.0f, total = 0.0f, error = 0.0f; \
    for (long p = first; MEASURE == L2 && p < last; p += step) \
        peak = fmax(peak, size); \
    const float scale = MEASURE == L2 ? scale_for(peak) : 1.0f; \
    for (long p = first; p < last; p += step) \
        kahan_add(&total, &error, MEASURE == L2 ? (size * scale) * (size * scale) : size); \
    norm = MEASURE == L2 ? sqrt(total) / scale : total

kernel void totals(PARTS, ARRAY(float, results), ARRAY(const PIXEL, other))
{
    EACH_PART;
    other += other_offset + plane * pixels;
    FIND_NORM(results[results_offset + plane * parts + part], part, pixels, parts, SIZE(p));
}

kernel void merge(ARRAY(const float, results), long width, long parts, ARRAY(float, norms))
{
    EACH_PLANE;
    results += results_offset + plane * parts;
    FIND_NORM(norms[norms_offset + plane], 0, parts, 1, results[p]);
}
#else
kernel void totals(PARTS, ARRAY(long, results), ARRAY(const PIXEL, other))
{
    EACH_PART;
    other += other_offset + plane * pixels;
    long total = 0;
    for (long p = part; p < pixels; p += parts) {
        const long size = SIZE_AS_INTEGER(p);
        const long term = MEASURE == COUNT ? size != 0 : MEASURE == L2 ? size * size : size;
        total = MEASURE == MAX ? max(total, term) : total + term;
    }
    results[results_offset + plane * parts + part] = total;
}

// `bits` are those of a float32 norm, or an int32 count.
kernel void merge(ARRAY(const long, results), long width, long parts, ARRAY(int, bits))
{
    EACH_PLANE;
    results += results_offset + plane * parts;
    long total = 0;
    for (int part = 0; part < parts; part++)
        total = MEASURE == MAX ? max(total, results[part]) : total + results[part];
    const float norm = MEASURE == L2 ? exact_sqrt(convert_float_rte(total)) : convert_float_rte(total);
    bits[bits_offset + plane] = MEASURE == COUNT || FLOATING ? (int)total : as_int(norm);
}
#endif
